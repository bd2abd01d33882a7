"""Small, plainly marked-up pages, made from the text of labelled ones. The labelled sets have next to none."""

import re
from html import escape, unescape
from random import Random
from typing import Any

from ..features import TITLE

Row = dict[str, Any]
LINK = re.compile(rb">(\w[^<>]{2,30})</a>")
WRAPPERS = [
    ("", ""),
    ("", ""),
    ("<article>", "</article>"),
    ("<main>", "</main>"),
    ("<main><article>", "</article></main>"),
    ("<div>", "</div>"),
    ("<div id=content>", "</div>"),
    ("<table><tr><td>", "</table>"),
]
NOTICES = ["© {year} {name}", "Copyright {year} {name}. All rights reserved.", "Copyright © {year} {name}"]
LISTINGS = ["for item in items:\n    print(item)", "$ make install", "if (n < 2) {\n  return n;\n}", "x = f(y)"]


def plain_page(row: Row, random: Random) -> Row | None:
    lines = [line for line in row.get("text", "").splitlines() if line.strip()]
    links = [link.decode(errors="replace") for link in LINK.findall(row["html"])]
    if not any(len(line) > 60 for line in lines) or len(links) < 3:
        return None
    start = random.choice([index for index, line in enumerate(lines) if len(line) > 60])
    parts = [content(line, random) for line in lines[start : start + random.choice([1, 1, 2, 3, 4, 6, 10, 20])]]
    for _ in range(random.choice([0, 0, 1, 1, 2])):
        parts.insert(random.randint(1, len(parts)), insert(lines, random))
    stated = TITLE.search(row["html"])
    title = " ".join(unescape(stated[1].decode(errors="replace")).split()[: random.randint(1, 8)]) if stated else ""
    if title and random.random() < 0.6:
        parts.insert(0, (f"<h1>{escape(title)}</h1>", title))

    def menu() -> str:
        anchors = [f"<a href=/page>{link}</a>" for link in random.choices(links, k=random.randint(2, 8))]
        items = "".join(f"<li>{anchor}" for anchor in anchors)
        forms = [f"<ul>{items}</ul>", f"<div>{' | '.join(anchors)}</div>", f"<aside><ul>{items}</ul></aside>"]
        return random.choice([*forms, f"<header>{' '.join(anchors)}</header>", "", "", "", ""])

    notice = random.choice(NOTICES).format(year=random.randint(1998, 2026), name=random.choice(links)[:20])
    ending = random.choice([f"<div class=footer>{notice}</div>", f"<div id=footer><p>{notice}</div>", "", "", ""])
    opening, closing = random.choice(WRAPPERS)
    head = f"<title>{escape(title)}</title>" if random.random() < 0.7 else ""
    html = f"{head}<body>{menu()}{opening}{''.join(markup for markup, _ in parts)}{closing}{menu()}{ending}"
    text = "\n".join(text for _, text in parts)
    return {"url": row["url"], "html": html.encode(errors="replace"), "charset": None, "text": text, "source": "plain"}


def content(line: str, random: Random) -> tuple[str, str]:
    if line.startswith("- "):
        return f"<li>{escape(line[2:])}</li>", line[2:]
    if random.random() < 0.2:
        line = " ".join(line.split()[: random.randint(2, 12)]).rstrip(".,") + "."
    tag = "h2" if len(line) < 60 and line[-1].isalnum() and random.random() < 0.6 else "p"
    return f"<{tag}>{escape(line)}</{tag}>", line


def insert(lines: list[str], random: Random) -> tuple[str, str]:
    """A listing, a short list or a table."""
    words = " ".join(lines).split()
    if random.random() < 0.35:
        code = random.choice(LISTINGS)
        return f"<pre>{escape(code)}</pre>", code
    if random.random() < 0.6:
        items = [" ".join(random.choices(words, k=random.randint(1, 5))) for _ in range(random.randint(2, 5))]
        return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>", "\n".join(items)
    rows = [[random.choice(words), str(random.randint(1, 999))] for _ in range(random.randint(2, 6))]
    cells = "".join(f"<tr><td>{escape(name)}<td>{value}" for name, value in rows)
    return f"<table>{cells}</table>", "\n".join(map(" ".join, rows))
