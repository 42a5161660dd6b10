use warchain_crawler::{Job, ScopeKind};
use warchain_node::jobs::alerts::{self, WaitingAlerts};
use warchain_node::jobs::watches::{self, AddWatches, WatchedPage, WatchesChanged};

use crate::fetch_options::{FetchOptions, SCOPE};
use crate::prelude::*;

const ALERTS: &str = "Alerts";

/// Have `serve` watch pages, and send an alert when one changes or cannot be fetched
#[derive(Parser)]
#[command(after_help = examples(&["warchain watch add https://example.org/ --interval 600", "warchain watch ls"]))]
pub(crate) enum Arguments {
    /// Watch pages; one that is watched already gets these settings in place of its own
    #[command(after_help = examples(&[
        "warchain watch add https://example.org/terms --email desk@example.org",
        "warchain watch add https://example.org/ --scope host --webhook https://chat.example/hooks/ID",
    ]))]
    Add(Box<Add>),
    /// Stop watching pages; their captures stay, and so do the alerts that still wait
    #[command(after_help = examples(&["warchain watch rm https://example.org/terms"]))]
    Rm {
        /// The pages
        #[arg(required = true, value_name = "URL")]
        urls: Vec<String>,
    },
    /// List the watched pages, each with its interval, last success and last change
    #[command(after_help = examples(&["warchain watch ls"]))]
    Ls,
    /// List the alerts that are not delivered yet, by recipient
    #[command(after_help = examples(&["warchain watch alerts"]))]
    Alerts {
        /// Give up the alerts for the recipient with this id
        #[arg(long, value_name = "ID")]
        discard: Option<String>,
    },
}

#[derive(Args)]
pub(crate) struct Add {
    /// The pages
    #[arg(required = true, value_name = "URL")]
    urls: Vec<String>,
    /// The longest time between two fetches; a page that often changes is fetched sooner [default: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    interval: Option<Duration>,
    /// Add the captures to this collection [default: watches]
    #[arg(long, value_name = "NAME")]
    collection: Option<String>,
    /// Post each alert here, as JSON that Slack and Mattermost display
    #[arg(long, value_name = "URL", help_heading = ALERTS)]
    webhook: Option<String>,
    /// Send each alert to this address, through the mail server in config.toml; may be repeated
    #[arg(long, value_name = "ADDRESS", help_heading = ALERTS)]
    email: Vec<String>,
    /// Send an alert once a page has failed for this long [default: three intervals]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = ALERTS)]
    alert_after: Option<Duration>,
    /// Which links to follow from a page, and watch too
    #[arg(long, value_name = "SCOPE", ignore_case = true, default_value = "page", help_heading = SCOPE)]
    scope: ScopeKind,
    #[command(flatten)]
    fetching: FetchOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        match self {
            Self::Add(add) => output.report(&watches::add_watches(&context, &add.to_request()?)?),
            Self::Rm { urls } => output.report(&watches::remove_watches(&context, urls)?),
            Self::Ls => watches::watches(&context)?.iter().try_for_each(|it| output.report(it)),
            Self::Alerts { discard: None } => {
                alerts::waiting_alerts(&context)?.iter().try_for_each(|it| output.report(it))
            }
            Self::Alerts { discard: Some(id) } => {
                output.report(&Discarded(alerts::discard_alerts(&context, id)?))
            }
        }
    }

    fn repository_use(&self) -> RepositoryUse {
        match self {
            Self::Add(_) => RepositoryUse::Creates,
            Self::Ls | Self::Alerts { discard: None } => RepositoryUse::Reads,
            Self::Rm { .. } | Self::Alerts { .. } => RepositoryUse::Requires,
        }
    }
}

impl Add {
    fn to_request(&self) -> Result<AddWatches> {
        let has_file = self.urls.iter().any(|it| it == "-" || Path::new(it).is_file());
        CliError::Usage.unless(
            !has_file,
            "watch add takes URLs; for a list of them, run `xargs warchain watch add < FILE`",
        )?;
        let base = self.fetching.to_job();
        let job = Job {
            seeds: self.urls.clone(),
            interval: self.interval.unwrap_or(base.interval),
            collection: self.collection.clone(),
            webhook: self.webhook.clone(),
            reach: self.scope,
            ..base
        };
        Ok(AddWatches { job, email: self.email.clone(), alert_after: self.alert_after })
    }
}

impl Report for WatchesChanged {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        fields(out, "watching", &self.added)?;
        fields(out, "updated", &self.updated)?;
        fields(out, "removed", &self.removed)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for WatchedPage {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (success, change) = (time_or_dash(self.last_success), time_or_dash(self.last_change));
        writeln!(
            out,
            "every {:>6} s  fetched {success:<20}  changed {change:<20}  {}",
            self.interval,
            printable(&self.url)
        )?;
        let to = if self.alerts_to.is_empty() { "nobody".into() } else { self.alerts_to.join(", ") };
        writeln!(out, "  into {}, with alerts to {}", self.collection, printable(&to))?;
        let Some(cause) = &self.failure else { return Ok(()) };
        writeln!(out, "  failing since {}: {}", time_or_dash(self.failing_since), printable(cause))
    }
}

impl Report for WaitingAlerts {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (alerts, since) = (counted(self.alerts, "alert"), self.since.whole_seconds());
        writeln!(out, "{}  {alerts} since {since}  {}", self.id, printable(&self.to))?;
        self.failure.iter().try_for_each(|cause| writeln!(out, "  not delivered: {}", printable(cause)))
    }
}

#[derive(Serialize)]
struct Discarded(WaitingAlerts);

impl Report for Discarded {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "given up", format_args!("{} for {}", counted(self.0.alerts, "alert"), self.0.to))
    }
}
