//! Declarations that modules and stacks have in common.

use std::fmt;
use std::sync::Arc;

use stackwire_addrs::ProviderAddr;
use stackwire_hcl::eval::TypeConstraint;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::Expr;
use stackwire_hcl::value::Value;
use stackwire_sources::Constraints;

/// A `variable` block.
#[derive(Debug)]
pub struct Variable {
    pub name: Arc<str>,
    pub description: Option<String>,
    /// `any` if the block has no `type`.
    pub constraint: TypeConstraint,
    /// Whether the block has a `type`.
    pub is_typed: bool,
    /// Already converted. A variable without one is required.
    pub default: Option<Value>,
    /// If false, a null value is replaced by the default. Always true in a stack.
    pub nullable: bool,
    pub sensitive: bool,
    pub ephemeral: bool,
    pub validations: Vec<Condition>,
    /// The warning for a caller that sets this variable. Never set in a stack.
    pub deprecated: Option<Deprecation>,
    pub span: Span,
}

/// A `deprecated` argument.
#[derive(Clone, Debug)]
pub struct Deprecation {
    pub message: String,
    pub span: Span,
}

/// One argument of a `locals` block.
#[derive(Debug)]
pub struct Local {
    pub name: Arc<str>,
    pub expr: Expr,
    pub span: Span,
}

/// A `validation`, `precondition`, `postcondition` or `assert` block.
#[derive(Clone, Debug)]
pub struct Condition {
    pub condition: Expr,
    pub error_message: Expr,
    pub span: Span,
}

/// How many instances a block has.
#[derive(Clone, Debug, Default)]
pub enum Repetition {
    #[default]
    Single,
    Count(Expr),
    ForEach(Expr),
}

impl Repetition {
    pub fn expr(&self) -> Option<&Expr> {
        match self {
            Self::Single => None,
            Self::Count(expr) | Self::ForEach(expr) => Some(expr),
        }
    }
}

/// One entry of a `required_providers` block.
#[derive(Clone, Debug)]
pub struct ProviderRequirement {
    pub local_name: Arc<str>,
    pub provider: ProviderAddr,
    /// Empty if any version will do.
    pub version: Constraints,
    /// The `configuration_aliases` of a module; `None` stands for the default configuration.
    pub aliases: Vec<Option<Arc<str>>>,
    pub span: Span,
}

/// A provider configuration by a module's own name for it, such as `aws.west`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocalProvider {
    pub name: Arc<str>,
    pub alias: Option<Arc<str>>,
}

impl fmt::Display for LocalProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.alias.as_ref().map_or(Ok(()), |alias| write!(f, ".{alias}"))
    }
}

/// One step of an address whose instance key is computed, such as `web[each.key]`.
#[derive(Clone, Debug)]
pub struct KeyedName {
    pub name: Arc<str>,
    pub key: Option<Expr>,
}
