//! Lets a call in, before its message is read, and ends it once its caller's token has lapsed.
//!
//! The service decides what a caller may do where. This only keeps out one that could do it nowhere.
//!
//! Invariant: a request that carries no caller is refused, so a new transport is closed until it sets one.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http_body::Frame;
use http_body_util::{BodyExt, Limited, StreamBody};
use stackwire_proto::refusal::status;
use stackwire_proto::v1::Permission;
use stackwire_runs::{Caller, Place};
use tonic::{Code, Status};

use crate::Tokens;

/// Decoding can take a hundred times a message's size, so only those who send files may send more.
const MAX_BYTES_WITHOUT_FILES: usize = 1 << 20;

/// Whatever authenticates a request puts this among its extensions.
#[derive(Clone)]
pub(crate) struct Admitted {
    pub(crate) caller: Arc<Caller>,
    pub(crate) method: Arc<str>,
}

impl Admitted {
    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Result<&Self, Status> {
        request.extensions().get().ok_or_else(|| status(Code::Unauthenticated, "this call needs a token"))
    }
}

pub(crate) fn method_of<B>(request: &http::Request<B>) -> Arc<str> {
    request.uri().path().rsplit('/').next().unwrap_or_default().into()
}

fn least_permission(method: &str, caller: &Caller) -> Permission {
    match method {
        "GetServer"
        | "GetRun"
        | "WaitRun"
        | "GetPlan"
        | "ListRuns"
        | "WatchRun"
        | "WatchRuns"
        | "ReadOmitted"
        | "ListStacks"
        | "GetOutputs"
        | "GetPublishedOutputs"
        | "ReadState"
        | "ListStateVersions"
        | "ListWorkers"
        | "RevokeToken"
        | "ServerReflectionInfo" => Permission::Read,
        "Validate" | "StartRuns" => Permission::Plan,
        "CancelRun" if caller.may(Permission::Plan, Place::Anywhere) => Permission::Plan,
        "ApproveRun" | "RejectRun" | "CancelRun" => Permission::Approve,
        "Evaluate" | "ExportState" => Permission::ReadSecrets,
        "RebindStack" | "RenameDeployment" | "DeleteDeployment" | "ImportState" | "EditState" => Permission::EditState,
        _ => Permission::Administer,
    }
}

pub(crate) async fn admit(State(tokens): State<Arc<Tokens>>, mut request: Request, next: Next) -> Response {
    let (method, headers) = (method_of(&request), request.headers());
    let admitted = async {
        let session = tokens.authenticate(headers, &method).await?;
        tokens.require(&session.caller, &method, least_permission(&method, &session.caller), Place::Anywhere).await?;
        Ok::<_, Status>(session)
    };
    let session = match admitted.await {
        Ok(session) => session,
        Err(refusal) => return refusal.into_http(),
    };
    let caller = session.caller.clone();
    if !caller.may(Permission::Plan, Place::Anywhere) {
        request = request.map(|body| Body::new(Limited::new(body, MAX_BYTES_WITHOUT_FILES)));
    }
    request.extensions_mut().insert(Admitted { caller: caller.clone(), method });
    if !caller.is_verified() {
        return next.run(request).await;
    }
    let mut lapsed = Box::pin(session.lapsed());
    let (head, mut body) = tokio::select! {
        response = next.run(request) => response.into_parts(),
        why = &mut lapsed => return why.into_http(),
    };
    // A refusal is all in the head, which has to end the stream.
    if head.headers.contains_key(Status::GRPC_STATUS) {
        return Response::from_parts(head, body);
    }
    let frames = async_stream::stream! {
        loop {
            tokio::select! {
                biased;
                why = &mut lapsed => break yield Ok(trailers(why)),
                frame = body.frame() => match frame {
                    Some(frame) => yield frame,
                    None => break,
                },
            }
        }
    };
    Response::from_parts(head, Body::new(StreamBody::new(frames)))
}

pub(crate) fn trailers(status: Status) -> Frame<bytes::Bytes> {
    Frame::trailers(status.into_http::<()>().into_parts().0.headers)
}
