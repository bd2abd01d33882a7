"""What personal data looks like. Every repeat is bounded, so time grows only with the text."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

Ranges = Iterator[tuple[int, int]]

NAME = "A-Za-z0-9À-ÖØ-öø-ɏ"
AT = r"[@＠]|%40| ?[\[({](?i:at)[\])}] ?"
EMAIL_END = re.compile(
    rf"(?:{AT})(?:[{NAME}][{NAME}-]{{0,62}}(?:\.| ?[\[(](?i:dot)[\])] ?)){{1,8}}([A-Za-z]{{2,24}})(?![A-Za-z0-9_])"
)
EMAIL_START = re.compile(rf"[{NAME}_](?:[{NAME}._%+-]|'(?=[A-Za-z]{{2}})){{0,99}}$")
FILE_ENDINGS = {"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "html", "service", "txt"}
COMMON_ENDINGS = re.compile(r"com|org|net|edu|gov|mil|int|info|biz|name|dev|app|xyz|email|online|tech|[a-z]{2}", re.I)

GAP = "[ \u00a0\u202f./–‑－-]"
NOT_AFTER_NUMBER, NOT_BEFORE_NUMBER = r"(?<![A-Za-z\d_#$€£=/.,^*+-])", r"(?![A-Za-z\d_%]|[.,:/-]\d)"
CUES = (
    "tel|telephone|phone|ph|fax|mobile|mob|cell|call|whatsapp|hotline|telefon|telefax|handy|mobil|teléfono|telefono|"
    "téléphone|tél|tlf|tfno|móvil|telefone|telefoon|тел|телефон"
)
PHONE = re.compile(
    rf"""{NOT_AFTER_NUMBER}(?:
        (?P<world>\(?(?:[+＋]\ ?|00(?=[1-9]\d{{0,2}}\ ))[1-9]\d{{0,2}}\)?(?:{GAP}?\(\d{{1,4}}\))?(?:{GAP}?\d){{5,12}})
      | (?:1{GAP}?)?(?:\(\d{{3}}\)\ ?\d{{3}}{GAP}?|\d{{3}}(?P<gap>[.–‑-])\d{{3}}(?P=gap)|\d{{3}}[ /]\d{{3}}-)\d{{4}}
      | (?<!\d\ )[2-9]\d\d\ \d{{3}}\ \d{{4}}(?!\ \d)
      | (?<!\d\ )(?P<home>
            (?:\([0０]\d{{1,4}}\)\ ?|[0０][1-9１-９]\d{{0,3}}(?:\ ?[/–-]\ ?|{GAP}))\d{{2,8}}(?:{GAP}\d{{2,6}}){{0,3}})
    ){NOT_BEFORE_NUMBER}""",
    re.VERBOSE,
)
DIGIT, JOINT, UNSPACED_CUES = "[0-9０-９]", f"[(){GAP[1:]}{{0,3}}", "電話|电话|手机|携帯"
DIGIT_RUN = rf"{DIGIT}(?:{JOINT}{DIGIT}){{6}}"
DIGITS = re.compile(rf"{DIGIT_RUN}(?:{JOINT}+{DIGIT}){{0,60}}+")
ANY_NUMBER = re.compile(rf"\d(?:[()]?{GAP}?[()]?\d){{6,13}}{NOT_BEFORE_NUMBER}")
CUE = re.compile(
    rf"(?:(?<![a-z])(?:{CUES})\b|{UNSPACED_CUES})"
    r"(?: (?:us|me|at|on|number|no|nr)\b|番号|号码|[\W_]){0,6}?([+(]{0,2})$"
)
NOT_PHONE = re.compile(
    r"\d\d?[./-]\d\d?[./-](?:(?:19|20)\d\d|\d\d \d\d)(?: .*)?"
    r"|(?:19|20)\d\d[./–-](?:\d\d?[./-]\d\d?(?: .*)?|(?:19|20)\d\d)"
    r"|[+＋]? ?\d+\.\d+|\+? ?\d{1,3}(?:[ .]\d{3})*(?:[ .]000){2}|\d{1,3}(?:\.\d{1,3}){3}|(?:0\d )+\d\d(?: \d\d){5}"
)
OTHER_NUMBER = re.compile(r"(?i:isbn|issn|doi|sku|order|invoice|serial|part|item|model|iban)[^\n]{0,12}$")

IP_ADDRESS = re.compile(
    r"(?<![A-Za-z\d_.])\d{1,3}(?:\.\d{1,3}){3}(?![A-Za-z\d_]|\.[A-Za-z\d])"
    r"|(?<![A-Za-z\d_])(?<![0-9A-Fa-f:]:)[23][0-9A-Fa-f]{3}(?::[0-9A-Fa-f]{0,4}){1,6}:[0-9A-Fa-f]{1,4}(?![A-Za-z\d_]|:[\w:])"
)
VERSION = re.compile(
    r"(?i:\b(?:v|ver|versions?|release|build|firmware|update|section|chapter|clause|paragraph|figure|table|rule|ec|oid)"
    r"|§|version)\W{0,4}$|[=~<>]=\s?$|[A-Za-z][-_/]$"
)
HEADING = re.compile(r"\s*1?\d(?:\.1?\d){3}\.?\s+[A-Z][a-z]")

KEY = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        (?:AKIA|ASIA)[A-Z0-9]{16} | gh[pousr]_[A-Za-z0-9]{30,255} | github_pat_\w{22,255} | glpat-[\w-]{20,100}
      | xox[abeprs]-[A-Za-z0-9-]{10,200} | sk-(?=[\w-]{0,60}[A-Z]|[a-z0-9]{20})[\w-]{20,255}
      | [sr]k_(?:live|test)_[A-Za-z0-9]{16,255} | AIza[\w-]{35} | (?:hf|npm)_[A-Za-z0-9]{30,60} | pypi-AgE[\w-]{50,400}
      | SG\.[\w-]{22}\.[\w-]{43} | (?<![_-])eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,8000}+\.[\w-]{8,2000}
    )
    | (?:(?i:key|secret|token|passw(?:or)?d)["']?\ ?(?:[:=]|=>)\ ?["']?|Bearer\ )
      (?P<named>[\w/+.~-]{16,8000}+={0,2}+)(?![(\[])
    | (?<=://)[^\s:/@]{1,64}:(?P<password>[^\s/@$<{]{3,128})@""",
    re.VERBOSE | re.ASCII,
)
PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    rb"(?:(?:\s|\\[rn]){0,40}+(?:[\w-]{4,20}: [^\n]{1,80}|[A-Za-z0-9+/=]{16,}+))++"
    rb"(?:(?:\s|\\[rn]|[A-Za-z0-9+/=]){0,80}+-----END [A-Z ]{0,32}-----)?"
)


def emails(line: str, in_code: bool) -> Ranges:
    for end in EMAIL_END.finditer(line):
        start = EMAIL_START.search(line, max(0, end.start() - 100), end.start())
        if not start or end[1].lower() in FILE_ENDINGS or start[0] == "git" or line.startswith("(", end.end()):
            continue
        # In code, a@b.shape multiplies matrices.
        if not in_code or COMMON_ENDINGS.fullmatch(end[1]):
            yield start.start(), end.end()


def phones(line: str, in_code: bool) -> Ranges:
    for run in DIGITS.finditer(line):
        before, passed = line[max(0, run.start() - 24) : run.start()].lower(), 0
        shaped = (
            PHONE.finditer(line, max(0, run.start() - 3), run.end() + 2)
            if "+" in before[-2:] or not run[0].isdigit()
            else ()
        )
        cue = CUE.search(before)
        for match in shaped:
            start, end = match.span()
            # In code and formulas, a run of digits is a phone number only if it is a string or is called one.
            quoted = line[start - 1 : start] + line[end : end + 1] in ('""', "''")
            if is_phone(match) and (cue or ((quoted or not in_code) and not OTHER_NUMBER.search(before))):
                yield start, (passed := end)
        if cue and not passed and (bare := ANY_NUMBER.match(line, run.start())) and not NOT_PHONE.fullmatch(bare[0]):
            yield run.start() - len(cue[1]), bare.end()


def is_phone(match: re.Match[str]) -> bool:
    digits = sum(map(str.isdigit, match[0]))
    fewest, most = (9, 12) if match["home"] else (10 if match[0][1:].isdigit() else 8, 17)
    return fewest <= digits <= most and not NOT_PHONE.fullmatch(match[0])


def ip_addresses(line: str, in_code: bool) -> Ranges:
    for match in IP_ADDRESS.finditer(line):
        try:
            address = ipaddress.ip_address(match[0])
        except ValueError:
            continue
        start = match.start()
        numbering = VERSION.search(line, max(0, start - 16), start) or (start < 9 and HEADING.match(line))
        if address.is_global and not address.is_multicast and not (numbering and address.version == 4):
            yield match.span()


def keys(line: str, in_code: bool) -> Ranges:
    for match in KEY.finditer(line):
        # What is called a key is often a name or a path. A secret mixes digits among its letters.
        if not match["named"] or len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", match["named"][:200])) >= 2:
            yield match.span(match.lastgroup or 0)


class Finder(NamedTuple):
    kind: str
    find: Callable[[str, bool], Ranges]
    """From a line, and whether it is code or a formula, to ranges of its characters."""
    sign: str
    """For RE2: what a line must hold to be worth the search."""


# Where two finds overlap, the earlier kind stands.
FINDERS = (
    Finder(
        "key",
        keys,
        r"A[KS]IA|AIza|SG\.|eyJ|(?:gh[pousr]|pat|[sr]k|hf|npm)_|(?:glpat|xox.|sk|pypi)-[\w-]{10}|Bearer |://[^\s/]+@"
        r"""|(?i:key|secret|token|passw(?:or)?d)["']? ?[:=]>? ?["']?[\w/+.~-]{16}""",
    ),
    Finder("email", emails, rf"(?:{AT})[{NAME}]"),
    Finder("ip_address", ip_addresses, r"\d\.\d+\.\d+\.\d|[23][0-9A-Fa-f]{3}:[0-9A-Fa-f]*:"),
    Finder("phone", phones, rf"{DIGIT_RUN}(?:{JOINT}{DIGIT}){{2}}|[+＋]|{UNSPACED_CUES}|[Тт]ел|ТЕЛ|\b(?i:{CUES})\b"),
)
KINDS = tuple(finder.kind for finder in FINDERS)
