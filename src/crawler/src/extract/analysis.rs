//! Analyses a response: its decoded body, its outlinks, and the hashes that detect duplicates and changes.

use std::io::Read;

use url::Url;
use warchain_common::{Digest, Error, Result};
use warchain_formats::article;
use warchain_formats::language::{language_tag, primary};
use warchain_formats::warc::body::{self, Body, DecodedBody};

use super::outlinks::{Outlinks, TextHashes};
use super::sessions::{SessionCandidate, SessionSample};
use super::{sitemaps, traps};
use crate::link::{Link, ReferrerPolicy, Role};
use crate::robots::user_agent::RobotNames;
use crate::{FetchResponse, Job, SkipReason};

/// How much of a body is searched for links.
const MAX_PAGE_BYTES: usize = 16 << 20;
/// The limit of the sitemap protocol.
const MAX_SITEMAP_BYTES: usize = 50 << 20;
/// A page with this many links and no article is an index page. Its changes count as edits only if it is a seed.
const LINKS_OF_AN_INDEX: usize = 10;

pub(crate) struct Analysis {
    pub body: Body,
    /// The start of the decoded body.
    pub start: Vec<u8>,
    /// Why an encoding was left in place, as with a compression bomb.
    pub warning: Option<String>,
    pub links: Outlinks,
    /// Why only its embedded resources are followed.
    pub unfollowed: Option<SkipReason>,
    /// How many bytes were searched for links, if the body is longer.
    pub searched_bytes: Option<usize>,
    pub is_script: bool,
    pub location: Option<Url>,
    pub language: Option<String>,
    /// Present only for HTML.
    pub fingerprints: Option<TextHashes>,
    /// Equal for pages that differ only in the fresh id with which each links to itself.
    pub copy_fingerprint: Option<u64>,
    /// Present only if the URL may have a session id.
    pub sample: Option<SessionSample>,
    /// Changes when the article, the status or the redirect does. It is 0 unless the job watches.
    pub fingerprint: u64,
    pub is_index: bool,
}

impl Analysis {
    pub fn of(response: &FetchResponse, url: &Url, role: Role, link: &Link, job: &Job) -> Result<Self> {
        let keep = if role.is_sitemap() { MAX_SITEMAP_BYTES } else { MAX_PAGE_BYTES };
        let DecodedBody { body, start, warning } = decode(response, keep).map_err(Error::from_stream)?;
        let content_type = response.media_type.as_deref().unwrap_or_default().to_ascii_lowercase();
        let (media_type, parameters) = content_type.split_once(';').unwrap_or((&content_type, ""));
        let charset =
            parameters.split(';').find_map(|it| Some(it.trim().strip_prefix("charset=")?.trim_matches('"')));
        let (media_type, status) =
            (Some(media_type.trim()).filter(|it| !it.is_empty()), response.status().unwrap_or(200));
        let prefix = || article::decode(&start[..start.len().min(1024)], charset);
        let is_mislabelled =
            role.is_sitemap() && sitemaps::read(prefix().trim_start(), &mut Outlinks::new(url, None));
        let (is_html, is_served) =
            (article::is_html(media_type, &start) && !is_mislabelled, (200..300).contains(&status));

        let mut links =
            Outlinks::new(url, is_html.then(|| article::declared_encoding(&start, charset)).flatten());
        let target = response.header("Location").filter(|_| matches!(status, 301..=303 | 307 | 308));
        let location = target.as_ref().and_then(|it| Outlinks::new(url, None).resolve(it));
        // A target that cannot be fetched is reported like any unsupported link.
        target.iter().filter(|_| location.is_none()).for_each(|it| links.add(it, Role::Page));
        let (fields, names) =
            (response.head.as_ref().map(|(_, http)| &http.fields), RobotNames::of(&job.user_agent));
        let mut is_forbidden =
            fields.is_some_and(|it| it.all("X-Robots-Tag").any(|line| names.may_not_follow(&line)));
        let is_script =
            !is_html && media_type.is_some_and(|it| it.ends_with("javascript") || it.ends_with("ecmascript"));
        let is_searched =
            is_html || is_script || media_type.is_some_and(|it| it == "text/css" || it.ends_with("xml"));
        let searched_bytes = (is_searched && start.len() >= keep && body.size > keep as u64).then_some(keep);
        let inherited = (role == Role::Embed && !is_html).then(|| link.referrer.policy.inherited());
        links.policy = fields.and_then(ReferrerPolicy::of_header).or(inherited).unwrap_or_default();
        let (mut fingerprints, mut is_index) = (None, !response.links.is_empty());
        let mut html = None;
        response.links.iter().for_each(|link| links.add(link, Role::Page));
        response.header("Refresh").iter().for_each(|value| links.read_refresh(value));
        if is_html && location.is_none() && (is_served || role == Role::Page) {
            let page_text = links.read_html(html.insert(article::decode(&start, charset)), &names);
            is_forbidden |= page_text.forbids_following;
            fingerprints = Some(page_text.fingerprints());
        } else if is_served && is_script {
            links.import_map = link.import_map.clone();
            links.read_script(&article::decode_plain(&start, charset));
        } else if is_served && media_type == Some("image/svg+xml") {
            links.read_svg(&article::decode(&start, charset), &names);
        } else if is_served {
            is_index |= read_other(&start, media_type, charset, role, &mut links);
        }
        // Every URL can give an error page, so following their relative links would never end.
        let unfollowed = (!is_served)
            .then_some(SkipReason::ErrorPage)
            .or((is_forbidden && !job.ignore_robots).then_some(SkipReason::Nofollow));
        let whole = html.as_deref().filter(|_| searched_bytes.is_none());
        let copy_fingerprint =
            whole.and_then(|html| traps::fingerprint_without_new_id(url, html, &links.found));
        let sample = SessionCandidate::of(url).map(|candidate| match (fingerprints, whole) {
            (Some(hashes), _) if candidate.has_framework_name => {
                let page = article::extract(&start, charset);
                SessionSample::plain(if page.found { Digest(page.hash()).short_key() } else { hashes.words })
            }
            (_, Some(html)) => SessionSample::of_page(url, html, &links.found),
            (_, None) => SessionSample::plain(body.sha256.short_key()),
        });
        drop(html);

        let mut fingerprint = 0;
        if job.watch {
            let page = (is_html && is_served).then(|| article::extract(&start, charset));
            let pages = links.found.iter().filter(|it| it.role == Role::Page).count();
            is_index |= page.as_ref().is_some_and(|page| !page.found && pages >= LINKS_OF_AN_INDEX);
            let content = is_served.then(|| page.map_or(body.sha256, |page| Digest(page.hash())));
            let summary = format!("{status} {content:?} {:?}", location.as_ref().map(Url::as_str));
            fingerprint = Digest::of(summary.as_bytes()).short_key();
        }
        let declared = is_html.then(|| article::declared_language(&start[..start.len().min(4096)])).flatten();
        let language =
            declared.or_else(|| response.header("Content-Language")).filter(|_| is_html && is_served);
        let language = language.and_then(|it| language_tag(&it)).map(|it| primary(&it).to_owned());
        Ok(Self {
            body,
            start,
            warning,
            links,
            unfollowed,
            searched_bytes,
            is_script,
            location,
            language,
            fingerprints,
            copy_fingerprint,
            sample,
            fingerprint,
            is_index,
        })
    }
}

fn decode(response: &FetchResponse, keep: usize) -> std::io::Result<DecodedBody> {
    let FetchResponse { head, payload, truncation, .. } = response;
    let decoded = head.as_ref().map(|(_, http)| body::decode(payload, http, truncation.is_some(), keep));
    let plain = || {
        let body = Body { sha256: response.payload_digest, size: payload.len(), encodings: Vec::new() };
        Ok(DecodedBody { body, start: payload.read_at(0, keep)?.into(), warning: None })
    };
    decoded.transpose()?.flatten().map_or_else(plain, Ok)
}

/// Extracts the links of CSS, sitemaps and feeds. Returns whether it is a sitemap or feed with links.
fn read_other(
    start: &[u8],
    media_type: Option<&str>,
    charset: Option<&str>,
    role: Role,
    links: &mut Outlinks,
) -> bool {
    let (is_named_sitemap, mut unpacked) = (role.is_sitemap(), Vec::new());
    if is_named_sitemap && start.starts_with(&[0x1f, 0x8b]) {
        // What came before any damage is kept, and its links count.
        _ = flate2::read::GzDecoder::new(start).take(MAX_SITEMAP_BYTES as u64).read_to_end(&mut unpacked);
    }
    let start = if unpacked.is_empty() { start } else { &unpacked };
    if media_type == Some("text/css") {
        links.read_css(&article::decode_plain(start, charset));
    } else if is_named_sitemap || media_type.is_some_and(|it| it.ends_with("xml")) {
        let text = article::decode(start, charset);
        if !sitemaps::read(text.trim_start(), links) && is_named_sitemap {
            let urls = text.lines().filter(|line| line.trim_start().starts_with("http"));
            urls.for_each(|url| links.add(url, Role::Page));
        }
        return !links.found.is_empty();
    }
    false
}
