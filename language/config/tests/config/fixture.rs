//! A stack in one string: each file starts with a line `#- PATH`.

use std::fmt::Write;
use std::sync::Arc;
use std::{fs, thread};

use stackwire_config::Config;
use stackwire_config::module::ModuleTree;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::syntax::STACK_SIZE;
use stackwire_sources::Bundle;
use tempfile::TempDir;

/// A stack whose one component gives the module in `m` a default configuration of `hashicorp/lab`.
const AROUND_MODULE: &str = r#"
#- main.tfcomponent.hcl
required_providers {
  lab = { source = "hashicorp/lab", version = "1.0.0" }
}
provider "lab" "main" {}
component "main" {
  source    = "./m"
  providers = { lab = provider.lab.main }
}
#- m/main.tf"#;

pub fn write(fixture: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in fixture.split("\n#- ").skip(1) {
        let (name, text) = file.split_once('\n').unwrap_or((file, ""));
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    folder
}

pub fn load_folder(folder: &TempDir) -> (Option<Config>, Diagnostics) {
    let bundle = Bundle::local(folder.path()).unwrap();
    let load = move || Config::load(&bundle, bundle.working_folder().unwrap());
    thread::Builder::new().stack_size(STACK_SIZE).spawn(load).unwrap().join().unwrap()
}

/// The stack for a fixture that starts with the text of `m/main.tf`.
pub fn module(fixture: &str) -> String {
    format!("{AROUND_MODULE}{fixture}")
}

/// Loads a stack that has no mistakes.
pub fn load(fixture: &str) -> Config {
    let (config, diagnostics) = load_folder(&write(fixture));
    let config = config.unwrap_or_else(|| panic!("{diagnostics}"));
    assert!(
        diagnostics.is_empty() && config.deferred_diagnostics.is_empty(),
        "{diagnostics}{}",
        config.deferred_diagnostics
    );
    config
}

/// The tree of a module that has no mistakes.
pub fn tree(fixture: &str) -> Arc<ModuleTree> {
    let tree = load(&module(fixture)).root.components["main"].module.tree.clone();
    assert!(tree.plan_findings.is_empty(), "{}", tree.plan_findings);
    tree
}

/// Every diagnostic, after the first phase that reports it.
pub fn check(fixture: &str) -> String {
    report(&write(fixture))
}

pub fn check_module(fixture: &str) -> String {
    check(&module(fixture))
}

pub fn report(folder: &TempDir) -> String {
    let (config, on_opening) = load_folder(folder);
    assert_eq!(config.is_none(), on_opening.has_errors());
    let mut phases = vec![("open", &on_opening)];
    if let Some(config) = &config {
        phases.push(("validate", &config.deferred_diagnostics));
        phases.extend(config.root.components.values().map(|it| ("plan", &it.module.tree.plan_findings)));
    }
    let mut report = String::new();
    for (phase, diagnostics) in phases {
        for diagnostic in diagnostics {
            let severity = if diagnostic.is_error() { "" } else { " (warning)" };
            writeln!(report, "{phase}{severity} {diagnostic}").unwrap();
        }
    }
    report
}
