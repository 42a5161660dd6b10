"""What the browser tests share: a served archive, made-up WARC records, and a Chromium that cannot leave."""

import json
import os
import shutil
import socketserver
import subprocess
import sys
import tempfile
import threading
import urllib.request
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from playwright import sync_api
from playwright.sync_api import ConsoleMessage, Page, sync_playwright

PROJECT = Path(__file__).resolve().parents[2]
#: Chromium finds 127.0.0.1 under this name, and yet treats it as a host beyond loopback.
PLAIN_HOST = "archive.test"
#: The names of the interface, replay and closed replay in the production guide.
PROXIED_HOSTS = ["archive.localhost", "replay.localhost", "closed.localhost"]
Headers = Sequence[tuple[str, str]]
HTML: Headers = [("Content-Type", "text/html; charset=utf-8")]


def shared_file(name: str) -> Path | None:
    """A file below the folder that WARCHAIN_SHARED names, or None if it names none."""
    folder = os.environ.get("WARCHAIN_SHARED")
    return Path(folder, name) if folder else None


def header_block(first_line: str, headers: Headers) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers), "", ""]
    return "\r\n".join(lines).encode()


def record(kind: str, url: str, time: str, block: bytes, fields: Headers = ()) -> bytes:
    """One WARC record whose block is an HTTP message. `fields` add to its own, or replace them."""
    message = "request" if kind == "request" else "response"
    own = {
        "WARC-Type": kind,
        "WARC-Record-ID": f"<urn:uuid:{uuid.uuid4()}>",
        "WARC-Date": time,
        "WARC-Target-URI": url,
        "Content-Type": f"application/http; msgtype={message}",
        "Content-Length": str(len(block)),
    }
    return header_block("WARC/1.1", list((own | dict(fields)).items())) + block + b"\r\n\r\n"


def capture(
    url: str,
    time: str,
    body: str | bytes,
    *,
    status: int = 200,
    headers: Headers = HTML,
    method: str = "GET",
    request_headers: Headers = (),
    request_body: bytes = b"",
) -> bytes:
    """A response record, and the request that led to it."""
    payload = body.encode() if isinstance(body, str) else body
    response_id = f"<urn:uuid:{uuid.uuid4()}>"
    status_line = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
    response = header_block(status_line, [*headers, ("Content-Length", str(len(payload)))]) + payload
    host, _, path = url.partition("://")[2].partition("/")
    length = [("Content-Length", str(len(request_body)))] if request_body else []
    request = header_block(f"{method} /{path} HTTP/1.1", [("Host", host), *request_headers, *length])
    return record("response", url, time, response, [("WARC-Record-ID", response_id)]) + record(
        "request", url, time, request + request_body, [("WARC-Concurrent-To", response_id)]
    )


@dataclass
class Archive:
    """A repository. `http` and `replay` are its base URLs once it is served."""

    binary: Path
    repository: Path
    http: str = ""
    replay: str = ""
    #: Where `http` is reached past a proxy.
    direct: str = ""

    def command(self, *arguments: str | Path) -> list[str | Path]:
        return [self.binary, "--repo", self.repository, "--json", *arguments]

    def run(self, *arguments: str | Path) -> list[Any]:
        """The JSON lines of a command that must succeed."""
        ended = subprocess.run(self.command(*arguments), stdout=subprocess.PIPE, check=True)
        return [json.loads(line) for line in ended.stdout.splitlines()]

    def put(self, warc: Path | bytes, collection: str) -> None:
        if isinstance(warc, bytes):
            path = self.repository.with_name(f"{collection}.warc")
            path.write_bytes(warc)
            warc = path
        self.run("put", warc, "--collection", collection)

    @contextmanager
    def serving(self, *options: str) -> Iterator[str]:
        """Serves on loopback, and gives the address for peers."""
        usual = {"--listen": "/ip4/127.0.0.1/tcp/0", "--http": "127.0.0.1:0", "--replay": "127.0.0.1:0"}
        addresses = [f"{flag}={value}" for flag, value in usual.items() if flag not in options]
        with subprocess.Popen(self.command("serve", *addresses, *options), stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                ready = json.loads(server.stdout.readline() or sys.exit("serve ended before it was ready"))
                self.http, self.replay = ready["http"].rstrip("/"), ready["replay"].rstrip("/")
                self.direct = self.http
                yield ready["addresses"][0]
            finally:
                server.terminate()

    def get(self, path: str) -> Any:
        """The JSON that the served API gives to anyone."""
        request = urllib.request.Request(self.direct + path, headers={"Host": self.http.partition("://")[2]})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    @property
    def token(self) -> str:
        return (self.repository / "http-token").read_text().strip()


@contextmanager
def served(binary: Path, crawls: Sequence[tuple[str, Path | bytes]]) -> Iterator[Archive]:
    """A temporary repository on loopback, with each WARC put into the collection named before it."""
    with tempfile.TemporaryDirectory() as folder:
        archive = Archive(binary.resolve(), Path(folder, "repository"))
        for collection, warc in crawls:
            archive.put(warc, collection)
        with archive.serving():
            yield archive


@contextmanager
def trap(requests: list[str]) -> Iterator[str]:
    """The URL of a proxy that adds each request's first line to `requests`, and forwards nothing."""

    class Refusal(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            if line := self.rfile.readline().decode(errors="replace").strip():
                requests.append(line)
                self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refusal) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def other_site() -> Iterator[str]:
    """The URL of an empty page with no policy, on another port of the archive's host.

    A browser sends it the archive's cookie too. A page from further away would need leave to reach loopback.
    """

    class Blank(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<!DOCTYPE html><p>Elsewhere")

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@dataclass
class Browser:
    browser: sync_api.Browser
    #: The requests for anything beyond the archive.
    escaped: list[str]
    #: Uncaught exceptions and console errors, among which are the policy's violations.
    errors: list[str] = field(default_factory=list, kw_only=True)

    def page(self, **options: Any) -> Page:
        """A page in a fresh profile, with the options of `Browser.new_context`."""

        def note(error: str) -> None:
            # Firefox asks for an icon by itself, and reports that a page's policy forbids it.
            if "/favicon.ico because it violates" not in error:
                self.errors.append(error)

        def note_logged(message: ConsoleMessage) -> None:
            if message.type == "error":
                note(f"{message.text} ({message.location['url']})")

        context = self.browser.new_context(**options)
        context.on("console", note_logged)
        context.on("weberror", lambda failure: note(str(failure.error)))
        return context.new_page()


@dataclass
class Chromium(Browser):
    proxy: str

    def page(self, **options: Any) -> Page:
        # By default, localhost and link-local addresses would pass the proxy by.
        bypass = ",".join(["<-loopback>", "127.0.0.1", PLAIN_HOST, *PROXIED_HOSTS])
        return super().page(proxy={"server": self.proxy, "bypass": bypass}, **options)


@contextmanager
def chromium(*flags: str) -> Iterator[Chromium]:
    program = shutil.which("chromium") or sys.exit("chromium is not installed")
    escaped: list[str] = []
    # The browser's own calls home get a trap apart, so that they do not count as a page's.
    with trap(escaped) as for_pages, trap([]) as for_browser, sync_playwright() as playwright:
        options = [
            f"--autofill-server-url={for_browser}",
            f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1",
            *flags,
        ]
        browser = playwright.chromium.launch(
            executable_path=program, args=options, proxy={"server": for_browser}
        )
        try:
            yield Chromium(browser, escaped, for_pages)
        finally:
            browser.close()
