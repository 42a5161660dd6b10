//! A request's query parameters.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::extract::Query;
use axum::http::Uri;
use warchain_common::Result;
use warchain_common::text::excerpt;

use crate::failure::Failure;

pub(crate) struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn of(uri: &Uri) -> Result<Self, Failure> {
        Query::try_from_uri(uri)
            .map(|Query(pairs)| Self(pairs))
            .map_err(|it| Failure::bad_request(it.body_text()))
    }

    /// Refuses any other parameter, so that a misspelt one is not ignored.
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

/// Reads one of the values that the same option has on the command line.
pub(crate) fn choice<T: clap::ValueEnum>(value: &str) -> Result<T, String> {
    T::from_str(value, true).map_err(|_| format!("expected one of {}", choices::<T>().join(", ")))
}

pub(crate) fn choices<T: clap::ValueEnum>() -> Vec<String> {
    T::value_variants().iter().filter_map(T::to_possible_value).map(|it| it.get_name().to_owned()).collect()
}
