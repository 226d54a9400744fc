//! Providers that run as plugin processes and speak protocol 5 or 6.

mod cache;
mod client;
mod connection;
mod convert;
mod factory;
mod logs;
mod method;
mod observer;
mod schema;

pub use factory::{PluginFactory, PluginPackage};
pub use observer::{CallObserver, observe_calls};

/// The variable, and its value, by which a provider knows that an engine started it.
pub const COOKIE: (&str, &str) =
    ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2");

/// The messages of both protocols.
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/tfplugin.rs"));
}
