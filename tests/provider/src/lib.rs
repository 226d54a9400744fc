//! The provider `example/lab`, over a simulated cloud with injectable faults, for tests.
//!
//! It has the types and the behaviour of the conformance kit's provider of that name (`tests/conformance/README.md`).
//! Use it in process through [`LabFactory`], which works with tokio's paused clock, or as a real plugin process:
//! call [`serve_if_launched`] first in the `main` of a `harness = false` test, and then [`install`].

mod changes;
mod cloud;
mod fault;
mod lab;
mod plugin;
mod schema;

pub use cloud::{Cloud, TOKEN_PREFIX, World};
pub use fault::{Effect, Fault, Operation};
pub use lab::LabFactory;
pub use plugin::{Installed, install, serve_if_launched};

/// The provider's source address.
pub const SOURCE: &str = "registry.terraform.io/example/lab";
pub const VERSION: &str = "1.0.0";

pub fn address() -> stackwire_addrs::ProviderAddr {
    SOURCE.parse().expect("the source address is valid")
}
