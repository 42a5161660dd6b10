//! Comparing a chain's times with this machine's clock.

use warchain_common::text::counted;
use warchain_common::{Error, Result, Time};
use warchain_ledger::chain::{CLOCK_SKEW, Header, Tip};
use warchain_store::dag::cbor::TypedNode as _;

use super::state::chain_end;
use crate::handle::kept::named_cids;
use crate::handle::{Repository, RootKind};

/// Why no block can be made now, if the clock is the cause.
pub fn clock_obstacle(repository: &Repository, tip: &Tip) -> Option<String> {
    let time_at = |height| {
        let (header, _) = repository.ledger().block_at(&tip.chain().id(), height).ok()??;
        Some(Header::read(&repository.store, &header).ok()?.time)
    };
    let way_out = match tip.membership().members.len() {
        1 => "`warchain chain renew` starts another chain",
        _ => "the members can found another chain",
    };
    tip.waits_for_clock(Time::now(), time_at).then(|| {
        format!(
            "the chain's time is {}, which is ahead of this clock; commits wait until the clock is set \
                 right or gets there. If the clock is right, {way_out}",
            tip.time().whole_seconds()
        )
    })
}

/// As `clock_obstacle`, or a warning that the last block's time is wrong and the next will correct it.
pub fn clock_warning(repository: &Repository, tip: &Tip) -> Option<String> {
    let time = tip.time().whole_seconds();
    clock_obstacle(repository, tip).or_else(|| {
        (time > Time::now().plus(CLOCK_SKEW)).then(|| {
            format!(
                "the chain's time is {time}, which is ahead of this clock; the next block gets the \
                     clock's time"
            )
        })
    })
}

/// Names the blocks that are dated in the future, and those that this clock shows to be backdated.
pub(crate) fn future_blocks(repository: &Repository) -> Result<Vec<String>> {
    let (mut found, limit) = (Vec::new(), Time::now().plus(CLOCK_SKEW));
    for chain in named_cids(&repository.store, RootKind::Chains)? {
        let Some(end) = Error::if_available(chain_end(repository, &chain))? else { continue };
        let (mut count, mut first, mut child) = (0, None, None);
        for block in repository.ledger().blocks_back_from(&chain, end) {
            let Some(header) = Error::if_available(block)?.map(|it| it.header) else { continue };
            let earlier = child.replace((header.height, header.time)).filter(|it| it.1 < header.time);
            if header.time > limit {
                (count, first) = (count + 1, Some(header));
            } else if let Some((height, time)) = earlier {
                found.push(format!(
                    "block {height} of the chain {chain} is dated {}, before the block that it follows; \
                         one of the two was made under a wrong clock",
                    time.whole_seconds()
                ));
            }
        }
        found.extend(first.map(|first| {
            format!(
                "the chain {chain} has {} dated in the future, the first at height {} on {}",
                counted(count, "block"),
                first.height,
                first.time.whole_seconds()
            )
        }));
    }
    Ok(found)
}
