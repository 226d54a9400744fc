//! A set of attribute paths, arranged to be followed in step with a value.

use std::collections::HashMap;

use super::{MAX_DEPTH, Token};
use crate::terraform1::stacks::AttributePath;
use crate::terraform1::stacks::attribute_path::step::Selector;

#[derive(Debug, Default)]
pub struct Paths {
    /// A path ends here.
    pub here: bool,
    keys: HashMap<String, Paths>,
    indexes: HashMap<i64, Paths>,
}

impl Paths {
    /// A step that selects nothing (the wire cannot name a member of a set) ends its path, as does the nesting limit.
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a AttributePath>) -> Self {
        let mut root = Self::default();
        for path in paths {
            let selectors = path.steps.iter().take(MAX_DEPTH).map_while(|step| step.selector.as_ref());
            let end = selectors.fold(&mut root, |node, selector| match selector {
                Selector::AttributeName(key) | Selector::ElementKeyString(key) => {
                    node.keys.entry(key.clone()).or_default()
                }
                Selector::ElementKeyInt(index) => node.indexes.entry(*index).or_default(),
            });
            end.here = true;
        }
        root
    }

    pub fn key(&self, key: &str) -> Option<&Self> {
        self.keys.get(key)
    }

    pub fn index(&self, index: usize) -> Option<&Self> {
        self.indexes.get(&i64::try_from(index).ok()?)
    }

    pub fn goes_further(&self) -> bool {
        !self.keys.is_empty() || !self.indexes.is_empty()
    }

    /// Whether these paths take in the whole of the value that starts with `token`. Steps that do not fit the
    /// value count as doing so, since hiding too much is the safe mistake.
    pub(super) fn covers(&self, token: &Token<'_>) -> bool {
        self.here
            || match token {
                Token::Null | Token::Unknown | Token::Typed(_) => false,
                Token::Array(_) => !self.keys.is_empty(),
                Token::Map(_) => !self.indexes.is_empty(),
                _ => self.goes_further(),
            }
    }
}
