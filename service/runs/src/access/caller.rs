//! Roles, and the grants that give them to a caller.

use std::str::FromStr;
use std::time::SystemTime;

use stackwire_proto::decisions::shortened_name;
use stackwire_proto::v1::Permission::{self, *};
use stackwire_store::DeploymentKey;

use super::Scope;

/// How the principal of a person starts.
pub(super) const PERSON: &str = "person:";
const EVERYTHING: &[Permission] = &[Read, Plan, Approve, Apply, EditState, ReadSecrets, Administer];

/// Each comes before those that include it.
const ROLES: [(&str, &[Permission]); 5] = [
    ("viewer", &[Read]),
    ("planner", &[Read, Plan]),
    ("approver", &[Read, Approve]),
    ("operator", &[Read, Plan, Approve, Apply, EditState, ReadSecrets]),
    ("admin", EVERYTHING),
];

/// Where a permission is needed.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// For a call whose message has not been read yet.
    Anywhere,
    /// In any deployment of this stack.
    SomewhereIn(&'a str),
    Deployment(&'a str, &'a str),
    /// In every deployment that this stack has or may get.
    Stack(&'a str),
    Server,
}

impl<'a> Place<'a> {
    /// As a request names it, where the deployment may be left out.
    pub(crate) fn named(stack: &'a str, deployment: &'a str) -> Self {
        if deployment.is_empty() { Self::SomewhereIn(stack) } else { Self::Deployment(stack, deployment) }
    }

    pub(crate) fn of(key: &'a DeploymentKey) -> Self {
        Self::Deployment(&key.stack, &key.name)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Grant {
    pub(super) text: String,
    permissions: &'static [Permission],
    scope: Scope,
}

/// `ROLE:STACK/DEPLOYMENT`.
impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let in_text = |problem: &str| format!("the grant {text:?} is wrong: {problem}");
        let (role, scope) =
            text.split_once(':').ok_or_else(|| in_text("expected ROLE:STACK/DEPLOYMENT, such as `planner:shop/*`"))?;
        let (_, permissions) = (ROLES.iter().find(|(name, _)| *name == role))
            .ok_or_else(|| in_text("the roles are viewer, planner, approver, operator and admin"))?;
        Ok(Self { text: text.to_owned(), permissions, scope: scope.parse().map_err(|it: String| in_text(&it))? })
    }
}

/// By default nobody, who may do nothing.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub name: String,
    /// Tells it from any other, and stays when its name or its token changes.
    pub principal: String,
    pub expires: Option<SystemTime>,
    pub(super) grants: Vec<Grant>,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    /// By a token with this digest, or without one by a pipeline's own.
    Verified(Option<String>),
    /// One of the tokens in a server's folder.
    #[default]
    Shared,
    /// The process that has opened the store.
    Owner,
}

impl Caller {
    pub(super) fn new(kind: Kind, name: &str, principal: String, grants: &[String]) -> Self {
        let grants = grants.iter().filter_map(|grant| grant.parse().ok()).collect();
        Self { name: shortened_name(name).replace(char::is_control, " "), principal, expires: None, grants, kind }
    }

    /// Whoever runs this process, which may also name folders of this machine.
    pub fn owner() -> Self {
        let name = format!("local:{}", whoami::username().unwrap_or_default());
        Self::new(Kind::Owner, &name, name.clone(), &["admin:*/*".to_owned()])
    }

    /// Whoever holds the token in a server's file of this name.
    pub fn of_file(name: &str, role: &str) -> Self {
        Self::new(Kind::Shared, name, name.to_owned(), &[format!("{role}:*/*")])
    }

    pub fn is_owner(&self) -> bool {
        self.kind == Kind::Owner
    }

    /// Whether it has signed in through an OpenID provider.
    pub fn is_person(&self) -> bool {
        self.principal.starts_with(PERSON)
    }

    /// Whether the store can take its rights away.
    pub fn is_verified(&self) -> bool {
        matches!(self.kind, Kind::Verified(_))
    }

    pub fn grants(&self) -> Vec<String> {
        self.grants.iter().map(|grant| grant.text.clone()).collect()
    }

    pub fn may(&self, permission: Permission, place: Place) -> bool {
        self.grants.iter().any(|grant| grant.permissions.contains(&permission) && grant.scope.covers(place))
    }

    pub(super) fn permissions(&self, place: Place) -> impl Iterator<Item = Permission> {
        EVERYTHING.iter().copied().filter(move |permission| self.may(*permission, place))
    }

    /// The error says which role it would take.
    pub fn check(&self, permission: Permission, place: Place) -> Result<(), String> {
        if self.may(permission, place) {
            return Ok(());
        }
        let roles = ROLES
            .iter()
            .filter(|(name, it)| it.contains(&permission) && (*name != "admin" || permission == Administer));
        let roles: Vec<_> = roles.map(|(name, _)| *name).take(if permission == Read { 1 } else { 2 }).collect();
        let place = match place {
            Place::Anywhere => String::new(),
            Place::SomewhereIn(stack) => format!(" in stack `{stack}`"),
            Place::Deployment(stack, name) => format!(" for `{stack}/{name}`"),
            Place::Stack(stack) => format!(" for `{stack}/*`"),
            Place::Server => " for `*/*`".to_owned(),
        };
        Err(format!(
            "this needs the role {}{place}, and `{}` has {}",
            roles.join(" or "),
            self.name,
            self.grants().join(", ")
        ))
    }

    /// Many can hold a shared token, so only they can say which of them is asking.
    pub(crate) fn shown_as(&self, claimed: &str) -> String {
        if self.is_verified() { &self.name } else { shortened_name(claimed) }.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_only_what_its_globs_match() {
        let grants = ["planner:shop/prod-*", "approver:blog", "admin:{wiki,docs}/dev"].map(String::from);
        let caller = Caller::new(Kind::Verified(None), "ada", String::new(), &grants);
        let may = |place| caller.permissions(place).collect::<Vec<_>>();
        assert_eq!(may(Place::Deployment("shop", "prod-eu")), [Read, Plan]);
        assert_eq!(may(Place::SomewhereIn("shop")), [Read, Plan]);
        assert_eq!(may(Place::Stack("blog")), [Read, Approve]);
        assert_eq!(may(Place::Deployment("docs", "dev")), EVERYTHING);
        for place in
            [Place::Deployment("shop", "prod"), Place::Stack("shop"), Place::SomewhereIn("shops"), Place::Server]
        {
            assert_eq!(may(place), []);
        }
        assert_eq!(Caller::default().permissions(Place::Anywhere).count(), 0);
    }

    #[test]
    fn a_grant_that_could_match_nothing_is_refused() {
        for text in ["viewer", "owner:*", "viewer:", "viewer:a/", "viewer:a/b/c", "viewer: a", "viewer:[", ":*"] {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
    }
}
