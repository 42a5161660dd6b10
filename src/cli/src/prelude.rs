//! What nearly every command's file uses.

pub(crate) use std::io::{self, Write};
pub(crate) use std::path::{Path, PathBuf};
pub(crate) use std::time::Duration;

pub(crate) use clap::{Args, Parser};
pub(crate) use indicatif::{DecimalBytes, HumanCount};
pub(crate) use serde::Serialize;
pub(crate) use warchain_common::text::{counted, printable};
pub(crate) use warchain_common::{Code, Error, Result};

pub(crate) use crate::arguments::{PeerOptions, examples, seconds};
pub(crate) use crate::command::{Command, Invocation, RepositoryUse};
pub(crate) use crate::error::CliError;
pub(crate) use crate::output::text::{field, fields, or_dash, time_or_dash};
pub(crate) use crate::output::{Exit, Output, Report};
