//! Decides whether a server's certificate is trusted.
//!
//! Invariant: whatever is asked of the certificate, the server has to hold its key. Channel binding depends on that.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, TbsCertificate};

/// What is asked of a server's certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Check {
    Nothing,
    Authority,
    #[default]
    AuthorityAndName,
}

#[derive(Debug)]
pub struct Verifier {
    check: Check,
    /// Each may sign a server's certificate, or be that itself.
    trusted: Vec<CertificateDer<'static>>,
    authorities: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Without `trusted` it reads the system's certificates, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    pub fn new(check: Check, trusted: Option<Vec<CertificateDer<'static>>>) -> Arc<Self> {
        let trusted = match trusted {
            None if check != Check::Nothing => rustls_native_certs::load_native_certs().certs,
            named => named.unwrap_or_default(),
        };
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(trusted.iter().cloned());
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        Arc::new(Self { check, trusted, authorities, algorithms })
    }

    /// rustls refuses most self-signed certificates for their form: as an authority's, or for having no extensions.
    fn verify_trusted(&self, shown: &CertificateDer<'_>, name: &ServerName<'_>, now: UnixTime) -> Result<(), Error> {
        let TbsCertificate { validity, subject, extensions, .. } = parse(shown)?;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        if self.check == Check::Authority {
            return Ok(());
        }
        if extensions.iter().flatten().any(|it| it.extn_id == rfc5280::ID_CE_SUBJECT_ALT_NAME) {
            return verify_server_name(&ParsedCertificate::try_from(shown)?, name);
        }
        // PostgreSQL's manual makes such certificates, and libpq takes them.
        let mut common_names = subject.0.iter().flat_map(|it| it.0.iter()).filter(|it| it.oid == rfc4519::COMMON_NAME);
        let is_named = common_names.any(|it| it.value.value().eq_ignore_ascii_case(name.to_str().as_bytes()));
        if is_named { Ok(()) } else { Err(CertificateError::NotValidForName.into()) }
    }
}

/// Unlike rustls, it reads X.509 version 1.
fn parse(certificate: &CertificateDer<'_>) -> Result<TbsCertificate, Error> {
    Ok(Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?.tbs_certificate)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.trusted.contains(shown) && self.check != Check::Nothing {
            self.verify_trusted(shown, name, now)?;
        } else if self.check != Check::Nothing {
            let shown = ParsedCertificate::try_from(shown)?;
            verify_server_cert_signed_by_trust_anchor(&shown, &self.authorities, chain, now, self.algorithms.all)?;
            if self.check == Check::AuthorityAndName {
                verify_server_name(&shown, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(shown)?.subject_public_key_info.subject_public_key;
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        let is_valid = algorithms.any(|it| it.verify_signature(key.raw_bytes(), message, signed.signature()).is_ok());
        if is_valid { Ok(HandshakeSignatureValid::assertion()) } else { Err(CertificateError::BadSignature.into()) }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(shown)?.subject_public_key_info.to_der().map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn self_signed(names: &[&str], last_year: i32) -> CertificateDer<'static> {
        let mut params = CertificateParams::new(Vec::from_iter(names.iter().map(ToString::to_string))).unwrap();
        params.distinguished_name.push(DnType::CommonName, "common.test");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    #[test]
    fn a_named_certificate_is_trusted_for_its_own_names_while_it_is_valid() {
        let [named, bare] = [&["db.test"][..], &[]].map(|names| self_signed(names, 4000));
        let (old, other) = (self_signed(&["db.test"], 2001), self_signed(&["db.test"], 4000));
        let verdict = |check, shown: &CertificateDer, name: &str| {
            let verifier = Verifier::new(check, Some(vec![named.clone(), bare.clone(), old.clone()]));
            let verdict = verifier.verify_server_cert(shown, &[], &name.try_into().unwrap(), &[], UnixTime::now());
            verdict.map_or_else(|error| crate::explain(&error, "X").unwrap(), |_| "trusted!".to_owned())
        };
        for (check, shown, name, expected) in [
            (Check::AuthorityAndName, &named, "db.test", "trusted!"),
            (Check::AuthorityAndName, &named, "common.test", "another host name"),
            (Check::AuthorityAndName, &bare, "Common.test", "trusted!"),
            (Check::AuthorityAndName, &bare, "db.test", "another host name"),
            (Check::AuthorityAndName, &old, "db.test", "expired"),
            (Check::AuthorityAndName, &other, "db.test", "not trusted"),
            (Check::Authority, &named, "else.test", "trusted!"),
            (Check::Authority, &other, "db.test", "not trusted"),
            (Check::Nothing, &old, "else.test", "trusted!"),
        ] {
            assert!(verdict(check, shown, name).contains(expected), "{check:?} {name} {expected}");
        }
    }
}
