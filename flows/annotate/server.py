"""Serves the page on loopback. Its address holds a secret, so other sites and other users cannot read or label."""

import json
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ...core.dialogs import BadLayout
from ...core.errors import UserError
from ...core.labels.desk import PAGE, Desk
from ...core.labels.pairs import MAX_EDIT, Label, read_label
from ...core.tool_messages import with_calls_as_text

FILES = {
    "": ("page.html", "text/html"),
    "page.js": ("page.js", "text/javascript"),
    "page.css": ("page.css", "text/css"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
MAX_BODY = 8 * MAX_EDIT


def current_batch(desk: Desk) -> dict[str, Any]:
    """The newest that lacks a label, or else the newest."""
    labels, batches = desk.labels(), desk.batches()
    unfinished = [batch for batch in batches if any(pair["id"] not in labels for pair in batch.pairs)]
    if not batches:
        return {"title": "", "pairs": []}
    title, pairs = (unfinished or batches)[0]
    shown = [
        pair
        | {"prompt": list(map(with_calls_as_text, pair["prompt"]))}
        | {"label": labels[pair["id"]]._asdict() if pair["id"] in labels else None}
        for pair in pairs
    ]
    return {"title": title, "pairs": shown}


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def __init__(self, desk: Desk, secret: str, record: Callable[[str, Label], None], *connection: Any) -> None:
        self.desk, self.secret, self.record = desk, secret, record
        super().__init__(*connection)

    def wanted(self) -> str | None:
        secret, slash, name = self.path[1:].partition("/")
        return name if slash and secrets.compare_digest(secret.encode(), self.secret.encode()) else None

    def answer(self, status: HTTPStatus, body: bytes | str, kind: str = "text/plain") -> None:
        body = body.encode(errors="replace") if isinstance(body, str) else body
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def refuse(self) -> None:
        self.answer(HTTPStatus.NOT_FOUND, "Open the address that the running `herder annotate` printed.")

    def do_GET(self) -> None:
        if (name := self.wanted()) == "batch":
            self.answer(HTTPStatus.OK, json.dumps(current_batch(self.desk)), "application/json")
        elif name in FILES:
            file, kind = FILES[name]
            self.answer(HTTPStatus.OK, Path(__file__).with_name(file).read_bytes(), kind)
        else:
            self.refuse()

    def do_POST(self) -> None:
        if self.wanted() != "label":
            return self.refuse()
        try:
            if not 0 < (size := int(self.headers.get("Content-Length", 0))) <= MAX_BODY:
                raise BadLayout(f"a label should have 1 to {MAX_BODY:,} bytes.")
            values = json.loads(self.rfile.read(size))
            if not isinstance(values, dict) or str(values.get("id")) not in self.desk.asked():
                raise BadLayout("no round asks about this pair any more. Load the page again.")
            self.record(values["id"], read_label(values))
        except (BadLayout, ValueError, RecursionError) as error:
            self.answer(HTTPStatus.BAD_REQUEST, str(error))
        except OSError as error:
            self.answer(HTTPStatus.INSUFFICIENT_STORAGE, str(error))
        else:
            self.answer(HTTPStatus.OK, "saved")

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def annotation_server(desk: Desk, port: int = 0) -> Iterator[str]:
    """Yield the page's address."""
    secret, writing = secrets.token_urlsafe(16), threading.Lock()
    with desk.recording(PAGE) as record:

        def record_in_turn(pair: str, label: Label) -> None:
            with writing:
                record(pair, label)

        try:
            server = ThreadingHTTPServer(("127.0.0.1", port), partial(Handler, desk, secret, record_in_turn))
        except (OSError, OverflowError) as error:
            raise UserError(f"Port {port} cannot be used: {error}. Name another with --port.") from None
        with server:
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/{secret}/"
            finally:
                server.shutdown()
