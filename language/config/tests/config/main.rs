//! Loads small stacks from disk, and compares what comes out with snapshots.

mod fixture;
mod loading;
mod modules;
mod moves;
mod operations;
mod providers;
mod stacks;
