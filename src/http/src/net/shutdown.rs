//! The signal that the server is stopping.

use std::time::Duration;

use tokio::sync::watch;

/// How long responses that have started may go on after the signal.
pub(crate) const GRACE_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(crate) struct Shutdown(watch::Sender<bool>);

impl Shutdown {
    pub fn begin(&self) {
        self.0.send_replace(true);
    }

    pub fn has_begun(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn begun(&self) {
        _ = self.0.subscribe().wait_for(|has_begun| *has_begun).await;
    }
}
