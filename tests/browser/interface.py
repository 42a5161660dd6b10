"""Uses the web interface as a reader would."""

import html
import re
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import HTML, PROJECT, Archive, capture
from playwright.sync_api import Locator, Page, expect
from visit import Visit, article, attachment, button, downloaded, link, rows, run_tests, settle

BRIDGE = "https://gazette.example/bridge"
NOTICES = "https://town.example/notices"
MARKUP = "<img src=x onerror=alert(1)>"
RIGHT_TO_LEFT_OVERRIDE = "\u202e"
HOSTILE = f"https://hostile.example/{'long' * 40}?q=\"'><img/src=x>{RIGHT_TO_LEFT_OVERRIDE}fdp.exe"
SCRIPT_URL = "javascript:alert(1)"
DEEDS = 60
PDF = "application/pdf"


def deeds(time: str, price: int) -> bytes:
    """More pages than a list shows at once."""
    page = article("A deed", f"The house by the river was sold for {price} crowns, as both sides attest.")
    return b"".join(capture(f"https://town.example/deeds/{n:02}", time, page) for n in range(DEEDS))


def notices() -> bytes:
    """One page with a long history: an edit, a wall, a move, and at last its removal."""

    def notice(month: int) -> bytes:
        time = f"{2021 + month // 12}-{month % 12 + 1:02}-05T10:00:00Z"
        if status := {17: 403, 24: 301, 29: 404}.get(month):
            return capture(NOTICES, time, "", status=status, headers=[*HTML, ("Location", "/")])
        text = f"The market is held on {'Monday' if month < 9 else 'Friday'} in the square by the church."
        return capture(NOTICES, time, article("Notices", text, f"Season {month // 6}"))

    return b"".join(notice(month) for month in range(30))


def translations(time: str) -> list[bytes]:
    """The first page is in German and French, and the second only in French."""
    return [
        capture(
            f"https://tongues.example/{name}",
            time,
            f"<html lang={language}><h1>{name} {language}</h1><a href={onward}>On</a>",
            headers=[*HTML, ("Vary", "Accept-Language")],
            request_headers=[("Accept-Language", language)],
        )
        for name, onward, language in [("one", "two", "de"), ("one", "two", "fr"), ("two", "one", "fr")]
    ]


def oddities() -> bytes:
    """Markup wherever a capture has text, and pages that lead the frame astray."""
    escaped = html.escape(MARKUP)
    time = "2024-01-01T00:00:00Z"
    hostile = [
        capture(
            HOSTILE,
            f"2024-0{month}-01T00:00:00Z",
            article(escaped, f"The paper says that {words} was seen in the town on the day of the fair."),
            headers=[*HTML, ("X-Note", MARKUP)],
        )
        for month, words in [(1, "nothing"), (2, escaped)]
    ]
    tricks = """
        <a href="/note.txt">A note</a> <a href="/paper.pdf">A paper</a>
        <time></time><script>document.querySelector("time").append(new Date().getUTCFullYear())</script>
        <button onclick="parent.postMessage({warchain: 'showing', cid: window.claimed}, '*')">Claim</button>
        <button onclick="parent.postMessage({warchain: 'caveats', missing: 2, far_off: '<b>'}, '*')">
        Report</button>"""
    return b"".join(
        [
            *hostile,
            capture(SCRIPT_URL, time, "A script's address"),
            capture("https://tricks.example/", time, article("Tricks", "Nothing is as it seems.", tricks)),
            capture("https://tricks.example/paper.pdf", time, "%PDF-", headers=[("Content-Type", PDF)]),
            *translations(time),
            capture("https://tricks.example/note.txt", time, "Hi", headers=[("Content-Type", "text/plain")]),
        ]
    )


def look_at(visit: Visit, page: Page, name: str) -> None:
    """A screen on which all went well."""
    expect(page.get_by_role("heading", level=1)).to_have_count(1)
    expect(page.get_by_role("alert")).to_have_count(0)
    visit.look(page, name)


def tab_to(page: Page, target: Locator) -> None:
    settle(page)
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("it => it === document.activeElement"):
            expect(target).to_have_css("outline-style", "solid")
            return
    raise AssertionError(f"the keyboard does not reach {target}")


def a_reader_goes_from_search_to_diff_to_proof_and_verifies_it(visit: Visit) -> None:
    page = visit.open("/")
    page.get_by_role("searchbox").fill("gazette.example")
    button(page, "Search").click()
    expect(page.locator("tbody tr")).to_have_count(4)
    link(page, BRIDGE).click()
    expect(page.locator(".axis a")).to_have_count(2)
    expect(rows(page, "Captures")).to_contain_text(["Edited", "New"])
    button(page, "Show the differences").click()
    words = page.get_by_role("region", name="Headline and article")
    expect(words.locator("del")).to_have_text("4.2")
    expect(words.locator("ins")).to_have_text("6.9")
    link(page.get_by_role("group", name="Before"), "Details and proof").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Council approves a new bridge")
    expect(page.get_by_role("region", name="Proof")).to_contain_text("Unaltered, but self-attested")
    expect(page.get_by_role("region", name="Proof")).to_contain_text("That the site served it")
    proof = downloaded(page, link(page, "Download the proof").click)
    body = downloaded(page, link(page, "Download the content").click)
    assert b"4.2 million" in body

    def verdict_on(proof: bytes | None, file: bytes | None) -> Locator:
        for label, content in [("Proof", proof), ("File", file)]:
            page.get_by_label(label, exact=True).set_input_files(attachment("a", content) if content else [])
        button(page, "Verify").click()
        return page.locator(".outcome strong").first

    link(page, "verify the page").click()
    changed = body.replace(b"4.2", b"4.3")
    expect(verdict_on(None, None)).to_have_text("Choose a proof, a file, or both")
    expect(verdict_on(proof, None)).to_have_text("Yes, the proof holds")
    expect(verdict_on(proof, body)).to_have_text("Yes, this is the file that was archived")
    expect(verdict_on(proof, changed)).to_have_text("No, this is not the file that was archived")
    expect(verdict_on(None, body)).to_have_text("Yes, this file is in the archive")
    expect(verdict_on(None, changed)).to_have_text("No, this archive does not hold that file")
    expect(verdict_on(body, None)).to_have_text("No, that is not a proof")
    expect(verdict_on(proof.replace(b"/bridge", b"/fridge"), body)).to_have_text(
        "No, the proof does not hold"
    )
    warc = (PROJECT / "examples/sample.warc").read_bytes()
    expect(verdict_on(None, warc)).to_have_text("Yes, this file is in the archive")

    # A page that is served without TLS from beyond loopback has no hashing of its own.
    page.evaluate("delete Crypto.prototype.subtle")
    with page.expect_request(lambda it: it.method == "POST" and it.url.endswith("/find")):
        expect(verdict_on(proof, body)).to_have_text("Yes, this is the file that was archived")

    button(page, "Clear").click()
    drop = """files => {
        const dataTransfer = new DataTransfer();
        for (const bytes of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], "a"));
        document.dispatchEvent(new DragEvent("drop", {dataTransfer}));
    }"""
    page.evaluate(drop, [list(body), list(proof)])
    expect(page.locator(".outcome")).to_contain_text("Yes, this is the file that was archived")

    page.get_by_label("Chain").fill(visit.cids("march", BRIDGE)[0])
    expect(page.locator(".outcome")).to_be_empty()
    expect(verdict_on(proof, body)).to_have_text("This proof is for another chain")
    visit.excuse(422)


def the_keyboard_alone_reaches_the_proof(visit: Visit) -> None:
    page = visit.open("/")

    def follow(target: Locator) -> None:
        tab_to(page, target)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    follow(link(page, "Skip to the content"))
    page.keyboard.press("Tab")
    page.keyboard.type("gazette.example/br")
    follow(button(page, "Search"))
    follow(link(page, BRIDGE))
    follow(button(page, "Show the differences"))
    follow(link(page.get_by_role("group", name="After"), "Details and proof"))
    tab_to(page, link(page, "Download the proof"))
    assert BRIDGE.encode() in downloaded(page, lambda: page.keyboard.press("Enter"))


def long_lists_are_paged(visit: Visit) -> None:
    page = visit.open("/search", q="town.example/deeds/")
    expect(page.locator("tbody tr")).to_have_count(50)
    link(page, "Next page").click()
    expect(page.locator("tbody td.main")).to_have_text(
        [f"https://town.example/deeds/{n}" for n in range(50, DEEDS)]
    )

    visit.open("/timeline", page, url=NOTICES)
    expect(rows(page, "Captures")).to_have_count(25)
    page.get_by_label("Compare to 5 January 2022").check()
    button(page, "Next").click()
    expect(rows(page, "Captures")).to_have_count(5)
    page.get_by_label("Compare from 5 January 2021").check()
    button(page, "Show the differences").click()
    expect(page.locator(".source strong")).to_contain_text(["5 January 2021", "5 January 2022"])


def two_crawls_are_compared(visit: Visit) -> None:
    page = visit.open("/")
    link(page, "march").click()
    expect(rows(page, "Sites")).to_contain_text(["gazette.example"])
    expect(rows(page, "Addresses")).to_have_count(4)
    assert BRIDGE.encode() in downloaded(page, link(page, "Article texts, CSV").click)
    link(page, "Compare with another").click()
    page.get_by_label("Later").select_option("june")
    button(page, "Compare").click()
    expect(page.locator(".bar:enabled .badge")).to_contain_text(
        ["Edited", "Gone", "Boilerplate", "Identical"]
    )
    expect(rows(page, "Edited: 1 address")).to_contain_text([BRIDGE])
    page.get_by_role("button", name="Gone").click()
    expect(rows(page, "Gone: 1 address")).to_contain_text(["https://gazette.example/water"])
    link(page, "What changed").click()
    expect(page.locator(".summary")).to_contain_text("Gone")

    visit.open("/collection/deeds", page)
    link(page, "Compare with crawl 1").click()
    edits = page.get_by_role("region", name=f"Edited: {DEEDS} addresses")
    expect(edits).to_contain_text(f"1 to 25 of {DEEDS}")
    visit.open("/collection/deeds", page)
    link(page, "Crawl 1").click()
    expect(rows(page, "Addresses")).to_have_count(50)
    visit.excuse(400)


def archived_text_stays_text(visit: Visit) -> None:
    page = visit.page()
    dialogs: list[str] = []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    before, after = visit.cids("oddities", "hostile.example")
    shown_url = HOSTILE.replace(RIGHT_TO_LEFT_OVERRIDE, "‹U+202E›")
    for path, query, text in [
        ("/search", {"q": "hostile.example"}, shown_url),
        ("/search", {"q": f"nowhere.example/{MARKUP}"}, MARKUP),
        ("/collection/oddities", {}, shown_url),
        ("/timeline", {"url": HOSTILE}, shown_url),
        ("/diff", {"before": before, "after": after}, MARKUP),
        (f"/capture/{visit.cids('oddities', SCRIPT_URL)[0]}", {}, SCRIPT_URL),
        (f"/read/{after}", {}, shown_url),
        (f"/capture/{after}", {}, shown_url),
    ]:
        visit.open(path, page, **query)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main")).not_to_contain_text(RIGHT_TO_LEFT_OVERRIDE)
        expect(page.locator("img[src=x], a:not([href^='/'], [href^='#'], [href^='?'])")).to_have_count(0)
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(rows(page, "Headers").filter(has_text=re.compile("x-note", re.IGNORECASE))).to_contain_text(MARKUP)
    assert not dialogs, dialogs


def a_supplied_file_is_not_shown_as_fetched(visit: Visit) -> None:
    file = visit.archive.repository.with_name("statement.txt")
    file.write_text("We never said so.")
    stored = visit.archive.run("put", str(file), "--url", "https://supplied.example/statement")[0]
    cid = visit.archive.run("ls", stored["root"])[0]["cid"]
    proof = visit.open(f"/capture/{cid}").get_by_role("region", name="Proof")
    expect(proof).to_contain_text("Unaltered, but self-attested and supplied as a file")
    expect(proof).to_contain_text("It was not fetched from the site")


def the_bar_describes_only_what_it_put_in_the_frame(visit: Visit) -> None:
    (bridge,), (library,) = visit.cids("march", BRIDGE), visit.cids("march", "/library")
    page = visit.open(f"/read/{bridge}")
    bar, frame = page.locator(".reading-bar"), page.frame_locator("iframe")
    expect(bar).to_contain_text("Archived on 1 March 2024, 09:00:01 UTC")
    expect(bar).to_contain_text("self-attested")
    frame.get_by_role("link", name="Library").click()
    expect(page).to_have_url(f"{visit.archive.http}/read/{library}")
    expect(frame.locator("h1")).to_have_text("Library opens on Sundays")
    page.evaluate("history.back()")
    expect(bar).to_contain_text(BRIDGE)
    expect(frame.locator("h1")).to_have_text("Council approves a new bridge")

    tricks = next(it for it in visit.archive.run("ls", "oddities") if it["url"].endswith("tricks.example/"))
    visit.open(f"/read/{tricks['cid']}", page)
    frame.get_by_role("button", name="Report").click()
    expect(page.locator(".report").first).to_have_text("The page itself reports 2 parts not in the archive.")
    frame.get_by_role("link", name="A note").click()
    expect(bar).to_contain_text("tricks.example/note.txt")
    page.evaluate("history.back()")

    expect(frame.locator("time")).to_have_text("2024")
    frame.get_by_role("link", name="A paper").click()
    expect(link(page, "Open the PDF")).to_be_visible()
    visit.open(f"/read/{tricks['cid']}", page)

    # A page that claims to be another gets replaced by that one.
    frame.get_by_role("button", name="Claim").evaluate("(_, cid) => { window.claimed = cid }", library)
    frame.get_by_role("button", name="Claim").click()
    expect(bar).to_contain_text("https://gazette.example/library")
    expect(frame.locator("h1")).to_have_text("Library opens on Sundays")


def the_reading_view_keeps_to_the_readers_language(visit: Visit) -> None:
    page = visit.open(f"/read/{visit.cids('oddities', 'tongues.example/one')[0]}")
    heading, onward = (page.frame_locator("iframe").locator(name) for name in ["h1", "a"])
    for _ in range(2):
        other = page.locator(".languages a")
        language = other.inner_text()
        other.click()
        expect(heading).to_have_text(f"one {language}")
        if language == "de":
            break
    onward.click()
    expect(page).to_have_url(re.compile(visit.cids("oddities", "tongues.example/two")[0]))
    expect(page.get_by_role("status").first).to_contain_text("not archived in the language")
    onward.click()
    expect(heading).to_have_text("one de")


def a_watched_edit_leads_to_its_diff(visit: Visit) -> None:
    page = visit.open("/changes")
    expect(page.locator("main")).to_contain_text("No watched page is known to have changed")
    with tempfile.TemporaryDirectory() as folder:
        story = Path(folder, "index.html")
        story.write_text(article("The vote", "The council has voted for the new bridge over the river."))
        handler = partial(QuietFiles, directory=folder)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
            threading.Thread(target=site.serve_forever, daemon=True).start()
            crawl = ["crawl", f"http://127.0.0.1:{site.server_port}/", "--allow-private", "--delay", "0"]
            watch = [*crawl, "--collection", "watched", "--watch", "--interval", "0.5", "--max-time", "2"]
            visit.archive.run(*crawl, "--collection", "watched")
            story.write_text(story.read_text().replace("voted for", "voted against"))
            visit.archive.run(*watch)
            site.shutdown()
    look_at(visit, visit.open("/changes", page), "changes")
    link(page, "1 word out, 1 in").click()
    expect(page.locator("ins").first).to_contain_text("against")


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


def what_is_missing_or_wrong_is_said(visit: Visit) -> None:
    page = visit.open("/search", q="nowhere.example")
    expect(page.locator(".empty")).to_contain_text("Nothing here matches nowhere.example")
    visit.open("/timeline", page, url="nowhere.example/page")
    expect(page.locator("main")).to_contain_text("knows of no capture")
    for path in ["/capture/nonsense", "/read/nonsense", "/collection/nonsense"]:
        expect(visit.open(path, page).get_by_role("alert")).to_contain_text("nonsense")
    visit.excuse(400)
    visit.excuse(404)

    page.route("**/api/v1/peers", lambda route: route.fulfill(status=429, json={"error": "busy"}), times=1)
    visit.open("/network", page)
    expect(page.get_by_role("alert")).to_contain_text("Busy.")
    button(page, "Try again").click()
    expect(page.locator("main")).to_contain_text("This node knows no peers yet")
    visit.excuse(429)


def only_a_web_address_in_a_hint_becomes_a_link(visit: Visit) -> None:
    hint = {"key": "ab" * 32, "name": MARKUP, "readers": "anyone", "prefix": "example,gazette)/", "count": 7}
    archives = [{**hint, "timegate": gate} for gate in [SCRIPT_URL, "https://other.example/gate"]]
    page = visit.page()
    page.route("**/api/v1/hints?*", lambda route: route.fulfill(json={"archives": archives}))
    others = rows(visit.open("/timeline", page, url=BRIDGE), "Other archives")
    expect(others).to_contain_text([MARKUP, MARKUP])
    expect(others.get_by_role("link")).to_have_text(["Open at other.example"])


def an_upload_needs_the_token_and_makes_a_block(visit: Visit) -> None:
    page = visit.open("/upload")
    warc = capture("https://new.example/", "2024-07-01T00:00:00Z", article("New", "Just in."))

    def upload(content: bytes, token: str = "") -> Locator:
        page.get_by_label("File").set_input_files(attachment("new.warc", content))
        page.get_by_label("Collection").fill("fresh")
        if token:
            page.get_by_label("Token").fill(token)
        button(page, "Upload").click()
        return page.locator(".outcome")

    expect(upload(warc, "wrong")).to_contain_text("The token was not accepted")
    assert "fresh" not in visit.archive.run("stats")[0]["collections"]
    expect(upload(b"Not an archive at all.\n", visit.archive.token)).to_contain_text("That did not work")
    expect(upload(warc + warc[:400])).to_contain_text("The file is damaged")
    expect(page.get_by_role("region", name="Warnings")).to_contain_text("new.warc")
    expect(upload(warc)).to_contain_text("Stored 1 capture")
    link(page, "See what it holds").click()
    expect(rows(page, "Addresses")).to_contain_text(["https://new.example/"])
    assert visit.archive.token not in str(page.context.storage_state()) + page.url
    visit.excuse(400)
    visit.excuse(401)

    link(page, "Network").click()
    stats = visit.archive.run("stats")[0]
    expect(rows(page, "Validators")).to_contain_text(["100%"])
    expect(rows(page, "Blocks")).to_have_count(stats["height"])
    expect(rows(page, "Blocks").first).to_contain_text(f"No. {stats['height']}")
    expect(page.locator("main")).to_contain_text(stats["chain"])


def reload_until(page: Page, text: str) -> None:
    for _ in range(120):
        page.reload()
        settle(page)
        if text in page.locator("main").inner_text():
            return
        page.wait_for_timeout(500)
    raise AssertionError(f"the page never says {text!r}")


def copies_audits_and_repairs_are_shown(visit: Visit) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sponsor, keeper = (Archive(visit.archive.binary, Path(folder, name)) for name in ["a", "b"])
        sponsor.put(notices(), "notices")
        for archive, partner in [(sponsor, keeper), (keeper, sponsor)]:
            archive.run("id")
            settings = f"partners = ['{partner.run('id')[0]['key']}']\nquota = '1 GB'\ngrace_seconds = 3\n"
            (archive.repository / "config.toml").write_text(f"version = 1\n{settings}")
        with visit.serving(sponsor) as there:
            page = there.open("/copies")
            expect(page.locator("main")).to_contain_text("No copies of an open collection are asked for")
            with keeper.serving("--peer", there.address) as keepers_address:
                sponsor.run("pin", "add", "notices", "--copies", "2", "--peer", keepers_address)
                reload_until(page, "2 of 2 copies proven")
                expect(rows(page, "notices")).to_contain_text(["Owner, this node", "Replica holder"])
                pack = max((sponsor.repository / "packs").iterdir(), key=lambda it: it.stat().st_size)
                pack.unlink()
                reload_until(page, "Damage was met")
                expect(page.locator("main")).to_contain_text("Nothing is known to be lost here")
            reload_until(page, "1 of 2 copies proven")
            expect(rows(page, "notices").last).to_contain_text(re.compile("Not answering|Lost"))
            look_at(there, page, "copies")


TESTS = [
    a_reader_goes_from_search_to_diff_to_proof_and_verifies_it,
    the_keyboard_alone_reaches_the_proof,
    long_lists_are_paged,
    two_crawls_are_compared,
    archived_text_stays_text,
    the_bar_describes_only_what_it_put_in_the_frame,
    the_reading_view_keeps_to_the_readers_language,
    what_is_missing_or_wrong_is_said,
    only_a_web_address_in_a_hint_becomes_a_link,
    an_upload_needs_the_token_and_makes_a_block,
    copies_audits_and_repairs_are_shown,
    a_watched_edit_leads_to_its_diff,
    a_supplied_file_is_not_shown_as_fetched,
]


CRAWLS: list[tuple[str, Path | bytes]] = [
    ("march", PROJECT / "examples/sample.warc"),
    ("june", PROJECT / "examples/sample-later.warc"),
    ("deeds", deeds("2023-01-01T00:00:00Z", 100)),
    ("deeds", deeds("2023-02-01T00:00:00Z", 900)),
    ("notices", notices()),
    ("oddities", oddities()),
]

if __name__ == "__main__":
    run_tests(TESTS, CRAWLS)
