//! Providers, and the configurations of them that a component's root module takes.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::ParseError;

const DEFAULT_HOST: &str = "registry.terraform.io";
const BUILT_IN_PREFIX: &str = "terraform.io/builtin/";

/// A provider's source address, such as `registry.terraform.io/hashicorp/aws`, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProviderAddr(Arc<str>);

impl ProviderAddr {
    /// The provider of `terraform_data`.
    pub fn built_in() -> Self {
        ProviderAddr(format!("{BUILT_IN_PREFIX}terraform").into())
    }

    /// What a local name means when no `required_providers` entry gives it a source.
    pub fn implied(local_name: &str) -> Self {
        match local_name {
            "terraform" => Self::built_in(),
            _ => ProviderAddr(format!("{DEFAULT_HOST}/hashicorp/{}", local_name.to_lowercase()).into()),
        }
    }

    pub fn is_built_in(&self) -> bool {
        self.0.starts_with(BUILT_IN_PREFIX)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn host(&self) -> &str {
        self.part(0)
    }

    pub fn namespace(&self) -> &str {
        self.part(1)
    }

    pub fn type_name(&self) -> &str {
        self.part(2)
    }

    /// The address without the default registry's host, as people write it.
    pub fn short(&self) -> &str {
        self.0.strip_prefix(DEFAULT_HOST).and_then(|rest| rest.strip_prefix('/')).unwrap_or(&self.0)
    }

    fn part(&self, index: usize) -> &str {
        self.0.split('/').nth(index).unwrap_or_default()
    }
}

fn is_name(part: &str) -> bool {
    part.split('-').all(|word| !word.is_empty() && word.chars().all(char::is_alphanumeric))
}

fn is_host(part: &str) -> bool {
    let (name, port) = part.split_once(':').unwrap_or((part, "443"));
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || c == '-');
    port.parse::<u16>().is_ok() && name.split('.').all(is_label)
}

/// Accepts `[[HOST/]NAMESPACE/]TYPE`.
impl FromStr for ProviderAddr {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let invalid = |problem: &str| Err(ParseError::new("provider address", text, problem));
        let lower = text.to_lowercase();
        let (host, namespace, type_name) = match lower.split('/').collect::<Vec<_>>()[..] {
            [type_name] => (DEFAULT_HOST, "hashicorp", type_name),
            [namespace, type_name] => (DEFAULT_HOST, namespace, type_name),
            [host, namespace, type_name] => (host, namespace, type_name),
            _ => return invalid("it must have the form [HOST/]NAMESPACE/TYPE"),
        };
        if !is_host(host) {
            return invalid("its first part is not a host name");
        }
        if !is_name(&namespace.replace('_', "a")) || !is_name(type_name) {
            return invalid(
                "a type is letters and digits with single dashes between them, and a namespace may also hold `_`",
            );
        }
        if type_name.starts_with("terraform-") {
            return invalid("the type must not start with `terraform-` or `terraform-provider-`");
        }
        let host = host.strip_suffix(":443").unwrap_or(host);
        Ok(ProviderAddr(format!("{host}/{namespace}/{type_name}").into()))
    }
}

impl fmt::Display for ProviderAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A provider configuration as a component's root module sees it, and as state records it:
/// `provider["registry.terraform.io/hashicorp/aws"].west`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProviderConfigAddr {
    pub provider: ProviderAddr,
    pub alias: Option<Arc<str>>,
}

impl fmt::Display for ProviderConfigAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "provider[\"{}\"]", self.provider)?;
        self.alias.as_ref().map_or(Ok(()), |alias| write!(f, ".{alias}"))
    }
}
