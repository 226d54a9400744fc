//! Follows `source` arguments from folder to folder.
//!
//! Invariant: a folder is decoded once, so the work grows with the files and not with the calls.
//! Invariant: what cannot be loaded is reported and replaced by something empty, so later errors are still found.

mod files;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::source::{SourceFile, Span};
use stackwire_sources::{Bundle, Constraints, Location, SourceAddr};

use crate::decode::sentence;
use crate::module::{self, Module, ModuleTree};
use crate::operations::Operations;
use crate::stack::{self, Stack};
use crate::{Footprint, RemoteSource, Requirements};

/// How deep modules, and likewise stacks, can be nested.
const MAX_DEPTH: usize = 100;
/// How many paths of calls a configuration can have, among its modules and likewise among its stacks.
const MAX_CALLS: usize = 100_000;

/// The size of the tree of calls below a module or a stack, with every call expanded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CallTreeSize {
    depth: usize,
    calls: usize,
}

impl CallTreeSize {
    pub fn add_call(&mut self, called: CallTreeSize) {
        self.depth = self.depth.max(called.depth + 1);
        self.calls = self.calls.saturating_add(called.calls).saturating_add(1);
    }

    fn check(self, what: &str) -> Result<(), Diagnostic> {
        if self.depth > MAX_DEPTH {
            let detail = format!("The {what}s here are nested deeper than the limit of {MAX_DEPTH}.");
            Err(Diagnostic::error(format!("Too many nested {what}s"), detail))
        } else if self.calls > MAX_CALLS {
            let detail = format!("Counting nested ones, there are more {what} calls than the limit of {MAX_CALLS}.");
            Err(Diagnostic::error(format!("Too many {what} calls"), detail))
        } else {
            Ok(())
        }
    }
}

/// The folders of one kind that have been decoded, and those that are being decoded.
struct Folders<T> {
    what: &'static str,
    done: BTreeMap<Location, Arc<T>>,
    /// Without symbolic links, outermost first.
    open: Vec<PathBuf>,
}

impl<T> Folders<T> {
    fn new(what: &'static str) -> Self {
        Self { what, done: BTreeMap::new(), open: Vec::new() }
    }

    /// Marks a folder as being decoded and lists its files. Fails on a cycle of calls, or if they nest too deeply.
    fn enter(&mut self, folder: &Location) -> Result<Vec<String>, Diagnostic> {
        let what = self.what;
        let (path, names) = files::list(folder).map_err(|problem| {
            let detail = format!("The folder `{folder}` cannot be read: {}.", files::reason(&problem));
            Diagnostic::error(format!("Cannot load {what}"), detail)
        })?;
        if self.open.contains(&path) {
            let detail = format!("The {what} in `{folder}` calls itself, directly or indirectly.");
            return Err(Diagnostic::error(format!("A {what} cannot contain itself"), detail));
        }
        CallTreeSize { depth: self.open.len(), calls: self.done.len() }.check(what)?;
        self.open.push(path);
        Ok(names)
    }

    fn leave(&mut self, folder: &Location, decoded: T) -> Arc<T> {
        self.open.pop();
        self.done.entry(folder.clone()).or_insert(Arc::new(decoded)).clone()
    }
}

pub(crate) struct Loader<'a> {
    bundle: &'a Bundle,
    /// See [`Config::deferred_diagnostics`](crate::Config::deferred_diagnostics).
    pub deferred_diagnostics: Diagnostics,
    pub files: BTreeMap<String, Arc<SourceFile>>,
    pub requirements: Requirements,
    paths_read: Vec<PathBuf>,
    stacks: Folders<Stack>,
    modules: Folders<Module>,
    trees: HashMap<Location, Arc<ModuleTree>>,
    /// The calls in all trees together.
    tree_calls: usize,
}

impl<'a> Loader<'a> {
    pub fn new(bundle: &'a Bundle) -> Self {
        Self {
            bundle,
            deferred_diagnostics: Diagnostics::new(),
            files: BTreeMap::new(),
            requirements: Requirements::default(),
            paths_read: Vec::new(),
            stacks: Folders::new("stack"),
            modules: Folders::new("module"),
            trees: HashMap::new(),
            tree_calls: 0,
        }
    }

    /// Whether all comes from a source bundle, and nothing from the user's own folder.
    pub fn is_bundle(&self) -> bool {
        self.bundle.working_folder().is_none()
    }

    pub fn modules(&self) -> Vec<&Module> {
        self.modules.done.values().map(Arc::as_ref).collect()
    }

    pub fn footprint(&self, operations: &Operations) -> Footprint {
        let folders = self.stacks.done.keys().chain(self.modules.done.keys()).map(Location::path).collect();
        Footprint { folders, files: self.paths_read.clone(), upload: operations.upload.clone() }
    }

    /// The errors among the deferred diagnostics, if any module could not be decoded in full.
    pub fn loading_errors(&self) -> Vec<Diagnostic> {
        let is_incomplete = self.trees.values().any(|tree| tree.is_broken());
        self.deferred_diagnostics.iter().filter(|finding| is_incomplete && finding.is_error()).cloned().collect()
    }

    /// Finds the folder that a `source` argument in the folder `from` names.
    pub fn resolve(
        &mut self,
        from: &Location,
        address: SourceAddr,
        versions: Constraints,
        span: &Span,
    ) -> Result<Location, Diagnostic> {
        // That folder would be uploaded with the stack.
        if from.is_downloaded()
            && matches!(&address, SourceAddr::Remote { package, .. } if package.is_on_this_machine())
        {
            let detail = "A downloaded module cannot name a path on this machine.";
            return Err(Diagnostic::error("Invalid source", detail).at(span));
        }
        let resolved = self.bundle.resolve(Some(from), &address, &versions);
        if !matches!(address, SourceAddr::Local(_)) {
            let location = resolved.as_ref().ok().cloned();
            self.requirements.sources.push(RemoteSource { address, versions, location, span: span.clone() });
        }
        resolved.map_err(|problem| Diagnostic::error("Cannot find source", sentence(problem)).at(span))
    }

    pub fn root_stack(&mut self, folder: &Location, diagnostics: &mut Diagnostics) -> Arc<Stack> {
        let loaded = self.stack(folder, diagnostics);
        diagnostics.report(loaded).unwrap_or_else(|| Arc::new(Stack::empty(folder.clone())))
    }

    /// Errors inside the stack go to `diagnostics`. A returned error is about the call, and has no source range yet.
    pub fn stack(&mut self, folder: &Location, diagnostics: &mut Diagnostics) -> Result<Arc<Stack>, Diagnostic> {
        let stack = match self.stacks.done.get(folder) {
            Some(stack) => stack.clone(),
            None => {
                let names = self.stacks.enter(folder)?;
                let stack = stack::decode(self, folder, &names, diagnostics);
                self.requirements.in_stacks.extend(stack.required_providers.values().cloned());
                self.stacks.leave(folder, stack)
            }
        };
        stack.tree_size.check("stack").map(|()| stack)
    }

    /// Errors inside the module are deferred. A returned error is about the call, and has no source range yet.
    pub fn module(&mut self, folder: &Location) -> Result<Arc<Module>, Diagnostic> {
        let module = match self.modules.done.get(folder) {
            Some(module) => module.clone(),
            None => {
                let names = self.modules.enter(folder)?;
                let mut diagnostics = Diagnostics::new();
                let module = module::decode(self, folder, &names, &mut diagnostics);
                self.deferred_diagnostics.extend(diagnostics);
                self.requirements.in_modules.extend(module.required_providers.values().cloned());
                self.modules.leave(folder, module)
            }
        };
        module.tree_size.check("module").map(|()| module)
    }

    /// The tree of a component's module. If it cannot be loaded, a deferred diagnostic at `span` says why.
    pub fn tree(&mut self, folder: &Location, span: &Span) -> Arc<ModuleTree> {
        if let Some(tree) = self.trees.get(folder) {
            return tree.clone();
        }
        let loaded = self.root_module(folder).map_err(|error| error.at(span));
        let root = self.deferred_diagnostics.report(loaded).unwrap_or_else(|| Module::broken(folder.clone()));
        let tree = Arc::new(ModuleTree::build(root, &mut self.deferred_diagnostics));
        self.trees.insert(folder.clone(), tree.clone());
        tree
    }

    fn root_module(&mut self, folder: &Location) -> Result<Arc<Module>, Diagnostic> {
        let module = self.module(folder)?;
        if !module.has_files {
            let detail = format!("The folder `{folder}` has no `*.tf` or `*.tf.json` files.");
            return Err(Diagnostic::error("Cannot load module", detail));
        }
        self.tree_calls += module.tree_size.calls;
        CallTreeSize { depth: 0, calls: self.tree_calls }.check("module").map(|()| module)
    }
}
