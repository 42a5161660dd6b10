//! Moving work away from providers that are gone, late or lying, and knowing when to give up.

use std::time::{Duration, Instant};

use libp2p::PeerId;
use warchain_common::text::counted;
use warchain_common::{Error, Result};
use warchain_store::Cid;

use super::{MAX_ORPHANS, Session};
use crate::bitswap::exchange::{Ask, Contact, Subscription};
use crate::bitswap::provider::Want;

/// Without a deadline, a fetch ends after this long without a block.
const STALL: Duration = Duration::from_secs(60);
/// How long a provider may keep wants that an idle one could meet.
const GRACE: Duration = Duration::from_secs(1);
const MAX_NAMED_BLOCKS: usize = 3;

impl Session<'_> {
    /// Gives each want to the best provider that has not refused it.
    pub(super) fn redirect(&mut self, wants: Vec<Want>) {
        for want in wants {
            let willing = self.providers.iter_mut().filter(|(peer, _)| !want.refused.contains(peer));
            match willing.map(|(_, it)| it).min_by_key(|it| (it.rank(), it.backlog.len() / 256)) {
                Some(provider) => provider.backlog.push_back(want),
                None => self.search.orphans.push_back(want.cid),
            }
        }
    }

    /// Takes a provider's work away. It gets it back only for want of a better one.
    pub(super) fn leave(&mut self, peer: &PeerId, exchange: &Subscription) {
        let Some(provider) = self.providers.get_mut(peer) else { return };
        let mut wants = provider.take_pending();
        exchange.send(peer, Ask::Cancel, wants.iter().map(|want| &want.cid));
        wants.extend(provider.backlog.drain(..));
        provider.rest();
        self.redirect(wants);
    }

    /// Deals with providers that are gone or late, looks for more, and gives up when it is time.
    pub(super) fn review(&mut self, exchange: &Subscription) -> Result<()> {
        // Before the contacts are read, so that a peer which has just been reached is among them.
        let dials_are_done = self.search.errand.is_done();
        let contacts = exchange.contacts();
        self.drop_lost_providers(&contacts);
        let is_one_idle = self.providers.values().any(|it| it.load() == 0 && it.rank() == (false, false));
        let mut late = Vec::new();
        for (peer, provider) in self.providers.iter_mut().filter(|(_, it)| !it.pending.is_empty()) {
            if provider.heard_at.elapsed() > provider.patience {
                provider.patience *= 2;
                late.push(*peer);
            } else if is_one_idle && provider.asked_at.elapsed() > GRACE && !provider.rank().1 {
                late.push(*peer);
            }
        }
        late.iter().for_each(|peer| self.leave(peer, exchange));

        let can_go_on = self.frontier.len() + self.missing.len() > 0
            && !self.providers.is_empty()
            && self.search.orphans.len() < MAX_ORPHANS;
        let all_said_no = self.search.advance(self.network, exchange, &contacts, dials_are_done)
            && !self.search.orphans.is_empty()
            && self.providers.values().all(|provider| provider.load() == 0)
            && !can_go_on;
        let nobody =
            if self.search.has_silent_peers() { "nobody who answers has it" } else { "nobody has it" };
        let reason = match self.terms.deadline {
            Some(deadline) if Instant::now() >= deadline => "the time is up",
            None if self.progress_at.elapsed() > STALL => "nothing has arrived for a minute",
            None if all_said_no && !self.has_lost_provider => nobody,
            _ if all_said_no && !self.insists => nobody,
            _ => return Ok(()),
        };
        Err(Error::NotFound(self.describe_missing(reason, contacts.len())))
    }

    fn drop_lost_providers(&mut self, contacts: &[Contact]) {
        let mut wants = Vec::new();
        self.providers.retain(|peer, provider| {
            let now = contacts.iter().find(|it| it.peer == *peer && it.link == provider.contact.link);
            match now {
                Some(contact) => provider.contact = *contact,
                None => {
                    wants.extend(provider.take_pending().into_iter().chain(provider.backlog.drain(..)));
                    self.has_lost_provider |= !provider.has_lied;
                }
            }
            now.is_some()
        });
        self.redirect(wants);
    }

    fn describe_missing(&self, reason: &str, contacts: usize) -> String {
        let asked = self
            .providers
            .values()
            .flat_map(|it| it.pending.values().map(|(_, want)| want).chain(&it.backlog));
        let cids = self.search.orphans.iter().chain(asked.map(|want| &want.cid)).chain(&self.missing);
        let named = Vec::from_iter(cids.take(MAX_NAMED_BLOCKS).map(Cid::to_string));
        let missing = match self.unfinished() - named.len() {
            0 => named.join(", "),
            others => format!("{} and at least {}", named.join(", "), counted(others as u64, "more block")),
        };
        let peers = match contacts {
            0 if !self.search.errand.is_done() => {
                "a peer that was dialled has not answered; is it up, and has it the same swarm key, or none?"
                    .to_owned()
            }
            0 => "no peer is connected".to_owned(),
            count => format!("asked {}", counted(count as u64, "peer")),
        };
        let lies = self.liars.iter().map(|peer| format!("{peer} sent wrong bytes"));
        let notes = Vec::from_iter([peers].into_iter().chain(lies).chain(self.search.errand.failures()));
        format!("missing {missing}: {reason} ({})", notes.join("; "))
    }
}
