//! Takes the place of an rpcapi server: to record an agent's session with it, or to play one back.

mod proxy;
mod relay;
mod stand_in;

pub use self::proxy::Proxy;
pub use self::stand_in::routes as replay_routes;
