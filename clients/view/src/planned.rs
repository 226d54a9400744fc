//! An object's planned change, kept encoded: a plan can have a million, and each is read only to be drawn.

use prost::Message;
use stackwire_proto::terraform1::stacks::planned_change::ResourceInstance;

use super::Object;

/// A change of more bytes than this shares them with its event, where a smaller one would pin many other events.
const MAX_COPIED: usize = 1 << 20;

/// Without the address and the provider, which the object has.
#[derive(Debug)]
enum Content {
    Encoded(Box<[u8]>),
    Shared(Box<ResourceInstance>),
}

#[derive(Debug)]
pub(super) struct Planned {
    content: Content,
    is_moved: bool,
    is_imported: bool,
    has_drifted: bool,
    pub(super) was_tainted: bool,
}

impl Planned {
    pub(super) fn new(resource: &ResourceInstance) -> Self {
        let kept = ResourceInstance { addr: None, provider_addr: String::new(), ..resource.clone() };
        let is_large = kept.encoded_len() > MAX_COPIED;
        Self {
            content: if is_large {
                Content::Shared(kept.into())
            } else {
                Content::Encoded(kept.encode_to_vec().into())
            },
            is_moved: resource.moved.is_some(),
            is_imported: resource.imported.is_some(),
            has_drifted: resource.notable_change_outside,
            was_tainted: resource.action_reason.ends_with("BecauseTainted"),
        }
    }
}

impl Object {
    /// Whether the plan has anything to say about it.
    pub fn is_planned(&self) -> bool {
        self.planned.is_some()
    }

    /// Its planned change with values, but without its address and its provider.
    pub fn planned(&self) -> Option<ResourceInstance> {
        match &self.planned.as_ref()?.content {
            Content::Encoded(bytes) => ResourceInstance::decode(&**bytes).ok(),
            Content::Shared(resource) => Some(ResourceInstance::clone(resource)),
        }
    }

    pub fn is_moved(&self) -> bool {
        self.planned.as_ref().is_some_and(|planned| planned.is_moved)
    }

    pub fn is_imported(&self) -> bool {
        self.planned.as_ref().is_some_and(|planned| planned.is_imported)
    }

    pub fn has_drifted(&self) -> bool {
        self.planned.as_ref().is_some_and(|planned| planned.has_drifted)
    }
}
