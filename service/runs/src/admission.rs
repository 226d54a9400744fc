//! Checks that a caller may start the runs that a configuration asks for, and says where each is executed.
//!
//! Invariant: a run reads beyond its own deployment only what its starter could, or what an admin has shared.

use stackwire_execution::SelectedDeployment;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::settings::Share;
use stackwire_proto::v1::{Permission, Settings, StartRunsRequest};
use stackwire_store::{DEFAULT_POOL, DeploymentKey};

use crate::access::{Names, Place};
use crate::protection::Guard;
use crate::{Error, Service};

/// Where a run is executed.
pub(crate) struct Placement {
    pub(crate) pool: String,
    pub(crate) remote_only: bool,
}

pub(crate) fn permission_for(request: &StartRunsRequest) -> Permission {
    if request.plan_only { Permission::Plan } else { Permission::Apply }
}

fn is_shared(shares: &[Share], name: &str, stack: &str) -> bool {
    // The name of a variable set can be any text.
    let matches = |glob: &String, name: &str| glob == name || glob.parse().is_ok_and(|it: Names| it.include(name));
    shares.iter().any(|it| matches(&it.name, name) && it.stacks.iter().any(|glob| matches(glob, stack)))
}

impl Service {
    pub(crate) async fn place_run(
        &self,
        settings: &Settings,
        request: &StartRunsRequest,
        (deployment, mode): (&SelectedDeployment, PlanMode),
        variable_sets: &[String],
    ) -> Result<Placement, Error> {
        let (stack, options) = (&request.stack, &self.0.options);
        let key = DeploymentKey { stack: stack.clone(), name: deployment.name.clone() };
        let place = Place::of(&key);
        self.require(permission_for(request), place).await?;
        let pool = options.pool_of(stack, &key.name, request.plan_only && !request.save_plan);
        let problem = if mode == PlanMode::Destroy && !request.plan_only && Guard::of(settings, &key).forbids_destroy {
            Some(format!("`{key}` is protected, and cannot be destroyed until an admin lifts that"))
        } else if !self.caller().may(Permission::Apply, place) && pool != options.pool_of(stack, &key.name, true) {
            Some(format!("a saved plan is made in the pool that applies `{key}`, so only an operator can save one"))
        } else {
            let taken = self.taken_over(settings, request, &key, deployment).await?;
            taken.or_else(|| self.unshared(settings, stack, deployment, variable_sets))
        };
        if let Some(problem) = problem {
            return Err(self.deny(place.into(), problem).await);
        }
        Ok(Placement { remote_only: self.needs_remote_worker(settings, place, pool).await?, pool: pool.to_owned() })
    }

    /// Whether the caller's code has to stay off this machine. Fails if it then has nowhere to go.
    pub(crate) async fn needs_remote_worker(
        &self,
        settings: &Settings,
        place: Place<'_>,
        pool: &str,
    ) -> Result<bool, Error> {
        if self.may_use_this_machine(settings, place) {
            return Ok(false);
        }
        if pool != DEFAULT_POOL || self.store().await?.has_worker_token(pool.to_owned()).await? {
            return Ok(true);
        }
        let problem = "only an admin's runs use the server's own workers, and there is no remote pool for this one\nAn admin \
                       can add a pool with `stackwire workers token`, or allow it with `localWorkers` in `stackwire settings`.";
        Err(self.deny(place.into(), problem.to_owned()).await)
    }

    /// Says what the run would show or replace of the values that other deployments have published, if it may not.
    async fn taken_over(
        &self,
        settings: &Settings,
        request: &StartRunsRequest,
        key: &DeploymentKey,
        run: &SelectedDeployment,
    ) -> Result<Option<String>, Error> {
        let (caller, stack) = (self.caller(), &key.stack);
        if caller.may(Permission::Administer, Place::Stack(stack)) {
            return Ok(None);
        }
        let stored = self.store().await?.published_by(key, run.published.clone()).await?.values;
        let may_combine = is_shared(&settings.upstream_inputs, stack, stack);
        for (name, value) in &stored {
            let is_own = value.sources.contains(&key.name);
            for other in value.sources.iter().filter(|it| **it != key.name && (is_own || run.published.contains(name)))
            {
                let other = DeploymentKey { stack: stack.clone(), name: other.clone() };
                let needed = match is_own {
                    true if may_combine => continue,
                    true => Permission::Plan,
                    false if !request.plan_only && !Guard::of(settings, &other).is_empty() => Permission::Administer,
                    false => permission_for(request),
                };
                if let Err(problem) = caller.check(needed, Place::of(&other)) {
                    return Ok(Some(format!("the published value `{name}` comes from `{other}`, so {problem}")));
                }
            }
        }
        Ok(None)
    }

    /// Says what the run would read without a grant, if anything.
    fn unshared(&self, settings: &Settings, stack: &str, run: &SelectedDeployment, sets: &[String]) -> Option<String> {
        let caller = self.caller();
        let lacks = |what: String, field: &str| {
            format!(
                "stack `{stack}` has no grant to read {what}; an admin can add one to `{field}` in `stackwire settings`"
            )
        };
        let may_read = |upstream: &str, place| {
            let of_caller = if upstream == stack { Permission::Plan } else { Permission::Administer };
            caller.may(of_caller, place) || is_shared(&settings.upstream_inputs, upstream, stack)
        };
        if let Some(upstream) = run.upstream_stacks.iter().find(|it| !may_read(it, Place::Stack(it))) {
            return Some(lacks(format!("what stack `{upstream}` publishes"), "upstreamInputs"));
        }
        if let Some(other) = run.sources.iter().find(|it| !may_read(stack, Place::Deployment(stack, it))) {
            let what = format!("the outputs of its own deployment `{other}` for `{}`", caller.name);
            return Some(lacks(what, "upstreamInputs"));
        }
        let is_admin = caller.may(Permission::Administer, Place::Server);
        let set = sets.iter().find(|set| !is_admin && !is_shared(&settings.variable_sets, set, stack))?;
        Some(lacks(format!("the variable set `{set}`"), "variableSets"))
    }
}
