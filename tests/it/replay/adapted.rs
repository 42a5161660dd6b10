//! JSONP under another callback, and the style sheets of XML.

use super::*;

const SCRIPT: &str = "Content-Type: application/json\r\n";
const XML: &str = "Content-Type: application/xml\r\n";

#[test]
fn jsonp_calls_the_function_that_is_asked_for() {
    let guarded = "/**/ typeof NAME === 'function' && NAME({\"was\": \"old_A1\"});";
    let cases = [
        ("callback", "jQuery11_1577836800001", "jQuery22_1600000000001", "NAME([1])"),
        ("jsonp", "old_A1", "New_b2", guarded),
        ("cb", "angular.callbacks._a", "angular.callbacks._A", "try{NAME (1)}catch(e){}"),
        ("json.wrf", "handlers[0]", "handlers[12]", "window.NAME&&window.NAME(1)"),
        ("then", "f1577836800001", "f1600000000001", "NAME(1)"),
    ];
    let url = |parameter: &str, name: &str, port: &str| {
        format!("https://a.example/t?port={port}&{parameter}={name}")
    };
    let mut records = Vec::from_iter(cases.map(|(parameter, old, _, script)| {
        response(&url(parameter, old, "north"), SCRIPT, script.replace("NAME", old))
    }));
    records.push(response(&url("id", "item1", "north"), SCRIPT, "item1(1)"));
    records.push(response(&url("callback", "home", "page"), HTML, "<p>Go home (now)"));
    let (_place, _serving, reader) = replaying(&records);
    let get =
        |modifier: &str, url: String| reader.get(&format!("/web/{STAMP}{modifier}/{url}&_=1600000000002"));
    for (parameter, _, new, script) in cases {
        for modifier in ["js_", "oe_"] {
            let answer = get(modifier, url(parameter, new, "north")).is(200);
            assert_eq!(answer.text(), script.replace("NAME", new));
            assert_eq!(answer.header("content-type"), "text/javascript");
        }
        get("js_", url(parameter, new, "south")).is(404);
    }
    assert_eq!(get("id_", url("jsonp", "New_b2", "north")).text(), guarded.replace("NAME", "old_A1"));
    for other in
        [url("callback", "alert(1)", "north"), url("id", "item2", "north"), url("callback", "away", "page")]
    {
        get("js_", other).is(404);
    }
}

#[test]
fn the_style_sheets_of_xml_lead_into_the_archive() {
    let feed = |[css, xsl]: [&str; 2]| {
        format!(
            "\u{feff}<?xml version='1.0'?><!-- <?xml-stylesheet href='/no.css'?> --><!DOCTYPE feed [<!ENTITY a '<b>c</b>'>]>\
             <?xml-stylesheet title=\"href='x'\" href = '{css}/a.css?b=1&amp;c'?><?xml-stylesheet href='#own'?>\
             <?xml-stylesheet\ntype=\"text/xsl\" href=\"{xsl}//cdn.example/a.xsl\"?>\
             <feed><link href='https://a.example/entry'/><![CDATA[ > <style>@import '/no.css';</style>]]></feed>"
        )
    };
    let sheet = |[import, image]: [&str; 2]| {
        format!(
            "<x:stylesheet xmlns:x='http://www.w3.org/1999/XSL/Transform'><x:import href='{import}https://b.example/b.xsl'/>\
             <x:template match='/'><img src='{image}/logo.png'/><a href='{{link}}'/></x:template></x:stylesheet>"
        )
    };
    let wide = |text: String| Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
    let xhtml =
        "<?xml-stylesheet href='/a.css'?><html xmlns='http://www.w3.org/1999/xhtml'><head></head></html>";
    let (_place, _serving, reader) = replaying(&[
        response("https://a.example/feed", XML, feed(["", ""])),
        response("https://a.example/wide", XML, wide(feed(["", ""]))),
        response("https://a.example/a.xsl", "Content-Type: text/xsl\r\n", sheet(["", ""])),
        response("https://a.example/page", "Content-Type: application/xhtml+xml\r\n", xhtml),
        response(
            "https://a.example/a.svg",
            "Content-Type: image/svg+xml\r\n",
            "<svg><style>@import '/a.css';</style></svg>",
        ),
    ]);
    let get = |modifier: &str, name: &str| {
        reader.get(&format!("/web/{STAMP}{modifier}/https://a.example/{name}")).is(200)
    };
    let (styles, images) = (format!("/web/{STAMP}cs_/"), format!("/web/{STAMP}im_/https://a.example"));
    let (own, other) = (format!("{styles}https://a.example"), format!("{styles}https:"));
    for modifier in ["", "if_"] {
        assert_eq!(get(modifier, "feed").text(), feed([&own, &other]));
    }
    assert_eq!(get("", "wide").body, wide(feed([&own, &other])));
    let in_full = reader.with("Host", "localhost:9").get(&format!("{own}/a.xsl")).is(200).text();
    assert_eq!(in_full, sheet([&format!("http://localhost:9{styles}"), &images]));
    for name in ["page", "a.svg"] {
        get("", name).has(&format!("'{own}/a.css'"));
    }
    for modifier in ["id_", "oe_"] {
        assert_eq!(get(modifier, "feed").text(), feed(["", ""]));
    }
}
