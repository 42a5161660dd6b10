//! What a curator says about a collection.

use serde::{Deserialize, Serialize};

/// How a collection is presented.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Description {
    /// Its title.
    pub title: Option<String>,
    /// What it holds, and why.
    pub description: Option<String>,
    /// Who made it.
    pub creator: Option<String>,
    /// How it may be used.
    pub rights: Option<String>,
    /// What it is about.
    #[schema(required)]
    pub subjects: Vec<String>,
    /// Where a reader should begin.
    #[schema(required)]
    pub pages: Vec<StartingPage>,
}

/// A page at which to begin reading a collection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct StartingPage {
    /// Its address.
    pub url: String,
    /// Its title.
    #[serde(default)]
    pub title: Option<String>,
}
