//! Gets a server the providers that an uploaded stack's lock file selects. An upload holds modules, but no programs.
//!
//! Invariant: nothing is chosen here. A provider is installed at its locked version, and only if it has a locked checksum.

use std::path::Path;

use stackwire_config::Requirements;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_install::{Network, ProviderInstaller, Settings};
use stackwire_sources::{Bundle, Locks, ProviderCache, StackLock, current_platform};

/// Blocks, on a thread of the runtime. What is wrong with the stack itself is left for opening it to report.
///
/// Gives the locks with the checksums of the unpacked packages, which a lock from another platform lacks.
pub(super) fn install(folder: &Path, diagnostics: &mut Diagnostics) -> Option<Locks> {
    let bundle = Bundle::local(folder).ok()?;
    let root = bundle.working_folder()?;
    let locks = Locks::read(&root.child(Locks::FILE), &mut Diagnostics::new())?;
    let stack_lock = StackLock::read(folder, &mut Diagnostics::new())?;
    let mut required = Requirements::discover(&bundle, root).0.providers();

    let mut settings = Settings::load(diagnostics);
    if diagnostics.has_errors() {
        return None;
    }
    required.retain(|provider, _| !settings.overrides.contains_key(provider));
    settings.registry = settings.registry.take().or(Some(settings.present_registry(folder, &stack_lock)));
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
        outcome.map(|lock| (provider.clone(), lock)).map_err(|problem| {
            let detail = format!("It is locked at {}, but {problem}.", lock.version);
            Diagnostic::error(format!("The server cannot install provider `{}`", provider.short()), detail)
        })
    });
    let mut installed = Locks::default();
    for outcome in tokio::runtime::Handle::current().block_on(futures::future::join_all(jobs)) {
        if let Some((provider, lock)) = diagnostics.report(outcome) {
            installed.insert(provider, lock).ok()?;
        }
    }
    Some(installed)
}
