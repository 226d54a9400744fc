//! A function's parameter: its type, and which special values the function's body wants to see.

use std::borrow::Cow;

use crate::types::Type;

/// Unless told otherwise, a null argument is an error, an unknown one makes the result unknown, and the marks found
/// anywhere in an argument move to the result.
#[derive(Clone, Debug)]
pub struct Param {
    pub(super) name: Cow<'static, str>,
    pub(super) ty: Type,
    pub(super) allow_null: bool,
    pub(super) allow_unknown: bool,
    pub(super) allow_untyped: bool,
    pub(super) allow_marked: bool,
    pub(super) wholly_known: bool,
}

impl Param {
    pub fn new(name: impl Into<Cow<'static, str>>, ty: Type) -> Param {
        Param {
            name: name.into(),
            ty,
            allow_null: false,
            allow_unknown: false,
            allow_untyped: false,
            allow_marked: false,
            wholly_known: false,
        }
    }

    pub(super) fn string(name: &'static str) -> Param {
        Param::new(name, Type::String)
    }

    pub(super) fn number(name: &'static str) -> Param {
        Param::new(name, Type::Number)
    }

    pub(super) fn any(name: &'static str) -> Param {
        Param::new(name, Type::Dynamic)
    }

    pub(super) fn list(name: &'static str, element: Type) -> Param {
        Param::new(name, Type::list(element))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    pub fn allow_null(self) -> Param {
        Param { allow_null: true, ..self }
    }

    pub fn allow_unknown(self) -> Param {
        Param { allow_unknown: true, ..self }
    }

    /// Accepts a null or an unknown that has no type. By default, such an argument makes the result's type unknown.
    pub fn allow_untyped(self) -> Param {
        Param { allow_untyped: true, ..self }
    }

    /// Leaves the marks on the argument, for the body to carry over.
    pub fn allow_marked(self) -> Param {
        Param { allow_marked: true, ..self }
    }

    /// Passes any value to the body as it is.
    pub(super) fn allow_all(self) -> Param {
        self.allow_null().allow_unknown().allow_untyped().allow_marked()
    }

    /// Makes the result unknown if anything inside the argument is.
    pub fn wholly_known(self) -> Param {
        Param { wholly_known: true, ..self }
    }
}
