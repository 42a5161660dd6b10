//! Damaged packs and captures, as reports name them.

use serde::{Deserialize, Serialize};
use warchain_common::{Time, text};
use warchain_formats::archive::Capture;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{Cid, PackDamage, Store};

/// A damaged pack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DamagedPack {
    /// Its file name.
    pub pack: String,
    /// The offsets of the frames that have lost blocks.
    pub offsets: Vec<u32>,
    /// How many blocks those are.
    pub lost_blocks: u64,
    /// Whether it is now in `quarantine/`, with its intact blocks copied out.
    pub quarantined: bool,
    /// The size of the frames that have lost blocks.
    pub frame_bytes: u64,
    /// Whether its file is gone altogether.
    pub missing: bool,
}

/// A capture that needs a block which is damaged or missing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DamagedCapture {
    /// Its CID.
    #[serde(with = "text")]
    pub cid: Cid,
    /// Its URL, unless its own node is lost.
    pub url: Option<String>,
    /// If its node is lost, the SURT of its URL, as long as the index has that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub surt: Option<String>,
    /// Its time.
    pub time: Option<Time>,
    /// A crawl that holds it. Putting that crawl's files again repairs it.
    #[serde(with = "text")]
    pub crawl: Cid,
}

impl DamagedPack {
    pub fn new(damage: &PackDamage, quarantined: bool) -> Self {
        let PackDamage { pack, frames: offsets, lost_blocks, frame_bytes, .. } = damage.clone();
        Self { pack, offsets, lost_blocks, quarantined, frame_bytes, missing: false }
    }

    pub fn in_words(&self) -> String {
        match self.missing {
            true => format!("pack {}: the file is gone", self.pack),
            false => format!("pack {}: {} lost", self.pack, text::counted(self.lost_blocks, "block")),
        }
    }

    pub fn vanished(pack: String) -> Self {
        Self { pack, offsets: Vec::new(), lost_blocks: 0, quarantined: false, frame_bytes: 0, missing: true }
    }
}

impl DamagedCapture {
    pub fn of(store: &Store, cid: Cid, crawl: Cid) -> Self {
        let capture = Capture::read(store, &cid).ok();
        Self {
            cid,
            time: capture.as_ref().and_then(|it| it.time),
            url: capture.map(|it| it.url),
            surt: None,
            crawl,
        }
    }

    /// Its URL, or what is still known of that.
    pub fn address(&self) -> Option<&str> {
        self.url.as_deref().or(self.surt.as_deref())
    }
}
