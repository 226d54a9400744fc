//! A set of deployments, named by globs.

use std::str::FromStr;

use globset::{Glob, GlobMatcher};

use super::Place;

/// A glob over names. Most are `*` or a plain name, which are not worth compiling for each call.
#[derive(Clone, Debug)]
pub(crate) enum Names {
    All,
    One(String),
    Some(GlobMatcher),
}

impl FromStr for Names {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // One that can match nothing would go unnoticed.
        let fits = |c: char| c.is_alphanumeric() || "-_.*?[]!^{},".contains(c);
        Ok(match text {
            _ if text.is_empty() || !text.chars().all(fits) => return Err(format!("{text:?} can match no name")),
            "*" => Self::All,
            _ if !text.contains(['*', '?', '[', '{']) => Self::One(text.to_owned()),
            _ => Self::Some(Glob::new(text).map_err(|error| error.to_string())?.compile_matcher()),
        })
    }
}

impl Names {
    pub(crate) fn include(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::One(own) => own == name,
            Self::Some(glob) => glob.is_match(name),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Scope {
    stacks: Names,
    deployments: Names,
}

/// `STACK/DEPLOYMENT`, or `STACK` for all of its deployments.
impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (stacks, deployments) = text.split_once('/').unwrap_or((text, "*"));
        let parse = |part: &str| {
            part.parse().map_err(|problem| format!("{problem}; expected STACK/DEPLOYMENT, such as `shop/prod-*`"))
        };
        Ok(Self { stacks: parse(stacks)?, deployments: parse(deployments)? })
    }
}

impl Scope {
    /// For texts that were checked before they were stored.
    pub(crate) fn all<'a>(texts: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = Self> {
        texts.into_iter().filter_map(|text| text.parse().ok())
    }

    pub(crate) fn covers(&self, place: Place) -> bool {
        let is_whole = matches!(self.deployments, Names::All);
        match place {
            Place::Anywhere => true,
            Place::SomewhereIn(stack) => self.stacks.include(stack),
            Place::Deployment(stack, name) => self.stacks.include(stack) && self.deployments.include(name),
            Place::Stack(stack) => self.stacks.include(stack) && is_whole,
            Place::Server => matches!(self.stacks, Names::All) && is_whole,
        }
    }
}
