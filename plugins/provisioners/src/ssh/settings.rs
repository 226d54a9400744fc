//! Reads a `connection` block.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use russh::keys::{Certificate, PrivateKey, PublicKey, decode_secret_key};
use stackwire_common::strip_bom;
use stackwire_hcl::value::Value;

use crate::arguments::{flag, given, text};

pub(crate) struct Settings {
    pub script_path: String,
    pub(super) host: Endpoint,
    pub(super) bastion: Option<Endpoint>,
    pub(super) timeout: Duration,
    pub(super) agent: Option<Agent>,
}

#[derive(Clone)]
pub(super) struct Endpoint {
    pub name: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub private_key: Option<Arc<PrivateKey>>,
    pub certificate: Option<Certificate>,
    /// The host's own keys, or those of whoever signs its certificate. Any host will do if there are none.
    pub host_keys: Vec<PublicKey>,
}

pub(super) struct Agent {
    pub socket: PathBuf,
    /// The file or comment of the key to try first.
    pub identity: Option<String>,
}

/// Checks as much of a `connection` block as is known.
pub fn validate_connection(connection: &Value) -> Result<(), String> {
    match non_empty_text(connection, "type") {
        None | Some("ssh") => {}
        Some("winrm") => return Err("WinRM connections are not supported; only `type = \"ssh\"` is".to_owned()),
        Some(_) => return Err("the connection's `type` must be `ssh`".to_owned()),
    }
    if non_empty_text(connection, "target_platform").is_some_and(|platform| platform != "unix") {
        return Err("`target_platform` must be `unix`; Windows hosts are not supported".to_owned());
    }
    if non_empty_text(connection, "proxy_host").is_some() {
        return Err("`proxy_host` is not supported; reach the host directly or through a `bastion_host`".to_owned());
    }
    port(connection, "port").and(port(connection, "bastion_port")).and(timeout(connection)).map(drop)
}

impl Settings {
    pub fn read(connection: &Value) -> Result<Settings, String> {
        validate_connection(connection)?;
        let host = Endpoint::read(connection, "", None)?.ok_or("the connection's `host` is missing or empty")?;
        let socket = std::env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty());
        let socket = match flag(connection, "agent") {
            Some(false) => None,
            Some(true) => Some(socket.ok_or("`agent` is true, but SSH_AUTH_SOCK names no agent")?),
            None => socket,
        };
        let identity = non_empty_text(connection, "agent_identity").map(str::to_owned);
        Ok(Settings {
            script_path: non_empty_text(connection, "script_path").unwrap_or("/tmp/terraform_%RAND%.sh").to_owned(),
            bastion: Endpoint::read(connection, "bastion_", Some(&host))?,
            host,
            timeout: timeout(connection)?,
            agent: socket.map(|socket| Agent { socket: socket.into(), identity }),
        })
    }
}

impl Endpoint {
    /// Reads the arguments that start with `prefix`, if they name a host. What they omit comes from `defaults`.
    fn read(connection: &Value, prefix: &str, defaults: Option<&Endpoint>) -> Result<Option<Endpoint>, String> {
        let argument = |name: &str| non_empty_text(connection, &format!("{prefix}{name}"));
        let unusable = |name: &str, what: &str| format!("the connection's `{prefix}{name}` is not {what}");
        let Some(name) = argument("host") else { return Ok(None) };

        let private_key = argument("private_key").map(|key| decode_secret_key(&unindented(key), None).map(Arc::new));
        let private_key = private_key.transpose().map_err(|_| {
            unusable("private_key", "the text of a private key without a passphrase (an agent can hold one that has)")
        })?;
        let certificate = argument("certificate").map(|text| Certificate::from_openssh(&unindented(text)));
        let certificate = certificate.transpose().map_err(|_| unusable("certificate", "an OpenSSH certificate"))?;
        let (private_key, certificate) = match (private_key, defaults) {
            (None, Some(host)) => (host.private_key.clone(), certificate.or(host.certificate.clone())),
            (private_key, _) => (private_key, certificate),
        };
        if let Some(certificate) = &certificate
            && private_key.as_ref().is_none_or(|key| key.public_key().key_data() != certificate.public_key())
        {
            return Err(unusable("certificate", &format!("a certificate of its `{prefix}private_key`")));
        }
        let host_keys = argument("host_key").map(|keys| unindented(keys).split('\n').map(str::parse).collect());
        let host_keys: Option<Result<Vec<PublicKey>, _>> = host_keys;
        Ok(Some(Endpoint {
            name: name.trim_matches(['[', ']']).to_owned(),
            port: port(connection, &format!("{prefix}port"))?.or(defaults.map(|host| host.port)).unwrap_or(22),
            user: argument("user").or(defaults.map(|host| &*host.user)).unwrap_or("root").to_owned(),
            password: argument("password").map(str::to_owned).or_else(|| defaults?.password.clone()),
            private_key,
            certificate,
            host_keys: host_keys.transpose().map_err(|_| unusable("host_key", "a public key"))?.unwrap_or_default(),
        }))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{} port {}", self.user, self.name, self.port)
    }
}

/// An empty argument of a connection counts as left out.
fn non_empty_text<'a>(connection: &'a Value, name: &str) -> Option<&'a str> {
    text(connection, name).filter(|text| !text.is_empty())
}

/// Removes the byte order mark and the indentation that an editor or a heredoc may add to a key.
fn unindented(text: &str) -> String {
    strip_bom(text).trim().lines().map(str::trim).collect::<Vec<_>>().join("\n")
}

fn port(connection: &Value, name: &str) -> Result<Option<u16>, String> {
    let Some(value) = given(connection, name).filter(|value| value.is_known()) else { return Ok(None) };
    let port = value.as_i64().and_then(|port| u16::try_from(port).ok());
    let port = port.ok_or_else(|| format!("the connection's `{name}` must be a whole number up to 65535"))?;
    Ok(Some(port).filter(|port| *port != 0))
}

fn timeout(connection: &Value) -> Result<Duration, String> {
    let parsed = non_empty_text(connection, "timeout").unwrap_or("5m").parse::<jiff::SignedDuration>().ok();
    let parsed = parsed.and_then(|duration| duration.try_into().ok());
    parsed.ok_or_else(|| "the connection's `timeout` must be a duration, such as `30s` or `5m`".to_owned())
}
