//! Works out what a deployment publishes once its state is replaced by an import.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stackwire_config::deployment::Deployments;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::functions::StopCheck;
use stackwire_hcl::source::SourceFile;
use stackwire_model::{DeploymentKey, PublishWrite, Use};
use stackwire_proto::serde_protobuf;
use stackwire_proto::v1::state_change::Action;
use stackwire_proto::v1::{File, OutputUser, StateChange};
use stackwire_rpcapi::state::StoredOutputs;
use stackwire_workspace::no_files;

use super::{Publisher, Upstream, sources_of, to_publish, users};
use crate::{Error, StackRecords};

#[derive(Serialize, Deserialize)]
pub struct Restored {
    pub publish: PublishWrite,
    /// The upstream values that the restored objects may hold.
    pub uses: Vec<Use>,
    /// The changes to published values, for a person.
    #[serde(with = "serde_protobuf::each")]
    pub changes: Vec<StateChange>,
}

/// Files with errors count as not given, since they must not block a repair.
pub async fn restored(
    records: &dyn StackRecords,
    deployment: &DeploymentKey,
    files: &[File],
    (before, after): (&StoredOutputs, &StoredOutputs),
    stop: StopCheck,
) -> Result<Restored, Error> {
    let mut diagnostics = Diagnostics::new();
    let read = |file: &File| diagnostics.report(SourceFile::from_bytes(&file.path, file.content.to_vec()));
    let sources: Vec<_> = files.iter().filter_map(read).collect();
    // The stack's other files are not here, so a block that reads one has no value.
    let mut decoded = Deployments::decode(no_files(), &sources, &mut diagnostics);
    decoded.stop = stop;
    let files = if diagnostics.has_errors() { Deployments::default() } else { decoded };
    let has_files = !sources.is_empty() && !diagnostics.has_errors();
    let upstream = Upstream::read(records, &files, &deployment.name).await?;
    let declared = after.values.keys().cloned().collect();
    let publisher =
        Publisher { records, deployment, files: &files, declared, upstream: &upstream, may_withdraw_used_values: true };

    let published = publisher.published().await?;
    let held = after.published_by(&deployment.to_string());
    let mut write = PublishWrite { expected_version: Some(published.version), ..PublishWrite::default() };
    let own = published.values.iter().filter(|(name, value)| publisher.is_source_of(name, value));
    let mut names: BTreeSet<&str> = own.map(|(name, _)| name.as_str()).collect();
    let mut unpublished: Vec<_> = held.iter().flat_map(|held| held.keys()).collect();
    if before.values.is_empty() && !after.values.is_empty() {
        let blocks = files.publications().iter().filter(|(_, block)| block.is_published_by(&deployment.name));
        // A record is complete, but for the values that do not read this state alone.
        unpublished.extend(blocks.filter(|(_, block)| held.is_none() || block.reads.len() != 1).map(|(name, _)| name));
    }
    names.extend(unpublished.into_iter().map(|name| &**name).filter(|name| !published.values.contains_key(*name)));

    for name in names {
        let now = published.values.get(name);
        let is_left_out = held.is_some() && now.is_some_and(|now| now.sources.len() == 1);
        let block = files.publications().get(name).filter(|block| block.is_published_by(&deployment.name));
        let reads = block.and_then(|block| block.reads.get(&*deployment.name));
        let lacks_an_output = reads.is_some_and(|reads| reads.names().any(|output| !after.values.contains_key(output)));
        let restored = if let Some(value) = held.as_ref().and_then(|held| held.get(name)) {
            Some(to_publish(value, [deployment.name.clone()].into())?)
        } else if is_left_out || lacks_an_output || after.values.is_empty() {
            None
        } else if let Some(block) = block {
            let value = publisher.evaluate(block, &after.values, &mut Diagnostics::new()).await?;
            if !value.is_wholly_known() {
                continue;
            }
            Some(to_publish(&value, sources_of(block))?)
        } else if has_files && before.values != after.values {
            // It was made from outputs that are being replaced, and no block says how to make it again.
            None
        } else {
            continue;
        };
        if restored.as_ref().map(|it| &it.value) != now.map(|it| &it.value) {
            write.changes.insert(name.to_owned(), restored);
        }
    }

    let users = users(records, &deployment.stack, &published).await?;
    let describe = |(name, value): (&String, &Option<_>)| {
        let action = match (published.values.contains_key(name), value) {
            (_, None) => Action::Remove,
            (false, _) => Action::Add,
            (true, _) => Action::Replace,
        };
        let users = users.get(name).map(|users| format!(" (used by {})", OutputUser::list(users))).unwrap_or_default();
        StateChange {
            action: action.into(),
            subject: format!("publish_output.{name}{users}"),
            destination: String::new(),
        }
    };
    let changes = write.changes.iter().map(describe).collect();
    Ok(Restored { publish: write, uses: upstream.uses(), changes })
}
