//! A small HTTP/1.1 client, which can also send what a proper one would not.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use super::command::{Place, text};
use super::server::Serving;

/// Only a bound on waiting.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Client {
    pub authority: String,
    headers: BTreeMap<String, String>,
}

pub struct Answer {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    /// Whether the body came to its proper end.
    pub is_whole: bool,
}

impl Serving {
    pub fn client(&self) -> Client {
        Client::of(text(&self.ready["http"]))
    }

    /// A client of the replay origin.
    pub fn reader(&self) -> Client {
        Client::of(text(&self.ready["replay"]))
    }
}

impl Client {
    pub fn of(url: &str) -> Self {
        let authority = url.strip_prefix("http://").unwrap();
        Self { authority: authority.into(), headers: BTreeMap::new() }.with("Host", authority)
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name.into(), value.into());
        client
    }

    /// With the token of the repository in `place`.
    pub fn owning(&self, place: &Place) -> Self {
        let token = String::from_utf8(place.read("repo/http-token")).unwrap();
        self.with("Authorization", &format!("Bearer {}", token.trim()))
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.authority).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Sends the head alone.
    pub fn begin(&self, method: &str, target: &str) -> TcpStream {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (mut stream, head) = (self.connect(), format!("{method} {target} HTTP/1.1\r\n{headers}"));
        stream.write_all(format!("{head}Connection: close\r\n\r\n").as_bytes()).unwrap();
        stream
    }

    pub fn call(&self, method: &str, target: &str) -> Answer {
        Answer::read(self.begin(method, target))
    }

    pub fn get(&self, target: &str) -> Answer {
        self.call("GET", target)
    }

    /// The target of a URL on this origin.
    #[track_caller]
    pub fn local<'a>(&self, url: &'a str) -> &'a str {
        let target = url.strip_prefix(&format!("http://{}", self.authority)).unwrap_or(url);
        assert!(target.starts_with('/'), "{url} is on another origin");
        target
    }

    /// Follows one redirect of the archive's own.
    #[track_caller]
    pub fn follow(&self, target: &str) -> Answer {
        let answer = self.get(target);
        let is_own =
            answer.headers.contains_key("location") && !answer.headers.contains_key("memento-datetime");
        if is_own { self.get(self.local(answer.header("location"))) } else { answer }
    }

    pub fn post(&self, target: &str, body: impl AsRef<[u8]>) -> Answer {
        self.send("POST", target, body)
    }

    pub fn send(&self, method: &str, target: &str, body: impl AsRef<[u8]>) -> Answer {
        let mut stream = self.with("Content-Length", &body.as_ref().len().to_string()).begin(method, target);
        stream.write_all(body.as_ref()).unwrap();
        Answer::read(stream)
    }
}

pub fn chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

fn line(input: &mut impl BufRead) -> String {
    let mut line = String::new();
    input.read_line(&mut line).unwrap();
    line.trim_end().to_owned()
}

impl Answer {
    pub fn read(stream: impl Read) -> Self {
        let mut input = BufReader::new(stream);
        let status = line(&mut input).split(' ').nth(1).expect("an answer came").parse().unwrap();
        let field =
            |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        let headers: BTreeMap<_, String> = std::iter::from_fn(|| field(line(&mut input))).collect();
        let mut body = Vec::new();
        let is_whole = match headers.contains_key("transfer-encoding") {
            true => loop {
                let Ok(length @ 1..) = u64::from_str_radix(&line(&mut input), 16) else {
                    break input.fill_buf().unwrap() == b"\r\n";
                };
                input.by_ref().take(length).read_to_end(&mut body).unwrap();
                line(&mut input);
            },
            false => {
                let length = input.read_to_end(&mut body).unwrap();
                headers.get("content-length").is_none_or(|declared| *declared == length.to_string())
            }
        };
        Self { status, headers, body, is_whole }
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(
            self.status,
            status,
            "{}",
            String::from_utf8_lossy(&self.body[..self.body.len().min(500)])
        );
        self
    }

    #[track_caller]
    pub fn fails(self, status: u16, words: &str) -> Self {
        let error = self.json()["error"].clone();
        assert!(error.as_str().is_some_and(|it| it.contains(words)), "{words:?} is not in {error}");
        self.is(status)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    #[track_caller]
    pub fn has(self, words: &str) -> Self {
        assert!(self.text().contains(words), "{words:?} is not in {}", self.text());
        self
    }

    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        assert_eq!(self.headers["content-type"], "application/x-ndjson");
        self.body.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
    }

    /// The body of a success that a browser would save, and could not run.
    #[track_caller]
    pub fn inert(self, media_type: &str) -> Vec<u8> {
        let Self { headers, body, is_whole, .. } = self.is(200);
        assert_eq!([&headers["content-type"], &headers["x-content-type-options"]], [media_type, "nosniff"]);
        assert!(headers["content-disposition"].starts_with("attachment; filename="));
        assert!(headers["content-security-policy"].ends_with("sandbox") && is_whole);
        body
    }
}
