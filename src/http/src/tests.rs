//! A browser's way through the origins. Most of this crate is tested in `tests/it`.

use std::io::{Read, Write};
use std::net::TcpStream;

use warchain_node::{Context, RuleRequest, access, daemon};
use warchain_repository::access::Action;

use crate::{HttpAddresses, HttpLimits, HttpServer};

/// Follows redirects from `url`, with one token for the interface and another elsewhere.
/// Returns the last URL and its response.
fn follow(http: &HttpServer, mut url: String, on_interface: &str, elsewhere: &str) -> (String, String) {
    for _ in 0..8 {
        let token = if url.starts_with(&(http.url() + "/")) { on_interface } else { elsewhere };
        let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap();
        let (mut stream, mut response) = (TcpStream::connect(host).unwrap(), String::new());
        write!(stream, "GET /{path} HTTP/1.0\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n\r\n")
            .unwrap();
        stream.read_to_string(&mut response).unwrap();
        match response.lines().find_map(|line| line.strip_prefix("location: ")) {
            Some(location) => url = location.into(),
            None => return (url, response),
        }
    }
    panic!("a redirect loop at {url}");
}

#[test]
fn different_tokens_on_two_origins_lead_to_a_login() {
    let folder = tempfile::tempdir().unwrap();
    let node = Context::new(folder.path().join("repo"));
    let [first, second] = ["first", "second"].map(|name| {
        let rule = RuleRequest { tokens: vec![name.into()], ..RuleRequest::new(Action::Close, name) };
        access::add_rule(&node, &rule).unwrap().tokens.remove(0).token
    });
    let server = daemon::serve(&node, &["/ip4/127.0.0.1/tcp/0".parse().unwrap()]).unwrap();
    let any_port = || Some("127.0.0.1:0".into());
    let addresses = HttpAddresses { http: any_port(), replay: any_port(), ..Default::default() };
    let http = HttpServer::start(&server, &addresses, HttpLimits::default()).unwrap();
    let entry = format!("{}/_closed/web/2024id_/https://a.example/?a=1", http.url());
    let page_of = |token| follow(&http, entry.clone(), token, token);
    let (page, response) = page_of(&first);
    assert!(page.contains("/web~s") && response.contains("is not archived here"), "{page} {response}");

    let (login, response) = follow(&http, entry.clone(), &first, &second);
    assert!(
        response.starts_with("HTTP/1.0 401") && response.contains("www-authenticate: Basic"),
        "{response}"
    );
    assert_eq!(follow(&http, login, &first, &first).0, page);
    // A link with another reader's key needs no new login.
    assert_eq!(follow(&http, page, &second, &second).0, page_of(&second).0);
    http.stop(server);
}
