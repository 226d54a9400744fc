//! Takes a server's place: to record an agent's session with an rpcapi server, or to play a recording to an agent.

mod played_run;
mod proxy;
mod relay;
mod replay;
mod requests;
mod runs;
mod strict;

pub use self::proxy::Proxy;
pub use self::replay::RpcapiReplay;
pub use self::runs::RunsReplay;
pub use self::strict::Departure;
