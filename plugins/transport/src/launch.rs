//! Starts a go-plugin server and connects to it.
//!
//! Invariant: the connection has no deadline and no keepalive, so nothing here cuts off a call that lasts for days.
//! Invariant: there is one connection, never made again, so the socket is removed as soon as it is open.

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::process::ChildStdout;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Request, Status, Streaming};

use super::output::{LogSink, Output, read_line};
use super::process::Process;
use super::{
    Address, CLIENT_CERTIFICATE_VARIABLE, Channel, Handshake, HandshakeError, Identity, PROTOCOL_VERSIONS_VARIABLE,
    RawCodec, SHUTDOWN_METHOD, SOCKET_FOLDER_VARIABLE, TlsError,
};

const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a plugin has to exit when asked, or to be seen exiting after its connection breaks.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const LARGEST_MESSAGE: usize = 256 << 20;
/// A socket's path holds about a hundred bytes, of which the plugin's own names take up to forty.
const LONGEST_SOCKET_PARENT: usize = 60;
const STDIO_METHOD: &str = "/plugin.GRPCStdio/StreamStdio";

static IDENTITY: LazyLock<Result<Identity, String>> =
    LazyLock::new(|| Identity::generate().map_err(|error| error.to_string()));

pub struct LaunchOptions {
    /// The variable, and its value, by which the server knows that it was started as a plugin.
    pub cookie: (&'static str, &'static str),
    /// The versions of the application's protocol that the caller speaks.
    pub protocol_versions: &'static [u32],
    pub mutual_tls: bool,
    pub log: Option<LogSink>,
}

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{0}")]
    Identity(String),
    #[error("cannot run it: {0}")]
    Spawn(#[source] io::Error),
    #[error("it did not get ready within {} seconds", START_TIMEOUT.as_secs())]
    Timeout,
    #[error("it ended before its handshake {0}")]
    Ended(String),
    #[error(transparent)]
    Handshake(#[from] HandshakeError),
    #[error("it speaks protocol version {offered}, and the supported versions are {supported}")]
    Version { offered: u32, supported: String },
    #[error("it listens on a TCP port without TLS")]
    Unprotected,
    #[error("cannot connect to it: {0}")]
    Connect(#[source] io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

/// A running plugin. Dropping it kills the process.
pub struct Plugin {
    channel: Channel,
    protocol_version: u32,
    /// Absent if someone else has started it.
    process: Option<Process>,
    output: Arc<Output>,
    _readers: JoinSet<()>,
}

impl Plugin {
    /// Runs `command`, which inherits the environment, and connects to the server that it announces.
    pub async fn launch(mut command: Command, options: LaunchOptions) -> Result<Self, LaunchError> {
        let folder = socket_folder();
        let identity = if options.mutual_tls {
            Some(IDENTITY.as_ref().map_err(|error| LaunchError::Identity(error.clone()))?)
        } else {
            None
        };
        let versions: Vec<String> = options.protocol_versions.iter().map(u32::to_string).collect();
        command.env(options.cookie.0, options.cookie.1).env(PROTOCOL_VERSIONS_VARIABLE, versions.join(","));
        command.env(SOCKET_FOLDER_VARIABLE, &folder);
        // This program may be a plugin itself, and its host's settings are not meant for its children.
        for inherited in [CLIENT_CERTIFICATE_VARIABLE, "PLUGIN_MULTIPLEX_GRPC", "PLUGIN_UNIX_SOCKET_GROUP"] {
            command.env_remove(inherited);
        }
        command.envs(identity.map(|identity| (CLIENT_CERTIFICATE_VARIABLE, identity.certificate_pem())));

        let output = Arc::new(Output::new(options.log));
        let (process, stdout) = Process::spawn(command, output.clone()).await.map_err(LaunchError::Spawn)?;
        let mut stdout = BufReader::new(stdout);
        let handshake_and_connect = async {
            let handshake = read_handshake(&mut stdout, &process, &output).await?;
            let offered = handshake.protocol_version;
            if !options.protocol_versions.contains(&offered) {
                return Err(LaunchError::Version { offered, supported: versions.join(" and ") });
            }
            let channel = connect(&handshake, identity).await?;
            if let Address::Unix(socket) = &handshake.address
                && socket.starts_with(&folder)
            {
                // A plugin that is killed would leave it behind, and any folder that it has made for it.
                _ = tokio::fs::remove_file(socket).await;
                if let Some(own) = socket.parent().filter(|parent| *parent != folder) {
                    _ = tokio::fs::remove_dir(own).await;
                }
            }
            Ok((offered, channel))
        };
        let (protocol_version, channel) =
            timeout(START_TIMEOUT, handshake_and_connect).await.map_err(|_| LaunchError::Timeout)??;

        let mut readers = JoinSet::new();
        let printed = output.clone();
        readers.spawn(async move { printed.drain(stdout).await });
        readers.spawn(drain_redirected_output(channel.clone(), output.clone()));
        Ok(Self { channel, protocol_version, process: Some(process), output, _readers: readers })
    }

    /// Connects to a server that is already running, and that is left running.
    pub async fn attach(handshake: &str) -> Result<Self, LaunchError> {
        let handshake: Handshake = handshake.parse()?;
        let (channel, output) = (connect(&handshake, None).await?, Arc::new(Output::new(None)));
        let protocol_version = handshake.protocol_version;
        Ok(Self { channel, protocol_version, process: None, output, _readers: JoinSet::new() })
    }

    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub fn protocol_version(&self) -> u32 {
        self.protocol_version
    }

    pub fn has_ended(&self) -> bool {
        self.process.as_ref().is_some_and(Process::has_ended)
    }

    /// Calls the method at `path` with an encoded message.
    pub async fn call(&self, path: &'static str, request: Bytes) -> Result<Bytes, Status> {
        let mut client = ready_client(self.channel()).await?;
        Ok(client.unary(Request::new(request), PathAndQuery::from_static(path), RawCodec).await?.into_inner())
    }

    /// Calls a method that answers with a stream.
    pub async fn call_streaming(&self, path: &'static str, request: Bytes) -> Result<Streaming<Bytes>, Status> {
        open_stream(self.channel(), path, request).await
    }

    /// After a broken call: how the process ended and what it printed last, unless it lives on.
    pub async fn describe_exit(&self) -> Option<String> {
        describe_exit(self.process.as_ref()?, &self.output).await
    }

    /// Asks the plugin to exit, and kills it if it does not do so soon. Returns when it is gone.
    pub async fn close(&self) {
        let Some(process) = &self.process else { return };
        let ask = async {
            // The reply is often lost, since the server stops while it answers.
            self.call(SHUTDOWN_METHOD, Bytes::new()).await.ok();
            std::future::pending::<()>().await
        };
        tokio::select! {
            _ = process.ended() => return,
            _ = timeout(EXIT_TIMEOUT, ask) => process.kill(),
        }
        process.ended().await;
    }
}

/// It has to outlast the handshake, since the programs that a plugin starts inherit it for plugins of their own.
fn socket_folder() -> PathBuf {
    let folder = std::env::temp_dir();
    let is_usable = folder.as_os_str().len() <= LONGEST_SOCKET_PARENT && folder.is_absolute();
    if is_usable { folder } else { "/tmp".into() }
}

async fn read_handshake(
    stdout: &mut BufReader<ChildStdout>,
    process: &Process,
    output: &Output,
) -> Result<Handshake, LaunchError> {
    match read_line(stdout).await {
        Some(line) => Ok(line.parse()?),
        None => {
            let ending = describe_exit(process, output).await;
            Err(LaunchError::Ended(ending.unwrap_or_else(|| "(it closed its standard output).".to_owned())))
        }
    }
}

async fn describe_exit(process: &Process, output: &Output) -> Option<String> {
    let how = timeout(EXIT_TIMEOUT, process.ended()).await.ok()?;
    let tail = output.tail();
    Some(if tail.is_empty() { format!("({how}).") } else { format!("({how}). Its last output was:\n\n{tail}") })
}

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

async fn connect(handshake: &Handshake, identity: Option<&Identity>) -> Result<Channel, LaunchError> {
    let mut transport: Box<dyn Transport> = match &handshake.address {
        Address::Unix(path) => Box::new(UnixStream::connect(path).await.map_err(LaunchError::Connect)?),
        Address::Tcp(_) if identity.is_some() && handshake.certificate.is_none() => {
            return Err(LaunchError::Unprotected);
        }
        Address::Tcp(address) => {
            let stream = TcpStream::connect(address).await.map_err(LaunchError::Connect)?;
            stream.set_nodelay(true).map_err(LaunchError::Connect)?;
            Box::new(stream)
        }
    };
    if let Some((identity, certificate)) = identity.zip(handshake.certificate.as_ref()) {
        transport = Box::new(identity.connect(transport, certificate).await?);
    }
    Channel::open(transport).await.map_err(|error| LaunchError::Connect(io::Error::other(error)))
}

async fn ready_client(channel: Channel) -> Result<Grpc<Channel>, Status> {
    let mut client = Grpc::new(channel).max_decoding_message_size(LARGEST_MESSAGE);
    client.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
    Ok(client)
}

async fn open_stream(channel: Channel, path: &'static str, request: Bytes) -> Result<Streaming<Bytes>, Status> {
    let mut client = ready_client(channel).await?;
    Ok(client.server_streaming(Request::new(request), PathAndQuery::from_static(path), RawCodec).await?.into_inner())
}

/// After its handshake a Go plugin prints into this stream, and blocks once nobody reads it.
async fn drain_redirected_output(channel: Channel, output: Arc<Output>) {
    #[derive(Message)]
    struct StdioData {
        #[prost(bytes, tag = "2")]
        data: Vec<u8>,
    }

    let Ok(mut stream) = open_stream(channel, STDIO_METHOD, Bytes::new()).await else { return };
    while let Ok(Some(message)) = stream.message().await {
        let printed = StdioData::decode(message).unwrap_or_default();
        String::from_utf8_lossy(&printed.data).lines().for_each(|line| output.log(line));
    }
}
