"""Verifying, uploading and signing in, and what a reader is told of errors and of withheld content."""

import gzip
import re
from urllib.parse import urlencode

from harness import Archive, capture, other_site
from playwright.sync_api import expect
from visit import article, attachment, button, link, run_tests, settle

TIME, LATER = "2024-03-01T10:00:00Z", "2024-04-01T10:00:00Z"
SITE = "https://court.example"
NAMES = ["open", "second", "erased", "blocked", "embargoed", "excluded", "closed"]
PAGES = {name: article(f"The {name} case", f"What the court said of the {name} case.") for name in NAMES}
WARCS = {name: capture(f"{SITE}/{name}", TIME, page) for name, page in PAGES.items()}
WARCS["erased"] += capture(f"{SITE}/beside", TIME, article("Beside", "This page stays."))
REDACTED = [capture(f"{SITE}/redacted", time, article("Redacted", time)) for time in (TIME, LATER)]
PACKED = b"".join(map(gzip.compress, REDACTED))
GROUNDS = {
    "erased": re.compile("was erased"),
    "blocked": re.compile("is blocked.*order 17/2024"),
    "embargoed": re.compile("is under embargo.*1 January 2200"),
}
SERVERS_GROUNDS = {
    "erased": "erased for good",
    "blocked": "order 17/2024",
    "embargoed": "under embargo until",
}
JARGON = re.compile(r"baf[a-z2-7]{20}|\bCID\b|multihash|multibase|\s--[a-z]|`warchain", re.IGNORECASE)
DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""

#: What a page learns of each address, if it asks with its reader's cookies. The archive's script is got round.
PRY = """async (urls) => {
  document.body.append(document.createElement("iframe"));
  const bare = window[window.length - 1];
  const read = (url) => bare.fetch(url, { credentials: "include" }).then((it) => it.text(), () => "");
  return [bare.document.cookie, ...await Promise.all(urls.map(read))];
}"""

#: These are filled before any rule hides them.
CIDS, PROOFS, TOKENS = {}, {}, {}


def proof_in(archive, cid):
    path = archive.repository.with_name("proof")
    path.unlink(missing_ok=True)
    archive.run("proof", cid, "-o", path)
    return path.read_bytes()


def prepare(archive):
    TOKENS["clerk"] = archive.run("access", "close", "closed", "--token", "clerk")[0]["tokens"][0]["token"]
    archive.run("access", "close", "inbox")
    for name, warc in WARCS.items():
        archive.put(warc, name)
        CIDS[name] = next(row["cid"] for row in archive.run("ls", name) if row["url"] == f"{SITE}/{name}")
        PROOFS[name] = proof_in(archive, CIDS[name])
    archive.put(PACKED, "redacted")
    archive.run(
        "access", "erase", min(archive.run("ls", "redacted"), key=lambda row: row["time"])["cid"], "--yes"
    )
    archive.run("access", "erase", f"{SITE}/erased", "--exact", "--yes")
    archive.run("access", "block", f"{SITE}/blocked", "--reason", "order 17/2024")
    archive.run("access", "embargo", f"{SITE}/embargoed", "--until", "2200-01-01")
    archive.run("access", "exclude", f"{SITE}/excluded")
    archive.put(capture(f"{SITE}/sealed", TIME, article("Sealed", "Not to be read.")), "sealed")
    CIDS["sealed"] = archive.run("log", "sealed")[0]["adds"]
    archive.run("access", "block", "collection:sealed", "--reason", "order 17/2024")


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def drop(page, files):
    page.evaluate(DROP, [[name, list(as_bytes(content))] for name, content in files.items()])


def choose(page, label, files):
    chosen = [attachment(name, as_bytes(content)) for name, content in files.items()]
    page.get_by_label(label, exact=True).set_input_files(chosen)


def verify(page, proofs, files):
    choose(page, "Proof", proofs)
    choose(page, "File", files)
    button(page, "Verify").click()
    return page.locator(".outcome")


def result(page, name):
    return page.get_by_role("region", name=name, exact=True)


def expect_answers(page, answers):
    for name, answer in answers.items():
        expect(result(page, name).locator("strong").first).to_have_text(answer)
    expect(page.locator(".result")).to_have_count(len(answers))


def expect_plain_words(place):
    assert not JARGON.search(place.inner_text()), place.inner_text()


def every_file_is_checked_against_the_proof_and_named(visit):
    page = visit.open("/verify")
    given = {"altered.html": PAGES["open"] + " ", "true.html": PAGES["open"], "page.proof": PROOFS["open"]}
    answers = {
        "altered.html": "No, this is not the file that was archived",
        "true.html": "Yes, this is the file that was archived",
    }
    for files in (given, dict(reversed(given.items()))):
        button(page, "Clear").click()
        drop(page, files)
        expect_answers(page, answers)
        expect(page.locator(".outcome .notice").first).to_have_class("notice bad")
        expect(page.locator(".outcome strong").first).to_have_text("2 results: 1 yes, 1 no")
    expect(result(page, "true.html")).to_contain_text("page.proof")
    visit.look(page, "verify-several")
    verify(page, {}, given)
    expect_answers(page, answers)


def each_file_finds_its_own_proof(visit):
    page = visit.open("/verify")
    proofs = {f"{name}.proof": PROOFS[name] for name in ("open", "second", "blocked")}
    verify(page, proofs, {"second.html": PAGES["second"], "open.html": PAGES["open"]})
    yes = "Yes, this is the file that was archived"
    unused = "The proof holds, but none of your files is its content"
    expect_answers(page, {"second.html": yes, "open.html": yes, "blocked.proof": unused})
    expect(result(page, "second.html")).to_contain_text("second.proof")

    forged = {"forged.proof": PROOFS["open"].replace(b"/open", b"/oven")}
    verify(page, forged, {"open.html": PAGES["open"]})
    expect_answers(
        page, {"forged.proof": "No, the proof does not hold", "open.html": "This file was not checked"}
    )
    expect_plain_words(page.locator(".outcome"))
    visit.excuse(422)


def files_without_proofs_are_each_looked_for(visit):
    page = visit.open("/verify")
    drop(page, {"unknown.html": "Never seen", "open.warc": WARCS["open"], "open.html": PAGES["open"]})
    yes = "Yes, this file is in the archive"
    no = "No, this archive does not hold that file"
    expect_answers(page, {"unknown.html": no, "open.warc": yes, "open.html": yes})


def a_proof_of_another_chain_asks_for_the_trusted_id(visit):
    other = Archive(visit.archive.binary, visit.archive.repository.with_name("elsewhere"))
    other.put(WARCS["open"], "open")
    proof, chain = proof_in(other, other.run("ls", "open")[0]["cid"]), other.run("id")[0]["chain"]
    page = visit.open("/verify")
    outcome = verify(page, {"theirs.proof": proof}, {})
    expect_answers(page, {"theirs.proof": "This proof is for another chain"})
    expect(outcome).to_contain_text("Enter the id of the chain that you trust")
    expect(outcome.locator(".bad, .good")).to_have_count(0)
    visit.look(page, "verify-other-chain")
    verify(page, {"forged.proof": proof.replace(b"/open", b"/oven")}, {})
    expect_answers(page, {"forged.proof": "No, the proof does not hold"})

    page.get_by_label("Chain").fill("the library's")
    expect(verify(page, {"theirs.proof": proof}, {})).to_contain_text("is not a chain's id")
    expect_plain_words(outcome)
    page.get_by_label("Chain").fill(chain)
    verify(page, {"theirs.proof": proof}, {"open.html": PAGES["open"]})
    expect_answers(page, {"open.html": "Yes, this is the file that was archived"})
    assert "--" not in outcome.inner_text()
    verify(page, {}, {"open.html": PAGES["open"]})
    expect_answers(page, {"open.html": "The file is held here, but not proven on this chain"})
    visit.excuse(400)
    visit.excuse(422)


def a_withheld_file_gets_its_ground_and_no_yes(visit):
    page = visit.open("/verify")
    for name, ground in GROUNDS.items():
        verify(page, {}, {f"{name}.html": PAGES[name], f"{name}.warc": WARCS[name]})
        page_answer, warc_answer = (
            "This file was archived, but is withheld",
            re.compile("^This file was archived, but"),
        )
        expect_answers(page, {f"{name}.html": page_answer, f"{name}.warc": warc_answer})
        expect(result(page, f"{name}.html")).to_contain_text(ground)
        expect(result(page, f"{name}.warc")).to_contain_text(ground)
        if name == "erased":
            visit.look(page, "verify-erased")
        verify(page, {"a.proof": PROOFS[name]}, {"true.html": PAGES[name]})
        expect_answers(page, {"true.html": "Yes, this is the file that was archived"})
        expect(result(page, "true.html")).to_contain_text(ground)
    verify(page, {}, {"crawl.warc.gz": PACKED})
    expect_answers(page, {"crawl.warc.gz": "This file was archived, but cannot be had whole"})
    expect(result(page, "crawl.warc.gz")).to_contain_text("A part of this file was erased")


def screens_of(url, cid):
    return [
        f"/timeline?{urlencode({'url': url})}",
        f"/search?{urlencode({'q': url})}",
        f"/capture/{cid}",
        f"/read/{cid}",
        f"/diff?before={cid}&after={CIDS['open']}",
    ]


def every_screen_gives_the_ground(visit):
    page = visit.page()
    for name, ground in GROUNDS.items():
        for path in screens_of(f"{SITE}/{name}", CIDS[name]):
            main = visit.open(path, page).locator("main")
            expect(main).to_contain_text(ground)
            expect(main).not_to_contain_text(re.compile("no capture|Nothing here|not held|did not work"))
            expect_plain_words(main)
        # A link to a download may be older than the rule.
        download = f"{visit.archive.http}/api/v1/get/{CIDS[name]}"
        for address in (f"{visit.archive.replay}/web/2024/{SITE}/{name}", download):
            page.goto(address)
            expect(page.locator("body")).to_contain_text(SERVERS_GROUNDS[name])
            expect_plain_words(page.locator("body"))
    pasted = "http://www.court.example/erased/?utm_source=letter"
    expect(visit.open("/search", page, q=pasted).locator("main")).to_contain_text(GROUNDS["erased"])
    expect(visit.open("/timeline", page, url=pasted).locator("main")).to_contain_text(GROUNDS["erased"])
    for path in ("/collection/sealed", f"/collection/{CIDS['sealed']}", "/compare?before=open&after=sealed"):
        expect(visit.open(path, page).locator("main")).to_contain_text(GROUNDS["blocked"])
        expect_plain_words(page.locator("main .notice"))
    for path in (
        "/collection/embargoed",
        "/search?collection=embargoed",
        "/compare?before=blocked&after=embargoed",
    ):
        emptiness = visit.open(path, page).locator("main .empty")
        expect(emptiness.first).to_be_visible()
        expect(emptiness.filter(has_not_text="that can be shown")).to_have_count(0)
    main = visit.open("/timeline", page, url=f"{SITE}/redacted").locator("main")
    expect(main).to_contain_text("1 capture of this address was erased")
    expect(main.locator("tbody tr")).to_have_count(1)
    visit.look(page, "timeline-erased")
    for status in (403, 404, 410, 451):
        visit.excuse(status)


def excluded_and_closed_content_is_not_mentioned(visit):
    page = visit.page()
    unknown = "bafyreigdmqpykrgxyaxtlafqpqhzrb7qy2rh75nldvfd4tucqmqqme5yje"

    def words(name, cid):
        # A capture on the ledger is asked of peers, whatever is held here.
        paths = [path for path in screens_of(f"{SITE}/{name}", cid) if not path.startswith("/read")]
        return [visit.open(path, page).locator("main").inner_text().replace(name, "") for path in paths]

    never_held = words("unheard", unknown)
    for name in ("excluded", "closed"):
        assert words(name, CIDS[name]) == [it.replace(name, "") for it in never_held], name
        verify(visit.open("/verify", page), {}, {"page.html": PAGES[name], "crawl.warc": WARCS[name]})
        no = "No, this archive does not hold that file"
        expect_answers(page, {"page.html": no, "crawl.warc": no})
    visit.excuse(404)


def errors_are_in_a_readers_words(visit):
    page, cid = visit.page(), CIDS["open"]
    crawl = visit.archive.run("log", "open")[0]["adds"]
    for path in [
        "/capture/nonsense",
        f"/capture/{cid[:-3]}",
        f"/capture/{crawl}",
        f"/capture/{cid}?chain=nonsense",
        f"/capture/{cid}?chain={crawl}",
        "/read/nonsense",
        "/collection/no%20such",
        f"/diff?before=nonsense&after={cid}",
        f"/compare?before={cid}&after=open",
        "/snapshot/open",
        "/snapshot-diff?before=open&after=second",
        "/search?q=court&match=nonsense",
    ]:
        said = visit.open(path, page).locator("main .notice").last
        expect(said).to_be_visible()
        if "chain=baf" not in path:
            expect_plain_words(said)
        expect(said).not_to_contain_text(re.compile("--|could not do this|went wrong"))
    for path in ("/nowhere", "/capture/", "/api/v1/export/nonsense?format=warc", "/api/v1/proof/nonsense"):
        page.goto(visit.archive.http + path)
        expect(page.locator("h1")).to_have_text("The archive has nothing to give at this address")
        expect_plain_words(page.locator("main"))
    for status in (400, 404, 422):
        visit.excuse(status)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    button(page, "Sign in").click()


def upload(page, token=None):
    if token:
        page.get_by_label("Token").fill(token)
    button(page, "Upload").click()
    return page.locator(".outcome")


def expect_to_read(visit, page, cid, url, headline):
    """In the reading view, and at the page's own address."""
    expect(visit.open(f"/read/{cid}", page).frame_locator("iframe").locator("h1")).to_have_text(headline)
    page.goto(f"{visit.archive.replay}/web/2024/{url}")
    expect(page.locator("article h1")).to_have_text(headline)


def every_dropped_file_is_uploaded_and_named(visit):
    page = visit.open("/upload")
    first, second = (capture(f"https://new.example/{name}", TIME, article(name, "New.")) for name in "ab")
    drop(page, {"first.warc": first, "notes.pdf": "%PDF-1.4 Not a crawl"})
    drop(page, {"second.warc": second})
    page.get_by_label("Collection").fill("no spaces")
    expect(upload(page, TOKENS["clerk"])).to_contain_text("That is a reader's token")
    expect(upload(page, visit.archive.token)).to_contain_text("Stored 0 of 3 files")
    expect(result(page, "first.warc")).to_contain_text("A collection's name starts with")
    page.get_by_label("Collection").fill("fresh")
    expect(page.get_by_label("Token")).to_have_count(0)
    expect(upload(page)).to_contain_text("Stored 2 of 3 files")
    stored = "Stored 1 capture"
    expect_answers(page, {"first.warc": stored, "notes.pdf": "That did not work", "second.warc": stored})
    expect(result(page, "notes.pdf")).to_contain_text("not a WARC, ARC or WACZ")
    expect_plain_words(page.locator(".outcome"))
    assert len(visit.archive.run("ls", "fresh")) == 2
    visit.look(page, "upload-several")
    drop(page, {"third.warc": capture("https://new.example/c", TIME, "New.")})
    upload(page)
    expect_answers(page, {"third.warc": stored})
    visit.excuse(400)


def the_owner_reads_what_was_uploaded_into_a_closed_collection(visit):
    page, url = visit.open("/upload"), "https://inbox.example/letter"
    choose(page, "Files", {"letter.warc": capture(url, TIME, article("A letter", "For the owner."))})
    page.get_by_label("Collection").fill("inbox")
    expect(upload(page, visit.archive.token)).to_contain_text("Stored 1 capture")
    link(page, "See what it holds").click()
    expect(page.locator("main")).to_contain_text(url)
    expect(page.get_by_role("banner")).to_contain_text("Signed in as the owner")
    expect_to_read(visit, page, visit.cids("inbox", url)[0], url, "A letter")
    expect(visit.open("/collection/inbox").locator("main")).to_contain_text("not in the archive")
    visit.excuse(400)


def the_owner_signs_in_once_for_every_tab_and_signs_out(visit):
    page = visit.open("/")
    link(page, "Sign in").click()
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("The token was not accepted")
    visit.look(page, "sign-in")
    sign_in(page, visit.archive.token)
    expect(page).to_have_url(f"{visit.archive.http}/")
    expect(link(page, "closed")).to_be_visible()
    link(page, "Signed in as the owner").click()
    expect(page.locator("main")).to_contain_text("You are signed in as the owner")
    visit.look(page, "signed-in")
    assert visit.archive.token not in str(page.context.storage_state())

    tab = visit.open("/upload", page.context.new_page())
    expect(tab.get_by_label("Token")).to_have_count(0)
    choose(tab, "Files", {"more.warc": capture("https://more.example/", TIME, "More")})
    expect(upload(tab)).to_contain_text("Stored 1 capture")
    expect_to_read(visit, page, CIDS["closed"], f"{SITE}/closed", "The closed case")
    closed_address = page.url

    link(visit.open("/collection/closed", page), "Sign out").click()
    expect(page.locator("h1")).to_have_text("You are signed out")
    visit.look(page, "signed-out")
    page.go_back()
    expect(page.locator("main")).to_contain_text("not in the archive")
    page.goto(closed_address)
    expect(page.locator("h1")).to_have_text("Sign in")
    expect(upload(tab)).to_contain_text("Your sign-in has ended")
    expect(upload(tab, visit.archive.token)).to_contain_text("Stored 1 capture")
    visit.excuse(400)
    visit.excuse(401)


def signing_in_returns_to_the_place_in_a_list(visit):
    page = visit.open("/compare", before="open", after="second")
    page.locator(".bar[data-verdict=absent]").click()
    expect(page).to_have_url(re.compile("verdict=absent"))
    place = page.url
    link(page, "Sign in").click()
    sign_in(page, TOKENS["clerk"])
    expect(page).to_have_url(place)


def a_reader_is_asked_once_and_returns_to_the_closed_page(visit):
    page, url = visit.page(), f"{SITE}/closed"
    page.goto(f"{visit.archive.http}/_closed/web/2024/{url}")
    sign_in(page, f" {TOKENS['clerk']} ")
    expect(page.locator("article h1")).to_have_text("The closed case")
    expect_to_read(visit, page, CIDS["closed"], url, "The closed case")
    link(visit.open("/", page), "Signed in as clerk").click()
    link(page, "closed").click()
    settle(page)
    expect(page.locator("main")).to_contain_text(url)
    expect(visit.open("/upload", page).get_by_label("Token")).to_be_visible()


def the_session_opens_nothing_to_an_archived_page_or_another_site(visit):
    page, http, cid = visit.open("/sign-in"), visit.archive.http, CIDS["closed"]
    sign_in(page, visit.archive.token)
    expect(page.locator("h1")).to_have_text("Signed in")
    expect_to_read(visit, page, cid, f"{SITE}/closed", "The closed case")
    own = [f"{http}/_session", f"{http}/api/v1/captures/{cid}", f"{http}/ipfs/{cid}?format=raw"]
    addresses = [*own, page.url, f"{visit.archive.replay}/web/2024id_/{SITE}/closed"]
    secret = re.compile("is_owner|closed case|body_sha256|=[0-9a-f]{64}")
    for address in own:
        assert visit.open("/", page).evaluate("(url) => fetch(url).then((it) => it.ok)", address), address
    with other_site() as elsewhere:
        for place in (f"{visit.archive.replay}/web/2024/{SITE}/open", elsewhere):
            page.goto(place)
            learned = [text for text in page.evaluate(PRY, addresses) if secret.search(text)]
            assert not learned, f"{place} read {learned}"
    # The browser logs each refusal.
    visit.browser.errors.clear()


TESTS = [
    every_file_is_checked_against_the_proof_and_named,
    each_file_finds_its_own_proof,
    files_without_proofs_are_each_looked_for,
    a_proof_of_another_chain_asks_for_the_trusted_id,
    a_withheld_file_gets_its_ground_and_no_yes,
    every_screen_gives_the_ground,
    excluded_and_closed_content_is_not_mentioned,
    errors_are_in_a_readers_words,
    every_dropped_file_is_uploaded_and_named,
    the_owner_reads_what_was_uploaded_into_a_closed_collection,
    the_owner_signs_in_once_for_every_tab_and_signs_out,
    signing_in_returns_to_the_place_in_a_list,
    a_reader_is_asked_once_and_returns_to_the_closed_page,
    the_session_opens_nothing_to_an_archived_page_or_another_site,
]

if __name__ == "__main__":
    run_tests(TESTS, prepare=prepare)
