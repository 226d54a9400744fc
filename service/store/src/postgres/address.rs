//! Says which database a `postgres://` URL names, and how to reach it.
//!
//! Invariant: no message holds any part of a password, even if the URL is malformed.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use stackwire_tls::Check;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use super::errors::explain;
use super::parameters::{self, Environment, Parameters, invalid};
use super::password_file;
use crate::Result;

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const LONGEST_LEASE_SECONDS: u64 = 3600;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_PORT: u16 = 5432;
/// Where the usual builds of PostgreSQL have their socket. `.pgpass` calls that `localhost`.
const USUAL_SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

/// A PostgreSQL database, and how to reach it.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub(super) config: Config,
    pub(super) tls: stackwire_tls::Settings,
    /// How long this process counts as alive after each renewal.
    pub(super) lease: Duration,
    /// Why the password file was not read. It may be why a connection is refused.
    pub(super) unread_passwords: Option<String>,
}

impl Address {
    /// Reads what follows `postgres://`. Relative paths start at `base`.
    pub(crate) fn parse(text: &str, base: &Path) -> Result<Self> {
        Self::parse_in(text, base, &|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    fn parse_in(text: &str, base: &Path, environment: Environment) -> Result<Self> {
        let (mut parameters, variables) = parameters::gather(text, environment)?;
        if variables.contains(&"PGPASSWORD") {
            stackwire_common::environment::claim("PGPASSWORD");
        }
        let in_home = |name| environment("HOME").map(|home| Path::new(&home).join(name)).filter(|it| it.exists());
        let lease = parameters.remove("lease").map_or(Ok(DEFAULT_LEASE), |text| lease_from(&text))?;
        let [mode, roots, certificate, key, passwords] =
            ["sslmode", "sslrootcert", "sslcert", "sslkey", "passfile"].map(|name| parameters.remove(name));
        let file = |named: Option<String>, usual| named.map(|path| base.join(path)).or_else(|| in_home(usual));
        let mut config = config_from(&parameters, lease, &variables)?;

        let default_mode = if is_on_this_machine(&config) && roots.is_none() { "prefer" } else { "verify-full" };
        let trusts_system = roots.as_deref() == Some("system");
        let trusted = if trusts_system { None } else { file(roots, ".postgresql/root.crt") };
        let (mode, check) = match mode.as_deref().unwrap_or(default_mode) {
            "verify-full" => (SslMode::Require, Check::AuthorityAndName),
            _ if trusts_system => return Err(invalid("`sslrootcert=system` needs `sslmode=verify-full`")),
            "disable" => (SslMode::Disable, Check::Nothing),
            "allow" | "prefer" if trusted.is_none() => (SslMode::Prefer, Check::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, Check::Authority),
            "require" if trusted.is_none() => (SslMode::Require, Check::Nothing),
            "require" | "verify-ca" => (SslMode::Require, Check::Authority),
            _ => return Err(invalid("`sslmode` or PGSSLMODE is disable, prefer, require, verify-ca or verify-full")),
        };
        config.ssl_mode(mode);
        if check != Check::Nothing && in_home(".postgresql/root.crl").is_some() {
            return Err(invalid("Stackwire cannot follow the revocations in `~/.postgresql/root.crl`"));
        }
        let identity = match (file(certificate, ".postgresql/postgresql.crt"), file(key, ".postgresql/postgresql.key"))
        {
            (Some(_), None) => return Err(invalid("`sslcert` or PGSSLCERT needs `sslkey` or PGSSLKEY")),
            (certificate, key) => certificate.zip(key),
        };
        let unread_passwords = file(passwords, ".pgpass").and_then(|path| add_password(&mut config, &path).err());
        Ok(Self { config, tls: stackwire_tls::Settings { check, trusted, identity }, lease, unread_passwords })
    }
}

fn config_from(given: &Parameters, lease: Duration, variables: &[&str]) -> Result<Config> {
    // The system then notices a connection that a NAT has dropped, and keeps most NATs from dropping one.
    let seconds = |part: u64| (lease.as_secs() / part).max(1).to_string();
    let defaults =
        [("keepalives_idle", seconds(3)), ("keepalives_interval", seconds(6)), ("tcp_user_timeout", seconds(1))];
    let all = defaults.iter().map(|(name, value)| (*name, value)).chain(given.iter().map(|(name, it)| (&**name, it)));
    let pair =
        |(name, value): (&str, &String)| format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
    let mut config: Config = String::from_iter(all.map(pair)).parse().map_err(|error| {
        // The cause can name a parameter, which after a stray `&` is the rest of a password.
        let problem = match explain(&error) {
            it if it.contains("invalid value") || !given.contains_key("password") => it,
            _ => "a parameter is unknown; in a password, write `&` as %26".to_owned(),
        };
        let also = if variables.is_empty() { String::new() } else { format!(" (with {})", variables.join(", ")) };
        invalid(&(problem + &also))
    })?;
    if config.get_hosts().is_empty() {
        return Err(invalid("it names no host, and nor does PGHOST; for a Unix socket, add `?host=FOLDER`"));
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

/// Each host, with its port if that is given.
fn servers(config: &Config) -> impl Iterator<Item = (String, Option<u16>)> {
    let ports = config.get_ports();
    config.get_hosts().iter().enumerate().map(|(index, host)| {
        let port = ports.get(index).or(ports.first()).copied();
        match host {
            Host::Tcp(name) => (name.clone(), port.or(Some(DEFAULT_PORT))),
            Host::Unix(folder) => (folder.display().to_string(), port),
        }
    })
}

fn add_password(config: &mut Config, file: &Path) -> std::result::Result<(), String> {
    if config.get_password().is_some() {
        return Ok(());
    }
    let user = config.get_user().map_or_else(|| whoami::username().unwrap_or_default(), str::to_owned);
    let look_up = |(host, port): (String, Option<u16>)| {
        let host = if USUAL_SOCKET_FOLDERS.contains(&&*host) { "localhost" } else { &host };
        let port = port.unwrap_or(DEFAULT_PORT).to_string();
        password_file::look_up(file, [host, &port, config.get_dbname().unwrap_or(&user), &user])
    };
    let mut passwords = servers(config).map(look_up).collect::<std::result::Result<Vec<_>, _>>()?;
    passwords.dedup();
    match &passwords[..] {
        [Some(password)] => _ = config.password(password),
        [] | [None] => {}
        _ => return Err(format!("`{}` was not used: it must give all hosts one password", file.display())),
    }
    Ok(())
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

/// The hosts and the database, without credentials.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = |(name, port): (String, Option<u16>)| port.map_or(name.clone(), |port| format!("{name}:{port}"));
        let hosts: Vec<String> = servers(&self.config).map(host).collect();
        write!(out, "postgres://{}/{}", hosts.join(","), self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address> {
        parse_with(text, &[])
    }

    fn parse_with(text: &str, variables: &[(&str, &str)]) -> Result<Address> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Address::parse_in(text, Path::new("/base"), &variable)
    }

    #[test]
    fn variables_fill_in_what_the_url_leaves_out_or_are_refused_by_name() {
        let variables =
            [("PGHOST", "db"), ("PGPORT", "7"), ("PGDATABASE", "x"), ("PGUSER", "o'h\\"), ("PGSSLMODE", "verify-ca")];
        let address = parse_with("", &variables).unwrap();
        assert_eq!((&*address.to_string(), address.config.get_user()), ("postgres://db:7/x", Some("o'h\\")));
        assert_eq!(address.tls.check, Check::Authority);
        assert_eq!(parse_with("own/y", &variables).unwrap().to_string(), "postgres://own:7/y");
        assert_eq!(parse_with("a:1,[::1]/y", &variables).unwrap().to_string(), "postgres://a:1,::1:5432/y");

        assert!(parse_with("db/x", &[("PGGSSENCMODE", "disable")]).is_ok());
        for variable in [("PGGSSENCMODE", "require"), ("PGSSLCRL", "a"), ("PGSERVICE", "a"), ("PGPORT", "a")] {
            assert!(parse_with("db/x", &[variable]).err().unwrap().to_string().contains(variable.0));
        }
    }

    #[test]
    fn a_private_password_file_gives_the_password() {
        use std::os::unix::fs::PermissionsExt;

        let home = tempfile::tempdir().unwrap();
        let file = home.path().join(".pgpass");
        std::fs::write(&file, "# db:*:*:*:no\ndb:*:x\ndb:5432:x:bo:no\r\n*:5432:x:ada:a\\:b\\\\\r\n*:*:*:*:last")
            .unwrap();
        let with_mode = |mode, url| {
            std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
            parse_with(url, &[("HOME", home.path().to_str().unwrap())]).unwrap()
        };
        for (url, expected) in [("ada@db/x", "a:b\\"), ("ada@db:1/x", "last"), ("ada:own@db/x", "own")] {
            assert_eq!(with_mode(0o600, url).config.get_password(), Some(expected.as_bytes()));
        }
        let open = with_mode(0o644, "ada@db/x");
        assert!(open.config.get_password().is_none() && open.unread_passwords.unwrap().contains("chmod"));
    }

    #[test]
    fn another_machine_must_prove_its_name_unless_the_url_says_otherwise() {
        let demands = |text| parse(text).map(|it| (it.config.get_ssl_mode(), it.tls.check)).unwrap();
        assert!(demands("db.example/x") == (SslMode::Require, Check::AuthorityAndName));
        assert!(demands("localhost,db.example/x") == (SslMode::Require, Check::AuthorityAndName));
        assert!(demands("127.0.0.1/x?sslrootcert=ca.pem") == (SslMode::Require, Check::AuthorityAndName));
        assert!(demands("db.example/x?sslmode=require&sslrootcert=ca.pem") == (SslMode::Require, Check::Authority));
        assert!(demands("db.example/x?sslmode=prefer&sslrootcert=ca.pem") == (SslMode::Prefer, Check::Authority));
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
