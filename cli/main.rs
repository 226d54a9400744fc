//! The `stackwire` command.

fn main() {}
