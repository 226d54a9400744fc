//! What a run's process and its parent send each other, over a socket that is the child's standard input.

use std::io;
use std::os::unix::net::UnixStream;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stackwire_execution::{Check, Checked, Machine};
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use super::ProviderCalls;
use crate::protocol::{Claim, Ending, Failure, Fault, Reply, Request};

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    Run(Box<Claim>),
    Check(Check),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Run(Ending),
    Check(Result<Checked, Failure>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToChild {
    /// The first.
    Task(Task, Machine),
    Reply(u64, Result<Reply, Fault>),
    /// These three are the tokens of [`crate::Stops`].
    Interrupt,
    Shutdown,
    GiveUp,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToParent {
    Call(u64, Request),
    /// The child no longer waits for the reply.
    Forget(u64),
    ProviderCalls(Vec<ProviderCalls>),
    /// The last.
    Answer(Answer),
}

pub(super) struct Receiver(FramedRead<OwnedReadHalf, LengthDelimitedCodec>);

impl Receiver {
    /// Safe to cancel. Gives nothing once the other end has gone, or has sent nonsense.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        rmp_serde::from_slice(&self.0.next().await?.ok()?).ok()
    }
}

/// The task ends once it has written all that was sent, and every sender is dropped.
pub(super) fn open<T: Serialize + Send + 'static>(
    socket: UnixStream,
) -> io::Result<(UnboundedSender<T>, Receiver, JoinHandle<()>)> {
    socket.set_nonblocking(true)?;
    let (input, output) = tokio::net::UnixStream::from_std(socket)?.into_split();
    let codec = || LengthDelimitedCodec::builder().length_field_type::<u64>().max_frame_length(usize::MAX).new_codec();
    let (sender, mut queue) = unbounded_channel();
    let mut frames = FramedWrite::new(output, codec());
    let writer = tokio::spawn(async move {
        while let Some(Ok(frame)) = queue.recv().await.map(|message| rmp_serde::to_vec(&message))
            && frames.send(Bytes::from(frame)).await.is_ok()
        {}
    });
    Ok((sender, Receiver(FramedRead::new(input, codec())), writer))
}
