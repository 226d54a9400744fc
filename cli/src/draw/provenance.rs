//! What a run was made from, in a few words.

use stackwire_proto::v1::{Revision, Run};

pub fn revision(commit: &str, revision: &Revision) -> String {
    let remarks = [revision.branch.as_str(), if revision.dirty { "dirty" } else { "" }];
    let remarks: Vec<_> = remarks.into_iter().filter(|remark| !remark.is_empty()).collect();
    if remarks.is_empty() { commit.to_owned() } else { format!("{commit} ({})", remarks.join(", ")) }
}

pub fn state_versions(run: &Run) -> String {
    match (run.state_version_before, run.state_version_after) {
        (Some(before), Some(after)) => format!("{before} -> {after}"),
        (before, _) => before.map(|version| version.to_string()).unwrap_or_default(),
    }
}

pub fn labels(run: &Run) -> String {
    let mut labels: Vec<_> = run.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    labels.sort();
    labels.join(" ")
}
