"""Choose the blocks that are a page's main content, and with them the tags whose text is kept."""

import re

import numpy as np

from .features import Page
from .model import Model
from .outline import Outline
from .tags import name_hash
from .tokens import Array, Tokens

# Below this expected F1, the page's classes may be misleading the network.
DOUBTFUL_F1 = 0.8
CORE_SHARE = 0.8
CORE_THRESHOLD, LOWEST_THRESHOLD, HIGHEST_THRESHOLD = 0.55, 0.05, 0.95
COMPANION_THRESHOLD = 0.1
TEX = re.compile(rb'(?:alt="[^"\\]*+|type="math/[^\\]*+)\\[a-zA-Z]{2}')
BULLETS, NUMBERS, IMAGE, SCRIPT = map(name_hash, ("ul", "ol", "img", "script"))


def select(outline: Outline, page: Page, model: Model) -> Array:
    """Whether each tag's text is kept."""
    chances = model.chances(page)
    f1 = expected_f1(chances, page.size)
    if f1 < DOUBTFUL_F1:
        no_labels = Tokens(page.labels.buckets[:0], page.labels.bags[:0])
        chances = (chances + model.chances(page._replace(labels=no_labels))) / 2
        f1 = expected_f1(chances, page.size)

    # Thresholds are strict where the content is plain to see, and stricter away from where most of it lies.
    # Blocks marked up like likely ones in that core, as a forum's other posts are, count as part of it.
    in_core = np.zeros(len(chances), np.bool_)
    container = core(page, chances)
    in_core[page.first[container] : page.last[container]] = True
    likely_in_core = np.bincount(page.group, in_core * (chances - 0.5) * page.size) > 0
    thresholds = f1**2 * np.where(in_core | likely_in_core[page.group], CORE_THRESHOLD, 1)
    keep = chances > thresholds.clip(LOWEST_THRESHOLD, HIGHEST_THRESHOLD)

    # A list is not cut short.
    names = outline.markup.names[outline.first_tag]
    mostly_kept = np.bincount(page.parent, (keep - 0.5) * page.size, len(names)) > 0
    keep |= (mostly_kept & ((names == BULLETS) | (names == NUMBERS)))[page.parent] & (chances > COMPANION_THRESHOLD)

    # A listing belongs with the text that introduces it.
    if outline.regions.listing.any():
        is_listing = np.bincount(outline.run, outline.ink * outline.regions.listing)[outline.runs] > 0
        keep[1:] |= keep[:-1] & (is_listing & (chances > COMPANION_THRESHOLD))[1:]
    return keep_tags(outline, page, keep) | formula_tags(outline, outline.first_tag[container])


def formula_tags(outline: Outline, element: int) -> Array:
    """The runs of an element with TeX in an image or a script, which the network cannot see."""
    markup = outline.markup
    if b"\\" not in markup.html:
        return np.zeros(len(outline.run), np.bool_)
    tags = markup.starts.searchsorted(np.flatnonzero(np.frombuffer(markup.html, np.uint8) == ord("\\")), "right") - 1
    tags = tags[(tags >= element) & (tags < markup.extent[element])]
    tags = tags[(markup.names[tags] == IMAGE) | (markup.names[tags] == SCRIPT)]
    shown = [
        tag for tag in np.unique(tags).tolist() if TEX.search(markup.html, markup.starts[tag], markup.text_ends[tag])
    ]
    return np.isin(outline.run, outline.run[shown]) & ~outline.regions.menu


def expected_f1(chances: Array, size: Array) -> float:
    """That of the best choice of blocks, if the chances are right."""
    order = (-chances).argsort(kind="stable")
    hits = (chances * size)[order].cumsum()
    return float((2 * hits / (size[order].cumsum() + hits[-1])).max())


def core(page: Page, chances: Array) -> int:
    """The innermost container that holds most of the likely content."""
    before = np.cumulative_sum(chances**2 * page.size, include_initial=True)
    return int(np.flatnonzero(before[page.last] - before[page.first] >= CORE_SHARE * before[-1])[-1])


def keep_tags(outline: Outline, page: Page, keep: Array) -> Array:
    """Formulas and images may have no text to score. They stay between kept blocks, or beside one in its container."""
    count, tags = len(keep), np.arange(len(outline.run))
    previous = outline.runs.searchsorted(outline.run, "right") - 1
    following = outline.runs.searchsorted(outline.run)
    # The padding is the neighbour of the tags before the first block, and of those after the last.
    padded = np.concatenate([keep, [False]])
    opening = np.concatenate([outline.first_tag[page.parent], [0]])
    if count == 1:
        opening[:] = 0
    after_kept, before_kept = padded[previous], padded[following]
    kept = after_kept & (before_kept | (tags < outline.markup.extent[opening[previous]]))
    kept |= before_kept & (tags >= opening[following])
    return kept & ~outline.regions.menu
