"""Every screen fits a phone, and axe-core finds no serious fault on it, in light or in dark.

States that need peers or a watch are looked at by the tests that set them up.
WARCHAIN_SHARED, if set, adds a real crawl.
"""

import re
import sqlite3
from contextlib import closing

from harness import PROJECT, Archive, capture, shared_file
from interface import BRIDGE, CRAWLS, HOSTILE, NOTICES, look_at
from playwright.sync_api import Page, expect
from visit import (
    PHONE,
    Visit,
    article,
    attachment,
    button,
    downloaded,
    link,
    run_tests,
    serious_faults,
    settle,
)

WITHHELD = {
    "blocked": ["block", "--reason", "Order 17"],
    "embargoed": ["embargo", "--until", "2099-01-01"],
    "erased": ["erase", "--exact", "--yes"],
}
#: The CIDs of the two snapshots and of the withheld captures, by name.
CIDS: dict[str, str] = {}


def prepare(archive: Archive) -> None:
    if iana := shared_file("warcs/pywb/iana.warc.gz"):
        archive.put(iana, "iana")

    for name, (rule, *options) in WITHHELD.items():
        url = f"https://court.example/{name}"
        archive.put(capture(url, "2024-01-01T00:00:00Z", article("A case", f"It is {name}.")), name)
        CIDS[name] = archive.run("ls", name)[0]["cid"]
        archive.run("access", rule, url, *options)

    files, database = archive.repository.with_name("www"), archive.repository.with_name("blog.db")
    files.mkdir()
    for name, words in [("earlier", "for"), ("later", "against")]:
        text = f"The council has voted {words} the bridge. " * 20
        (files / "index.html").write_text(text)
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute("CREATE TABLE IF NOT EXISTS posts (id INTEGER PRIMARY KEY, text)")
            connection.execute("REPLACE INTO posts VALUES (1, ?)", [text])
        source = ["--files", files, "--db", f"sqlite:{database}", "--open"]
        CIDS[name] = archive.run("site", "snapshot", *source, "--collection", "blog")[0]["root"]


def show(visit: Visit, page: Page, name: str, path: str, **query: str) -> None:
    look_at(visit, visit.open(path, page, **query), name)


def show_refusal(visit: Visit, page: Page, name: str, path: str, **query: str) -> None:
    visit.look(visit.open(path, page, **query), name)
    for status in [400, 403, 404, 410, 451]:
        visit.excuse(status)


def home(visit: Visit, page: Page) -> None:
    show(visit, page, "home", "/")
    with visit.serving(Archive(visit.archive.binary, visit.archive.repository.with_name("empty"))) as there:
        show(there, page, "home-empty", "/")
        page.close()


def details(visit: Visit, page: Page) -> None:
    show(visit, page, "capture", f"/capture/{visit.cids('june', BRIDGE)[0]}")
    show(visit, page, "capture-hostile", f"/capture/{visit.cids('oddities', 'hostile.example')[0]}")
    show_refusal(visit, page, "capture-nonsense", "/capture/nonsense")
    show_refusal(visit, page, "capture-erased", f"/capture/{CIDS['erased']}")


def changes(visit: Visit, page: Page) -> None:
    show(visit, page, "changes-none", "/changes")


def collection(visit: Visit, page: Page) -> None:
    show(visit, page, "collection", "/collection/march")
    show(visit, page, "collection-of-two-crawls", "/collection/deeds")
    show(visit, page, "collection-of-snapshots", "/collection/blog")
    if shared_file("warcs"):
        show(visit, page, "collection-real", "/collection/iana")


def compare(visit: Visit, page: Page) -> None:
    show(visit, page, "compare-form", "/compare")
    show(visit, page, "compare", "/compare", before="march", after="june")


def copies(visit: Visit, page: Page) -> None:
    show(visit, page, "copies-none", "/copies")


def diff(visit: Visit, page: Page) -> None:
    (before,), (after,) = visit.cids("march", BRIDGE), visit.cids("june", BRIDGE)
    show(visit, page, "diff", "/diff", before=before, after=after)


def network(visit: Visit, page: Page) -> None:
    show(visit, page, "network", "/network")


def read(visit: Visit, page: Page) -> None:
    visit.open(f"/read/{visit.cids('june', BRIDGE)[0]}", page)
    expect(page.frame_locator("iframe").locator("h1")).to_be_visible()
    look_at(visit, page, "read")
    show(visit, page, "read-languages", f"/read/{visit.cids('oddities', 'tongues.example/one')[0]}")
    show(visit, page, "read-pdf", f"/read/{visit.cids('oddities', 'paper.pdf')[0]}")
    show_refusal(visit, page, "read-blocked", f"/read/{CIDS['blocked']}")


def search(visit: Visit, page: Page) -> None:
    show(visit, page, "search", "/search", q="gazette.example")
    show(visit, page, "search-hostile", "/search", q="hostile.example")
    show(visit, page, "search-nothing", "/search", q="nowhere.example")
    show_refusal(visit, page, "search-embargoed", "/search", q="https://court.example/embargoed")


def sign_in(visit: Visit, page: Page) -> None:
    """`verifying.py` looks at what follows."""
    show(visit, page, "sign-in", "/sign-in")


def snapshot(visit: Visit, page: Page) -> None:
    show(visit, page, "snapshot", f"/snapshot/{CIDS['later']}")
    show(visit, page, "snapshot-table", f"/snapshot/{CIDS['later']}", table="posts")


def snapshot_diff(visit: Visit, page: Page) -> None:
    show(visit, page, "snapshot-diff", "/snapshot-diff", before=CIDS["earlier"], after=CIDS["later"])
    expect(page.locator("ins").first).to_be_attached()


def statistics(visit: Visit, page: Page) -> None:
    show(visit, page, "statistics", "/statistics")


def for_staff(visit: Visit, page: Page) -> None:
    """`managing.py` looks at each of these pages once staff are signed in."""
    show(visit, page, "manage-signed-out", "/manage")


def timeline(visit: Visit, page: Page) -> None:
    show(visit, page, "timeline", "/timeline", url=NOTICES)
    show(visit, page, "timeline-hostile", "/timeline", url=HOSTILE)
    show_refusal(visit, page, "timeline-erased", "/timeline", url="https://court.example/erased")
    if shared_file("warcs"):
        show(visit, page, "timeline-real", "/timeline", url="http://www.iana.org/_css/2013.1/screen.css")


def upload(visit: Visit, page: Page) -> None:
    show(visit, page, "upload", "/upload")
    warc = capture("https://new.example/", "2024-07-01T00:00:00Z", article("New", "Just in."))
    for name, token, said in [("refused", "wrong", "not accepted"), ("done", visit.archive.token, "Stored")]:
        page.locator("input[type=file]").set_input_files(attachment("new.warc", warc))
        page.get_by_label("Collection").fill("fresh")
        page.get_by_label("Token").fill(token)
        button(page, "Upload").click()
        expect(page.locator(".outcome")).to_contain_text(said)
        visit.look(page, f"upload-{name}")
    visit.excuse(401)


def verify(visit: Visit, page: Page) -> None:
    visit.open(f"/capture/{visit.cids('june', BRIDGE)[0]}", page)
    proof, body = (downloaded(page, link(page, f"Download the {it}").click) for it in ["proof", "content"])
    show(visit, page, "verify", "/verify")
    for name, file, said in [("yes", body, "Yes,"), ("no", body + b"!", "No,")]:
        page.get_by_label("Proof").set_input_files(attachment("bridge.proof.json", proof))
        page.get_by_label("File").set_input_files(attachment("bridge.html", file))
        button(page, "Verify").click()
        expect(page.locator(".outcome")).to_contain_text(said)
        settle(page)
        visit.look(page, f"verify-{name}")


SCREENS = {
    "/": home,
    "/capture/{cid}": details,
    "/changes": changes,
    "/collection/{name}": collection,
    "/compare": compare,
    "/copies": copies,
    "/diff": diff,
    "/network": network,
    "/read/{cid}": read,
    "/search": search,
    "/sign-in": sign_in,
    "/snapshot/{name}": snapshot,
    "/snapshot-diff": snapshot_diff,
    "/statistics": statistics,
    "/timeline": timeline,
    "/upload": upload,
    "/verify": verify,
    **dict.fromkeys(
        ["/activity", "/curate/{name}", "/manage", "/privileged", "/staff", "/watches"], for_staff
    ),
}


def on_a_phone(screen):
    def test(visit: Visit) -> None:
        screen(visit, visit.page(**PHONE))

    test.__name__ = f"the_screen_{screen.__name__}"
    return test


def every_path_of_the_interface_is_looked_at(_: Visit) -> None:
    source = (PROJECT / "src/http/src/web/mod.rs").read_text()
    paths = set(re.findall('"(/.*?)"', source.partition("const PAGES")[2].partition("];")[0]))
    assert paths == set(SCREENS), f"SCREENS and the interface differ in {paths ^ set(SCREENS)}"


def a_planted_fault_is_found(visit: Visit) -> None:
    page = visit.open("/")
    page.locator("main").evaluate("it => it.append(document.createElement('button'))")
    assert any(fault.startswith("button-name") for fault in serious_faults(page))


def the_pages_that_the_server_writes(visit: Visit) -> None:
    page, web = visit.page(**PHONE), f"{visit.archive.replay}/web/2024"
    page.goto(f"{web}/{NOTICES}".replace("/2024/", "/2021/"))
    expect(page.locator("warchain-banner")).to_contain_text("Unaltered")
    visit.look(page, "replay-banner")
    for name, status in [("absent", 404), ("blocked", 451), ("embargoed", 403), ("erased", 410)]:
        assert page.goto(f"{web}/https://court.example/{name}").status == status
        visit.look(page, f"replay-{name}")
        visit.excuse(status)
    page.goto(f"{visit.archive.http}/_signed-out")
    visit.look(page, "signed-out")
    assert page.goto(f"{visit.archive.http}/nowhere").status == 404
    page.locator("summary").click()
    visit.look(page, "no-such-page")
    visit.excuse(404)


if __name__ == "__main__":
    checks = [every_path_of_the_interface_is_looked_at, a_planted_fault_is_found]
    run_tests(
        [*checks, *map(on_a_phone, dict.fromkeys(SCREENS.values())), the_pages_that_the_server_writes],
        CRAWLS,
        prepare,
    )
