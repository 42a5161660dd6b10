use clap::ArgGroup;
use warchain_common::Time;
use warchain_formats::keys::PublicKey;
use warchain_node::{Context, Erase, Erased, NamedCapture, RuleChange, RuleRequest, Rules, access, reading};
use warchain_repository::access::{Action, Rule, TargetKind};

use crate::input;
use crate::prelude::*;

/// A longer list is cut short; `--json` has all.
const MAX_SHOWN: usize = 50;

/// Block, exclude, embargo, close or erase content
#[derive(Parser)]
#[command(after_help = examples(&["warchain access block example.org/private/", "warchain access ls"]))]
pub(crate) enum Arguments {
    /// Refuse something, and say so: readers get status 451
    #[command(after_help = examples(&[
        "warchain access block example.org/private/ --reason \"order 2024/17\"",
        "warchain access block '*.example.org'",
    ]))]
    Block(Target),
    /// Answer as if something were not here: readers get status 404
    #[command(after_help = examples(&["warchain access exclude example.org/private/"]))]
    Exclude(Target),
    /// Refuse something until a date: readers get status 403
    #[command(after_help = examples(&["warchain access embargo interviews --until 2040-01-01"]))]
    Embargo {
        #[command(flatten)]
        target: Target,
        /// The end, such as 2040-01-01; in UTC unless it has an offset
        #[arg(long, value_name = "TIME")]
        until: Time,
    },
    /// Lift the block, exclusion or embargo of a target, or make it an exception to a wider one
    #[command(after_help = examples(&["warchain access allow example.org/private/press/"]))]
    Allow(Target),
    /// Restrict a collection to you and the peers and tokens that you name
    ///
    /// What is put into it from then on is committed as keyed hashes, so that nobody can guess its
    /// URLs from the chain. Close it before its first put: earlier commits cannot be hidden. Give the
    /// command again to add or remove readers, and `access rm` to open it.
    #[command(after_help = examples(&["warchain access close intranet --peer KEY --token reading-room"]))]
    Close {
        /// A collection's name, which need not exist yet, or a crawl's CID
        collection: String,
        /// Let this peer fetch it and keep copies, by its key or peer id; may be repeated
        #[arg(long = "peer", value_name = "KEY", value_parser = PublicKey::of_key_or_peer)]
        peers: Vec<PublicKey>,
        /// Make a token for reading it over HTTP, and show that once; may be repeated
        #[arg(long = "token", value_name = "LABEL")]
        tokens: Vec<String>,
        /// Remove a token or a peer; may be repeated
        #[arg(long, value_name = "LABEL|KEY")]
        revoke: Vec<String>,
    },
    /// Give out the credentials in a collection or crawl, which otherwise only you get
    ///
    /// Those are Authorization and key headers, cookies that were brought or came from a login, and
    /// passwords that were posted or are in a URL. The readers of a closed collection have them already.
    /// `access ls` lists the crawls that have any, and `access rm` withholds them again.
    #[command(group = ArgGroup::new("who").required(true).multiple(true))]
    #[command(after_help = examples(&[
        "warchain access credentials intranet --peer KEY",
        "warchain access credentials intranet --public",
    ]))]
    Credentials {
        /// A collection's name, a crawl's CID, or the CID that `add` printed
        collection: String,
        /// Give them to everyone, for the crawls that are there now
        #[arg(long, group = "who", conflicts_with_all = ["peers", "tokens", "revoke"])]
        public: bool,
        /// Give them to this peer, by its key or peer id; may be repeated
        #[arg(long = "peer", value_name = "KEY", group = "who", value_parser = PublicKey::of_key_or_peer)]
        peers: Vec<PublicKey>,
        /// Make a token for reading them over HTTP, and show that once; may be repeated
        #[arg(long = "token", value_name = "LABEL", group = "who")]
        tokens: Vec<String>,
        /// Remove a token or a peer; may be repeated
        #[arg(long, value_name = "LABEL|KEY", group = "who")]
        revoke: Vec<String>,
    },
    /// Remove something from the packs for good, and sign a tombstone that keeps it out
    ///
    /// It first shows all that would go, and asks. Partners that name this key among their
    /// authorities do likewise. The ledger and every other proof stay whole.
    #[command(after_help = examples(&["warchain access erase https://example.org/page --exact --dry-run"]))]
    Erase(EraseArguments),
    /// List the rules, the crawls with credentials, and the erasures with the partners that have acknowledged them
    #[command(after_help = examples(&["warchain access ls"]))]
    Ls,
    /// Remove a rule
    #[command(after_help = examples(&["warchain access rm example.org/private/"]))]
    Rm {
        /// Its id, or its target
        rule: String,
    },
}

#[derive(Args)]
pub(crate) struct Target {
    /// The start of URLs, *.DOMAIN, the CID of a capture, file or crawl, or a collection's name
    ///
    /// If a name could also be a site's, write `collection:NAME` or `https://NAME/`.
    #[arg(value_name = "URL-PREFIX|CID|COLLECTION")]
    target: String,
    /// Match only this exact URL, and not as a prefix
    #[arg(long)]
    exact: bool,
    /// The reason; partners always see it, and readers do for a block or embargo
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Args)]
pub(crate) struct EraseArguments {
    #[command(flatten)]
    target: Target,
    /// Only show what would go
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Leave each body that a capture outside the target has too
    #[arg(long)]
    spare_shared: bool,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        let rule = match self {
            Self::Block(target) => target.to_rule(Action::Block),
            Self::Exclude(target) => target.to_rule(Action::Exclude),
            Self::Allow(target) => target.to_rule(Action::Allow),
            Self::Embargo { target, until } => {
                RuleRequest { until: Some(*until), ..target.to_rule(Action::Embargo) }
            }
            Self::Close { collection, peers, tokens, revoke }
            | Self::Credentials { collection, peers, tokens, revoke, .. } => {
                let action = match self {
                    Self::Credentials { public: true, .. } => Action::Reveal,
                    Self::Credentials { .. } => Action::Entrust,
                    _ => Action::Close,
                };
                let (peers, tokens, revoke) = (peers.clone(), tokens.clone(), revoke.clone());
                RuleRequest { peers, tokens, revoke, ..RuleRequest::new(action, collection) }
            }
            Self::Erase(arguments) => {
                return output.report(&access::erase(&context, &confirmed(&context, arguments)?)?);
            }
            Self::Ls => return output.report(&reading::list_rules(&context)?),
            Self::Rm { rule } => return output.report(&access::remove_rule(&context, rule)?),
        };
        output.report(&access::add_rule(&context, &rule)?)
    }

    fn repository_use(&self) -> RepositoryUse {
        match self {
            Self::Ls => RepositoryUse::Reads,
            Self::Rm { .. } | Self::Erase(_) => RepositoryUse::Requires,
            _ => RepositoryUse::CreatesWithWarning,
        }
    }
}

impl Target {
    fn to_rule(&self, action: Action) -> RuleRequest {
        RuleRequest {
            exact: self.exact,
            reason: self.reason.clone(),
            ..RuleRequest::new(action, &self.target)
        }
    }
}

/// Shows what would go and asks, unless the flags say not to. The request then erases only what was shown.
fn confirmed(context: &Context, arguments: &EraseArguments) -> Result<Erase> {
    let Target { target, exact, reason } = &arguments.target;
    let (exact, reason, spare_shared) = (*exact, reason.clone(), arguments.spare_shared);
    let request = Erase { exact, reason, spare_shared, dry_run: arguments.dry_run, ..Erase::new(target) };
    if arguments.yes || arguments.dry_run {
        return Ok(request);
    }
    let plan = access::erase(context, &Erase { dry_run: true, ..request.clone() })?;
    input::confirm(&plan, "Erase this for good?", "nothing is erased")?;
    Ok(Erase { plan: Some(plan.plan), ..request })
}

fn short_list(
    out: &mut dyn Write,
    label: &str,
    items: impl ExactSizeIterator<Item = String>,
) -> io::Result<()> {
    let more = items.len().saturating_sub(MAX_SHOWN);
    items.take(MAX_SHOWN).try_for_each(|item| field(out, label, item))?;
    if more > 0 { field(out, label, format_args!("{more} more; --json lists them")) } else { Ok(()) }
}

fn capture_line(capture: &NamedCapture) -> String {
    format!("{}  {}  {}", capture.cid, time_or_dash(capture.time), capture.url)
}

fn rule_line(rule: &Rule) -> String {
    let of_what = if rule.action.is_for_credentials() { " the credentials in" } else { "" };
    let action = format!("{:?}{of_what}", rule.action).to_lowercase();
    let what = match rule.kind {
        TargetKind::Prefix if !rule.target.starts_with("*.") => format!("{}*", rule.target),
        TargetKind::Collection => format!("the collection {}", rule.target),
        _ => rule.target.clone(),
    };
    let notes = [
        rule.until
            .map(|until| format!("{} {until}", if rule.has_lapsed(Time::now()) { "ended" } else { "until" })),
        (!rule.peers.is_empty()).then(|| {
            format!("peers {}", Vec::from_iter(rule.peers.iter().map(|it| it.to_string())).join(" "))
        }),
        (!rule.tokens.is_empty()).then(|| {
            format!("tokens {}", Vec::from_iter(rule.tokens.iter().map(|it| it.label.as_str())).join(" "))
        }),
        rule.from.map(|owner| format!("from {owner}")),
        rule.reason.as_ref().map(|reason| format!("reason: {reason}")),
    ];
    notes
        .iter()
        .flatten()
        .fold(format!("{}  {action} {what}", rule.id), |line, note| format!("{line}; {note}"))
}

impl Report for RuleChange {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        self.lifted.iter().try_for_each(|rule| field(out, "lifted", rule_line(rule)))?;
        if let Some(rule) = &self.rule {
            field(out, "rule", rule_line(rule))?;
            field(out, "covers", counted(self.captures, "capture"))?;
        }
        if self.shared_captures > 0 && self.rule.is_some() {
            let others = counted(self.shared_captures, "other capture");
            field(out, "and", format_args!("{others} with the same content:"))?;
            short_list(out, "  shared", self.shared.iter().map(capture_line))?;
        }
        short_list(out, "and", self.copies.iter().cloned())?;
        self.tokens.iter().try_for_each(|it| {
            field(out, "token", format_args!("{}  for {}; it is not shown again", it.token, it.label))
        })
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for Erased {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        short_list(out, "capture", self.captures.iter().map(capture_line))?;
        if !self.shared.is_empty() {
            writeln!(
                out,
                "These share a payload with that, and lose it too (--spare-shared leaves such bodies):"
            )?;
            short_list(out, "shared", self.shared.iter().map(capture_line))?;
        }
        if !self.supplied_archives.is_empty() || !self.stored_archives.is_empty() {
            writeln!(
                out,
                "These archive files contain some of it, and go whole, with all their other records (--spare-shared does not spare them):"
            )?;
            short_list(out, "whole", self.supplied_archives.iter().map(capture_line))?;
            short_list(out, "whole", self.stored_archives.iter().cloned())?;
        }
        if !self.spared.is_empty() {
            writeln!(out, "These keep a body that the target has too, so that stays readable:")?;
            short_list(out, "spared", self.spared.iter().map(capture_line))?;
        }
        short_list(out, "also", self.copies.iter().cloned())?;
        if !self.remaining_urls.is_empty() {
            writeln!(
                out,
                "These URLs remain in DAG nodes, without which their crawls could not be verified:"
            )?;
            short_list(out, "remains", self.remaining_urls.iter().cloned())?;
        }
        fields(out, "tombstone", &self.tombstones)?;
        let count = self.captures.len() + self.shared.len() + self.supplied_archives.len();
        let captures = counted(count as u64, "capture");
        let verb = if self.erased { "Erased" } else { "This would erase" };
        writeln!(out, "{verb} {} of {captures}.", counted(self.blocks, "block"))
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
        self.rules.iter().try_for_each(|rule| field(out, "rule", rule_line(rule)))?;
        let credentials = self.credentials.iter().map(|found| {
            let kinds = Vec::from_iter(found.kinds.iter().map(ToString::to_string));
            [format!("{}  {}", found.root, counted(found.blocks, "block"))]
                .into_iter()
                .chain(kinds)
                .collect::<Vec<_>>()
                .join("; ")
        });
        short_list(out, "credentials", credentials)?;
        for erasure in &self.erasures {
            let (what, time) = (counted(erasure.captures, "capture"), erasure.time.whole_seconds());
            let reason =
                erasure.reason.as_ref().map(|it| format!("; reason: {}", printable(it))).unwrap_or_default();
            field(out, "erasure", format_args!("{}  {what} on {time}{reason}", erasure.id))?;
            let note = if erasure.obeyed { "" } else { ", who is no authority here" };
            field(out, "  signed by", format_args!("{}{note}", erasure.authority))?;
            fields(out, "  erased at", &erasure.acknowledged_by)?;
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
