"""Finding a page: by an address as people paste it, and under the http, https and www forms of that."""

from harness import Archive, capture, shared_file
from playwright.sync_api import Locator, Page, expect
from visit import Visit, article, button, link, rows, run_tests, settle

OLD, NEW = "http://town.example/bridge", "https://www.town.example/bridge"
PROJECTS = "https://lab.law.example/projects/"
SHOP, OFFICE = "https://firm.example/", "https://www.firm.example/"
ERASED, BLOCKED, EMBARGOED, EXCLUDED = (f"https://court.example/case/{number}" for number in range(4))
JANUARY, JUNE = "2024-01-05T10:00:00Z", "2024-06-05T10:00:00Z"
LIL = shared_file("warcs/js-wacz/lil-projects.warc.gz")


def bridge(cost: str) -> str:
    return article("Bridge vote", f"The new bridge will cost {cost} million, and is to open in the autumn.")


def titled(url: str, title: str) -> bytes:
    return capture(url, JANUARY, article(title, f"This page is the only one that tells of {title}."))


BEFORE_THE_MOVE = capture(OLD, JANUARY, bridge("four"))
AFTER_THE_MOVE = capture(NEW, JUNE, bridge("nine")) + capture(
    OLD, "2024-06-05T10:00:05Z", "", status=301, headers=[("Location", NEW)]
)
OTHERS = [PROJECTS, SHOP, OFFICE, ERASED, BLOCKED, EMBARGOED, EXCLUDED]


def withhold(archive: Archive) -> None:
    archive.run("access", "erase", ERASED, "--yes")
    archive.run("access", "block", BLOCKED, "--reason", "a court order")
    archive.run("access", "embargo", EMBARGOED, "--until", "2200-01-01")
    archive.run("access", "exclude", EXCLUDED)


def search(visit: Visit, page: Page, typed: str) -> Locator:
    visit.open("/search", page)
    page.get_by_role("searchbox").fill(typed)
    with page.expect_navigation():
        button(page.get_by_role("search"), "Search").click()
    settle(page)
    return page.locator("main tbody tr")


def a_page_is_found_however_its_address_is_typed(visit: Visit) -> None:
    page = visit.page()
    for typed in [
        PROJECTS,
        f"{PROJECTS}?utm_source=",
        "HTTP://WWW.Lab.Law.example/Projects/?fbclid=1#team",
        f"“{PROJECTS}”.",
        f"{PROJECTS}?PHPSESSID=7f3a",
        "lab.la",
    ]:
        expect(search(visit, page, typed)).to_have_count(1)
        expect(page.locator("main tbody")).to_contain_text(PROJECTS)
    if LIL:
        for typed in ["https://lil.law.harvard.edu/projects/", "lil.law.harv"]:
            expect(search(visit, page, typed).filter(has_text="harvard.edu/projects/").first).to_be_visible()


def the_forms_of_an_address_have_one_timeline(visit: Visit) -> None:
    page = visit.page()
    expect(search(visit, page, "town.example")).to_have_count(1)
    for url in [OLD, NEW, "town.example/bridge"]:
        captures = rows(visit.open("/timeline", page, url=url), "Captures")
        expect(captures).to_contain_text([OLD, NEW, OLD])
        expect(captures.locator(".badge")).to_contain_text(["Variant", "Edited", "New"])
    visit.look(page, "timeline-of-forms")

    page.goto(f"{visit.archive.replay}/web/*/http://www.town.example/bridge")
    expect(rows(page, "Captures")).to_have_count(3)
    button(page, "Show the differences").click()
    expect(page.locator("del")).to_have_text("four")
    expect(page.locator("ins")).to_have_text("nine")
    expect(page.locator(".source")).to_contain_text([OLD, NEW])


def the_chosen_captures_outlive_a_reload(visit: Visit) -> None:
    page = visit.open("/timeline", url=NEW)
    redirect = page.get_by_label("Compare to 5 June 2024, 10:00:05")
    redirect.check()
    page.reload()
    expect(redirect).to_be_checked()


def a_timeline_finds_the_closest_address_and_says_so(visit: Visit) -> None:
    page = visit.page()
    for url in [PROJECTS.rstrip("/"), f"{PROJECTS.upper()}?utm_source=letter"]:
        expect(rows(visit.open("/timeline", page, url=url), "Captures")).to_have_count(1)
        expect(page.get_by_role("heading", level=1)).to_have_text(PROJECTS)
        expect(page.locator("main")).to_contain_text(f"This is the closest address to {url}")
    visit.look(page, "timeline-of-closest")
    visit.open("/timeline", page, url="firm.example/?utm_source=letter")
    expect(page.locator(".notice a")).to_have_count(2)
    visit.look(page, "timeline-choice")
    visit.excuse(404)


def forms_with_different_content_stay_apart_and_link_to_each_other(visit: Visit) -> None:
    page = visit.page()
    expect(search(visit, page, "firm.example")).to_have_count(2)
    expect(rows(visit.open("/timeline", page, url=SHOP), "Captures")).to_have_count(1)
    visit.look(page, "timeline-apart")
    link(page, OFFICE).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(OFFICE)
    expect(link(page, SHOP)).to_be_visible()


def an_edit_across_a_move_is_one_edited_page(visit: Visit) -> None:
    page = visit.open("/compare", before="january", after="june")
    expect(page.get_by_role("heading", name="What became of 1 address")).to_be_visible()
    expect(rows(page, "Edited: 1 address")).to_contain_text([NEW])


def a_withheld_page_is_not_said_never_to_have_been_held(visit: Visit) -> None:
    page = visit.page()
    main = page.locator("main")
    for url, ground in [(ERASED, "erased"), (BLOCKED, "a court order"), (EMBARGOED, "embargo")]:
        for path, query in [("/timeline", {"url": url.replace("https", "http")}), ("/search", {"q": url})]:
            visit.open(path, page, **query)
            expect(main.locator(".notice")).to_contain_text(ground)
            expect(main).not_to_contain_text("knows of no capture")
            expect(main).not_to_contain_text("Nothing here matches")
    visit.look(page, "search-withheld")
    never_held = "https://court.example/case/9"
    for path, name in [("/timeline", "url"), ("/search", "q")]:
        texts = [
            visit.open(path, page, **{name: url}).locator("main").inner_text().replace(url, "")
            for url in [EXCLUDED, never_held]
        ]
        assert texts[0] == texts[1], texts
    for status in [403, 404, 410, 451]:
        visit.excuse(status)


if __name__ == "__main__":
    run_tests(
        [
            a_page_is_found_however_its_address_is_typed,
            the_forms_of_an_address_have_one_timeline,
            the_chosen_captures_outlive_a_reload,
            a_timeline_finds_the_closest_address_and_says_so,
            forms_with_different_content_stay_apart_and_link_to_each_other,
            an_edit_across_a_move_is_one_edited_page,
            a_withheld_page_is_not_said_never_to_have_been_held,
        ],
        crawls=[
            ("january", BEFORE_THE_MOVE),
            ("june", AFTER_THE_MOVE),
            ("others", b"".join(titled(url, f"matter {number}") for number, url in enumerate(OTHERS))),
            *([("lil", LIL)] if LIL else []),
        ],
        prepare=withhold,
    )
