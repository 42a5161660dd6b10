"""Looks at losses and at absent validators as an operator would."""

import random
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import Archive, capture
from playwright.sync_api import expect
from visit import article, link, rows, run_tests, settle

TIME = "2024-01-01T00:00:00Z"


def reload_until(page, text, is_shown=True):
    for _ in range(600):
        if (text in page.locator("main").inner_text()) == is_shown:
            return
        page.wait_for_timeout(300)
        page.reload()
        settle(page)
    raise AssertionError(f"the page is never right about {text!r}")


def film(site):
    """A capture that fills most of its pack."""
    body = random.Random(site).randbytes(2_000_000)
    return capture(f"https://{site}/film", TIME, body, headers=[("Content-Type", "video/mp4")])


def put_and_damage(archive, warc, collection):
    packs = archive.repository / "packs"
    earlier = set(packs.glob("*"))
    archive.put(warc, collection)
    pack = max(set(packs.iterdir()) - earlier, key=lambda it: it.stat().st_size)
    content = bytearray(pack.read_bytes())
    content[len(content) // 2] ^= 1
    pack.chmod(0o600)
    pack.write_bytes(content)


def scrubbing(archive):
    (archive.repository / "config.toml").write_text("version = 1\nscrub_seconds = 1\ngrace_seconds = 2\n")
    return archive


def a_row_opens_the_report_that_names_the_lost_captures(visit):
    with tempfile.TemporaryDirectory() as folder:
        archive = Archive(visit.archive.binary, Path(folder, "repository"))
        put_and_damage(archive, film("open.example"), "films")
        with visit.serving(scrubbing(archive)) as there:
            page = there.open("/copies")
            reload_until(page, "The latest report names 1 capture and 1 other item")
            there.look(page, "copies-lost")
            there.look_with_large_text(page, "copies-lost")
            lost = rows(page, "Scrubs and repairs").filter(has_text="Lost: 1 capture and 1 other item")
            lost.first.get_by_role("link").click()
            expect(rows(page, "Lost captures")).to_contain_text(["https://open.example/film"])
            expect(page.get_by_role("region", name="Lost files")).to_contain_text("films.warc")
            there.look(page, "fixity-report")
            there.look_with_large_text(page, "fixity-report")


def a_report_names_closed_content_only_to_the_owner(visit):
    with tempfile.TemporaryDirectory() as folder:
        archive = Archive(visit.archive.binary, Path(folder, "repository"))
        archive.put(capture("https://secret.example/", TIME, article("A", "B")), "secrets")
        archive.run("access", "close", "secrets")
        put_and_damage(archive, film("secret.example"), "secrets")
        put_and_damage(archive, film("open.example"), "films")
        with visit.serving(scrubbing(archive)) as there:
            page = there.open("/copies")
            reload_until(page, "The latest report names 2 captures")
            link(page, "See what is lost").click()
            expect(rows(page, "Lost captures")).to_contain_text(["https://open.example/film"])
            expect(page.locator("main")).to_contain_text("Only the archive's owner can read 3 findings")
            expect(page.locator("main")).not_to_contain_text("secret")

            owner = there.page(extra_http_headers={"Authorization": f"Bearer {archive.token}"})
            owner.goto(page.url)
            expect(rows(owner, "Lost captures").filter(has_text="secret.example/film")).to_have_count(1)
            expect(owner.get_by_role("region", name="Lost files")).to_contain_text("secrets.warc")


def captures_are_named_even_when_every_pack_is_gone(visit):
    with tempfile.TemporaryDirectory() as folder:
        archive = Archive(visit.archive.binary, Path(folder, "repository"))
        archive.put(capture("https://open.example/vote", TIME, article("A", "B")), "news")
        for pack in (archive.repository / "packs").iterdir():
            pack.unlink()
        with visit.serving(scrubbing(archive)) as there:
            page = there.open("/copies")
            reload_until(page, "Something is lost")
            expect(page.locator(".notice.bad")).to_contain_text("The latest report names 1 capture and")
            link(page, "See what is lost").click()
            expect(rows(page, "Lost captures")).to_contain_text(["open.example/vote"])
            expect(rows(page, "Lost captures")).to_contain_text(["1 January 2024"])
            expect(page.get_by_role("region", name="Lost files")).to_contain_text("news")


def a_loss_that_is_no_capture_is_named_too(visit):
    with tempfile.TemporaryDirectory() as folder:
        archive = Archive(visit.archive.binary, Path(folder, "repository"))
        Path(folder, "minutes.txt").write_text("The council met.")
        root = archive.run("add", Path(folder, "minutes.txt"))[-1]["root"]
        for pack in (archive.repository / "packs").iterdir():
            pack.unlink()
        with visit.serving(scrubbing(archive)) as there:
            page = there.open("/copies")
            reload_until(page, "The latest report names 1 item.")
            rows(page, "Scrubs and repairs").filter(has_text="Lost: 1 item").first.get_by_role("link").click()
            expect(page.get_by_role("region", name="Lost files")).to_contain_text(root)


def a_validator_that_is_down_stands_out(visit):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stakes = {"North": 5, "South": 3, "East": 1}
        archives = {name: Archive(visit.archive.binary, Path(folder, name)) for name in stakes}
        members = [
            f"--validator={it.run('id')[0]['key']}:{stakes[name]}:{name}" for name, it in archives.items()
        ]
        genesis = Path(folder, "genesis.json")
        archives["North"].run("genesis", "-o", genesis, *members)
        for archive in archives.values():
            archive.run("join", genesis)
        there = stack.enter_context(visit.serving(archives["North"]))
        page = there.open("/network")
        validator = {name: rows(page, "Validators").filter(has_text=name) for name in stakes}
        with archives["South"].serving("--peer", there.address):
            with archives["East"].serving("--peer", there.address):
                reload_until(page, "not answering", is_shown=False)
                expect(page.locator(".state.good", has_text="Online")).to_have_count(3)
            reload_until(page, "1 of 3 validators is not answering")
            expect(page.locator(".notice.caution").first).to_contain_text("East")
            expect(page.locator("main")).to_contain_text("captures are still committed")
            expect(validator["East"].locator(".state.bad")).to_have_text("×Not answering")
            expect(validator["South"].locator(".state.good")).to_have_text("✓Online")
            expect(rows(page, "Peers").locator(".state.caution")).to_have_text("!Not connected")
            there.look(page, "network-one-down")
            there.look_with_large_text(page, "network-one-down")
        reload_until(page, "2 of 3 validators are not answering")
        expect(page.locator(".notice.bad")).to_contain_text("nothing new can be committed")


if __name__ == "__main__":
    run_tests(
        [
            a_row_opens_the_report_that_names_the_lost_captures,
            a_report_names_closed_content_only_to_the_owner,
            captures_are_named_even_when_every_pack_is_gone,
            a_loss_that_is_no_capture_is_named_too,
            a_validator_that_is_down_stands_out,
        ]
    )
