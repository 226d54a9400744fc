//! Who may do what. [`Caller::may`] decides, and the default is no.
//!
//! Invariant: a service answers calls only for the caller that [`Service::acting_for`] has given it.

mod audit;
mod caller;
mod scope;
mod settings;
mod tokens;

use std::sync::Arc;

use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::{GetServerRequest, Permission, Settings};
use stackwire_store::{DeploymentKey, RunRecord};

pub(crate) use self::audit::{About, Refusals, to_record};
pub use self::caller::{Caller, Place};
pub(crate) use self::scope::{Names, Scope};
pub use self::settings::secure_url;
pub use self::tokens::{Claims, SignedIn};
pub(crate) use self::tokens::{digest, new_secret};
use crate::protection::Guard;
use crate::{Error, Service};

impl Service {
    /// `call` is the name that the audit log gives to what it does.
    pub fn acting_for(&self, caller: Arc<Caller>, call: &str) -> Self {
        Self(self.0.clone(), Acting { caller, call: call.into() })
    }

    pub fn caller(&self) -> &Arc<Caller> {
        &self.1.caller
    }

    pub(crate) fn may_read(&self, stack: &str, deployment: &str) -> bool {
        self.caller().may(Permission::Read, Place::Deployment(stack, deployment))
    }

    pub async fn require(&self, permission: Permission, place: Place<'_>) -> Result<(), Error> {
        match self.caller().check(permission, place) {
            Ok(()) => Ok(()),
            Err(problem) => Err(self.deny(place.into(), problem).await),
        }
    }

    /// Also records the refusal.
    pub(crate) async fn deny(&self, about: About, problem: String) -> Error {
        self.note_refusal(about, &problem).await;
        Error::Denied(problem)
    }

    /// A caller who may not read the run is not told whose it is.
    pub(crate) async fn require_of_run(&self, permission: Permission, run: &RunRecord) -> Result<(), Error> {
        let Err(mut problem) = self.caller().check(permission, Place::of(&run.deployment)) else { return Ok(()) };
        if !self.may_read(&run.deployment.stack, &run.deployment.name) {
            problem = format!("`{}` has no grant for the deployment of run {}", self.caller().name, run.id);
        }
        Err(self.deny(run.into(), problem).await)
    }

    /// For a call that reads a run.
    pub(crate) async fn readable_run(&self, id: &str, show_sensitive: bool) -> Result<RunRecord, Error> {
        let run = self.store_after_recovery().await?.run(id).await?;
        self.require_of_run(if show_sensitive { Permission::ReadSecrets } else { Permission::Read }, &run).await?;
        if show_sensitive {
            self.note_reading(Action::ReadSecrets, (&run).into()).await?;
        }
        Ok(run)
    }

    /// For a call that reads a deployment's state. `secrets` is what the audit log calls it, if it shows any.
    pub(crate) async fn readable_deployment(
        &self,
        (stack, name): (&str, &str),
        secrets: Option<Action>,
    ) -> Result<DeploymentKey, Error> {
        let permission = if secrets.is_some() { Permission::ReadSecrets } else { Permission::Read };
        let key = self.find_deployment(permission, stack, name, false).await?;
        if let Some(action) = secrets {
            self.note_reading(action, Place::of(&key).into()).await?;
        }
        Ok(key)
    }

    /// An edit could take objects out from under their protection.
    pub(crate) async fn require_unguarded(&self, key: &DeploymentKey) -> Result<(), Error> {
        if self.caller().may_edit(&self.settings().await?, key) {
            return Ok(());
        }
        let problem = format!("`{key}` has a protection or a policy, so only an admin can edit its state");
        Err(self.deny(Place::of(key).into(), problem).await)
    }

    /// Whether the caller's code may run on this machine, where it can reach all that the server can.
    pub(crate) fn may_use_this_machine(&self, settings: &Settings, place: Place) -> bool {
        let is_allowed = || Scope::all(&settings.local_workers).any(|scope| scope.covers(place));
        !self.0.options.is_server() || self.caller().may(Permission::Administer, Place::Server) || is_allowed()
    }

    /// What the caller may do where the request says.
    pub async fn allowed(&self, GetServerRequest { stack, deployment }: GetServerRequest) -> Result<Vec<i32>, Error> {
        Ok(match (&*stack, &*deployment) {
            ("", _) => self.caller().permissions(Place::Server).map(i32::from).collect(),
            (stack, "") => self.caller().permissions(Place::Stack(stack)).map(i32::from).collect(),
            _ => self.allowed_in(&self.settings().await?, &DeploymentKey { stack, name: deployment }),
        })
    }

    pub(crate) fn allowed_in(&self, settings: &Settings, key: &DeploymentKey) -> Vec<i32> {
        let is_left = |it: &Permission| *it != Permission::EditState || self.caller().may_edit(settings, key);
        self.caller().permissions(Place::of(key)).filter(is_left).map(i32::from).collect()
    }
}

impl Caller {
    fn may_edit(&self, settings: &Settings, key: &DeploymentKey) -> bool {
        self.may(Permission::Administer, Place::of(key)) || Guard::of(settings, key).is_empty()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Acting {
    caller: Arc<Caller>,
    call: Arc<str>,
}
