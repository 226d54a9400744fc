//! What Terraform's CLI configuration and environment variables say about installing packages.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::Url;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::eval::evaluate_constant;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::{self, Block, BodySchema};
use stackwire_sources::cache::names_in;
use stackwire_sources::constant;

use super::http::host_of;
use super::{Method, ProviderSource};

const TOKEN_PREFIX: &str = "TF_TOKEN_";

/// The base URL of each of a host's services.
pub(super) type Services = BTreeMap<String, Url>;
type Variables = BTreeMap<String, String>;

/// It has no `Debug`, since it holds tokens.
#[derive(Default)]
pub struct Settings {
    pub(super) tokens: BTreeMap<String, String>,
    pub(super) services: BTreeMap<String, Services>,
    methods: Option<Vec<Method>>,
    /// Where providers are looked for first when no methods are configured.
    implied_mirrors: Vec<PathBuf>,
    /// Where unpacked providers are shared between stacks.
    pub cache: Option<PathBuf>,
    /// What to ask in place of the default registry: a host, or `opentofu`.
    pub registry: Option<String>,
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
        for file in config_files(path("TF_CLI_CONFIG_FILE").or(path("TERRAFORM_CONFIG")), path("HOME")) {
            let mut found = Diagnostics::new();
            settings.read_file(&file, variables, &mut found);
            diagnostics.extend(found.into_iter().map(without_source));
        }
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

    fn read_file(&mut self, path: &Path, variables: &Variables, diagnostics: &mut Diagnostics) {
        let Some(file) = diagnostics.report(constant::read_file(path, &path.to_string_lossy())) else { return };
        let body = match file.text()[file.content_start()..].trim_start().starts_with('{') {
            true => syntax::parse_json(&file, diagnostics),
            false => syntax::parse(&SourceFile::new(file.name(), to_hcl2(file.text())), diagnostics),
        };
        let schema = BodySchema::new().optional("plugin_cache_dir").block("provider_installation", &[]);
        let schema = schema.block("credentials", &["host"]).block("host", &["host"]);
        let (content, _) = body.partial_content(&schema.block("credentials_helper", &["name"]), diagnostics);
        if let Some(folder) = content.expr("plugin_cache_dir").and_then(|expr| constant::string(expr, diagnostics)) {
            self.cache = Some(expand(&folder, variables).into());
        }
        for block in &content.blocks {
            match &*block.type_name {
                "provider_installation" => self.methods = Some(read_methods(block, diagnostics)),
                "credentials_helper" => diagnostics.push(ignored(block)),
                _ => self.read_host(block, diagnostics),
            }
        }
    }

    /// Reads a `credentials` or a `host` block.
    fn read_host(&mut self, block: &Block, diagnostics: &mut Diagnostics) {
        let Some(host) = block.labels.first().and_then(|label| normal_host(&label.text)) else {
            return diagnostics.push(invalid("The label is not a host name.", block));
        };
        let schema = BodySchema::new().optional("token").optional("services");
        let (content, _) = block.body.partial_content(&schema, diagnostics);
        if let Some(token) = content.expr("token").and_then(|expr| constant::string(expr, diagnostics)) {
            self.tokens.insert(host.clone(), token);
        }
        if let Some(expr) = content.expr("services") {
            let base = Url::parse(&format!("https://{host}/.well-known/")).ok();
            let listed = evaluate_constant(expr, diagnostics);
            let urls = listed
                .entries()
                .filter_map(|(name, url)| Some((name.to_string(), base.as_ref()?.join(url.as_str()?).ok()?)));
            self.services.insert(host, urls.collect());
        }
    }
}

/// `TF_CLI_CONFIG_FILE` replaces all the default files. A file that does not exist is ignored.
fn config_files(named: Option<PathBuf>, home: Option<PathBuf>) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(named);
    if let Some(home) = home
        && files.is_empty()
    {
        let folder = home.join(".terraform.d");
        let names =
            names_in(&folder).into_iter().filter(|name| name.ends_with(".tfrc") || name.ends_with(".tfrc.json"));
        files.extend([home.join(".terraformrc")].into_iter().chain(names.map(|name| folder.join(name))));
    }
    files.retain(|file| file.exists());
    files
}

/// The file is in the first version of HCL, which has no templates and lets a block stand for a map.
fn to_hcl2(text: &str) -> String {
    let mut text = text.replace("${", "$${").replace("%{", "%%{");
    for name in ["dev_overrides", "services"] {
        text = text.replace(&format!("{name} {{"), &format!("{name} = {{"));
    }
    text
}

/// Fills in `$NAME` and `${NAME}`.
fn expand(text: &str, variables: &Variables) -> String {
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let braced = part.strip_prefix('{').and_then(|part| part.split_once('}'));
        let bare = part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len()));
        let (name, rest) = braced.unwrap_or(bare);
        expanded.extend([variables.get(name).map_or("", String::as_str), rest]);
    }
    expanded
}

fn read_methods(block: &Block, diagnostics: &mut Diagnostics) -> Vec<Method> {
    let schema = BodySchema::new().optional("dev_overrides").block("direct", &[]);
    let content = block.body.content(&schema.block("filesystem_mirror", &[]).block("network_mirror", &[]), diagnostics);
    if let Some(overrides) = content.attribute("dev_overrides") {
        let detail = "`dev_overrides` has no effect; `--plugin-dir` runs a provider that you build.";
        diagnostics.push(Diagnostic::warning("Unsupported CLI configuration", detail).at(&overrides.name_span));
    }
    content.blocks.iter().filter_map(|block| read_method(block, diagnostics)).collect()
}

fn read_method(block: &Block, diagnostics: &mut Diagnostics) -> Option<Method> {
    let schema = BodySchema::new().optional("include").optional("exclude");
    let schema = match &*block.type_name {
        "filesystem_mirror" => schema.required("path"),
        "network_mirror" => schema.required("url"),
        _ => schema,
    };
    let content = block.body.content(&schema, diagnostics);
    let source = match &*block.type_name {
        "filesystem_mirror" => Ok(ProviderSource::Folder(constant::string(content.expr("path")?, diagnostics)?.into())),
        "network_mirror" => ProviderSource::network_mirror(&constant::string(content.expr("url")?, diagnostics)?),
        _ => Ok(ProviderSource::Direct),
    };
    let mut patterns = |name| content.expr(name).map(|expr| constant::strings(expr, diagnostics)).unwrap_or_default();
    let method = source.and_then(|source| Method::new(source, &patterns("include"), &patterns("exclude")));
    diagnostics.report(method.map_err(|problem| invalid(&format!("This method cannot be used: {problem}."), block)))
}

fn invalid(detail: &str, block: &Block) -> Diagnostic {
    Diagnostic::error("Invalid CLI configuration", detail).at(&block.header_span)
}

fn ignored(block: &Block) -> Diagnostic {
    let detail = format!("`{}` has no effect; a token can be given in a `{TOKEN_PREFIX}` variable.", block.type_name);
    Diagnostic::warning("Unsupported CLI configuration", detail).at(&block.header_span)
}

/// Gives the file and line instead of a source snippet, since the line may hold a token.
fn without_source(diagnostic: Diagnostic) -> Diagnostic {
    let Some(span) = &diagnostic.subject else { return diagnostic };
    let detail = format!("On line {} of `{}`: {}", span.start().line, span.file().name(), diagnostic.detail);
    Diagnostic::new(diagnostic.severity, diagnostic.summary, detail)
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
        assert!(diagnostics.len() == 1 && !diagnostics.has_errors(), "{diagnostics:?}");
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
