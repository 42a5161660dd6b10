//! A repository's rules, staff and tombstones. They are plain files, so no damage to a pack can lift one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warchain_common::digest::Hasher;
use warchain_common::{Code, Digest, Result, state_file};
use warchain_store::{Cid, Store, short_key};

use crate::RepositoryError::TombstoneDamaged;
use crate::access::{Action, LeftOut, Rule, RuleId, Staff, StaffToken, Tombstone};

const RULES_FILE: &str = "access.json";
const STAFF_FILE: &str = "staff.json";
/// The tombstones that are obeyed here, and those that only explain why blocks never came.
const OBEYED: &str = "tombstones/obeyed";
const NOTED: &str = "tombstones/noted";

#[derive(Serialize, Deserialize)]
struct RulesFile {
    rules: Vec<Rule>,
}

#[derive(Default, Serialize, Deserialize)]
struct StaffFile {
    staff: Vec<StaffToken>,
}

#[derive(Clone, Default)]
pub struct RuleSet {
    pub staff: Vec<StaffToken>,
    rules: Vec<Rule>,
    places: HashMap<RuleId, usize>,
    /// The indexes in `rules` of the wide rules over each root, by its short key.
    over_root: HashMap<u64, Vec<usize>>,
    /// Likewise for the rules that give out credentials.
    grants_over_root: HashMap<u64, Vec<usize>>,
    pub obeyed: BTreeMap<Digest, Arc<Tombstone>>,
    pub noted: BTreeMap<Digest, Arc<Tombstone>>,
    erased_captures: Arc<HashSet<Digest>>,
}

impl RuleSet {
    pub fn read(repository: &Path) -> Result<Self> {
        let rules = state_file::read::<RulesFile>(&repository.join(RULES_FILE))?.map(|file| file.rules);
        let [obeyed, noted] = [OBEYED, NOTED].map(|kind| read_tombstones(&repository.join(kind)));
        let StaffFile { staff } = state_file::read(&repository.join(STAFF_FILE))?.unwrap_or_default();
        Ok(Self { staff, obeyed: obeyed?, noted: noted?, ..Self::default() }
            .with_rules(rules.unwrap_or_default())
            .with_erased_captures())
    }

    pub fn with_rules(&self, rules: Vec<Rule>) -> Self {
        let (mut over_root, mut grants_over_root) = (HashMap::new(), HashMap::new());
        for (place, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.is_wide()) {
            let over: &mut HashMap<_, Vec<_>> =
                if rule.action.is_for_credentials() { &mut grants_over_root } else { &mut over_root };
            rule.roots
                .iter()
                .for_each(|root| over.entry(short_key(root.hash().digest())).or_default().push(place));
        }
        let places = rules.iter().enumerate().map(|(place, rule)| (rule.id, place)).collect();
        Self { rules, places, over_root, grants_over_root, ..self.clone() }
    }

    pub fn write_rules(&self, repository: &Path) -> Result<()> {
        state_file::write(&repository.join(RULES_FILE), &RulesFile { rules: self.rules.clone() })
    }

    /// Stores a new list of staff.
    pub fn with_staff(&self, repository: &Path, staff: Vec<StaffToken>) -> Result<Self> {
        let file = StaffFile { staff };
        state_file::write(&repository.join(STAFF_FILE), &file)?;
        Ok(Self { staff: file.staff, ..self.clone() })
    }

    /// Whose token has this hash, unless it has expired.
    pub fn staff_with(&self, sha256: &Digest) -> Option<&Staff> {
        self.staff.iter().find(|it| it.sha256 == *sha256).map(|it| &it.staff).filter(|it| !it.has_expired())
    }

    /// Stores tombstones whose signatures have been checked.
    pub fn with_tombstones(&self, repository: &Path, tombstones: &[Tombstone], obeys: bool) -> Result<Self> {
        let mut rule_set = self.clone();
        for tombstone in tombstones {
            let id = tombstone.id()?;
            let path = |kind| -> PathBuf { repository.join(kind).join(id.to_string()) };
            if obeys {
                state_file::write_bytes(&path(OBEYED), &tombstone.to_bytes()?)?;
                state_file::remove(&path(NOTED))?;
                rule_set.noted.remove(&id);
                rule_set.obeyed.insert(id, tombstone.clone().into());
            } else if rule_set.tombstone(&id).is_none() {
                state_file::write_bytes(&path(NOTED), &tombstone.to_bytes()?)?;
                rule_set.noted.insert(id, tombstone.clone().into());
            }
        }
        Ok(rule_set.with_erased_captures())
    }

    fn with_erased_captures(self) -> Self {
        let captures = self.obeyed.values().flat_map(|it| &it.content.captures).copied().collect();
        Self { erased_captures: Arc::new(captures), ..self }
    }

    /// Tells a store which blocks are absent on purpose.
    pub fn apply_to(&self, store: &Store) {
        // The blocks of a list that cannot be read count as missing, which `check` reports.
        _ = LeftOut::apply_to(store);
        store.ban(self.obeyed.values().flat_map(|it| &it.content.blocks).map(|digest| digest.0));
        store.mark_erased_elsewhere(
            self.noted.values().flat_map(|it| &it.content.blocks).map(|digest| digest.0),
        );
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The rule that closes one of this repository's own collections.
    pub fn closing_rule_of(&self, collection: &str) -> Option<&Rule> {
        self.rules.iter().find(|it| it.action == Action::Close && it.is_for_own_collection(collection))
    }

    pub fn rule(&self, id: &RuleId) -> Option<&Rule> {
        self.places.get(id).map(|place| &self.rules[*place])
    }

    pub fn tombstone(&self, id: &Digest) -> Option<&Arc<Tombstone>> {
        self.obeyed.get(id).or_else(|| self.noted.get(id))
    }

    pub fn tombstones(&self) -> impl Iterator<Item = (&Digest, &Arc<Tombstone>)> {
        self.obeyed.iter().chain(&self.noted)
    }

    /// The wide rules over the root with this short key.
    pub fn rules_over(&self, root: u64) -> impl Iterator<Item = &Rule> {
        self.over_root.get(&root).into_iter().flatten().map(|place| &self.rules[*place])
    }

    /// The rules that give out the credentials in the root with this short key.
    pub fn grants_over(&self, root: u64) -> impl Iterator<Item = &Rule> {
        self.grants_over_root.get(&root).into_iter().flatten().map(|place| &self.rules[*place])
    }

    /// Whether the owner has opened the copies that a root has of what `rule` withholds elsewhere.
    pub fn excepts_copies(&self, rule: &Rule, root: u64) -> bool {
        self.rules_over(root).any(|it| it.excepts.contains(&rule.id))
    }

    pub fn has_wide_rules(&self) -> bool {
        !self.over_root.is_empty()
    }

    pub fn is_erased_capture(&self, cid: &Cid) -> bool {
        !self.erased_captures.is_empty() && self.erased_captures.contains(&Digest::in_cid(cid))
    }

    /// Whether nothing is withheld from anyone.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.obeyed.is_empty()
    }

    /// Changes when a rule, a named peer or an erasure comes, goes or lapses, but not when a rule only follows its
    /// collection.
    pub fn outline(&self, now: warchain_common::Time) -> Digest {
        let mut hasher = Hasher::default();
        for rule in &self.rules {
            [&rule.id].into_iter().chain(&rule.excepts).for_each(|id| hasher.update(&id.0));
            rule.peers.iter().for_each(|peer| hasher.update(peer.to_string().as_bytes()));
            hasher.update(&[rule.action as u8, rule.has_lapsed(now).into()]);
            hasher.update(&(if rule.follows_collection() { 0 } else { rule.roots.len() }).to_le_bytes());
        }
        self.obeyed.keys().for_each(|id| hasher.update(&id.0));
        hasher.finish()
    }

    /// Changes whenever the index needs an update.
    pub fn fingerprint(&self) -> Digest {
        let mut hasher = Hasher::default();
        for rule in &self.rules {
            hasher.update(&rule.id.0);
            rule.roots.iter().for_each(|root| hasher.update(root.hash().digest()));
        }
        self.obeyed.keys().for_each(|id| hasher.update(&id.0));
        hasher.finish()
    }
}

fn read_tombstones(folder: &Path) -> Result<BTreeMap<Digest, Arc<Tombstone>>> {
    let mut tombstones = BTreeMap::new();
    for path in state_file::names_in(folder)?.iter().map(|name| folder.join(name)) {
        let Some(bytes) = state_file::read_bytes(&path)? else { continue };
        let damaged = |cause| {
            TombstoneDamaged.because(format!(
                "{} is damaged ({cause}); restore it from a backup or a replica",
                path.display()
            ))
        };
        tombstones.insert(Digest::of(&bytes), Tombstone::open(&bytes).map_err(damaged)?.into());
    }
    Ok(tombstones)
}
