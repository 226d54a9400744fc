//! The call of workers on other machines.
//!
//! Invariant: only a pool's token opens it, for that pool, and no message is read before that is checked.

use futures::StreamExt;
use stackwire_proto::refusal::status;
use stackwire_proto::workers::Piece;
use stackwire_proto::workers::workers_server::{Workers, WorkersServer};
use stackwire_runs::{Answered, Service};
use stackwire_worker::pieces::{self, MAX_REQUEST_BYTES};
use stackwire_worker::protocol::{Fault, Identity, PoolRequest, Reply, VERSION, VERSION_HEADER};
use tonic::{Code, Request, Response, Status, Streaming};

use crate::routes::KEEPALIVE;
use crate::tokens::bearer;
use crate::{Answer, Parts, status_of};

pub(crate) struct WorkerCalls(Service);

pub(crate) fn service(service: Service) -> WorkersServer<WorkerCalls> {
    WorkersServer::new(WorkerCalls(service))
}

impl WorkerCalls {
    /// Gives the caller's pool.
    async fn authenticate(&self, headers: &http::HeaderMap) -> Result<String, Status> {
        let token = bearer(headers).map_err(|problem| status(Code::Unauthenticated, problem))?;
        // A store that fails says nothing of the token.
        let pool =
            self.0.pool_of_token(token).await.map_err(|error| status(Code::Unavailable, status_of(error).message()))?;
        let unknown = "this is no token of a pool, or it was revoked; `stackwire workers token POOL` makes one";
        let pool = pool.ok_or_else(|| status(Code::Unauthenticated, unknown))?;
        if headers.get(VERSION_HEADER).is_none_or(|version| version != VERSION) {
            return Err(status(Code::FailedPrecondition, "a worker has to be of the same release as its server"));
        }
        Ok(pool)
    }
}

#[tonic::async_trait]
impl Workers for WorkerCalls {
    type CallStream = Parts<Piece>;

    async fn call(&self, request: Request<Streaming<Piece>>) -> Answer<Parts<Piece>> {
        let (metadata, _, mut incoming) = request.into_parts();
        let pool = self.authenticate(&metadata.into_headers()).await?;
        let (identity, request): (Identity, PoolRequest) = pieces::join(&mut incoming, MAX_REQUEST_BYTES).await?;
        if identity.pool != pool {
            return Err(status(Code::PermissionDenied, format!("the token is for pool `{pool}`, and for no other")));
        }
        let (reply, awaits): (Result<Reply, Fault>, _) = match self.0.answer_worker(identity, request).await {
            Ok(Answered { reply, awaits }) => (Ok(reply), awaits),
            Err(error) => (Err(error.into()), None),
        };
        let reply = pieces::split(&reply)?;
        let outgoing = async_stream::stream! {
            for piece in reply {
                yield Ok(piece);
            }
            let Some(mut caller) = awaits else { return };
            let mut result = std::pin::pin!(pieces::join(&mut incoming, MAX_REQUEST_BYTES));
            let result = loop {
                tokio::select! {
                    result = &mut result => break result,
                    () = caller.closed() => return,
                    () = tokio::time::sleep(KEEPALIVE) => {}
                }
                yield Ok(Piece::default());
            };
            if let Ok(result) = result {
                _ = caller.send(result);
            }
        };
        Ok(Response::new(outgoing.boxed()))
    }
}
