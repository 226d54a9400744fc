//! The limits that hold for values in every form: in source files, in memory and on the wire.

/// The deepest nesting of expressions, values, JSON, YAML and MessagePack.
pub const MAX_DEPTH: usize = 1_000;
/// The most bytes of text in one value, source file or message.
pub const MAX_BYTES: usize = 64 << 20;
/// The stack that a thread needs to parse, evaluate and drop input at the nesting limit, in any build profile.
pub const STACK_SIZE: usize = 64 << 20;
/// The stack of the other threads, which only decode, draw and drop values at that limit.
pub const PLAIN_STACK_SIZE: usize = 16 << 20;
