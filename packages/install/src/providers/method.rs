//! The places that providers come from, and which providers each is for.

use std::path::PathBuf;

use reqwest::Url;
use stackwire_addrs::ProviderAddr;
use stackwire_sources::cache::providers_in;
use stackwire_sources::source::DEFAULT_HOST;

use crate::http::is_secure_url;

#[derive(Clone, Debug)]
pub enum ProviderSource {
    /// The registry in each provider's own address.
    Direct,
    Folder(PathBuf),
    NetworkMirror(Url),
}

impl ProviderSource {
    pub fn network_mirror(url: &str) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(is_secure_url);
        url.map(ProviderSource::NetworkMirror).ok_or_else(|| "a network mirror's URL starts with `https://`".to_owned())
    }
}

#[derive(Clone, Debug)]
pub struct Method {
    pub(super) source: ProviderSource,
    /// All providers, if there are none.
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

impl Method {
    /// A pattern is `[HOST/]NAMESPACE/TYPE`, where the last parts can be `*`.
    pub fn new(source: ProviderSource, include: &[String], exclude: &[String]) -> Result<Self, String> {
        let parse = |texts: &[String]| texts.iter().map(|text| Pattern::parse(text)).collect::<Result<_, _>>();
        Ok(Method { source, include: parse(include)?, exclude: parse(exclude)? })
    }

    /// Those of the folders that exist, and then the registries for the providers that are in none of them.
    pub fn mirrors_then_direct(folders: impl IntoIterator<Item = PathBuf>) -> Vec<Method> {
        let folders: Vec<_> = folders.into_iter().filter(|folder| folder.is_dir()).collect();
        let mirrored = folders.iter().flat_map(|top| providers_in(top));
        let exclude = mirrored.map(|provider| Pattern(format!("{provider}/"))).collect();
        let direct = Method { exclude, ..ProviderSource::Direct.into() };
        folders.into_iter().map(|top| ProviderSource::Folder(top).into()).chain([direct]).collect()
    }

    pub(crate) fn covers(&self, provider: &ProviderAddr) -> bool {
        let address = format!("{provider}/");
        let matches = |pattern: &Pattern| address.starts_with(&pattern.0);
        (self.include.is_empty() || self.include.iter().any(matches)) && !self.exclude.iter().any(matches)
    }
}

/// A method for every provider.
impl From<ProviderSource> for Method {
    fn from(source: ProviderSource) -> Self {
        Method { source, include: Vec::new(), exclude: Vec::new() }
    }
}

/// The parts of an address before its wildcards, each followed by a slash.
#[derive(Clone, Debug)]
struct Pattern(String);

impl Pattern {
    fn parse(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a pattern such as `example.com/*/*` or `hashicorp/aws`");
        let parts = match text.split('/').collect::<Vec<_>>()[..] {
            [namespace, type_name] => [DEFAULT_HOST, namespace, type_name],
            [host, namespace, type_name] => [host, namespace, type_name],
            _ => return Err(invalid()),
        };
        let fixed = parts.iter().take_while(|part| **part != "*").count();
        if parts[fixed..].iter().any(|part| *part != "*") {
            return Err(invalid());
        }
        let example: ProviderAddr =
            parts.map(|part| if part == "*" { "any" } else { part }).join("/").parse().map_err(|_| invalid())?;
        Ok(Pattern(example.as_str().split('/').take(fixed).flat_map(|part| [part, "/"]).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_parts() {
        let provider = "hashicorp/aws".parse().unwrap();
        let covers =
            |pattern: &str| Method::new(ProviderSource::Direct, &[pattern.into()], &[]).map(|it| it.covers(&provider));
        for pattern in ["*/*/*", "*/*", "HashiCorp/*", "registry.terraform.io/hashicorp/aws"] {
            assert_eq!(covers(pattern), Ok(true), "{pattern}");
        }
        for pattern in ["hashicorp/aw", "example.com/*/*", "hashi/*"] {
            assert_eq!(covers(pattern), Ok(false), "{pattern}");
        }
        for pattern in ["aws", "*/aws", "*/hashicorp/*", "hashicorp/a*"] {
            assert!(covers(pattern).is_err(), "{pattern}");
        }
    }
}
