"""Browses the snapshots of a site as a named reader would. PostgreSQL and MariaDB come from tests/databases.sh."""

import os
import sqlite3
import subprocess
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

from playwright.sync_api import expect
from visit import downloaded, link, run_tests, settle

MARKUP = "<img src=x onerror=alert(1)>"
PASSWORD = "s3cr3t/pw"
#: 9.7 kB, which is more than a list gives of one value.
POST = " ".join(f"Sentence {n:03} of the report says little." for n in range(247))
LATE_EDIT = (f"{POST} The mayor is innocent", f"{POST} The mayor is guilty")
SPREAD_EDITS = POST.replace("001", "first").replace("123", "middle").replace("246", "last")
REWRITTEN = POST.upper().replace("E", "3")


class Sqlite:
    text, binary, described = "TEXT", "BLOB", "news.db (sqlite 3."

    def __init__(self, folder):
        self.path = folder / "news.db"
        self.url = f"sqlite:{self.path}"

    def literal(self, content):
        return f"x'{content.hex()}'"

    def run(self, statements):
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript(statements)


class Server:
    def __init__(self, scheme, port, first_database):
        self.port, self.name = port, first_database
        name = f"news_{uuid.uuid4().hex[:8]}"
        self.run(f"CREATE DATABASE {name}")
        self.name, self.described = name, f"{name} ("
        self.url = f"{scheme}://keeper:{PASSWORD.replace('/', '%2F')}@127.0.0.1:{port}/{name}"

    def run(self, statements):
        secrets = {"PGPASSWORD": PASSWORD, "MYSQL_PWD": PASSWORD}
        subprocess.run(self.client(), input=statements.encode(), env=os.environ | secrets, check=True)


class Postgresql(Server):
    text, binary = "TEXT", "BYTEA"

    def __init__(self, _):
        super().__init__("postgres", os.environ["WARCHAIN_POSTGRESQL_PORT"], "postgres")

    def literal(self, content):
        return f"decode('{content.hex()}', 'hex')"

    def client(self):
        return ["psql", "-Xq", "-vON_ERROR_STOP=1", "-h127.0.0.1", "-Ukeeper", "-p", self.port, self.name]


class Mariadb(Server):
    text, binary = "LONGTEXT", "LONGBLOB"
    literal = Sqlite.literal

    def __init__(self, _):
        super().__init__("mysql", os.environ["WARCHAIN_MARIADB_PORT"], "mysql")

    def client(self):
        options = ["--no-defaults", "--default-character-set=utf8mb4", "-h127.0.0.1", "-ukeeper"]
        return ["mariadb", *options, "-P", self.port, self.name]


def fill(archive, folder, database):
    """Takes two snapshots, and gives the collection's name and the later one's root."""
    name = f"news-{type(database).__name__.lower()}"

    def take(statements):
        database.run(statements)
        source = ["--files", folder / "www", "--db", database.url]
        return archive.run("site", "snapshot", *source, "--collection", name)[0]["root"]

    (folder / "www").mkdir()
    for number in range(60):
        (folder / f"www/page-{number:02}.html").write_text(f"page {number}")
    posts = ", ".join(f"({n}, 'Post {n}', NULL)" for n in range(1, 61))
    take(
        f"""CREATE TABLE posts (id INTEGER PRIMARY KEY, title {database.text}, data {database.binary});
        INSERT INTO posts VALUES {posts};
        CREATE TABLE stories (id INTEGER PRIMARY KEY, body {database.text}, source {database.binary});
        INSERT INTO stories VALUES (1, '{LATE_EDIT[0]}', NULL), (2, '{POST}', NULL), (3, '{POST}', NULL),
            (4, '{POST}', NULL), (5, NULL, {database.literal(LATE_EDIT[0].encode())}),
            (6, 'Not guilty', NULL), (7, '{LATE_EDIT[1]}', NULL)"""
    )
    (folder / "www/page-00.html").unlink()
    (folder / "www/page-01.html").write_text("page one, edited")
    bodies = {1: LATE_EDIT[1], 2: SPREAD_EDITS, 3: f"{POST}\n", 4: REWRITTEN}
    bodies |= {6: "Not guilty ", 7: LATE_EDIT[1].replace("guilty", "guil\u200bty")}
    root = take(
        "".join(f"UPDATE stories SET body = '{body}' WHERE id = {n};" for n, body in bodies.items())
        + f"""UPDATE stories SET source = {database.literal(LATE_EDIT[1].encode())} WHERE id = 5;
        UPDATE posts SET title = '{MARKUP}', data = {database.literal(bytes([0, 255]))} WHERE id = 55"""
    )
    return name, root


def row(page, *texts):
    found = page.get_by_role("row")
    for text in texts:
        found = found.filter(has_text=text)
    return found


def read_the_differences(page, look):
    expect(row(page, "page-00.html")).to_contain_text("removed")
    expect(row(page, "id=55").locator("del").first).to_have_text("Post 55")
    expect(row(page, "id=55").locator("ins").first).to_have_text(MARKUP)
    for story in ["id=1", "id=5"]:
        expect(row(page, "stories", story).locator("del, ins")).to_have_text(["innocent", "guilty"])
    expect(row(page, "id=2").locator("ins")).to_have_text(["first", "middle", "last"])
    expect(row(page, "id=3").locator("del, ins")).to_have_text(["↵"])
    expect(row(page, "id=6").locator("del, ins")).to_have_text(["Not␣guilty", "Not␣guilty␣"])
    expect(row(page, "id=7").locator("ins")).to_contain_text("200B")
    expect(row(page, "id=4")).to_contain_text("1 edited passage did not fit here")
    look(page, "snapshot-diff")

    assert downloaded(page, link(row(page, "page-01.html"), "Earlier version").click) == b"page 1"
    assert downloaded(page, link(row(page, "page-01.html"), "Later version").click) == b"page one, edited"
    assert downloaded(page, link(row(page, "page-00.html"), "Earlier version").click) == b"page 0"

    link(row(page, "id=4"), "Read in full").click()
    expect(page.locator("ins").last).to_contain_text("LITTL3")
    link(page, "Back to all differences").click()
    link(row(page, "id=1"), "Read in full").click()
    for side, text in zip(["Earlier", "Later"], LATE_EDIT, strict=True):
        version = page.get_by_role("group", name=side)
        expect(version.locator(".value")).to_have_text(text)
        assert downloaded(page, version.get_by_role("link", name="Download").click) == text.encode()
    look(page, "snapshot-change")


def read_the_snapshot(page, database, look):
    expect(page.locator("main")).to_contain_text(database.described)
    expect(page.locator("main")).to_contain_text("page-01.html")
    look(page, "snapshot")
    link(page, "posts").click()
    link(page, "Next page").click()
    expect(row(page, MARKUP)).to_contain_text("of binary data")
    look(page, "snapshot-rows")
    link(row(page, MARKUP), "Read in full").click()
    expect(page.get_by_role("region", name="data")).to_contain_text("00 ff")
    assert downloaded(page, page.get_by_role("link", name="Download").click) == bytes([0, 255])

    link(page, "Back to the overview").click()
    link(page, "stories").click()
    link(page, "Read in full").first.click()
    expect(page.get_by_role("region", name="body").locator(".value")).to_have_text(LATE_EDIT[1])
    look(page, "snapshot-row")

    link(page, "Back to the overview").click()
    page.get_by_label("Part of a path").fill("E-59")
    page.get_by_role("button", name="Find").click()
    with page.expect_download() as download:
        link(page, "page-59.html").click()
    assert download.value.suggested_filename == "page-59.html"
    assert download.value.path().read_text() == "page 59"


def browse(visit, vendor, look=lambda page, name: None):
    with tempfile.TemporaryDirectory() as folder:
        database = vendor(Path(folder))
        name, root = fill(visit.archive, Path(folder), database)
    token = visit.archive.run("access", "close", name, "--token", "clerk")[0]["tokens"][0]["token"]
    page = visit.open("/", visit.page(http_credentials={"username": "any", "password": token}))
    expect(page.locator("main")).to_contain_text("There are no collections yet")
    page.goto(f"{visit.archive.http}/_login")
    expect(visit.open("/", page).locator("main")).to_contain_text("2 snapshots of a site")
    link(page, name).click()
    link(page, "What changed").click()
    read_the_differences(page, look)

    # A snapshot that was pinned by itself is listed as a crawl.
    page.goto(f"{visit.archive.http}/collection/{root}")
    page.wait_for_url("**/snapshot/*")
    settle(page)
    read_the_snapshot(page, database, look)


def a_site_on_sqlite(visit):
    """The screens are laid out alike for every database, so only this one is looked at."""

    def look(page, name):
        visit.look(page, name)
        visit.look_with_large_text(page, name)

    browse(visit, Sqlite, look)


def a_number_that_sqlite_stores_anew_is_not_struck_out(visit):
    with tempfile.TemporaryDirectory() as folder:
        database, roots = Sqlite(Path(folder)), []
        table = "CREATE TABLE sums (id INTEGER PRIMARY KEY, total); INSERT INTO sums VALUES (1, 7.0)"
        for statements in [table, "UPDATE sums SET total = 7"]:
            database.run(statements)
            taken = visit.archive.run("site", "snapshot", "--db", database.url, "--collection", "sums")
            roots.append(taken[0]["root"])
    page = visit.page(extra_http_headers={"Authorization": f"Bearer {visit.archive.token}"})
    visit.open("/snapshot-diff", page, before=roots[0], after=roots[1])
    expect(row(page, "id=1")).to_contain_text("It is still 7, but is stored in another form")
    expect(page.locator("del, ins")).to_have_count(0)


def a_site_on_a_server_of_postgresql(visit):
    browse(visit, Postgresql)


def a_site_on_a_server_of_mariadb(visit):
    browse(visit, Mariadb)


if __name__ == "__main__":
    run_tests(
        [
            a_site_on_sqlite,
            a_number_that_sqlite_stores_anew_is_not_struck_out,
            a_site_on_a_server_of_postgresql,
            a_site_on_a_server_of_mariadb,
        ]
    )
