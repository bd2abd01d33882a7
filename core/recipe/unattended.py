"""Settings for a recipe that is left running: when it runs, what it follows, and what it publishes."""

from datetime import datetime
from difflib import get_close_matches
from typing import Annotated
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field

from .fields import Count, Files, OptionalFile, Section, Share, read_list

NICKNAMES = ("@hourly", "@daily", "@weekly", "@monthly", "@yearly")


def check_cron(cron: str) -> str:
    if cron not in NICKNAMES:
        fields = cron.split()
        try:
            # Prefect takes a sixth field, the seconds, last. cronsim takes it first.
            CronSim(" ".join(fields[5:] + fields[:5]), datetime.now())
        except CronSimError as error:
            raise ValueError(f'should be "minute hour day month weekday", such as "0 3 * * MON" ({error})') from None
    return cron


def read_timezone(name: str) -> str:
    known = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in known:
        nearest = get_close_matches(name.lower(), known, cutoff=0)[0]
        raise ValueError(f'should be a time zone, such as "{known[nearest]}"')
    return known[name.lower()]


def check_block(name: str) -> str:
    if name.count("/") != 1:
        raise ValueError("should be a Prefect block's type and name, such as slack-webhook/team")
    return name


Blocks = Annotated[tuple[Annotated[str, AfterValidator(check_block)], ...], BeforeValidator(read_list)]


class Schedule(Section):
    cron: Annotated[str, AfterValidator(check_cron)] | None = None
    """When `herder serve` runs the recipe, such as `"0 3 * * MON"` or `"@daily"`."""
    timezone: Annotated[str, AfterValidator(read_timezone)] | None = None
    """Such as `Europe/Berlin`. By default UTC."""


class Follow(Section):
    corpus: OptionalFile = None
    """Pretrain on the latest version of this published corpus. Under `herder serve` each new version starts a run."""
    labels: Files = ()
    """Folders or globs of preference files. Each file, in order of name, is one more round of post-training."""


class Bounds(Section):
    min: Share = 0
    max: Share = 1


class Checks(Section):
    min_documents: Count | None = None
    """The fewest documents that a version may have."""
    min_tokens: Count | None = None
    """The fewest tokens, such as `2B`."""
    max_drop_rate: Share | None = None
    """The largest share of all records that may be dropped."""
    max_drop_rates: dict[str, Share] = Field(default_factory=dict)
    """The same for steps or reasons, such as `{dedup: 0.5, too_short: 0.1}`."""
    languages: dict[str, Bounds] = Field(default_factory=dict)
    """Bounds on languages' shares of the documents, such as `{en: {min: 0.8}, de: {max: 0.1}}`."""
    max_drift: Share | None = None
    """How far the shares of languages, of domains and of the records' fates may move from the last version's."""
    max_shrink: Share | None = 0.5
    """The largest share by which the number of documents may fall from the last version's."""


class Publish(Section):
    to: OptionalFile = None
    """The folder of versions, on a disk or S3. By default `published/RECIPE` in the workspace."""
    checks: Checks | None = Checks()
