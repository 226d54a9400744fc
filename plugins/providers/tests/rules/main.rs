//! Bodies, the rules about objects and the built-in provider, through the crate's API.

mod body;
mod builtin;
mod fixture;
mod object;
mod properties;
