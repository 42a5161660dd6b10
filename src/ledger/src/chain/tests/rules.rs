use super::*;

#[test]
fn a_header_follows_its_parent_even_if_the_clock_goes_back() {
    let mut ledger = TestChain::new(&[1]);
    ledger.commit(Vec::new()).unwrap();
    let (first, second) = (ledger.signed[0].header.clone(), ledger.next_header());
    assert_eq!((first.height, first.parent, first.certificate), (1, ledger.id(), None));
    assert_eq!((second.height, second.parent), (2, first.cid().unwrap()));
    assert!(ledger.tip.next_time(Time(0)) > first.time && first.time > NOW);
    let good = ledger.draft(Vec::new());
    refused(ledger.tip.next(&BlockDraft { time: first.time, ..good.clone() }), "not after its parent");
    refused(ledger.tip.next(&BlockDraft { certificate: None, ..good.clone() }), "does not follow");
    let unsigned = QuorumCertificate { votes: Vec::new(), ..good.certificate.clone().unwrap() };
    refused(
        ledger.tip.check(&BlockDraft { certificate: Some(unsigned), ..good }, |_| Ok(false)),
        "two thirds",
    );
}

#[test]
fn time_goes_back_only_to_undo_a_leap_of_over_a_year() {
    let after = |days: u64| NOW.plus(std::time::Duration::from_secs(days * 24 * 3600));
    // The days of the blocks, the day that the clock shows, and whether the next block must wait.
    for (blocks, today, waits) in [
        (&[1, 3650][..], 2, false),
        (&[1, 3650, 3651], 2, false),
        (&[1, 300], 2, true),
        (&[1, 100, 300, 500], 2, true),
    ] {
        let mut ledger = TestChain::new(&[1]);
        for day in blocks {
            ledger.tip =
                ledger.tip.next(&BlockDraft { time: after(*day), ..ledger.draft(Vec::new()) }).unwrap().tip;
            ledger.signed.push(ledger.sign(ledger.tip.header().unwrap(), &[0]));
        }
        let time_at = |height| Some(after(blocks[height as usize - 1]));
        assert_eq!(ledger.tip.waits_for_clock(after(today), time_at), waits, "{blocks:?}");
        assert!(ledger.tip.waits_for_clock(Time(0), time_at));
        let next = ledger.tip.next(&BlockDraft { time: after(today), ..ledger.draft(Vec::new()) });
        assert_eq!(next.is_ok(), blocks != [1, 300]);
    }
}

#[test]
fn a_block_is_bounded_in_transactions_and_in_entries() {
    let mut ledger = TestChain::new(&[1]);
    let (small, full) =
        (ledger.batches(0, [entry(0)]).remove(0), ledger.batches(0, (0..8192).map(entry)).remove(0));
    for (batch, most, reason) in [(small, 128, "too many transactions"), (full, 8, "too many entries")] {
        ledger.tip.next(&ledger.draft(vec![batch.clone(); most])).unwrap();
        refused(ledger.tip.next(&ledger.draft(vec![batch; most + 1])), reason);
    }
}

#[test]
fn a_batch_needs_an_admitted_crawler_its_signature_this_chain_and_a_free_slot() {
    let mut ledger = TestChain::new(&[1, 1]);
    for (crawler, author) in [(1, Author(1, String::new())), (7, Author(2, "Press".into()))] {
        let batches = ledger.batches(crawler, [entry(0)]);
        ledger.commit(batches).unwrap();
        assert_eq!(ledger.commitment().author, author);
    }
    let (stranger, good) = (ledger.batches(8, [entry(0)]), ledger.batches(7, [entry(0)]).remove(0));
    refused(ledger.commit(stranger), "has not admitted");
    let batch = good.batch().unwrap().clone();
    let signed =
        |statement, chain| Submission::of(&Batch::sign(statement, &chain, &key(7)).unwrap()).unwrap();
    let forged = Batch { signature: key(8).sign(b""), ..batch.clone() };
    refused(ledger.commit(vec![Submission::of(&forged).unwrap()]), "signature");
    refused(ledger.commit(vec![signed(batch.statement.clone(), cid("another"))]), "another chain");
    let reworded = signed(Statement { extractor: 9, ..batch.statement.clone() }, ledger.id());
    refused(ledger.commit(vec![good.clone(), reworded]), "replay");
    refused(ledger.tip.check(&ledger.draft(vec![good]), |slot| Ok(slot == batch.statement.slot())), "replay");
}

#[test]
fn only_small_canonical_nodes_of_known_kinds_are_submissions() {
    let mut ledger = TestChain::new(&[1]);
    let good = ledger.batches(0, [entry(0)])[0].block().data().to_vec();
    refused(Submission::decode(vec![0; 1025].into()), "over the limit");
    refused(Submission::of(ledger.tip.chain().genesis()), "no known kind");
    assert!(Submission::decode([&good[..], &[0]].concat().into()).is_err());
    assert!((0..good.len()).all(|length| Submission::decode(good[..length].to_vec().into()).is_err()));
}
