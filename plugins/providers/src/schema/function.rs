//! The signatures of provider-defined functions.

use stackwire_hcl::functions::{Call, CallError, Context, Environment, Function, Param, TemplateRenderer};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;

use crate::FunctionError;

#[derive(Clone, Debug)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    /// Takes any number of further arguments.
    pub variadic: Option<Parameter>,
    pub result: Type,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub ty: Type,
    pub allows_null: bool,
    /// If not, a call with an unknown anywhere in this argument has an unknown result, and is not made.
    pub allows_unknown: bool,
}

impl Signature {
    /// A function of one argument that must be known and not null.
    pub fn unary(name: &str, ty: Type, result: Type) -> Self {
        let parameter = Parameter { name: name.to_owned(), ty, allows_null: false, allows_unknown: false };
        Self { parameters: vec![parameter], variadic: None, result }
    }

    /// The parameter that takes the argument at a position.
    pub fn parameter(&self, position: usize) -> Option<&Parameter> {
        self.parameters.get(position).or(self.variadic.as_ref())
    }
}

/// A provider's function as the language calls it: arguments are counted and converted, and nulls, unknowns and marks
/// are handled, before the provider is asked.
#[derive(Debug)]
pub struct ProviderFunction(Function);

impl ProviderFunction {
    /// `ask` makes the call to the provider, and may block.
    pub fn new(
        name: &str,
        signature: &Signature,
        ask: impl Fn(&[Value]) -> Result<Value, FunctionError> + Send + Sync + 'static,
    ) -> Self {
        let body = move |call: &Call| {
            ask(call.args).map_err(|FunctionError { message, argument }| {
                match argument.filter(|position| *position < call.args.len()) {
                    Some(position) => CallError::at(position, message),
                    None => CallError::new(message),
                }
            })
        };
        let parameters = signature.parameters.iter().map(Param::from);
        let function = Function::new(name.to_owned(), parameters, signature.result.clone(), body);
        Self(match &signature.variadic {
            Some(parameter) => function.variadic(parameter.into()),
            None => function,
        })
    }

    pub fn call(&self, arguments: Vec<Value>, environment: &Environment) -> Result<Value, CallError> {
        self.0.call(arguments, &Context { environment, templates: &NoTemplates })
    }
}

impl From<&Parameter> for Param {
    fn from(parameter: &Parameter) -> Self {
        let param = Param::new(parameter.name.clone(), parameter.ty.clone()).allow_untyped();
        let param = if parameter.allows_null { param.allow_null() } else { param };
        if parameter.allows_unknown { param.allow_unknown() } else { param.wholly_known() }
    }
}

struct NoTemplates;

impl TemplateRenderer for NoTemplates {
    fn render(&self, _name: &str, _source: &str, _variables: &Value) -> Result<Value, String> {
        Err("a provider's function cannot render templates".to_owned())
    }
}
