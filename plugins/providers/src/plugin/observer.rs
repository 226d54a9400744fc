//! Lets the process measure its calls to providers.

use std::sync::OnceLock;

use stackwire_addrs::ProviderAddr;

/// Called with the provider and method as each call begins. The returned guard is dropped when the call ends.
pub type CallObserver = fn(&ProviderAddr, &'static str) -> Box<dyn Send>;

static OBSERVER: OnceLock<CallObserver> = OnceLock::new();

/// The first observer stays for the life of the process.
pub fn observe_calls(observer: CallObserver) {
    OBSERVER.get_or_init(|| observer);
}

pub(super) fn observe(provider: &ProviderAddr, method: &'static str) -> Option<Box<dyn Send>> {
    OBSERVER.get().map(|observer| observer(provider, method))
}
