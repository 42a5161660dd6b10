//! A running node: it holds the repository, serves peers, and carries out other commands' requests.

use std::fs::{self, File};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError, select};
use warchain_common::{Error, Result};
use warchain_network::{Config, Multiaddr, Network};

use crate::Node;
use crate::disk::{Disk, unless_unwritable};
use crate::served::{Current, Served};
use crate::socket::{self, Route};

const MAX_CALLS: usize = 256;

/// A thread's work, until the receiver says to stop.
type Duty = Box<dyn FnOnce(&Node, &Served, &Receiver<()>) + Send>;

/// A node that is serving. Dropping it stops it, once the requests under way are done.
pub struct Server {
    node: Node,
    pub(crate) served: Arc<Served>,
    /// Dropped to tell the threads to end.
    running: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Node {
    /// Starts serving on `listen`, or on the configured addresses if that is empty.
    pub fn serve(&self, listen: &[Multiaddr]) -> Result<Server> {
        let config = Config::read(&self.folder)?;
        let refuse_second = |route| match route {
            Route::Here(_) => Ok(()),
            Route::Server(_) => {
                Err(Error::Refused(format!("`warchain serve` already runs on {}", self.folder.display())))
            }
        };
        refuse_second(self.route()?)?;
        let mut gate = File::open(&self.folder).ok().filter(|folder| {
            folder.try_lock().is_ok() || {
                self.observer.notice("waiting for the commands that are using this repository");
                folder.lock().is_ok()
            }
        });
        if socket::is_answered(&self.folder) {
            drop(gate);
            return self.serve(listen);
        }
        let disk = Disk::default();
        let lock = self.lock_to_serve(&disk)?;
        let ((bound, listener), folder) = (crossbeam_channel::bounded(1), self.folder.clone());
        disk.write_or_postpone(move || {
            _ = bound.send(socket::bind(&folder)?);
            drop(gate.take());
            Ok(())
        })?;

        let repository = self.open_to_serve(&lock, &disk)?;
        let (key, folder) = (self.key_to_serve(&repository, &disk)?, self.folder.clone());
        disk.write_or_postpone(move || Config::create(&folder))?;
        let current = Current::new(repository, &config, &key)?;
        let network = Network::start(&self.folder, config, &key, Some(current.clone()))?;
        if !network.listen(listen)? {
            self.observer.notice("a relay has not given a reservation yet; still trying");
        }
        let served = Arc::new(Served::new(lock, current, key, network, disk));
        let node = Node { served: Some(served.clone()), peers: Vec::new(), patience: None, ..self.clone() };
        // Pending crawls go to the chain's thread, which first hears where the peers are.
        if served.is_writable() {
            let recovered = node.writing().map(drop);
            served.note(recovered.as_ref().copied());
            unless_unwritable(recovered)?;
        }
        unless_unwritable(node.announce(&served, &mut Default::default()))?;
        let dials = served.network.connect(&self.peers, None)?;
        dials.failures().iter().for_each(|failure| self.observer.notice(&format!("{failure}; still trying")));

        let (running, stopped) = crossbeam_channel::bounded(0);
        let spawn = |work: Duty| {
            let (node, served, stopped) = (node.clone(), served.clone(), stopped.clone());
            thread::spawn(move || work(&node, &served, &stopped))
        };
        let threads = vec![
            spawn(Box::new(move |node, _, stopped| node.take_calls(&listener, stopped))),
            spawn(Box::new(Node::keep_watching_disk)),
            spawn(Box::new(Node::keep_announcing)),
            spawn(Box::new(Node::keep_hints)),
            spawn(Box::new(Node::keep_pinning)),
            spawn(Box::new(Node::keep_chain)),
            spawn(Box::new(Node::keep_indexing)),
            spawn(Box::new(Node::keep_ledger_whole)),
            spawn(Box::new(Node::keep_copies)),
            spawn(Box::new(Node::keep_auditing)),
            spawn(Box::new(Node::keep_scrubbing)),
        ];
        Ok(Server { node, served, running: Some(running), threads })
    }

    fn take_calls(&self, listener: &Receiver<UnixListener>, stopped: &Receiver<()>) {
        let listener = select! {
            recv(listener) -> listener => listener.ok(),
            recv(stopped) -> _ => None,
        };
        // A socket that was bound after the stop has missed the connection that wakes it.
        let Some(listener) = listener.filter(|_| stopped.try_recv() == Err(TryRecvError::Empty)) else {
            return;
        };
        thread::scope(|scope| {
            let mut calls = Vec::new();
            for stream in listener.incoming() {
                if stopped.try_recv() == Err(TryRecvError::Disconnected) {
                    return;
                }
                let is_refused = stream.is_err();
                // An ended thread keeps its stack for as long as its handle is held.
                calls.retain(|call: &thread::ScopedJoinHandle<()>| !call.is_finished());
                calls.extend(stream.map(|stream| scope.spawn(|| self.answer_call(stream))));
                // Further callers wait in the socket's queue.
                while calls.len() >= MAX_CALLS {
                    calls.retain(|call| !call.is_finished());
                    thread::sleep(Duration::from_millis(10));
                }
                thread::sleep(Duration::from_millis(if is_refused { 100 } else { 0 }));
            }
        });
    }
}

impl Server {
    /// The node, for work in this process. The repository stays locked while any clone of it lives.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The settings that it started with.
    pub fn config(&self) -> &Config {
        &self.served.network.config
    }

    /// Where peers can reach it, each address ending in `/p2p/ID`.
    pub fn addresses(&self) -> Result<Vec<Multiaddr>> {
        self.served.network.addresses()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.running = None;
        socket::close(&self.node.folder);
        self.served.network.stop();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        _ = fs::remove_dir_all(socket::run_folder(&self.node.folder));
    }
}
