"""Reads an archived site in the reading view. The bar must name what is shown, or say that it cannot."""

import re

from harness import Archive, capture
from playwright.sync_api import FrameLocator, Locator, Page, expect
from reading_site import ANTI_FRAMING, CSV, SITE, ZIP, clock_of, site
from visit import PHONE, Visit, button, link, run_tests

CANNOT = "This bar no longer describes what is shown"
VAULT = "https://vault.example"
tokens: list[str] = []


def cid_of(visit: Visit, url: str) -> str:
    return visit.archive.get(f"/api/v1/history?url={url}")["captures"][0]["cid"]


def read(visit: Visit, path: str, page: Page | None = None) -> tuple[Page, FrameLocator]:
    page = visit.open(f"/read/{cid_of(visit, SITE + path)}", page)
    return page, page.frame_locator("iframe")


def bar(page: Page) -> Locator:
    return page.locator(".reading-bar")


def names(page: Page, path: str, heading: str | None = None) -> None:
    """The bar vouches for this capture, and the frame shows that heading."""
    expect(bar(page).locator(".subject h1")).to_have_text(f"Archived on 1 March 2024, {clock_of(path)} UTC")
    expect(bar(page).locator(".subject p")).to_have_text(SITE + path)
    expect(bar(page)).to_contain_text("Unaltered")
    if heading:
        expect(page.frame_locator("iframe").locator("h1")).to_have_text(heading)


def names_nothing(page: Page, words: str) -> None:
    expect(bar(page)).to_contain_text(words)
    expect(bar(page)).not_to_contain_text(re.compile("Unaltered|Archived on"))
    assert "2024" not in page.title(), page.title()


def back(page: Page) -> None:
    page.evaluate("history.back()")


def until(frame: FrameLocator, condition: str) -> None:
    """Waits until `condition` holds in the frame."""
    frame.locator("html").evaluate(
        f"""() => new Promise((resolve, reject) => {{
          const check = (tries) => ({condition}) ? resolve() : tries ? setTimeout(check, 50, tries - 1) : reject(Error(scrollY));
          check(1200);
        }})"""
    )


def a_page_that_swaps_itself_for_another_is_not_vouched_for(visit: Visit) -> None:
    page, frame = read(visit, "/app")
    link(frame, "Push").click()
    expect(frame.locator("h1")).to_have_text("Story")
    names_nothing(page, f"It now claims to be {SITE}/story")
    visit.look(page, "read-changed")
    back(page)
    names(page, "/app", "App")
    page.evaluate("history.forward()")
    expect(frame.locator("h1")).to_have_text("Story")
    names_nothing(page, CANNOT)
    button(frame, "Undo").click()
    names(page, "/app", "App")
    link(frame, "Push").click()
    link(page, "Open the capture of that address").click()
    names(page, "/story", "Story")

    for way in ["Replace", "Invent", "Hash", "Swap"]:
        read(visit, "/app", page)
        names(page, "/app")
        button(frame, way).click()
        names_nothing(page, CANNOT)
        link(page, "Return to the capture").click()
        names(page, "/app", "App")
    visit.excuse(404)


def text_that_stays_from_another_address_is_not_vouched_for(visit: Visit) -> None:
    page, frame = read(visit, "/one-way")
    names(page, "/one-way", "One way")
    button(frame, "Next").click()
    names_nothing(page, "changed its address")
    back(page)
    names_nothing(page, "changed its content")
    expect(frame.locator("#story")).to_have_text("Second")


def a_page_that_adds_to_the_history_by_itself_does_not_trap_the_reader(visit: Visit) -> None:
    page, frame = read(visit, "/")
    link(frame, "Eager").click()
    expect(page).to_have_url(re.compile("#opened$"))
    names(page, "/eager", "Eager")
    back(page)
    names(page, "/", "Front")


def small_changes_by_scripts_are_noted_and_the_capture_is_still_named(visit: Visit) -> None:
    page, frame = read(visit, "/app")
    names(page, "/app", "App")
    expect(bar(page)).not_to_contain_text("Scripts")
    button(frame, "Edit").click()
    expect(bar(page)).to_contain_text("Scripts have changed this page's text")
    names(page, "/app")
    read(visit, "/tidy?from=mail", page)
    names(page, "/tidy?from=mail", "Tidy")


def anchors_move_within_the_page_and_back_returns(visit: Visit) -> None:
    page, frame = read(visit, "/")
    for name in ["To the end", "To the end by address"]:
        link(frame, name).click()
        expect(frame.locator("#end:target")).to_be_in_viewport()
        expect(page).to_have_url(re.compile("#end$"))
        names(page, "/")
        back(page)
        expect(frame.locator("h1")).to_be_in_viewport()
        names(page, "/")
    for name in ["To a section", "Moved"]:
        link(frame, name).click()
        expect(frame.locator("#section")).to_be_in_viewport()
        names(page, "/long")
        expect(page).to_have_url(f"{visit.archive.http}/read/{cid_of(visit, f'{SITE}/long')}#section")
        back(page)
        names(page, "/", "Front")


def back_and_a_reload_keep_the_place(visit: Visit) -> None:
    page, frame = read(visit, "/")
    link(frame, "To the end").click()
    expect(frame.locator("#end")).to_be_in_viewport()
    place = frame.locator("html").evaluate("() => (scrollBy(0, -123), scrollY)")
    # Before a click, Playwright may scroll.
    link(frame, "Story").press("Enter")
    names(page, "/story", "Story")
    back(page)
    names(page, "/", "Front")
    until(frame, f"Math.abs(scrollY - {place}) < 2")
    page.reload()
    names(page, "/", "Front")
    until(frame, f"Math.abs(scrollY - {place}) < 2")
    back(page)
    expect(frame.locator("h1")).to_be_in_viewport()


def a_link_to_nothing_says_why_and_back_returns(visit: Visit) -> None:
    page, frame = read(visit, "/")
    for name, url, words in [
        ("Absent", f"{SITE}/absent", "Not in this archive"),
        ("Elsewhere", "https://elsewhere.example/", "Not in this archive"),
        ("Blocked", f"{SITE}/blocked", "Withheld"),
    ]:
        link(frame, name).click()
        names_nothing(page, words)
        page.reload()
        names_nothing(page, words)
        expect(bar(page)).to_contain_text(url)
        if name == "Absent":
            visit.look(page, "read-absent")
        back(page)
        names(page, "/", "Front")
    visit.excuse(404)
    visit.excuse(451)


def links_that_a_frame_cannot_follow_are_explained(visit: Visit) -> None:
    page, frame = read(visit, "/")
    for name, url in [("Write", "mailto:clerk@town.example"), ("Call", "tel:123")]:
        link(frame, name).click()
        expect(bar(page)).to_contain_text(f"it was not followed: {url}")
        names(page, "/", "Front")
    link(frame, "Save a blocked file").click()
    names_nothing(page, "Withheld")
    back(page)
    names(page, "/", "Front")

    read(visit, "/frames", page)
    menu = frame.frame_locator("frame >> nth=1").frame_locator("frame[name=menu]")
    link(menu, "Write").click()
    expect(bar(page)).to_contain_text("it was not followed: mailto:")
    link(menu, "Plan").click()
    names(page, "/plan")
    expect(link(page, "Open the PDF")).to_be_visible()
    visit.excuse(451)


def a_pane_is_scrolled_by_keys_and_keeps_its_place(visit: Visit) -> None:
    page, frame = read(visit, "/pane")
    names(page, "/pane", "Pane")
    page.keyboard.press("PageDown")
    until(frame, "document.querySelector('main').scrollTop > 400")
    link(frame, "Story").click()
    names(page, "/story", "Story")
    back(page)
    names(page, "/pane", "Pane")
    expect(link(frame, "Story")).to_be_in_viewport()


def images_and_texts_are_named(visit: Visit) -> None:
    page, frame = read(visit, "/")
    link(frame, "Map").click()
    names(page, "/map.svg")
    expect(frame.locator("img")).to_have_js_property("naturalWidth", 900)
    back(page)
    link(frame, "Note").click()
    names(page, "/note.txt")
    expect(frame.locator("body")).to_have_text("A <b>plain</b> note")
    back(page)
    names(page, "/", "Front")


def a_link_to_a_file_saves_it_under_its_name(visit: Visit) -> None:
    def saved(start: Locator) -> tuple[str, bytes]:
        with page.expect_download() as download:
            start.click()
        content = download.value.path().read_bytes()
        # Firefox would number the next file of this name.
        download.value.path().unlink()
        return download.value.suggested_filename, content

    page, frame = read(visit, "/")
    for name, path, file in [("ZIP", "/all.zip", ("all.zip", ZIP)), ("CSV", "/sums", ("sums.csv", CSV))]:
        assert saved(link(frame, name)) == file
        names(page, path, file[0])
        assert saved(link(page, "Download")) == saved(link(frame, "Save the file")) == file
        if name == "ZIP":
            visit.look(page, "read-file")
        back(page)
        names(page, "/", "Front")
    assert saved(link(frame, "Save")) == ("all.zip", ZIP)
    names(page, "/", "Front")
    visit.open(f"/capture/{cid_of(visit, f'{SITE}/story')}", page)
    assert saved(link(page, "Download the content"))[0] == "Page story.html"


def quick_clicks_are_all_followed(visit: Visit) -> None:
    page, frame = read(visit, "/part-0")
    for part in range(1, 16):
        link(frame, "Next").click()
        expect(frame.locator("h1")).to_have_text(f"Part {part}")
    names(page, "/part-15")
    for part in range(14, 10, -1):
        back(page)
        names(page, f"/part-{part}", f"Part {part}")


def scripts_forms_and_new_windows_lead_on(visit: Visit) -> None:
    page, frame = read(visit, "/")
    for start, path, heading in [
        (link(frame, "Stopped"), "/story", "Story"),
        (button(frame, "Script"), "/story", "Story"),
        (button(frame, "Window"), "/story", "Story"),
        (button(frame, "Find"), "/find?q=bridge", "Found"),
    ]:
        start.click()
        names(page, path, heading)
        back(page)
        names(page, "/", "Front")


def a_document_that_the_view_did_not_load_is_not_vouched_for(visit: Visit) -> None:
    page, frame = read(visit, "/posts-late")
    button(frame, "Post").click()
    expect(frame.locator("body")).to_have_text("Thank you")
    names_nothing(page, CANNOT)
    link(page, "Return to the capture").click()
    names(page, "/posts-late", "Late")
    read(visit, "/posts-early", page)
    expect(frame.locator("body")).to_have_text("Thank you")
    names_nothing(page, CANNOT)


def pages_that_send_the_reader_in_a_ring_come_to_rest(visit: Visit) -> None:
    page = visit.page()
    page.goto(f"{visit.archive.http}/read/{cid_of(visit, f'{SITE}/ping')}")
    expect(bar(page)).to_contain_text("These pages keep sending the reader on", timeout=180_000)
    names(page, "/ping", "Ping")


def a_frameset_menu_fills_the_frame_that_it_names(visit: Visit) -> None:
    def use_menu(within: Page | FrameLocator) -> FrameLocator:
        columns = within.frame_locator("frame >> nth=1")
        menu, main = (columns.frame_locator(f"frame[name={name}]") for name in ["menu", "main"])
        expect(main.locator("h1")).to_have_text("Long")
        button(menu, "Find").click()
        expect(main.locator("h1")).to_have_text("Found")
        button(menu, "Jump").click()
        expect(main.locator("h1")).to_have_text("Part 0")
        link(menu, "In main").click()
        expect(main.locator("h1")).to_have_text("Story")
        return menu

    page, frame = read(visit, "/frames")
    menu = use_menu(frame)
    expect(bar(page)).to_contain_text(f"{SITE}/story, of 1 March 2024, {clock_of('/story')}")
    expect(bar(page)).not_to_contain_text(f"{SITE}/long")
    names(page, "/frames")
    visit.look(page, "read-frames")
    link(menu, "On top").click()
    names(page, "/wide", "Wide")
    back(page)
    names(page, "/frames")

    page.goto(f"{visit.archive.replay}/web/2024/{SITE}/frames")
    link(use_menu(page), "On top").click()
    expect(page.locator("h1")).to_have_text("Wide")
    visit.excuse(404)  # A tab asks for the site's icon.


def a_page_that_refuses_frames_is_shown(visit: Visit) -> None:
    page = visit.page()
    for way in ANTI_FRAMING:
        _, frame = read(visit, f"/guarded-{way}", page)
        names(page, f"/guarded-{way}")
        until(frame, "document.readyState === 'complete'")
        expect(frame.locator("h1")).to_be_visible()


def keys_scroll_the_page_wherever_the_focus_is(visit: Visit) -> None:
    page, frame = read(visit, "/long")
    names(page, "/long", "Long")
    page.keyboard.press("PageDown")
    until(frame, "scrollY > 400")
    link(page, "All captures").focus()
    page.keyboard.press("End")
    until(frame, "scrollY > 5000")


def a_phone_shows_all_of_a_wide_page_and_has_room_for_a_finger(visit: Visit) -> None:
    page, frame = read(visit, "/wide", visit.page(viewport=PHONE["viewport"]))
    names(page, "/wide", "Wide")
    expect(button(page, "Actual size")).to_be_visible()
    until(frame, "innerWidth > 1100 && document.documentElement.scrollWidth <= innerWidth")
    assert round(page.locator("iframe").evaluate("it => it.getBoundingClientRect().right")) == 360
    heights = bar(page).locator("a, button").evaluate_all("all => all.map((it) => it.offsetHeight)")
    assert len(heights) == 4 and min(heights) >= 44, heights
    if visit.screenshots:
        page.screenshot(path=visit.screenshots / "read-wide.png")
    button(page, "Actual size").click()
    until(frame, "innerWidth === 360")

    page.evaluate("document.documentElement.style.fontSize = '200%'")
    if visit.screenshots:
        page.screenshot(path=visit.screenshots / "read-large-text.png")
    for part in ["html", ".above-frame"]:
        assert page.locator(part).evaluate("it => it.scrollWidth - it.clientWidth") == 0, part
    assert page.locator("iframe").evaluate("it => it.offsetHeight") >= 360

    page.goto(f"{visit.archive.replay}/web/2024/{SITE}/story")
    controls = page.locator("warchain-banner aside").locator("a, button")
    expect(controls).to_have_count(3)
    assert min(controls.evaluate_all("all => all.map((it) => it.offsetHeight)")) >= 44
    if visit.screenshots:
        page.screenshot(path=visit.screenshots / "replay-phone.png")
    visit.excuse(404)  # A tab asks for the site's icon.


def a_closed_collection_is_read_in_the_same_way(visit: Visit) -> None:
    page = visit.page(extra_http_headers={"Authorization": f"Bearer {tokens[0]}"})
    visit.open(f"/read/{visit.cids('vault', '/index')[0]}", page)
    frame = page.frame_locator("iframe")
    link(frame, "Seal").click()
    expect(bar(page)).to_contain_text(f"{VAULT}/seal.svg")
    expect(frame.locator("img")).to_have_js_property("naturalWidth", 7)
    back(page)
    link(frame, "Open").click()
    names(page, "/story", "Story")
    assert "~s" not in frame.locator("html").evaluate("() => location.href")


def prepare(archive: Archive) -> None:
    archive.run("access", "block", f"{SITE}/blocked")
    tokens.append(archive.run("access", "close", "vault", "--token", "clerk")[0]["tokens"][0]["token"])
    time, seal = "2024-03-01T11:00:00Z", '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>'
    index = capture(f"{VAULT}/index", time, f"<a href=/seal.svg>Seal</a> <a href={SITE}/story>Open</a>")
    archive.put(
        index + capture(f"{VAULT}/seal.svg", time, seal, headers=[("Content-Type", "image/svg+xml")]), "vault"
    )


TESTS = [
    a_page_that_swaps_itself_for_another_is_not_vouched_for,
    text_that_stays_from_another_address_is_not_vouched_for,
    a_page_that_adds_to_the_history_by_itself_does_not_trap_the_reader,
    small_changes_by_scripts_are_noted_and_the_capture_is_still_named,
    anchors_move_within_the_page_and_back_returns,
    back_and_a_reload_keep_the_place,
    a_link_to_nothing_says_why_and_back_returns,
    links_that_a_frame_cannot_follow_are_explained,
    a_pane_is_scrolled_by_keys_and_keeps_its_place,
    images_and_texts_are_named,
    a_link_to_a_file_saves_it_under_its_name,
    quick_clicks_are_all_followed,
    scripts_forms_and_new_windows_lead_on,
    a_document_that_the_view_did_not_load_is_not_vouched_for,
    pages_that_send_the_reader_in_a_ring_come_to_rest,
    a_frameset_menu_fills_the_frame_that_it_names,
    a_page_that_refuses_frames_is_shown,
    keys_scroll_the_page_wherever_the_focus_is,
    a_phone_shows_all_of_a_wide_page_and_has_room_for_a_finger,
    a_closed_collection_is_read_in_the_same_way,
]

if __name__ == "__main__":
    run_tests(TESTS, crawls=[("town", site())], prepare=prepare)
