//! SIGINT and SIGTERM, for the commands that run until they are stopped.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use warchain_common::Result;
use warchain_store::IoContext;

/// Receives a message at the first signal. A second ends the process at once, which loses nothing
/// that was reported as stored.
pub(crate) fn stop_signal() -> Result<crossbeam_channel::Receiver<()>> {
    let listen = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let signals =
            runtime.block_on(async { [SignalKind::interrupt(), SignalKind::terminate()].map(signal) });
        let [interrupt, terminate] = signals;
        io::Result::Ok((runtime, interrupt?, terminate?))
    };
    let (runtime, mut interrupt, mut terminate) = listen().context("listen for", "signals")?;
    let (sender, stop) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || {
        let mut wait = || {
            runtime.block_on(async {
                tokio::select! { _ = interrupt.recv() => 130, _ = terminate.recv() => 143 }
            })
        };
        wait();
        _ = sender.send(());
        std::process::exit(wait());
    });
    Ok(stop)
}
