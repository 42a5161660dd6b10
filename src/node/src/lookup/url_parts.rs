//! What a URL says of its page: the words and ids that tell it from the site's other pages.

use percent_encoding::percent_decode_str;
use url::Url;

const INDEX_PAGES: [&str; 8] = ["index", "default", "home", "homepage", "main", "start", "amp", "print"];
const SITE_PREFIXES: [&str; 4] = ["www", "m", "mobile", "amp"];
/// Parameters that describe the visit, and not the page.
const TRACKING_PREFIXES: [&str; 3] = ["utm_", "fbclid", "gclid"];
const VISIT_PARAMETERS: [&str; 7] = ["ref", "source", "src", "from", "lang", "hl", "amp"];
/// Parameters that name a page, beside those that end in `id`.
const NAMING_PARAMETERS: [&str; 8] = ["p", "v", "page", "title", "name", "slug", "story", "article"];
/// The most segments, words and parameters that are read, since all pairs are compared.
const MAX_PARTS: usize = 32;

#[derive(Default)]
pub(crate) struct UrlParts {
    /// The host's labels, without a first `www` or the like.
    pub site: Vec<String>,
    /// The segments, without extensions or a last `index`.
    pub path: Vec<Words>,
    pub query: Vec<Parameter>,
    /// Whether the path is the root, or that of a language such as `/en/` or `/en-gb/`.
    pub is_top: bool,
}

#[derive(PartialEq)]
pub(crate) struct Parameter {
    key: String,
    pub value: Words,
}

/// A segment or a value, as its words in lower case. Names that differ only in word breaks are equal.
pub(crate) struct Words {
    pub words: Vec<String>,
    joined: String,
}

impl UrlParts {
    pub fn of(url: &str) -> Self {
        let Ok(url) = Url::parse(url) else { return Self::default() };
        let mut site = Vec::from_iter(url.host_str().unwrap_or_default().split('.').map(str::to_owned));
        if site.len() > 2 && SITE_PREFIXES.contains(&&*site[0]) {
            site.remove(0);
        }
        let names = url.path().split('/').map(Words::of_segment).filter(|it| !it.words.is_empty());
        let mut path = Vec::from_iter(names.take(MAX_PARTS));
        path.pop_if(|last| INDEX_PAGES.iter().any(|it| last.is(it)));
        let is_of_page = |key: &str| {
            !VISIT_PARAMETERS.contains(&key) && !TRACKING_PREFIXES.iter().any(|it| key.starts_with(it))
        };
        let query = url
            .query_pairs()
            .map(|(key, value)| Parameter { key: key.to_lowercase(), value: Words::of(&value) });
        let query = query.filter(|it| is_of_page(&it.key)).take(MAX_PARTS).collect();
        let is_top = path.len() <= 1 && path.iter().all(Words::is_language);
        Self { site, path, query, is_top }
    }

    pub fn names(&self, word: &str) -> bool {
        self.site.first().is_some_and(|it| it == word) || self.path.iter().any(|segment| segment.is(word))
    }

    /// Whether a segment has all of `name`.
    pub fn has_in_path(&self, name: &Words) -> bool {
        self.path.iter().any(|segment| segment.contains(name))
    }

    /// Whether `name` is the whole value of a parameter that names the page. Others, such as `next`,
    /// only say where the visitor came from.
    pub fn has_in_query(&self, name: &Words) -> bool {
        self.query.iter().any(|it| it.names_page() && it.value == *name)
    }
}

impl Parameter {
    pub fn names_page(&self) -> bool {
        self.key.ends_with("id") || NAMING_PARAMETERS.contains(&&*self.key)
    }
}

impl Words {
    pub fn of(text: &str) -> Self {
        let words = text.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        let words = Vec::from_iter(words.take(MAX_PARTS).map(str::to_lowercase));
        Self { joined: words.concat(), words }
    }

    fn of_segment(segment: &str) -> Self {
        let stem = segment.split(';').next().unwrap_or_default();
        let is_extension = |end: &str| end.len() <= 5 && end.starts_with(|it: char| it.is_ascii_alphabetic());
        let stem = stem.rsplit_once('.').filter(|(_, end)| is_extension(end)).map_or(stem, |it| it.0);
        Self::of(&percent_decode_str(stem).decode_utf8_lossy())
    }

    fn is(&self, word: &str) -> bool {
        self.joined == word
    }

    fn is_language(&self) -> bool {
        self.words.len() <= 2
            && self.words.iter().all(|it| it.len() == 2 && it.bytes().all(|it| it.is_ascii_alphabetic()))
    }

    fn contains(&self, other: &Self) -> bool {
        !other.words.is_empty()
            && (self == other || self.words.windows(other.words.len()).any(|it| it == other.words))
    }

    pub fn is_number(&self) -> bool {
        self.words.len() == 1 && self.joined.bytes().all(|it| it.is_ascii_digit())
    }

    pub fn is_year(&self) -> bool {
        self.joined.parse().is_ok_and(|year: u16| (1990..2100).contains(&year))
    }

    /// The longest word that is a long number or a code, and so is unlikely to be another page's too.
    pub fn id(&self) -> Option<Self> {
        let is_date = |word: &str| word.len() == 8 && word.starts_with("20");
        let is_id = |word: &&String| {
            word.len() >= 5 && word.bytes().filter(u8::is_ascii_digit).count() >= 2 && !is_date(word)
        };
        self.words.iter().filter(is_id).max_by_key(|word| word.len()).map(|word| Self::of(word))
    }

    /// Its words, without numbers and very short ones.
    pub fn long_words(&self) -> impl Iterator<Item = &String> {
        self.words.iter().filter(|word| word.len() >= 3 && !word.bytes().all(|it| it.is_ascii_digit()))
    }

    /// Whether it looks like a headline.
    pub fn is_slug(&self) -> bool {
        self.long_words().count() >= 3
    }

    /// Whether it identifies a page, wherever in an address it is.
    pub fn is_distinct(&self) -> bool {
        self.is_slug()
            || self.id().is_some()
            || (self.is_number() && self.joined.len() >= 3 && !self.is_year())
    }
}

impl PartialEq for Words {
    fn eq(&self, other: &Self) -> bool {
        self.joined == other.joined
    }
}
