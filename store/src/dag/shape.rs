//! The maps, lists and links of any dag-cbor block. The IPLD crates' own types have no room for long CIDs.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::cbor;
use crate::cids::take_cid;
use crate::{Block, Cid, Error, Result};

pub(super) enum Shape {
    /// The decoder does not lend its keys.
    Map(Vec<(String, Self)>),
    List(Vec<Self>),
    /// The bytes of a CID.
    Link(Box<[u8]>),
    Scalar,
}

impl Shape {
    pub fn of(block: &Block) -> Result<Self> {
        cbor::decode(block.data())
            .map_err(|cause| Error::Invalid(format!("block {} is not dag-cbor: {cause}", block.cid())))
    }

    /// What one step of a path names in a map or a list.
    pub fn member(&self, step: &[u8]) -> Option<&Self> {
        let step = str::from_utf8(step).ok()?;
        match self {
            Self::Map(members) => members.iter().find(|(name, _)| name == step).map(|(_, value)| value),
            Self::List(items) => items.get(step.parse::<usize>().ok()?),
            Self::Link(_) | Self::Scalar => None,
        }
    }

    /// All the links in it, in order. An error names `block`.
    pub fn links(&self, block: &Cid) -> Result<Vec<Cid>> {
        let mut links = Vec::new();
        self.add_links(&mut links).map_err(|cause| Error::Invalid(format!("in block {block}, {cause}")))?;
        Ok(links)
    }

    fn add_links(&self, links: &mut Vec<Cid>) -> Result<()> {
        match self {
            Self::Map(members) => members.iter().try_for_each(|(_, value)| value.add_links(links)),
            Self::List(items) => items.iter().try_for_each(|item| item.add_links(links)),
            Self::Link(bytes) => take_cid(&mut &bytes[..]).map(|cid| links.push(cid)),
            Self::Scalar => Ok(()),
        }
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor { is_link: false })
    }
}

/// The bytes of a link, so that its reader can say what is wrong with them.
pub(super) struct UnreadLink(pub Box<[u8]>);

impl<'de> Deserialize<'de> for UnreadLink {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Shape::deserialize(deserializer)? {
            Shape::Link(bytes) => Ok(Self(bytes)),
            _ => Err(de::Error::custom("expected a link")),
        }
    }
}

struct ShapeVisitor {
    is_link: bool,
}

macro_rules! scalars {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E: de::Error>(self $(, _: $value)?) -> Result<Self::Value, E> {
            Ok(Shape::Scalar)
        })*
    };
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any dag-cbor value")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_i128(i128),
        visit_u64(u64),
        visit_u128(u128),
        visit_f64(f64),
        visit_str(&str),
        visit_none(),
        visit_unit()
    );

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(if self.is_link { Shape::Link(bytes.into()) } else { Shape::Scalar })
    }

    /// This is how the decoder announces a CID.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_bytes(Self { is_link: true })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let members = std::iter::from_fn(|| members.next_entry().transpose());
        members.collect::<Result<_, _>>().map(Shape::Map)
    }
}
