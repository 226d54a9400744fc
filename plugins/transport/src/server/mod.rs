//! Serves gRPC as a go-plugin host expects of a program that it starts: on a private unix socket, announced by one
//! line on standard output, and with AutoMTLS if the host asks for it.

mod authority;
mod connection;
mod control;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use futures::{Stream, StreamExt};
use prost_types::FileDescriptorSet;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Server;

use self::connection::Connection;
pub use self::connection::Flushes;
use crate::{Address, Handshake, Identity, TlsError};

/// What kind of server this is.
#[derive(Clone, Copy)]
pub struct Application {
    /// The environment variable, and its value, by which a host shows that it means to start this kind of server.
    pub cookie: (&'static str, &'static str),
    pub protocol_version: u32,
    /// Gives the descriptors of its services, at the first call of reflection.
    pub descriptors: fn() -> Option<FileDescriptorSet>,
}

impl Application {
    /// Fails unless a host has started this process.
    pub fn check_cookie(&self) -> Result<(), ServeError> {
        let (variable, value) = self.cookie;
        if env::var_os(variable).is_none_or(|given| given != value) {
            return Err(ServeError::NoCookie { variable, value });
        }
        Ok(())
    }
}

/// The longest socket path that every unix accepts.
const MAX_SOCKET_PATH: usize = 103;
/// Lets a large state or plan be uploaded without waiting for window updates.
const RECEIVE_WINDOW: u32 = 4 << 20;
const TLS_HANDSHAKES_AT_ONCE: usize = 64;
const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// Keeps a shortage of file descriptors from becoming a busy loop.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("this command is a server for other programs, which start it with `{variable}={value}`")]
    NoCookie { variable: &'static str, value: &'static str },
    #[error("cannot set up TLS with the client: {0}")]
    Tls(#[from] TlsError),
    #[error("cannot make a socket in `{}`: {source}", folder.display())]
    Socket { folder: PathBuf, source: io::Error },
    #[error("cannot print the handshake: {0}")]
    Announce(#[source] io::Error),
    #[error("the server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
}

/// Serves `routes`, with health, reflection and go-plugin's own services beside them.
///
/// The host can cancel `shutdown` too. After that no call is accepted, and this returns once all have ended and
/// their clients have hung up.
pub async fn serve(application: Application, routes: Routes, shutdown: CancellationToken) -> Result<(), ServeError> {
    application.check_cookie()?;
    let (acceptor, certificate) = match env::var(crate::CLIENT_CERTIFICATE_VARIABLE) {
        Ok(client) if !client.is_empty() => {
            let identity = Identity::generate()?;
            (Some(identity.acceptor(&client)?), Some(identity.certificate_der()))
        }
        _ => (None, None),
    };
    let (listener, path, _folder) = listen()?;
    let handshake =
        Handshake { protocol_version: application.protocol_version, address: Address::Unix(path), certificate };
    writeln!(io::stdout(), "{handshake}").and_then(|()| io::stdout().flush()).map_err(ServeError::Announce)?;

    Server::builder()
        .initial_stream_window_size(RECEIVE_WINDOW)
        .initial_connection_window_size(RECEIVE_WINDOW)
        .add_routes(control::add_services(application, routes, &shutdown).await)
        .serve_with_incoming_shutdown(connections(listener, acceptor), shutdown.cancelled())
        .await?;
    Ok(())
}

/// Listens in a new folder that only this user can enter.
fn listen() -> Result<(UnixListener, PathBuf, TempDir), ServeError> {
    use std::os::unix::fs::PermissionsExt;

    let bind = |parent: &PathBuf| {
        let folder = tempfile::Builder::new()
            .prefix("stackwire")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(std::path::absolute(parent)?)?;
        let path = folder.path().join("rpc");
        Ok((UnixListener::bind(&path)?, path, folder))
    };
    let folder = env::var_os(crate::SOCKET_FOLDER_VARIABLE)
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
        .or_else(|| {
            Some(env::temp_dir()).filter(|temp| temp.join("stackwireXXXXXX/rpc").as_os_str().len() <= MAX_SOCKET_PATH)
        })
        .unwrap_or_else(|| PathBuf::from("/tmp"));
    bind(&folder).map_err(|source| ServeError::Socket { folder, source })
}

type Transport = Either<UnixStream, tokio_rustls::server::TlsStream<UnixStream>>;

/// The clients that connect. One whose TLS handshake fails or is slow does not affect the others.
fn connections(
    listener: UnixListener,
    acceptor: Option<TlsAcceptor>,
) -> impl Stream<Item = io::Result<Connection<Transport>>> {
    UnixListenerStream::new(listener)
        .map(move |accepted| secure(accepted, acceptor.clone()))
        .buffer_unordered(TLS_HANDSHAKES_AT_ONCE)
        .filter_map(async |secured| {
            let transport = secured.inspect_err(|problem| tracing::warn!("refused a connection: {problem}")).ok()?;
            Some(Ok(Connection::new(transport)))
        })
}

async fn secure(accepted: io::Result<UnixStream>, acceptor: Option<TlsAcceptor>) -> io::Result<Transport> {
    if accepted.is_err() {
        tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
    }
    Ok(match acceptor {
        Some(acceptor) => {
            Either::Right(tokio::time::timeout(TLS_HANDSHAKE_TIMEOUT, acceptor.accept(accepted?)).await??)
        }
        None => Either::Left(accepted?),
    })
}
