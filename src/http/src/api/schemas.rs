//! Parameters that several routes share, and kinds of string. They only feed the OpenAPI annotations.
#![expect(dead_code, reason = "only the derived descriptions of these types are used")]

use utoipa::openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type};
use utoipa::{IntoParams, PartialSchema, ToSchema};
use warchain_node::ExportFormat;
use warchain_node::maintenance::inventory::Grouping;
use warchain_node::replication::FixityFormat;
use warchain_replay::{MatchType, Selection};

use crate::message::query::choices;

/// Declares a type that stands for a string with this schema.
macro_rules! string_schema {
    ($name:ident, $method:ident($value:expr)) => {
        pub(super) struct $name;

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                ObjectBuilder::new().schema_type(Type::String).$method(Some($value)).into()
            }
        }

        impl ToSchema for $name {}
    };
}

string_schema!(File, format(SchemaFormat::KnownFormat(KnownFormat::Binary)));
string_schema!(CidText, format(SchemaFormat::Custom("cid".into())));
string_schema!(ExportFormatName, enum_values(choices::<ExportFormat>()));
string_schema!(FixityFormatName, enum_values(choices::<FixityFormat>()));
string_schema!(GroupingName, enum_values(choices::<Grouping>()));
string_schema!(MatchName, enum_values(choices::<MatchType>()));
string_schema!(SelectionName, enum_values(choices::<Selection>()));
string_schema!(HashName, enum_values(["sha2-256", "blake2b-256", "blake3"]));

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct NameParam {
    /// A CID, a collection, or an IPNS name that is pinned or published here;
    /// perhaps with a path into a directory
    name: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct FetchParam {
    /// Ask peers for what is not here. Needs the token.
    fetch: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PeerParams {
    /// Ask the peer at this multiaddr too, and remember it. Needs the token.
    peer: Option<Vec<String>>,
    /// Keep asking peers for this many seconds, and no longer
    timeout: Option<f64>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ChainParam {
    /// The id of the chain to use in place of the repository's own
    #[param(inline)]
    chain: Option<CidText>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct TrustedChainsParam {
    /// A chain to trust beside the repository's own
    #[param(inline)]
    chain: Option<Vec<CidText>>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PageParams {
    /// The `next` of the page before
    from: Option<u64>,
    /// At most 500; by default 50
    limit: Option<u64>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct FilterParams {
    /// Only captures from this year, month, day or time on
    from: Option<String>,
    /// Only captures up to the end of this year, month, day or time
    to: Option<String>,
    /// Only captures with this status, such as 404 or 5xx
    status: Option<Vec<String>>,
    /// Only captures of this media type, such as text/html, image or pdf
    r#type: Option<Vec<String>>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ReadParams {
    /// If the name is a URL, take its capture that is nearest to this time; by default the latest
    at: Option<String>,
    /// Read it although a rule withholds it, for this reason. Needs the token of a reader, curator or admin, and is recorded.
    privileged: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct CollectionParam {
    /// The collection's name
    collection: String,
}
