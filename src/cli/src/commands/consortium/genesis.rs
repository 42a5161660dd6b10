use warchain_common::Time;
use warchain_ledger::chain::{CrawlerMember, GenesisFile, Validator};

use crate::input;
use crate::prelude::*;

/// Write the genesis file that starts a chain of several validators
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain genesis --validator KEY:10:North --validator KEY:10:South --crawler KEY -o genesis.json",
]))]
pub(crate) struct Arguments {
    /// A validator: the key that its `warchain id` shows, its stake, and a name; may be repeated
    #[arg(long = "validator", required = true, value_name = "KEY:STAKE[:NAME]", value_parser = validator)]
    validators: Vec<Validator>,
    /// A crawler that is not a validator; may be repeated
    #[arg(long = "crawler", value_name = "KEY[:NAME]", value_parser = crawler)]
    crawlers: Vec<CrawlerMember>,
    /// Where to write; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let genesis = GenesisFile::new(Time::now(), self.validators.clone(), self.crawlers.clone())?;
        if let Some(Ok(earlier)) = self.output.is_file().then(|| input::read_genesis(&self.output)) {
            let note = format!("this replaces the genesis file of another chain, {}", earlier.chain);
            invocation.terminal.say("note", &note);
        }
        output.send_data_to(Some(&self.output))?;
        output.write_data(genesis.to_json().as_bytes())?;
        output.report(&genesis)
    }
}

pub(super) fn validator(text: &str) -> Result<Validator, String> {
    let CrawlerMember { key, name: rest } = crawler(text)?;
    let (stake, name) = rest.split_once(':').unwrap_or((&rest, ""));
    let stake = stake.trim().parse().ok().filter(|stake| *stake > 0);
    Ok(Validator::new(
        key,
        stake.ok_or("expected KEY:STAKE[:NAME], with a whole stake above 0")?,
        name.trim(),
    ))
}

pub(super) fn crawler(text: &str) -> Result<CrawlerMember, String> {
    let (key, name) = text.split_once(':').unwrap_or((text, ""));
    let key = key.parse().map_err(|cause| format!("{cause}; `warchain id` shows a repository's key"))?;
    Ok(CrawlerMember::new(key, name.trim()))
}

impl Report for GenesisFile {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "chain", self.chain)?;
        for validator in &self.validators {
            let name = validator.key.named(&validator.name);
            field(out, "validator", format_args!("{name}, stake {}", validator.stake))?;
        }
        self.crawlers
            .iter()
            .try_for_each(|crawler| field(out, "crawler", crawler.key.named(&crawler.name)))?;
        writeln!(out, "Each member, and anyone who wants to follow, now runs: warchain join FILE")
    }
}
