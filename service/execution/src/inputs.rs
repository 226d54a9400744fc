//! Gives the stack's variables their values: from the environment, then the deployment, then the request.
//!
//! Invariant: an ephemeral value goes only to an ephemeral variable, so it is never stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stackwire_config::Variable;
use stackwire_engine::Values;
use stackwire_hcl::codec::json;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, Hints, Severity};
use stackwire_hcl::eval::{Assignment, parse_variable, read_variables};
use stackwire_hcl::source::{SourceFile, Span};
use stackwire_hcl::value::Value;
use stackwire_proto::serde_protobuf;
use stackwire_proto::v1::{self, Input, input};

use crate::Error;

type Variables = BTreeMap<Arc<str>, Arc<Variable>>;

/// The values of the variables that are given one, converted to their types and with their marks.
///
/// A value that a later one overrides is not checked.
pub(super) fn resolve(
    variables: &Variables,
    of_deployment: Vec<Assignment>,
    inputs: &[Input],
    diagnostics: &mut Diagnostics,
) -> Values {
    let mut resolver = Resolver { hints: Hints::default(), variables, given: BTreeMap::new(), diagnostics };
    let sources = || inputs.iter().filter_map(|input| input.source.as_ref());
    for source in sources() {
        if let input::Source::Environment(assignment) = source {
            resolver.given.insert(assignment.name.as_str().into(), Given::Text(assignment));
        }
    }
    resolver.assign(of_deployment, Given::Value);
    for source in sources() {
        match source {
            input::Source::Variable(assignment) => resolver.variable(assignment),
            input::Source::File(file) => {
                let assignments = read_file(file, resolver.diagnostics);
                resolver.assign(assignments, Given::InFile);
            }
            input::Source::Environment(_) => {}
        }
    }
    let Resolver { given, diagnostics, .. } = resolver;
    let value =
        |(name, given): (Arc<str>, Given)| Some((name.clone(), given.value(variables.get(&name)?, diagnostics)));
    given.into_iter().filter_map(value).collect()
}

/// A request's inputs, parted by whether they may be stored.
#[derive(Default, Serialize, Deserialize)]
pub struct SplitInputs {
    #[serde(with = "serde_protobuf::each")]
    pub storable: Vec<Input>,
    #[serde(with = "serde_protobuf::each")]
    pub ephemeral: Vec<Input>,
    /// The variables that `ephemeral` gives values to.
    pub ephemeral_names: Vec<String>,
}

/// Leaves out what is given to no declared variable.
pub(super) fn split(variables: &Variables, inputs: &[Input]) -> Result<SplitInputs, Error> {
    let of_kind = |ephemeral| select(inputs, |name| variables.get(name).is_some_and(|it| it.ephemeral == ephemeral));
    let (ephemeral, names) = of_kind(true)?;
    Ok(SplitInputs { storable: of_kind(false)?.0, ephemeral, ephemeral_names: names.into_iter().collect() })
}

/// The part of an approval's inputs that is for the `awaited` variables, and the names of those that it lacks.
pub(crate) fn awaited_inputs(awaited: &[String], inputs: &[Input]) -> Result<(Vec<Input>, Vec<String>), Error> {
    for input in inputs {
        if let Some(input::Source::Variable(assignment)) = &input.source
            && !awaited.contains(&assignment.name)
        {
            return Err(Error::NotAwaitedInput(assignment.name.clone()));
        }
    }
    let (inputs, given) = select(inputs, |name| awaited.iter().any(|it| it == name))?;
    Ok((inputs, awaited.iter().filter(|name| !given.contains(*name)).cloned().collect()))
}

/// The inputs for some variables, and the names among them. A file is written anew, since a comment can hold a secret.
fn select(inputs: &[Input], is_wanted: impl Fn(&str) -> bool) -> Result<(Vec<Input>, BTreeSet<String>), Error> {
    let mut selected = Vec::new();
    let mut names = BTreeSet::new();
    for input in inputs {
        match &input.source {
            Some(input::Source::Variable(it) | input::Source::Environment(it)) if is_wanted(&it.name) => {
                names.insert(it.name.clone());
                selected.push(input.clone());
            }
            Some(input::Source::File(file)) => {
                let mut diagnostics = Diagnostics::new();
                let wanted = read_file(file, &mut diagnostics).into_iter().filter(|it| is_wanted(&it.name));
                if let Some(error) = diagnostics.iter().find(|it| it.is_error()) {
                    let place = error.subject.as_ref().map_or(file.path.clone(), ToString::to_string);
                    return Err(Error::InvalidInputs(format!("{place}: {}", error.summary)));
                }
                let values: Values = wanted.map(|it| (it.name, it.value)).collect();
                if !values.is_empty() {
                    names.extend(values.keys().map(ToString::to_string));
                    let values = Value::object(values);
                    let content = json::encode(&values, values.ty()).map_err(Error::Encoding)?.into();
                    let file = v1::File { path: format!("{}.json", file.path), content, ..v1::File::default() };
                    selected.push(Input { source: Some(input::Source::File(file)) });
                }
            }
            _ => {}
        }
    }
    Ok((selected, names))
}

fn read_file(file: &v1::File, diagnostics: &mut Diagnostics) -> Vec<Assignment> {
    let file = diagnostics.report(SourceFile::from_bytes(&file.path, file.content.to_vec()));
    file.map(|file| read_variables(&file, diagnostics)).unwrap_or_default()
}

/// Reports each variable that has neither a value nor a default.
pub(super) fn require(variables: &Variables, values: &Values, deployment: &str, diagnostics: &mut Diagnostics) {
    for (name, variable) in variables {
        if variable.default.is_none() && !values.contains_key(name) {
            let detail = format!(
                "Deployment `{deployment}` gives no value to `{name}`, which has no default. Set it with `--var`, \
                 `--var-file`, TF_VAR_{name}, or the `inputs` of a `deployment` block."
            );
            diagnostics.push(Diagnostic::error("No value for required variable", detail).at(&variable.span));
        }
    }
}

enum Given<'a> {
    Text(&'a v1::Assignment),
    Value(Value, Span),
    InFile(Value, Span),
}

impl Given<'_> {
    /// Unknown after an error.
    fn value(self, variable: &Variable, diagnostics: &mut Diagnostics) -> Value {
        let name = &variable.name;
        let takes_text = !variable.is_typed || variable.constraint.ty.is_primitive();
        let is_from_file = matches!(self, Self::InFile(..));
        let (value, span) = match self {
            // A variable set holds only text, which is read as that of `TF_VAR_…` is.
            Self::Value(value, span) if !takes_text && !value.marks().is_empty() && value.as_str().is_some() => {
                (parse_variable(name, value.as_str().unwrap_or_default(), diagnostics).with_marks(value.marks()), span)
            }
            Self::Value(value, span) | Self::InFile(value, span) => (value, span),
            Self::Text(assignment) if assignment.is_malformed => {
                let problem = format!("TF_VAR_{name} is not UTF-8.");
                diagnostics.push(Diagnostic::error("Invalid value for variable", problem).at(&variable.span));
                return Value::DYNAMIC;
            }
            Self::Text(assignment) if takes_text => (Value::string(assignment.text.as_str()), variable.span.clone()),
            Self::Text(assignment) => (parse_variable(name, &assignment.text, diagnostics), variable.span.clone()),
        };
        let problem = match variable.constraint.convert(&value) {
            _ if value.deep_marks().is_ephemeral() && !variable.ephemeral => format!(
                "The value for `{name}` is ephemeral, so the variable needs `ephemeral = true`. To store a value from \
                 a `store` block, read it as `store.TYPE.NAME.stable.KEY`."
            ),
            Ok(value) => return value,
            // The cause can name the keys of a map.
            Err(_) if is_from_file || variable.sensitive || variable.ephemeral || !value.deep_marks().is_empty() => {
                format!("The value for `{name}` does not fit its type, {}.", variable.constraint.ty.constraint_name())
            }
            Err(error) => format!("The value for `{name}` does not fit its type: {error}."),
        };
        diagnostics.push(Diagnostic::error("Invalid value for variable", problem).at(&span));
        Value::DYNAMIC
    }
}

struct Resolver<'a, 'd> {
    variables: &'a Variables,
    given: BTreeMap<Arc<str>, Given<'a>>,
    hints: Hints,
    diagnostics: &'d mut Diagnostics,
}

impl<'a> Resolver<'a, '_> {
    fn variable(&mut self, assignment: &'a v1::Assignment) {
        let error = self.undeclared(&assignment.name, Severity::Error);
        self.diagnostics.extend(error);
        self.given.insert(assignment.name.as_str().into(), Given::Text(assignment));
    }

    /// One file often serves several stacks, so a name too many is only a warning.
    fn assign(&mut self, assignments: Vec<Assignment>, given: fn(Value, Span) -> Given<'a>) {
        for Assignment { name, value, name_span, value_span } in assignments {
            let warning = self.undeclared(&name, Severity::Warning);
            self.diagnostics.extend(warning.map(|warning| warning.at(&name_span)));
            self.given.insert(name, given(value, value_span));
        }
    }

    fn undeclared(&mut self, name: &str, severity: Severity) -> Option<Diagnostic> {
        if self.variables.contains_key(name) {
            return None;
        }
        let detail = format!("The stack has no variable `{name}`.{}", self.hints.next(name, self.variables.keys()));
        Some(Diagnostic::new(severity, "Value for undeclared variable", detail))
    }
}
