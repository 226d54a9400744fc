//! Has the parts of calls done that evaluate: here, in a process of their own, or by a worker of a pool.
//!
//! Invariant: a check ends when its caller leaves.

use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_execution::{Check, Checked};
use stackwire_proto::v1::{Configuration, Permission, Settings, ValidateRequest, ValidateResponse};
use stackwire_worker::protocol::{Cause, Failure};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::timeout;

use crate::claimed::LocalCoordinator;
use crate::{Error, InvalidRequest, Place, Refusal, Service};

/// More callers wait, so that a burst of calls cannot start any number of processes.
const MAX_PROCESSES: usize = 16;

pub type Validated = oneshot::Sender<Result<Checked, Failure>>;

/// A `Validate` that waits for a worker to poll this server.
struct Offer {
    pool: String,
    configuration: Configuration,
    answer: Validated,
}

pub(crate) struct Checks {
    processes: Semaphore,
    offers: Mutex<Vec<Offer>>,
    pub(crate) offered: watch::Sender<()>,
}

impl Default for Checks {
    fn default() -> Self {
        Self { processes: Semaphore::new(MAX_PROCESSES), offers: Mutex::default(), offered: watch::Sender::new(()) }
    }
}

impl Checks {
    pub(crate) fn take_offer(&self, pool: &str) -> Option<(Configuration, Validated)> {
        let mut offers = self.offers.lock();
        let offer = offers.extract_if(.., |offer| offer.pool == pool && !offer.answer.is_closed()).next()?;
        Some((offer.configuration, offer.answer))
    }
}

/// For an answer that is not the one to its check.
pub(crate) fn mismatch() -> Error {
    Failure { cause: Cause::Internal, message: "a worker has answered another check".to_owned() }.into()
}

pub(crate) fn required(configuration: Option<Configuration>) -> Result<Configuration, InvalidRequest> {
    configuration.filter(|it| it.source.is_some()).ok_or(InvalidRequest::Missing("configuration"))
}

impl Service {
    /// Does it on this machine. Unless the caller `is_trusted` here, it reads no file but those that were sent.
    pub(crate) async fn check(&self, check: Check, is_trusted: bool) -> Result<Checked, Error> {
        let (options, coordinator) = (&self.0.options, Arc::new(LocalCoordinator::new(self, None)));
        let Some(server) = &options.server else {
            return Ok(stackwire_worker::check(check, options.machine.clone(), coordinator, &Default::default()).await?);
        };
        let _process = self.0.checks.processes.acquire().await;
        let mut launcher = server.launcher.clone();
        launcher.machine.readable.retain(|_| is_trusted);
        Ok(launcher.check(check, coordinator).await?)
    }

    pub async fn validate(&self, request: ValidateRequest) -> Result<ValidateResponse, Error> {
        let place = if request.stack.is_empty() { Place::Anywhere } else { Place::SomewhereIn(&request.stack) };
        self.require(Permission::Plan, place).await?;
        let configuration = required(request.configuration)?;
        let pool = self.0.options.pool_of(&request.stack, "", true);
        let settings = if self.0.options.is_server() { self.settings().await? } else { Settings::default() };
        let is_remote =
            self.needs_remote_worker(&settings, self.place_to_check(&settings, &request.stack), pool).await?;
        let checked = match self.0.options.serves(pool) && !is_remote {
            true => self.check(Check::Validate(configuration), true).await?,
            false => self.validate_in_pool(pool, configuration).await?,
        };
        let Checked::Validate(diagnostics) = checked else { return Err(mismatch()) };
        Ok(ValidateResponse { diagnostics, omitted: None })
    }

    /// For a check that is about no one deployment: a place where the caller plans and has local workers, if there is one.
    pub(crate) fn place_to_check<'a>(&self, settings: &'a Settings, stack: &'a str) -> Place<'a> {
        let named =
            settings.local_workers.iter().filter_map(|scope| Some(Place::Deployment(stack, scope.split_once('/')?.1)));
        let fits =
            |place: &Place| self.caller().may(Permission::Plan, *place) && self.may_use_this_machine(settings, *place);
        let whole = if stack.is_empty() { Place::Server } else { Place::Stack(stack) };
        named.filter(|_| !stack.is_empty()).find(fits).unwrap_or(whole)
    }

    async fn validate_in_pool(&self, pool: &str, configuration: Configuration) -> Result<Checked, Error> {
        let (checks, (answer, mut answered)) = (&self.0.checks, oneshot::channel());
        checks.offers.lock().retain(|offer| !offer.answer.is_closed());
        checks.offers.lock().push(Offer { pool: pool.to_owned(), configuration, answer });
        checks.offered.send_replace(());
        loop {
            if !self.store().await?.workers().await?.iter().any(|it| it.worker.pool == pool) {
                return Err(Refusal::NoWorker(pool.to_owned()).into());
            }
            if let Ok(answer) = timeout(stackwire_worker::protocol::LONGEST_WAIT, &mut answered).await {
                let message = format!("a worker of pool `{pool}` was lost while it checked the configuration");
                return Ok(answer.unwrap_or(Err(Failure { cause: Cause::Unavailable, message }))?);
            }
        }
    }
}
