//! `stackwire.lock`: which registry a stack uses, and exactly what each of its remote modules is.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::path::Path;

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::syntax::{self, Block, BodySchema};
use stackwire_hcl::value::Value;

use crate::lock_file::{invalid, parse_string};
use crate::{Constraints, RegistryPackage, RemotePackage, SourceAddr, Version, constant, files};

const HEADER: &str = "# `stackwire init` keeps this file up to date. Commit it.\n";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackLock {
    /// The host that answers for `registry.terraform.io`.
    pub registry: Option<String>,
    pub modules: BTreeMap<LockedModule, Pin>,
    pub selections: Selections,
}

/// The version that each constraint on a registry's package has got. Without this, a call that brings in a newer
/// version would upgrade every other call that allows it.
pub type Selections = BTreeMap<(RegistryPackage, String), Version>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockedModule {
    /// Its download link is not kept, since that may expire or be signed.
    Registry(RegistryPackage, Version),
    Remote(RemotePackage),
}

/// What identifies a package's content.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pin {
    Commit(String),
    /// Of the unpacked files, since a forge may pack one commit in different ways.
    Checksum(String),
}

impl StackLock {
    pub const FILE: &str = "stackwire.lock";

    /// Empty if the stack's folder has none. Gives nothing if it adds an error.
    pub fn read(folder: &Path, diagnostics: &mut Diagnostics) -> Option<Self> {
        let path = folder.join(Self::FILE);
        if !path.exists() {
            return Some(Self::default());
        }
        let errors = diagnostics.error_count();
        let source = diagnostics.report(constant::read_lock(&path, Self::FILE))?;
        let schema = BodySchema::new().optional("registry").block("module", &["source"]);
        let content = syntax::parse(&source, diagnostics).content(&schema, diagnostics);
        let registry = content.expr("registry").and_then(|expr| constant::string(expr, diagnostics));
        let mut selections = Selections::new();
        let modules = content.blocks.iter().filter_map(|block| decode(block, &mut selections, diagnostics)).collect();
        if diagnostics.error_count() == errors { Some(Self { registry, modules, selections }) } else { None }
    }

    /// Replaces the file in one step.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        files::replace_file(&folder.join(Self::FILE), self.to_string().as_bytes())
    }

    /// The entry that a `source` gets. A new constraint gets the newest of the locked versions that it allows.
    pub fn select(&self, source: &SourceAddr, versions: &Constraints) -> Option<(&LockedModule, &Pin)> {
        self.modules.iter().rfind(|(module, _)| match (module, source) {
            (LockedModule::Remote(locked), SourceAddr::Remote { package, .. }) => locked == package,
            (LockedModule::Registry(locked, version), SourceAddr::Registry { package, .. }) => {
                let selected = || self.selections.get(&(package.clone(), versions.to_string()));
                locked == package && versions.allows(version) && selected().is_none_or(|it| it == version)
            }
            _ => false,
        })
    }
}

impl fmt::Display for StackLock {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &dyn fmt::Display| Value::string(text.to_string());
        out.write_str(HEADER)?;
        if let Some(registry) = &self.registry {
            writeln!(out, "\nregistry = {}", quoted(registry))?;
        }
        for (module, pin) in &self.modules {
            let (name, value) = match pin {
                Pin::Commit(commit) => ("commit", commit),
                Pin::Checksum(checksum) => ("checksum", checksum),
            };
            let mut width = name.len();
            match module {
                LockedModule::Remote(package) => writeln!(out, "\nmodule {} {{", quoted(package))?,
                LockedModule::Registry(package, version) => {
                    width = "constraints".len();
                    writeln!(out, "\nmodule {} {{\n  {:width$} = \"{version}\"", quoted(package), "version")?;
                    let constraints = constraints_of(&self.selections, package, version);
                    let constraints = Vec::from_iter(constraints.map(|it| quoted(&it).to_string()));
                    writeln!(out, "  constraints = [{}]", constraints.join(", "))?;
                }
            }
            writeln!(out, "  {name:width$} = {}\n}}", quoted(value))?;
        }
        Ok(())
    }
}

pub(crate) fn constraints_of<'a>(
    selections: &'a Selections,
    package: &'a RegistryPackage,
    version: &'a Version,
) -> impl Iterator<Item = &'a str> {
    let selected = selections.iter().filter(move |((of, _), selected)| of == package && *selected == version);
    selected.map(|((_, constraints), _)| &**constraints)
}

fn decode(block: &Block, selections: &mut Selections, diagnostics: &mut Diagnostics) -> Option<(LockedModule, Pin)> {
    let schema = BodySchema::new().optional("version").optional("constraints").optional("commit").optional("checksum");
    let content = block.body.content(&schema, diagnostics);
    let constraints = content.expr("constraints").map(|expr| constant::strings(expr, diagnostics)).unwrap_or_default();
    let version = content.expr("version").and_then(|expr| parse_string(expr, diagnostics));
    let mut text = |name| content.expr(name).and_then(|expr| constant::string(expr, diagnostics));
    // Git must not be able to read it as an option.
    let is_commit = |text: &str| [40, 64].contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
    let pin = match (text("commit"), text("checksum")) {
        (Some(commit), None) if is_commit(&commit) => Ok(Pin::Commit(commit)),
        (None, Some(checksum)) => Ok(Pin::Checksum(checksum)),
        _ => Err("a module has either a whole `commit` or a `checksum`"),
    };
    let module = match (block.labels.first()?.text.parse(), version) {
        (Ok(SourceAddr::Registry { package, .. }), Some(version)) => {
            selections.extend(constraints.into_iter().map(|it| ((package.clone(), it), Version::clone(&version))));
            Ok(LockedModule::Registry(package, version))
        }
        (Ok(SourceAddr::Remote { package, .. }), None) => Ok(LockedModule::Remote(package)),
        _ => Err("a module has a registry's address and a `version`, or else a URL"),
    };
    let entry = module.and_then(|module| Ok((module, pin?)));
    diagnostics.report(entry.map_err(|problem| invalid(problem).at(&block.header_span)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_written_as_it_is_read() {
        let text = include_str!("../tests/fixtures/stackwire-1.lock");
        let folder = tempfile::tempdir().unwrap();
        let read = |text: &str| {
            std::fs::write(folder.path().join(StackLock::FILE), text).unwrap();
            StackLock::read(folder.path(), &mut Diagnostics::new())
        };
        let lock = read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        assert_eq!(lock.to_string(), text);
        let select = |text: &str| lock.select(&"acme/net/lab//sub".parse().unwrap(), &text.parse().unwrap()).unwrap().1;
        assert_eq!(select(">= 1.0"), &Pin::Checksum("h1:one".to_owned()));
        assert!(matches!(select(">= 1.1"), Pin::Commit(_)));
        assert!(read(&text.replace("\"0123", "\"--ab")).is_none());
    }
}
