use super::*;

fn stakes(book: &Book) -> Vec<u64> {
    book.tip.validators().iter().map(|validator| validator.stake).collect()
}

fn put(book: &mut Book, crawler: u8) -> Result<Author> {
    let batches = book.batches(crawler, [entry(0)]);
    book.commit(batches).map(|()| book.commitment().author)
}

fn admit(number: u8, stake: u64) -> Change {
    Change::Validator { key: key(number).public(), stake, name: "New".into() }
}

fn double_vote(book: &Book, signer: u8, headers: [Option<Digest>; 2]) -> Submission {
    let vote = |header| {
        let signature = key(signer).sign(&vote_bytes(&book.id(), VoteKind::Prevote, 5, 2, header));
        SignedVote { kind: VoteKind::Prevote, height: 5, round: 2, header, place: 0, signature }
    };
    Submission::of(&DoubleVote::new(key(1).public(), headers.map(vote))).unwrap()
}

#[test]
fn a_change_needs_more_than_two_thirds_of_the_stake_and_counts_each_voter_once() {
    let mut book = Book::new(&[4, 2, 2, 1]);
    for voter in [0, 0, 1] {
        book.vote(&[voter], &admit(4, 3)).unwrap();
    }
    assert_eq!((stakes(&book).len(), book.tip.roll().stake_for(&book.tip.roll().motions[0])), (4, 6));
    refused(book.vote(&[7], &admit(4, 3)), "no validator's key");
    book.vote(&[3], &admit(4, 3)).unwrap();
    assert_eq!((stakes(&book), book.tip.roll().motions.len()), (vec![4, 2, 2, 1, 3], 0));
    refused(book.vote(&[2], &admit(4, 3)), "in effect already");
}

#[test]
fn a_ballot_cannot_be_forged_replayed_or_kept_for_later() {
    let mut book = Book::new(&[1; 4]);
    let cast = |book: &Book, time, withdrawn| {
        Ballot::new(&book.id(), &key(0), time, admit(4, 1), withdrawn).unwrap()
    };
    let commit = |book: &mut Book, ballot: Ballot| book.commit(vec![Submission::of(&ballot).unwrap()]);
    let [good, late, early, withdrawal] =
        [(NOW, false), (Time(1), false), (NOW.plus(2 * CLOCK_SKEW), false), (Time(NOW.0 + 1), true)]
            .map(|(time, withdrawn)| cast(&book, time, withdrawn));
    refused(commit(&mut book, late), "expired");
    refused(commit(&mut book, early), "in the future");
    refused(commit(&mut book, withdrawal.clone()), "no such vote");
    refused(commit(&mut book, Ballot { signature: key(1).sign(b""), ..good.clone() }), "signature");
    refused(commit(&mut Book::new(&[2; 4]), good.clone()), "another chain");
    commit(&mut book, good.clone()).unwrap();
    commit(&mut book, withdrawal).unwrap();
    assert_eq!(book.tip.roll().motions, []);
    refused(commit(&mut book, good), "replay");
}

#[test]
fn votes_lapse_and_go_with_their_voter() {
    let mut book = Book::new(&[1; 4]);
    book.vote(&[0, 3], &admit(4, 1)).unwrap();
    let later = NOW.plus(BALLOT_LIFE + CLOCK_SKEW);
    let third = Ballot::new(&book.id(), &key(1), later, admit(4, 1), false).unwrap();
    assert_eq!(book.tip.roll().count(&third.choice, 2, later).unwrap().motions[0].voters, [1]);
    book.vote(&[0, 1, 2], &Change::Remove { key: key(3).public() }).unwrap();
    assert_eq!(book.tip.roll().motions[0].voters, [0]);
}

#[test]
fn a_member_keeps_its_place_through_removal_and_rotation_and_a_revoked_key_never_returns() {
    let (mut book, [old, new]) = (Book::new(&[1]), [7, 8].map(|number| key(number).public()));
    let again = |key| Change::Crawler { key, name: String::new() };
    book.vote(&[0], &Change::Remove { key: old }).unwrap();
    refused(put(&mut book, 7), "was removed");
    book.vote(&[0], &again(old)).unwrap();
    book.vote(&[0], &Change::Rotate { key: old, to: new }).unwrap();
    refused(put(&mut book, 7), "was replaced");
    refused(book.vote(&[0], &Change::Rotate { key: new, to: old }), "was in use");
    book.vote(&[0], &Change::Revoke { key: old }).unwrap();
    assert_eq!(put(&mut book, 8).unwrap(), Author(1, "Press".into()));
    book.vote(&[0], &Change::Revoke { key: new }).unwrap();
    refused(put(&mut book, 8), "is revoked");
    refused(book.vote(&[0], &again(new)), "is revoked");
    assert_eq!(book.tip.roll().revocation(&new).unwrap().height, book.tip.height());
}

#[test]
fn no_change_leaves_a_chain_that_cannot_go_on() {
    let (mut book, own) = (Book::new(&[1]), key(0).public());
    for change in
        [Change::Remove { key: own }, Change::Revoke { key: own }, Change::Stake { key: own, stake: 0 }]
    {
        refused(book.vote(&[0], &change), "1 to 128 validators");
    }
    refused(book.vote(&[0], &admit(1, u64::MAX)), "more than 2^48");
    refused(book.vote(&[0], &Change::Stake { key: key(9).public(), stake: 1 }), "has not admitted");
}

#[test]
fn a_double_vote_costs_its_stake_once_and_nothing_else_does() {
    let (mut book, header) = (Book::new(&[1, 2, 3, 4]), Some(Digest::of(b"header")));
    refused(book.commit(vec![double_vote(&book, 1, [header, header])]), "no double vote");
    refused(book.commit(vec![double_vote(&book, 2, [header, None])]), "no double vote");
    refused(book.commit(vec![double_vote(&Book::new(&[1]), 1, [header, None])]), "no double vote");
    let evidence = double_vote(&book, 1, [header, None]);
    book.commit(vec![evidence.clone()]).unwrap();
    assert_eq!(stakes(&book), [1, 3, 4]);
    refused(book.commit(vec![evidence]), "no validator's key");
    put(&mut book, 1).unwrap();
    refused(book.vote(&[2, 3], &admit(1, 2)), "voted twice");
    book.vote(&[2, 3], &Change::Rotate { key: key(1).public(), to: key(9).public() }).unwrap();
    book.vote(&[2, 3], &admit(9, 2)).unwrap();
    assert_eq!(stakes(&book), [1, 2, 3, 4]);
}

#[test]
fn only_a_change_of_validators_lengthens_the_lineage() {
    let mut book = Book::new(&[1]);
    book.vote(&[0], &Change::Crawler { key: key(8).public(), name: String::new() }).unwrap();
    book.vote(&[0], &admit(1, 5)).unwrap();
    book.vote(&[1], &Change::Remove { key: key(0).public() }).unwrap();
    book.commit(Vec::new()).unwrap();
    let (chain, lineage) = (book.tip.chain(), Lineage::read(&book, book.tip.lineage()).unwrap());
    lineage.check(chain).unwrap();
    assert_eq!([1, 2, 3, 4].map(|height| lineage.validators_at(chain, height).total_stake()), [1, 1, 6, 5]);
    assert_eq!(
        Tip::read(&book, chain.clone(), book.tip.header().cloned()).unwrap().signers(),
        book.tip.signers()
    );
    refused(Lineage(lineage.0[1..].to_vec()).check(chain), "other validators");
    refused(Lineage(vec![lineage.0[0].clone(); 2]).check(chain), "out of order");
}
