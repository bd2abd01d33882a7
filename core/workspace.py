"""Where stages keep their artifacts, and how they are run."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, Self

from .artifacts import Artifact, Draft, Outcome, Step, Work, ensure, locate
from .claims import Claim, recipe_claims
from .errors import plain_errors
from .progress import announce, working_on
from .recipe.schema import Engine
from .storage import copy_tree, is_remote, local_side, place

POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Visit:
    """A step that was asked for."""

    title: str
    step: Step
    artifact: Artifact
    cached: bool
    spread: bool

    def describe(self) -> dict[str, Any]:
        return {"title": self.title, "stage": self.step.stage, "key": self.step.key, "cached": self.cached}


class Workspace:
    """Every stage takes one first. This one runs steps directly; flows have others that plan or orchestrate them."""

    def __init__(self, root: Path | str, engine: Engine | None = None, out: Path | str | None = None) -> None:
        """`out` is where the results will be published."""
        self.root, self.out = place(root), place(out) if out else None
        self.engine = engine or Engine()
        self.visits: list[Visit] = []
        self.titles: list[str] = []
        self._services: dict[Callable[..., Any], Any] = {}
        self._open = ExitStack()
        self.own_claim = Claim(self.root, self.out)

    @property
    def artifacts(self) -> Path:
        """Those that workers make and read."""
        return self.root / "artifacts"

    def build(self, title: str, step: Step, work: Work, spread: bool = False) -> Artifact:
        """A step that is not `spread` over workers runs here, and stays on this machine if the workspace is remote."""
        artifact = locate(self.artifacts if spread else local_side(self.root) / "artifacts", step)
        title = " · ".join([*self.titles, title])
        self.reserve(title, step)
        visit = Visit(title, step, artifact, artifact.done, spread)
        self.visits.append(visit)
        self.perform(visit, work)
        return artifact

    @property
    def claim(self) -> Claim:
        return recipe_claims.get(str(self.root), self.own_claim)

    def reserve(self, title: str, step: Step) -> None:
        with plain_errors(self.root, self.out, local_side(self.root)):
            self.claim.add({"title": title, "stage": step.stage, "key": step.key})

    def share(self, name: Path | str, key: str) -> str:
        """A name by which every worker can reach a file or folder of this machine. `key` stands for its content."""
        if "://" in str(name) or not (self.engine.elsewhere or is_remote(self.root)):
            return str(name)

        def work(draft: Draft) -> Outcome:
            copy_tree(Path(name), draft.path / Path(name).name)
            return {}

        step = Step("shared", 1, {"name": Path(name).name}, {"content": key})
        return str(ensure(self.artifacts, step, work).path / Path(name).name)

    def perform(self, visit: Visit, work: Work) -> None:
        started = time.monotonic()
        if not visit.cached:
            with working_on(visit.title), plain_errors(self.root, self.out, local_side(self.root)):
                self.claim.share()
                ensure(visit.artifact.path.parent.parent, visit.step, work, visit.spread)
        announce(visit.title, "cached" if visit.cached else f"{time.monotonic() - started:.1f} s")

    def wait(self, title: str, lacking: Callable[[], str | None]) -> None:
        """Until `lacking`, which says what people still have to do, has nothing to say."""
        title, shown = " · ".join([*self.titles, title]), None
        while (lack := lacking()) or shown:
            if lack != shown:
                self.show_wait(title, shown := lack)
            if lack:
                time.sleep(POLL_SECONDS)

    def show_wait(self, title: str, lack: str | None) -> None:
        if lack:
            announce(title, lack)

    def flow[**Arguments, Result](
        self,
        title: str,
        body: Callable[Concatenate["Workspace", Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Run a group of steps under one title."""
        with self.titled(title):
            return self.enclose(body.__name__, lambda: body(self, *args, **kwargs))

    @contextmanager
    def titled(self, title: str) -> Iterator[None]:
        """Put this before the titles of steps, to tell them from others of their kind."""
        self.titles.append(title)
        try:
            yield
        finally:
            self.titles.pop()

    def enclose[Result](self, name: str, body: Callable[[], Result]) -> Result:
        return body()

    def service[Result](self, start: Callable[[Engine], AbstractContextManager[Result]]) -> Result:
        """Something that is slow to start, such as a cluster. Steps share it until `stop_services`."""
        if start not in self._services:
            self._services[start] = self._open.enter_context(start(self.engine))
        return self._services[start]

    def is_serving(self, start: Callable[[Engine], AbstractContextManager[Any]]) -> bool:
        return start in self._services

    def stop_services(self) -> None:
        self._services.clear()
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            self.stop_services()
        finally:
            self.own_claim.close(completed=failure is None)


class DryRun(Workspace):
    """Notes which steps are asked for, and runs none."""

    def reserve(self, title: str, step: Step) -> None:
        """A plan leaves no trace, and nor does a run that is refused before it has a workspace."""
        if self.claim is not self.own_claim and (is_remote(self.root) or self.root.exists()):
            super().reserve(title, step)

    def perform(self, visit: Visit, work: Work) -> None:
        pass

    def wait(self, title: str, lacking: Callable[[], str | None]) -> None:
        pass
