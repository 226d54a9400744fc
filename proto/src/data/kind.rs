//! What a type says of a value that the value itself does not show.

use serde_json::Value as Json;

/// Types are in Terraform's JSON form, with two more kinds of object for a provider's schema: `["block", {…}]` for a
/// nested block, and `["attributes", {…}]` for any other object that has a schema.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// The value has come with this type of its own.
    Dynamic(String),
    List,
    Set,
    Tuple,
    Map,
    Object,
    Attributes,
    Block,
    BlockList,
    BlockSet,
    BlockMap,
}

impl Kind {
    /// Nothing for a type that has no members.
    pub(super) fn of(ty: &Json) -> Option<Self> {
        Some(match (ty[0].as_str()?, ty[1][0] == "block") {
            ("list", true) => Self::BlockList,
            ("set", true) => Self::BlockSet,
            ("map", true) => Self::BlockMap,
            ("list", _) => Self::List,
            ("set", _) => Self::Set,
            ("map", _) => Self::Map,
            ("tuple", _) => Self::Tuple,
            ("object", _) => Self::Object,
            ("attributes", _) => Self::Attributes,
            ("block", _) => Self::Block,
            _ => return None,
        })
    }

    pub fn is_set(&self) -> bool {
        matches!(self, Self::Set | Self::BlockSet)
    }

    /// Whether its members have positions, and not names.
    pub fn is_sequence(&self) -> bool {
        self.is_set() || matches!(self, Self::List | Self::Tuple | Self::BlockList)
    }
}

pub(super) fn member_type(ty: Option<&Json>, member: impl serde_json::value::Index) -> Option<&Json> {
    let inner = ty?.get(1)?;
    if matches!(ty?[0].as_str()?, "list" | "set" | "map") { Some(inner) } else { inner.get(member) }
}
