//! Tests of who takes a copy, and of audit samples.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, DefaultHasher, Hasher};
use std::time::Duration;

use warchain_common::{Digest, Time};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_ledger::chain::{AuditResult, HASH, StorageAudit};
use warchain_repository::integrity::damage::DamagedCapture;
use warchain_store::{Block, Cid, Codec};

use super::assessment::Assessment;
use super::message::{Challenge, Holding, PartnerStatus, pack_blocks, unpack_blocks};
use super::policy::{CopyPolicy, SignedPolicy};
use super::roster::{Periods, Roster};
use super::sample::{MAX_SAMPLE, Sampler};
use super::signed::{SignedRecord, SignedRecords};
use crate::replication::fixity::file::{FixityFormat, signer_of_fixity};
use crate::replication::fixity::report::{Fixity, Occasion};

const GRACE: Duration = Duration::from_secs(1000);
const PERIODS: Periods = Periods { grace: GRACE, audit: Duration::from_secs(5000) };

fn key(number: u8) -> SecretKey {
    SecretKey::from_seed([number; 32])
}

fn cid(number: u32) -> Cid {
    HASH.cid(Codec::Raw, &Digest::of(&number.to_be_bytes()).0)
}

fn draft(name: &str, copies: u8, partners: std::ops::Range<u8>) -> CopyPolicy {
    let (partners, (former, issued, rules, roots)) =
        (partners.map(|it| key(it).public()).collect(), Default::default());
    CopyPolicy {
        id_name: None,
        recent: Vec::new(),
        covering: Vec::new(),
        owner: key(0).public(),
        name: name.into(),
        root: cid(0),
        copies,
        bytes: 100,
        partners,
        former,
        issued,
        rules,
        roots,
    }
}

/// One policy among six nodes, as the one ranked last sees it.
struct Scene {
    _folder: tempfile::TempDir,
    policy: CopyPolicy,
    ranked: Vec<PublicKey>,
    records: SignedRecords,
    roster: Roster,
}

impl Scene {
    fn new() -> Self {
        let (folder, policy) = (tempfile::tempdir().unwrap(), draft("news", 3, 1..6));
        let mut records = SignedRecords::read(folder.path()).unwrap();
        assert!(
            records.add(SignedRecord::Policy(SignedPolicy::sign(policy.clone(), &key(0)).unwrap())).unwrap()
        );
        Self { _folder: folder, ranked: policy.ranked(), policy, records, roster: Roster::default() }
    }

    /// One letter for each node by rank: `k` keeps a copy, `w` has room, `f` is full, and `-` is silent.
    fn poll(&mut self, later: Duration, nodes: &str) -> Assessment {
        self.roster.polled = self.roster.polled.plus(later).plus(Duration::from_secs(1));
        for (key, message) in self.ranked.iter().zip(nodes.chars()).filter(|(_, message)| *message != '-') {
            let holding =
                Holding { policy: self.policy.id(), whole: Some(self.policy.subject()), is_leaving: false };
            let (used, holdings) =
                (if message == 'f' { 950 } else { 0 }, Vec::from_iter((message == 'k').then_some(holding)));
            self.roster.hear(
                *key,
                Some(PartnerStatus {
                    ledger: None,
                    superseded: Vec::new(),
                    spare: Vec::new(),
                    quota: 1000,
                    used,
                    partners: vec![self.policy.owner],
                    holdings,
                    records: Vec::new(),
                }),
            );
        }
        self.roster.review(&self.records, &self.ranked[5], PERIODS, self.roster.polled).pop_first().unwrap().1
    }

    fn audit(&mut self, auditor: usize, passed: &[usize], failed: &[usize]) {
        let signer = (0..6).map(key).find(|it| it.public() == self.ranked[auditor]).unwrap();
        let [passed, failed] = [passed, failed].map(|ranks| self.keys(ranks));
        let (chain, subject, time) = (Digest([0; 32]), self.policy.subject(), self.roster.polled);
        let finding =
            AuditResult { chain, auditor: signer.public(), time, subject, sample: 1, passed, failed };
        assert!(
            self.records.add(SignedRecord::Audit(StorageAudit::sign(finding, &signer).unwrap())).unwrap()
        );
    }

    fn keys(&self, ranks: &[usize]) -> Vec<PublicKey> {
        ranks.iter().map(|rank| self.ranked[*rank]).collect()
    }

    fn with_three_proven() -> Self {
        let mut scene = Self::new();
        scene.poll(Duration::ZERO, "kkkwww");
        (0..3).for_each(|auditor| scene.audit(auditor, &[0, 1, 2], &[]));
        assert_eq!(scene.poll(Duration::ZERO, "kkkwww").proven(), 3);
        scene
    }
}

fn states(assessment: &Assessment) -> String {
    Vec::from_iter(assessment.holders.iter().map(|it| it.state.to_string())).join(" ")
}

#[test]
fn ranks_spread_evenly_and_a_member_that_leaves_moves_no_other() {
    let mut firsts = std::collections::BTreeMap::<_, u32>::new();
    let (all, fewer) = (draft("", 3, 1..6), draft("", 3, 1..5));
    for name in (0..1000).map(|number| format!("collection-{number}")) {
        let [mut ranked, without] =
            [&all, &fewer].map(|it| CopyPolicy { name: name.clone(), ..it.clone() }.ranked());
        assert_eq!(ranked[0], all.owner);
        *firsts.entry(ranked[1]).or_default() += 1;
        ranked.retain(|it| *it != all.partners[4]);
        assert_eq!(ranked, without);
    }
    assert!(firsts.len() == 5 && firsts.values().all(|count| (160..240).contains(count)), "{firsts:?}");
}

#[test]
fn only_as_many_take_a_copy_as_are_lacking_and_have_room() {
    let mut scene = Scene::new();
    assert_eq!(scene.poll(Duration::ZERO, "kwwwww").takers, scene.keys(&[1, 2]));
    assert_eq!(scene.poll(Duration::ZERO, "kf-www").takers, scene.keys(&[3, 4]));
    let assessment = scene.poll(Duration::ZERO, "kwwkkw");
    assert_eq!((states(&assessment).as_str(), assessment.takers.len()), ("unproven unproven unproven", 0));
}

#[test]
fn a_silent_holder_is_replaced_by_one_other_after_the_grace() {
    let mut scene = Scene::with_three_proven();
    for later in [Duration::ZERO, GRACE / 2] {
        let assessment = scene.poll(later, "k-kwww");
        assert_eq!((states(&assessment).as_str(), assessment.takers.len()), ("proven away proven", 0));
    }
    let assessment = scene.poll(GRACE / 2, "k-kwww");
    assert_eq!((states(&assessment).as_str(), assessment.takers), ("proven lost proven", scene.keys(&[3])));
    // The next gets its turn if that one does nothing.
    assert_eq!(scene.poll(GRACE, "k-kwww").takers, scene.keys(&[4]));
}

#[test]
fn a_copy_is_spare_only_while_enough_others_are_proven() {
    let mut scene = Scene::with_three_proven();
    assert_eq!(scene.poll(Duration::ZERO, "kk-kww").surplus, []);
    scene.audit(0, &[0, 3], &[]);
    assert_eq!(scene.poll(Duration::ZERO, "kk-kww").surplus, scene.keys(&[2]));
    assert_eq!(scene.poll(Duration::ZERO, "kkkkww").surplus, scene.keys(&[3]));
}

#[test]
fn a_holder_is_believed_only_against_itself_and_a_lone_accuser_is_outvoted() {
    let mut scene = Scene::new();
    scene.poll(Duration::ZERO, "kkkkww");
    scene.audit(1, &[1], &[2]);
    assert_eq!(states(&scene.poll(Duration::ZERO, "kkkkww")), "unproven unproven failed unproven");
    [0, 3].into_iter().for_each(|auditor| scene.audit(auditor, &[0, 2, 3], &[]));
    assert_eq!(states(&scene.poll(Duration::ZERO, "kkkkww")), "proven unproven proven proven");
    scene.audit(3, &[], &[3]);
    assert_eq!(states(&scene.poll(Duration::ZERO, "kkkkww")), "proven unproven proven failed");
    assert_eq!(scene.poll(PERIODS.validity(), "kkkkww").proven(), 0);
}

#[test]
fn records_keep_only_the_last_word_and_refuse_any_change() {
    let mut scene = Scene::with_three_proven();
    scene.audit(0, &[0, 1], &[2]);
    let on_disk = SignedRecords::read(scene._folder.path()).unwrap();
    assert_eq!(
        on_disk.hashes(|_| true, std::iter::empty()),
        scene.records.hashes(|_| true, std::iter::empty())
    );
    assert_eq!(on_disk.audits_of(&scene.policy).count(), 3);
    let audit = on_disk.audits_of(&scene.policy).next().unwrap();
    for bytes in [
        audit.to_bytes().unwrap(),
        SignedPolicy::sign(scene.policy.clone(), &key(0)).unwrap().to_bytes().unwrap(),
    ] {
        assert!(SignedRecord::open(&bytes).is_ok());
        for place in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[place] ^= 1;
            assert!(SignedRecord::open(&changed).is_err(), "byte {place}");
        }
    }
    let older =
        SignedPolicy::sign(CopyPolicy { issued: Time(-1), copies: 0, ..scene.policy.clone() }, &key(0))
            .unwrap();
    assert!(!scene.records.add(SignedRecord::Policy(older)).unwrap());
    assert_eq!(scene.records.live().count(), 1);
}

struct Seeded(u32);

impl BuildHasher for Seeded {
    type Hasher = DefaultHasher;

    fn build_hasher(&self) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        hasher.write_u32(self.0);
        hasher
    }
}

#[test]
fn one_sample_catches_a_lack_of_five_percent_by_count_or_by_size_over_99_times_in_100() {
    // Three large blocks are 5% of the bytes, and a thousandth of the count.
    let blocks = Vec::from_iter((0..3000).map(|number| (cid(number), if number < 3 { 17_550 } else { 333 })));
    let large = BTreeSet::from_iter(blocks[..3].iter().map(|it| it.0));
    let twentieth = BTreeSet::from_iter(blocks[3..153].iter().map(|it| it.0));
    let mut missed = [0, 0];
    for seed in 0..300 {
        let mut sampler = Sampler::new(Seeded(seed));
        for (cid, bytes) in &blocks {
            sampler.offer(cid);
            sampler.offer_sized(cid, *bytes);
        }
        let sample = BTreeSet::from_iter(sampler.finish());
        assert!((200..=MAX_SAMPLE).contains(&sample.len()));
        missed = [
            missed[0] + u32::from(sample.is_disjoint(&large)),
            missed[1] + u32::from(sample.is_disjoint(&twentieth)),
        ];
    }
    assert!(missed.iter().all(|count| *count < 3), "{missed:?}");
}

#[test]
fn a_proof_depends_on_both_nonces_and_on_who_gives_it() {
    let block = Block::new(Codec::Raw, HASH, b"page".to_vec()).unwrap();
    let hash = |ours: u8, theirs: u8, holder: u8| {
        Challenge { policy: Digest([0; 32]), nonce: Digest([ours; 32]), blocks: Vec::new() }.hash(
            &Digest([theirs; 32]),
            &key(holder).public(),
            &block,
        )
    };
    assert_eq!(BTreeSet::from([hash(0, 0, 0), hash(1, 0, 0), hash(0, 1, 0), hash(0, 0, 1)]).len(), 4);
}

#[test]
fn a_repair_takes_only_the_blocks_that_were_asked_for() {
    let [good, bad] = [b"good", b"evil"].map(|data| Block::new(Codec::Raw, HASH, data.to_vec()).unwrap());
    let packed = pack_blocks(&[(0, good.clone()), (1, bad.clone()), (7, bad)]).unwrap();
    assert_eq!(unpack_blocks(&packed, &[*good.cid(), cid(1)]), [good]);
    assert_eq!(unpack_blocks(b"not zstd", &[cid(1)]), []);
}

#[test]
fn a_report_is_signed_in_each_format_and_keeps_its_urls_as_text() {
    let mut report = Fixity::begin(Occasion::Scrub);
    for url in ["=1+1", "http://example.org/<script>\"warchain-fixity 1 \r\n"] {
        report.lost.push(DamagedCapture {
            cid: cid(1),
            url: Some(url.into()),
            surt: None,
            time: None,
            crawl: cid(2),
        });
    }
    for format in [FixityFormat::Json, FixityFormat::Csv, FixityFormat::Html] {
        let text = report.to_file(format, &key(1)).unwrap();
        for saved in [text.clone(), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))] {
            assert_eq!(signer_of_fixity(&saved).unwrap(), key(1).public());
        }
        for changed in [text.replace("example.org", "example.com"), format!("{text}more")] {
            assert!(signer_of_fixity(&changed).unwrap_err().to_string().contains("not as it was signed"));
        }
        assert_eq!(
            (text.contains("<script>"), text.contains(",'=1+1,")),
            (format != FixityFormat::Html, format == FixityFormat::Csv)
        );
    }
    assert!(signer_of_fixity("warchain-fixity 1 é").unwrap_err().to_string().contains("no signature"));
}
