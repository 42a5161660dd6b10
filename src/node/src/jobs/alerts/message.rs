//! The words of an alert.

use serde_json::{Value, json};
use warchain_changes::{Change, Difference, Segment};
use warchain_common::text::{counted, excerpt};
use warchain_common::{Error, Result};
use warchain_store::Cid;

use crate::context::Context;
use crate::jobs::alert_queue::{Alert, FailingPage, Subject};
use crate::jobs::feed::{FeedEntry, feed_entry};
use crate::reading::changes::diff;
use crate::reading::replay::refusal_of_url;
use crate::reading::verify::commands::prove;

/// Slack splits a message at about 4,000 characters, which would break its code block.
const MAX_QUOTED_CHARS: usize = 2800;
const MAX_SEGMENT_CHARS: usize = 600;
const MAX_NAMED_PAGES: usize = 10;

/// An alert, ready to be sent.
pub(super) struct Message {
    /// Has nothing that a site wrote.
    pub headline: String,
    /// The page's address, and the words that changed.
    pub quoted: Vec<String>,
    /// The page that it is about, if that is one.
    pub page: Option<String>,
    pub link: String,
    /// For programs.
    pub fields: Value,
}

/// Why an alert stays in the queue.
pub(super) enum NotSent {
    /// The next one would fail too.
    Unavailable(String),
    /// The fault may be this one's, so it must not hold up the others.
    Rejected(String),
}

/// `None` if all that it is about is withheld or gone. `base` is the URL of the web interface.
pub(super) fn compose(context: &Context, alert: &Alert, base: &str) -> Result<Option<Message>> {
    match &alert.subject {
        Subject::Change(id) => {
            let change = feed_entry(&context.folder, &context.reading()?, id)?;
            change.map(|change| about_change(context, change, base)).transpose()
        }
        Subject::Failing(pages) => {
            let is_shown = |page: &&FailingPage| matches!(refusal_of_url(context, &page.url), Ok(None));
            let pages = Vec::from_iter(pages.iter().filter(is_shown));
            Ok((!pages.is_empty()).then(|| about_failures(&alert.id, &pages, base)))
        }
    }
}

fn about_change(context: &Context, change: FeedEntry, base: &str) -> Result<Message> {
    let link = format!("{base}/diff?before={}&after={}", change.before, change.after);
    let difference = Error::if_available(diff(context, &change.before, &change.after))?;
    let passages =
        difference.map(|Difference { article, other, .. }| if article.is_empty() { other } else { article });
    let passages = passages.unwrap_or_default();
    let words = |kind| {
        let segments = passages.iter().flatten().filter(|it| it.change == kind);
        within_limit(segments.map(|it| shortened(it.text.trim())))
    };
    let mut fields = json!(change);
    (fields["removed"], fields["added"]) = (words(Change::Removed).into(), words(Change::Added).into());
    (fields["event"], fields["diff"]) = ("change".into(), link.clone().into());
    let lines = passages.iter().flat_map(|passage| {
        [String::new(), side_of(passage, "- ", Change::Added), side_of(passage, "+ ", Change::Removed)]
    });
    let headline = format!(
        "A watched page has changed ({}): {}, between {} and {}.",
        change.verdict,
        change.summary().trim_end_matches('.'),
        change.before_time.whole_seconds(),
        change.after_time.whole_seconds()
    );
    let quoted = within_limit([shortened(&change.url)].into_iter().chain(lines));
    Ok(Message { headline, quoted, page: Some(change.url), link, fields })
}

/// Adds both proofs to the fields of a change. It fails until both captures are committed.
pub(super) fn add_proofs(context: &Context, fields: &mut Value) -> Result<()> {
    for side in ["before", "after"] {
        let Some(Ok(capture)) = fields[side].as_str().map(str::parse::<Cid>) else { continue };
        fields[format!("{side}_proof")] =
            data_encoding::BASE64.encode(&prove(context, &capture)?.to_bytes()?).into();
    }
    Ok(())
}

/// A passage as it was or as it is, on one line, with the changed words in brackets.
fn side_of(passage: &[Segment], start: &str, left_out: Change) -> String {
    let shown = passage.iter().filter(|it| it.change != left_out).map(|it| match it.change {
        Change::Same => it.text.clone(),
        _ => format!("[{}]{}", shortened(it.text.trim()), &it.text[it.text.trim_end().len()..]),
    });
    format!("{start}{}", Vec::from_iter(String::from_iter(shown).split_whitespace()).join(" "))
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_SEGMENT_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn within_limit(lines: impl Iterator<Item = String>) -> Vec<String> {
    let (mut kept, mut room) = (Vec::new(), MAX_QUOTED_CHARS);
    for line in lines {
        let length = line.chars().count() + 1;
        if length > room {
            kept.push(String::from_iter(line.chars().take(room).chain(['…'])));
            break;
        }
        room -= length;
        kept.push(line);
    }
    kept
}

fn about_failures(id: &str, pages: &[&FailingPage], base: &str) -> Message {
    let describe = |page: &&FailingPage| {
        format!("{}\n  since {}: {}", excerpt(&page.url), page.since.whole_seconds(), excerpt(&page.cause))
    };
    let more = pages.len().checked_sub(MAX_NAMED_PAGES + 1).map(|it| format!("and {} more", it + 1));
    Message {
        headline: format!(
            "{} cannot be fetched, so changes go unnoticed.",
            counted(pages.len() as u64, "watched page")
        ),
        quoted: within_limit(pages.iter().take(MAX_NAMED_PAGES).map(describe).chain(more)),
        page: (pages.len() == 1).then(|| pages[0].url.clone()),
        link: format!("{base}/watches"),
        fields: json!({"id": id, "event": "failing", "pages": pages}),
    }
}

impl Message {
    /// For Slack and Mattermost. Both show a code block as it is, but Slack reads `<…>` and `&…;` even there, and
    /// Mattermost would show their escapes. So those few characters become ones that look like them.
    pub fn chat_text(&self) -> String {
        let plain = self.quoted.join("\n").replace('`', "ˋ").replace('<', "‹").replace('>', "›");
        let plain = ["amp;", "lt;", "gt;"]
            .iter()
            .fold(plain, |text, name| text.replace(&format!("&{name}"), &format!("＆{name}")));
        format!("{}\n```\n{plain}\n```\n{}", self.headline, self.link)
    }

    pub fn plain_text(&self) -> String {
        format!("{}\n\n{}\n\n{}\n", self.headline, self.quoted.join("\n"), self.link)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pages_words_cannot_leave_their_code_block_or_call_a_channel() {
        let quoted = vec!["``` <!channel> &lt;@U1&gt; Q&A".to_owned()];
        let (headline, link) = ("Edited.".to_owned(), "http://archive.example/diff".to_owned());
        assert_eq!(
            Message { headline, quoted, page: None, link, fields: Value::Null }.chat_text(),
            "Edited.\n```\nˋˋˋ ‹!channel› ＆lt;@U1＆gt; Q&A\n```\nhttp://archive.example/diff"
        );
    }

    #[test]
    fn a_long_change_fits_one_chat_message() {
        let lines = within_limit(std::iter::repeat_n("é".repeat(500), 50));
        assert_eq!(lines.join("\n").chars().count(), MAX_QUOTED_CHARS + 1);
        assert!(lines.last().unwrap().ends_with('…'));
    }
}
