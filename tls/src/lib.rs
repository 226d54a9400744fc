//! The TLS set-up of every client: of registries, servers, PostgreSQL and OTLP.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod failure;
mod verifier;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use stackwire_common::text;

pub use self::failure::{causes, explain, root_cause};
pub use self::verifier::{Check, Verifier};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use `{}`: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("cannot set up TLS: {0}")]
    Library(#[from] rustls::Error),
}

/// The PEM files that a user has named.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Settings {
    pub check: Check,
    /// What to trust in place of the system's certificates.
    pub trusted: Option<PathBuf>,
    /// This client's own certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Settings {
    /// Blocks while it reads the files.
    pub fn client_config(&self) -> Result<ClientConfig, Error> {
        let trusted = self.trusted.as_deref().filter(|_| self.check != Check::Nothing);
        let verifier = Verifier::new(self.check, trusted.map(|path| read(path, certificates)).transpose()?);
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let builder =
            builder.with_safe_default_protocol_versions()?.dangerous().with_custom_certificate_verifier(verifier);
        let Some((certificate, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let chain = read(certificate, certificates)?;
        read(key, |pem| {
            let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| "it holds no unencrypted key in PEM form")?;
            builder.with_client_auth_cert(chain, key).map_err(|error| error.to_string())
        })
    }
}

/// At least one.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let text = text::decode(pem).unwrap_or_default();
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(all) if !all.is_empty() => Ok(all),
        _ => Err("it holds no certificate in PEM form".to_owned()),
    }
}

fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, String>) -> Result<T, Error> {
    let parsed = text::read(path).map_err(|error| error.to_string()).and_then(|pem| parse(pem.as_bytes()));
    parsed.map_err(|problem| Error::File { path: path.to_owned(), problem })
}
