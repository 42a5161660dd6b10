"""A seeded walk of clicks, Backs and reloads through a real crawl. After each, the bar names what is shown.

What should be shown is worked out from the WARC file and the links in it, without asking the archive.
"""

import gzip
import html
import random
import re
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import urldefrag, urljoin

from harness import shared_file
from playwright.sync_api import expect
from visit import Visit, run_tests

SEED, STEPS = 16, 300
#: The indexes of the manuals have tens of thousands of links, and would take most of the time.
MAX_PAGE_BYTES = 300_000
#: Where each link that a reader can see leads on the site, by its place among the document's links.
VISIBLE_LINKS = """() => [...document.links].flatMap((link, at) => {
  const url = /^\\/web\\/[^/]+\\/(.*)/.exec(link.getAttribute("href"))?.[1] ?? link.getAttribute("href");
  return link.checkVisibility({ visibilityProperty: true }) && link.offsetWidth > 0 ? [[at, url]] : [];
})"""


@dataclass
class Crawled:
    time: datetime
    media_type: str
    body: bytes
    location: str | None


def responses(warc: Path) -> dict[str, Crawled]:
    def field(head: bytes, name: str) -> str:
        found = re.search(rf"^{name}: <?(.*?)>?\r?$", head.decode("latin-1"), re.IGNORECASE | re.MULTILINE)
        return found[1] if found else ""

    crawled = {}
    with gzip.open(warc) as file:
        while head := b"".join(iter(lambda: file.readline().removeprefix(b"\r\n"), b"")):
            http, _, body = file.read(int(field(head, "Content-Length")) + 4)[:-4].partition(b"\r\n\r\n")
            if field(head, "WARC-Type") == "response":
                time = datetime.fromisoformat(field(head, "WARC-Date"))
                answer = Crawled(time, field(http, "Content-Type"), body, field(http, "Location") or None)
                crawled[field(head, "WARC-Target-URI")] = answer
    return crawled


class Walk:
    def __init__(self, visit: Visit, crawled: dict[str, Crawled]) -> None:
        self.visit, self.page, self.crawled = visit, visit.page(), crawled
        self.frame, self.random = self.page.frame_locator("iframe"), random.Random(SEED)
        #: The addresses that the tab's history should have, with their fragments.
        self.history: list[str] = []
        self.seen: Counter[str] = Counter()

    def start(self, url: str) -> None:
        cid = self.visit.archive.get(f"/api/v1/history?url={url}")["captures"][0]["cid"]
        self.visit.open(f"/read/{cid}", self.page)
        self.history = [url]

    def check(self) -> None:
        url, fragment = urldefrag(self.history[-1])
        crawled, subject = self.crawled.get(url), self.page.locator(".reading-bar .subject")
        self.page.wait_for_function("(it) => location.hash.slice(1) === it", arg=fragment)
        expect(subject.locator("p")).to_have_text(url)
        if not crawled:
            expect(subject.locator("h1")).to_have_text("Not in this archive")
            expect(self.frame.locator("h1")).to_have_text("Not in this archive")
            self.seen["absent"] += 1
            return
        time = crawled.time
        expect(subject.locator("h1")).to_have_text(f"Archived on {time.day} {time:%B %Y, %H:%M:%S} UTC")
        expect(self.page.locator(".standing")).to_contain_text("Unaltered")
        text = crawled.body.decode(errors="replace")
        if title := crawled.media_type.startswith("text/html") and re.search("<title>(.*?)</title>", text):
            expect(self.frame.locator("head > title")).to_have_js_property("text", html.unescape(title[1]))
            self.seen["anchor" if fragment else "page"] += 1
        else:
            expect(self.frame.locator("img, pre, [download]")).to_have_count(1)
            self.seen["file"] += 1
        assert urldefrag(self.frame.locator("html").evaluate("() => location.href")).url.endswith(f"/{url}")

    def destination(self, link: str) -> str:
        url, fragment = urldefrag(urljoin(self.history[-1], link))
        url += "/" if url.count("/") == 2 else ""
        while (crawled := self.crawled.get(url)) and crawled.location:
            url = urljoin(url, crawled.location)
        return f"{url}#{fragment}" if fragment else url

    def click(self) -> bool:
        """False if the page has no link to follow."""
        document = self.frame.locator("html")
        document.evaluate(
            "() => document.readyState === 'complete' || new Promise((it) => addEventListener('load', it))"
        )
        kinds: dict[str, list[tuple[int, str]]] = {}
        for at, link in document.evaluate(VISIBLE_LINKS):
            if not link.startswith(("http", "#")) or link == "#":
                continue
            to = self.destination(link)
            crawled = self.crawled.get(urldefrag(to).url)
            if to != self.history[-1] and not (crawled and len(crawled.body) > MAX_PAGE_BYTES):
                is_here = urldefrag(to).url == urldefrag(self.history[-1]).url
                # A link to the page itself, with no fragment, makes no entry in the history.
                if not is_here or "#" in to:
                    kind = "here" if is_here else crawled.media_type if crawled else "absent"
                    kinds.setdefault(kind, []).append((at, to))
        if not kinds:
            return False
        [kind] = self.random.choices(sorted(kinds), [4 if "html" in it else 1 for it in sorted(kinds)])
        at, to = self.random.choice(kinds[kind])
        self.frame.locator("a[href], area[href]").nth(at).click()
        self.history.append(to)
        return True

    def step(self) -> None:
        [action] = self.random.choices(["click", "back", "reload"], [13, 5, 2])
        if action == "reload":
            self.page.reload()
        elif (action == "click" or len(self.history) == 1) and self.click():
            action = "click"
        else:
            self.page.evaluate("history.back()")
            self.history.pop()
            action = "back"
        self.seen[action] += 1


def main() -> None:
    def the_bar_names_what_is_shown_after_every_step(visit: Visit) -> None:
        walk = Walk(visit, responses(warc))
        # A tab keeps only 50 entries, so the walk starts anew before Back could run out of them.
        for start in [f"{site}/python/", f"{site}/postgresql/", f"{site}/"] * 2:
            walk.start(start)
            for _ in range(STEPS // 6):
                walk.check()
                walk.step()
            walk.check()
        seen = walk.seen
        print(dict(seen))
        assert (
            all(seen[kind] >= 10 for kind in ["click", "back", "reload", "page", "anchor"]) and seen["absent"]
        )
        visit.excuse(404)

    tool = shared_file("tools/realcorpus.sh") or sys.exit("WARCHAIN_SHARED names no folder")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["bash", tool, folder, str(port)], check=True)
        warc, site = Path(folder, "real.warc.gz"), f"http://127.0.0.1:{port}"
        run_tests([the_bar_names_what_is_shown_after_every_step], crawls=[("manuals", warc)])


if __name__ == "__main__":
    main()
