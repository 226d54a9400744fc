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
use stackwire_providers::go_plugin::{self, Address, Handshake, Identity, TlsError};
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Server;

use connection::Connection;
pub(crate) use connection::Flushes;

/// The environment variable, and its value, by which a host shows that it means to start this kind of server.
pub const COOKIE: (&str, &str) = ("TERRAFORM_RPCAPI_COOKIE", "fba0991c9bcd453982f0d88e2da95940");
/// The version of the application's protocol: the 1 of `terraform1`.
pub const PROTOCOL_VERSION: u32 = 1;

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
    #[error("this command is a server for other programs, which start it with `{}={}`", COOKIE.0, COOKIE.1)]
    NoCookie,
    #[error("cannot set up TLS with the client: {0}")]
    Tls(#[from] TlsError),
    #[error("cannot make a socket in `{}`: {cause}", folder.display())]
    Socket { folder: PathBuf, cause: io::Error },
    #[error("cannot print the handshake: {0}")]
    Announce(io::Error),
    #[error("the server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
}

/// Serves `routes`, with health, reflection and go-plugin's own services beside them.
///
/// The host can cancel `shutdown` too. After that no call is accepted, and this returns once all have ended and
/// their clients have hung up.
pub async fn serve(routes: Routes, shutdown: CancellationToken) -> Result<(), ServeError> {
    if env::var_os(COOKIE.0).is_none_or(|value| value != COOKIE.1) {
        return Err(ServeError::NoCookie);
    }
    let (acceptor, certificate) = match env::var(go_plugin::CLIENT_CERTIFICATE_VARIABLE) {
        Ok(client) if !client.is_empty() => {
            let identity = Identity::generate()?;
            (Some(identity.acceptor(&client)?), Some(identity.certificate_der()))
        }
        _ => (None, None),
    };
    let (listener, path, _folder) = listen()?;
    let handshake = Handshake { protocol_version: PROTOCOL_VERSION, address: Address::Unix(path), certificate };
    writeln!(io::stdout(), "{handshake}").and_then(|()| io::stdout().flush()).map_err(ServeError::Announce)?;

    Server::builder()
        .initial_stream_window_size(RECEIVE_WINDOW)
        .initial_connection_window_size(RECEIVE_WINDOW)
        .add_routes(control::add_services(routes, &shutdown).await)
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
    let folder = env::var_os(go_plugin::SOCKET_FOLDER_VARIABLE)
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
        .or_else(|| {
            Some(env::temp_dir()).filter(|temp| temp.join("stackwireXXXXXX/rpc").as_os_str().len() <= MAX_SOCKET_PATH)
        })
        .unwrap_or_else(|| PathBuf::from("/tmp"));
    bind(&folder).map_err(|cause| ServeError::Socket { folder, cause })
}

type Transport = Either<UnixStream, tokio_rustls::server::TlsStream<UnixStream>>;

/// The clients that connect. One that fails or dawdles in its TLS handshake does not affect the others.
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
