//! Giving tokens to staff, and holding each member to their collections. The HTTP server checks their roles.

use serde::{Deserialize, Serialize};
use warchain_common::text::excerpt;
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys;
use warchain_repository::access::{Role, Staff, StaffToken, Viewer};
use warchain_repository::handle::WriteRepository;
use warchain_repository::handle::kept::{check_collection_name, collection_head};

use crate::context::activity::recorded;
use crate::context::{Context, Operation, define_operation};
use crate::error::NodeError;

/// The actors that are no member of staff.
const RESERVED_NAMES: [&str; 3] = ["owner", "server", "watch"];
const MAX_NAME_CHARS: usize = 100;
const MAX_STAFF: usize = 10_000;

/// A token to make.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddToken {
    /// Whose it is.
    pub name: String,
    /// What they may do.
    pub role: Role,
    /// The collections that they are limited to.
    #[serde(default)]
    pub collections: Vec<String>,
    /// When it stops working.
    #[serde(default)]
    #[schema(nullable = false)]
    pub expires: Option<Time>,
}

/// A token, which is shown only this once.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct IssuedToken {
    /// Whose it is.
    #[serde(flatten)]
    pub staff: Staff,
    /// The secret.
    pub token: String,
    /// What may be a mistake.
    pub warnings: Vec<String>,
}

pub fn add_token(context: &Context, request: &AddToken) -> Result<IssuedToken> {
    context.execute(request)
}

impl AddToken {
    fn check(&self) -> Result<()> {
        let require = |holds: bool, message: &str| NodeError::InvalidRequest.unless(holds, message);
        let is_plain = |c: char| c.is_alphanumeric() || " .-_@'".contains(c);
        let name = &self.name;
        require(
            (1..=MAX_NAME_CHARS).contains(&name.chars().count())
                && name.chars().all(is_plain)
                && name.trim() == name,
            &format!(
                "{:?} cannot be a name; use up to {MAX_NAME_CHARS} letters, digits, spaces and . - _ @ '",
                excerpt(name)
            ),
        )?;
        require(
            !RESERVED_NAMES.contains(&&*name.to_lowercase()),
            &format!("the activity record uses {name} for the node itself; choose another name"),
        )?;
        require(
            self.role != Role::Admin || self.collections.is_empty(),
            "an admin cannot be limited to collections, since they can make tokens; choose the role curator",
        )?;
        require(
            self.expires.is_none_or(|end| Time::now() < end),
            "the token would have expired already; give a later time",
        )?;
        self.collections.iter().try_for_each(|name| check_collection_name(name))
    }
}

impl Operation for AddToken {
    const NAME: &str = "add-token";
    type Output = IssuedToken;

    fn run(&self, context: &Context) -> Result<IssuedToken> {
        self.check()?;
        let (Self { name, role, collections, expires }, repository) = (self.clone(), context.writing()?);
        let mut all = repository.access.rule_set().staff.clone();
        if let Some(old) = all.iter().find(|it| is_same_name(&it.staff.name, &name)) {
            return Err(NodeError::NameTaken.because(format!(
                "{} has a token already; choose another name, or revoke that token first with `warchain token rm`",
                old.staff.name
            )));
        }
        NodeError::TooLarge
            .unless(all.len() < MAX_STAFF, &format!("a repository has at most {MAX_STAFF} tokens"))?;
        let mut warnings = Vec::new();
        for collection in &collections {
            let is_new = collection_head(&repository, collection)?.is_none();
            warnings.extend(is_new.then(|| format!("there is no collection {collection} yet")));
        }
        let limits =
            collections.iter().map(|it| format!("in {it}")).chain(expires.map(|end| format!("until {end}")));
        let detail = Vec::from_iter([role.to_string()].into_iter().chain(limits)).join("; ");
        let staff = Staff { name, role, collections, made: Time::now().whole_seconds(), expires };
        let token = hex::encode(keys::random::<32>()?);
        all.push(StaffToken { staff: staff.clone(), sha256: Digest::of(token.as_bytes()) });
        recorded(context, ("token-add", &staff.name, &detail), || set_staff(&repository, all))?;
        Ok(IssuedToken { staff, token, warnings })
    }
}

/// Revokes a token. A running server refuses it from the next request on.
pub fn remove_token(context: &Context, name: &str) -> Result<Staff> {
    context.execute(&RemoveToken { name: name.to_owned() })
}

define_operation!("remove-token", RemoveToken { name: String } -> Staff, |context| remove_here(context, name));

fn remove_here(context: &Context, name: &str) -> Result<Staff> {
    let repository = context.writing()?;
    let mut all = repository.access.rule_set().staff.clone();
    let Some(place) = all.iter().position(|it| is_same_name(&it.staff.name, name)) else {
        return Err(NodeError::NotHere
            .because(format!("{:?} has no token; `warchain token ls` lists who has", excerpt(name))));
    };
    let staff = all.remove(place).staff;
    recorded(context, ("token-rm", &staff.name, ""), || set_staff(&repository, all))?;
    Ok(staff)
}

/// Everyone who has a token, also one that has expired.
pub fn tokens(context: &Context) -> Result<Vec<Staff>> {
    Ok(context.reading_unfiltered()?.access.rule_set().staff.iter().map(|it| it.staff.clone()).collect())
}

/// Whose token has this hash, if it works now.
pub fn staff_with(context: &Context, sha256: &Digest) -> Option<Staff> {
    context.server.as_ref()?.repository().access.rule_set().staff_with(sha256).cloned()
}

fn is_same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

fn set_staff(repository: &WriteRepository, staff: Vec<StaffToken>) -> Result<()> {
    repository.access.replace(repository.access.rule_set().with_staff(repository.store.folder(), staff)?);
    Ok(())
}

/// Keeps each member's access to a collection that is renamed.
pub(crate) fn rename_in_tokens(repository: &WriteRepository, old: &str, new: &str) -> Result<()> {
    let (before, mut all) = (repository.access.rule_set(), repository.access.rule_set().staff.clone());
    let names = all.iter_mut().flat_map(|it| &mut it.staff.collections);
    names.filter(|name| *name == old).for_each(|name| *name = new.to_owned());
    if all == before.staff { Ok(()) } else { set_staff(repository, all) }
}

/// The member of staff who is acting. `None` for the owner, for an admin, and for a client without a token.
pub(crate) fn acting_staff(context: &Context) -> Result<Option<Staff>> {
    let (Viewer::Staff(hash) | Viewer::Privileged(Some(hash))) = context.viewer else { return Ok(None) };
    let revoked = || {
        NodeError::NotAllowed.because("the token has just expired or was revoked; ask an admin for a new one")
    };
    staff_with(context, &hash).map(Some).ok_or_else(revoked)
}

/// Fails for a member of staff who may not work on this collection.
pub(crate) fn require_collection(context: &Context, collection: &str) -> Result<()> {
    let Some(Staff { name, collections, .. }) = acting_staff(context)? else { return Ok(()) };
    let is_closed = context.reading_unfiltered()?.access.rule_set().closing_rule_of(collection).is_some();
    if collections.iter().any(|it| it == collection) || (collections.is_empty() && !is_closed) {
        return Ok(());
    }
    let limit =
        if collections.is_empty() { String::new() } else { format!(", only on {}", collections.join(", ")) };
    Err(NodeError::NotAllowed.because(format!(
        "{name} may not work on the collection {:?}{limit}; ask an admin for a token that names it",
        excerpt(collection)
    )))
}

/// Fails for a member of staff who is limited to some collections. `consequence` ends the message.
pub fn require_no_limits(context: &Context, consequence: &str) -> Result<()> {
    match acting_staff(context)?.filter(|staff| !staff.collections.is_empty()) {
        None => Ok(()),
        Some(Staff { name, collections, .. }) => Err(NodeError::NotAllowed.because(format!(
            "the token of {name} is limited to {}, so {consequence}",
            collections.join(", ")
        ))),
    }
}

/// Whether the caller may change a collection, and so may list it even while a rule withholds it.
pub(crate) fn manages(context: &Context, collection: &str) -> bool {
    let is_curator = matches!(acting_staff(context), Ok(Some(staff)) if staff.role >= Role::Curator);
    context.viewer == Viewer::Owner || (is_curator && require_collection(context, collection).is_ok())
}
