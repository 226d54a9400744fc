//! Reads, checks and replaces what admins have set.
//!
//! Invariant: settings that are stored have passed [`check`].

use std::collections::BTreeSet;
use std::mem::take;

use prost::Message;
use stackwire_config::names;
use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::settings::{Identity, Pipeline, Policy, Protection, Share, SignIn};
use stackwire_proto::v1::{AuditEntry, Permission, Settings, UpdateSettingsRequest};
use url::{Host, Url};

use super::caller::Grant;
use super::tokens::REPOSITORY_CLAIMS;
use super::{About, Names, Place, Scope};
use crate::identity::{LONGEST_LIFETIME, SUBJECT_PARTS};
use crate::protection::PROTECTION;
use crate::{Damage, Error, InvalidRequest, Service};

/// They are read for each run and each signed-in call.
const MAX_BYTES: usize = 256 << 10;

impl Service {
    /// For the server's own use.
    pub async fn settings(&self) -> Result<Settings, Error> {
        Ok(Settings::decode(self.store().await?.settings().await?.unwrap_or_default()).map_err(Damage::Access)?)
    }

    pub async fn get_settings(&self) -> Result<Settings, Error> {
        self.require(Permission::Administer, Place::Server).await?;
        self.settings().await
    }

    pub async fn update_settings(&self, mut request: UpdateSettingsRequest) -> Result<Settings, Error> {
        self.require(Permission::Administer, Place::Server).await?;
        let call = self.call("UpdateSettings", take(&mut request.request_id), &request, &[])?;
        let mut settings = request.settings.ok_or(InvalidRequest::Missing("settings"))?;
        check(&settings).map_err(InvalidRequest::Settings)?;
        let update = async {
            let base = if settings.version == 0 { self.settings().await?.version } else { settings.version };
            settings.version = base.saturating_add(1);
            let entry = self.audit_entry(
                Action::ChangeAccess,
                About::default(),
                &format!("settings, version {}", settings.version),
            );
            call.note(AuditEntry { settings: Some(settings.clone()), ..entry });
            let answer = settings.clone();
            self.store()
                .await?
                .write_settings(base, settings.encode_to_vec().into(), call.receipt(|()| answer))
                .await?;
            Ok(settings)
        };
        self.once(&call, update).await
    }
}

/// A URL that a token or a key may travel to or from.
pub fn secure_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("{text:?} is no URL: {error}"))?;
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let is_secure = url.scheme() == "https" || (url.scheme() == "http" && is_loopback);
    if is_secure { Ok(url) } else { Err(format!("{text:?} has to start with `https://`, unless it is on loopback")) }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn within(field: &str, checked: Result<(), String>) -> Result<(), String> {
    checked.map_err(|problem| format!("{field}: {problem}"))
}

fn each<T>(field: &str, all: &[T], check: impl Fn(&T) -> Result<(), String>) -> Result<(), String> {
    all.iter().enumerate().try_for_each(|(index, it)| within(&format!("{field}[{index}]"), check(it)))
}

fn is<T: std::str::FromStr<Err = String>>(text: &str) -> Result<(), String> {
    text.parse::<T>().map(drop)
}

/// The error starts with its field's place, as JSON spells it.
fn check(settings: &Settings) -> Result<(), String> {
    require(settings.encoded_len() <= MAX_BYTES, "they hold at most 256 KiB")?;
    if !settings.url.is_empty() || settings.sign_in.is_some() || !settings.pipelines.is_empty() {
        within("url", require(!settings.url.is_empty(), "signing in needs the server's own URL"))?;
        within("url", secure_url(&settings.url).map(drop))?;
    }
    each("protections", &settings.protections, check_protection)?;
    each("policies", &settings.policies, check_policy)?;
    let names = BTreeSet::from_iter(settings.policies.iter().map(|it| &it.name));
    within("policies", require(names.len() == settings.policies.len(), "two have the same name"))?;
    each("upstreamInputs", &settings.upstream_inputs, |it| within("name", is::<Names>(&it.name)).and(check_share(it)))?;
    each("variableSets", &settings.variable_sets, check_share)?;
    each("localWorkers", &settings.local_workers, |it| is::<Scope>(it))?;
    within("signIn", settings.sign_in.as_ref().map_or(Ok(()), check_sign_in))?;
    each("pipelines", &settings.pipelines, check_pipeline)?;
    within("identity", settings.identity.as_ref().map_or(Ok(()), check_identity))
}

/// A lone name would be a stack's, and somebody who meant a deployment would have guarded nothing.
fn check_guarded(deployments: &str) -> Result<(), String> {
    is::<Scope>(deployments)?;
    let hint = format!("write `{deployments}/*` for a stack, or `*/{deployments}` for a deployment");
    require(deployments == "*" || deployments.contains('/'), &hint)
}

fn check_protection(it: &Protection) -> Result<(), String> {
    within("deployments", check_guarded(&it.deployments))?;
    let demands = it.approvers > 0 || it.forbid_destroy || it.require_approval;
    require(demands, "it needs `approvers`, `forbidDestroy` or `requireApproval`")
}

fn check_policy(it: &Policy) -> Result<(), String> {
    names::check("policy", &it.name)?;
    require(it.name != PROTECTION, "that name is taken")?;
    within("deployments", check_guarded(&it.deployments))?;
    require(it.command.first().is_some_and(|program| !program.is_empty()), "`command` has to name a program")
}

fn check_share(it: &Share) -> Result<(), String> {
    require(!it.name.is_empty() && !it.stacks.is_empty(), "it needs `name` and `stacks`")?;
    each("stacks", &it.stacks, |it| is::<Names>(it))
}

fn check_sign_in(it: &SignIn) -> Result<(), String> {
    within("issuer", secure_url(&it.issuer).map(drop))?;
    require(!it.client_id.is_empty(), "it needs `clientId`")?;
    each("groups", &it.groups, |group| {
        require(!group.name.is_empty() && !group.grants.is_empty(), "it needs `name` and `grants`")?;
        each("grants", &group.grants, |it| is::<Grant>(it))
    })
}

fn check_pipeline(it: &Pipeline) -> Result<(), String> {
    within("issuer", secure_url(&it.issuer).map(drop))?;
    let is_bound = REPOSITORY_CLAIMS.iter().any(|name| it.claims.get(*name).is_some_and(|it| !it.is_empty()));
    let unbound =
        format!("`claims` needs one of `{}`, or anybody's pipeline could sign in", REPOSITORY_CLAIMS.join("`, `"));
    require(is_bound, &unbound)?;
    require(!it.claims.values().any(|it| it.contains('*')), "`claims` are matched exactly, and take no globs")?;
    require(!it.deployments.is_empty(), "it needs `deployments`")?;
    each("deployments", &it.deployments, |it| is::<Scope>(it))
}

fn check_identity(it: &Identity) -> Result<(), String> {
    for (what, name) in [("organization", &it.organization), ("project", &it.project)] {
        if !name.is_empty() {
            names::check(what, name)?;
        }
    }
    let rest = SUBJECT_PARTS.iter().fold(it.subject.clone(), |text, part| text.replace(part, ""));
    require(!rest.contains(['{', '}']), &format!("`subject` can hold only {}", SUBJECT_PARTS.join(", ")))?;
    require(u64::from(it.lifetime_seconds) <= LONGEST_LIFETIME.as_secs(), "`lifetimeSeconds` is at most a day")
}
