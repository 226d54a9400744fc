//! Gets a server the providers that an uploaded stack's lock file selects. An upload holds modules, but no programs.
//!
//! Invariant: nothing is chosen here. A provider is installed at its locked version, and only if it has a locked checksum.

use std::path::Path;

use stackwire_config::Requirements;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_install::{Network, ProviderInstaller, Settings};
use stackwire_sources::{Bundle, Locks, ProviderCache, current_platform};

/// Blocks, on a thread of the runtime. What is wrong with the stack itself is left for opening it to report.
pub(super) fn install(folder: &Path) -> Diagnostics {
    let mut diagnostics = Diagnostics::new();
    let Ok(bundle) = Bundle::local(folder) else { return diagnostics };
    let Some(root) = bundle.working_folder() else { return diagnostics };
    let Some(locks) = Locks::read(&root.child(Locks::FILE), &mut Diagnostics::new()) else { return diagnostics };
    let required = Requirements::discover(&bundle, root).0.providers();

    let settings = Settings::load(&mut diagnostics);
    if diagnostics.has_errors() {
        return diagnostics;
    }
    let network = Network::new(&settings);
    let methods = settings.methods(folder);
    let installer = ProviderInstaller {
        network: &network,
        methods: &methods,
        folder: folder.join(ProviderCache::INSTALLED),
        shared: settings.cache,
        platform: current_platform(),
    };
    let wanted = locks.iter().filter(|(provider, lock)| required.contains_key(provider) && !lock.hashes.is_empty());
    let jobs = wanted.map(async |(provider, lock)| {
        let outcome = installer.ensure(provider, &lock.version.clone().into(), Some(lock), false, &|_| {}).await;
        outcome.err().map(|problem| {
            let detail = format!("It is locked at {}, but {problem}.", lock.version);
            Diagnostic::error(format!("The server cannot install provider `{}`", provider.short()), detail)
        })
    });
    tokio::runtime::Handle::current().block_on(futures::future::join_all(jobs)).into_iter().flatten().collect()
}
