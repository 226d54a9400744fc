//! Faults that a test injects into the cloud.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Configure,
    Read,
    Plan,
    Create,
    Update,
    Delete,
    ReadData,
    Open,
    Renew,
    Close,
    PlanAction,
    Invoke,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// Nothing but the fault's delay.
    Delay,
    /// Logs `hold NAME`, and waits until the test has cleared the faults. Then it goes on as usual.
    Hold,
    /// Fails, changing nothing.
    Error,
    /// Makes the change, then fails and returns the object.
    Partial,
    /// Makes the change, then waits to be stopped, fails and returns the object.
    Hang,
    /// Makes the change, if the call is one, and then the provider dies.
    Crash,
    /// Plans or returns a `value` other than the one agreed.
    Inconsistent,
    /// Returns an unknown where the protocol forbids it.
    Unknown,
    /// Returns null where the protocol forbids it.
    Null,
    /// Asks to be deferred.
    Defer,
    /// A read finds nothing, as with eventual consistency.
    Invisible,
    /// A create writes over the object that has its name, if there is one, as for a file.
    Overwrite,
}

/// `Fault::new(Operation::Create, Effect::Error).named("db").times(1)`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub on: Operation,
    pub effect: Effect,
    /// The `name` of the objects that it applies to; all of them if absent.
    pub name: Option<String>,
    /// How many more times it applies; without limit if absent.
    pub times: Option<u32>,
    /// A delay before the effect. Stopping the provider does not shorten it.
    pub delay: Duration,
    pub message: Option<String>,
}

impl Fault {
    pub fn new(on: Operation, effect: Effect) -> Self {
        Self { on, effect, name: None, times: None, delay: Duration::ZERO, message: None }
    }

    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    #[must_use]
    pub fn times(self, times: u32) -> Self {
        Self { times: Some(times), ..self }
    }

    #[must_use]
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    #[must_use]
    pub fn saying(self, message: &str) -> Self {
        Self { message: Some(message.to_owned()), ..self }
    }

    pub(crate) fn applies_to(&self, operation: Operation, name: &str) -> bool {
        self.on == operation && self.times != Some(0) && self.name.as_ref().is_none_or(|wanted| wanted == name)
    }
}
