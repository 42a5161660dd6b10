//! Reading a crawl's records to find the blocks that hold credentials.

use std::collections::{BTreeSet, HashMap, HashSet};

use warchain_common::Result;
use warchain_formats::archive::{Capture, Crawl};
use warchain_formats::warc::Fields;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{Cid, Codec, Store};

use super::bodies::{any_piece_matches, decoded_start};
use super::cookies::{Cookie, CookieTracker, CookieVerdict, Origin, Site};
use super::kind::CredentialKind;
use super::parameters::{ParameterSearch, SecretParameters, has_type};
use super::posts::{fills_in, has_posted_secret, password_inputs};
use super::signs::{is_given_credential, is_secret_header, logs_url_password, repeats_credential};
use super::tokens::{TokenSearch, Tokens};
use super::urls::{has_url_password, is_login_address};
use crate::access::content::plain_files::{archives_under, supplied_document};
use crate::access::content::records::{RecordHead, RecordReader, StoredInput, StoredRecord};
use crate::access::content::roots::readable;
use crate::access::for_each_capture;
use crate::catalog::url_index::{host_in, key_of};

/// Parts of the media types that may be text.
const TEXT_TYPES: [&str; 7] = ["text/", "script", "json", "xml", "mpegurl", "urlencoded", "octet-stream"];

#[derive(Default)]
pub(crate) struct Findings {
    pub blocks: BTreeSet<Cid>,
    pub kinds: BTreeSet<CredentialKind>,
    /// The hosts of the captures whose nodes are among the blocks.
    pub hosts: BTreeSet<String>,
    pub cookies: CookieVerdict,
    pub is_whole: bool,
    pub parameters: SecretParameters,
    pub tokens: Tokens,
}

/// Searches a crawl, a capture, one stream of records, or files that were stored as they are.
pub(crate) fn search(
    store: &Store,
    root: &Cid,
    origin_of: impl Fn(u64) -> Result<Origin>,
) -> Result<Findings> {
    let mut reader = RecordReader::new(store);
    let crawl = readable(Crawl::read(store, root))?;
    let inputs = match &crawl {
        Some(crawl) if crawl.files.count > 0 => reader.inputs(crawl.files.iter(store))?,
        None if Codec::of(root) == Some(Codec::DagPb) && reader.is_stream(root)? => {
            vec![StoredInput { streams: vec![*root], ..StoredInput::default() }]
        }
        _ => Vec::new(),
    };
    // A part of a crawl may lack the page that shows its tokens to be public.
    let has_pages = crawl.is_some() && !inputs.is_empty();
    let (mut found, touched) = search_inputs(&mut reader, root, &inputs, has_pages, &origin_of)?;
    let is_touched =
        |it: &&StoredInput| it.streams.iter().chain(&it.members).any(|file| touched.contains(file));
    for input in inputs.iter().filter(is_touched) {
        found.add_copies(&mut reader, input)?;
    }
    if found.kinds.contains(&CredentialKind::UrlPassword) {
        reader.is_whole &= for_each_capture(store, root, |cid, capture| {
            found.flag_node(cid, capture);
            Ok(())
        })?;
    }
    found.is_whole = reader.is_whole;
    if crawl.is_some() || inputs.is_empty() {
        search_uncut(store, root, &inputs, &mut found, &origin_of)?;
    }
    Ok(found)
}

/// Adds each file under `root` that was stored as it is, and has a record with credentials. It is withheld whole.
fn search_uncut(
    store: &Store,
    root: &Cid,
    inputs: &[StoredInput],
    found: &mut Findings,
    origin_of: &impl Fn(u64) -> Result<Origin>,
) -> Result<()> {
    let document = supplied_document(store, root)?.map(|(_, capture)| capture.payload);
    let (files, is_whole) = archives_under(store, document.as_ref().unwrap_or(root))?;
    found.is_whole &= is_whole;
    let copies_in =
        |input: &StoredInput| Vec::from_iter(input.originals.iter().copied().chain(input.document));
    let uncut =
        |file: &Cid, originals| StoredInput { streams: vec![*file], originals, ..StoredInput::default() };
    let supplied = files.iter().map(|file| uncut(file, inputs.iter().flat_map(copies_in).collect()));
    let packages =
        inputs.iter().flat_map(|input| input.packages.iter().map(|it| uncut(it, copies_in(input))));
    let files = Vec::from_iter(supplied.chain(packages));
    if files.is_empty() {
        return Ok(());
    }
    let mut reader = RecordReader::new(store);
    reader.is_uncut = true;
    let (inside, touched) = search_inputs(&mut reader, root, &files, true, origin_of)?;
    for file in files.iter().filter(|it| it.streams.iter().any(|stream| touched.contains(stream))) {
        for copy in file.streams.iter().chain(&file.originals) {
            found.blocks.extend(reader.leaves(copy)?);
        }
    }
    found.kinds.extend(inside.kinds);
    found.cookies.extend(inside.cookies);
    found.is_whole &= reader.is_whole;
    Ok(())
}

/// Returns what was found, and the streams and members that have it. Each secret in a URL that the pages reveal is
/// a login, so the records are then scanned again.
fn search_inputs(
    reader: &mut RecordReader,
    root: &Cid,
    inputs: &[StoredInput],
    has_pages: bool,
    origin_of: &impl Fn(u64) -> Result<Origin>,
) -> Result<(Findings, HashSet<Cid>)> {
    let scan = |reader: &mut RecordReader, found| {
        let mut search = Search { found, ..Search::default() };
        search.scan_all(reader, root, inputs, origin_of).map(|touched| (search, touched))
    };
    let (mut search, mut touched) = scan(reader, Findings::default())?;
    if has_pages && search.parameters.needs_pages() {
        let parameters = secret_parameters(reader, root, inputs, std::mem::take(&mut search.parameters))?;
        if !parameters.is_empty() {
            (search, touched) = scan(reader, Findings { parameters, ..Findings::default() })?;
        }
    }
    if has_pages && !search.tokens.tokens.is_empty() {
        search.trace_tokens(reader, root, inputs)?;
        let (tokens, verdict) = std::mem::take(&mut search.tokens).judge(origin_of)?;
        if !tokens.is_empty() {
            let parameters = std::mem::take(&mut search.found.parameters);
            (search, touched) = scan(reader, Findings { parameters, tokens, ..Findings::default() })?;
        }
        search.found.cookies.extend(verdict);
    }
    Ok((search.found, touched))
}

fn secret_parameters(
    reader: &mut RecordReader,
    root: &Cid,
    inputs: &[StoredInput],
    mut search: ParameterSearch,
) -> Result<SecretParameters> {
    for_each_record(reader, root, inputs, |reader, _, record| {
        let Some(head) = record.head.filter(RecordHead::is_capture) else { return Ok(()) };
        let http = head.http_fields();
        if has_type(&http, &["html"]) != Some(false) {
            search.note_page(&head.url, &decoded_start(reader, &record.payload, &http)?);
        }
        Ok(())
    })?;
    if search.needs_urls() {
        for_each_record(reader, root, inputs, |_, _, record| {
            record.head.iter().for_each(|head| search.note_url(&head.url));
            Ok(())
        })?;
    }
    Ok(search.finish())
}

/// The start of a payload, decoded; empty unless it may be text.
fn text_of(reader: &mut RecordReader, payload: &[Cid], http: &Fields) -> Result<Vec<u8>> {
    if has_type(http, &TEXT_TYPES) == Some(false) {
        Ok(Vec::new())
    } else {
        decoded_start(reader, payload, http)
    }
}

/// Calls `each` with every record with its stream. Captures that are kept without files are read one by one.
fn for_each_record(
    reader: &mut RecordReader,
    root: &Cid,
    inputs: &[StoredInput],
    mut each: impl FnMut(&mut RecordReader, &Cid, StoredRecord) -> Result<()>,
) -> Result<()> {
    for stream in inputs.iter().flat_map(|input| &input.streams) {
        reader.for_each_record(stream, |reader, record| each(reader, stream, record))?;
    }
    if inputs.is_empty() {
        let is_whole = for_each_capture(reader.store, root, |cid, capture| {
            let request = capture.request.as_ref().map(|request| (request.head, request.payload));
            let may_repeat_url =
                matches!(capture.status, Some(300..400)) || has_url_password(capture.url.as_bytes());
            let answer = (capture.head, may_repeat_url.then_some(capture.payload));
            for (head, payload) in request.into_iter().chain([answer]) {
                let payload = payload.map(|it| reader.leaves(&it)).transpose()?.unwrap_or_default();
                let head = reader.head(&head)?;
                each(reader, cid, StoredRecord { head, payload })?;
            }
            Ok(())
        })?;
        reader.is_whole &= is_whole;
    }
    Ok(())
}

#[derive(Default)]
struct Search {
    /// The head of each request with a body in which no password was recognised yet → the site that it went to, and
    /// that of the page which sent it.
    posts: HashMap<Cid, [Site; 2]>,
    found: Findings,
    tracker: CookieTracker,
    parameters: ParameterSearch,
    tokens: TokenSearch,
    /// While the records are those of our own crawler: their stream, and the User-Agent that it declared.
    own_crawler: Option<(Cid, Option<String>)>,
}

impl Search {
    /// Returns the streams and members in which anything was flagged.
    fn scan_all(
        &mut self,
        reader: &mut RecordReader,
        root: &Cid,
        inputs: &[StoredInput],
        origin_of: impl Fn(u64) -> Result<Origin>,
    ) -> Result<HashSet<Cid>> {
        let mut touched = HashSet::new();
        for_each_record(reader, root, inputs, |reader, stream, record| {
            touched.extend(self.scan_record(reader, stream, &record)?.then_some(*stream));
            Ok(())
        })?;
        if !self.posts.is_empty() {
            touched.extend(self.compare_posts_with_forms(reader, root, inputs)?);
        }
        let found = &mut self.found;
        for member in inputs.iter().flat_map(|input| &input.members) {
            let leaves = reader.leaves(member)?;
            touched.extend(found.flag_logged_url(reader, &leaves)?.then_some(*member));
        }
        found.cookies = std::mem::take(&mut self.tracker).judge(origin_of)?;
        if !found.blocks.is_empty() || !found.cookies.secret.is_empty() {
            for_each_record(reader, root, inputs, |reader, stream, record| {
                touched.extend(found.rescan_record(reader, &record)?.then_some(*stream));
                Ok(())
            })?;
        }
        Ok(touched)
    }

    /// Notes which requests had each token, and which responses.
    fn trace_tokens(&mut self, reader: &mut RecordReader, root: &Cid, inputs: &[StoredInput]) -> Result<()> {
        for_each_record(reader, root, inputs, |reader, _, record| {
            let Some(head) = record.head.filter(|it| it.kind == "request") else { return Ok(()) };
            let http = http_fields(&head);
            let is_flagged =
                record.payload.iter().chain([&head.cid]).any(|it| self.found.blocks.contains(it));
            let body = decoded_start(reader, &record.payload, &http)?;
            self.tokens.note_request(&head, &body, is_flagged, http.get("Cookie").is_some());
            Ok(())
        })?;
        for_each_record(reader, root, inputs, |reader, _, record| {
            let Some(head) = record.head.filter(|it| it.is_capture() && !is_note(it)) else { return Ok(()) };
            // A record such as `urn:text:URL` was made by the crawler.
            if !head.url.starts_with("urn:") && !self.found.has_secret_url(head.url.as_bytes()) {
                self.tokens.note_response(&head, &text_of(reader, &record.payload, &head.http_fields())?);
            }
            Ok(())
        })
    }

    /// Flags a record's own credentials and tracks its cookies. Returns whether anything was flagged.
    fn scan_record(
        &mut self,
        reader: &mut RecordReader,
        stream: &Cid,
        record: &StoredRecord,
    ) -> Result<bool> {
        let Some(head) = &record.head else {
            let is_request = |text: &[u8]| {
                memchr::memmem::find(&text.to_ascii_lowercase(), b"warc-type: request").is_some()
                    && repeats_credential(text)
            };
            return self.found.flag_if(reader, &record.payload, CredentialKind::Other, is_request);
        };
        let http = http_fields(head);
        self.parameters.note_head(head, &http);
        let is_own = head.kind == "request"
            && self.own_crawler.as_ref().is_some_and(|(own, agent)| {
                own == stream && (agent.is_none() || agent.as_deref() == http.get("User-Agent").as_deref())
            });
        self.tokens.note_url(head, &http, is_own);
        let mut has_url = head.fields.raw().any(|(_, value)| self.found.has_secret_url(value))
            || self.found.has_secret_url(head.url.as_bytes());
        let mut is_taken =
            is_note(head) && !is_extract(head) && self.found.flag_logged_url(reader, &record.payload)?;
        if !self.found.tokens.is_empty() && self.found.has_token(&text_of(reader, &record.payload, &http)?) {
            self.found.flag(&record.payload, CredentialKind::UrlPassword);
            is_taken = true;
        }
        has_url |= self.found.has_token(&head.http);
        if head.is_capture() {
            if self.found.has_secret_url(head.url.as_bytes()) {
                self.tracker.log_in(Site::of(&head.url));
            }
            has_url |= http.raw().any(|(name, value)| !is_policy(name) && self.found.has_secret_url(value));
            if has_url {
                let body = decoded_start(reader, &record.payload, &http)?;
                if self.found.has_secret_url(&body) || self.found.parameters.are_repeated(&head.url, &body) {
                    self.found.flag(&record.payload, CredentialKind::UrlPassword);
                }
            }
            self.tracker.response(head, &http);
        } else if head.kind == "request" {
            let has_own_url = has_url || self.found.has_secret_url(http.first_line().as_bytes());
            let mut others = http.raw().filter(|(name, _)| !name.eq_ignore_ascii_case(b"Cookie"));
            has_url = has_own_url || others.any(|(_, value)| self.found.has_secret_url(value));
            let has_header = http.raw().any(|(name, value)| is_secret_header(name, value));
            if has_header {
                self.found.flag(&[head.cid], CredentialKind::Header);
            }
            // Where no HTTP head was recognised, the headers are in the payload.
            let test = if head.http.is_empty() { repeats_credential } else { has_posted_secret };
            let has_body = !record.payload.is_empty();
            let is_login = has_body && !head.http.is_empty() && is_login_address(head.url.as_bytes());
            let has_posted = self.found.flag_if(reader, &record.payload, CredentialKind::Posted, |body| {
                (is_login && body.iter().any(u8::is_ascii_alphanumeric)) || test(body)
            })?;
            if has_posted || has_header || has_own_url {
                self.tracker.log_in(Site::of(&head.url));
            }
            if has_body && !has_posted {
                let page = http.get("Origin").or_else(|| http.get("Referer"));
                let sites = [Site::of(&head.url), Site::of(page.as_deref().unwrap_or(&head.url))];
                self.posts.insert(head.cid, sites);
            }
            self.tracker.request(head, Cookie::all_in(head, &http), is_own);
            is_taken |= has_header || has_posted;
        } else if head.kind == "warcinfo" {
            let text = record.payload.first().map(|cid| reader.bytes(cid)).transpose()?.flatten();
            let info = Fields::parse([b"\n", &text.unwrap_or_default()[..]].concat().into());
            let is_own = info.get("software").is_some_and(|it| it.starts_with("warchain/"));
            self.own_crawler = is_own.then(|| (*stream, info.get("http-header-user-agent").map(Into::into)));
            // Wget writes its command line here.
            is_taken |=
                self.found.flag_if(reader, &record.payload, CredentialKind::Other, is_given_credential)?;
        }
        if has_url {
            self.found.flag(&[head.cid], CredentialKind::UrlPassword);
        }
        Ok(is_taken || has_url)
    }

    /// Flags the posts that fill in a password field of one of the site's pages, and returns their streams.
    fn compare_posts_with_forms(
        &mut self,
        reader: &mut RecordReader,
        root: &Cid,
        inputs: &[StoredInput],
    ) -> Result<Vec<Cid>> {
        let sites = self.posts.values().flatten().copied();
        let mut fields =
            HashMap::<Site, HashSet<String>>::from_iter(sites.map(|site| (site, HashSet::new())));
        for_each_record(reader, root, inputs, |reader, _, record| {
            let Some(head) = record.head.filter(RecordHead::is_capture) else { return Ok(()) };
            let Some(names) = fields.get_mut(&Site::of(&head.url)) else { return Ok(()) };
            let http = head.http_fields();
            if http.get("Content-Type").is_none_or(|it| it.to_ascii_lowercase().contains("html")) {
                names.extend(password_inputs(&decoded_start(reader, &record.payload, &http)?));
            }
            Ok(())
        })?;
        let mut streams = Vec::new();
        if fields.values().all(HashSet::is_empty) {
            return Ok(streams);
        }
        for_each_record(reader, root, inputs, |reader, stream, StoredRecord { head, payload }| {
            let Some(sites) = head.and_then(|head| self.posts.get(&head.cid)) else { return Ok(()) };
            let forms =
                Vec::from_iter(sites.iter().filter_map(|site| fields.get(site)).filter(|it| !it.is_empty()));
            let is_login = |body: &[u8]| forms.iter().any(|names| fills_in(body, names));
            if !forms.is_empty() && self.found.flag_if(reader, &payload, CredentialKind::Posted, is_login)? {
                self.tracker.log_in(sites[0]);
                streams.push(*stream);
            }
            Ok(())
        })?;
        Ok(streams)
    }
}

/// The HTTP headers, also of a request that was recorded without its first line.
fn http_fields(head: &RecordHead) -> Fields {
    let http = head.http.trim_ascii_start();
    match http.split(u8::is_ascii_whitespace).next().is_some_and(|word| word.ends_with(b":")) {
        true => Fields::parse([b"\n", http].concat().into()),
        false => head.http_fields(),
    }
}

/// Whether a header tells browsers where to send reports. A key in such a URL is public.
fn is_policy(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    name.contains("policy") || name.contains("report")
}

/// Whether a record lists what is in a page, as those of a WAT file do.
fn is_extract(head: &RecordHead) -> bool {
    head.kind == "metadata" && head.fields.get("Content-Type").is_some_and(|it| it.contains("json"))
}

/// Whether a record is a crawler's log or metadata, and not a part of a site.
fn is_note(head: &RecordHead) -> bool {
    head.kind == "metadata" || ["metadata:", "urn:pageinfo:"].iter().any(|it| head.url.starts_with(it))
}

impl Findings {
    fn has_secret_url(&self, text: &[u8]) -> bool {
        has_url_password(text) || self.parameters.are_in(text) || self.has_token(text)
    }

    fn has_token(&self, text: &[u8]) -> bool {
        !self.tokens.keys_in(text).is_empty()
    }

    fn flag(&mut self, blocks: &[Cid], kind: CredentialKind) {
        self.blocks.extend(blocks);
        self.kinds.insert(kind);
    }

    /// Flags a log or an index that has a URL with a password, and returns whether it did.
    fn flag_logged_url(&mut self, reader: &mut RecordReader, leaves: &[Cid]) -> Result<bool> {
        let is_found = any_piece_matches(reader, leaves, |it| {
            logs_url_password(it) || self.parameters.are_in(it) || self.has_token(it)
        })? == Some(true);
        if is_found {
            self.flag(leaves, CredentialKind::Other);
        }
        Ok(is_found)
    }

    /// Flags `leaves` if `test` accepts any piece, or if they are too large to read. Returns whether it did.
    fn flag_if(
        &mut self,
        reader: &mut RecordReader,
        leaves: &[Cid],
        kind: CredentialKind,
        test: impl Fn(&[u8]) -> bool,
    ) -> Result<bool> {
        let is_found = !leaves.is_empty() && any_piece_matches(reader, leaves, test)? != Some(false);
        if is_found {
            self.flag(leaves, kind);
        }
        Ok(is_found)
    }

    /// The second pass: flags a head with a secret cookie, or a log that repeats a credential.
    fn rescan_record(&mut self, reader: &mut RecordReader, record: &StoredRecord) -> Result<bool> {
        let Some(head) = &record.head else { return Ok(false) };
        if is_note(head) {
            return Ok(self.flag_if(reader, &record.payload, CredentialKind::Other, repeats_credential)?
                || (is_extract(head) && self.flag_logged_url(reader, &record.payload)?));
        }
        let secret = &self.cookies.secret;
        let has_secret = !secret.is_empty()
            && Cookie::all_in(head, &http_fields(head)).iter().any(|it| secret.contains(&it.key));
        if has_secret {
            self.flag(&[head.cid], CredentialKind::Cookie);
        }
        Ok(has_secret)
    }

    fn add_copies(&mut self, reader: &mut RecordReader, input: &StoredInput) -> Result<()> {
        for original in &input.originals {
            reader.bytes(original)?;
            self.blocks.extend(reader.leaves(original)?);
        }
        // A member without credentials may be the same in another WACZ, which must stay whole.
        for member in &input.members {
            let leaves = reader.leaves(member)?;
            self.flag_if(reader, &leaves, CredentialKind::Other, repeats_credential)?;
        }
        Ok(())
    }

    /// A capture's node has its URL, and that of a revisit's original.
    fn flag_node(&mut self, cid: &Cid, capture: &Capture) {
        let original = capture.refers_to.as_ref().and_then(|it| it.url.as_ref());
        if original.into_iter().chain([&capture.url]).any(|url| self.has_secret_url(url.as_bytes())) {
            self.blocks.insert(*cid);
            self.hosts.extend(host_in(&key_of(&capture.url)).map(str::to_owned));
        }
    }
}
