//! The one way to validate, plan and apply.

mod events;

pub use events::{Batch, Events, Receipt};
