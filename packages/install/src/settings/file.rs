//! Reads one file of the CLI configuration into the settings. What is not about packages is skipped.

use std::path::Path;

use reqwest::Url;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, Severity};
use stackwire_sources::constant;

use super::hcl1::{self, Item, Mistake, Parsed};
use super::{Override, Settings, Variables, normal_host};
use crate::credentials::Helper;
use crate::{Method, ProviderSource};

struct Reader<'a> {
    settings: &'a mut Settings,
    variables: &'a Variables,
    warnings: Vec<Mistake>,
}

/// A diagnostic gives the file and line instead of a snippet, since the line may hold a token.
pub(super) fn read(path: &Path, settings: &mut Settings, variables: &Variables, diagnostics: &mut Diagnostics) {
    let place = |severity, Mistake { line, problem }| {
        let detail = format!("On line {line} of `{}`: {problem}", path.display());
        Diagnostic::new(severity, "Invalid CLI configuration", detail)
    };
    let file = constant::read_file(path, &path.to_string_lossy()).map_err(|it| Diagnostic { subject: None, ..it });
    let Some(file) = diagnostics.report(file) else { return };
    let mut reader = Reader { settings, variables, warnings: Vec::new() };
    let errors = match hcl1::parse(&file.text()[file.content_start()..]) {
        Ok(items) => items.iter().filter_map(|item| reader.setting(item).err()).collect(),
        Err(mistake) => vec![mistake],
    };
    diagnostics.extend(errors.into_iter().map(|it| place(Severity::Error, it)));
    diagnostics.extend(reader.warnings.into_iter().map(|it| place(Severity::Warning, it)));
}

impl Reader<'_> {
    fn setting(&mut self, item: &Item) -> Parsed<()> {
        match &*item.key.to_lowercase() {
            "plugin_cache_dir" => self.settings.cache = Some(expand(item.text()?, self.variables).into()),
            "credentials" => item.items()?.into_iter().try_for_each(|host| self.credentials(host))?,
            "host" => item.items()?.into_iter().try_for_each(|host| self.services(host))?,
            "credentials_helper" => item.items()?.into_iter().try_for_each(|helper| self.helper(helper))?,
            "provider_installation" => {
                let methods = item.items()?.into_iter().filter_map(|method| self.method(method).transpose());
                self.settings.methods = Some(methods.collect::<Parsed<_>>()?);
            }
            _ => {}
        }
        Ok(())
    }

    fn credentials(&mut self, block: &Item) -> Parsed<()> {
        let host = host_of(block)?;
        if let Some(token) = block.get("token")? {
            self.settings.set_token(&host, token.text()?);
        }
        Ok(())
    }

    fn services(&mut self, block: &Item) -> Parsed<()> {
        let host = host_of(block)?;
        let Some(listed) = block.get("services")? else { return Ok(()) };
        let base = Url::parse(&format!("https://{host}/.well-known/")).ok();
        // Some services, such as `login.v1`, are not a URL.
        let service = |item: &Item| Some((item.key.clone(), base.as_ref()?.join(item.text().ok()?).ok()?));
        self.settings.services.insert(host, listed.items()?.into_iter().filter_map(service).collect());
        Ok(())
    }

    fn helper(&mut self, block: &Item) -> Parsed<()> {
        if self.settings.helper.is_some() {
            return Err(block.mistake("There can be only one `credentials_helper`."));
        }
        let home = self.variables.get("HOME").map_or("", String::as_str);
        let folder = Path::new(home).join(".terraform.d/plugins");
        self.settings.helper = Some(Helper { name: block.key.clone(), arguments: texts(block, "args")?, folder });
        Ok(())
    }

    fn method(&mut self, block: &Item) -> Parsed<Option<Method>> {
        let required = |name| block.get(name)?.ok_or_else(|| block.mistake(format!("This needs `{name}`.")))?.text();
        let (source, argument) = match &*block.key {
            "direct" => (Ok(ProviderSource::Direct), ""),
            "filesystem_mirror" => (Ok(ProviderSource::Folder(required("path")?.into())), "path"),
            "network_mirror" => (ProviderSource::network_mirror(required("url")?), "url"),
            "dev_overrides" => {
                return block.items()?.into_iter().try_for_each(|it| self.dev_override(it)).map(|()| None);
            }
            _ => {
                let known = "`direct`, `filesystem_mirror`, `network_mirror` and `dev_overrides`";
                return Err(block.mistake(format!("The methods of installation are {known}.")));
            }
        };
        let is_known = |item: &Item| ["include", "exclude", argument].contains(&&*item.key.to_lowercase());
        let unknown = block.items()?.into_iter().filter(|item| !is_known(item));
        self.warnings.extend(unknown.map(|item| item.mistake(format!("`{}` has no effect.", item.key))));
        let (include, exclude) = (texts(block, "include")?, texts(block, "exclude")?);
        let method = source.and_then(|source| Method::new(source, &include, &exclude));
        method.map(Some).map_err(|problem| block.mistake(format!("This method cannot be used: {problem}.")))
    }

    fn dev_override(&mut self, item: &Item) -> Parsed<()> {
        let provider = item.key.parse().map_err(|problem| item.mistake(format!("{problem}.")))?;
        self.settings.overrides.insert(provider, Override::Folder(expand(item.text()?, self.variables).into()));
        Ok(())
    }
}

fn host_of(block: &Item) -> Parsed<String> {
    normal_host(&block.key).ok_or_else(|| block.mistake("The label is not a host name."))
}

fn texts(block: &Item, name: &str) -> Parsed<Vec<String>> {
    block.get(name)?.map_or(Ok(Vec::new()), Item::texts)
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
