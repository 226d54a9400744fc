//! Works out the facts that a recording keeps of an agent's request.

use std::fmt;

use bytes::Bytes;
use prost::Message;
use stackwire_proto::terraform1::stacks::{apply_stack_changes, plan_stack_changes};

use crate::format::RequestFacts;
use crate::session::{APPLY, PLAN};

const HAND_OVER_PIECES: [&str; 2] = ["terraform1.stacks.Stacks/OpenState", "terraform1.stacks.Stacks/OpenPlan"];

impl RequestFacts {
    /// Nothing for a method whose requests have none.
    pub(super) fn for_method(method: &str) -> Option<Self> {
        if [PLAN, APPLY].contains(&method) || HAND_OVER_PIECES.contains(&method) { Some(Self::default()) } else { None }
    }

    #[allow(deprecated, reason = "agents may still send state and plans in these fields")]
    pub(super) fn add(&mut self, method: &str, message: &Bytes) {
        if method == PLAN {
            let request = plan_stack_changes::Request::decode(message.clone()).unwrap_or_default();
            self.mode = request.plan_mode().as_str_name().to_owned();
            self.pieces = request.previous_state.len();
            self.inputs = request.input_values.into_keys().collect();
        } else if method == APPLY {
            let request = apply_stack_changes::Request::decode(message.clone()).unwrap_or_default();
            self.pieces = request.planned_changes.len();
            self.inputs = request.input_values.into_keys().collect();
        } else {
            self.pieces += 1;
        }
    }
}

impl fmt::Display for RequestFacts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
