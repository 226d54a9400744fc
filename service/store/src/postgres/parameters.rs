//! Gathers libpq's connection parameters from a URL and from the `PG*` variables.
//!
//! Invariant: no message holds any part of a password, even if the URL is malformed.
//! Invariant: a parameter that asks for safety is obeyed, or refused by name.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::{Error, Result};

pub(super) type Parameters = BTreeMap<String, String>;
/// Gives a variable that is set and not empty.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Each variable, and the parameter that it is the default of.
const SUPPORTED: [(&str, &str); 18] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGPASSFILE", "passfile"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
];

/// The same, with the values that ask for nothing but what is done anyway.
const UNSUPPORTED: [(&str, &str, &[&str]); 15] = [
    ("PGSERVICE", "service", &[]),
    ("PGSSLCRL", "sslcrl", &[]),
    ("PGSSLCRLDIR", "sslcrldir", &[]),
    ("PGREQUIREPEER", "requirepeer", &[]),
    ("PGREQUIREAUTH", "require_auth", &[]),
    ("PGREQUIRESSL", "requiressl", &["0"]),
    ("PGGSSENCMODE", "gssencmode", &["disable", "prefer"]),
    ("PGGSSDELEGATION", "gssdelegation", &["0"]),
    ("PGKRBSRVNAME", "krbsrvname", &[]),
    ("PGSSLCERTMODE", "sslcertmode", &["allow"]),
    ("PGSSLCOMPRESSION", "sslcompression", &["0"]),
    ("PGSSLSNI", "sslsni", &["1"]),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("PGSSLMAXPROTOCOLVERSION", "ssl_max_protocol_version", &["TLSv1.3"]),
    ("PGMINPROTOCOLVERSION", "min_protocol_version", &["3.0"]),
];

/// `text` is what follows `postgres://`. Also gives the variables that were used.
pub(super) fn gather(text: &str, environment: Environment) -> Result<(Parameters, Vec<&'static str>)> {
    let mut parameters = of_url(text)?;
    let mut used = Vec::new();
    for (variable, name) in SUPPORTED {
        if let (false, Some(value)) = (parameters.contains_key(name), environment(variable)) {
            parameters.insert(name.to_owned(), value);
            used.push(variable);
        }
    }
    for (variable, name, harmless) in UNSUPPORTED {
        let given = parameters.remove(name).map(|it| (name, it)).or_else(|| Some((variable, environment(variable)?)));
        if let Some((spelling, _)) = given.filter(|(_, value)| !harmless.contains(&&**value)) {
            return Err(invalid(&format!("`{spelling}` asks for something that Stackwire does not support")));
        }
    }
    Ok((parameters, used))
}

/// `[USER[:PASSWORD]@][HOST[:PORT],...][/DATABASE][?NAME=VALUE&...]`
fn of_url(text: &str) -> Result<Parameters> {
    let (credentials, rest) = text.rsplit_once('@').unwrap_or(("", text));
    // Otherwise, a part of the password would be taken for the host, and be shown as one.
    if credentials.contains(['@', '/', '?']) {
        return Err(invalid("in a user, password or parameter, write `@` as %40, `/` as %2F and `?` as %3F"));
    }
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut given =
        vec![("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    given.retain(|(_, value)| !value.is_empty());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let named = parameter.split_once('=');
        given.push(named.ok_or_else(|| invalid("a parameter has no `=`; in a password, write `&` as %26"))?);
    }
    let decode = |value| percent_decode_str(value).decode_utf8_lossy().into_owned();
    Ok(given.into_iter().map(|(name, value)| (name.to_owned(), decode(value))).collect())
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

pub(super) fn invalid(problem: &str) -> Error {
    Error::InvalidUrl(problem.to_owned())
}
