"""Which URLs name the same page."""

import re

WEB = re.compile(r"http(s?)://([^/?#]*@)?([^/?#]*)(/[^?#]*)?(?:\?([^#]*))?(#.*)?", re.IGNORECASE | re.DOTALL)
TRACKER = re.compile(r"(?:utm_\w+|fbclid|gclid|msclkid)=", re.IGNORECASE)


def normalise(url: str) -> str:
    """Only what cannot change the page: the scheme, the host's case, a default port, trackers and an anchor."""
    if not (match := WEB.fullmatch(url.strip())):
        return url
    secure, user, host, path, query, fragment = match.groups("")
    query = query and "&".join(part for part in query.split("&") if not TRACKER.match(part))
    route = fragment if fragment.startswith(("#!", "#/")) else ""
    return f"{user}{host.lower().removesuffix(':443' if secure else ':80')}{path or '/'}?{query}{route}"
