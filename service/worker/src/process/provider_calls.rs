//! Carries the counts of providers' calls from a run's process to its parent, which serves the metrics.

use std::collections::BTreeMap;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use stackwire_providers::plugin::observe_calls;

/// What is new of one method of one provider.
#[derive(Default, Serialize, Deserialize)]
pub struct ProviderCalls {
    pub provider: String,
    pub method: String,
    /// How many more are in flight than before.
    pub in_flight: i64,
    /// How long each took that has ended.
    pub seconds: Vec<f64>,
}

pub type CallObserver = fn(&ProviderCalls);

type Name = (String, &'static str);

static UNREPORTED: Mutex<BTreeMap<Name, ProviderCalls>> = Mutex::new(BTreeMap::new());

struct Call(Name, Instant);

impl Drop for Call {
    fn drop(&mut self) {
        let mut unreported = UNREPORTED.lock();
        let calls = unreported.entry(std::mem::take(&mut self.0)).or_default();
        calls.in_flight -= 1;
        calls.seconds.push(self.1.elapsed().as_secs_f64());
    }
}

pub(super) fn observe() {
    observe_calls(|provider, method| {
        let name = (provider.to_string(), method);
        UNREPORTED.lock().entry(name.clone()).or_default().in_flight += 1;
        Box::new(Call(name, Instant::now()))
    });
}

pub(super) fn take() -> Option<Vec<ProviderCalls>> {
    let all = std::mem::take(&mut *UNREPORTED.lock());
    let named = |((provider, method), calls): (Name, _)| ProviderCalls { provider, method: method.to_owned(), ..calls };
    if all.is_empty() { None } else { Some(all.into_iter().map(named).collect()) }
}

/// One process's calls in flight. They stop counting when this is dropped, however the process has ended.
pub(super) struct InFlight {
    observer: CallObserver,
    counts: BTreeMap<(String, String), i64>,
}

impl InFlight {
    pub fn new(observer: CallObserver) -> Self {
        Self { observer, counts: BTreeMap::new() }
    }

    pub fn add(&mut self, all: Vec<ProviderCalls>) {
        for calls in all {
            (self.observer)(&calls);
            *self.counts.entry((calls.provider, calls.method)).or_default() += calls.in_flight;
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        for ((provider, method), count) in std::mem::take(&mut self.counts) {
            (self.observer)(&ProviderCalls { provider, method, in_flight: -count, seconds: Vec::new() });
        }
    }
}
