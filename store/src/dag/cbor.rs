//! Typed dag-cbor nodes. Each is a map that carries its `type` and its format version `v`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{BlockSink, BlockSource};
use crate::{Block, Cid, Codec, Error, HashKind, Result};

/// The canonical encoding of `value`.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    serde_ipld_dagcbor::to_vec(&value)
        .map_err(|cause| Error::Invalid(format!("cannot encode dag-cbor: {cause}")))
}

/// Decodes `bytes`, which must be the one encoding of their value.
pub fn decode_canonical<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let value = decode(bytes)?;
    if encode(&value)? != bytes {
        return Err(Error::Invalid("the encoding is not canonical dag-cbor".into()));
    }
    Ok(value)
}

/// Decodes `bytes`.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    use serde_ipld_dagcbor::DecodeError::{Eof, Mismatch, Msg};
    serde_ipld_dagcbor::from_slice(bytes).map_err(|cause| {
        Error::Invalid(match cause {
            Msg(words) => format!("malformed dag-cbor: {words}"),
            Mismatch { name, .. } => format!("malformed dag-cbor: a {name} is missing"),
            Eof { .. } => "malformed dag-cbor: it is cut short".into(),
            other => format!("malformed dag-cbor: {other}"),
        })
    })
}

#[derive(Deserialize)]
struct Label {
    #[serde(rename = "type")]
    kind: String,
    v: u64,
}

/// The `type` of a block, if it is a typed node.
pub fn type_of(block: &Block) -> Option<String> {
    label(block).map(|label| label.kind)
}

fn label(block: &Block) -> Option<Label> {
    decode(block.data()).ok().filter(|_| Codec::of(block.cid()) == Some(Codec::DagCbor))
}

/// Fields that encode as the constants of a [`TypedNode`], and decode from nothing else.
pub mod tag {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::TypedNode;

    macro_rules! constant_field {
        ($(#[$doc:meta])* $name:ident, $owned:ty, $constant:ident) => {
            $(#[$doc])*
            #[derive(Clone, Debug, PartialEq, Eq)]
            pub struct $name<N>(std::marker::PhantomData<N>);

            impl<N> Default for $name<N> {
                fn default() -> Self {
                    Self(std::marker::PhantomData)
                }
            }

            impl<N: TypedNode> Serialize for $name<N> {
                fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    N::$constant.serialize(serializer)
                }
            }

            impl<'de, N: TypedNode> Deserialize<'de> for $name<N> {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    let found = <$owned>::deserialize(deserializer)?;
                    if found == N::$constant {
                        Ok(Self::default())
                    } else {
                        Err(D::Error::custom(format!("expected {}, found {found}", N::$constant)))
                    }
                }
            }
        };
    }

    constant_field!(
        /// The `type` field.
        Type, String, TYPE
    );
    constant_field!(
        /// The `v` field.
        Version, u64, VERSION
    );
}

/// Declares a struct as a typed node, adding its `type` and `v` fields.
#[macro_export]
macro_rules! typed_node {
    ($kind:literal, $version:literal, $(#[$meta:meta])* $vis:vis struct $name:ident { $($fields:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $vis struct $name {
            /// The node's type.
            #[serde(rename = "type")]
            pub kind: $crate::dag::cbor::tag::Type<Self>,
            /// The node's format version.
            pub v: $crate::dag::cbor::tag::Version<Self>,
            $($fields)*
        }

        impl $crate::dag::cbor::TypedNode for $name {
            const TYPE: &'static str = $kind;
            const VERSION: u64 = $version;
        }
    };
}

/// A dag-cbor map with a type and a version. Declare one with [`typed_node!`](crate::typed_node).
pub trait TypedNode: Serialize + DeserializeOwned {
    /// The value of the `type` field.
    const TYPE: &'static str;
    /// The value of the `v` field.
    const VERSION: u64;

    /// Encodes the node.
    fn to_block(&self, hash: HashKind) -> Result<Block> {
        Block::new(Codec::DagCbor, hash, encode(self)?)
    }

    /// Encodes the node into `sink`.
    fn write(&self, hash: HashKind, sink: &mut impl BlockSink) -> Result<Cid> {
        let block = self.to_block(hash)?;
        sink.put(&block)?;
        Ok(*block.cid())
    }

    /// Decodes a node of this type and version.
    fn from_block(block: &Block) -> Result<Self> {
        let cid = block.cid();
        let fault = match decode(block.data()) {
            Ok(node) if Codec::of(cid) == Some(Codec::DagCbor) => return Ok(node),
            decoded => decoded.err(),
        };
        Err(match (label(block), fault) {
            (Some(Label { kind, v }), _) if kind == Self::TYPE && v != Self::VERSION => {
                Error::Version { what: format!("{kind} {cid}"), version: v }
            }
            (Some(Label { kind, .. }), Some(fault)) if kind == Self::TYPE => {
                Error::Invalid(format!("{kind} {cid}: {fault}"))
            }
            (Some(Label { kind, .. }), _) => {
                Error::Invalid(format!("{cid} is a {kind}, not a {}", Self::TYPE))
            }
            (None, _) => Error::Invalid(format!("{cid} is not a {}", Self::TYPE)),
        })
    }

    /// Reads and decodes the node at `cid`.
    fn read(source: &(impl BlockSource + ?Sized), cid: &Cid) -> Result<Self> {
        Self::from_block(&source.block(cid)?)
    }
}
