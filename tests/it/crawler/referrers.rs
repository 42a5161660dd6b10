//! What a request says of the page that led to it.

use super::*;

#[test]
fn each_form_of_referrer_policy_is_obeyed_and_the_default_is_a_browsers() {
    let other = Site::new(|_| missing());
    let away = other.url.clone();
    let site = Site::new(move |hit| {
        let image = |name: &str| format!("<img src={away}/{name}>");
        match hit.path.trim_end_matches("?draft=7") {
            "/" => html(links(
                ["plain", "header", "meta", "late", "attribute", "sheet", "hop"]
                    .map(|it| format!("{it}?draft=7")),
            )),
            "/plain" => html(image("plain") + "<img src=/near><a rel='nofollow NoReferrer' href=/rel>On</a>"),
            "/header" => html_with("Referrer-Policy: unsafe-url, no-referrer, unknown\r\n", image("header")),
            "/meta" => html_with(
                "Referrer-Policy: no-referrer\r\n",
                format!("<meta name=Referrer content=always>{}", image("meta")),
            ),
            "/late" => html(format!(
                "<a href=/before-meta>On</a><img data-src={away}/lazy><meta name=referrer content=never>"
            )),
            "/attribute" => html(format!(
                "<img referrerpolicy=same-origin src={away}/attribute><img referrerpolicy=origin src=/origin>\
                 <picture><source srcset={away}/source><img referrerpolicy=no-referrer src=/blank></picture>"
            )),
            "/sheet" => html("<link rel=stylesheet href=/a.css>"),
            "/a.css" => reply(
                200,
                "Content-Type: text/css\r\nReferrer-Policy: no-referrer\r\n",
                format!("p {{ background: url({away}/css) }}"),
            ),
            "/hop" => html("<img src=/open-hop><img src=/closed-hop>"),
            "/open-hop" => redirect(302, &format!("{away}/open"), ""),
            "/closed-hop" => redirect(302, &format!("{away}/closed"), "Referrer-Policy: no-referrer\r\n"),
            _ => missing(),
        }
    });
    crawl(&Place::new(), &[&site.url]).exits(0);
    for (host, path, expected) in [
        (&site, "/", ""),
        (&site, "/near", "SITE/plain?draft=7"),
        (&other, "/plain", "SITE/"),
        (&site, "/rel", ""),
        (&other, "/header", ""),
        (&other, "/meta", "SITE/meta?draft=7"),
        (&site, "/before-meta", ""),
        (&other, "/lazy", ""),
        (&other, "/attribute", ""),
        (&site, "/origin", "SITE/"),
        (&other, "/source", ""),
        (&other, "/css", ""),
        (&other, "/open", "SITE/"),
        (&other, "/closed", ""),
        (&other, "/robots.txt", ""),
    ] {
        assert_eq!(host.hits_of(path)[0].header("Referer").replace(&site.url, "SITE"), expected, "{path}");
    }
}
