//! Starting and stopping a server. A new background service is listed here.

use std::fs::{self, File};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::Sender;
use warchain_common::{Code, Result};
use warchain_network::{Config, Multiaddr, Network};

use super::announcer::{Announcer, AnnouncerState, announce};
use super::calls::take_calls;
use super::disk::{DiskWatcher, key_to_serve, lock_to_serve, open_to_serve};
use super::health::LossCount;
use super::host::PeerHost;
use crate::chain::handle::ChainHandle;
use crate::chain::services::{ChainService, LedgerIndexer, LedgerScrubber};
use crate::context::cache::ResultCache;
use crate::context::disk::{DiskState, unless_unwritable};
use crate::context::server_state::ServiceStates;
use crate::context::{Context, Route, ServerState, Service, operation, socket};
use crate::error::NodeError;
use crate::jobs::alerts::delivery::{AlertService, InterfaceUrl};
use crate::jobs::watches::list::ListChanged;
use crate::jobs::watches::service::WatchService;
use crate::lookup::gossip::{HintGossip, HintState, renew_own_map};
use crate::pinning::active::ActivePins;
use crate::pinning::service::PinService;
use crate::replication::audit::AuditService;
use crate::replication::fixity::scrub::ScrubService;
use crate::replication::service::ReplicationService;

/// Each runs on its own thread.
const SERVICES: [&dyn Service; 12] = [
    &DiskWatcher,
    &Announcer,
    &HintGossip,
    &PinService,
    &ChainService,
    &LedgerIndexer,
    &LedgerScrubber,
    &ReplicationService,
    &AuditService,
    &ScrubService,
    &WatchService,
    &AlertService,
];

/// A node that is serving. Dropping it stops it, once the requests under way are done.
pub struct Server {
    context: Context,
    pub(crate) server: Arc<ServerState>,
    /// Dropped to tell the threads to end.
    running: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

/// Starts serving on `listen`, or on the configured addresses if that is empty.
pub fn serve(context: &Context, listen: &[Multiaddr]) -> Result<Server> {
    let config = Config::read(&context.folder)?;
    let refuse_second = |route| match route {
        Route::Here(_) => Ok(()),
        Route::Server(_) => Err(NodeError::ServerConflict
            .because(format!("`warchain serve` already runs on {}", context.folder.display()))),
    };
    refuse_second(operation::route(context)?)?;
    let mut folder_lock = File::open(&context.folder).ok().filter(|folder| {
        folder.try_lock().is_ok() || {
            context.notice_wait("waiting for the commands that are using this repository");
            folder.lock().is_ok()
        }
    });
    if socket::is_answered(&context.folder) {
        drop(folder_lock);
        return serve(context, listen);
    }
    let disk = DiskState::default();
    let lock = lock_to_serve(context, &disk)?;
    let ((bound, listener), folder) = (crossbeam_channel::bounded(1), context.folder.clone());
    disk.write_or_postpone(move || {
        _ = bound.send(socket::bind(&folder)?);
        drop(folder_lock.take());
        Ok(())
    })?;

    let repository = open_to_serve(context, &lock, &disk)?;
    let (key, folder) = (key_to_serve(context, &repository, &disk)?, context.folder.clone());
    disk.write_or_postpone(move || Config::create(&folder))?;
    let host = PeerHost::new(repository, &config, &key)?;
    let network = Network::start(&context.folder, config, &key, Some(host.clone()))?;
    if !network.listen(listen)? {
        context.observer.notice("a relay has not given a reservation yet; still trying");
    }
    let states = ServiceStates::default()
        .with(host.hints.clone())
        .with(host.replication.clone())
        .with(host.shared_crawls.clone())
        .with(Arc::new(ChainHandle::new()))
        .with(Arc::<AnnouncerState>::default())
        .with(Arc::<ActivePins>::default())
        .with(Arc::<ResultCache>::default())
        .with(Arc::<LossCount>::default())
        .with(Arc::<ListChanged>::default())
        .with(Arc::<InterfaceUrl>::default())
        .with(Arc::<warchain_replay::ReplayCache>::default());
    let server = Arc::new(ServerState::new(lock, Arc::clone(&host.repository), key, network, disk, states));
    drop(host);
    let serving =
        Context { server: Some(server.clone()), peers: Vec::new(), timeout: None, ..context.clone() }
            .acting_as("server");
    // Pending crawls go to the chain's thread, which first hears where the peers are.
    if server.is_writable() {
        let recovered = serving.writing().map(drop);
        server.note(recovered.as_ref().copied());
        unless_unwritable(recovered)?;
    }
    unless_unwritable(announce(&serving, &server))?;
    let dials = server.network.connect(&context.peers, None)?;
    dials.failures().iter().for_each(|failure| context.observer.notice(&format!("{failure}; still trying")));

    let (running, stopped) = crossbeam_channel::bounded(0);
    let start = |service: &'static dyn Service| {
        let (serving, server, stopped) = (serving.clone(), server.clone(), stopped.clone());
        thread::spawn(move || service.run(&serving, &server, &stopped))
    };
    let mut threads = Vec::from(SERVICES.map(start));
    let answering = serving.clone();
    threads.insert(0, thread::spawn(move || take_calls(&answering, &listener, &stopped)));
    Ok(Server { context: serving, server, running: Some(running), threads })
}

impl Server {
    /// The context for work in this process. The repository stays locked while any clone of it lives.
    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn config(&self) -> &Config {
        &self.server.network.config
    }

    /// Where peers can reach it, each address ending in `/p2p/ID`.
    pub fn addresses(&self) -> Result<Vec<Multiaddr>> {
        self.server.network.addresses()
    }

    /// Has alerts link to the web interface at this base URL.
    pub fn offer_interface_at(&self, url: &str) {
        _ = self.server.state::<InterfaceUrl>().0.set(url.to_owned());
    }

    /// Publishes hints that lead to replay at this base URL.
    pub fn offer_replay_at(&self, url: &str) -> Result<()> {
        *self.server.state::<HintState>().base.lock() = Some(format!("{url}/web"));
        renew_own_map(self.context(), &self.server, &mut None).map(drop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.running = None;
        socket::close(&self.context.folder);
        self.server.network.stop();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        _ = fs::remove_dir_all(socket::run_folder(&self.context.folder));
    }
}
