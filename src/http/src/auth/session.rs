//! The browsers that are signed in. Sessions are kept only in memory, so a restart ends them.
//!
//! A session's cookie only reads, since a browser sends it to every port of a host, whichever page asks.
//! A change also needs the session's key, which only the interface's own pages hold.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::time::{Duration, SystemTime};

use axum::http::HeaderMap;
use parking_lot::Mutex;
use warchain_common::{Digest, Result};
use warchain_store::IoContext;

use super::reader::{Reader, token_in};
use crate::message::headers::authorization;

/// The scheme of the Authorization header that stands for a session's cookie inside the server.
pub(crate) const SESSION_SCHEME: &str = "Session";
const UPLOAD_KEY_HEADER: &str = "warchain-upload-key";
const SESSION_TIME: Duration = Duration::from_secs(12 * 60 * 60);
/// The limit is for each token, so that no reader can end another's sessions.
const MAX_SESSIONS_OF_TOKEN: usize = 1024;
const TICKET_TIME: Duration = Duration::from_secs(120);
const MAX_TICKETS: usize = 4096;

/// Secrets are looked up by their hashes, so that the time of a comparison tells nothing.
#[derive(Default)]
pub(crate) struct Sessions {
    live: Mutex<HashMap<Digest, Session>>,
    tickets: Mutex<VecDeque<(Digest, Ticket)>>,
}

struct Session {
    reader: Reader,
    upload_key: Digest,
    end: SystemTime,
}

/// The secrets of a session that has just begun.
pub(crate) struct NewSession {
    pub id: String,
    pub upload_key: String,
}

/// Carries a session to an origin on another host. It works once.
pub(crate) struct Ticket {
    pub session: String,
    /// Where the browser goes next. A frame goes nowhere.
    pub destination: Option<String>,
    end: SystemTime,
}

impl Sessions {
    pub fn begin(&self, reader: Reader) -> Result<NewSession> {
        let (new, now) = (NewSession { id: secret()?, upload_key: secret()? }, SystemTime::now());
        let mut live = self.live.lock();
        live.retain(|_, session| session.end > now);
        let own =
            Vec::from_iter(live.iter().filter(|it| it.1.reader == reader).map(|(id, it)| (it.end, *id)));
        if let Some((_, oldest)) = own.iter().min().filter(|_| own.len() >= MAX_SESSIONS_OF_TOKEN) {
            live.remove(oldest);
        }
        live.insert(
            hash(&new.id),
            Session { reader, upload_key: hash(&new.upload_key), end: now + SESSION_TIME },
        );
        Ok(new)
    }

    pub fn end(&self, id: &str) {
        self.live.lock().remove(&hash(id));
    }

    pub fn reader(&self, id: &str) -> Option<Reader> {
        self.live.lock().get(&hash(id)).filter(|it| it.end > SystemTime::now()).map(|it| it.reader.clone())
    }

    /// Who sends a request, by its session or else by its token.
    pub fn reader_of(&self, headers: &HeaderMap) -> Option<Reader> {
        session_in(headers).map_or_else(|| token_in(headers).map(Reader::Token), |id| self.reader(id))
    }

    /// Whether a request has a session, and that session's key.
    pub fn has_key(&self, headers: &HeaderMap) -> bool {
        let Some((id, key)) = session_in(headers).zip(headers.get(UPLOAD_KEY_HEADER)) else { return false };
        self.reader(id).is_some()
            && self.live.lock().get(&hash(id)).is_some_and(|it| it.upload_key == Digest::of(key.as_bytes()))
    }

    pub fn issue_ticket(&self, session: &str, destination: Option<String>) -> Result<String> {
        let (ticket, end) = (secret()?, SystemTime::now() + TICKET_TIME);
        let mut tickets = self.tickets.lock();
        tickets.truncate(MAX_TICKETS - 1);
        tickets.push_front((hash(&ticket), Ticket { session: session.into(), destination, end }));
        Ok(ticket)
    }

    pub fn redeem(&self, ticket: &str) -> Option<Ticket> {
        let (wanted, mut tickets) = (hash(ticket), self.tickets.lock());
        let place = tickets.iter().position(|(it, _)| *it == wanted)?;
        tickets.remove(place).map(|(_, ticket)| ticket).filter(|it| it.end > SystemTime::now())
    }
}

/// The id of the session that a request came with.
pub(crate) fn session_in(headers: &HeaderMap) -> Option<&str> {
    authorization(headers).filter(|(scheme, _)| *scheme == SESSION_SCHEME).map(|(_, id)| id)
}

/// 32 random bytes, in hex.
pub(super) fn secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|it| io::Error::other(it.to_string())).context("make", "a secret")?;
    Ok(hex::encode(bytes))
}

fn hash(secret: &str) -> Digest {
    Digest::of(secret.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_with_too_many_sessions_loses_only_its_own() {
        let sessions = Sessions::default();
        let owner = sessions.begin(Reader::Owner).unwrap().id;
        let begin = |_| sessions.begin(Reader::Token("clerk".into())).unwrap().id;
        let ids = Vec::from_iter((0..=MAX_SESSIONS_OF_TOKEN).map(begin));
        assert_eq!(ids.iter().filter(|id| sessions.reader(id).is_some()).count(), MAX_SESSIONS_OF_TOKEN);
        assert!(sessions.reader(&owner) == Some(Reader::Owner));
    }

    #[test]
    fn a_session_and_a_ticket_lapse() {
        let sessions = Sessions::default();
        let id = sessions.begin(Reader::Owner).unwrap().id;
        let ticket = sessions.issue_ticket(&id, None).unwrap();
        sessions.live.lock().values_mut().for_each(|it| it.end -= SESSION_TIME);
        sessions.tickets.lock().iter_mut().for_each(|(_, it)| it.end -= TICKET_TIME);
        assert!(sessions.reader(&id).is_none() && sessions.redeem(&ticket).is_none());
    }
}
