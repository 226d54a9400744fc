//! What a reader expects to find in a body.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, did_you_mean};
use crate::source::Span;

/// The arguments and block types of a body. Build it once and reuse it.
///
/// `BodySchema::new().required("source").optional("count").block("dynamic", &["type"])`
#[derive(Clone, Debug, Default)]
pub struct BodySchema {
    /// Whether each is required.
    attributes: BTreeMap<Arc<str>, bool>,
    /// The names of each type's labels.
    blocks: BTreeMap<Arc<str>, &'static [&'static str]>,
}

impl BodySchema {
    pub fn new() -> Self {
        Self::default()
    }

    #[must_use]
    pub fn attribute(mut self, name: impl Into<Arc<str>>, required: bool) -> Self {
        self.attributes.insert(name.into(), required);
        self
    }

    #[must_use]
    pub fn required(self, name: impl Into<Arc<str>>) -> Self {
        self.attribute(name, true)
    }

    #[must_use]
    pub fn optional(self, name: impl Into<Arc<str>>) -> Self {
        self.attribute(name, false)
    }

    #[must_use]
    pub fn block(mut self, type_name: impl Into<Arc<str>>, label_names: &'static [&'static str]) -> Self {
        self.blocks.insert(type_name.into(), label_names);
        self
    }

    pub(super) fn has_attribute(&self, name: &str) -> bool {
        self.attributes.contains_key(name)
    }

    pub(super) fn label_names(&self, type_name: &str) -> Option<&'static [&'static str]> {
        self.blocks.get(type_name).copied()
    }

    pub(super) fn required_names(&self) -> impl Iterator<Item = &str> {
        self.attributes.iter().filter(|(_, required)| **required).map(|(name, _)| &**name)
    }

    pub(super) fn unexpected_attribute(&self, name: &str, span: &Span) -> Diagnostic {
        let hint = if self.blocks.contains_key(name) {
            format!(" It is a block type: write `{name} {{ … }}`, without the equals sign.")
        } else {
            did_you_mean(name, self.attributes.keys())
        };
        Diagnostic::error("Unsupported argument", format!("There is no argument named `{name}` here.{hint}")).at(span)
    }

    pub(super) fn unexpected_block(&self, name: &str, span: &Span) -> Diagnostic {
        let hint = if self.has_attribute(name) {
            format!(" It is an argument: write `{name} = …`, with an equals sign.")
        } else {
            did_you_mean(name, self.blocks.keys())
        };
        Diagnostic::error("Unsupported block type", format!("There are no `{name}` blocks here.{hint}")).at(span)
    }

    pub(super) fn unexpected_property(&self, name: &str, span: &Span) -> Diagnostic {
        let hint = did_you_mean(name, self.attributes.keys().chain(self.blocks.keys()));
        let detail = format!("There is no argument or block type named `{name}` here.{hint}");
        Diagnostic::error("Unsupported property", detail).at(span)
    }
}
