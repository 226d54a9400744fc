//! Packages that are fetched from a URL: repositories and archives.

use std::fmt;

use super::{RegistryPackage, SourceError, Subfolder, invalid};

/// Hosts whose `HOST/OWNER/REPOSITORY` is short for a git URL, and whether they run a module registry too.
const FORGES: [(&str, bool); 3] = [("github.com", false), ("bitbucket.org", false), ("gitlab.com", true)];

/// `[KIND::]URL[?QUERY]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RemotePackage {
    kind: String,
    url: String,
    query: String,
}

impl RemotePackage {
    /// How to fetch it: what stands before `::`, such as `git`, or else the URL's scheme.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The URL without its query. It starts with a scheme.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The arguments after `?`, sorted and still percent-encoded.
    pub fn query(&self) -> &str {
        &self.query
    }

    /// The folder or the archive on this machine that it names, if it does.
    pub fn path(&self) -> Option<&std::path::Path> {
        if self.kind == "file" { self.url.strip_prefix("file://").map(AsRef::as_ref) } else { None }
    }

    /// True of a local repository too.
    pub fn is_on_this_machine(&self) -> bool {
        self.url.starts_with("file:")
    }

    pub(crate) fn parse(text: &str) -> Result<Self, SourceError> {
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (kind, url) = split_kind(text);
        let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, rest)| is_word(scheme) && !rest.is_empty())
        else {
            return invalid("it is neither a registry address nor a URL; a local path starts with `./` or `../`");
        };
        let authority = rest.split('/').next().unwrap_or_default();
        if authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':')) {
            return invalid("it holds a password, which would be stored and shown with it");
        }
        let scheme = scheme.to_lowercase();
        let mut arguments: Vec<_> = query
            .split('&')
            .filter(|argument| !argument.is_empty())
            .map(|argument| if argument == "archive=tar.gz" { "archive=tgz" } else { argument })
            .collect();
        arguments.sort_by_key(|argument| argument.split('=').next());
        Ok(RemotePackage {
            kind: kind.unwrap_or(&scheme).to_lowercase(),
            url: format!("{scheme}://{rest}"),
            query: arguments.join("&"),
        })
    }

    /// Prints the address of something within the package.
    pub(crate) fn write_with(&self, f: &mut fmt::Formatter<'_>, subfolder: &str) -> fmt::Result {
        if self.url.split(':').next() != Some(&self.kind) {
            write!(f, "{}::", self.kind)?;
        }
        write!(f, "{}{}{}{}", self.url, Subfolder(subfolder), if self.query.is_empty() { "" } else { "?" }, self.query)
    }
}

impl fmt::Display for RemotePackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_with(f, "")
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn split_kind(text: &str) -> (Option<&str>, &str) {
    match text.split_once("::") {
        Some((kind, url)) if is_word(kind) => (Some(kind), url),
        _ => (None, text),
    }
}

/// Writes out `github.com/OWNER/REPOSITORY[/SUBFOLDER]` and `git@HOST:PATH` as full git addresses.
pub(super) fn expand_shorthand(text: &str) -> Result<Option<String>, SourceError> {
    let (address, query) = text.split_at(text.find('?').unwrap_or(text.len()));
    let (kind, address) = split_kind(address);
    if kind.is_some_and(|kind| kind != "git") {
        return Ok(None);
    }
    if let Some((host, path)) = address.strip_prefix("git@").and_then(|rest| rest.split_once(':')) {
        return Ok(Some(format!("git::ssh://git@{host}/{}{query}", path.trim_start_matches('/'))));
    }
    let mut parts = address.splitn(4, '/');
    let first = parts.next();
    let Some((host, has_registry)) = FORGES.iter().find(|(host, _)| Some(*host) == first) else { return Ok(None) };
    if *has_registry && query.is_empty() && address.split("//").next().and_then(RegistryPackage::parse).is_some() {
        return Ok(None);
    }
    let (Some(owner), Some(repository)) = (parts.next(), parts.next()) else {
        return invalid(format!("a repository is named as `{host}/OWNER/REPOSITORY`"));
    };
    let repository = repository.strip_suffix(".git").unwrap_or(repository);
    let subfolder = Subfolder(parts.next().unwrap_or_default());
    Ok(Some(format!("git::https://{host}/{owner}/{repository}.git{subfolder}{query}")))
}
