//! What a request says: the name in its path, its query parameters and its body.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::extract::Query;
use axum::http::Uri;
use warchain_common::Digest;
use warchain_common::text::excerpt;
use warchain_network::parse_address;
use warchain_node::Node;
use warchain_store::Cid;

use crate::failure::Failure;
use crate::upload::Upload;
use crate::viewer::PathKey;

pub(crate) struct Call {
    pub node: Node,
    pub name: String,
    pub query: Parameters,
    pub body: Vec<u8>,
    pub upload: Option<Upload>,
    /// Of a body that is only hashed.
    pub sha256: Option<Digest>,
    /// The base URL of replay, for this client.
    pub replay: String,
    pub path_key: Option<PathKey>,
}

impl Call {
    /// Where this client can replay a capture.
    pub fn replay_url_of(&self, capture: &Cid) -> Result<String, Failure> {
        let key = match &self.path_key {
            Some(key) if self.node.is_opened_by_token(capture)? => key.to_string(),
            _ => String::new(),
        };
        Ok(format!("{}/_warchain/capture/{capture}{key}", self.replay))
    }

    /// The node, with the peers and the patience that the request gives it.
    pub fn online(&self) -> Result<Node, Failure> {
        let node = self.node.clone().with_peers(self.query.all("peer", parse_address)?);
        Ok(self.query.seconds("timeout")?.into_iter().fold(node, Node::with_patience))
    }
}

pub(crate) struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn of(uri: &Uri) -> Result<Self, Failure> {
        Query::try_from_uri(uri)
            .map(|Query(pairs)| Self(pairs))
            .map_err(|it| Failure::bad_request(it.body_text()))
    }

    /// A misspelt option must not be passed over in silence.
    pub fn allow_only(&self, known: &[&str]) -> Result<(), Failure> {
        let Some((name, _)) = self.0.iter().find(|(name, _)| !known.contains(&name.as_str())) else {
            return Ok(());
        };
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        Err(Failure::bad_request(format!(
            "{:?} is not a parameter of this route; it takes {known}",
            excerpt(name)
        )))
    }

    pub fn all<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>, Failure> {
        let invalid = |cause| Failure::bad_request(format!("the parameter {name} is invalid: {cause}"));
        self.0.iter().filter(|it| it.0 == name).map(|(_, value)| parse(value).map_err(invalid)).collect()
    }

    pub fn one<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Failure> {
        let mut values = self.all(name, parse)?;
        if values.len() > 1 {
            return Err(Failure::bad_request(format!("the parameter {name} is given more than once")));
        }
        Ok(values.pop())
    }

    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Failure> {
        self.one(name, str::parse)
    }

    pub fn required(&self, name: &str) -> Result<String, Failure> {
        self.optional(name)?.ok_or_else(|| missing(name))
    }

    pub fn flag(&self, name: &str) -> Result<bool, Failure> {
        let parse = |value: &str| match value.to_ascii_lowercase().as_str() {
            "" | "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err("expected true or false"),
        };
        Ok(self.one(name, parse)?.unwrap_or(false))
    }

    pub fn seconds(&self, name: &str) -> Result<Option<Duration>, Failure> {
        self.one(name, |value| {
            let parsed = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            parsed.ok_or("expected a number of seconds, such as 30 or 0.5")
        })
    }

    /// Whether a read may ask peers for what is not here.
    pub fn fetches(&self) -> Result<bool, Failure> {
        Ok(self.flag("fetch")? || self.0.iter().any(|(name, _)| name == "peer"))
    }
}

pub(crate) fn missing(name: &str) -> Failure {
    Failure::bad_request(format!("the parameter {name} is missing"))
}

/// Reads one of the choices that the command line has.
pub(crate) fn choice<T: clap::ValueEnum>(value: &str) -> Result<T, String> {
    T::from_str(value, true).map_err(|_| {
        let choices = T::value_variants().iter().filter_map(T::to_possible_value);
        format!("expected one of {}", Vec::from_iter(choices.map(|it| it.get_name().to_owned())).join(", "))
    })
}
