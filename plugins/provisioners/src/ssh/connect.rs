//! Reaches a host, through its bastion if it has one, and verifies its host key.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use russh::client::{self, Msg};
use russh::keys::{HashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, ChannelStream, Preferred, cipher, kex, mac};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{sleep, timeout};

use super::settings::{Endpoint, Settings};
use super::{Session, login};
use crate::Output;

/// A machine that is starting can accept a connection and then never answer.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) type Connection = client::Handle<Client>;

impl Session {
    /// Tries until the timeout. Even a refused login is tried again: a new machine gets its users and keys late.
    pub async fn open(settings: &Settings, output: Output<'_>) -> Result<Session, String> {
        let through = settings.bastion.as_ref().map(|bastion| format!(", through {bastion}")).unwrap_or_default();
        output(&format!("Connecting to {}{through}...", settings.host));
        let mut problem = "no answer".to_owned();
        let attempts = async {
            let mut pause = FIRST_PAUSE;
            loop {
                match timeout(LONGEST_ATTEMPT, Session::attempt(settings)).await {
                    Ok(Ok(session)) => return session,
                    Ok(Err(latest)) if latest != problem => {
                        output(&format!("Not connected yet: {latest}"));
                        problem = latest;
                    }
                    _ => {}
                }
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        let session = timeout(settings.timeout, attempts).await;
        let session = session.map_err(|_| format!("no SSH connection within {:?}: {problem}", settings.timeout))?;
        output("Connected!");
        Ok(session)
    }

    async fn attempt(settings: &Settings) -> Result<Session, String> {
        let Settings { host, bastion, agent, .. } = settings;
        let forwarded = agent.as_ref().map(|agent| agent.socket.clone());
        let (host, _bastion) = match bastion {
            None => (link(|| dial(host), host, settings, forwarded).await?, None),
            Some(bastion) => {
                let bastion = link(|| dial(bastion), bastion, settings, None).await?;
                (link(|| tunnel(&bastion, host), host, settings, forwarded).await?, Some(bastion))
            }
        };
        Ok(Session { host, _bastion, forwards_agent: agent.is_some() })
    }
}

async fn dial(to: &Endpoint) -> Result<TcpStream, String> {
    let stream = TcpStream::connect((&*to.name, to.port)).await;
    stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream)).map_err(|cause| format!("{to}: {cause}"))
}

async fn tunnel(bastion: &Connection, to: &Endpoint) -> Result<ChannelStream<Msg>, String> {
    let channel = bastion.channel_open_direct_tcpip(&*to.name, to.port.into(), "0.0.0.0", 0).await;
    channel.map(Channel::into_stream).map_err(|cause| format!("the bastion cannot reach {to}: {cause}"))
}

async fn link<S: AsyncRead + AsyncWrite + Unpin + Send + 'static, F: Future<Output = Result<S, String>>>(
    open: impl Fn() -> F,
    endpoint: &Endpoint,
    settings: &Settings,
    forwarded: Option<PathBuf>,
) -> Result<Connection, String> {
    let failed = |cause| format!("{endpoint}: {cause}");
    // A trusted key is the host's own or its authority's, and a host shows only one of key and certificate at a time.
    for asks_for_certificate in [false, true] {
        let config = client::Config {
            preferred: preferring(&endpoint.host_keys, asks_for_certificate),
            keepalive_interval: Some(Duration::from_secs(10)),
            keepalive_max: 12,
            ..client::Config::default()
        };
        let name = endpoint.name.clone();
        let trusted = endpoint.host_keys.clone();
        let client = Client { name, trusted, forwarded: forwarded.clone() };
        let mut link = match client::connect_stream(Arc::new(config), open().await?, client).await {
            Err(russh::Error::UnknownKey) => continue,
            other => other.map_err(failed)?,
        };
        let is_logged_in = login::log_in(&mut link, endpoint, settings.agent.as_ref()).await.map_err(failed)?;
        return if is_logged_in { Ok(link) } else { Err(format!("{endpoint}: it accepted no key or password")) };
    }
    Err(format!("{endpoint}: its key is not the host key that the connection gives"))
}

/// A host has keys of several kinds, and has to be asked for the kind that we can check.
fn preferring(trusted: &[PublicKey], asks_for_certificate: bool) -> Preferred {
    let mut preferred = Preferred::default();
    // Terraform offers these too. They come last, for hosts that have nothing else.
    let nist = [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521];
    preferred.kex.to_mut().extend(nist.into_iter().chain([kex::DH_G14_SHA1]));
    preferred.cipher.to_mut().push(cipher::AES_128_GCM);
    preferred.mac.to_mut().push(mac::HMAC_SHA1);
    preferred.key.to_mut().sort_by_key(|offered| {
        let mut kinds = trusted.iter().map(PublicKey::algorithm);
        !kinds.any(|kind| kind == *offered || kind.is_rsa() && offered.clone().is_rsa())
    });
    if asks_for_certificate {
        preferred.host_key_certificates = preferred.key.clone();
    }
    preferred
}

pub(super) struct Client {
    name: String,
    trusted: Vec<PublicKey>,
    /// The agent that this host may use.
    forwarded: Option<PathBuf>,
}

impl client::Handler for Client {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        let is_trusted_by = |trusted: &PublicKey| {
            trusted.key_data() == shown.public_key().key_data()
                || shown.certificate().is_some_and(|certificate| {
                    let names = certificate.valid_principals();
                    certificate.cert_type().is_host()
                        && certificate.critical_options().is_empty()
                        && (names.is_empty() || names.contains(&self.name))
                        && certificate.validate([&trusted.fingerprint(HashAlg::Sha256)]).is_ok()
                })
        };
        Ok(self.trusted.is_empty() || self.trusted.iter().any(is_trusted_by))
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: client::ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), russh::Error> {
        if let Some(socket) = &self.forwarded
            && let Ok(mut agent) = UnixStream::connect(socket).await
        {
            reply.accept().await;
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut channel.into_stream(), &mut agent).await });
        }
        Ok(())
    }
}
