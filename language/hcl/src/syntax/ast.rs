//! The tree of an expression, shared by both syntaxes.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::native::{self, Input};
use super::{Traversal, TraversalStep};
use crate::diagnostic::Diagnostics;
use crate::source::Span;
use crate::value::Value;

/// An expression. Cloning is O(1).
#[derive(Clone)]
pub struct Expr(Arc<Node>);

struct Node {
    kind: ExprKind,
    span: Span,
}

impl Expr {
    pub(crate) fn new(kind: ExprKind, span: Span) -> Self {
        Self(Arc::new(Node { kind, span }))
    }

    /// An expression that always has the given value.
    pub fn literal(value: Value, span: Span) -> Self {
        Self::new(ExprKind::Literal(value), span)
    }

    pub fn span(&self) -> &Span {
        &self.0.span
    }

    /// Keeps all parts of the expression where they are in memory.
    pub(crate) fn owner(&self) -> Arc<dyn std::any::Any + Send + Sync> {
        self.0.clone()
    }

    pub(crate) fn kind(&self) -> &ExprKind {
        &self.0.kind
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({})", self.span())
    }
}

pub(crate) enum ExprKind {
    /// Stands where a syntax error was reported.
    Invalid,
    Literal(Value),
    Reference(Traversal),
    /// Accesses that are not part of a reference: after a computed index or a splat, or on another expression.
    Access(Expr, Box<[Access]>),
    Parentheses(Expr),
    Tuple(Box<[Expr]>),
    Object(Box<[ObjectItem]>),
    /// An object key written as a name, which stands for itself.
    NameKey(Arc<str>),
    /// An object key such as `a.b`, which is an address to static analysis and a mistake to evaluation.
    DottedKey(Traversal),
    Call(Box<Call>),
    Unary(UnaryOperator, Expr),
    /// Operations applied from left to right.
    Binary(Expr, Box<[(BinaryOperator, Expr)]>),
    /// `a ? b : c ? d : e` has two branches and the fallback `e`.
    Conditional(Box<[Branch]>, Expr),
    For(Box<For>),
    /// Parts that are converted to strings and joined.
    Template(Box<[Expr]>),
    /// A template that is a single interpolation, whose value keeps its type.
    Interpolation(Expr),
    /// A template's `for` directive: the strings that the inner `for` expression yields, joined.
    Repetition(Expr),
    JsonString(Box<JsonString>),
    /// Unlike a native object, it allows no repeated key.
    JsonObject(Box<[ObjectItem]>),
}

pub(crate) enum Access {
    Step(TraversalStep),
    Index {
        key: Expr,
        span: Span,
    },
    /// Applies the next `length` accesses to each element.
    Splat {
        length: usize,
        span: Span,
    },
}

/// One `key = value` of an object.
#[derive(Clone, Debug)]
pub struct ObjectItem {
    pub key: Expr,
    pub value: Expr,
}

/// A call of a function, or of a type constructor.
#[derive(Clone, Debug)]
pub struct Call {
    /// The full name, such as `provider::aws::arn_parse`.
    pub name: Arc<str>,
    pub name_span: Span,
    pub arguments: Vec<Expr>,
    /// Whether `...` follows the last argument.
    pub expands_last: bool,
}

impl Call {
    /// The name without the `core::` that may precede that of a built-in function.
    pub(crate) fn short_name(&self) -> &str {
        self.name.strip_prefix("core::").unwrap_or(&self.name)
    }
}

pub(crate) struct Branch {
    pub condition: Expr,
    pub result: Expr,
}

pub(crate) struct For {
    pub key_name: Option<Arc<str>>,
    pub value_name: Arc<str>,
    pub collection: Expr,
    /// Present if the result is an object.
    pub key: Option<Expr>,
    pub value: Expr,
    /// Whether `...` collects the values that share a key.
    pub groups: bool,
    pub condition: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOperator {
    Negate,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryOperator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

impl BinaryOperator {
    /// Higher binds tighter.
    pub(crate) fn precedence(self) -> u8 {
        match self {
            Self::Or => 0,
            Self::And => 1,
            Self::Equal | Self::NotEqual => 2,
            Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual => 3,
            Self::Add | Self::Subtract => 4,
            Self::Multiply | Self::Divide | Self::Modulo => 5,
        }
    }
}

/// A JSON string. Its reader decides whether it is plain text, a template or an address.
pub(crate) struct JsonString {
    pub text: Arc<str>,
    template: OnceLock<(Expr, Diagnostics)>,
}

impl JsonString {
    pub(crate) fn new(text: Arc<str>) -> Self {
        Self { text, template: OnceLock::new() }
    }

    /// The text as a template, with the mistakes in it. `span` is that of the string, quotes included.
    pub(crate) fn template(&self, span: &Span) -> &(Expr, Diagnostics) {
        self.template.get_or_init(|| {
            let mut mistakes = Diagnostics::new();
            (native::parse_template(Input::quoted(&self.text, span), &mut mistakes), mistakes)
        })
    }
}
