use warchain_common::Time;
use warchain_node::access::staff::{self, AddToken, IssuedToken};
use warchain_repository::access::{Role, Staff};

use crate::prelude::*;

/// Give staff their own tokens for the API and the web interface
#[derive(Parser)]
#[command(after_help = examples(&["warchain token add ana --role curator", "warchain token ls"]))]
pub(crate) enum Arguments {
    /// Make a token, which is shown only this once
    #[command(after_help = examples(&[
        "warchain token add ana --role curator",
        "warchain token add crawler-1 --role depositor --collection news --expires 2040-01-01",
    ]))]
    Add {
        /// Whose it is, as the activity record will say
        name: String,
        /// What they may do
        #[arg(long, ignore_case = true)]
        role: Role,
        /// Limit them to this collection, which they may then read even if it is closed; may be repeated
        #[arg(long = "collection", value_name = "NAME")]
        collections: Vec<String>,
        /// When the token stops working [default: never]
        #[arg(long, value_name = "TIME")]
        expires: Option<Time>,
    },
    /// Revoke a token at once
    #[command(after_help = examples(&["warchain token rm ana"]))]
    Rm {
        /// Whose it is
        name: String,
    },
    /// List who has a token
    #[command(after_help = examples(&["warchain token ls"]))]
    Ls,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        match self {
            Self::Add { name, role, collections, expires } => {
                let request = AddToken {
                    name: name.clone(),
                    role: *role,
                    collections: collections.clone(),
                    expires: *expires,
                };
                output.report(&staff::add_token(&context, &request)?)
            }
            Self::Rm { name } => output.report(&Revoked(staff::remove_token(&context, name)?)),
            Self::Ls => staff::tokens(&context)?.iter().try_for_each(|it| output.report(it)),
        }
    }

    fn repository_use(&self) -> RepositoryUse {
        match self {
            Self::Add { .. } => RepositoryUse::CreatesWithWarning,
            Self::Rm { .. } => RepositoryUse::Requires,
            Self::Ls => RepositoryUse::Reads,
        }
    }
}

impl Report for Staff {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let limits =
            (!self.collections.is_empty()).then(|| format!("  only in {}", self.collections.join(", ")));
        let end = self
            .expires
            .map(|end| format!("  {} {end}", if self.has_expired() { "expired" } else { "until" }));
        let rest = String::from_iter(limits.into_iter().chain(end));
        writeln!(out, "{:<20}  {:<9}  since {}{rest}", printable(&self.name), self.role, self.made)
    }
}

impl Report for IssuedToken {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "name", &self.staff.name)?;
        field(out, "role", self.staff.role)?;
        fields(out, "only in", &self.staff.collections)?;
        fields(out, "expires", self.staff.expires)?;
        field(out, "token", &self.token)?;
        writeln!(out, "Pass it on now, since it is not shown again.")
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

#[derive(Serialize)]
struct Revoked(Staff);

impl Report for Revoked {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "revoked", format_args!("the token of {}", self.0.name))
    }
}
