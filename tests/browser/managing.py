"""Manages collections, watches and tokens as staff would, and reads the inventory as anyone would."""

import gzip
import hashlib

from harness import capture, other_site
from playwright.sync_api import expect
from visit import article, button, downloaded, link, rows, run_tests, settle

TIME = "2024-01-01T00:00:00Z"
HOSTILE = "<img src=x onerror=alert(1)> & Co"
SEALED = article("A case", "It is sealed.")


def prepare(archive):
    files = []
    for name in ["right", "wrong"]:
        files.append(archive.repository.with_name(f"{name}.warc"))
        files[-1].write_bytes(capture(f"https://{name}.example/", TIME, article(f"The {name} one", name)))
    archive.run("put", *files, "--collection", "news")
    picture = capture(
        "https://right.example/a.png", "2022-05-01T00:00:00Z", b"PNG", headers=[("Content-Type", "image/png")]
    )
    archive.put(picture, "pictures")
    archive.put(capture("https://court.example/case", TIME, SEALED), "court")
    archive.run("access", "block", "https://court.example/case")


def signed_in(visit, token):
    page = visit.open("/sign-in")
    page.get_by_label("Token").fill(token)
    button(page, "Sign in").click()
    expect(page.locator("main")).to_contain_text("You are signed in")
    return page


def staff(visit, name, *options):
    return signed_in(visit, visit.archive.run("token", "add", name, *options)[0]["token"])


def says(page, text):
    expect(page.locator("main")).to_contain_text(text)
    settle(page)


def confirm(page, label):
    button(page.get_by_role("dialog"), label).click()


def anyone_sees_statistics_files_and_where_a_capture_came_from(visit):
    page = visit.open("/")
    link(page, "Statistics").click()
    expect(rows(page, "By year")).to_contain_text(["2022", "2024"])
    expect(page.locator("main")).not_to_contain_text("court.example")
    visit.look(page, "statistics")
    table = downloaded(page, link(page, "Save all by type as CSV").click).decode()
    assert "image/png,1,3" in table.splitlines(), table

    visit.open("/search", page, q="right.example", match="host")
    page.get_by_text("Dates, answer and type").click()
    page.get_by_label("Type").select_option("image")
    button(page, "Search").click()
    expect(page.locator("main tbody tr")).to_contain_text(["a.png"])
    expect(page.locator("main tbody tr")).to_have_count(1)

    visit.open(f"/capture/{visit.cids('pictures', 'a.png')[0]}", page)
    expect(page.get_by_role("region", name="Where it came from")).to_contain_text("pictures.warc, at byte 0")
    warc = gzip.decompress(downloaded(page, link(page, "Save as a WARC").click))
    assert b"WARC-Target-URI: https://right.example/a.png" in warc
    link(page, "pictures").click()
    checksum = hashlib.sha256(visit.archive.repository.with_name("pictures.warc").read_bytes()).hexdigest()
    expect(rows(page, "Files")).to_contain_text([checksum[:6]])
    says(visit.open("/manage", page), "This page is for staff")


def a_curator_describes_corrects_renames_deletes_and_restores_a_collection(visit):
    page = staff(visit, "cleo", "--role", "curator", "--collection", "news")
    link(page, "Manage").click()
    expect(rows(page, "Your collections")).to_have_count(1)
    link(page, "news").click()
    page.get_by_label("Title").fill(HOSTILE)
    page.get_by_label("Starting pages").fill("https://right.example/\n")
    button(page, "Save the description").click()
    says(page, "Its description was changed")

    button(page, "Take out: wrong.warc").click()
    visit.look(page, "curate-confirm")
    confirm(page, "Take it out")
    says(page, "Crawls or files were taken out")
    expect(rows(page, "Files")).to_contain_text(["right.warc"])
    assert not visit.cids("news", "wrong")
    visit.look(page, "curate")

    page.get_by_label("New name").fill("pictures")
    button(page, "Rename").click()
    says(page, "choose another name")
    visit.excuse(409)
    page.get_by_label("New name").fill("press")
    button(page, "Rename").click()
    says(page, "It was renamed")
    assert page.url.endswith("/curate/press"), page.url

    button(page, "Delete the collection…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Frees")
    confirm(page, "Delete it")
    link(page, "Back to your collections").click()
    settle(page)
    visit.look(page, "manage")
    button(page, "Bring back: press").click()
    says(page, "Undone: it was deleted")

    reader = visit.open("/")
    link(reader, HOSTILE).click()
    expect(reader.get_by_role("region", name="Start here").get_by_role("link")).to_have_count(1)
    expect(reader.locator("main img")).to_have_count(0)
    visit.look(reader, "collection-described")
    says(visit.open("/staff", page), "Your role does not allow this")


def the_owner_watches_a_page_and_stops(visit):
    page = visit.open("/watches", signed_in(visit, visit.archive.token))
    page.get_by_label("Addresses", exact=True).fill("ftp://127.0.0.1/")
    button(page, "Watch").click()
    says(page, "That was not done")
    visit.excuse(400)
    with other_site() as url:
        visit.archive.run("watch", "add", url, "--allow-private")
        for _ in range(600):
            page.reload()
            settle(page)
            if "Not yet" not in rows(page, "Watched pages").inner_text():
                break
            page.wait_for_timeout(200)
        expect(rows(page, "Watched pages")).not_to_contain_text("Not yet")
        visit.look(page, "watches")
        button(page, f"Stop: {url}").click()
        confirm(page, "Stop watching")
        says(page, "No page is watched yet")


def a_lawyer_gets_a_token_reads_a_blocked_page_and_is_recorded(visit):
    owner = visit.open("/staff", signed_in(visit, visit.archive.token))
    owner.get_by_label("Name").fill("lea")
    button(owner, "Make a token").click()
    says(owner, "It is not shown again")
    visit.look(owner, "staff")
    page = signed_in(visit, owner.locator("main code").first.inner_text())

    visit.open("/privileged", page)
    page.get_by_label("Address or CID").fill("https://court.example/case")
    page.get_by_label("Reason").fill(HOSTILE)
    assert downloaded(page, button(page, "Save").click).decode() == SEALED
    says(page, "Saved, and recorded")
    visit.look(page, "privileged")

    button(owner, "Revoke: lea").click()
    confirm(owner, "Revoke it")
    says(owner, "The token is revoked")
    says(visit.open("/privileged", page), "This page is for staff")
    visit.open("/activity", owner, actor="lea")
    expect(owner.locator("main tbody tr")).to_contain_text([HOSTILE])
    visit.look(owner, "activity")


if __name__ == "__main__":
    run_tests(
        [
            anyone_sees_statistics_files_and_where_a_capture_came_from,
            a_curator_describes_corrects_renames_deletes_and_restores_a_collection,
            the_owner_watches_a_page_and_stops,
            a_lawyer_gets_a_token_reads_a_blocked_page_and_is_recorded,
        ],
        prepare=prepare,
    )
