"""Lists show pages first, keep their place in the address, and fit a phone with large text."""

import re
import sys

from harness import HTML, PROJECT, capture, shared_file
from playwright.sync_api import expect
from visit import PHONE, article, button, link, rows, run_tests

FIRST, SECOND = "2023-01-01T00:00:00Z", "2023-02-01T00:00:00Z"
CSS = [("Content-Type", "text/css")]
STORIES, SITES, EDITS = 60, 30, 1030


def town():
    """The styles sort before the pages."""
    styles = [capture(f"https://town.example/a/{n:02}.css", FIRST, "p {}", headers=CSS) for n in range(55)]
    stories = [
        capture(f"https://town.example/story/{n:02}", FIRST, article(f"Story {n}", "It happened."))
        for n in range(STORIES)
    ]
    sites = [capture(f"https://x{n:02}.example/a.css", FIRST, "p {}", headers=CSS) for n in range(SITES)]
    return b"".join([*styles, *stories, *sites])


def register(time, price):
    text = [("Content-Type", "text/plain")]
    deeds = [capture(f"https://deeds.example/{n:04}", time, price, headers=text) for n in range(EDITS)]
    return b"".join([*deeds, capture("https://deeds.example/same", time, "same", headers=text)])


def long_text(time, word):
    filler = "The clerk has entered this in the register, where anyone may read it on a working day. " * 2
    paragraphs = "".join(f"<p>Entry {n} is {word}. {filler}" for n in range(30))
    headers = [*HTML, *((f"X-Shelf-{n}", "full") for n in range(28))]
    return capture("https://long.example/", time, article("Entries", paragraphs), headers=headers)


def addresses(page):
    return rows(page, "Addresses")


def the_one_page_of_a_real_crawl_comes_first_and_is_one_click_from_reading(visit):
    page = visit.open("/collection/lil")
    expect(addresses(page)).to_have_count(27)
    expect(page.locator("tbody tr").first).to_contain_text("https://lil.law.harvard.edu/projects/")
    titles = addresses(page).locator(".title a")
    expect(titles).to_have_text(["Projects | Library Innovation Lab"])
    expect(titles).to_have_attribute("href", f"/read/{visit.cids('lil', '.edu/projects/')[0]}")
    visit.look(page, "collection-real")


def pages_come_before_other_files_on_every_page_of_a_list(visit):
    for path, query in [("/collection/town", {}), ("/search", {"q": "town.example"})]:
        page = visit.open(path, **query)
        titles = page.locator(".title a")
        expect(titles).to_have_text([f"Story {n}" for n in range(50)])
        link(page, "Next page").click()
        expect(titles).to_have_text([f"Story {n}" for n in range(50, STORIES)])
        expect(page.locator(".urls td.main").nth(10)).to_have_text("https://town.example/a/00.css")
        link(page, "Story 55").click()
        expect(page.frame_locator("iframe").locator("h1")).to_have_text("Story 55")
        page.evaluate("history.back()")
        expect(titles.first).to_have_text("Story 50")

        link(page, "Only other files").click()
        expect(page.locator(".urls td.main").first).to_have_text("https://town.example/a/00.css")
        link(page, "Next page").click()
        expect(page.locator(".urls td.main").first).to_have_text("https://town.example/a/50.css")
        expect(link(page, "Only other files")).to_have_attribute("aria-current", "true")


def keeps_its_place(visit, page, within, second_page):
    """Turns the list's page, and then comes back to it in each way."""
    shown = page.get_by_role("region", name=within).locator(".pager")
    button(shown, "Next").click()
    expect(shown).to_contain_text(second_page)
    copy = visit.page()
    copy.goto(page.url)
    expect(copy.get_by_role("region", name=within).locator(".pager")).to_contain_text(second_page)

    page.locator("footer a").last.evaluate("it => { it.href = '/verify' }")
    page.locator("footer a").last.click()
    page.wait_for_url("**/verify")
    page.go_back()
    expect(shown).to_contain_text(second_page)
    expect(page.locator("footer")).to_be_in_viewport()

    page.go_back()
    expect(shown).to_contain_text(re.compile(r"(?<!\d)1 to 25 of"))
    page.go_forward()
    expect(shown).to_contain_text(second_page)


def back_and_a_copied_link_return_to_the_same_place(visit):
    keeps_its_place(visit, visit.open("/collection/town"), "Sites", f"26 to {SITES + 1} of")
    before, after = visit.cids("long", "long.example")
    keeps_its_place(visit, visit.open("/diff", before=before, after=after), "Headline", "26 to 30 of")
    keeps_its_place(visit, visit.open(f"/capture/{after}"), "Headers", "26 to 30 of")
    keeps_its_place(visit, visit.open("/compare", before="old", after="new"), "Edited", "26 to 50 of")


def a_comparison_keeps_its_verdict_and_its_page_past_the_first_thousand(visit):
    page = visit.page()
    page.goto(f"{visit.archive.http}/compare?before=old&after=new&page=40")
    button(page, "Next").click()
    expect(rows(page, "Edited").first).to_contain_text("https://deeds.example/1000")
    page.get_by_role("button", name="Identical").click()
    page.reload()
    expect(rows(page, "Identical")).to_contain_text(["https://deeds.example/same"])
    page.go_back()
    expect(rows(page, "Edited").first).to_contain_text("https://deeds.example/1000")
    for asked, shown in [("999", "1,026 to 1,030"), ("nonsense", "1 to 25")]:
        page.goto(f"{visit.archive.http}/compare?before=old&after=new&page={asked}")
        expect(page.locator(".pager")).to_contain_text(shown)


def every_screen_fits_a_phone_with_large_text(visit):
    (before,), (after,) = visit.cids("march", "/bridge"), visit.cids("june", "/bridge")
    screens = [
        ("/", {}),
        ("/collection/march", {}),
        ("/search", {"q": "gazette.example"}),
        ("/timeline", {"url": "https://gazette.example/bridge"}),
        ("/diff", {"before": before, "after": after}),
        ("/compare", {"before": "march", "after": "june"}),
        (f"/capture/{after}", {}),
        *((path, {}) for path in ["/changes", "/verify", "/copies", "/network", "/upload", "/sign-in"]),
    ]
    low = """(links) => links.filter((it) => it.checkVisibility() && it.getBoundingClientRect().height < 24)
        .map((it) => it.outerHTML)"""
    cut_label = """(cells) => cells.filter((it) => it.checkVisibility()
        && parseFloat(getComputedStyle(it).paddingLeft) + parseFloat(getComputedStyle(it, "::before").marginLeft) < 0)
        .map((it) => it.outerHTML)"""
    page = visit.page(**PHONE | {"viewport": {"width": 320, "height": 640}})
    for path, query in screens:
        visit.open(path, page, **query)
        assert not page.locator("header a, footer a, .links a, td > a, button").evaluate_all(low), path
        assert not page.locator("td:not(.main, .title, .text)").evaluate_all(cut_label), path
        visit.look_with_large_text(page, path.split("/")[1] or "home")


if __name__ == "__main__":
    run_tests(
        [
            the_one_page_of_a_real_crawl_comes_first_and_is_one_click_from_reading,
            pages_come_before_other_files_on_every_page_of_a_list,
            back_and_a_copied_link_return_to_the_same_place,
            a_comparison_keeps_its_verdict_and_its_page_past_the_first_thousand,
            every_screen_fits_a_phone_with_large_text,
        ],
        crawls=[
            ("lil", shared_file("warcs/js-wacz/lil-projects.warc.gz") or sys.exit("set WARCHAIN_SHARED")),
            ("march", PROJECT / "examples/sample.warc"),
            ("june", PROJECT / "examples/sample-later.warc"),
            ("town", town()),
            ("old", register(FIRST, "100 crowns")),
            ("new", register(SECOND, "900 crowns")),
            ("long", long_text(FIRST, "open") + long_text(SECOND, "closed")),
        ],
    )
