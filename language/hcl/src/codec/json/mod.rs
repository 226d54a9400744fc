//! The JSON form of values and of types. It cannot hold unknowns or infinities.
//!
//! Where the constraint is "any", a value is written as `{"value": …, "type": …}`.

mod decode;
mod encode;
mod reader;
mod types;

pub(crate) use decode::decode_implied_leniently;
pub use decode::{decode, decode_implied, implied_type};
pub use encode::encode;
pub use types::{decode_type, encode_type};
