//! AutoMTLS: a throwaway certificate for each end, and TLS that accepts exactly one peer.
//!
//! Invariant: a peer is accepted only if its certificate equals the pinned one and it proves that it holds the key.
//! Chain validation cannot be used, because go-plugin's certificates are authorities that sign themselves.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// The name that go-plugin's clients expect in a server's certificate.
const HOST_NAME: &str = "localhost";
const HTTP2: &[u8] = b"h2";

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot make a certificate: {0}")]
    Generate(#[from] rcgen::Error),
    #[error("the client's certificate is not valid PEM: {0}")]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error("cannot set up TLS: {0}")]
    Configure(#[from] rustls::Error),
    #[error("the TLS handshake failed: {0}")]
    Handshake(#[from] std::io::Error),
}

/// A fresh key and its self-signed certificate.
pub struct Identity {
    certificate: rcgen::Certificate,
    key: PrivatePkcs8KeyDer<'static>,
}

impl Identity {
    pub fn generate() -> Result<Self, TlsError> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new([HOST_NAME.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, HOST_NAME);
        // Peers put the certificate in their pool of trusted roots.
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
        Ok(Self { certificate: params.self_signed(&key)?, key: key.serialize_der().into() })
    }

    /// The certificate as a server prints it in its handshake.
    pub fn certificate_der(&self) -> Vec<u8> {
        self.certificate.der().to_vec()
    }

    /// The certificate as a client passes it in the environment.
    pub fn certificate_pem(&self) -> String {
        self.certificate.pem()
    }

    /// Accepts connections from the one client that holds `client_pem`.
    pub fn acceptor(&self, client_pem: &str) -> Result<TlsAcceptor, TlsError> {
        let peer = PinnedPeer::new(CertificateDer::from_pem_slice(client_pem.as_bytes())?);
        let mut config = ServerConfig::builder_with_provider(peer.crypto.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(peer)
            .with_single_cert(self.chain(), self.private_key())?;
        config.alpn_protocols = vec![HTTP2.to_vec()];
        Ok(Arc::new(config).into())
    }

    /// Secures `stream`, whose other end must hold `server_der`.
    pub async fn connect<S>(&self, stream: S, server_der: &[u8]) -> Result<TlsStream<S>, TlsError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let peer = PinnedPeer::new(server_der.to_vec().into());
        let mut config = ClientConfig::builder_with_provider(peer.crypto.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(peer)
            .with_client_auth_cert(self.chain(), self.private_key())?;
        config.alpn_protocols = vec![HTTP2.to_vec()];
        let name = ServerName::try_from(HOST_NAME).map_err(std::io::Error::other)?;
        Ok(TlsConnector::from(Arc::new(config)).connect(name, stream).await?)
    }

    fn chain(&self) -> Vec<CertificateDer<'static>> {
        vec![self.certificate.der().clone()]
    }

    fn private_key(&self) -> PrivateKeyDer<'static> {
        self.key.clone_key().into()
    }
}

#[derive(Debug)]
struct PinnedPeer {
    certificate: CertificateDer<'static>,
    crypto: Arc<CryptoProvider>,
}

impl PinnedPeer {
    fn new(certificate: CertificateDer<'static>) -> Arc<Self> {
        // Go's peers use P-521, which `ring` lacks.
        Arc::new(Self { certificate, crypto: Arc::new(rustls::crypto::aws_lc_rs::default_provider()) })
    }

    fn recognize(&self, presented: &CertificateDer<'_>) -> Result<(), rustls::Error> {
        if *presented == self.certificate { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// The methods that rustls asks of both kinds of verifier.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            verify_tls12_signature(message, certificate, signature, &self.crypto.signature_verification_algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            verify_tls13_signature(message, certificate, signature, &self.crypto.signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.crypto.signature_verification_algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for PinnedPeer {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.recognize(presented).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for PinnedPeer {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.recognize(presented).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the client and the server, each expecting the given peer, accept the connection.
    async fn accepted(client: &Identity, expects_server: &Identity, server: &Identity, expects: &Identity) -> bool {
        let (near, far) = tokio::io::duplex(1 << 16);
        let acceptor = server.acceptor(&expects.certificate_pem()).unwrap();
        let pinned = expects_server.certificate_der();
        let (connected, served) = tokio::join!(client.connect(near, &pinned), acceptor.accept(far));
        connected.is_ok() && served.is_ok()
    }

    #[tokio::test]
    async fn only_the_pinned_peers_connect() {
        let [client, server, stranger] = [(); 3].map(|()| Identity::generate().unwrap());
        assert!(accepted(&client, &server, &server, &client).await);
        assert!(!accepted(&stranger, &server, &server, &client).await);
        assert!(!accepted(&client, &server, &stranger, &client).await);
    }
}
