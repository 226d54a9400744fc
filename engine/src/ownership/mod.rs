//! Ensures that each object has one owner, and is not deleted while another address holds it.
//!
//! A plan compares the objects that exist. An apply compares each object that it creates with those that it is to delete.

mod applying;
mod fingerprint;
mod index;
mod planning;

pub(crate) use applying::{CallInFlight, Deletions, Forgotten, forget_before_import};
pub(crate) use fingerprint::SettingsFingerprint;
pub use fingerprint::is_same_object;
pub(crate) use planning::{Owner, Role, check_owners, types_in_question};
