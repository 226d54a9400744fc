//! A function, and the one place where conversion, nulls, unknowns, marks and limits are handled for all of them.
//!
//! Invariant: a body sees only arguments that its parameters admit, and as many as they ask for.

use std::borrow::Cow;
use std::fmt;

use super::call::AtArgument;
use super::{Call, CallError, Context, Outcome, Param, Phase};
use crate::convert::convert;
use crate::limits;
use crate::types::Type;
use crate::value::{Marks, Value};

type Body = dyn Fn(&Call) -> Outcome + Send + Sync;
type TypeRule = fn(&[Value]) -> Outcome<Type>;

pub struct Function {
    name: Cow<'static, str>,
    params: Vec<Param>,
    /// The parameter of any further arguments, and how many of those there may be.
    rest: Option<(Param, usize)>,
    returns: Type,
    type_rule: Option<TypeRule>,
    never_null: bool,
    impure: bool,
    body: Box<Body>,
}

impl Function {
    pub fn new(
        name: impl Into<Cow<'static, str>>,
        params: impl IntoIterator<Item = Param>,
        returns: Type,
        body: impl Fn(&Call) -> Result<Value, CallError> + Send + Sync + 'static,
    ) -> Function {
        Function {
            name: name.into(),
            params: params.into_iter().collect(),
            rest: None,
            returns,
            type_rule: None,
            never_null: false,
            impure: false,
            body: Box::new(body),
        }
    }

    /// Accepts any number of further arguments.
    pub fn variadic(self, param: Param) -> Function {
        Function { rest: Some((param, usize::MAX)), ..self }
    }

    /// Accepts up to `count` further arguments.
    pub(super) fn optional(self, param: Param, count: usize) -> Function {
        Function { rest: Some((param, count)), ..self }
    }

    /// Works out the type of the result from the arguments, which may be unknown, and checks their types.
    pub(super) fn typed_by(self, rule: TypeRule) -> Function {
        Function { type_rule: Some(rule), ..self }
    }

    pub(super) fn never_null(self) -> Function {
        Function { never_null: true, ..self }
    }

    /// The result differs from call to call, so it is unknown until apply.
    pub(super) fn impure(self) -> Function {
        Function { impure: true, ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The parameter that takes the argument at a position.
    pub fn param(&self, index: usize) -> Option<&Param> {
        let rest = self.rest.as_ref().filter(|(_, most)| index.saturating_sub(self.params.len()) < *most);
        self.params.get(index).or(rest.map(|(param, _)| param))
    }

    /// Calls the function, first converting each argument to the type of its parameter.
    pub fn call(&self, mut args: Vec<Value>, context: &Context) -> Result<Value, CallError> {
        if let Some(missing) = self.params.get(args.len()) {
            return Err(CallError::new(format!("too few arguments: `{}` is missing", missing.name)));
        }
        for (index, arg) in args.iter_mut().enumerate() {
            let too_many = || CallError::at(index, format!("too many arguments: `{}` takes {index}", self.name));
            let param = self.param(index).ok_or_else(too_many)?;
            if arg.is_null() && !param.allow_null {
                return Err(CallError::at(index, "the argument must not be null"));
            }
            *arg = convert(arg, &param.ty).at_argument(index)?;
        }
        let result = self.call_converted(&args, context).map_err(|error| error.redacted(&args))?;
        limits::check(&result)?;
        Ok(result)
    }

    /// Whether its result follows from its arguments alone.
    pub(crate) fn is_repeatable(&self) -> bool {
        let reads_its_environment = ["abspath", "file", "plantimestamp", "template"];
        !self.impure && !reads_its_environment.iter().any(|start| self.name.starts_with(start))
    }

    fn call_converted(&self, args: &[Value], context: &Context) -> Outcome {
        let mut screened = Cow::Borrowed(args);
        let mut moved_marks = Marks::NONE;
        let mut untyped = false;
        let mut unknown = false;
        for (index, (arg, param)) in args.iter().zip((0..).map_while(|index| self.param(index))).enumerate() {
            untyped |= arg.ty().is_dynamic() && !param.allow_untyped;
            unknown |= (!arg.is_known() && !param.allow_unknown) || (param.wholly_known && !arg.is_wholly_known());
            if !param.allow_marked && !arg.deep_marks().is_empty() {
                moved_marks |= arg.deep_marks();
                screened.to_mut()[index] = arg.unmark_deep().0;
            }
        }
        // If the body does not run, the marks that it would have propagated must be added here.
        let skipped_marks = || moved_marks | args.iter().map(Value::marks).collect();
        if untyped {
            return Ok(Value::DYNAMIC.with_marks(skipped_marks()));
        }
        let ruled_type = self.type_rule.map(|rule| rule(&screened)).transpose()?;
        let return_type = ruled_type.as_ref().unwrap_or(&self.returns);
        let result = if unknown || (self.impure && context.environment.phase == Phase::Plan) {
            Value::unknown(return_type.clone()).with_marks(skipped_marks())
        } else {
            (self.body)(&Call { args: &screened, return_type, context })?.with_marks(moved_marks)
        };
        Ok(if self.never_null { result.refine_not_null() } else { result })
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.name).finish()
    }
}
