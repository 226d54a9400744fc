//! The MessagePack form of values, which can also hold unknowns.
//!
//! An unknown is an extension value. Where the constraint is "any", a value is a pair: its type in JSON, then itself.

mod decode;
mod encode;

pub use decode::decode;
pub use encode::encode;

/// The extension that holds a map of refinements. Any other extension is a plain unknown.
const REFINED_UNKNOWN: i8 = 12;

/// The keys of that map.
mod refinement {
    pub const IS_NULL: i64 = 1;
    pub const PREFIX: i64 = 2;
    pub const MIN: i64 = 3;
    pub const MAX: i64 = 4;
    pub const MIN_LENGTH: i64 = 5;
    pub const MAX_LENGTH: i64 = 6;
}
