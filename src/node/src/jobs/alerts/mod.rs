//! Telling people of changes and of failing pages, by webhook and by e-mail, at least once each.
//!
//! `message.rs` words an alert, `webhook.rs` and `email.rs` send it, and `delivery.rs` works through the queue.

pub(crate) mod delivery;
pub(crate) mod email;
mod message;
mod waiting;
mod webhook;

pub(crate) use self::waiting::DiscardAlerts;
pub use self::waiting::{WaitingAlerts, discard_alerts, waiting_alerts};
