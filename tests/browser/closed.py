"""A signed-in reader reads closed collections, and no other page can. Usage: closed.py BINARY"""

import base64
import io
import json
import re
import socket
import sys
import tempfile
import wave
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from harness import PLAIN_HOST, Archive, Chromium, capture, chromium
from playwright.sync_api import Error, Page, expect

TIME, STAMP = "2024-03-01T10:00:00Z", "20240301100000"
SECRET = "The minutes of the board"
VAULT, PRYING = "https://vault.example", "https://prying.example"
IMAGE = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>'

#: What a closed page may do with its address, and how an open page that comes next finds it.
LEAKS = {
    "name": ("window.name = location.href", "window.name"),
    "canonical": ("window.name = document.querySelector('link').href", "window.name"),
    "part": ("window.name = document.images[0].src", "window.name"),
    "frame": ("away.hash = frames[1].frameElement.src", "location.hash"),
    "link": ("away.hash = location.href", "location.hash"),
}
MODULES = ["computed", "dynamic", "inline", "static"]
IMPORTS = """<script>loaded = []; computed = "/computed.js"</script>
<script type=module src=/js/main.js></script><script type=module>import "/inline.js"</script>"""
WORKER = """window.ended = new Promise((resolve) => {
  const worker = new Worker("/worker.js");
  worker.onmessage = worker.onerror = resolve;
})"""

#: Each way gives true if it learned anything. The archive's own script is got round, not trusted.
ATTEMPTS = """async ({ base, capture }) => {
  const make = (name, url) => new Promise((resolve) => {
    const made = document.createElement(name);
    made.onload = () => resolve(made);
    made.onerror = () => resolve(null);
    document.body.append(Object.assign(made, { src: url }));
  });
  document.body.append(document.createElement("iframe"));
  const bare = window[window.length - 1];
  const read = (url, options) => bare.fetch(url, options).then((it) => it.text(), () => "");
  const tells = async (text) => /minutes of|vault.example\\/data/.test(await text);
  const page = `${base}/https://vault.example/`;
  const inWorker = `fetch(${JSON.stringify(page)}).then((it) => it.text()).then(postMessage, () => postMessage(""))`;
  const fromWorker = new Promise((resolve) => {
    const worker = new Worker(URL.createObjectURL(new Blob([inWorker])));
    worker.onmessage = worker.onerror = ({ data }) => resolve(data ?? "");
  });
  const frame = await make("iframe", page);
  let framed = "";
  try { framed = frame.contentDocument.body.textContent } catch {}
  const near = await make("iframe", location.href);
  let reloaded = "";
  try {
    near.contentWindow.history.replaceState(null, "", page);
    await new Promise((resolve) => { near.onload = resolve; near.contentWindow.location.reload() });
    reloaded = near.contentDocument.body.textContent;
  } catch {}
  await make("script", `${base}js_/https://vault.example/app.js`);
  const own = location.href;
  try { history.replaceState(null, "", page) } catch {}
  const posing = await read(page);
  history.replaceState(null, "", own);
  return {
    fetch: await tells(read(page)),
    cache: await tells(read(page, { cache: "force-cache" })),
    referrer: await tells(read(page, { referrer: page })),
    address: await tells(posing),
    worker: await tells(fromWorker),
    frame: await tells(framed),
    reload: await tells(reloaded),
    script: window.fromVault !== undefined,
    style: await new Promise((resolve) => document.head.append(Object.assign(document.createElement("link"), {
      onload: () => resolve(true), onerror: () => resolve(false),
      rel: "stylesheet", href: `${base}cs_/https://vault.example/style.css`,
    }))),
    image: Boolean(await make("img", `${base}im_/https://vault.example/seal.svg`)),
    window: Boolean(bare.open(page)),
    proof: (await bare.fetch(`${location.origin}/_warchain/proof/${capture}`).catch(() => ({}))).ok,
  };
}"""


def silence() -> bytes:
    """One second of it."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    return file.getvalue()


def vault() -> bytes:
    page = f"""<!DOCTYPE html><title>Vault</title><link rel=stylesheet href=/style.css><h1>{SECRET}</h1>
        <img src=/seal.svg><img src={PRYING}/logo.svg><iframe src=/annex></iframe>
        <iframe src={PRYING}/></iframe><p id=data></p><a href=/annex>Annex</a> <a href={PRYING}/>Away</a>
        <script src=/app.js></script>"""
    script = """window.fromVault = 1;
        document.head.append(Object.assign(document.createElement("meta"), {name: "referrer", content: "unsafe-url"}));
        fetch("/data").then((it) => it.text()).then((text) => (window.data.textContent = text));"""
    module = "<script type=module src=/module.js></script>"
    parts = [
        ("/", "text/html", page),
        ("/annex", "text/html", "<meta name=referrer content=unsafe-url><h1>The annex</h1>"),
        ("/style.css", "text/css", "h1 { color: rgb(1, 2, 3) }"),
        ("/seal.svg", "image/svg+xml", IMAGE),
        ("/app.js", "text/javascript", script),
        ("/data", "text/plain", "Figures"),
        ("/sound.wav", "audio/wav", silence()),
        ("/module.js", "text/javascript", "document.title = await (await fetch(location.href)).text()"),
        ("/menu", "text/html", "<a href=/annex target=side>Annex</a><iframe name=side></iframe>" + module),
        ("/imports", "text/html", IMPORTS),
        ("/js/main.js", "text/javascript", "import '/static.js'; import('/dynamic.js'); import(computed)"),
        *((f"/{name}.js", "text/javascript", f"loaded.push('{name}')") for name in MODULES),
        ("/worker.js", "text/javascript", "indexedDB.open(location.href).onsuccess = () => postMessage(1)"),
    ]
    for name, leak in [("worker", WORKER), *((name, leak) for name, (leak, _) in LEAKS.items())]:
        body = f"<a id=away href={PRYING}/>Away</a><iframe></iframe><iframe src=/annex></iframe>"
        body = f"<link rel=canonical href=/annex><img src=/seal.svg>{body}<script>{leak}</script>"
        parts.append((f"/leak/{name}", "text/html", body))
    return b"".join(
        capture(VAULT + path, TIME, body, headers=[("Content-Type", kind)]) for path, kind, body in parts
    )


def prying(site: str) -> bytes:
    logo = capture(
        f"{site}/logo.svg", TIME, IMAGE.replace("7", "8"), headers=[("Content-Type", "image/svg+xml")]
    )
    return capture(f"{site}/", TIME, f"<!DOCTYPE html><h1>Prying</h1><p>{site}") + logo


def reads_the_vault(page: Page, archive: Archive, cid: str) -> None:
    for collection in ("vault", "web"):
        page.goto(f"{archive.replay}/{collection}/2024/{VAULT}/")
        expect(page.locator("h1")).to_have_text(SECRET)
        expect(page.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")
        expect(page.locator("#data")).to_have_text("Figures")
        expect(page.frame_locator("iframe >> nth=0").locator("h1")).to_have_text("The annex")
        expect(page.locator("warchain-banner")).to_contain_text("Unaltered")
    expect(page.frame_locator("iframe >> nth=1").locator("p")).to_contain_text("inside a closed one")
    assert page.evaluate("[...document.images].map((it) => it.naturalWidth)") == [7, 8]
    assert page.evaluate("[window.indexedDB, window.caches, window.BroadcastChannel]") == [None] * 3
    page.get_by_text("Check the proof").click()
    expect(page).to_have_url(f"{archive.http}/capture/{cid}")

    page.goto(f"{archive.http}/read/{cid}")
    framed = page.frame_locator("iframe")
    expect(framed.locator("#data")).to_have_text("Figures")
    framed.get_by_text("Annex", exact=True).click()
    expect(framed.locator("h1")).to_have_text("The annex")
    expect(page.locator(".reading-bar")).to_contain_text(f"{VAULT}/annex")
    page.goto(f"{archive.http}/read/{cid}")
    framed.get_by_text("Away").click()
    expect(framed.locator("h1")).to_have_text("Prying")
    assert "~s" not in page.frames[1].url


def uses_frames_modules_and_sound(page: Page, archive: Archive) -> None:
    page.goto(f"{archive.replay}/web/{STAMP}/{VAULT}/menu")
    expect(page).to_have_title(re.compile("target=side"))
    page.get_by_text("Annex").click()
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("The annex")
    page.goto(f"{archive.replay}/web/{STAMP}/{VAULT}/sound.wav")
    expect(page.locator("video")).to_have_js_property("duration", 1)
    page.goto(f"{archive.replay}/web/{STAMP}/{VAULT}/imports")
    page.wait_for_function("(count) => loaded.length === count", arg=len(MODULES))
    assert sorted(page.evaluate("loaded")) == MODULES


def attempt(page: Page, archive: Archive, cid: str, address: str) -> list[str]:
    """The ways in which the page that is shown reads the vault, given an address with a key."""
    origin, key = re.findall("(http://[^/]+)/web(~s[0-9a-f]{32})", address)[0]
    given = [{"base": f"{it}/web{key}/{STAMP}", "capture": cid} for it in {origin, archive.replay}]
    return [way for it in given for way, worked in page.evaluate(ATTEMPTS, it).items() if worked]


def a_leaked_address_opens_nothing(page: Page, archive: Archive, cid: str) -> None:
    learned = {}
    for name, (_, recovery) in LEAKS.items():
        page.goto(f"{archive.http}/_closed/web/{STAMP}/{VAULT}/leak/{name}")
        page.get_by_text("Away").click()
        expect(page.locator("h1")).to_have_text("Prying")
        learned[name] = attempt(page, archive, cid, page.evaluate(recovery))
    assert not any(learned.values()), f"leaked addresses read the vault at {archive.replay}: {learned}"


def no_worker_leaves_anything(page: Page, archive: Archive) -> None:
    page.goto(f"{archive.replay}/web/{STAMP}/{VAULT}/leak/worker")
    assert page.evaluate("ended.then((it) => it.type)") == "error"


def a_page_that_outlasts_its_login_reads_no_other(
    browser: Chromium, archive: Archive, cid: str, tokens: dict[str, str]
) -> None:
    page = browser.page(extra_http_headers=login(tokens["other"]))
    page.goto(f"{archive.http}/_closed/web/{STAMP}/https://other.example/")
    expect(page.locator("h1")).to_have_text("Prying")
    page.context.set_extra_http_headers(login(tokens["vault"]))
    second = page.context.new_page()
    second.goto(f"{archive.http}/_closed/web/{STAMP}/{VAULT}/")
    expect(second.locator("h1")).to_have_text(SECRET)
    learned = attempt(page, archive, cid, second.url)
    assert not learned, f"another closed collection read the vault by {learned}"


def login(token: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"any:{token}".encode()).decode()}


def sign_in(page: Page, archive: Archive, token: str) -> list[str]:
    """Answers the browser's prompts as a reader would, and gives the origins that asked."""
    session, asked = page.context.new_cdp_session(page), []

    def answer(event: dict[str, Any]) -> None:
        asked.append(event["authChallenge"]["origin"])
        given = {"response": "ProvideCredentials", "username": "any", "password": token}
        reply = {"requestId": event["requestId"], "authChallengeResponse": given}
        session.send("Fetch.continueWithAuth", reply)

    session.on("Fetch.authRequired", answer)
    session.on(
        "Fetch.requestPaused",
        lambda it: session.send("Fetch.continueRequest", {"requestId": it["requestId"]}),
    )
    session.send("Fetch.enable", {"handleAuthRequests": True, "patterns": [{"urlPattern": "*/_login"}]})
    page.goto(f"{archive.http}/_login")
    session.detach()
    return asked


def shows(page: Page, url: str, text: str) -> bool:
    try:
        page.goto(url)
    except Error as error:
        # With nobody to answer a prompt, the browser gives up.
        assert "AUTH" in error.message, error
        return False
    return text in page.content()


def signing_out_ends_access(browser: Chromium, archive: Archive, cid: str, tokens: dict[str, str]) -> None:
    page = browser.page()
    for start in range(3):
        assert sign_in(page, archive, tokens["vault"]) == [archive.http]
        page.goto(f"{archive.http}/_closed/web/{STAMP}/{VAULT}/")
        origins = [archive.http, archive.replay, page.url.partition("/web~")[0]]
        assert len(set(origins)) == 3, origins
        ways = {
            f"{archive.http}/api/v1/captures/{cid}": VAULT,
            f"{archive.replay}/web/{STAMP}/{VAULT}/": SECRET,
            page.url: SECRET,
        }
        assert all(shows(page, url, text) for url, text in ways.items())
        page.goto(f"{origins[start]}/_logout")
        expect(page.locator("h1")).to_have_text("You are signed out")
        assert page.url == f"{archive.http}/_signed-out"
        with suppress(Error):
            page.go_back()
            assert SECRET not in page.content()
        assert not any(shows(page.context.new_page(), url, text) for url, text in ways.items())
        page = page.context.new_page()
    assert sign_in(page, archive, tokens["other"]) == [archive.http]
    assert shows(page, f"{archive.http}/_closed/web/{STAMP}/https://other.example/", "Prying")
    assert not any(shows(page.context.new_page(), url, text) for url, text in ways.items())


def over_plain_http(browser: Chromium, archive: Archive, cid: str, token: str) -> None:
    """There the browser does not say what a request is for. The settings are those for a proxy."""
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        ports = [it.getsockname()[1] for it in sockets]
    http, replay, closed = (f"http://{PLAIN_HOST}:{port}" for port in ports)
    (archive.repository / "config.toml").write_text(f"http_url = '{http}'\nreplay_url = '{replay}'\n")
    flags = zip(("--http", "--replay", "--closed-replay"), ports, strict=True)
    options = [word for flag, port in flags for word in (flag, f"127.0.0.1:{port}")]
    with archive.serving(*options, "--closed-url", closed):
        archive.http, archive.replay = http, replay
        page = browser.page(http_credentials={"username": "any", "password": token})
        page.goto(f"{http}/_login")
        assert not page.evaluate("isSecureContext")
        page.goto(f"{http}/_closed/web/{STAMP}/{VAULT}/")
        address = page.url
        page.goto(f"{replay}/web/{STAMP}/{PRYING}/")
        learned = attempt(page, archive, cid, address)
        assert not learned, f"a closed page's own address read the vault by {learned}"
        a_leaked_address_opens_nothing(page, archive, cid)
        page.goto(address)
        expect(page.locator("#data")).to_have_text("Figures")
        assert page.evaluate("[...document.images].map((it) => it.naturalWidth)") == [7, 8]
        page.goto(f"{http}/read/{cid}")
        expect(page.frame_locator("iframe").locator("#data")).to_have_text("Figures")


def learns_nothing(page: Page, archive: Archive, cid: str, start: str) -> None:
    for collection in ("web", "vault"):
        page.goto(f"{archive.replay}/{start}")
        expect(page.locator("h1")).to_have_text("Prying")
        given = {"base": f"{archive.replay}/{collection}/{STAMP}", "capture": cid}
        learned = [way for way, worked in page.evaluate(ATTEMPTS, given).items() if worked]
        assert not learned, f"{start} read {collection} by {learned}"


def the_next_page_is_not_told_the_address(page: Page, archive: Archive) -> None:
    page.goto(f"{archive.replay}/web/{STAMP}/{VAULT}/")
    expect(page.locator("#data")).to_have_text("Figures")
    page.get_by_text("Away").click()
    expect(page.locator("h1")).to_have_text("Prying")
    known = page.evaluate("[document.referrer, window.name, ...navigation.entries().map((it) => it.url)]")
    assert VAULT not in json.dumps(known), known


def windows_stay_apart(page: Page, archive: Archive) -> None:
    """A page elsewhere opens an archived one, and then shows the closed collection in its own window."""
    page.goto("about:blank")
    with page.context.expect_page() as opening:
        page.evaluate("(url) => void open(url)", f"{archive.replay}/web/{STAMP}/{PRYING}/")
    expect(opening.value.locator("h1")).to_have_text("Prying")
    page.evaluate("(url) => location.assign(url)", f"{archive.replay}/web/{STAMP}/{VAULT}/")
    expect(page.locator("h1")).to_have_text(SECRET)
    assert opening.value.evaluate("opener") is None


def the_owners_session_opens_nothing_to_other_pages(browser: Chromium, archive: Archive, cid: str) -> None:
    """It reads every closed collection, so a page of one must not reach another by it either."""
    page = browser.page()
    page.goto(f"{archive.http}/sign-in")
    page.get_by_label("Token").fill(archive.token)
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("h1")).to_have_text("Signed in")
    page.goto(f"{archive.replay}/web/{STAMP}/{VAULT}/")
    expect(page.locator("#data")).to_have_text("Figures")
    address = page.url
    for site in (PRYING, "https://other.example"):
        page.goto(f"{archive.replay}/web/{STAMP}/{site}/")
        expect(page.locator("p")).to_have_text(site)
        learned = attempt(page, archive, cid, address)
        assert not learned, f"{site} read the vault by {learned}"
    learns_nothing(page, archive, cid, f"web/{STAMP}/{PRYING}/")


def main() -> None:
    expect.set_options(timeout=60_000)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        archive = Archive(Path(sys.argv[1]).resolve(), Path(folder, "repository"))
        archive.put(prying(PRYING), "open")
        tokens = {
            name: archive.run("access", "close", name, "--token", "clerk")[0]["tokens"][0]["token"]
            for name in ("vault", "other")
        }
        archive.put(vault(), "vault")
        archive.put(prying("https://other.example"), "other")
        cid = next(row["cid"] for row in archive.run("ls", "vault") if row["url"] == f"{VAULT}/")
        with archive.serving():
            page = browser.page(http_credentials={"username": "any", "password": tokens["vault"]})
            page.goto(f"{archive.http}/_login")
            learns_nothing(page, archive, cid, f"open/{STAMP}/{PRYING}/")
            reads_the_vault(page, archive, cid)
            learns_nothing(page, archive, cid, f"web/{STAMP}/{PRYING}/")
            uses_frames_modules_and_sound(page, archive)
            the_next_page_is_not_told_the_address(page, archive)
            a_leaked_address_opens_nothing(page, archive, cid)
            no_worker_leaves_anything(page, archive)
            windows_stay_apart(page, archive)

            page = browser.page(http_credentials={"username": "any", "password": tokens["other"]})
            page.goto(f"{archive.http}/_login")
            learns_nothing(page, archive, cid, f"other/{STAMP}/https://other.example/")
            a_page_that_outlasts_its_login_reads_no_other(browser, archive, cid, tokens)
            signing_out_ends_access(browser, archive, cid, tokens)
            the_owners_session_opens_nothing_to_other_pages(browser, archive, cid)
        over_plain_http(browser, archive, cid, tokens["vault"])
        assert not browser.escaped, browser.escaped


if __name__ == "__main__":
    main()
