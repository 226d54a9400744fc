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
}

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
        let source = diagnostics.report(constant::read_file(&path, Self::FILE))?;
        let schema = BodySchema::new().optional("registry").block("module", &["source"]);
        let content = syntax::parse(&source, diagnostics).content(&schema, diagnostics);
        let registry = content.expr("registry").and_then(|expr| constant::string(expr, diagnostics));
        let modules = content.blocks.iter().filter_map(|block| decode(block, diagnostics)).collect();
        if diagnostics.error_count() == errors { Some(Self { registry, modules }) } else { None }
    }

    /// Replaces the file in one step.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        files::replace_file(&folder.join(Self::FILE), self.to_string().as_bytes())
    }

    /// The entry that a `source` gets. Of a registry's versions that is the newest that is allowed, as in a bundle.
    pub fn select(&self, source: &SourceAddr, versions: &Constraints) -> Option<(&LockedModule, &Pin)> {
        self.modules.iter().rfind(|(module, _)| match (module, source) {
            (LockedModule::Remote(locked), SourceAddr::Remote { package, .. }) => locked == package,
            (LockedModule::Registry(locked, version), SourceAddr::Registry { package, .. }) => {
                locked == package && versions.allows(version)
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
                    width = width.max("version".len());
                    writeln!(out, "\nmodule {} {{\n  {:width$} = \"{version}\"", quoted(package), "version")?;
                }
            }
            writeln!(out, "  {name:width$} = {}\n}}", quoted(value))?;
        }
        Ok(())
    }
}

fn decode(block: &Block, diagnostics: &mut Diagnostics) -> Option<(LockedModule, Pin)> {
    let schema = BodySchema::new().optional("version").optional("commit").optional("checksum");
    let content = block.body.content(&schema, diagnostics);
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
        (Ok(SourceAddr::Registry { package, .. }), Some(version)) => Ok(LockedModule::Registry(package, version)),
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
        let selected = lock.select(&"acme/net/lab//sub".parse().unwrap(), &"~> 1.0".parse().unwrap());
        assert_eq!(selected.unwrap().1, &Pin::Checksum("h1:one".to_owned()));
        assert!(read(&text.replace("\"0123", "\"--ab")).is_none());
    }
}
