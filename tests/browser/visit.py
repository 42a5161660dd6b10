"""Runs a script's tests in Chromium, in Firefox or behind TLS, and gives them what a reader does on any page."""

import argparse
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from firefox import firefox
from harness import PROJECT, Archive, Browser, chromium
from playwright.sync_api import FilePayload, Locator, Page, expect
from proxy import Proxy

DESKTOP: dict[str, Any] = {"viewport": {"width": 1200, "height": 800}}
DARK: dict[str, Any] = {**DESKTOP, "color_scheme": "dark"}
PHONE: dict[str, Any] = {"viewport": {"width": 360, "height": 740}, "has_touch": True}

AXE = PROJECT / "target/tools/npm/node_modules/axe-core/axe.min.js"
#: What is in a frame was archived, and its faults are not the archive's.
SERIOUS_FAULTS = """async () => {
  const { violations } = await axe.run({ iframes: false, preload: false, resultTypes: ["violations"] });
  return violations.flatMap(({ id, nodes }) => nodes
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map((node) => `${id} at ${node.target}: ${node.html.slice(0, 200)}\\n${node.failureSummary}`));
}"""
#: A chart is drawn again only in the next frame, and a wide table scrolls by itself.
RUNNING_OFF = """() => [...document.querySelectorAll("body *:not(svg *, .wide *)")]
  .filter((it) => it.getBoundingClientRect().right > innerWidth + 1)
  .map((it) => it.outerHTML.slice(0, 100))
  .concat(document.documentElement.scrollWidth > innerWidth ? ["the page"] : [])"""


def article(headline: str, text: str, around: str = "") -> str:
    filler = "The clerk has entered this in the register, where anyone may read it on a working day."
    return (
        f"<!DOCTYPE html><html lang=en><title>{headline}</title><nav>{around}</nav>"
        f"<article><h1>{headline}</h1><p>{text}</p><p>{filler}</p></article>"
    )


def settle(page: Page) -> None:
    expect(page.locator("main .page")).to_be_attached()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def link(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("link", name=name, exact=True)


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def rows(page: Page, section: str) -> Locator:
    return page.get_by_role("region", name=section).locator("tbody tr")


def downloaded(page: Page, start: Callable[[], None]) -> bytes:
    with page.expect_download() as download:
        start()
    return download.value.path().read_bytes()


def attachment(name: str, content: bytes) -> FilePayload:
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def serious_faults(page: Page) -> list[str]:
    """What axe-core finds to be a serious or critical barrier."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    return list(page.evaluate(SERIOUS_FAULTS))


@dataclass
class Visit:
    archive: Archive
    browser: Browser
    #: `chromium`, `firefox` or `tls`.
    setting: str
    #: `Archive.serving`, or the same behind a proxy.
    serve: Callable[..., AbstractContextManager[str]]
    screenshots: Path | None
    #: The archive's address for peers.
    address: str = ""
    #: What `look` has found. The test goes on, and fails at its end.
    faults: list[str] = field(default_factory=list)

    @contextmanager
    def serving(self, archive: Archive, *options: str) -> Iterator["Visit"]:
        """A visit to another archive, in the same setting."""
        with self.serve(archive, *options) as address:
            yield replace(self, archive=archive, address=address)

    def page(self, **options: Any) -> Page:
        return self.browser.page(**DESKTOP | options)

    def open(self, path: str, page: Page | None = None, **query: str) -> Page:
        page = page or self.page()
        page.goto(self.archive.http + path + (f"?{urlencode(query)}" if query else ""))
        settle(page)
        return page

    def cids(self, collection: str, part_of_url: str) -> list[str]:
        listed = sorted(self.archive.run("ls", collection), key=lambda row: row["time"])
        return [row["cid"] for row in listed if part_of_url in row["url"]]

    def excuse(self, status: int) -> None:
        """Chromium logs each refusal by the archive as an error, even one that was asked for."""
        refusal = re.compile(rf"^Failed to load resource: .*status of {status} ")
        self.browser.errors[:] = [error for error in self.browser.errors if not refusal.search(error)]

    def look(self, page: Page, name: str) -> None:
        """The page, as it is now, must fit and have no serious barrier: in light, in dark and on a phone."""
        # The other settings show the same screens, so they would only cost time.
        if self.setting != "chromium":
            return
        size = page.viewport_size
        is_dark = page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches")
        for look, options in {"light": DESKTOP, "dark": DARK, "phone": PHONE}.items():
            page.set_viewport_size(options["viewport"])
            page.emulate_media(color_scheme=options.get("color_scheme", "light"))
            if self.screenshots:
                page.screenshot(path=self.screenshots / f"{name}-{look}.png", full_page=True)
            self.faults += [f"{name}, {look}: {fault}" for fault in serious_faults(page)]
            if excess := page.locator("html").evaluate("it => it.scrollWidth - it.clientWidth"):
                self.faults.append(f"{name}, {look}: {excess} pixels too wide")
        page.set_viewport_size(size or DESKTOP["viewport"])
        page.emulate_media(color_scheme="dark" if is_dark else "light")

    def look_with_large_text(self, page: Page, name: str) -> None:
        """Nothing on the page may run off a small phone, with text of up to twice the usual size."""
        size, root = page.viewport_size, page.locator("html")
        page.set_viewport_size({"width": 320, "height": 640})
        for percent in [200, 150, 100]:
            root.evaluate("(it, size) => { it.style.fontSize = size }", f"{percent}%")
            if self.screenshots:
                page.screenshot(path=self.screenshots / f"{name}-text-{percent}.png", full_page=True)
            self.faults += [f"{name}, text at {percent}%: {it} runs off" for it in page.evaluate(RUNNING_OFF)]
        page.set_viewport_size(size or DESKTOP["viewport"])


Test = Callable[[Visit], None]


def the_trap_gets_what_would_leave(visit: Visit) -> None:
    """Otherwise an empty trap would prove nothing."""
    visit.page().set_content("<img src='http://plain.example/'><img src='https://secure.example/'>")
    caught = " ".join(visit.browser.escaped)
    assert "plain.example" in caught and "secure.example" in caught, caught
    visit.browser.browser.contexts[0].close()
    visit.browser.escaped.clear()
    visit.browser.errors.clear()


def passes(test: Test, visit: Visit) -> bool:
    browser = visit.browser
    try:
        test(visit)
        assert not visit.faults, "\n".join(visit.faults)
        assert not browser.errors, f"the console has errors: {browser.errors}"
        assert not browser.escaped, f"requests left the archive: {browser.escaped}"
    except Exception:  # noqa: BLE001 - one failure must not hide the others
        print(f"FAILED {test.__name__}\n{traceback.format_exc()}", flush=True)
        return False
    finally:
        for context in browser.browser.contexts:
            context.close()
        visit.faults.clear()
        browser.errors.clear()
        browser.escaped.clear()
    print(f"ok     {test.__name__}", flush=True)
    return True


def command_line() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("warchain", type=Path, help="the binary")
    parser.add_argument("--in", dest="setting", choices=["chromium", "firefox", "tls"], default="chromium")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the tests whose names contain this")
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="save each screen in each look here")
    return parser.parse_args()


def run_tests(
    tests: Sequence[Test],
    crawls: Sequence[tuple[str, Path | bytes]] = (),
    prepare: Callable[[Archive], object] | None = None,
) -> None:
    """Puts each WARC into the collection named before it, prepares and serves the archive, tests, and exits."""
    arguments = command_line()
    chosen = [test for test in tests if arguments.only in test.__name__] or sys.exit("no test has that name")
    if arguments.screenshots:
        arguments.screenshots.mkdir(parents=True, exist_ok=True)
    expect.set_options(timeout=30_000)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        archive = Archive(arguments.warchain.resolve(), folder / "repository")
        for collection, warc in crawls:
            archive.put(warc, collection)
        if prepare:
            prepare(archive)
        proxy = Proxy(folder) if arguments.setting == "tls" else None
        flags = [proxy.trusting_flag] if proxy else []
        browser = stack.enter_context(firefox() if arguments.setting == "firefox" else chromium(*flags))
        serve = proxy.serving if proxy else Archive.serving
        unserved = Visit(archive, browser, arguments.setting, serve, arguments.screenshots)
        visit = stack.enter_context(unserved.serving(archive))
        outcomes = [passes(test, visit) for test in [the_trap_gets_what_would_leave, *chosen]]
    sys.exit(0 if all(outcomes) else 1)
