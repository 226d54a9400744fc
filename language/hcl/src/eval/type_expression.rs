//! Type constraints as they are written: `list(object({ name = optional(string, "x") }))`.

use std::collections::BTreeMap;

use super::evaluate_constant;
use crate::convert::{Defaults, convert};
use crate::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use crate::source::Span;
use crate::syntax::{Call, Expr};
use crate::types::Type;
use crate::value::{PathError, Value};

const KEYWORDS: [&str; 4] = ["any", "bool", "number", "string"];
const CONSTRUCTORS: [&str; 5] = ["list", "map", "object", "set", "tuple"];

/// A type, with the defaults of its optional attributes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeConstraint {
    pub ty: Type,
    pub defaults: Option<Defaults>,
}

impl TypeConstraint {
    /// Fills in the defaults, then converts.
    pub fn convert(&self, value: &Value) -> Result<Value, PathError> {
        match &self.defaults {
            Some(defaults) => convert(&defaults.apply(value), &self.ty),
            None => convert(value, &self.ty),
        }
    }

    fn with_defaults(ty: Type, values: BTreeMap<String, Value>, children: BTreeMap<String, Defaults>) -> Self {
        let has_defaults = !values.is_empty() || !children.is_empty();
        let defaults = if has_defaults { Some(Defaults { ty: ty.clone(), values, children }) } else { None };
        Self { defaults, ty }
    }
}

impl From<Type> for TypeConstraint {
    fn from(ty: Type) -> Self {
        Self { ty, defaults: None }
    }
}

/// Reads a type in the syntax of modules. A part with a mistake reads as `any`.
pub fn type_constraint(expr: &Expr, diagnostics: &mut Diagnostics) -> TypeConstraint {
    TypeSyntax { allows_any: true, extension: &|_, _| None }.read(expr, diagnostics)
}

/// A dialect of type expressions.
pub struct TypeSyntax<'a> {
    pub allows_any: bool,
    /// Reads a call that is not a standard constructor, such as `providerconfig(aws)`. `None` if it is unknown too.
    pub extension: &'a dyn Fn(&Call, &mut Diagnostics) -> Option<Type>,
}

impl TypeSyntax<'_> {
    /// Reads a type. A part with a mistake reads as `any`.
    pub fn read(&self, expr: &Expr, diagnostics: &mut Diagnostics) -> TypeConstraint {
        let constraint = match (expr.as_keyword(), expr.as_call()) {
            (Some(keyword), _) => self.keyword(&keyword, expr.span()).map(TypeConstraint::from),
            (_, Some(call)) => self.constructor(&call, diagnostics),
            _ if expr.is_quoted_string() => Err(invalid("Write the type without quotes.", expr.span())),
            _ => Err(invalid("A type is a keyword, such as `string`, or a call, such as `list(string)`.", expr.span())),
        };
        diagnostics.report(constraint).unwrap_or(Type::Dynamic.into())
    }

    fn keyword(&self, keyword: &str, span: &Span) -> Result<Type, Diagnostic> {
        let detail = match keyword {
            "string" => return Ok(Type::String),
            "number" => return Ok(Type::Number),
            "bool" => return Ok(Type::Bool),
            "any" if self.allows_any => return Ok(Type::Dynamic),
            "any" => "An exact type is required here, so `any` cannot be used.".to_owned(),
            _ if CONSTRUCTORS.contains(&keyword) => usage(keyword),
            _ => format!("`{keyword}` is not a type.{}", did_you_mean(keyword, KEYWORDS)),
        };
        Err(invalid(detail, span))
    }

    fn constructor(&self, call: &Call, diagnostics: &mut Diagnostics) -> Result<TypeConstraint, Diagnostic> {
        let name = &*call.name;
        let argument = match &call.arguments[..] {
            _ if !CONSTRUCTORS.contains(&name) => {
                return (self.extension)(call, diagnostics).map(Into::into).ok_or_else(|| unknown_constructor(call));
            }
            [argument] => argument,
            _ => return Err(invalid(usage(name), &call.name_span)),
        };
        let misused = || invalid(usage(name), argument.span());
        let collection = match name {
            "object" => return self.object(argument, diagnostics).ok_or_else(misused),
            "tuple" => return self.tuple(argument, diagnostics).ok_or_else(misused),
            "list" => Type::list,
            "set" => Type::set,
            _ => Type::map,
        };
        let element = self.read(argument, diagnostics);
        let children = element.defaults.map(|defaults| (String::new(), defaults)).into_iter().collect();
        Ok(TypeConstraint::with_defaults(collection(element.ty), BTreeMap::new(), children))
    }

    fn tuple(&self, elements: &Expr, diagnostics: &mut Diagnostics) -> Option<TypeConstraint> {
        let mut types = Vec::new();
        let mut children = BTreeMap::new();
        for (position, element) in elements.as_list()?.iter().enumerate() {
            let element = self.read(element, diagnostics);
            children.extend(element.defaults.map(|defaults| (position.to_string(), defaults)));
            types.push(element.ty);
        }
        Some(TypeConstraint::with_defaults(Type::tuple(types), BTreeMap::new(), children))
    }

    fn object(&self, items: &Expr, diagnostics: &mut Diagnostics) -> Option<TypeConstraint> {
        let mut attributes = BTreeMap::new();
        let mut values = BTreeMap::new();
        let mut children = BTreeMap::new();
        for item in items.as_map()? {
            let Some(name) = item.key.as_keyword() else {
                diagnostics.push(invalid("The key of an attribute is a name, without quotes.", item.key.span()));
                continue;
            };
            let optional = item.value.as_call().filter(|call| &*call.name == "optional");
            let (attribute, default) = match &optional {
                Some(call) => self.optional(call, diagnostics),
                None => (self.read(&item.value, diagnostics), None),
            };
            values.extend(default.map(|default| (name.to_string(), default)));
            children.extend(attribute.defaults.map(|defaults| (name.to_string(), defaults)));
            if attributes.insert(name.clone(), (attribute.ty, optional.is_some())).is_some() {
                diagnostics.push(invalid(format!("The attribute `{name}` is declared twice."), item.key.span()));
            }
        }
        let ty = Type::object_with_optional(attributes.into_iter().map(|(name, (ty, optional))| (name, ty, optional)));
        Some(TypeConstraint::with_defaults(ty, values, children))
    }

    /// The type and the default in `optional(…)`.
    fn optional(&self, call: &Call, diagnostics: &mut Diagnostics) -> (TypeConstraint, Option<Value>) {
        let ([ty] | [ty, _]) = &call.arguments[..] else {
            diagnostics.push(invalid("`optional` takes a type, and perhaps a default value.", &call.name_span));
            return (Type::Dynamic.into(), None);
        };
        let attribute = self.read(ty, diagnostics);
        let default = call.arguments.get(1).and_then(|expr| {
            let converted = convert(&evaluate_constant(expr, diagnostics), &attribute.ty).map_err(|error| {
                let detail = format!("This default does not fit the attribute's type: {error}.");
                Diagnostic::error("Invalid default value", detail).at(expr.span())
            });
            diagnostics.report(converted)
        });
        (attribute, default)
    }
}

fn usage(constructor: &str) -> String {
    let example = match constructor {
        "object" => "{ name = string }",
        "tuple" => "[string, number]",
        _ => "string",
    };
    format!("`{constructor}` takes one argument, as in `{constructor}({example})`.")
}

fn unknown_constructor(call: &Call) -> Diagnostic {
    let detail = match &*call.name {
        "optional" => "`optional` can only wrap the type of an object's attribute.".to_owned(),
        name if KEYWORDS.contains(&name) => format!("`{name}` takes no arguments."),
        name => format!("`{name}` is not a type constructor.{}", did_you_mean(name, CONSTRUCTORS)),
    };
    invalid(detail, &call.name_span)
}

fn invalid(detail: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::error("Invalid type", detail).at(span)
}
