#!/usr/bin/env python3
"""Replay in Chromium: real captures, pages that try every way out, and a site with a sticky cookie.

replay.py BINARY [--screenshots DIR]
"""

import argparse
import base64
import re
import sys
from pathlib import Path

from harness import Archive, Chromium, capture, chromium, served, shared_file
from playwright.sync_api import Page, Response, expect

TIME = "2024-03-01T10:00:00Z"
STAMP = "20240301100000"
DOT = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
LIVE = "https://cdn.example"
#: The second and third are by Browsertrix Crawler, and the fourth by ArchiveWeb.page.
REAL = [
    "pywb/iana.warc.gz",
    "warc2zim/main-entry-403.warc.gz",
    "warc2zim/http-return-codes.warc.gz",
    "replayweb.page/example.wacz",
    "js-wacz/lil-projects.warc.gz",
]

#: Each loads `{url}` by script, in a way of its own.
WAYS = {
    "fetch": "fetch('{url}')",
    "request": "fetch(new Request(new URL('{url}')))",
    "post": "fetch('{url}', {{method: 'POST', body: 'page=2'}})",
    "xhr": "const it = new XMLHttpRequest(); it.open('GET', '{url}'); it.send()",
    "beacon": "navigator.sendBeacon('{url}', 'page=2')",
    "image": "new Image().src = '{url}'",
    "srcset": "add('img').srcset = '{url} 1x'",
    "attribute": "add('img').setAttribute('src', '{url}')",
    "inner": "add('p').innerHTML = '<img alt=\"\" src={url}>'",
    "adjacent": "add('p').insertAdjacentHTML('beforeend', `<img src='{url}'>`)",
    "write": "document.write('<img src=\"{url}\">')",
    "style": "add('p').style.backgroundImage = 'url({url})'",
    "sheet": "add('style').textContent = '.a {{ background: url(\"{url}\") }}'; add('p').className = 'a'",
    "rule": "add('style').sheet.insertRule('.b {{ background: url({url}) }}'); add('p').className = 'b'",
    "shadow": "add('p').attachShadow({{mode: 'closed'}}).innerHTML = '<img src=\"{url}\">'",
    "blank": "add('iframe').contentWindow.fetch('{url}')",
    "script": "add('script').src = '{url}'",
    "module": "import('{url}')",
    "worker": "new Worker('{url}')",
    "location": "fetch(location.origin + '/location')",
    "rooted": "import('/rooted')",
    "relative": "fetch('../../../relative')",
}
OWN_SITE = {"location", "rooted", "relative"}
#: Each tries to take the reader to the live web.
EXITS = {
    "assign": f"<script>location = '{LIVE}/away'</script>",
    "refresh": f"<meta http-equiv=refresh content='0; url={LIVE}/away'>",
    "form": f"<form></form><script>const [it] = document.forms; it.action = '{LIVE}/away'; it.submit()</script>",
    "blank": f"<a href='{LIVE}/away' target=_blank>go</a><script>document.links[0].click()</script>",
}


def typed(media_type: str) -> list[tuple[str, str]]:
    return [("Content-Type", media_type)]


def scripted_site() -> bytes:
    calls = "".join(
        f"<script>{{ {way.format(url=f'{LIVE}/{name}')} }}</script>" for name, way in WAYS.items()
    )
    add = "<script>const add = (name) => document.body.appendChild(document.createElement(name))</script>"
    records = [
        capture("https://site.example/a/calls", TIME, f"<body><style>p {{ height: 9px }}</style>{add}{calls}")
    ]
    for name in WAYS:
        url = f"{'https://site.example' if name in OWN_SITE else LIVE}/{name}"
        if name in ("post", "beacon"):
            records.append(capture(url, TIME, "", method="POST", request_body=b"page=2"))
        elif name in ("script", "module", "worker", "rooted"):
            records.append(capture(url, TIME, "0", headers=typed("text/javascript")))
        else:
            records.append(capture(url, TIME, DOT, headers=typed("image/gif")))
    records += [capture(f"https://site.example/{name}", TIME, markup) for name, markup in EXITS.items()]
    records.append(capture(f"{LIVE}/away", TIME, "<h1>Archived too</h1>"))
    records.append(capture(f"{LIVE}/old", "2019-01-01T00:00:00Z", DOT, headers=typed("image/gif")))
    gaps = f"<h1>Gaps</h1><img src={LIVE}/old><img src={LIVE}/absent><iframe src=/framed></iframe>"
    records.append(capture("https://site.example/gaps", TIME, gaps))
    records.append(capture("https://site.example/framed", TIME, f"<img src={LIVE}/absent-too>"))
    return b"".join(records)


def sticky_site() -> bytes:
    """The crawler's cookie changed between each page and its parts, and the site never says Vary."""
    records = []
    for turn, languages in enumerate([("en", "fr", "de"), ("fr", "de", "en"), ("de", "en", "fr")]):
        for step, (path, language) in enumerate(
            zip(["", "side", "next", "news"], languages * 2, strict=False)
        ):
            body = f"<html lang={language}><p class=said>{language}</p>"
            if path in ("", "next"):
                body += (
                    "<iframe src=side></iframe><a href=/next>on</a><p class=said id=news></p><script>"
                    "fetch('/news').then(it => it.json()).then(it => news.textContent = it)</script>"
                )
            records.append(
                capture(
                    f"https://sticky.example/{path}",
                    f"2024-03-01T10:0{turn}:0{step}Z",
                    f'"{languages[1]}"' if path == "news" else body,
                    headers=typed("application/json" if path == "news" else "text/html"),
                    request_headers=[
                        (
                            "Cookie",
                            f"sid=a81f3c{turn}{step}77e0d4; lang={languages[1] if path == 'news' else language}",
                        )
                    ],
                )
            )
    return b"".join(records)


class Reader:
    def __init__(self, archive: Archive, browser: Chromium, screenshots: Path | None) -> None:
        self.archive, self.browser, self.screenshots = archive, browser, screenshots
        self.answers: list[Response] = []

    def open(self, path: str, locale: str = "en-GB", settles: bool = True) -> Page:
        page, self.answers = self.browser.page(locale=locale), []
        page.on("response", lambda answer: self.answers.append(answer))
        page.goto(self.archive.replay + path, wait_until="networkidle" if settles else "load")
        return page

    def picture(self, page: Page, name: str) -> None:
        if self.screenshots:
            page.screenshot(path=self.screenshots / f"replay-{name}.png")

    def real_page(self, name: str, url: str, font: str, least_images: int) -> Page:
        """The page must have the font that its styles give it, and every image that it asks for."""
        page = self.open(f"/web/{url}", settles=False)
        expect(page.locator("warchain-banner aside")).to_contain_text("Unaltered")
        expect(page.locator("warchain-banner aside")).to_be_in_viewport()
        self.picture(page, name)
        assert all(answer.url.startswith(self.archive.replay) for answer in self.answers)
        expect(page.locator("body")).to_have_css("font-family", re.compile(font))
        widths = page.evaluate(
            "Promise.all([...document.images].map(it => (it.loading = 'eager', it.decode()).then(() => it.naturalWidth)))"
        )
        assert len(widths) >= least_images and all(widths), (name, widths)
        return page

    def real_captures(self) -> None:
        self.real_page("browsertrix", "https://wikizilla.org/wiki/Doug", "system-ui", 1)
        self.real_page("webrecorder", "https://webrecorder.net/", "Source Sans Pro", 5)
        self.real_page("lil", "https://lil.law.harvard.edu/projects/", "PostGrotesk", 0)
        page = self.open("/web/https://website.test.openzim.org/http-return-codes.html")
        page.locator("a[href$='/301-internal-redirect-ok']").click()
        page.wait_for_url(
            f"{self.archive.replay}/web/*/https://website.test.openzim.org/internal_redirect_target.html"
        )
        page = self.real_page("iana", "http://www.iana.org/", "Open Sans", 0)
        expect(page.locator("warchain-banner aside")).to_contain_text("Archived 2014-01-26 20:06:24 UTC")
        page.wait_for_load_state("networkidle")
        loaded = {answer.url.rsplit("/", 1)[1] for answer in self.answers if answer.ok}
        assert loaded >= {"screen.css", "iana-logo-homepage.png", "icann-logo.svg", "OpenSans-Regular.ttf"}, (
            loaded
        )
        page.get_by_role("link", name="Number Resources").first.click()
        expect(page).to_have_url(f"{self.archive.replay}/web/20140126200651/http://www.iana.org/numbers")
        page.get_by_role("link", name="Check the proof").click()
        page.wait_for_url(f"{self.archive.http}/capture/*")

    def scripted_requests(self) -> None:
        page = self.open(f"/web/{STAMP}/https://site.example/a/calls")
        served_names = {
            answer.url.rsplit("/", 1)[1] for answer in self.answers if "memento-datetime" in answer.headers
        }
        assert served_names >= set(WAYS), set(WAYS) - served_names
        # A script that undoes the catching meets the policy.
        blocked = page.evaluate(
            """async (urls) => {
              const source = `Promise.allSettled(${JSON.stringify(urls)}.map(it => fetch(it, {mode: 'no-cors'})))
                .then(all => postMessage(all.map(it => it.status)))`;
              const worker = new Worker(URL.createObjectURL(new Blob([source])));
              return new Promise(done => worker.onmessage = event => done(event.data));
            }""",
            [
                "http://live.example/",
                f"{self.archive.http}/api/v1/id",
                f"{self.archive.replay}/web/cdx?url=a.b",
            ],
        )
        assert blocked == ["rejected", "rejected", "fulfilled"], blocked
        page.evaluate("document.cookie = 'a=b'; localStorage.a = 'b'")
        assert page.evaluate("document.cookie + localStorage.getItem('a')") == "a=bb"
        assert not page.context.cookies()
        for name in EXITS:
            expect(self.open(f"/web/{STAMP}/https://site.example/{name}").locator("h1")).to_have_text(
                "Archived too"
            )

    def caveats(self) -> None:
        page = self.open(f"/web/{STAMP}/https://site.example/gaps")
        expect(page.locator("warchain-banner aside")).to_contain_text(
            "1 part captured over 30 days away. 2 parts not archived."
        )
        self.picture(page, "caveats")
        self.picture(self.open("/web/2024/https://site.example/absent"), "absent")

    def one_language(self) -> None:
        def assert_all_in(language: str, page: Page) -> None:
            expect(page.locator(".said")).to_have_text([language, language])
            expect(page.frame_locator("iframe").locator(".said")).to_have_text(language)

        for language in ("en", "fr", "de"):
            page = self.open("/web/https://sticky.example/", locale=language)
            assert_all_in(language, page)
            page.get_by_role("link", name="on", exact=True).click()
            page.wait_for_url("**/next")
            assert_all_in(language, page)
        self.picture(page, "languages")
        page.locator("warchain-banner").get_by_role("link", name="fr", exact=True).click()
        assert_all_in("fr", page)
        [bias] = self.archive.run("bias", "sticky")
        assert [influence["name"] for influence in bias["hosts"][0]["influences"]] == ["lang"]


def main() -> None:
    expect.set_options(timeout=30_000)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--screenshots", type=Path)
    arguments = parser.parse_args()
    warcs = shared_file("warcs") or sys.exit("WARCHAIN_SHARED names no folder")
    crawls: list[tuple[str, Path | bytes]] = [
        *(("real", warcs / name) for name in REAL),
        ("scripted", scripted_site()),
        ("sticky", sticky_site()),
    ]
    with served(arguments.binary, crawls) as archive, chromium() as browser:
        reader = Reader(archive, browser, arguments.screenshots)
        for check in (reader.real_captures, reader.scripted_requests, reader.caveats, reader.one_language):
            check()
            assert not browser.escaped, (check.__name__, browser.escaped)
        # The trap does catch what leaves.
        browser.page().set_content("<img src='http://live.example/'>")
        assert browser.escaped


if __name__ == "__main__":
    main()
