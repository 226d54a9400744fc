//! Plans the changes to what a deployment publishes, and works them out again when its outputs are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use stackwire_engine::Values;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::value::Value;
use stackwire_model::{PublishWrite, Published, PublishedValue};
use stackwire_proto::terraform1::stacks::{ChangeType, DynamicValueChange, PlanMode};
use stackwire_proto::v1::{OutputUser, StoredChange, stored_change};
use stackwire_rpcapi::encoding::values::Encoded;
use stackwire_rpcapi::state::{StoredOutputs, pack_value, unpack_value};

use super::{Publisher, digest, sources_of, to_publish, users};
use crate::Error;

/// The stack's outputs as a plan leaves them.
#[derive(Default)]
pub(crate) struct PlannedOutputs {
    pub(crate) values: Values,
    /// Those that it changes or deletes.
    pub(crate) changed: BTreeSet<Arc<str>>,
}

#[derive(Default)]
pub(crate) struct PublishPlan {
    pub(super) changes: BTreeMap<String, Change>,
    /// Values that stay as they are, but that other deployments are now the sources of.
    pub(super) new_sources: BTreeMap<String, PublishedValue>,
}

pub(super) struct Change {
    pub(super) before: Option<Value>,
    /// Absent for a withdrawal.
    pub(super) after: Option<Value>,
    pub(super) users: Vec<OutputUser>,
    /// Equal for two plans that would publish the same.
    pub(super) digest: Bytes,
}

impl Change {
    /// Whether the plan did not name one of these.
    fn has_new_user(&self, users: &[OutputUser]) -> bool {
        let is_named = |user: &OutputUser| {
            self.users.iter().any(|named| named.stack == user.stack && named.deployment == user.deployment)
        };
        !users.iter().all(is_named)
    }
}

impl Publisher<'_> {
    pub(crate) async fn plan(
        &self,
        mode: PlanMode,
        outputs: &PlannedOutputs,
        diagnostics: &mut Diagnostics,
    ) -> Result<PublishPlan, Error> {
        let published = self.own_published(Vec::new()).await?;
        let blocks = self.files.publications();
        let own = &*self.deployment.name;
        let mut plan = PublishPlan::default();
        let mut planned = BTreeMap::new();
        for (name, value) in &published.values {
            let is_withdrawn = match mode {
                PlanMode::Destroy => self.is_source_of(name, value),
                PlanMode::Normal => {
                    !blocks.contains_key(&**name) && (value.sources.is_empty() || value.sources.contains(own))
                }
                PlanMode::RefreshOnly => false,
            };
            if is_withdrawn {
                planned.insert(name.clone(), None);
            }
        }
        for (name, block) in blocks.iter().filter(|(_, block)| mode != PlanMode::Destroy && block.is_published_by(own))
        {
            let reads_a_change =
                block.reads.get(own).is_some_and(|reads| outputs.changed.iter().any(|it| reads.contains(it)));
            if mode == PlanMode::RefreshOnly && !reads_a_change {
                continue;
            }
            let value = self.evaluate(block, &outputs.values, diagnostics).await?;
            let before = published.values.get(&**name);
            let is_known = value.is_wholly_known();
            let is_same = is_known && before.map(|before| &before.value) == Some(&pack_value(&value)?);
            let reads_several = block.reads.len() > 1;
            // The other deployments may store new outputs before this one does.
            if reads_several && (reads_a_change || (is_known && !is_same)) {
                planned.insert(name.to_string(), Some(Value::DYNAMIC));
            } else if !reads_several && !is_same {
                planned.insert(name.to_string(), Some(value));
            } else if is_same && before.is_some_and(|before| before.sources != sources_of(block)) {
                plan.new_sources.insert(name.to_string(), to_publish(&value, sources_of(block))?);
            }
        }
        let mut users = if planned.is_empty() {
            BTreeMap::new()
        } else {
            users(self.records, &self.deployment.stack, &published).await?
        };
        for (name, after) in planned {
            let before = published.values.get(&name).map(|before| unpack_value(&before.value)).transpose()?;
            let source = blocks.get(&*name).map(|block| self.files.source_of(block)).unwrap_or_default();
            let packed = after.as_ref().map(pack_value).transpose()?.unwrap_or_default();
            let digest = digest(&[source.as_bytes(), &packed].concat());
            let users = users.remove(&name).unwrap_or_default();
            plan.changes.insert(name, Change { before, after, users, digest });
        }
        Ok(plan)
    }

    /// Says what other runs have done since `plan` was made that the approval of it did not cover.
    pub(crate) async fn find_conflict(
        &self,
        plan: &PublishPlan,
        mode: PlanMode,
        outputs: &PlannedOutputs,
    ) -> Result<Option<String>, Error> {
        if plan.changes.is_empty() {
            return Ok(None);
        }
        for (name, now) in self.plan(mode, outputs, &mut Diagnostics::new()).await?.changes {
            let Some(planned) = plan.changes.get(&name) else { continue };
            if planned.after.is_none() && planned.has_new_user(&now.users) && !self.may_withdraw_used_values {
                return Ok(Some(format!("another deployment started to use `{name}`")));
            }
            let reads_no_deployment = self.files.publications().get(&*name).is_some_and(|it| it.reads.is_empty());
            if reads_no_deployment && now.before != planned.before {
                return Ok(Some(format!("another run has published `{name}`")));
            }
        }
        Ok(None)
    }

    /// What to store with a round's outputs. Nothing is withdrawn unless the round `has_succeeded`.
    pub(crate) async fn conclude(
        &self,
        plan: &PublishPlan,
        outputs: &mut StoredOutputs,
        has_succeeded: bool,
        diagnostics: &mut Diagnostics,
    ) -> Result<PublishWrite, Error> {
        let published = self.own_published(plan.changes.keys().cloned().collect()).await?;
        let mut write = PublishWrite::default();
        let mut fresh = outputs.values.clone();
        fresh.extend(outputs.stale.iter().map(|name| (name.clone(), Value::DYNAMIC)));
        for (name, change) in &plan.changes {
            let (Some(planned), Some(block)) = (&change.after, self.files.publications().get(&**name)) else {
                if has_succeeded && self.may_withdraw(name, change, &published, diagnostics).await? {
                    write.changes.insert(name.clone(), None);
                }
                continue;
            };
            if block.reads.len() > 1 {
                write.expected_version = Some(published.version);
            }
            let value = self.evaluate(block, &fresh, diagnostics).await?;
            if value.is_wholly_known() {
                let value = if planned.is_wholly_known() { planned } else { &value };
                write.changes.insert(name.clone(), Some(to_publish(value, sources_of(block))?));
            }
        }
        for (name, value) in &plan.new_sources {
            if published.values.get(name).is_some_and(|now| now.value == value.value) {
                write.expected_version = Some(published.version);
                write.changes.insert(name.clone(), Some(value.clone()));
            }
        }
        self.record(&published, &write, outputs)?;
        Ok(write)
    }

    /// A deployment can start to use a value while the apply that withdraws it is running.
    async fn may_withdraw(
        &self,
        name: &str,
        change: &Change,
        published: &Published,
        diagnostics: &mut Diagnostics,
    ) -> Result<bool, Error> {
        let users = users(self.records, &self.deployment.stack, published).await?.remove(name);
        if !change.has_new_user(&users.unwrap_or_default()) || self.may_withdraw_used_values {
            return Ok(true);
        }
        let detail = format!(
            "Another deployment started to use `{name}` during this apply, so it stays published. Run this command again \
             to see the withdrawal with its users."
        );
        diagnostics.push(Diagnostic::error("Published output is in use", detail));
        Ok(false)
    }
}

impl PublishPlan {
    pub(crate) fn events(&self) -> Result<Vec<StoredChange>, Error> {
        let describe = |value: &Option<Value>| {
            let encoded = Encoded::dynamic(value.as_ref().unwrap_or(&Value::NULL));
            encoded.map(|it| Some(it.described())).map_err(Error::Encoding)
        };
        let event = |(name, Change { before, after, users, .. }): (&String, &Change)| {
            let change = match (before, after) {
                (None, _) => ChangeType::Create,
                (_, None) => ChangeType::Delete,
                _ => ChangeType::Update,
            };
            Ok(StoredChange {
                kind: stored_change::Kind::PublishedOutput.into(),
                name: name.clone(),
                change: change.into(),
                values: Some(DynamicValueChange { old: describe(before)?, new: describe(after)? }),
                users: users.clone(),
            })
        };
        self.changes.iter().map(event).collect()
    }

    /// The values that it withdraws although they have users.
    pub(crate) fn withdrawals_in_use(&self) -> impl Iterator<Item = (&String, &[OutputUser])> {
        let in_use = self.changes.iter().filter(|(_, change)| change.after.is_none() && !change.users.is_empty());
        in_use.map(|(name, change)| (name, &change.users[..]))
    }

    pub(crate) fn digests(&self) -> BTreeMap<String, Bytes> {
        self.changes.iter().map(|(name, change)| (name.clone(), change.digest.clone())).collect()
    }
}
