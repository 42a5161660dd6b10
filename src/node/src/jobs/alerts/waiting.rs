//! Showing which alerts wait, and giving up those for a recipient that is gone.

use serde::{Deserialize, Serialize};
use warchain_common::text::{counted, excerpt};
use warchain_common::{Code, Result, Time, state_file};

use crate::context::activity::recorded;
use crate::context::{Context, define_operation};
use crate::error::NodeError;
use crate::jobs::alert_queue::{Alert, path_of, queues};

/// The alerts that one recipient has not taken yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct WaitingAlerts {
    /// Names the recipient.
    pub id: String,
    /// An e-mail address, or the origin of a webhook.
    pub to: String,
    /// How many wait.
    pub alerts: u64,
    /// Since when the first of them does.
    pub since: Time,
    /// Why that one could not be delivered.
    pub failure: Option<String>,
}

pub fn waiting_alerts(context: &Context) -> Result<Vec<WaitingAlerts>> {
    let mut waiting = Vec::new();
    for names in queues(&context.folder)? {
        // One may be delivered meanwhile, and `check` names one that is damaged.
        let first =
            names.iter().find_map(|name| state_file::read::<Alert>(&path_of(&context.folder, name)).ok()?);
        waiting.extend(first.map(|Alert { to, queued, failure, .. }| WaitingAlerts {
            id: to.key(),
            to: to.label(),
            alerts: names.len() as u64,
            since: queued,
            failure,
        }));
    }
    Ok(waiting)
}

/// Gives up the alerts that wait for the recipient with this id.
pub fn discard_alerts(context: &Context, id: &str) -> Result<WaitingAlerts> {
    context.execute(&DiscardAlerts { id: id.to_owned() })
}

define_operation!("discard-alerts", DiscardAlerts { id: String } -> WaitingAlerts, |context| discard_here(context, id));

fn discard_here(context: &Context, id: &str) -> Result<WaitingAlerts> {
    let Some(waiting) = waiting_alerts(context)?.into_iter().find(|it| it.id == id) else {
        let cause = format!("no alerts wait for {:?}; `warchain watch alerts` lists the ids", excerpt(id));
        return Err(NodeError::NotHere.because(cause));
    };
    let mut names = queues(&context.folder)?.concat().into_iter().filter(|name| name.starts_with(id));
    recorded(context, ("watch-discard", &waiting.to, &counted(waiting.alerts, "alert")), || {
        names.try_for_each(|name| state_file::remove(&path_of(&context.folder, &name)))
    })?;
    Ok(waiting)
}
