//! The Setup service.

use std::mem;

use stackwire_proto::terraform1::setup::setup_server::Setup;
use stackwire_proto::terraform1::setup::{ServerCapabilities, handshake, stop};
use tonic::{Request, Response, Status};

use super::{Reply, Server};

#[tonic::async_trait]
impl Setup for Server {
    async fn handshake(&self, request: Request<handshake::Request>) -> Reply<handshake::Response> {
        let request = request.into_inner();
        let extended_progress = request.capabilities.unwrap_or_default().extended_progress;
        self.client.set(request).map_err(|_| Status::failed_precondition("the handshake has already been made"))?;
        Ok(Response::new(handshake::Response { capabilities: Some(ServerCapabilities { extended_progress }) }))
    }

    async fn stop(&self, _: Request<stop::Request>) -> Reply<stop::Response> {
        mem::replace(&mut *self.stop.lock(), self.shutdown.child_token()).cancel();
        Ok(Response::new(stop::Response {}))
    }
}
