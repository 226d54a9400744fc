//! Evaluates a caller's expressions against a stored state.
//!
//! Invariant: no secret of the state is in the answer, also where an expression has taken its mark away.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stackwire_addrs::Pattern;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::parse_expression;
use stackwire_hcl::value::{Marks, Value};
use stackwire_proto::serde_protobuf;
use stackwire_proto::v1::{self, EvaluateRequest, EvaluateResponse, evaluate_response};
use stackwire_rpcapi::secrets::SensitiveAttributes;
use stackwire_rpcapi::{operation, state};
use tokio_util::sync::CancellationToken;

use crate::masking::Masker;
use crate::round::for_engine;
use crate::{Error, Project};

#[derive(Serialize, Deserialize)]
pub struct Evaluation {
    #[serde(with = "serde_protobuf")]
    pub request: EvaluateRequest,
    pub entries: Vec<(String, Bytes)>,
    pub sensitive_attributes: Vec<(String, String)>,
    /// Whether providers may be started on this machine, for their schemas and functions.
    pub runs_providers: bool,
}

impl Evaluation {
    pub fn place(&self) -> Result<Pattern, Error> {
        let address = &self.request.address;
        if address.is_empty() { Ok(Pattern::default()) } else { address.parse().map_err(Error::InvalidAddress) }
    }

    pub(crate) async fn against(self, project: &Project, stop: CancellationToken) -> Result<EvaluateResponse, Error> {
        let place = self.place()?;
        let stored = state::decode(&self.entries)?;
        let (masker, mut attributes) = (Masker::default(), SensitiveAttributes::default());
        attributes.add(self.sensitive_attributes);
        state::add_secrets(&masker.secrets, &stored.state, &self.entries, &attributes);

        let files: Vec<_> =
            self.request.expressions.into_iter().map(|text| SourceFile::new("<expression>", text + "\n")).collect();
        let mut diagnostics = Diagnostics::new();
        let mut parse = |file| {
            let errors = diagnostics.error_count();
            Some(parse_expression(file, &mut diagnostics)).filter(|_| diagnostics.error_count() == errors)
        };
        let exprs: Vec<_> = files.iter().map(&mut parse).collect();
        let options = operation::Options { stop, secrets: Some(masker.secrets.clone()), ..Default::default() };
        let inputs = for_engine(stored.state.variables.clone());
        let asked = (place, exprs.iter().flatten().cloned().collect());
        let (inspected, found) = project.stack.inspect(&stored, inputs, asked, options).await;
        let inspected = inspected.unwrap_or_default();

        let describe = |mut diagnostic: Diagnostic| -> v1::Diagnostic {
            masker.mask_sentences(std::slice::from_mut(&mut diagnostic.summary));
            masker.mask_sentences(std::slice::from_mut(&mut diagnostic.detail));
            project.describe(&diagnostic)
        };
        let mut diagnostics: Vec<_> = diagnostics.into_iter().chain(found).collect();
        let mut values = inspected.values.into_iter();
        let mut results = Vec::new();
        for (file, expr) in files.iter().zip(exprs) {
            let is_own =
                |it: &mut Diagnostic| it.subject.as_ref().is_some_and(|at| std::sync::Arc::ptr_eq(at.file(), file));
            let value = expr.and_then(|expr| {
                let takes_marks_off = expr.calls().iter().any(|call| call.name.ends_with("nonsensitive"));
                values.next()?.map(|value| if takes_marks_off { value.with_marks(Marks::SENSITIVE) } else { value })
            });
            results.push(evaluate_response::Result {
                incomplete: value.as_ref().is_some_and(|it| !it.is_wholly_known()),
                value: value.map(|it| state::describe_value(&shown(it), &masker.secrets)).transpose()?,
                diagnostics: diagnostics.extract_if(.., is_own).map(describe).collect(),
            });
        }
        if diagnostics.iter().any(Diagnostic::is_error) && results.iter().all(|it| it.value.is_none()) {
            results.clear();
        }
        let diagnostics = diagnostics.into_iter().map(describe).collect();
        Ok(EvaluateResponse { results, diagnostics, names: inspected.names, omitted: None })
    }
}

/// JSON has no unknown values, and an ephemeral one is as secret as a sensitive one.
fn shown(value: Value) -> Value {
    let marks = if value.marks().is_ephemeral() { Marks::SENSITIVE } else { value.marks() };
    let value = value.unmark().0;
    let rebuilt = match () {
        () if !value.is_known() => Value::string("(known after apply)"),
        () if value.is_wholly_known() && !value.deep_marks().is_ephemeral() => value,
        () if value.ty().is_mapping() => {
            Value::object(value.entries().map(|(name, it)| (name.clone(), shown(it.clone()))))
        }
        () => Value::tuple(value.elements().iter().cloned().map(shown)),
    };
    rebuilt.with_marks(marks)
}
