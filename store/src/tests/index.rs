use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::index::{Index, IndexChanges, Order, PackedRecords};

const TABLE: PackedRecords = PackedRecords("urls");

fn key(number: u16) -> Vec<u8> {
    format!("example,paper)/{number:03}").into_bytes()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn packed_records_are_a_sorted_map(
        batches in prop::collection::vec(prop::collection::vec((0..300u16, prop::option::weighted(0.7, 0..900usize)), 0..90), 1..8),
        ranges in prop::collection::vec((0..301u16, 0..301u16), 6),
    ) {
        let (index, mut model) = (Index::in_memory(Path::new("index")).unwrap(), BTreeMap::new());
        for batch in batches {
            let mut changes = IndexChanges::default();
            for (number, length) in batch {
                match length.map(|it| noise(number.into(), if it > 890 { 5_000 } else { it })) {
                    Some(value) => {
                        changes.set_packed(TABLE, key(number), value.clone());
                        model.insert(key(number), value);
                    }
                    None => {
                        changes.unset_packed(TABLE, key(number));
                        model.remove(&key(number));
                    }
                }
            }
            index.apply(changes).unwrap();
            for keys in ranges.iter().chain([&(0, 300)]).map(|(start, end)| key(*start)..key(*end)) {
                let scan = |order| Vec::from_iter(index.scan_packed(TABLE, keys.clone(), order).unwrap().map(Result::unwrap));
                let mut expected = Vec::from_iter(model.clone().into_iter().filter(|(key, _)| keys.contains(key)));
                prop_assert!(scan(Order::Ascending) == expected);
                expected.reverse();
                prop_assert!(scan(Order::Descending) == expected);
            }
        }
    }
}

#[test]
fn an_index_that_was_changed_much_is_compacted_when_it_is_closed() {
    let size_after_two_changes = |compacts: bool| {
        let folder = tempfile::tempdir().unwrap();
        for seeds in [0..10_000, 10_000..20_000] {
            let store = open(folder.path());
            drop(store.put(&Vec::from_iter(seeds.map(|seed| raw(seed, 8)))).unwrap());
            compacts.then(|| store.compact_index_on_close());
        }
        assert_readable(&open(folder.path()), &[raw(0, 8), raw(19_999, 8)]);
        Store::index_path(folder.path()).metadata().unwrap().len()
    };
    assert!(size_after_two_changes(true) < 520_000 && size_after_two_changes(false) > 700_000);
}
