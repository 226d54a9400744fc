//! The one line that a go-plugin server prints to say where it listens.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// The version of go-plugin itself, which has never changed.
const CORE_VERSION: &str = "1";

/// `1|VERSION|unix|PATH|grpc|CERTIFICATE`, without the line's end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handshake {
    /// The version of the application's protocol that the server chose.
    pub protocol_version: u32,
    pub address: Address,
    /// The server's certificate, as DER, under AutoMTLS.
    pub certificate: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    Tcp(SocketAddr),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    #[error("it printed {0:?} instead of a plugin handshake")]
    NotAHandshake(String),
    #[error("it speaks version {0:?} of go-plugin, and only version {CORE_VERSION} is supported")]
    CoreVersion(String),
    #[error("it listens on {network} address {address:?}, which is neither a unix socket nor a loopback TCP port")]
    Address { network: String, address: String },
    #[error("it speaks {0:?} instead of gRPC, as providers made for Terraform 0.11 and earlier do")]
    NotGrpc(String),
    #[error("the certificate in its handshake is not valid base64")]
    Certificate,
}

impl fmt::Display for Handshake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{CORE_VERSION}|{}|", self.protocol_version)?;
        match &self.address {
            Address::Unix(path) => write!(f, "unix|{}", path.display())?,
            Address::Tcp(address) => write!(f, "tcp|{address}")?,
        }
        // Go refuses padding here.
        write!(f, "|grpc|{}", STANDARD_NO_PAD.encode(self.certificate.as_deref().unwrap_or_default()))
    }
}

impl FromStr for Handshake {
    type Err = HandshakeError;

    fn from_str(line: &str) -> Result<Self, HandshakeError> {
        let line = line.trim();
        let not_a_handshake = || HandshakeError::NotAHandshake(line.chars().take(200).collect());
        let fields: Vec<&str> = line.split('|').collect();
        let [core, version, network, address, rest @ ..] = fields.as_slice() else { return Err(not_a_handshake()) };
        let protocol_version = version.parse().map_err(|_| not_a_handshake())?;
        if *core != CORE_VERSION {
            return Err(HandshakeError::CoreVersion(core.to_string()));
        }
        let protocol = rest.first().copied().unwrap_or("netrpc");
        if protocol != "grpc" {
            return Err(HandshakeError::NotGrpc(protocol.to_owned()));
        }
        let address = match (*network, address.parse::<SocketAddr>()) {
            ("unix", _) => Address::Unix(address.into()),
            ("tcp", Ok(address)) if address.ip().is_loopback() => Address::Tcp(address),
            _ => return Err(HandshakeError::Address { network: network.to_string(), address: address.to_string() }),
        };
        let certificate = rest
            .get(1)
            .filter(|text| !text.is_empty())
            .map(|text| STANDARD_NO_PAD.decode(text.trim_end_matches('=')).map_err(|_| HandshakeError::Certificate))
            .transpose()?;
        Ok(Self { protocol_version, address, certificate })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_read_back_as_printed() {
        for line in ["1|6|unix|/tmp/plugin1|grpc|AQI", "1|5|tcp|127.0.0.1:10000|grpc|"] {
            assert_eq!(line.parse::<Handshake>().unwrap().to_string(), line);
        }
    }

    #[test]
    fn bad_lines_say_what_is_wrong() {
        let error = |line: &str| line.parse::<Handshake>().unwrap_err();
        assert_eq!(error("hello\r\n"), HandshakeError::NotAHandshake("hello".into()));
        assert_eq!(error("2|6|unix|/s|grpc"), HandshakeError::CoreVersion("2".into()));
        assert_eq!(error("1|4|unix|/s"), HandshakeError::NotGrpc("netrpc".into()));
        assert_eq!(error("1|6|unix|/s|grpc|!"), HandshakeError::Certificate);
        assert!(matches!(error("1|6|tcp|192.0.2.1:1|grpc"), HandshakeError::Address { .. }));
    }
}
