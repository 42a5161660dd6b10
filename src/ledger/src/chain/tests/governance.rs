use super::*;

fn stakes(ledger: &TestChain) -> Vec<u64> {
    ledger.tip.validators().iter().map(|validator| validator.stake).collect()
}

fn put(ledger: &mut TestChain, crawler: u8) -> Result<Author> {
    let batches = ledger.batches(crawler, [entry(0)]);
    ledger.commit(batches).map(|()| ledger.commitment().author)
}

fn admit(number: u8, stake: u64) -> MemberChange {
    MemberChange::Validator { key: key(number).public(), stake, name: "New".into() }
}

fn double_vote(ledger: &TestChain, signer: u8, headers: [Option<Digest>; 2]) -> Submission {
    let vote = |header| {
        let signature = key(signer).sign(&vote_bytes(&ledger.id(), VoteKind::Prevote, 5, 2, header));
        SignedVote { kind: VoteKind::Prevote, height: 5, round: 2, header, index: 0, signature }
    };
    Submission::of(&Equivocation::new(key(1).public(), headers.map(vote))).unwrap()
}

#[test]
fn a_change_needs_more_than_two_thirds_of_the_stake_and_counts_each_voter_once() {
    let mut ledger = TestChain::new(&[4, 2, 2, 1]);
    for voter in [0, 0, 1] {
        ledger.vote(&[voter], &admit(4, 3)).unwrap();
    }
    assert_eq!(
        (stakes(&ledger).len(), ledger.tip.membership().stake_for(&ledger.tip.membership().pending[0])),
        (4, 6)
    );
    refused(ledger.vote(&[7], &admit(4, 3)), "no validator's key");
    ledger.vote(&[3], &admit(4, 3)).unwrap();
    assert_eq!((stakes(&ledger), ledger.tip.membership().pending.len()), (vec![4, 2, 2, 1, 3], 0));
    refused(ledger.vote(&[2], &admit(4, 3)), "in effect already");
}

#[test]
fn a_ballot_cannot_be_forged_replayed_or_kept_for_later() {
    let mut ledger = TestChain::new(&[1; 4]);
    let cast = |ledger: &TestChain, time, withdrawn| {
        Ballot::new(&ledger.id(), &key(0), time, admit(4, 1), withdrawn).unwrap()
    };
    let commit =
        |ledger: &mut TestChain, ballot: Ballot| ledger.commit(vec![Submission::of(&ballot).unwrap()]);
    let [good, late, early, withdrawal] =
        [(NOW, false), (Time(1), false), (NOW.plus(2 * CLOCK_SKEW), false), (Time(NOW.0 + 1), true)]
            .map(|(time, withdrawn)| cast(&ledger, time, withdrawn));
    refused(commit(&mut ledger, late), "expired");
    refused(commit(&mut ledger, early), "in the future");
    refused(commit(&mut ledger, withdrawal.clone()), "no such vote");
    refused(commit(&mut ledger, Ballot { signature: key(1).sign(b""), ..good.clone() }), "signature");
    refused(commit(&mut TestChain::new(&[2; 4]), good.clone()), "another chain");
    commit(&mut ledger, good.clone()).unwrap();
    commit(&mut ledger, withdrawal).unwrap();
    assert_eq!(ledger.tip.membership().pending, []);
    refused(commit(&mut ledger, good), "replay");
}

#[test]
fn votes_lapse_and_go_with_their_voter() {
    let mut ledger = TestChain::new(&[1; 4]);
    ledger.vote(&[0, 3], &admit(4, 1)).unwrap();
    let later = NOW.plus(BALLOT_LIFE + CLOCK_SKEW);
    let third = Ballot::new(&ledger.id(), &key(1), later, admit(4, 1), false).unwrap();
    assert_eq!(ledger.tip.membership().count(&third.choice, 2, later).unwrap().pending[0].voters, [1]);
    ledger.vote(&[0, 1, 2], &MemberChange::Remove { key: key(3).public() }).unwrap();
    assert_eq!(ledger.tip.membership().pending[0].voters, [0]);
}

#[test]
fn a_member_keeps_its_place_through_removal_and_rotation_and_a_revoked_key_never_returns() {
    let (mut ledger, [old, new]) = (TestChain::new(&[1]), [7, 8].map(|number| key(number).public()));
    let again = |key| MemberChange::Crawler { key, name: String::new() };
    ledger.vote(&[0], &MemberChange::Remove { key: old }).unwrap();
    refused(put(&mut ledger, 7), "was removed");
    ledger.vote(&[0], &again(old)).unwrap();
    ledger.vote(&[0], &MemberChange::Rotate { key: old, to: new }).unwrap();
    refused(put(&mut ledger, 7), "was replaced");
    refused(ledger.vote(&[0], &MemberChange::Rotate { key: new, to: old }), "was in use");
    ledger.vote(&[0], &MemberChange::Revoke { key: old }).unwrap();
    assert_eq!(put(&mut ledger, 8).unwrap(), Author(1, "Press".into()));
    ledger.vote(&[0], &MemberChange::Revoke { key: new }).unwrap();
    refused(put(&mut ledger, 8), "is revoked");
    refused(ledger.vote(&[0], &again(new)), "is revoked");
    assert_eq!(ledger.tip.membership().revocation(&new).unwrap().height, ledger.tip.height());
}

#[test]
fn no_change_leaves_a_chain_that_cannot_go_on() {
    let (mut ledger, own) = (TestChain::new(&[1]), key(0).public());
    for change in [
        MemberChange::Remove { key: own },
        MemberChange::Revoke { key: own },
        MemberChange::Stake { key: own, stake: 0 },
    ] {
        refused(ledger.vote(&[0], &change), "1 to 128 validators");
    }
    refused(ledger.vote(&[0], &admit(1, u64::MAX)), "more than 2^48");
    refused(ledger.vote(&[0], &MemberChange::Stake { key: key(9).public(), stake: 1 }), "has not admitted");
}

#[test]
fn a_double_vote_costs_its_stake_once_and_nothing_else_does() {
    let (mut ledger, header) = (TestChain::new(&[1, 2, 3, 4]), Some(Digest::of(b"header")));
    refused(ledger.commit(vec![double_vote(&ledger, 1, [header, header])]), "no double vote");
    refused(ledger.commit(vec![double_vote(&ledger, 2, [header, None])]), "no double vote");
    refused(ledger.commit(vec![double_vote(&TestChain::new(&[1]), 1, [header, None])]), "no double vote");
    let evidence = double_vote(&ledger, 1, [header, None]);
    ledger.commit(vec![evidence.clone()]).unwrap();
    assert_eq!(stakes(&ledger), [1, 3, 4]);
    refused(ledger.commit(vec![evidence]), "no validator's key");
    put(&mut ledger, 1).unwrap();
    refused(ledger.vote(&[2, 3], &admit(1, 2)), "voted twice");
    ledger.vote(&[2, 3], &MemberChange::Rotate { key: key(1).public(), to: key(9).public() }).unwrap();
    ledger.vote(&[2, 3], &admit(9, 2)).unwrap();
    assert_eq!(stakes(&ledger), [1, 2, 3, 4]);
}

#[test]
fn only_a_change_of_validators_lengthens_the_validator_history() {
    let mut ledger = TestChain::new(&[1]);
    ledger.vote(&[0], &MemberChange::Crawler { key: key(8).public(), name: String::new() }).unwrap();
    ledger.vote(&[0], &admit(1, 5)).unwrap();
    ledger.vote(&[1], &MemberChange::Remove { key: key(0).public() }).unwrap();
    ledger.commit(Vec::new()).unwrap();
    let (chain, set_changes) =
        (ledger.tip.chain(), ValidatorHistory::read(&ledger, ledger.tip.set_changes()).unwrap());
    set_changes.check(chain).unwrap();
    assert_eq!(
        [1, 2, 3, 4].map(|height| set_changes.validators_at(chain, height).total_stake()),
        [1, 1, 6, 5]
    );
    assert_eq!(
        Tip::read(&ledger, chain.clone(), ledger.tip.header().cloned()).unwrap().signers(),
        ledger.tip.signers()
    );
    refused(ValidatorHistory(set_changes.0[1..].to_vec()).check(chain), "other validators");
    refused(ValidatorHistory(vec![set_changes.0[0].clone(); 2]).check(chain), "out of order");
}
