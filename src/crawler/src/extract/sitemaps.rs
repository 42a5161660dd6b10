//! The links of sitemaps, and of RSS and Atom feeds.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use warchain_formats::article::unescaped;

use super::outlinks::Outlinks;
use crate::link::Role;

const ROOTS: [&str; 5] = ["urlset", "sitemapindex", "rss", "feed", "RDF"];
const MAX_DEPTH: usize = 64;

/// Returns whether `xml` is a sitemap or a feed. If it is malformed, the links before the error are kept.
pub(crate) fn read(xml: &str, links: &mut Outlinks) -> bool {
    let (mut reader, mut open, mut text, mut is_sitemap) =
        (Reader::from_str(xml), Vec::new(), String::new(), false);
    (reader.config_mut().expand_empty_elements, reader.config_mut().allow_dangling_amp) = (true, true);
    while open.len() < MAX_DEPTH {
        match reader.read_event() {
            Ok(Event::Start(tag)) => {
                let name = tag.local_name().into_inner().to_owned();
                if open.is_empty() && !ROOTS.contains(&name.as_str()) {
                    break;
                }
                is_sitemap = true;
                in_attributes(&name, &tag).into_iter().for_each(|(url, role)| links.add(&url, role));
                let permalink = tag.try_get_attribute("isPermaLink").ok().flatten();
                let is_no_link = permalink.is_some_and(|it| it.value.eq_ignore_ascii_case("false"));
                open.push(if is_no_link { String::new() } else { name });
                text.clear();
            }
            Ok(Event::Text(piece)) => text.push_str(&piece.into_inner()),
            Ok(Event::CData(piece)) => text.push_str(&piece.into_inner()),
            Ok(Event::GeneralRef(name)) => text.push_str(&unescaped(&format!("&{};", name.into_inner()))),
            Ok(Event::End(_)) => {
                if let [.., parent, name] = &open[..]
                    && let Some(role) = role_of_text(parent, name)
                    && (name != "guid" || text.trim_start().starts_with("http"))
                {
                    links.add(&text, role);
                }
                open.pop();
                text.clear();
            }
            Ok(Event::Eof) | Err(_) => break,
            Ok(_) => {}
        }
    }
    is_sitemap
}

fn role_of_text(parent: &str, name: &str) -> Option<Role> {
    match (parent, name) {
        ("url", "loc") | ("item" | "channel", "link") | ("item", "guid") => Some(Role::Page),
        ("sitemap", "loc") => Some(Role::Sitemap),
        ("image", "loc") => Some(Role::Embed),
        _ => None,
    }
}

fn in_attributes(name: &str, tag: &BytesStart) -> Option<(String, Role)> {
    let value = |name| Some(unescaped(&tag.try_get_attribute(name).ok()??.value).into_owned());
    let role = match (name, value("rel").as_deref()) {
        ("link", None | Some("alternate")) => Role::Page,
        ("link", Some("next" | "prev-archive")) => Role::Sitemap,
        ("link", Some("enclosure")) | ("enclosure", _) => Role::Embed,
        _ => return None,
    };
    value("href").or_else(|| value("url")).map(|url| (url, role))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_gives_its_links() {
        for (xml, expected) in [
            (
                "<?xml version='1.0'?>\r\n<urlset xmlns='x'><url><loc>\r\n /a?b&amp;c\r\n</loc><i:image><i:loc>/i</i:loc></i:image></url></urlset>",
                Some("Page /a?b&c, Embed /i"),
            ),
            (
                "<sitemapindex><sitemap><loc><![CDATA[/s?a&b]]></loc></sitemap></sitemapindex>",
                Some("Sitemap /s?a&b"),
            ),
            (
                "<rss><channel><a:link rel='self' href='/no'/><item><link>/a?b&c</link><enclosure url='/e'/></item></channel></rss>",
                Some("Page /a?b&c, Embed /e"),
            ),
            (
                "<feed><link rel='next' href='/2'/><entry><link href='/a?b&amp;c'/><id>/no</id></entry></feed>",
                Some("Sitemap /2, Page /a?b&c"),
            ),
            ("<rdf:RDF><item><link>/a</link></item><item><link>/b</lunk>", Some("Page /a")),
            (
                "<rss><item><guid>https://a.example/g</guid><guid>7</guid><guid isPermaLink='false'>https://a.example/no</guid></item></rss>",
                Some("Page /g"),
            ),
            ("<svg><link href='/no'/></svg>", None),
        ] {
            let mut links = Outlinks::new(&"https://a.example/".parse().unwrap(), None);
            let is_sitemap = read(xml, &mut links);
            let found = Vec::from_iter(
                links.found.iter().map(|it| format!("{:?} {}", it.role, &it.url.as_str()[17..])),
            );
            assert_eq!(is_sitemap.then_some(found.join(", ")).as_deref(), expected);
        }
    }
}
