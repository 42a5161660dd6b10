//! Reports about a chain, in words.

use std::io::{self, Write};

use warchain_common::text::counted;
use warchain_ledger::chain::Charter;
use warchain_node::{Agreement, Attendance, ChainStatus, Marked, Recommitted, Voted};

use crate::Exit;
use crate::render::{Report, field, or_dash, when};

impl Report for Charter {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "chain", self.chain)?;
        for validator in &self.validators {
            field(
                out,
                "validator",
                format_args!("{}, stake {}", validator.key.named(&validator.name), validator.stake),
            )?;
        }
        self.crawlers
            .iter()
            .try_for_each(|crawler| field(out, "crawler", crawler.key.named(&crawler.name)))?;
        writeln!(out, "Each member, and anyone who wants to follow, now runs: warchain join FILE")
    }
}

impl Report for ChainStatus {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let Some(chain) = self.chain else {
            return writeln!(
                out,
                "No chain yet: the first put starts one, or `warchain join` takes another's."
            );
        };
        field(out, "chain", chain)?;
        field(out, "height", format_args!("{}, at {}", self.height, when(self.time)))?;
        field(out, "head", or_dash(self.head))?;
        field(out, "role", or_dash(self.role.as_ref()))?;
        self.peers.iter().try_for_each(|peers| field(out, "peers", peers))?;
        field(out, "quorum", format_args!("a stake of {} of {}", self.quorum, self.total_stake))?;
        for Attendance { key, stake, name, blocks, signed, online } in &self.validators {
            let silent = if *online == Some(false) { ", not answering" } else { "" };
            let blocks = counted(*blocks, "block");
            field(
                out,
                "validator",
                format_args!("{}, stake {stake}, signed {signed} of {blocks}{silent}", key.named(name)),
            )?;
        }
        self.crawlers
            .iter()
            .try_for_each(|crawler| field(out, "crawler", crawler.key.named(&crawler.name)))?;
        for former in &self.former {
            let when = former.height.map(|height| format!(" at height {height}")).unwrap_or_default();
            field(out, &former.reason, format_args!("{}{when}", former.key.named(&former.name)))?;
        }
        for motion in &self.motions {
            let (stake, until) = (motion.stake, motion.expires.whole_seconds());
            field(
                out,
                "open vote",
                format_args!("{}  ({stake} of {} needed, until {until})", motion.change, self.quorum),
            )?;
        }
        if self.pending > 0 { field(out, "pending", counted(self.pending, "crawl")) } else { Ok(()) }
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for Recommitted {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "chain", self.chain)?;
        self.roots.iter().try_for_each(|root| field(out, "crawl", root))?;
        field(out, "committed", if self.committed { "all" } else { "not yet all" })
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.committed { Exit::Done } else { Exit::StoredWithTrouble }
    }
}

impl Report for Voted {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "change", &self.change)?;
        self.height.iter().try_for_each(|height| field(out, "voted", format_args!("at height {height}")))?;
        match self.stake {
            Some(stake) => {
                field(out, "open", format_args!("it has a stake of {stake}, and needs {}", self.quorum))
            }
            None => field(out, "passed", "the change is in effect"),
        }
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for Marked {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "chain", self.chain)?;
        field(out, "height", format_args!("{}, at {}", self.height, self.time.whole_seconds()))?;
        field(out, "head", self.head)?;
        field(out, "history", or_dash(self.history))
    }
}

impl Report for Agreement {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.compared {
            0 => writeln!(out, "Nothing is shown: the two have no block at the same height."),
            compared => writeln!(out, "No fork: the two agree on {}.", counted(compared, "block")),
        }
    }
}
