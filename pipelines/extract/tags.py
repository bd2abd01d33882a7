"""What tags, roles and widely used classes mean for a page's text."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


BLOCK_TAGS = names(
    "address article aside blockquote caption center dd details dialog div dl dt fieldset figcaption figure footer "
    "form h1 h2 h3 h4 h5 h6 header hgroup legend li main menu nav noscript ol p pre section summary table tbody td "
    "tfoot th thead tr ul"
)
SILENT_TAGS = names(
    "-comment area audio base br canvas col datalist embed hr iframe img input link map meta noembed noframes object "
    "param rp rt script select source style svg template textarea title track video wbr"
)
CONTROL_TAGS = names("input select textarea iframe video")
# Menus are most of a typical page's elements, and are passed over without a visit.
CHROME_TAGS = names("nav footer")
CHROME_ROLES = names("navigation menu menubar contentinfo")
CHROME_CLASSES = names("sub-menu submenu dropdown-menu mega-menu megamenu navbar-nav menu-item site-footer")
UNSEEN_CLASSES = names("sr-only visually-hidden visuallyhidden screen-reader-text mw-editsection headerlink")
