use super::*;

#[test]
fn a_header_follows_its_parent_even_if_the_clock_goes_back() {
    let mut book = Book::new(&[1]);
    book.commit(Vec::new()).unwrap();
    let (first, second) = (book.sealed[0].header.clone(), book.next_header());
    assert_eq!((first.height, first.parent, first.certificate), (1, book.id(), None));
    assert_eq!((second.height, second.parent), (2, first.cid().unwrap()));
    assert!(book.tip.next_time(Time(0)) > first.time && first.time > NOW);
    let good = book.draft(Vec::new());
    refused(book.tip.next(&Draft { time: first.time, ..good.clone() }), "not after its parent");
    refused(book.tip.next(&Draft { certificate: None, ..good.clone() }), "does not follow");
    let unsigned = Certificate { votes: Vec::new(), ..good.certificate.clone().unwrap() };
    refused(book.tip.check(&Draft { certificate: Some(unsigned), ..good }, |_| Ok(false)), "two thirds");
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
        let mut book = Book::new(&[1]);
        for day in blocks {
            book.tip = book.tip.next(&Draft { time: after(*day), ..book.draft(Vec::new()) }).unwrap().tip;
            book.sealed.push(book.seal(book.tip.header().unwrap(), &[0]));
        }
        let time_at = |height| Some(after(blocks[height as usize - 1]));
        assert_eq!(book.tip.waits_for_clock(after(today), time_at), waits, "{blocks:?}");
        assert!(book.tip.waits_for_clock(Time(0), time_at));
        let next = book.tip.next(&Draft { time: after(today), ..book.draft(Vec::new()) });
        assert_eq!(next.is_ok(), blocks != [1, 300]);
    }
}

#[test]
fn a_block_is_bounded_in_transactions_and_in_entries() {
    let mut book = Book::new(&[1]);
    let (small, full) =
        (book.batches(0, [entry(0)]).remove(0), book.batches(0, (0..8192).map(entry)).remove(0));
    for (batch, most, reason) in [(small, 128, "too many transactions"), (full, 8, "too many entries")] {
        book.tip.next(&book.draft(vec![batch.clone(); most])).unwrap();
        refused(book.tip.next(&book.draft(vec![batch; most + 1])), reason);
    }
}

#[test]
fn a_batch_needs_an_admitted_crawler_its_signature_this_chain_and_a_free_slot() {
    let mut book = Book::new(&[1, 1]);
    for (crawler, author) in [(1, Author(1, String::new())), (7, Author(2, "Press".into()))] {
        let batches = book.batches(crawler, [entry(0)]);
        book.commit(batches).unwrap();
        assert_eq!(book.commitment().author, author);
    }
    let (stranger, good) = (book.batches(8, [entry(0)]), book.batches(7, [entry(0)]).remove(0));
    refused(book.commit(stranger), "has not admitted");
    let batch = good.batch().unwrap().clone();
    let signed =
        |statement, chain| Submission::of(&Batch::sign(statement, &chain, &key(7)).unwrap()).unwrap();
    let forged = Batch { signature: key(8).sign(b""), ..batch.clone() };
    refused(book.commit(vec![Submission::of(&forged).unwrap()]), "signature");
    refused(book.commit(vec![signed(batch.statement.clone(), cid("another"))]), "another chain");
    let reworded = signed(Statement { extractor: 9, ..batch.statement.clone() }, book.id());
    refused(book.commit(vec![good.clone(), reworded]), "replay");
    refused(book.tip.check(&book.draft(vec![good]), |slot| Ok(slot == batch.statement.slot())), "replay");
}

#[test]
fn only_small_canonical_nodes_of_known_kinds_are_submissions() {
    let mut book = Book::new(&[1]);
    let good = book.batches(0, [entry(0)])[0].block().data().to_vec();
    refused(Submission::decode(vec![0; 1025].into()), "over the limit");
    refused(Submission::of(book.tip.chain().genesis()), "no known kind");
    assert!(Submission::decode([&good[..], &[0]].concat().into()).is_err());
    assert!((0..good.len()).all(|length| Submission::decode(good[..length].to_vec().into()).is_err()));
}
