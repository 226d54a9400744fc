//! The servers of one store, as a worker on another machine calls them.
//!
//! Invariant: any of them can answer any request, so one that fails is simply made again at the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use serde::Serialize;
use stackwire_client::{self as client, RemoteOptions, Transport};
use stackwire_model::Lease;
use stackwire_proto::refusal::Refusal;
use stackwire_proto::workers::Piece;
use stackwire_proto::workers::workers_client::WorkersClient;
use tokio::sync::{Notify, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status, Streaming};

use crate::protocol::{Fault, Identity, PoolRequest, Reply, Request, VERSION, VERSION_HEADER};
use crate::{Coordinator, pieces};

pub struct Servers {
    identity: Identity,
    all: Vec<Server>,
    /// The one that calls go to, modulo their number.
    current: AtomicUsize,
}

struct Server {
    url: String,
    stub: WorkersClient<Transport>,
    /// Ends its calls in flight.
    is_stalled: Notify,
}

/// A call that has had its reply, and is still open.
pub(super) struct OpenCall {
    outgoing: mpsc::UnboundedSender<Piece>,
    incoming: Streaming<Piece>,
}

impl OpenCall {
    /// Resolves once the server has ended it.
    pub async fn ended(&mut self) {
        while let Ok(Some(_)) = self.incoming.message().await {
            // A proxy has to see traffic in both directions.
            _ = self.outgoing.send(Piece::default());
        }
    }

    pub async fn finish(mut self, message: &impl Serialize) {
        pieces::split(message).into_iter().flatten().for_each(|piece| _ = self.outgoing.send(piece));
        self.ended().await;
    }
}

impl Servers {
    /// It connects when a call needs that. There must be at least one.
    pub fn new(identity: Identity, servers: &[RemoteOptions]) -> Result<Self, client::Error> {
        let server = |options: &RemoteOptions| {
            let stub = WorkersClient::new(client::transport(options)?);
            Ok(Server { url: options.url.clone(), stub, is_stalled: Notify::new() })
        };
        let all = servers.iter().map(server).collect::<Result<_, client::Error>>()?;
        Ok(Self { identity, all, current: AtomicUsize::new(0) })
    }

    pub(super) fn current(&self) -> usize {
        self.current.load(Ordering::Relaxed)
    }

    fn server(&self, index: usize) -> &Server {
        &self.all[index % self.all.len()]
    }

    pub(super) fn url(&self, index: usize) -> &str {
        &self.server(index).url
    }

    /// Gives up on a server that neither answers nor closes its connection.
    pub(super) fn give_up_on(&self, index: usize) {
        self.move_on_from(index);
        self.server(index).is_stalled.notify_waiters();
    }

    fn move_on_from(&self, index: usize) {
        _ = self.current.compare_exchange(index, index + 1, Ordering::Relaxed, Ordering::Relaxed);
    }

    pub async fn ask<T: TryFrom<Reply, Error = Fault>>(&self, request: PoolRequest) -> Result<T, Fault> {
        self.call(request).await?.try_into()
    }

    async fn call(&self, request: PoolRequest) -> Result<Reply, Fault> {
        let index = self.current();
        let answer = self.open(index, request).await;
        if let Err(Fault::Unavailable(_)) = answer {
            self.move_on_from(index);
        }
        let (reply, OpenCall { outgoing, mut incoming }) = answer?;
        // Dropping a call before its end would reset it, and servers close a connection that has many resets.
        drop(outgoing);
        _ = incoming.message().await;
        Ok(reply)
    }

    pub(super) async fn open(&self, index: usize, request: PoolRequest) -> Result<(Reply, OpenCall), Fault> {
        let server = self.server(index);
        let exchange = async {
            let (outgoing, queue) = mpsc::unbounded_channel();
            pieces::split(&(&self.identity, request))?.into_iter().for_each(|piece| _ = outgoing.send(piece));
            let mut call = tonic::Request::new(UnboundedReceiverStream::new(queue));
            call.metadata_mut().insert(VERSION_HEADER, MetadataValue::from_static(VERSION));
            let mut incoming = server.stub.clone().call(call).await?.into_inner();
            let reply: Result<Reply, Fault> = pieces::join(&mut incoming, usize::MAX).await?;
            Ok((reply, OpenCall { outgoing, incoming }))
        };
        tokio::select! {
            exchanged = exchange => {
                let (reply, call) = exchanged.map_err(fault_of)?;
                Ok((reply?, call))
            }
            () = server.is_stalled.notified() => Err(Fault::Unavailable(format!("{} does not answer", server.url))),
        }
    }

    /// What serves the run of one claim.
    pub fn coordinator(self: &Arc<Self>, lease: Lease) -> Arc<dyn Coordinator> {
        Arc::new(Remote { servers: self.clone(), lease })
    }
}

/// What a proxy says while its server restarts can look like any refusal, so only the server's own words count.
fn fault_of(status: Status) -> Fault {
    let (is_refusal, code) = (Refusal::is_in(&status), status.code());
    let message = client::Error::from(status).to_string();
    match code {
        Code::Unauthenticated | Code::PermissionDenied | Code::FailedPrecondition if is_refusal => {
            Fault::Denied(message)
        }
        Code::OutOfRange | Code::InvalidArgument if is_refusal => Fault::Refused(message),
        _ => Fault::Unavailable(message),
    }
}

struct Remote {
    servers: Arc<Servers>,
    lease: Lease,
}

#[async_trait]
impl Coordinator for Remote {
    async fn call(&self, request: Request) -> Result<Reply, Fault> {
        let reply = self.servers.call(PoolRequest::Run(self.lease.clone(), request)).await;
        reply.map_err(|fault| if let Fault::Denied(_) = fault { Fault::Fenced } else { fault })
    }
}
