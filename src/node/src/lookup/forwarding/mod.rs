//! Finding where a page sends its reader by a meta refresh or a script, if that is all it does.

mod script;
mod tokens;

use warchain_formats::article::{Page, Token, Tokenizer};

/// A page with more words has content of its own.
const MAX_NOTICE_WORDS: usize = 100;
/// Scripts that would take a page past this are not read.
const MAX_SCRIPT_BYTES: usize = 64 << 10;

/// The target, as it is written in `html`, of which `page` was made. `url` is the page's own.
pub(crate) fn target(url: &str, page: &Page, html: &[u8]) -> Option<String> {
    let is_notice = page.text().split_whitespace().nth(MAX_NOTICE_WORDS).is_none();
    let refresh = page.refresh.clone().filter(|_| !page.found);
    refresh.or_else(|| is_notice.then(|| prompt_target(url, page, html))?)
}

fn prompt_target(url: &str, page: &Page, html: &[u8]) -> Option<String> {
    let (mut markup, mut code, mut free_bytes) = (Tokenizer::new(html), Vec::new(), MAX_SCRIPT_BYTES);
    while let Some(token) = markup.next() {
        let source = match token {
            Token::Start(tag) if tag.name.eq_ignore_ascii_case(b"noscript") => {
                markup.skip_content(&tag);
                None
            }
            Token::Start(tag) if tag.attribute_is("http-equiv", "refresh") => {
                let content = String::from_utf8_lossy(tag.attribute("content").unwrap_or_default());
                let delay = content.trim().split(|it: char| !it.is_ascii_digit()).next()?.parse::<u32>();
                if page.refresh.is_some() && delay.is_ok_and(|it| it <= script::MAX_DELAY_SECONDS) {
                    return page.refresh.clone();
                }
                None
            }
            Token::Start(tag) if tag.name.eq_ignore_ascii_case(b"body") => tag.attribute("onload"),
            Token::Raw(tag, source) if tag.name.eq_ignore_ascii_case(b"script") => {
                let kind = tag.attribute("type").unwrap_or_default().to_ascii_lowercase();
                (kind.is_empty() || kind == b"module" || kind.ends_with(b"script")).then(|| &html[source])
            }
            _ => None,
        };
        if let Some(source) = source.filter(|it| it.len() <= free_bytes) {
            free_bytes -= source.len();
            code.extend(tokens::tokenize(&String::from_utf8_lossy(source)).into_iter().flatten());
            code.push(tokens::Token::Sign(';'));
        }
    }
    script::target(&code, url.find('?').map_or("", |at| &url[at..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target_of(script: &str) -> Option<String> {
        let html = format!("<script>{script}</script>");
        prompt_target("https://a.example/old?id=7", &Page::default(), html.as_bytes())
    }

    #[test]
    fn a_script_that_is_sure_to_leave_has_a_target() {
        for script in [
            "window.location = '/'",
            "track(); document.location.href=\"\\/\";",
            "<!--\nlocation = '/'\n//-->",
            "/* go home if moved */ location = '/'",
            "var a = 1; // used for statistics\nlocation = '/'",
            "note('if?'); location = '/'\nnote()",
            "setTimeout(function () { location.replace('/') }, 3000)",
            "var wait = 5; window.setTimeout(\"location.href='/'\", wait * 1000)",
            "if (a) { b() } window.onload = () => { top.location.assign(location.origin); }",
            "(function () { location.replace('/') })()",
            "(function () { location.replace('/') }())",
            "!function () { location.replace('/') }()",
            "(() => location.replace('/'))()",
            "$(function () { location.href = '/' })",
            "$(window).on('load', function () { location.href = '/' })",
            "jQuery(document).ready(function ($) { location.href = '/' })",
            "addEventListener('DOMContentLoaded', () => setTimeout(() => location = '/', 2e3))",
            "function go() { location.href = '/' } setTimeout(go, 2000)",
            "go(); function go() { location.href = '/' }",
            "const go = () => { location.href = '/' }; window.onload = go;",
            "function go() { location.href = '/' }</script><body onload='go()'><script>",
            "var u = '/'; location.href = u",
            "var u = '/'\nlocation.href = u",
            "location.replace('/' + location.hash)",
            "try { location.replace('/') } catch (e) { note() }",
        ] {
            assert_eq!(target_of(script).as_deref(), Some("/"), "{script}");
        }
        assert_eq!(target_of("location = '/new' + window.location.search").as_deref(), Some("/new?id=7"));
    }

    #[test]
    fn any_other_script_has_none() {
        for script in [
            "if (isOld) location.href = '/'",
            "if (isOld) { note(); location.href = '/' }",
            "if (isNew) note(); else location.href = '/'",
            "(function () { if (isNew) { return } location.href = '/' })()",
            "function home() { location.href = '/' }",
            "function home() { location.href = '/' } (function () {})()",
            "function home() { location.href = '/' } button.addEventListener('click', home)",
            "menu = { home() { location.href = '/' } }",
            "request.addEventListener('load', () => location.assign('/'))",
            "button.onclick = () => location.assign('/')",
            "$(function () { $('#b').click(function () { location.href = '/' }) })",
            "setTimeout(function () { location.href = '/login' }, 1800000)",
            "function out() { location.href = '/login' } setTimeout(out, 30 * 60 * 1000)",
            "setTimeout(\"location.href = '/login'\", limit)",
            "location.href = '/' + language",
            "location.href = `/${language}`",
            "var u = '/'; if (a) { u = '/story' } location.href = u",
            "var location = '/'; shop.location = '/'; same = location.href == '/'",
            "// location.href = '/'",
            "/* old:\nnote();\nlocation.href = '/';\n*/",
            "document.write('<button onclick=\"location.href=`/`\">')",
            r#"nav.innerHTML = "<button onclick=\"location.href='/'\">""#,
            "</script><script type=text/template>location.href = '/'",
            "function again() { again(); again() } again()",
            &"(".repeat(50_000),
            &"onload=a=>".repeat(5_000),
        ] {
            assert_eq!(target_of(script), None, "{script}");
        }
    }
}
