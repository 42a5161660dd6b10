use std::ops::RangeInclusive;

use warchain_common::Time;
use warchain_node::context::activity::{ActivityQuery, activity};
use warchain_replay::timestamp::period_of;
use warchain_repository::activity::Activity;

use crate::prelude::*;

/// List who did what and when, oldest first
///
/// The record has puts, changes of collections, pins, rules, erasures, tokens, watches and privileged reads. Each
/// entry has the hash of the one before it, and the command fails if that chain is broken.
#[derive(Parser)]
#[command(after_help = examples(&["warchain activity", "warchain activity --action privileged --from 2024"]))]
pub(crate) struct Arguments {
    /// Only what this actor did
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Leave out what the server did by itself, such as the puts of watches
    #[arg(long)]
    people: bool,
    /// Only this action, or this group of actions, such as put, collection or token
    #[arg(long, value_name = "ACTION")]
    action: Option<String>,
    /// Only from this year, month, day or time on
    #[arg(long, value_name = "TIME", value_parser = period_of)]
    from: Option<RangeInclusive<Time>>,
    /// Only up to the end of this year, month, day or time
    #[arg(long, value_name = "TIME", value_parser = period_of)]
    to: Option<RangeInclusive<Time>>,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let (from, to) = (self.from.as_ref().map(|it| *it.start()), self.to.as_ref().map(|it| *it.end()));
        let query = ActivityQuery {
            actor: self.actor.clone(),
            action: self.action.clone(),
            from,
            to,
            only_people: self.people,
        };
        activity(&invocation.context()?, &query, |entry| output.report(&entry))
    }
}

impl Report for Activity {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { sequence, actor, action, target, detail, .. } = self;
        let line = format!(
            "{sequence:>6}  {}  {actor:<12}  {action:<19}  {target}  {detail}{}",
            self.time.whole_seconds(),
            if self.altered { "  (ALTERED)" } else { "" }
        );
        writeln!(out, "{}", printable(line.trim_end()))
    }
}
