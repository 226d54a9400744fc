//! Instance keys, and the named steps that carry them.

use std::fmt::{self, Write};
use std::sync::Arc;

/// Tells apart the instances of one block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum InstanceKey {
    /// The block has neither `count` nor `for_each`.
    #[default]
    None,
    Int(i64),
    Str(Arc<str>),
    /// Stands for all instances of a `count` or `for_each` that is not known yet.
    Wildcard,
}

impl InstanceKey {
    /// Whether `other` is this key, or one that this wildcard stands for.
    pub fn covers(&self, other: &InstanceKey) -> bool {
        *self == InstanceKey::Wildcard || self == other
    }
}

impl From<&str> for InstanceKey {
    fn from(key: &str) -> Self {
        InstanceKey::Str(key.into())
    }
}

impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            InstanceKey::None => Ok(()),
            InstanceKey::Int(index) => write!(f, "[{index}]"),
            InstanceKey::Wildcard => f.write_str("[*]"),
            InstanceKey::Str(key) => {
                f.write_str("[\"")?;
                write_escaped(f, key)?;
                f.write_str("\"]")
            }
        }
    }
}

fn write_escaped(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\' | b'{')) {
        return f.write_str(text);
    }
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\n' => f.write_str("\\n")?,
            '\r' => f.write_str("\\r")?,
            '\t' => f.write_str("\\t")?,
            '"' | '\\' => write!(f, "\\{c}")?,
            '$' | '%' if chars.peek() == Some(&'{') => write!(f, "{c}{c}")?,
            _ if is_printable(c) => f.write_char(c)?,
            _ if u32::from(c) <= 0xffff => write!(f, "\\u{:04x}", u32::from(c))?,
            _ => write!(f, "\\U{:08x}", u32::from(c))?,
        }
    }
    Ok(())
}

/// Letters, marks, numbers, punctuation, symbols and the ASCII space.
fn is_printable(c: char) -> bool {
    // `escape_debug` escapes exactly the other categories, once the character does not lead its string.
    c == '\'' || String::from_iter(['x', c]).escape_debug().count() == 2
}

/// One instance of a module call or of an embedded stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Step {
    pub name: Arc<str>,
    pub key: InstanceKey,
}

pub(crate) fn write_steps(f: &mut fmt::Formatter<'_>, keyword: &str, steps: &[Step]) -> fmt::Result {
    for (index, step) in steps.iter().enumerate() {
        let dot = if index == 0 { "" } else { "." };
        write!(f, "{dot}{keyword}.{}{}", step.name, step.key)?;
    }
    Ok(())
}

/// Writes the steps with the dot that joins them to what follows.
pub(crate) fn write_prefix(f: &mut fmt::Formatter<'_>, keyword: &str, steps: &[Step]) -> fmt::Result {
    write_steps(f, keyword, steps)?;
    if steps.is_empty() { Ok(()) } else { f.write_char('.') }
}

/// Whether `steps` begins with `pattern`, whose wildcards match any key.
pub(crate) fn starts_with(steps: &[Step], pattern: &[Step]) -> bool {
    pattern.len() <= steps.len()
        && pattern.iter().zip(steps).all(|(wanted, step)| wanted.name == step.name && wanted.key.covers(&step.key))
}

/// Gives a newtype over `Arc<[Step]>` the methods that module and stack instances share.
macro_rules! step_path {
    ($name:ident, $keyword:literal) => {
        impl $name {
            pub fn root() -> Self {
                Self::default()
            }

            pub fn is_root(&self) -> bool {
                self.0.is_empty()
            }

            pub fn steps(&self) -> &[$crate::Step] {
                &self.0
            }

            pub fn child(&self, name: impl Into<std::sync::Arc<str>>, key: $crate::InstanceKey) -> Self {
                self.0.iter().cloned().chain([$crate::Step { name: name.into(), key }]).collect()
            }

            /// The first `depth` steps, or all of them if there are fewer.
            pub fn truncated(&self, depth: usize) -> Self {
                self.0.iter().take(depth).cloned().collect()
            }

            /// Whether this is `other` or lies above it. A wildcard key matches any key.
            pub fn contains(&self, other: &Self) -> bool {
                $crate::key::starts_with(&other.0, &self.0)
            }

            pub fn has_wildcard(&self) -> bool {
                self.0.iter().any(|step| step.key == $crate::InstanceKey::Wildcard)
            }
        }

        impl FromIterator<$crate::Step> for $name {
            fn from_iter<I: IntoIterator<Item = $crate::Step>>(steps: I) -> Self {
                let steps: Vec<_> = steps.into_iter().collect();
                if steps.is_empty() { Self::default() } else { Self(steps.into()) }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $crate::key::write_steps(f, $keyword, &self.0)
            }
        }
    };
}
pub(crate) use step_path;
