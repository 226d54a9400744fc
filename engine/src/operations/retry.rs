//! Decides whether and when a failed call is made again.

use std::time::Duration;

use stackwire_hooks::{Event, ObjectRef};
use stackwire_providers::ProviderDiagnostic;

use super::Policy;
use crate::run::Run;

/// Doubling stops here, unless the first delay is longer still.
const LONGEST_DELAY: Duration = Duration::from_secs(15 * 60);

/// The attempts at one call.
pub(crate) struct Attempts<'a> {
    policy: &'a Policy,
    failed: u32,
}

impl<'a> Attempts<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        Attempts { policy, failed: 0 }
    }

    /// If a `retry` block matches one of the errors and has attempts left, reports that and returns the delay.
    pub fn next(&mut self, run: &Run, object: ObjectRef<'_>, diagnostics: &[ProviderDiagnostic]) -> Option<Duration> {
        self.failed += 1;
        let retries = self.policy.rules.iter().flat_map(|rule| &rule.retries);
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
        let (retry, error) = retries
            .filter(|retry| self.failed < retry.attempts && run.proceed().is_ok())
            .flat_map(|retry| errors.clone().map(move |error| (retry, text_of(error))))
            .find(|(retry, error)| retry.matches(error))?;
        let doubled = retry.backoff.saturating_mul(2_u32.saturating_pow(self.failed - 1));
        let delay = doubled.min(LONGEST_DELAY.max(retry.backoff));
        // Jitter keeps calls that collided from colliding again.
        let delay = delay.saturating_add(delay.mul_f64(fastrand::f64() / 4.0));
        run.hook(Event::Retrying { object, attempt: self.failed, attempts: retry.attempts, delay, error: &error });
        Some(delay)
    }
}

fn text_of(error: &ProviderDiagnostic) -> String {
    if error.detail.is_empty() { error.summary.clone() } else { format!("{}: {}", error.summary, error.detail) }
}
