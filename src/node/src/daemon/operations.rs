//! The operations that a server runs for other commands.

use serde_json::Value;
use warchain_common::{Code, Error, Result};
use warchain_crawler::Job;
use warchain_repository::rules::request::RuleRequest;

use super::disk::note_put;
use crate::access::erase::Erase;
use crate::access::rules::RemoveRule;
use crate::access::staff::{AddToken, RemoveToken};
use crate::chain::join::{CommitAgain, Join, RenewChain, ResumeChain};
use crate::chain::status::GetChainStatus;
use crate::chain::sync::SyncChain;
use crate::chain::vote::VoteRequest;
use crate::collections::ChangeCollection;
use crate::context::open::{IndexLedger, Ping};
use crate::context::{Context, Operation};
use crate::error::NodeError;
use crate::jobs::alerts::DiscardAlerts;
use crate::jobs::watches::commands::{AddWatches, RemoveWatches};
use crate::lookup::hints::AskForHints;
use crate::maintenance::check::Repair;
use crate::maintenance::gc::Gc;
use crate::maintenance::identity::MakeKey;
use crate::maintenance::peers::ListPeers;
use crate::maintenance::unpin::Unpin;
use crate::names::publish::Publish;
use crate::names::remote::ResolveName;
use crate::pinning::pins::AddPin;
use crate::reading::fetch::Fetch;
use crate::replication::copies::AuditCopies;
use crate::replication::fixity::history::SignFixity;
use crate::replication::owner::replicate::Replicate;
use crate::storing::add_source::Add;
use crate::storing::import::Import;
use crate::storing::put::{Put, PutSegment};
use crate::storing::snapshot::TakeSnapshot;

/// A new `Operation` needs one line here.
const OPERATIONS: &[(&str, Handler)] = &[
    register::<Add>(),
    register::<AddPin>(),
    register::<AddToken>(),
    register::<AddWatches>(),
    register::<AskForHints>(),
    register::<ChangeCollection>(),
    register::<DiscardAlerts>(),
    register::<AuditCopies>(),
    register::<VoteRequest>(),
    register::<CommitAgain>(),
    register::<RuleRequest>(),
    register::<Erase>(),
    register::<Fetch>(),
    register::<Gc>(),
    register::<GetChainStatus>(),
    register::<Import>(),
    register::<IndexLedger>(),
    register::<Job>(),
    register::<Join>(),
    register::<ListPeers>(),
    register::<MakeKey>(),
    register::<Ping>(),
    register::<Publish>(),
    register::<Put>(),
    register::<PutSegment>(),
    register::<RemoveRule>(),
    register::<RemoveToken>(),
    register::<RemoveWatches>(),
    register::<RenewChain>(),
    register::<Repair>(),
    register::<Replicate>(),
    register::<ResolveName>(),
    register::<ResumeChain>(),
    register::<SignFixity>(),
    register::<SyncChain>(),
    register::<TakeSnapshot>(),
    register::<Unpin>(),
];

type Handler = fn(&Context, Value) -> Result<Value>;

const fn register<O: Operation>() -> (&'static str, Handler) {
    (O::NAME, |context, request| {
        let output = context.execute(&serde_json::from_value::<O>(request).map_err(unreadable_call)?);
        if [Put::NAME, PutSegment::NAME].contains(&O::NAME) {
            note_put(context, output.as_ref().map(drop), 0);
        }
        serde_json::to_value(output?).map_err(|cause| {
            NodeError::ServerConflict.because(format!("the server cannot send its answer: {cause}"))
        })
    })
}

pub(crate) fn run_named(context: &Context, name: &str, request: Value) -> Result<Value> {
    let (_, handler) = OPERATIONS
        .iter()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| unreadable_call(format!("no operation is called {name:?}")))?;
    handler(context, request)
}

pub(crate) fn unreadable_call(cause: impl std::fmt::Display) -> Error {
    NodeError::ServerConflict
        .because(format!("the running server cannot read this request ({cause}); restart it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_operations_share_a_name() {
        let names = std::collections::HashSet::<_>::from_iter(OPERATIONS.iter().map(|(name, _)| name));
        assert_eq!(names.len(), OPERATIONS.len());
    }

    #[test]
    fn a_running_server_answers_with_results_and_error_codes() {
        let folder = tempfile::tempdir().unwrap();
        let context = Context::new(folder.path());
        let server = crate::daemon::serve(&context, &["/ip4/127.0.0.1/tcp/0".parse().unwrap()]).unwrap();
        let stored = crate::storing::put(&context, &Put::new(["../../examples/sample.warc"])).unwrap();
        assert!(stored.committed);
        assert_eq!(crate::chain::chain_status(&context).unwrap().height, 1);
        assert_eq!(
            crate::pinning::pin(&context, &stored.root.to_string()).unwrap().captures,
            stored.captures
        );
        assert!(crate::maintenance::repair(&context).unwrap().clean);
        assert!(crate::maintenance::unpin(&context, "news").unwrap_err().is(NodeError::NoSuchCollection));

        let metrics = crate::daemon::metrics(server.context()).unwrap().to_text();
        assert!(metrics.contains("\nwarchain_crawls 1\n"), "{metrics}");
        assert!(
            metrics.contains("# TYPE warchain_audits_passed_total counter\nwarchain_audits_passed_total 0\n"),
            "{metrics}"
        );
    }
}
