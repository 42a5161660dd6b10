//! What a node knows of its partners' copies, and what it answers them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, select};
use parking_lot::{Mutex, RwLock};
use serde_bytes::ByteBuf;
use warchain_common::{Digest, Error, Result};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::{Chain, Charter};
use warchain_network::Config;
use warchain_repository::access::Viewer;
use warchain_store::Cid;
use warchain_store::dag::cbor;

use super::keeper::used_bytes;
use crate::Node;
use crate::replicas::{
    Answer, Demand, Holding, MAX_ASKED, Papers, Periods, Question, Roster, Status, Superseded, pack_blocks,
};
use crate::repository::Repository;

/// An answer takes nothing further once it would pass this.
const MAX_ANSWER_BYTES: usize = 3 << 20;

pub(crate) struct Custody {
    pub(super) config: Config,
    /// A quota that is 0 only by default, as when the settings are lost, is no request to delete copies.
    pub(super) is_quota_set: bool,
    pub(super) key: PublicKey,
    pub(super) periods: Periods,
    pub(super) papers: RwLock<Papers>,
    pub(super) roster: RwLock<Roster>,
    /// When each auditor's allowance for each policy is full again. Held while a challenge is answered.
    pub(super) allowances: Mutex<HashMap<(PublicKey, Digest), Instant>>,
    /// Held while this node audits.
    pub(super) auditing: Mutex<()>,
    /// Rings when something has changed here or at a partner.
    pub news: Bell,
    /// Rings when a copy may have become ready for its audit.
    pub(super) polled: Bell,
    /// Rings when a block could not be read.
    pub(super) doubt: Bell,
    pub counters: Counters,
}

/// What has happened since the server started.
#[derive(Default)]
pub(crate) struct Counters {
    pub audits_passed: AtomicU64,
    pub audits_failed: AtomicU64,
    pub challenges_answered: AtomicU64,
    pub challenges_refused: AtomicU64,
    pub scrubbed_bytes: AtomicU64,
    pub damaged_packs: AtomicU64,
    pub repaired_blocks: AtomicU64,
    pub moved_bytes: AtomicU64,
}

/// Wakes one thread early.
pub(crate) struct Bell(Sender<()>, Receiver<()>);

impl Default for Bell {
    fn default() -> Self {
        let (ring, rung) = crossbeam_channel::bounded(1);
        Self(ring, rung)
    }
}

impl Bell {
    pub fn ring(&self) {
        _ = self.0.try_send(());
    }

    /// Waits for `least`, and then until it rings or `most` is over. `None` once the server stops.
    pub(super) fn wait(&self, least: Duration, most: Duration, stopped: &Receiver<()>) -> Option<bool> {
        (stopped.recv_timeout(least) == Err(RecvTimeoutError::Timeout)).then_some(())?;
        select! {
            recv(stopped) -> _ => None,
            recv(self.1) -> _ => Some(true),
            default(most.saturating_sub(least)) => Some(self.1.try_recv().is_ok()),
        }
    }
}

impl Node {
    pub(crate) fn custody(&self, repository: &Repository) -> Result<Arc<Custody>> {
        let Some(served) = &self.served else {
            let key = repository.public_key()?.unwrap_or(PublicKey([0; 32]));
            return Ok(Custody::open(repository, &Config::read(&self.folder)?, key)?.into());
        };
        Ok(served.custody.clone())
    }

    /// Tells of a duty's failure once, and not each time that it recurs.
    pub(super) fn mention_failure(&self, task: &str, outcome: Result<()>, last: &mut Option<String>) {
        let Some(served) = self.served.as_ref().filter(|it| it.network.require_running().is_ok()) else {
            return;
        };
        served.note(outcome.as_ref().copied());
        let failure = outcome.err().map(|error| format!("cannot {task}: {error}"));
        failure.iter().filter(|_| failure != *last).for_each(|failure| self.observer.notice(failure));
        *last = failure;
    }
}

impl Repository {
    /// The other members of this repository's chain with their names, and the partners in its settings.
    pub(crate) fn partners(&self, config: &Config) -> Result<BTreeMap<PublicKey, String>> {
        let mut partners = BTreeMap::from_iter(config.partners.iter().map(|key| (*key, String::new())));
        if let Some(chain) = self.home_chain()? {
            let tip = self.tip(&chain)?;
            partners.extend(
                tip.roll().members.iter().filter(|it| it.admitted).map(|it| (it.key, it.name.clone())),
            );
        }
        Ok(partners)
    }
}

impl Custody {
    pub fn open(repository: &Repository, config: &Config, key: PublicKey) -> Result<Self> {
        let (folder, (allowances, auditing, news, polled, doubt, counters)) =
            (repository.store.folder(), Default::default());
        let (papers, roster) = (Papers::read(folder)?.into(), Roster::read(folder)?.into());
        let periods = Periods::of_seconds(config.grace_seconds, config.audit_seconds);
        Ok(Self {
            config: config.clone(),
            is_quota_set: Config::sets_quota(folder),
            key,
            periods,
            papers,
            roster,
            allowances,
            auditing,
            news,
            polled,
            doubt,
            counters,
        })
    }

    /// The other partners. While the ledger is damaged they are those of the last poll, who can mend it.
    pub(super) fn partners(&self, repository: &Repository) -> Result<BTreeSet<PublicKey>> {
        let mut partners = match Error::if_available(repository.partners(&self.config))? {
            Some(partners) => BTreeSet::from_iter(partners.into_keys()),
            None => self
                .roster
                .read()
                .heard
                .get(&self.key)
                .iter()
                .flat_map(|it| &it.status.partners)
                .chain(&self.config.partners)
                .copied()
                .collect(),
        };
        partners.remove(&self.key);
        Ok(partners)
    }

    /// The partners, the authorities, and the members of each policy that this node is part of.
    pub(super) fn acquaintances(&self, repository: &Repository) -> Result<BTreeSet<PublicKey>> {
        let mut keys = self.partners(repository)?;
        keys.extend(&self.config.authorities);
        keys.extend(self.papers.read().policies().flat_map(|it| it.circle.iter().chain([&it.sponsor])));
        keys.remove(&self.key);
        Ok(keys)
    }

    /// The other keepers of each crawl that this node has asked for copies of.
    pub fn keepers_by_root(&self, repository: &Repository) -> Result<BTreeMap<Digest, BTreeSet<PublicKey>>> {
        let mut keepers = BTreeMap::<_, BTreeSet<_>>::new();
        for policy in self.own_policies() {
            let roster = self.roster.read();
            let keys =
                policy.circle.iter().filter(|key| **key != self.key && roster.is_keeper(key, &policy.id()));
            for root in Error::if_available(repository.versions_and_crawls(&policy.root))?.unwrap_or_default()
            {
                keepers.entry(Digest::in_cid(&root)).or_default().extend(keys.clone());
            }
        }
        Ok(keepers)
    }

    /// This node's status, as far as `asker` may know it.
    pub(super) fn status_for(&self, repository: &Repository, asker: &PublicKey) -> Result<Status> {
        let (kept, partners, book) =
            (repository.kept()?, self.partners(repository)?, repository.access.book());
        let (papers, roster) = (self.papers.read(), self.roster.read());
        let is_shown = |policy: &Demand| {
            *asker == self.key
                || policy.includes(asker)
                || (policy.former.contains(asker) && roster.is_keeper(asker, &policy.id()))
        };
        let mut holdings = Vec::new();
        for policy in papers.policies().filter(|policy| is_shown(policy)) {
            let id = policy.id();
            holdings.extend(match kept.get(&id) {
                None if policy.sponsor == self.key && policy.is_live() => Some(Holding {
                    policy: id,
                    whole: repository.has_all_of(&policy.root)?.then(|| policy.subject()),
                    is_leaving: false,
                }),
                copy => copy.map(|it| Holding {
                    policy: id,
                    whole: it.whole.as_ref().map(Digest::in_cid),
                    is_leaving: it.is_leaving,
                }),
            });
        }
        let superseded = kept
            .iter()
            .filter(|(id, copy)| **id != copy.policy_id() && copy.spare_since.is_none())
            .filter(|(_, copy)| papers.policy(&copy.policy_id()).is_some_and(is_shown))
            .map(|(_, copy)| Superseded { policy: copy.policy_id(), root: copy.root })
            .collect();
        let hashes = papers.hashes(is_shown, book.tombstones().map(|(id, _)| *id));
        Ok(Status {
            quota: self.config.quota,
            used: used_bytes(&kept),
            partners: partners.into_iter().collect(),
            holdings,
            superseded,
            papers: hashes,
            ledger: repository.lone_ledger(&self.key)?,
        })
    }

    /// `None` if the question is not about copies. `repository` has the asker's screen.
    pub fn answer(&self, repository: &Repository, question: &[u8]) -> Option<Vec<u8>> {
        let answer = self.answer_question(repository, cbor::decode(question).ok()?);
        // An error may name paths on this disk.
        cbor::encode(&answer.unwrap_or_else(|_| Answer::Refused("it cannot use its repository".into()))).ok()
    }

    fn answer_question(&self, screened: &Repository, question: Question) -> Result<Answer> {
        let repository = &screened.unscreened();
        let asker = match screened.viewer {
            Some(Viewer::Peer(key)) if self.acquaintances(repository)?.contains(&key) => key,
            _ => return Ok(Answer::Refused("it does not have this key among its partners".into())),
        };
        Ok(match question {
            Question::Status { known, has_news } => {
                if has_news {
                    self.news.ring();
                }
                let answer = Answer::Status(self.status_for(repository, &asker)?);
                if known == Some(Digest::of(&cbor::encode(&answer)?)) { Answer::Unchanged {} } else { answer }
            }
            Question::Papers(hashes) => Answer::Papers(self.papers_for(repository, &asker, &hashes)?),
            Question::Challenge(challenge) => self.prove(repository, asker, &challenge)?,
            Question::Blocks(cids) => blocks_for(screened, &asker, &cids)?,
            Question::Charter {} => match repository.home_chain()? {
                Some(chain) if repository.tip(&chain)?.roll().author(&asker).is_ok() => Answer::Charter(
                    Charter::of(&repository.store, &Chain::read(&repository.store, &chain)?)?.to_json(),
                ),
                _ => Answer::Refused("the key is no member of its chain".into()),
            },
        })
    }

    fn papers_for(
        &self,
        repository: &Repository,
        asker: &PublicKey,
        hashes: &[Digest],
    ) -> Result<Vec<ByteBuf>> {
        let (shown, book) =
            (BTreeSet::from_iter(self.status_for(repository, asker)?.papers), repository.access.book());
        let (mut papers, mut bytes) = (Vec::new(), 0);
        for hash in hashes.iter().take(MAX_ASKED).filter(|hash| shown.contains(hash)) {
            let paper = book
                .tombstone(hash)
                .map_or_else(|| self.papers.read().bytes_of(hash), |it| it.to_bytes().map(Some))?;
            bytes += paper.as_ref().map_or(0, Vec::len);
            if bytes > MAX_ANSWER_BYTES {
                break;
            }
            papers.extend(paper.map(ByteBuf::from));
        }
        Ok(papers)
    }
}

/// In the order of the packs, in which like lies beside like.
fn blocks_for(screened: &Repository, asker: &PublicKey, cids: &[Cid]) -> Result<Answer> {
    // Held to the end, since what an audit begun meanwhile withholds would pass for lost.
    let sampled = screened.access.veil.sampled.read();
    if sampled.contains_key(asker) {
        return Ok(Answer::Auditing {});
    }
    let (mut held, mut blocks, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (place, cid) in cids.iter().enumerate().take(MAX_ASKED) {
        held.extend(screened.store.pack_order(cid)?.map(|order| (order, place)));
    }
    held.sort_unstable();
    for (_, place) in held {
        let Some(block) = Error::if_available(screened.store.get(&cids[place]))? else {
            continue;
        };
        bytes += block.data().len();
        if bytes > MAX_ANSWER_BYTES {
            break;
        }
        blocks.push((place, block));
    }
    pack_blocks(&blocks).map(Answer::Blocks)
}
