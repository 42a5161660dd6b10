//! The block that starts a chain, and whose CID is the chain's id.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{self, Block, Cid, typed_node};

use super::{CrawlerMember, HASH, Membership, Validator, ValidatorSet};
use crate::LedgerError::{BrokenRule, InvalidGenesis, InvalidGenesisFile};

const FILE_VERSION: u64 = 1;

typed_node!(
    "genesis",
    1,
    /// Who takes part at the start.
    pub struct Genesis {
        pub time: Time,
        pub validators: ValidatorSet,
        /// The first [`Membership`]. Crawlers are listed only there, so that proofs do not grow with their number.
        #[serde(rename = "roll")]
        pub membership: Cid,
    }
);

#[derive(Clone, Debug)]
pub struct Chain {
    id: Cid,
    genesis: Genesis,
}

impl Chain {
    pub fn new(genesis: Genesis) -> Result<Self> {
        Ok(Self { id: *genesis.to_block(HASH)?.cid(), genesis })
    }

    pub fn read(source: &impl BlockSource, id: &Cid) -> Result<Self> {
        let chain = Self::new(Genesis::read(source, id)?)?;
        BrokenRule.unless(chain.id == *id, "the genesis block is not in canonical form")?;
        Ok(chain)
    }

    pub fn id(&self) -> Cid {
        self.id
    }

    pub fn genesis(&self) -> &Genesis {
        &self.genesis
    }
}

/// The genesis file: all that a chain starts from, in a form that its founders can read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GenesisFile {
    version: u64,
    /// The id that follows from the rest.
    #[serde(with = "text")]
    pub chain: Cid,
    /// When the chain began.
    pub time: Time,
    /// The first validators.
    pub validators: Vec<Validator>,
    /// The other admitted crawlers.
    pub crawlers: Vec<CrawlerMember>,
}

impl GenesisFile {
    /// Checks the founders, and works out the chain's id.
    pub fn new(time: Time, validators: Vec<Validator>, crawlers: Vec<CrawlerMember>) -> Result<Self> {
        let mut file = Self { version: FILE_VERSION, chain: Cid::default(), time, validators, crawlers };
        let [genesis, _] = file.blocks().map_err(|cause| InvalidGenesis.because(cause))?;
        file.chain = *genesis.cid();
        Ok(file)
    }

    pub fn alone(key: PublicKey, time: Time) -> Result<Self> {
        Self::new(time, vec![Validator::new(key, 1, "")], Vec::new())
    }

    pub fn of(source: &impl BlockSource, chain: &Chain) -> Result<Self> {
        let Genesis { time, validators, membership, .. } = &chain.genesis;
        let crawlers =
            Membership::read(source, membership)?.members.into_iter().filter(|member| member.stake == 0);
        let crawlers = crawlers.map(|it| CrawlerMember::new(it.key, &it.name)).collect();
        Self::new(*time, validators.to_vec(), crawlers)
    }

    /// Reads a genesis file, and checks that it gives the id that it states.
    pub fn from_json(text: &str) -> Result<Self> {
        let unreadable = |cause| InvalidGenesisFile.because(format!("this is not a genesis file: {cause}"));
        let value: serde_json::Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(unreadable)?;
        if let Some(version) = value["version"].as_u64().filter(|it| *it != FILE_VERSION) {
            return Err(warchain_store::Error::Version { what: "the genesis file".into(), version }.into());
        }
        let Self { chain, time, validators, crawlers, .. } = Self::deserialize(value).map_err(unreadable)?;
        let file = Self::new(time, validators, crawlers)?;
        if file.chain != chain {
            return Err(InvalidGenesis.because(format!(
                "the genesis file was changed: it names the chain {chain}, but its content gives {}; \
                 get it again from a founder",
                file.chain
            )));
        }
        Ok(file)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    pub fn blocks(&self) -> Result<[Block; 2]> {
        let validators = ValidatorSet::try_from(self.validators.clone())?;
        let membership = Membership::first(&validators, &self.crawlers)?.to_block(HASH)?;
        let (kind, v) = Default::default();
        let genesis = Genesis { kind, v, time: self.time, validators, membership: *membership.cid() };
        Ok([genesis.to_block(HASH)?, membership])
    }
}
