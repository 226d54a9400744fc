//! Reads a `postgres://` URL.
//!
//! Invariant: no message holds any part of a password, even if the URL is malformed.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use super::errors::explain;
use crate::{Error, Result};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const LONGEST_LEASE_SECONDS: u64 = 3600;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A PostgreSQL database, and how to reach it.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub(super) config: Config,
    pub(super) tls: TlsSettings,
    /// How long this process counts as alive after each renewal.
    pub(super) lease: Duration,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct TlsSettings {
    pub(super) check: Check,
    /// The authorities to trust instead of the system's.
    pub(super) roots: Option<PathBuf>,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

/// What is asked of the server's certificate.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Check {
    Nothing,
    Authority,
    #[default]
    AuthorityAndName,
}

impl Address {
    /// Reads what follows `postgres://`. Relative paths start at `base`.
    pub(crate) fn parse(text: &str, base: &Path) -> Result<Self> {
        // Otherwise, a part of the password would be taken for the host, and be shown as one.
        if text.rsplit_once('@').is_some_and(|(credentials, _)| credentials.contains(['@', '/', '?'])) {
            return Err(invalid("in a user, password or parameter, write `@` as %40, `/` as %2F and `?` as %3F"));
        }
        let (place, query) = text.split_once('?').unwrap_or((text, ""));
        let mut tls = TlsSettings::default();
        let mut lease = DEFAULT_LEASE;
        let mut mode = None;
        let mut others = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or_else(|| invalid("a parameter has no `=`"))?;
            let value = percent_decode_str(value).decode_utf8_lossy();
            match name {
                "sslmode" => mode = Some(value),
                "sslrootcert" if value == "system" => tls.roots = None,
                "sslrootcert" => tls.roots = Some(base.join(&*value)),
                "sslcert" => tls.certificate = Some(base.join(&*value)),
                "sslkey" => tls.key = Some(base.join(&*value)),
                "lease" => lease = lease_from(&value)?,
                _ => others.push(parameter),
            }
        }
        if tls.certificate.is_some() != tls.key.is_some() {
            return Err(invalid("`sslcert` and `sslkey` go together"));
        }
        let mut config = config_from(place, &others)?;
        let default_mode = if is_on_this_machine(&config) && tls.roots.is_none() { "prefer" } else { "verify-full" };
        let (mode, check) = match mode.as_deref().unwrap_or(default_mode) {
            "disable" => (SslMode::Disable, Check::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
            "require" if tls.roots.is_none() => (SslMode::Require, Check::Nothing),
            "require" | "verify-ca" => (SslMode::Require, Check::Authority),
            "verify-full" => (SslMode::Require, Check::AuthorityAndName),
            _ => return Err(invalid("`sslmode` is one of disable, prefer, require, verify-ca and verify-full")),
        };
        config.ssl_mode(mode);
        Ok(Self { config, tls: TlsSettings { check, ..tls }, lease })
    }
}

fn config_from(place: &str, parameters: &[&str]) -> Result<Config> {
    let mut config: Config = format!("postgres://{place}?{}", parameters.join("&")).parse().map_err(|error| {
        // The cause can name a parameter, which after a stray `&` is the rest of a password.
        if parameters.iter().any(|parameter| parameter.starts_with("password=")) {
            invalid("a parameter or the port is wrong; in a password, write `&` as %26")
        } else {
            invalid(&explain(&error))
        }
    })?;
    if config.get_hosts().is_empty() {
        return Err(invalid("it names no host; for a Unix socket, add `?host=FOLDER`"));
    }
    if let (None, Some(password)) = (config.get_password(), std::env::var_os("PGPASSWORD")) {
        stackwire_common::environment::claim("PGPASSWORD");
        config.password(password.as_encoded_bytes());
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    // Of several hosts, a standby is of no use.
    if config.get_hosts().len() > 1 {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    Ok(config)
}

fn lease_from(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (1..=LONGEST_LEASE_SECONDS).contains(seconds));
    let problem = || invalid(&format!("`lease` is a number of seconds from 1 to {LONGEST_LEASE_SECONDS}"));
    seconds.map(Duration::from_secs).ok_or_else(problem)
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn invalid(problem: &str) -> Error {
    Error::InvalidUrl(problem.to_owned())
}

/// The hosts and the database, without credentials.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        let host = |(index, host): (usize, &Host)| {
            let name = match host {
                Host::Tcp(name) => name.clone(),
                Host::Unix(folder) => folder.display().to_string(),
            };
            ports.get(index).or(ports.first()).map_or(name.clone(), |port| format!("{name}:{port}"))
        };
        let hosts: Vec<String> = self.config.get_hosts().iter().enumerate().map(host).collect();
        write!(out, "postgres://{}/{}", hosts.join(","), self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address> {
        Address::parse(text, Path::new("/base"))
    }

    #[test]
    fn another_machine_must_prove_its_name_unless_the_url_says_otherwise() {
        let demands = |text| parse(text).map(|it| (it.config.get_ssl_mode(), it.tls.check)).unwrap();
        assert!(demands("db.example/x") == (SslMode::Require, Check::AuthorityAndName));
        assert!(demands("localhost,db.example/x") == (SslMode::Require, Check::AuthorityAndName));
        assert!(demands("127.0.0.1/x?sslrootcert=ca.pem") == (SslMode::Require, Check::AuthorityAndName));
        assert!(demands("db.example/x?sslmode=require&sslrootcert=ca.pem") == (SslMode::Require, Check::Authority));
        assert!(demands("db.example/x?sslmode=disable") == (SslMode::Disable, Check::Nothing));
        assert!(demands("[::1]:5433/x") == (SslMode::Prefer, Check::Nothing));
        assert!(demands("/x?host=/run/postgresql") == (SslMode::Prefer, Check::Nothing));
    }

    #[test]
    fn a_password_is_never_shown() {
        assert_eq!(parse("ada:hush%40hush@db:5433/x?lease=5").unwrap().to_string(), "postgres://db:5433/x");
        for malformed in [
            "ada:hush@hush@db/x",
            "ada:hush/hush@db/x",
            "ada:hush?hush@db/x",
            "ada:hush/x",
            "db/x?password=hush@hush",
            "db/x?password=hush&hush",
            "db/x?password=hush&hush=hush",
            "ada:hush@db/x?sslmode=hush",
            "ada:hush@db/x?lease=0",
            "ada:hush@/x",
        ] {
            let message = parse(malformed).err().expect(malformed).to_string();
            assert!(!message.contains("hush"), "{message}");
        }
    }
}
