//! A capture's recorded request, for telling variants apart without exposing credentials.

use warchain_common::Result;
use warchain_formats::archive::Capture;
use warchain_formats::language::language_tag;
use warchain_formats::warc::Fields;
use warchain_repository::access::{has_url_password, is_secret_header, is_session_name};

use crate::View;

/// As long as `pt-BR`.
const LONGEST_SHOWN_BYTES: usize = 5;

pub(crate) struct RecordedRequest {
    pub fields: Fields,
    /// Whether the record is withheld from this reader, who must then not see its values.
    pub is_withheld: bool,
}

impl View<'_> {
    /// How many of a capture's heads, and of its request's body, are withheld for their credentials.
    pub fn parts_with_credentials(&self, capture: &Capture) -> Result<usize> {
        let sent = capture.request.iter().flat_map(|request| [Some(request.head), request.payload]).flatten();
        let mut count = 0;
        for part in sent.chain([capture.head]) {
            count +=
                usize::from(self.catalog.store.refusal(&part)?.is_some_and(|it| it.is_for_credentials()));
        }
        Ok(count)
    }

    /// If the request is withheld for its credentials, returns its other headers.
    pub(crate) fn request_of(&self, capture: &Capture) -> Result<Option<RecordedRequest>> {
        match capture.request_fields(&self.blocks) {
            Err(error) if error.is_for_credentials() => {}
            fields => return Ok(fields?.map(|fields| RecordedRequest { fields, is_withheld: false })),
        }
        match capture.request_fields(&self.catalog.store.unfiltered()) {
            Err(error) if error.is_for_credentials() => Ok(None),
            fields => {
                Ok(fields?.map(|it| RecordedRequest { fields: without_credentials(&it), is_withheld: true }))
            }
        }
    }
}

/// Whether a cookie's value only names a language.
pub(crate) fn is_language(value: &str) -> bool {
    value.len() <= LONGEST_SHOWN_BYTES && language_tag(value).is_some()
}

fn without_credentials(fields: &Fields) -> Fields {
    let mut head = b"\n".to_vec();
    for (name, value) in fields.raw().filter(|(name, _)| !name.eq_ignore_ascii_case(b"Cookie")) {
        if !is_secret_header(name, value) && !has_url_password(value) {
            head.extend([name, b":", value, b"\n"].concat());
        }
    }
    for line in fields.all("Cookie") {
        let pairs = line.split(';').filter_map(|pair| pair.split_once('='));
        for (name, value) in pairs.filter(|(name, value)| !is_session_name(name) || is_language(value)) {
            head.extend(format!("Cookie:{name}={value}\n").bytes());
        }
    }
    Fields::parse(head.into())
}
