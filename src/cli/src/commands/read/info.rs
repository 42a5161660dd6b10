use warchain_node::maintenance::inventory::{CaptureInfo, Info, InfoKind, RecordPlace, info};

use crate::arguments::ReadOptions;
use crate::output::text::crawler_label;
use crate::prelude::*;

/// Tell all that is known of a capture, file, crawl or collection
///
/// For a capture, that is the WARC that it came in and its offset there, its headers, the server's address, its
/// collections, and every commit on every chain.
#[derive(Parser)]
#[command(after_help = examples(&["warchain info CID", "warchain info https://example.org/ --at 2024"]))]
pub(crate) struct Arguments {
    /// A CID, a collection's name, or a URL
    #[arg(value_name = "CID|URL")]
    cid: String,
    #[command(flatten)]
    read: ReadOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let (context, cid) = self.read.resolve_here(invocation.context()?, "info", &self.cid)?;
        output.report(&info(&context, &cid)?)
    }
}

impl Report for Info {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "cid", self.cid)?;
        field(
            out,
            "kind",
            self.node_type.clone().unwrap_or_else(|| format!("{:?}", self.kind).to_lowercase()),
        )?;
        match &self.collection {
            Some(collection) => collection.describe(out)?,
            None => {
                self.capture.iter().try_for_each(|capture| describe_capture(capture, out))?;
                fields(out, "captures", self.captures.map(HumanCount))?;
                fields(out, "size", self.bytes.map(DecimalBytes))?;
                self.files.iter().try_for_each(|place| describe_place(place, out))?;
                fields(out, "crawl", self.crawls.iter().filter(|_| self.kind != InfoKind::Crawl))?;
            }
        }
        fields(out, "collection", &self.collections)?;
        if self.held_for_undo && !self.pinned {
            field(out, "kept", "only so that its removal from a collection can be undone")?;
        }
        for it in &self.commits {
            let (time, crawler) =
                (it.committed_at.whole_seconds(), crawler_label(&it.crawler, &it.crawler_name));
            let other = if it.trusted { "" } else { ", which is not this repository's" };
            field(
                out,
                "committed",
                format_args!("{time} by {crawler}, at height {} of {}{other}", it.height, it.chain),
            )?;
        }
        let Some(capture) = &self.capture else { return Ok(()) };
        let lists = [
            ("warc", &capture.warc_headers),
            ("request", &capture.request_headers),
            ("response", &capture.headers),
        ];
        lists.iter().try_for_each(|(label, all)| {
            fields(out, label, all.iter().map(|(name, value)| format!("{name}: {value}")))
        })
    }
}

fn describe_capture(capture: &CaptureInfo, out: &mut dyn Write) -> io::Result<()> {
    field(out, "url", &capture.url)?;
    fields(out, "title", &capture.title)?;
    field(out, "captured", time_or_dash(capture.time))?;
    fields(out, "status", capture.status)?;
    fields(out, "type", &capture.media_type)?;
    fields(out, "server", &capture.ip_address)?;
    fields(out, "sha256", capture.body_sha256)?;
    fields(out, "revisit of", capture.original)
}

fn describe_place(RecordPlace { file, member, offset }: &RecordPlace, out: &mut dyn Write) -> io::Result<()> {
    let member = member.as_ref().map(|name| format!(", in {name}")).unwrap_or_default();
    let offset = offset.map(|offset| format!(", at offset {offset}")).unwrap_or_default();
    field(out, "file", format_args!("{}{member}{offset}", file.name))?;
    field(out, "", format_args!("{}, arrived {}", file.cid, time_or_dash(file.arrived)))
}
