//! Runs commands on a host over SSH. The host needs only a POSIX shell.

mod connect;
mod login;
mod settings;

use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
pub(super) use settings::Settings;
pub use settings::validate_connection;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Output;
use super::lines::Lines;

/// How much of what a failed helper command printed goes into the error.
const MAX_ERROR_OUTPUT_BYTES: usize = 1024;

/// Makes `text` one word of a shell command, whatever it holds.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A connection that has logged in. Dropping it disconnects, which ends whatever still runs in a terminal.
pub(super) struct Session {
    host: connect::Connection,
    _bastion: Option<connect::Connection>,
    forwards_agent: bool,
}

impl Session {
    /// Runs one of our own commands with `input` to read. If it fails, the error says what it printed.
    pub async fn run_with_input(&self, command: &str, input: impl AsyncRead + Unpin) -> Result<(), String> {
        let (reader, writer) = self.host.channel_open_session().await.map_err(lost)?.split();
        writer.exec(true, command).await.map_err(lost)?;
        let mut printed = Vec::new();
        let keep = |bytes: &[u8]| printed.extend(bytes.iter().take(MAX_ERROR_OUTPUT_BYTES - printed.len()));
        let outcome = tokio::select! {
            outcome = wait(reader, keep) => outcome,
            Err(cause) = send(input, &writer) => Err(cause.to_string()),
        };
        outcome.map_err(|cause| match String::from_utf8_lossy(&printed).trim() {
            "" => cause,
            message => message.replace(char::is_control, " "),
        })
    }

    /// Runs a user's command as if they had typed it, which `sudo` may insist on.
    pub async fn run_in_terminal(&self, command: &str, output: Output<'_>) -> Result<(), String> {
        let (reader, writer) = self.host.channel_open_session().await.map_err(lost)?.split();
        if self.forwards_agent {
            writer.agent_forward(false).await.map_err(lost)?;
        }
        writer.request_pty(false, "xterm", 80, 40, 0, 0, &[(russh::Pty::ECHO, 0)]).await.map_err(lost)?;
        writer.exec(true, command).await.map_err(lost)?;
        writer.eof().await.map_err(lost)?;
        let mut lines = Lines::new(output);
        wait(reader, |bytes| lines.push(bytes)).await
    }
}

/// Fails only if `input` does: a command that stops reading says why when it ends.
async fn send(mut input: impl AsyncRead + Unpin, writer: &ChannelWriteHalf<Msg>) -> std::io::Result<()> {
    let mut buffer = vec![0; 128 * 1024];
    while let length @ 1.. = input.read(&mut buffer).await? {
        if writer.data(&buffer[..length]).await.is_err() {
            return Ok(());
        }
    }
    let _ = writer.eof().await;
    Ok(())
}

/// Passes on a command's output until it ends, and says how it ended.
async fn wait(mut reader: ChannelReadHalf, mut output: impl FnMut(&[u8])) -> Result<(), String> {
    let mut outcome = Err("the connection ended before the command did".to_owned());
    while let Some(message) = reader.wait().await {
        match message {
            ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } => output(&data),
            ChannelMsg::ExitStatus { exit_status: 0 } => outcome = Ok(()),
            ChannelMsg::ExitStatus { exit_status } => outcome = Err(format!("exit status {exit_status}")),
            ChannelMsg::ExitSignal { signal_name, .. } => outcome = Err(format!("signal {signal_name:?}")),
            ChannelMsg::Failure => return Err("the host refused to run a command".to_owned()),
            ChannelMsg::Close => break,
            _ => {}
        }
    }
    outcome
}

fn lost(cause: russh::Error) -> String {
    format!("the connection failed: {cause}")
}
