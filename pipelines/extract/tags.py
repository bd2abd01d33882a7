"""What each tag means, to the HTML standard and to extraction, as sets and as a table for compiled code."""

import numpy as np
from numpy.typing import NDArray


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def name_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value * HASH_BASE + (byte | 32)) & HASH_MASK
    return value


HASH_BASE, HASH_MASK = 131, 2**40 - 1
SLOTS = 8191

VOID, RAW, SPECIAL, SOFT, SCOPE, IMPLIED, FORMATTING, FOREIGN, ROOT, TABULAR, VERBATIM = (1 << n for n in range(11))
BLOCK, UNREAD, LISTING, CODE, HEADING, HEADLINE, CONTENT, CONTROL, CELL, PLAIN, KEPT, LINK = (
    1 << n for n in range(11, 23)
)

BLOCK_TAGS = names(
    "address article aside blockquote caption center dd details dialog div dl dt fieldset figcaption figure footer "
    "form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav noscript ol p pre section summary table tbody td "
    "tfoot th thead tr ul"
)
UNREAD_TAGS = names(
    "audio canvas datalist iframe map noembed noframes object rp rt script select style svg template textarea title "
    "video"
)
LISTING_TAGS = names("pre xmp listing plaintext")
CODE_TAGS = names("code tt kbd samp")
GROUPS = {
    VOID: names("area base br col embed frame hr img input keygen link meta param source track wbr"),
    RAW: names("script style textarea iframe noembed noframes"),
    SPECIAL: (BLOCK_TAGS | names("button select")) - names("p div address dialog legend"),
    SOFT: names("p div address"),
    SCOPE: names("table td th caption object applet marquee template"),
    IMPLIED: names("p li dd dt td th tr tbody thead tfoot option a"),
    FORMATTING: names("a b big code em font i nobr s small strike strong tt u"),
    FOREIGN: names("svg math"),
    ROOT: names("html head body"),
    TABULAR: names("table td th tr tbody thead tfoot"),
    VERBATIM: LISTING_TAGS | {"code"},
    BLOCK: BLOCK_TAGS | {"button"},
    UNREAD: UNREAD_TAGS,
    LISTING: LISTING_TAGS,
    CODE: CODE_TAGS | LISTING_TAGS,
    HEADING: names("h1 h2 h3 h4 h5 h6"),
    HEADLINE: names("h1"),
    CONTENT: names("h1 main article pre"),
    CONTROL: names("input select textarea iframe video"),
    CELL: names("td th"),
    PLAIN: (BLOCK_TAGS - names("table tbody td tfoot th thead tr caption pre"))
    | names("a abbr b big cite em font i label mark picture s small span strong time u"),
    # The rest are attributes. These are all that extraction reads.
    KEPT: names(
        "class id role itemprop style hidden aria-hidden href alt src type colspan rowspan name property content "
        "data-latex data-tex data-math data-formula data-mathml alttext display encoding mathvariant linethickness "
        "linebreak open close separators"
    ),
    LINK: names("href"),
}
# Either tag of a pair closes the other.
FAMILIES = {"th": "td", "dd": "dt", "thead": "tbody", "tfoot": "tbody"} | {f"h{n}": "h1" for n in range(2, 7)}


def build_table() -> NDArray[np.int64]:
    """A (hash, flags, family) row for each name, at its hash modulo `SLOTS`, which is such that none collide."""
    table = np.zeros((SLOTS, 3), np.int64)
    for flag, group in GROUPS.items():
        for name in group:
            value = name_hash(name)
            table[value % SLOTS] = value, table[value % SLOTS, 1] | flag, name_hash(FAMILIES.get(name, name))
    return table


KNOWN = build_table()
