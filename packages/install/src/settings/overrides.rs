//! The providers that a developer runs in place of installed ones.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::Diagnostic;

pub(super) const REATTACH_VARIABLE: &str = "TF_REATTACH_PROVIDERS";
const DEFAULT_PROTOCOL: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Override {
    /// From `dev_overrides`. It holds the program.
    Folder(PathBuf),
    /// The handshake line that a provider which is already running would have printed.
    Running(String),
}

impl Override {
    pub fn warning(&self, provider: &ProviderAddr) -> Diagnostic {
        let source = match self {
            Self::Folder(folder) => format!("`dev_overrides` takes it from `{}`", folder.display()),
            Self::Running(_) => format!("{REATTACH_VARIABLE} names a process that serves it"),
        };
        let detail = format!("Its version and checksum are not checked, since {source}.");
        Diagnostic::warning(format!("Provider `{}` is overridden", provider.short()), detail)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Process {
    protocol: String,
    #[serde(default)]
    protocol_version: u32,
    addr: Socket,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Socket {
    network: String,
    string: String,
}

pub(super) fn running(json: &str) -> Result<Vec<(ProviderAddr, Override)>, Diagnostic> {
    let invalid = |problem: &dyn std::fmt::Display| {
        Diagnostic::error(format!("Invalid {REATTACH_VARIABLE}"), format!("It cannot be used: {problem}."))
    };
    let processes: BTreeMap<String, Process> = serde_json::from_str(json).map_err(|problem| invalid(&problem))?;
    let entry = |(provider, Process { protocol, protocol_version, addr }): (String, Process)| {
        let version = if protocol_version == 0 { DEFAULT_PROTOCOL } else { protocol_version };
        let handshake = format!("1|{version}|{}|{}|{protocol}", addr.network, addr.string);
        Ok((provider.parse().map_err(|problem| invalid(&problem))?, Override::Running(handshake)))
    };
    processes.into_iter().map(entry).collect()
}
