//! What Terraform's CLI configuration and environment variables say about installing packages.

mod file;
mod hcl1;
mod overrides;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::Url;
use stackwire_addrs::ProviderAddr;
use stackwire_common::text::has_extension;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_sources::cache::names_in;

pub use self::overrides::Override;
use super::Method;
use super::credentials::Helper;
use super::http::host_of;

const TOKEN_PREFIX: &str = "TF_TOKEN_";

/// The base URL of each of a host's services.
pub(super) type Services = BTreeMap<String, Url>;
type Variables = BTreeMap<String, String>;

/// It has no `Debug`, since it holds tokens.
#[derive(Default)]
pub struct Settings {
    pub(super) tokens: BTreeMap<String, String>,
    pub(super) helper: Option<Helper>,
    pub(super) services: BTreeMap<String, Services>,
    methods: Option<Vec<Method>>,
    /// Where providers are looked for first when no methods are configured.
    implied_mirrors: Vec<PathBuf>,
    /// Where unpacked providers are shared between stacks.
    pub cache: Option<PathBuf>,
    /// What to ask in place of the default registry: a host, or `opentofu`.
    pub registry: Option<String>,
    pub overrides: BTreeMap<ProviderAddr, Override>,
}

impl Settings {
    /// Reads the environment, and the files that it leads to.
    pub fn load(diagnostics: &mut Diagnostics) -> Settings {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Self::from_variables(&std::env::vars_os().filter_map(text).filter(|it| !it.1.is_empty()).collect(), diagnostics)
    }

    pub(super) fn from_variables(variables: &Variables, diagnostics: &mut Diagnostics) -> Settings {
        let path = |name: &str| variables.get(name).map(PathBuf::from);
        let in_home = |name: &str| Some(path("HOME")?.join(name));
        let mut settings = Settings::default();
        let named = path("TF_CLI_CONFIG_FILE").or(path("TERRAFORM_CONFIG"));
        if let Some(named) = named.as_ref().filter(|named| !named.exists()) {
            let detail = format!("`{}`, which TF_CLI_CONFIG_FILE names, does not exist.", named.display());
            diagnostics.push(Diagnostic::warning("No CLI configuration", detail));
        }
        for path in config_files(named, path("HOME")) {
            file::read(&path, &mut settings, variables, diagnostics);
        }
        let running = variables.get(overrides::REATTACH_VARIABLE).map(|json| overrides::running(json));
        settings.overrides.extend(running.and_then(|running| diagnostics.report(running)).unwrap_or_default());
        for (name, token) in variables {
            if let Some(host) = name.strip_prefix(TOKEN_PREFIX) {
                settings.set_token(&host.replace("__", "-").replace('_', "."), token);
            }
        }
        let own_cache = path("XDG_CACHE_HOME").or(in_home(".cache")).map(|cache| cache.join("stackwire/providers"));
        settings.cache = path("TF_PLUGIN_CACHE_DIR").or(settings.cache).or(own_cache);
        settings.registry = variables.get("STACKWIRE_REGISTRY").cloned();

        let shared = variables.get("XDG_DATA_DIRS").map_or("/usr/local/share:/usr/share", String::as_str);
        let data =
            path("XDG_DATA_HOME").or(in_home(".local/share")).into_iter().chain(shared.split(':').map(Into::into));
        let data = data.map(|folder| folder.join("terraform/plugins"));
        settings.implied_mirrors = in_home(".terraform.d/plugins").into_iter().chain(data).collect();
        settings
    }

    /// A token for an invalid host name is never sent anywhere.
    pub fn set_token(&mut self, host: &str, token: &str) {
        self.tokens.extend(normal_host(host).map(|host| (host, token.trim().to_owned())));
    }

    /// Where the providers of the stack in `folder` come from.
    pub fn methods(&self, folder: &Path) -> Vec<Method> {
        self.methods.clone().unwrap_or_else(|| {
            let own = folder.join("terraform.d/plugins");
            Method::mirrors_then_direct([own].into_iter().chain(self.implied_mirrors.iter().cloned()))
        })
    }
}

/// `TF_CLI_CONFIG_FILE` replaces all the default files. A file that does not exist is ignored.
fn config_files(named: Option<PathBuf>, home: Option<PathBuf>) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(named);
    if let Some(home) = home
        && files.is_empty()
    {
        let folder = home.join(".terraform.d");
        let names = names_in(&folder).into_iter().filter(|name| has_extension(name, &[".tfrc", ".tfrc.json"]));
        files.extend([home.join(".terraformrc")].into_iter().chain(names.map(|name| folder.join(name))));
    }
    files.retain(|file| file.exists());
    files
}

/// The one spelling of a host: in lower case and ASCII, and without the default port.
pub(super) fn normal_host(text: &str) -> Option<String> {
    let url = Url::parse(&format!("https://{text}")).ok()?;
    if text.contains(['/', '@', '?', '#', '\\']) { None } else { Some(host_of(&url)) }
}

pub(super) fn token_variable(host: &str) -> String {
    format!("{TOKEN_PREFIX}{}", host.replace('-', "__").replace('.', "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = r#"
plugin_cache_dir   = "${HOME}/a$SUFFIX/b"
disable_checkpoint = true
credentials "Private.Example.com:443" { token = "from-file" }
credentials "my-host.example.com" { token = "overridden" }
provider_installation {
  dev_overrides {
    "acme/lab" = "/src/lab"
  }
  filesystem_mirror {
    path    = "/mirror"
    include = ["example.com/*/*"]
  }
  direct { exclude = ["example.com/*/*"] }
}
"#;

    fn load(config: &str) -> (Settings, Diagnostics, PathBuf) {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join(".terraformrc"), config).unwrap();
        std::fs::create_dir(home.path().join(".terraform.d")).unwrap();
        let login = r#"{"credentials": {"app.example.com": {"token": "from-login"}}}"#;
        std::fs::write(home.path().join(".terraform.d/credentials.tfrc.json"), login).unwrap();
        let variables =
            [("HOME", home.path().to_str().unwrap()), ("SUFFIX", "x"), ("TF_TOKEN_my__host_example_com", "set")];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let mut diagnostics = Diagnostics::new();
        (Settings::from_variables(&variables, &mut diagnostics), diagnostics, home.path().to_owned())
    }

    #[test]
    fn files_and_variables_are_merged() {
        let (settings, diagnostics, home) = load(&format!("\u{feff}{}", CONFIG.replace('\n', "\r\n")));
        assert!(diagnostics.is_empty(), "{diagnostics:?}");
        assert_eq!(Vec::from_iter(settings.overrides.values()), [&Override::Folder("/src/lab".into())]);
        assert_eq!(settings.cache, Some(home.join("ax/b")));
        let tokens: Vec<_> = settings.tokens.iter().map(|(host, token)| format!("{host}={token}")).collect();
        assert_eq!(tokens, ["app.example.com=from-login", "my-host.example.com=set", "private.example.com=from-file"]);

        let methods = settings.methods(&home);
        let covering =
            |provider: &str| methods.iter().map(|it| it.covers(&provider.parse().unwrap())).collect::<Vec<_>>();
        assert_eq!((covering("example.com/a/b"), covering("hashicorp/aws")), (vec![true, false], vec![false, true]));
    }

    #[test]
    fn a_mistake_is_placed_without_showing_its_line() {
        let (_, diagnostics, _) = load("credentials \"example.com\" { token = \"hunter2\" ] }");
        let report = format!("{diagnostics:?}");
        assert!(diagnostics.has_errors() && report.contains("line 1") && !report.contains("hunter2"), "{report}");
    }
}
