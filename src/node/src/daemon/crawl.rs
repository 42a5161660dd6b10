//! Choosing the process for a crawl. One that needs peers runs in a server.

use warchain_common::{Code, Result};
use warchain_crawler::{Crawler, Job, is_dweb};
use warchain_network::Multiaddr;

use super::server::serve;
use crate::context::socket::is_answered;
use crate::context::{Context, Operation, Route, route};
use crate::error::NodeError;
use crate::jobs::crawl::{Crawled, crawl_here, without_progress};

/// Crawls into a collection, committing as it goes, until nothing is left or the observer is
/// abandoned. A shared job runs in the repository's server, or else starts one on `listen`.
pub fn crawl(context: &Context, job: &Job, listen: &[Multiaddr]) -> Result<Crawled> {
    Crawler::check(job)?;
    let needs_peers = job.name.is_some() || job.seed_urls()?.iter().any(is_dweb);
    if context.server.is_some() || !needs_peers {
        return crawl_here(&context.caching_passphrase(), job);
    }
    if is_answered(&context.folder) {
        return crawl_in_server(context, job);
    }
    let on_loopback =
        [Multiaddr::from(std::net::Ipv4Addr::LOCALHOST).with(libp2p::multiaddr::Protocol::Tcp(0))];
    let quiet = without_progress(context);
    let server = serve(&quiet, if listen.is_empty() && job.name.is_none() { &on_loopback } else { listen })?;
    if job.name.is_some() {
        server
            .addresses()?
            .iter()
            .for_each(|address| context.observer.notice(&format!("peers reach this one at {address}")));
    }
    crawl_here(
        &server.context().clone().with_observer(context.observer.clone()).acting_as(&context.actor),
        job,
    )
}

fn crawl_in_server(context: &Context, job: &Job) -> Result<Crawled> {
    if let Route::Server(server) = route(context)? {
        return server.ask(&Operation::share_inputs(job, &server)?);
    }
    Err(NodeError::CrawlRefused.because("`warchain serve` has just stopped; run the command again"))
}
