//! `stackwire init`.
//!
//! Invariant: the stack's modules and its lock file change only once every package has been installed.

mod progress;

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use futures::StreamExt;
use stackwire_addrs::ProviderAddr;
use stackwire_config::Requirements;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_install::{
    InstallError, Method, ModuleInstaller, ModuleRequest, Network, PARALLEL_DOWNLOADS, ProviderInstaller,
    ProviderSource, Settings,
};
use stackwire_rpcapi::diagnostics::describe_unloaded;
use stackwire_sources::{Bundle, Constraints, Location, Lock, Locks, ProviderCache, current_platform};
use stackwire_workspace::create_home_in;

use self::progress::{InstallProgress, Kind};
use crate::context::{Context, require_stack};
use crate::failure::{Failure, Outcome};
use crate::signals::stop_on_signal;
use crate::terminal::text::{GREEN, PLAIN, Text};

const FRAME_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(after_help = "With --plugin-dir, providers come only from there. Commit .terraform.lock.hcl.

Examples:
  stackwire init
  stackwire init --upgrade
  stackwire init --registry opentofu")]
pub struct InitArgs {
    /// Take the newest versions that are allowed, instead of those that are locked or installed
    #[arg(long)]
    upgrade: bool,
    /// Ask this registry in place of registry.terraform.io: a host, or `opentofu` [env: STACKWIRE_REGISTRY]
    #[arg(long, value_name = "HOST")]
    registry: Option<String>,
}

pub async fn run(context: &mut Context, args: InitArgs) -> Outcome {
    let folder = context.directory()?;
    let plugin_dirs = context.local_options()?.plugin_dirs;
    require_stack(&folder)?;
    let stop = stop_on_signal()?;
    let progress = InstallProgress::default();
    let mut diagnostics = Diagnostics::new();
    let mut settings = Settings::load(&mut diagnostics);
    settings.registry = args.registry.or(settings.registry);
    let network = Network::new(&settings);
    let methods = match plugin_dirs.is_empty() {
        true => settings.methods(&folder),
        false => plugin_dirs.into_iter().map(|mirror| ProviderSource::Folder(mirror).into()).collect(),
    };
    let installation =
        Installation { folder: &folder, network, methods, settings, upgrade: args.upgrade, progress: &progress };
    let outcome = {
        let mut work = std::pin::pin!(installation.install(&mut diagnostics));
        let mut frames = tokio::time::interval(FRAME_INTERVAL);
        loop {
            tokio::select! {
                outcome = &mut work => break outcome,
                () = stop.cancelled() => break Err(Failure::new("stopped; the lock file is as it was")),
                _ = frames.tick() => progress.draw(&mut context.terminal),
            }
        }
    };
    progress.draw(&mut context.terminal);
    diagnostics.deduplicate();
    context.print_diagnostics(&diagnostics.iter().map(describe_unloaded).collect::<Vec<_>>());
    let Some(has_new_locks) = outcome? else { return Ok(ExitCode::FAILURE) };
    if context.options.json {
        context.terminal.out_line(&progress.to_json());
        return Ok(ExitCode::SUCCESS);
    }
    if has_new_locks {
        context.terminal.err(&Text::line(PLAIN, format!("Wrote {}. Commit it with the stack.", Locks::FILE)));
    }
    context.terminal.out(&Text::line(GREEN.bold(), format!("The stack is ready: {}.", progress.totals())));
    Ok(ExitCode::SUCCESS)
}

struct Installation<'a> {
    folder: &'a Path,
    network: Network,
    methods: Vec<Method>,
    settings: Settings,
    upgrade: bool,
    progress: &'a InstallProgress,
}

impl Installation<'_> {
    /// Says whether the lock file has changed, unless there are errors among the diagnostics.
    async fn install(&self, diagnostics: &mut Diagnostics) -> Result<Option<bool>, Failure> {
        let bare = Bundle::only(self.folder.to_owned());
        let root = bare.working_folder().ok_or_else(|| Failure::new("there is no stack here"))?;
        // With no modules to install, installing cannot fix an error, so stop before changing the folder.
        let (requirements, found) = Requirements::discover(&bare, root);
        if requirements.sources.is_empty() {
            diagnostics.extend(found);
        }
        if diagnostics.has_errors() {
            return Ok(None);
        }
        let _lock = self.lock_folder().await?;
        let lock_file = root.child(Locks::FILE);
        let old = if lock_file.path().exists() { Locks::read(&lock_file, diagnostics) } else { Some(Locks::default()) };
        let Some(old) = old else { return Ok(None) };

        let mut modules = ModuleInstaller::new(&self.network, self.folder, self.upgrade)?;
        let Some(requirements) = self.install_modules(&mut modules, root, diagnostics).await else { return Ok(None) };
        let mut locks = Locks::default();
        for (provider, lock) in self.install_providers(&requirements, &old, diagnostics).await {
            locks.insert(provider, lock)?;
        }
        if diagnostics.has_errors() {
            return Ok(None);
        }
        modules.commit()?;
        if locks != old {
            locks.write(self.folder).map_err(Failure::cannot("write", &lock_file.path()))?;
        }
        Ok(Some(locks != old))
    }

    /// Waits for any other `init` in this folder.
    async fn lock_folder(&self) -> Result<File, Failure> {
        let folder = self.folder.to_owned();
        let lock = move || {
            let path = create_home_in(&folder)?.join("init.lock");
            File::create(&path).and_then(|file| file.lock().map(|()| file)).map_err(Failure::cannot("lock", &path))
        };
        tokio::task::spawn_blocking(lock).await?
    }

    /// Each round installs what the modules of the round before name.
    async fn install_modules(
        &self,
        installer: &mut ModuleInstaller<'_>,
        root: &Location,
        diagnostics: &mut Diagnostics,
    ) -> Option<Requirements> {
        let mut asked = HashSet::new();
        loop {
            let (requirements, found) = Requirements::discover(installer.bundle(), root);
            let missing = requirements.sources.iter().filter(|source| source.location.is_none());
            let (requests, places): (Vec<_>, Vec<_>) = missing
                .filter_map(|source| Some((ModuleRequest::of(&source.address, &source.versions)?, &source.span)))
                .filter(|(request, _)| asked.insert(request.clone()))
                .unzip();
            if requests.is_empty() {
                diagnostics.extend(found);
                return if diagnostics.has_errors() { None } else { Some(requirements) };
            }
            let rows: Vec<_> =
                requests.iter().map(|request| self.progress.add(Kind::Module, request.to_string())).collect();
            let failures = installer.add(&requests, &|index, event| self.progress.report(rows[index], event)).await;
            for (index, problem) in &failures {
                self.progress.mark_failed(rows[*index]);
                diagnostics.push(failure("module", &requests[*index].to_string(), problem).at(places[*index]));
            }
            if !failures.is_empty() {
                return None;
            }
        }
    }

    async fn install_providers(
        &self,
        requirements: &Requirements,
        old: &Locks,
        diagnostics: &mut Diagnostics,
    ) -> Vec<(ProviderAddr, Lock)> {
        let installer = ProviderInstaller {
            network: &self.network,
            methods: &self.methods,
            folder: self.folder.join(ProviderCache::INSTALLED),
            shared: self.settings.cache.clone(),
            platform: current_platform(),
        };
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for requirement in requirements.in_stacks.iter().chain(&requirements.in_modules) {
            if !requirement.provider.is_built_in() {
                wanted.entry(&requirement.provider).or_default().push(requirement);
            }
        }
        let jobs = wanted.into_iter().map(async |(provider, requirements)| {
            let mut constraints = Constraints::default();
            requirements.iter().for_each(|requirement| constraints.narrow(&requirement.version));
            let row = self.progress.add(Kind::Provider, provider.short().to_owned());
            let report = |event| self.progress.report(row, event);
            let lock = installer.ensure(provider, &constraints, old.get(provider), self.upgrade, &report).await;
            lock.map(|lock| (provider.clone(), lock)).map_err(|problem| {
                self.progress.mark_failed(row);
                let mut error = failure("provider", provider.short(), &problem).at(&requirements[0].span);
                if matches!(problem, InstallError::NoVersion { .. } | InstallError::LockedVersion { .. }) {
                    for it in requirements.iter().filter(|requirement| !requirement.version.is_empty()) {
                        error.detail +=
                            &format!("\n{}:{} asks for `{}`.", it.span.file().name(), it.span.line(), it.version);
                    }
                }
                error
            })
        });
        let outcomes: Vec<_> = futures::stream::iter(jobs).buffer_unordered(PARALLEL_DOWNLOADS).collect().await;
        outcomes.into_iter().filter_map(|outcome| diagnostics.report(outcome)).collect()
    }
}

fn failure(kind: &str, name: &str, problem: &InstallError) -> Diagnostic {
    Diagnostic::error(format!("Cannot install {kind} `{name}`"), format!("That failed: {problem}."))
}
