//! The commands that withhold and erase, and their reports in words.

use std::io::{self, BufRead, IsTerminal, Write};

use warchain_common::text::{counted, printable};
use warchain_common::{Error, Result};
use warchain_node::{Decree, Erase, Erased, Named, Node, Request, Ruled, Rules};
use warchain_repository::access::{Action, Rule, TargetKind};
use warchain_store::IoContext;

use crate::args_access::{AccessCommand, EraseArguments};
use crate::render::{Report, field, when};

/// A longer list is cut short; `--json` has all.
const MAX_SHOWN: usize = 50;

pub(crate) fn to_request(node: &Node, command: &AccessCommand) -> Result<Request> {
    Ok(Request::Decree(match command {
        AccessCommand::Block(target) => target.to_decree(Action::Block),
        AccessCommand::Exclude(target) => target.to_decree(Action::Exclude),
        AccessCommand::Allow(target) => target.to_decree(Action::Allow),
        AccessCommand::Embargo { target, until } => {
            Decree { until: Some(*until), ..target.to_decree(Action::Embargo) }
        }
        AccessCommand::Close { collection, peers, tokens, revoke } => Decree {
            peers: peers.clone(),
            tokens: tokens.clone(),
            revoke: revoke.clone(),
            ..Decree::new(Action::Close, collection)
        },
        AccessCommand::Credentials { collection, public, peers, tokens, revoke } => Decree {
            peers: peers.clone(),
            tokens: tokens.clone(),
            revoke: revoke.clone(),
            ..Decree::new(if *public { Action::Reveal } else { Action::Entrust }, collection)
        },
        AccessCommand::Erase(arguments) => return confirmed(node, arguments).map(Request::Erase),
        AccessCommand::Ls => return Ok(Request::Rules),
        AccessCommand::Rm { rule } => return Ok(Request::Lift { name: rule.clone() }),
    }))
}

/// Shows what would go and asks, unless the flags say not to. The request then holds for just that.
fn confirmed(node: &Node, arguments: &EraseArguments) -> Result<Erase> {
    let request = arguments.to_request();
    if arguments.yes || arguments.dry_run {
        return Ok(request);
    }
    let (plan, mut answer) = (node.erase(&Erase { dry_run: true, ..request.clone() })?, String::new());
    describe_erasure(&plan, &mut io::stderr())
        .and_then(|()| write!(io::stderr(), "Erase this for good? Type yes: "))
        .map_err(Error::Output)?;
    io::stdin().lock().read_line(&mut answer).context("read", "standard input")?;
    if !io::stdin().is_terminal() {
        _ = writeln!(io::stderr());
    }
    match answer.trim().to_lowercase().as_str() {
        "yes" | "y" => Ok(Erase { plan: Some(plan.plan), ..request }),
        _ => Err(Error::Refused("nothing is erased; answer yes, or give --yes".into())),
    }
}

fn list(out: &mut dyn Write, label: &str, items: impl ExactSizeIterator<Item = String>) -> io::Result<()> {
    let more = items.len().saturating_sub(MAX_SHOWN);
    items.take(MAX_SHOWN).try_for_each(|item| field(out, label, item))?;
    if more > 0 { field(out, label, format_args!("{more} more; --json lists them")) } else { Ok(()) }
}

fn named(capture: &Named) -> String {
    format!("{}  {}  {}", capture.cid, when(capture.time), capture.url)
}

fn in_words(rule: &Rule) -> String {
    let of_what = if rule.action.is_for_credentials() { " the credentials in" } else { "" };
    let action = format!("{:?}{of_what}", rule.action).to_lowercase();
    let what = match rule.kind {
        TargetKind::Prefix if !rule.target.starts_with("*.") => format!("{}*", rule.target),
        TargetKind::Collection => format!("the collection {}", rule.target),
        _ => rule.target.clone(),
    };
    let notes = [
        rule.until.map(|until| {
            format!(
                "{} {until}",
                if rule.has_lapsed(warchain_common::Time::now()) { "ended" } else { "until" }
            )
        }),
        (!rule.peers.is_empty()).then(|| {
            format!("peers {}", Vec::from_iter(rule.peers.iter().map(|it| it.to_string())).join(" "))
        }),
        (!rule.tokens.is_empty()).then(|| {
            format!("tokens {}", Vec::from_iter(rule.tokens.iter().map(|it| it.label.as_str())).join(" "))
        }),
        rule.from.map(|sponsor| format!("from {sponsor}")),
        rule.reason.as_ref().map(|reason| format!("reason: {reason}")),
    ];
    notes
        .iter()
        .flatten()
        .fold(format!("{}  {action} {what}", rule.id), |line, note| format!("{line}; {note}"))
}

impl Report for Ruled {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        self.lifted.iter().try_for_each(|rule| field(out, "lifted", in_words(rule)))?;
        if let Some(rule) = &self.rule {
            field(out, "rule", in_words(rule))?;
            field(out, "covers", counted(self.captures, "capture"))?;
        }
        if self.shared_captures > 0 && self.rule.is_some() {
            field(
                out,
                "and",
                format_args!("{} with the same content:", counted(self.shared_captures, "other capture")),
            )?;
            list(out, "  shared", self.shared.iter().map(named))?;
        }
        list(out, "and", self.copies.iter().cloned())?;
        self.tokens.iter().try_for_each(|it| {
            field(out, "token", format_args!("{}  for {}; it is not shown again", it.token, it.label))
        })
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

fn describe_erasure(erasure: &Erased, out: &mut dyn Write) -> io::Result<()> {
    list(out, "capture", erasure.captures.iter().map(named))?;
    if !erasure.shared.is_empty() {
        writeln!(
            out,
            "These share a payload with that, and lose it too (--spare-shared leaves such bodies):"
        )?;
        list(out, "shared", erasure.shared.iter().map(named))?;
    }
    if !erasure.spared.is_empty() {
        writeln!(out, "These keep a body that the target has too, so that stays readable:")?;
        list(out, "spared", erasure.spared.iter().map(named))?;
    }
    list(out, "also", erasure.copies.iter().cloned())?;
    if !erasure.remaining_urls.is_empty() {
        writeln!(out, "These URLs remain in DAG nodes, without which their crawls could not be verified:")?;
        list(out, "remains", erasure.remaining_urls.iter().cloned())?;
    }
    erasure.tombstones.iter().try_for_each(|id| field(out, "tombstone", id))?;
    let captures = counted((erasure.captures.len() + erasure.shared.len()) as u64, "capture");
    writeln!(
        out,
        "{} {} of {captures}.",
        if erasure.erased { "Erased" } else { "This would erase" },
        counted(erasure.blocks, "block")
    )
}

impl Report for Erased {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        describe_erasure(self, out)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for Rules {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.rules.is_empty() && self.erasures.is_empty() && self.credentials.is_empty() {
            return writeln!(out, "Nothing is withheld.");
        }
        self.rules.iter().try_for_each(|rule| field(out, "rule", in_words(rule)))?;
        let credentials = self.credentials.iter().map(|found| {
            let kinds = Vec::from_iter(found.kinds.iter().map(ToString::to_string));
            [format!("{}  {}", found.root, counted(found.blocks, "block"))]
                .into_iter()
                .chain(kinds)
                .collect::<Vec<_>>()
                .join("; ")
        });
        list(out, "credentials", credentials)?;
        for erasure in &self.erasures {
            let (what, time) = (counted(erasure.captures, "capture"), erasure.time.whole_seconds());
            let reason =
                erasure.reason.as_ref().map(|it| format!("; reason: {}", printable(it))).unwrap_or_default();
            field(out, "erasure", format_args!("{}  {what} on {time}{reason}", erasure.id))?;
            field(
                out,
                "  signed by",
                format_args!(
                    "{}{}",
                    erasure.authority,
                    if erasure.obeyed { "" } else { ", who is no authority here" }
                ),
            )?;
            erasure.acknowledged_by.iter().try_for_each(|key| field(out, "  erased at", key))?;
            erasure
                .unanswered_by
                .iter()
                .try_for_each(|key| field(out, "  no word of", format_args!("{key}, which keeps a copy")))?;
            erasure.declined_by.iter().try_for_each(|key| {
                field(out, "  not at", format_args!("{key}, which does not accept that authority"))
            })?;
        }
        Ok(())
    }
}
