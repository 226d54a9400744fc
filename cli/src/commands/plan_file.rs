//! The file that `plan --out` writes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::files::Document;

/// The plans themselves hold sensitive values, and stay in the store.
#[derive(Serialize, Deserialize)]
pub struct PlanFile {
    pub stack: String,
    /// The run that holds the plan of each deployment.
    pub runs: BTreeMap<String, String>,
    /// The deployments in the order in which they were named, if they were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<String>,
}

impl Document for PlanFile {
    const FORMAT: &str = "stackwire-plan";
    const VERSION: u32 = 1;
    const WRITTEN_BY: &str = "stackwire plan --out";
}
