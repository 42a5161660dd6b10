//! The name under which a capture is saved. All that goes into it was written by the archived site.

use percent_encoding::percent_decode_str;
use url::Url;

/// File systems allow 255 bytes, and a browser adds to a name that is taken.
const MAX_STEM_BYTES: usize = 150;
const MAX_EXTENSION_BYTES: usize = 8;

/// Media types, and the extensions that fit them. The first is added to a name that has none of them.
const EXTENSIONS: &[(&str, &str)] = &[
    ("application/atom+xml", "atom xml"),
    ("application/epub+zip", "epub"),
    ("application/gzip application/x-gzip", "gz tgz"),
    ("application/javascript application/x-javascript text/javascript", "js mjs"),
    ("application/json", "json geojson map"),
    ("application/msword", "doc"),
    ("application/pdf", "pdf"),
    ("application/rss+xml", "rss xml"),
    ("application/rtf text/rtf", "rtf"),
    ("application/vnd.ms-excel", "xls csv"),
    ("application/vnd.ms-powerpoint", "ppt pps"),
    ("application/vnd.oasis.opendocument.presentation", "odp"),
    ("application/vnd.oasis.opendocument.spreadsheet", "ods"),
    ("application/vnd.oasis.opendocument.text", "odt"),
    ("application/vnd.openxmlformats-officedocument.presentationml.presentation", "pptx"),
    ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"),
    ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", "docx"),
    ("application/wasm", "wasm"),
    ("application/x-7z-compressed", "7z"),
    ("application/x-bzip2", "bz2"),
    ("application/x-shockwave-flash", "swf"),
    ("application/x-tar", "tar gz tgz"),
    ("application/xhtml+xml", "xhtml"),
    ("application/xml text/xml", "xml atom rdf rss xsd xsl"),
    ("application/zip application/x-zip-compressed", "zip docx epub odt wacz xlsx"),
    ("audio/mp4", "m4a"),
    ("audio/mpeg", "mp3"),
    ("audio/ogg", "ogg oga opus"),
    ("audio/wav audio/x-wav", "wav"),
    ("font/otf", "otf"),
    ("font/ttf", "ttf"),
    ("font/woff application/font-woff", "woff"),
    ("font/woff2", "woff2"),
    ("image/avif", "avif"),
    ("image/bmp", "bmp"),
    ("image/gif", "gif"),
    ("image/jpeg image/jpg image/pjpeg", "jpg jpeg"),
    ("image/png", "png"),
    ("image/svg+xml", "svg"),
    ("image/tiff", "tif tiff"),
    ("image/vnd.microsoft.icon image/x-icon", "ico"),
    ("image/webp", "webp"),
    ("text/calendar", "ics"),
    ("text/css", "css"),
    ("text/csv application/csv", "csv"),
    ("text/html", "html htm"),
    ("text/markdown", "md"),
    ("text/plain", "txt csv json log md tsv"),
    ("text/tab-separated-values", "tsv"),
    ("text/vcard text/x-vcard", "vcf"),
    ("text/vtt", "vtt"),
    ("video/mp4", "mp4 m4v"),
    ("video/mpeg", "mpg mpeg"),
    ("video/ogg", "ogv"),
    ("video/quicktime", "mov"),
    ("video/webm", "webm"),
];
/// These name the program that made an answer, and not the answer.
const PROGRAMS: [&str; 8] = ["ashx", "asp", "aspx", "cfm", "cgi", "do", "jsp", "php"];

pub(crate) struct CaptureName<'a> {
    pub url: &'a str,
    pub media_type: Option<&'a str>,
    /// Only a page has one.
    pub title: Option<&'a str>,
    /// The archived Content-Disposition.
    pub disposition: Option<&'a str>,
}

impl CaptureName<'_> {
    pub fn of_body(&self) -> String {
        let (stem, own) = self.parts();
        let own = own.filter(|it| !PROGRAMS.contains(&it.to_ascii_lowercase().as_str()));
        let fitting = self.fitting_extensions();
        let extension = match (own.as_deref(), fitting.split(' ').next().filter(|it| !it.is_empty())) {
            (Some(own), _) if fitting.split(' ').any(|it| it.eq_ignore_ascii_case(own)) => own,
            // What looked like an extension may be a part of the name, as in `release-3.x`.
            (Some(own), Some(usual)) => return format!("{stem}.{own}.{usual}"),
            (own, usual) => own.or(usual).unwrap_or("bin"),
        };
        format!("{stem}.{extension}")
    }

    /// The name for something that is made from the capture, such as its text.
    pub fn with_extension(&self, extension: &str) -> String {
        format!("{}.{extension}", self.parts().0)
    }

    /// The stem, and the extension that the site gave it.
    fn parts(&self) -> (String, Option<String>) {
        let url = Url::parse(self.url).ok();
        let segment = url.as_ref().and_then(|it| it.path_segments()?.rfind(|it| !it.is_empty()));
        let file = |name: &str| {
            let is_extension = |it: &str| {
                it.len() <= MAX_EXTENSION_BYTES
                    && it.bytes().all(|byte| byte.is_ascii_alphanumeric())
                    && it.bytes().any(|byte| byte.is_ascii_alphabetic())
            };
            match name.rsplit_once('.').filter(|(_, extension)| is_extension(extension)) {
                Some((stem, extension)) => Some((safe_stem(stem)?, Some(extension.to_owned()))),
                None => Some((safe_stem(name)?, None)),
            }
        };
        (self.disposition.and_then(declared_name).and_then(|name| file(&name)))
            .or_else(|| Some((safe_stem(self.title?)?, None)))
            .or_else(|| file(&percent_decode_str(segment?).decode_utf8_lossy()))
            .or_else(|| Some((safe_stem(url.as_ref()?.host_str()?)?, None)))
            .unwrap_or_else(|| ("capture".into(), None))
    }

    /// Empty for a type that says nothing of the format, or is not known.
    fn fitting_extensions(&self) -> &'static str {
        let media_type = self.media_type.unwrap_or_default();
        match EXTENSIONS.iter().find(|(types, _)| types.split(' ').any(|it| it == media_type)) {
            Some((_, extensions)) => extensions,
            None if self.title.is_some() => "html htm",
            None if media_type.ends_with("+json") => "json geojson jsonld webmanifest",
            None if media_type.ends_with("+xml") => "xml gpx kml rdf xsl xslt",
            None => "",
        }
    }
}

/// The file name in a Content-Disposition (RFC 6266), without its folders.
fn declared_name(disposition: &str) -> Option<String> {
    let value = |name: &str| {
        let rest = disposition[disposition.to_ascii_lowercase().find(name)? + name.len()..].trim_start();
        rest.strip_prefix('"').map_or_else(|| rest.split(';').next(), |quoted| quoted.split('"').next())
    };
    let encoded = value("filename*=").and_then(|it| it.splitn(3, '\'').nth(2));
    let name = encoded.and_then(|it| percent_decode_str(it).decode_utf8().ok());
    Some(name.as_deref().or(value("filename="))?.rsplit(['/', '\\']).next()?.trim().to_owned())
}

/// `text` as any file system takes it, with nothing in it that hides or reorders the extension.
fn safe_stem(text: &str) -> Option<String> {
    let is_gap = |c: char| {
        c.is_whitespace()
            || c.is_control()
            || "\"*/:<>?\\|".contains(c)
            || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' | '\u{fffd}')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
    };
    let words = Vec::from_iter(text.split(is_gap).filter(|word| !word.is_empty())).join(" ");
    let words = words.trim_start_matches(['.', ' ', '-', '~']);
    let end = (0..=MAX_STEM_BYTES).rfind(|at| words.is_char_boundary(*at))?;
    let stem = words[..end].trim_end_matches(['.', ' ']);
    // Windows takes these for devices, whatever follows the dot.
    let first = stem.split('.').next()?.to_ascii_lowercase();
    let is_device = matches!(
        first.as_bytes(),
        b"aux" | b"con" | b"nul" | b"prn" | [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']
    );
    (!stem.is_empty()).then(|| format!("{}{stem}", if is_device { "_" } else { "" }))
}
