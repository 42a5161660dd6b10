"""JSONP and the style sheets of XML in replay, and the gateway as another origin's page sees it."""

from harness import capture, other_site
from playwright.sync_api import expect
from visit import Visit, run_tests

TIME, STAMP, SITE = "2024-03-01T10:00:00Z", "20240301100000", "https://harbour.example"
NAVY = "rgb(0, 0, 128)"
TIDES = """<!DOCTYPE html><title>Tides</title><p id="high">unknown</p><script>
const name = "jQuery" + String(Math.random()).slice(2) + "_" + Date.now();
window[name] = (tides) => { document.getElementById("high").textContent = tides.high; };
const script = document.createElement("script");
script.src = `https://api.example/tides?callback=${name}&port=north&_=${Date.now()}`;
document.head.append(script);
</script>"""
XSLT = '<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">{}</xsl:stylesheet>'
LAYOUT = """<xsl:template match="/"><html><head><link rel="stylesheet" href="https://cdn.example/news.css"/></head>
<body><h1><xsl:value-of select="news/headline"/></h1></body></html></xsl:template>"""
READ = """async ([url, options]) => {
  const answer = await fetch(url, options).catch(() => null);
  return answer && [answer.status, answer.headers.get("X-Ipfs-Roots"), await answer.text()];
}"""


def file(url, media_type, body):
    return capture(url, TIME, body, headers=[("Content-Type", media_type)])


def news(name, kind, sheet):
    body = f'<?xml-stylesheet type="text/{kind}" href="{sheet}"?><news><headline>Ferry late</headline></news>'
    return file(f"{SITE}/{name}", "application/xml", body)


RECORDS = [
    capture(f"{SITE}/tides", TIME, TIDES),
    file(
        "https://api.example/tides?callback=jQuery111_1577836800001&port=north&_=1577836800002",
        "application/json",
        'jQuery111_1577836800001({"high": "06:10"})',
    ),
    file(f"{SITE}/favicon.ico", "image/svg+xml", '<svg xmlns="http://www.w3.org/2000/svg"/>'),
    news("styled.xml", "css", "https://cdn.example/news.css"),
    news("transformed.xml", "xsl", "https://cdn.example/news.xsl"),
    file("https://cdn.example/news.css", "text/css", "headline, h1 { display: block; color: navy }"),
    file("https://cdn.example/news.xsl", "text/xsl", XSLT.format('<xsl:import href="/layout.xsl"/>')),
    file("https://cdn.example/layout.xsl", "application/xml", XSLT.format(LAYOUT)),
]


def replayed(visit, name):
    page = visit.page()
    page.goto(f"{visit.archive.replay}/web/{STAMP}/{SITE}/{name}")
    return page


def jsonp_calls_a_function_with_a_new_name(visit: Visit):
    expect(replayed(visit, "tides").locator("#high")).to_have_text("06:10")


def xml_has_its_css(visit: Visit):
    expect(replayed(visit, "styled.xml").locator("headline")).to_have_css("color", NAVY)


def xml_is_transformed_by_its_xslt(visit: Visit):
    headline = replayed(visit, "transformed.xml").locator("h1")
    expect(headline).to_have_text("Ferry late")
    expect(headline).to_have_css("color", NAVY)
    # The sheets have no script, but Chromium adds its own notice about XSLT to the sandboxed page.
    visit.browser.errors[:] = [it for it in visit.browser.errors if "Blocked script execution" not in it]


def another_origin_reads_open_blocks_only(visit: Visit):
    [capture_cid] = visit.cids("harbour", "/styled.xml")
    block, inline = (f"{visit.archive.http}/ipfs/{cid}" for cid in (capture_cid, "bafkqabtimvwgy3yk"))
    page = visit.page()
    with other_site() as elsewhere:
        page.goto(elsewhere)
    preflighted = {"headers": {"Accept": "application/vnd.ipld.raw", "Cache-Control": "only-if-cached"}}
    assert page.evaluate(READ, [block, preflighted])[:2] == [200, capture_cid]
    assert page.evaluate(READ, [inline, preflighted])[2] == "hello\n"
    with_token = {"headers": {"Authorization": f"Bearer {visit.archive.token}"}}
    for url, options in [
        (f"{block}?format=raw", {"credentials": "include"}),
        (f"{block}?format=raw", with_token),
        (f"{visit.archive.http}/api/v1/id", {}),
    ]:
        assert page.evaluate(READ, [url, options]) is None, options
    assert replayed(visit, "tides").evaluate(READ, [f"{block}?format=raw", {}])[0] == 404
    # The browser logs each of these refusals.
    visit.browser.errors.clear()


if __name__ == "__main__":
    run_tests(
        [
            jsonp_calls_a_function_with_a_new_name,
            xml_has_its_css,
            xml_is_transformed_by_its_xslt,
            another_origin_reads_open_blocks_only,
        ],
        crawls=[("harbour", b"".join(RECORDS))],
    )
