//! What needs a real `sshd` is in `.ci/checks/provisioners`.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{self, Auth, Msg, Response};
use russh::{Channel, ChannelId};
use stackwire_hcl::codec::json::decode_implied;
use stackwire_hcl::types::Type;
use tokio::net::TcpListener;

use super::*;

fn value(json: &str) -> Value {
    decode_implied(json.as_bytes()).unwrap()
}

/// Runs a provisioner in an empty folder. A line that says `stop` stops it.
async fn provision(type_name: &str, config: &str, connection: Option<&str>) -> (Result<(), String>, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let stop = CancellationToken::new();
    let seen = Mutex::new(Vec::new());
    std::fs::create_dir(folder.path().join("inner")).unwrap();
    let output = |line: &str| {
        seen.lock().push(line.to_owned());
        if line == "stop" {
            stop.cancel();
        }
    };
    fn sendable<T: Send>(future: T) -> T {
        future
    }
    let config = value(config);
    let connection = connection.map(value);
    let outcome = sendable(run(type_name, &config, connection.as_ref(), folder.path(), &stop, &output)).await;
    (outcome, seen.into_inner())
}

#[tokio::test]
async fn a_local_command_gets_its_arguments_and_streams_both_outputs_in_order() {
    let config = r#"{"command": "echo $A; basename $PWD >&2; printf end", "quiet": true, "working_dir": "inner",
        "environment": {"A": "$(it)", "B": null}, "interpreter": ["sh", "-ec"]}"#;
    let (outcome, lines) = provision("local-exec", config, None).await;
    assert_eq!(outcome, Ok(()));
    assert_eq!(lines, ["Executing: (hidden by `quiet`)", "$(it)", "inner", "end"]);
}

#[tokio::test]
async fn a_failure_gives_the_status_and_not_the_command() {
    let (outcome, lines) = provision("local-exec", r#"{"command": "echo secret; exit 3"}"#, None).await;
    assert_eq!(outcome.unwrap_err(), "the command failed with exit status: 3");
    assert_eq!(lines, [r#"Executing: ["/bin/sh", "-c", "echo secret; exit 3"]"#, "secret"]);
}

#[tokio::test]
async fn a_stop_reaches_the_commands_descendants() {
    let config = r#"{"command": "(trap 'echo cleaned; exit' TERM; echo stop; while :; do sleep 0.1; done) & wait"}"#;
    let (outcome, lines) = provision("local-exec", config, None).await;
    assert_eq!(outcome.unwrap_err(), STOPPED);
    assert_eq!(lines.last().unwrap(), "cleaned");
}

#[tokio::test]
async fn mistakes_are_reported_before_any_connection() {
    let inline = r#"{"inline": ["true"]}"#;
    for (type_name, config, connection, expected) in [
        ("remote-exec", inline, None, "needs a `connection` block"),
        ("remote-exec", inline, Some(r#"{"host": ""}"#), "`host` is missing"),
        ("remote-exec", inline, Some(r#"{"host": "127.0.0.1", "type": "winrm"}"#), "WinRM"),
        ("remote-exec", inline, Some(r#"{"host": "127.0.0.1", "proxy_host": "127.0.0.1"}"#), "`proxy_host`"),
        ("remote-exec", inline, Some(r#"{"host": "127.0.0.1", "port": 65536}"#), "`port`"),
        ("remote-exec", inline, Some(r#"{"host": "127.0.0.1", "timeout": "soon"}"#), "`timeout`"),
        ("remote-exec", inline, Some(r#"{"host": "127.0.0.1", "private_key": "id_rsa"}"#), "`private_key`"),
        ("remote-exec", inline, Some(r#"{"host": "127.0.0.1", "host_key": "x"}"#), "`host_key`"),
        ("remote-exec", r#"{"script": "absent.sh"}"#, Some(r#"{"host": "127.0.0.1"}"#), "absent.sh"),
        ("remote-exec", r#"{"script": "a", "inline": []}"#, None, "exactly one"),
        ("file", r#"{"source": "absent", "destination": "d"}"#, Some(r#"{"host": "127.0.0.1"}"#), "absent"),
        ("file", r#"{"destination": "d"}"#, None, "exactly one"),
        ("local-exec", r#"{"command": ""}"#, None, "`command`"),
        ("local-exec", r#"{"command": "true", "working_dir": "absent"}"#, None, "absent"),
        ("chef", "{}", None, "no `chef` provisioner"),
    ] {
        let (outcome, lines) = provision(type_name, config, connection).await;
        let problem = outcome.unwrap_err();
        assert!(problem.contains(expected) && lines.is_empty(), "{problem}");
    }
}

#[test]
fn unknown_arguments_are_valid_so_far() {
    let unknown = |schema: Arc<stackwire_providers::schema::Block>| {
        Value::object_of(schema.implied_type(), |_, ty: &Type| Value::unknown(ty.clone()))
    };
    for type_name in ["local-exec", "remote-exec", "file"] {
        assert_eq!(validate(type_name, &unknown(schema(type_name).unwrap())), Ok(()));
    }
    assert_eq!(validate_connection(&unknown(connection_schema())), Ok(()));
}

/// Lets `direct` in by password and `asked` by answering a prompt, and pretends to run any command.
struct PasswordHost;

impl server::Handler for PasswordHost {
    type Error = russh::Error;

    async fn auth_password(&mut self, user: &str, password: &str) -> Result<Auth, russh::Error> {
        Ok(if (user, password) == ("direct", "sesame") { Auth::Accept } else { Auth::reject() })
    }

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        user: &str,
        _: &str,
        response: Option<Response<'a>>,
    ) -> Result<Auth, russh::Error> {
        let prompts = vec![("Password:".into(), false)].into();
        Ok(match response.and_then(|mut answers| answers.next()) {
            None => Auth::Partial { name: "".into(), instructions: "".into(), prompts },
            Some(answer) if user == "asked" && answer == "sesame" => Auth::Accept,
            Some(_) => Auth::reject(),
        })
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: server::ChannelOpenHandle,
        _: &mut server::Session,
    ) -> Result<(), russh::Error> {
        reply.accept().await;
        Ok(())
    }

    async fn channel_eof(&mut self, channel: ChannelId, session: &mut server::Session) -> Result<(), russh::Error> {
        session.exit_status_request(channel, 0)?;
        session.close(channel)
    }
}

#[tokio::test]
async fn a_password_logs_in_once_the_host_is_up() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let keys = vec![Ed25519Keypair::from_seed(&[7; 32]).into()];
    let config = Arc::new(server::Config { keys, auth_rejection_time: Duration::ZERO, ..Default::default() });
    tokio::spawn(async move {
        drop(listener.accept().await);
        while let Ok((stream, _)) = listener.accept().await {
            let _ = server::run_stream(config.clone(), stream, PasswordHost).await;
        }
    });
    for (user, attempts) in [("direct", 2), ("asked", 1)] {
        let connection = format!(
            r#"{{"host": "127.0.0.1", "port": {port}, "user": "{user}", "password": "sesame", "agent": false}}"#
        );
        let (outcome, lines) = provision("file", r#"{"content": "x", "destination": "d"}"#, Some(&connection)).await;
        assert_eq!((outcome, lines.len()), (Ok(()), attempts + 1), "{lines:?}");
    }
}
