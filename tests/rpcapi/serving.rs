//! Starting, reaching and ending the server.

use bytes::Bytes;
use stackwire::proto::terraform1::setup::handshake;
use stackwire::proto::terraform1::setup::setup_client::SetupClient;
use stackwire::proto::terraform1::stacks::close_stack_state;
use stackwire::proto::terraform1::stacks::stacks_client::StacksClient;
use stackwire_rpcapi::terraform1::APPLICATION;
use stackwire_transport::{CLIENT_CERTIFICATE_VARIABLE, Identity, LaunchOptions, Plugin, RawCodec, SHUTDOWN_METHOD};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tonic::{Code, Request};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::agent::{Server, command};

#[test]
async fn a_person_who_runs_it_is_told_what_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let output = command(folder.path()).env_remove(APPLICATION.cookie.0).output().await.unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]));
    assert!(String::from_utf8_lossy(&output.stderr).contains("a server for other programs"));
}

#[test]
async fn the_handshake_comes_first_and_once() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(command(folder.path())).await;
    let (mut setup, mut stacks) = (SetupClient::new(server.channel.clone()), StacksClient::new(server.channel.clone()));
    let mut close = async || stacks.close_state(close_stack_state::Request::default()).await.unwrap_err().code();
    assert_eq!(close().await, Code::Unavailable);
    setup.handshake(handshake::Request::default()).await.unwrap();
    assert_eq!(close().await, Code::InvalidArgument);
    assert_eq!(setup.handshake(handshake::Request::default()).await.unwrap_err().code(), Code::FailedPrecondition);
}

#[test]
async fn a_host_with_a_certificate_gets_health_and_reflection() {
    let folder = tempfile::tempdir().unwrap();
    let options = LaunchOptions {
        cookie: APPLICATION.cookie,
        protocol_versions: &[APPLICATION.protocol_version],
        mutual_tls: true,
        log: None,
    };
    let plugin = Plugin::launch(command(folder.path()).into_std(), options).await.unwrap();
    let health = HealthClient::new(plugin.channel()).check(HealthCheckRequest { service: "plugin".into() }).await;
    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);

    let message_request = Some(MessageRequest::ListServices(String::new()));
    let requests = futures::stream::iter([ServerReflectionRequest { message_request, ..Default::default() }]);
    let replies = ServerReflectionClient::new(plugin.channel()).server_reflection_info(requests).await;
    let reply = replies.unwrap().into_inner().message().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(listed)) = reply else { panic!("{reply:?}") };
    let lists = |name| listed.service.iter().any(|service| service.name == name);
    assert!(lists("terraform1.stacks.Stacks") && !lists("stackwire.v1.Runs"), "{listed:?}");
    plugin.close().await;
}

#[test]
async fn a_client_without_the_certificate_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = command(folder.path());
    command.env(CLIENT_CERTIFICATE_VARIABLE, Identity::generate().unwrap().certificate_pem());
    let mut server = Server::start(command).await;
    assert!(SetupClient::new(server.channel.clone()).handshake(handshake::Request::default()).await.is_err());
    assert_eq!(server.process.try_wait().unwrap(), None);
}

/// What Python's grpcio sends by default. No Rust client will, so the frames are written out.
#[test]
async fn a_socket_path_is_accepted_as_the_authority() {
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const RESET: u8 = 3;
    const SETTINGS: u8 = 4;
    let frame =
        |kind, flags, stream, body: &[u8]| [&[0, 0, body.len() as u8, kind, flags, 0, 0, 0, stream], body].concat();
    let field = |(name, value): (&str, &str)| {
        format!("\x40{}{name}{}{value}", name.len() as u8 as char, value.len() as u8 as char)
    };
    let fields = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", "/terraform1.setup.Setup/Handshake"),
        (":authority", "tmp%2Fstackwire%2Frpc"),
        ("content-type", "application/grpc"),
    ];
    let request = [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
        frame(SETTINGS, 0, 0, b""),
        frame(HEADERS, 4, 1, fields.map(field).concat().as_bytes()),
        frame(DATA, 1, 1, &[0; 5]),
    ];

    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(command(folder.path())).await;
    let (mut socket, mut head) = (UnixStream::connect(&server.socket).await.unwrap(), [SETTINGS; 9]);
    socket.write_all(&request.concat()).await.unwrap();
    while head[3] != DATA {
        socket.read_exact(&mut head).await.unwrap();
        socket.read_exact(&mut vec![0; head[2].into()]).await.unwrap();
        assert_ne!(head[3], RESET);
    }
}

#[test]
async fn shutting_down_removes_the_socket() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Server::start(command(folder.path())).await;
    let mut client = tonic::client::Grpc::new(server.channel.clone());
    client.ready().await.unwrap();
    client.unary(Request::new(Bytes::new()), SHUTDOWN_METHOD.parse().unwrap(), RawCodec).await.unwrap();
    assert!(server.process.wait().await.unwrap().success());
    assert!(!server.socket.parent().unwrap().exists());
}
