//! The services of `terraform rpcapi`.

mod delivery;
pub mod plugin;
