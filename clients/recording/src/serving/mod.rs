//! Takes the place of an rpcapi server: to record an agent's session with it, or to play one back.

mod proxy;
mod relay;
mod replay;

pub use self::proxy::Proxy;
pub use self::replay::routes as replay_routes;
