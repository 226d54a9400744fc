//! HashiCorp's go-plugin protocol: the handshake line and AutoMTLS, the client's [`Plugin`], and the [`server`].
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! The client makes an [`Identity`] and passes its certificate in [`CLIENT_CERTIFICATE_VARIABLE`]. The server makes
//! its own and prints it in a [`Handshake`]. Each end then accepts exactly the other's certificate.

mod channel;
mod child;
mod codec;
mod handshake;
mod launch;
mod output;
mod process;
pub mod server;
mod tls;

pub use channel::Channel;
pub use child::spawn_child;
pub use codec::RawCodec;
pub use handshake::{Address, Handshake, HandshakeError};
pub use launch::{LaunchError, LaunchOptions, Plugin};
pub use output::LogSink;
pub use tls::{Identity, TlsError};

/// Holds the client's certificate, as PEM, when it wants AutoMTLS.
pub const CLIENT_CERTIFICATE_VARIABLE: &str = "PLUGIN_CLIENT_CERT";
/// Holds the application protocol versions that the client speaks, separated by commas.
pub const PROTOCOL_VERSIONS_VARIABLE: &str = "PLUGIN_PROTOCOL_VERSIONS";
/// Names the folder in which the server should make its socket.
pub const SOCKET_FOLDER_VARIABLE: &str = "PLUGIN_UNIX_SOCKET_DIR";
/// The call that asks a server to exit. Its request and reply are empty.
pub const SHUTDOWN_METHOD: &str = "/plugin.GRPCController/Shutdown";
