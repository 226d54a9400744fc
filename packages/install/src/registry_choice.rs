//! Says which registry answers for the addresses that name none, or that name `registry.terraform.io`.

use std::path::Path;

use stackwire_sources::source::DEFAULT_HOST;
use stackwire_sources::{Bundle, Locks, StackLock};

use crate::Settings;
use crate::settings::normal_host;

pub(super) const OPENTOFU_HOST: &str = "registry.opentofu.org";

/// The host that a setting names.
pub fn registry_host(setting: &str) -> String {
    match setting {
        "opentofu" => OPENTOFU_HOST.to_owned(),
        _ => normal_host(setting).unwrap_or_else(|| setting.to_owned()),
    }
}

impl Settings {
    /// The one that the stack in `folder` has unless another is chosen.
    pub fn present_registry(&self, folder: &Path, lock: &StackLock) -> String {
        let installed = Bundle::open(&folder.join(Bundle::INSTALLED)).unwrap_or_default();
        let has_packages =
            folder.join(Locks::FILE).exists() || installed.registry.keys().any(|it| it.host == DEFAULT_HOST);
        match &lock.registry {
            Some(recorded) => registry_host(recorded),
            None if has_packages || self.services.contains_key(DEFAULT_HOST) => DEFAULT_HOST.to_owned(),
            // HashiCorp's terms allow downloads from its registry only for use with Terraform.
            None => OPENTOFU_HOST.to_owned(),
        }
    }
}
