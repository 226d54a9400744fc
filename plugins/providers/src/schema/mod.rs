//! What a provider says about itself: its configuration, its types and its functions.
//!
//! Invariant: a type's schema is built when it is first asked for, since a large provider has thousands.

mod block;
mod function;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

pub use block::{Attribute, Block, Docs, Field, Nested, Nesting};
pub use function::{Parameter, ProviderFunction, Signature};
use stackwire_hcl::diagnostic::{Diagnostic, did_you_mean};

/// The kinds of type that a provider can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Managed,
    Data,
    Ephemeral,
    Action,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Managed, Self::Data, Self::Ephemeral, Self::Action];

    pub(crate) fn unsupported(self, type_name: &str, hint: &str) -> Diagnostic {
        Diagnostic::error(format!("Unknown {self}"), format!("The provider has no {self} named `{type_name}`.{hint}"))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Managed => "resource type",
            Self::Data => "data source",
            Self::Ephemeral => "ephemeral resource type",
            Self::Action => "action type",
        })
    }
}

impl From<stackwire_addrs::ResourceMode> for Kind {
    fn from(mode: stackwire_addrs::ResourceMode) -> Self {
        match mode {
            stackwire_addrs::ResourceMode::Managed => Self::Managed,
            stackwire_addrs::ResourceMode::Data => Self::Data,
            stackwire_addrs::ResourceMode::Ephemeral => Self::Ephemeral,
        }
    }
}

/// The schema of one type.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub version: u64,
    pub block: Arc<Block>,
    pub identity: Option<IdentitySchema>,
}

impl Schema {
    pub fn new(block: Block) -> Self {
        Self { block: Arc::new(block), ..Self::default() }
    }
}

/// What names an object in the remote system. An attribute is `required` if an import must give it.
#[derive(Clone, Debug)]
pub struct IdentitySchema {
    pub version: u64,
    pub block: Arc<Block>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    pub plans_destroys: bool,
    /// Whether a new process works without being asked for its schema.
    pub schema_call_optional: bool,
    pub moves_state: bool,
}

type Built = Result<Arc<Schema>, String>;
type LazySchema = LazyLock<Built, Box<dyn FnOnce() -> Built + Send>>;

#[derive(Debug, Default)]
pub struct ProviderSchema {
    /// Of the provider's own configuration.
    pub config: Schema,
    /// Of a module's `provider_meta` block.
    pub meta: Option<Arc<Block>>,
    pub functions: BTreeMap<String, Arc<Signature>>,
    pub capabilities: Capabilities,
    types: [BTreeMap<String, LazySchema>; Kind::ALL.len()],
}

impl ProviderSchema {
    /// A schema without types or functions.
    pub fn new(config: Schema, capabilities: Capabilities) -> Self {
        Self { config, capabilities, ..Self::default() }
    }

    pub fn insert(&mut self, kind: Kind, type_name: &str, schema: Schema) {
        self.insert_lazy(kind, type_name.to_owned(), || Ok(schema));
    }

    pub(crate) fn insert_lazy(
        &mut self,
        kind: Kind,
        type_name: String,
        build: impl FnOnce() -> Result<Schema, String> + Send + 'static,
    ) {
        self.types[kind as usize].insert(type_name, LazyLock::new(Box::new(|| build().map(Arc::new))));
    }

    /// The schema of a type. The error, which has no source range yet, suggests what may have been meant.
    pub fn get(&self, kind: Kind, type_name: &str) -> Result<&Arc<Schema>, Diagnostic> {
        let Some(built) = self.types[kind as usize].get(type_name) else {
            let hint = match Kind::ALL.into_iter().find(|other| self.types[*other as usize].contains_key(type_name)) {
                Some(other) => format!(" That is the name of one of its {other}s."),
                None => did_you_mean(type_name, self.type_names(kind)),
            };
            return Err(kind.unsupported(type_name, &hint));
        };
        built.as_ref().map_err(|problem| {
            let detail = format!("The provider's schema for `{type_name}` cannot be used: {problem}.");
            Diagnostic::error("Invalid provider schema", detail)
        })
    }

    /// In order.
    pub fn type_names(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.types[kind as usize].keys().map(String::as_str)
    }
}
