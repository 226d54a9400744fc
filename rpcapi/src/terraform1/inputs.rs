//! The input values of a request, and diagnostics that point back at them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use stackwire_addrs::Address;
use stackwire_engine::{Input, Inputs};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::{SourceFile, Span};
use stackwire_proto::terraform1::stacks::DynamicValueWithSource;
use stackwire_proto::terraform1::{self, SourceRange};
use tonic::Status;

use super::invalid;
use crate::encoding::values;

/// Where the client says that its inputs were written. We have no such text, so an empty file stands for each place.
#[derive(Clone, Default)]
pub(super) struct InputRanges(HashMap<Span, SourceRange>);

pub(super) fn read(given: BTreeMap<String, DynamicValueWithSource>) -> Result<(Inputs, InputRanges), Status> {
    let mut inputs = Inputs::new();
    let mut ranges = InputRanges::default();
    for (name, DynamicValueWithSource { value, source_range }) in given {
        let value = values::read_described(&value.unwrap_or_default())
            .map_err(|problem| invalid(format_args!("the value of input `{name}` cannot be decoded: {problem}")))?;
        let span = source_range.map(|range| {
            let span = SourceFile::new(format!("{}#{name}", range.source_addr), "").span(0..0);
            ranges.0.insert(span.clone(), range);
            span
        });
        inputs.insert(name.into(), Input { value, span });
    }
    Ok((inputs, ranges))
}

impl InputRanges {
    pub fn describe(&self, diagnostic: &Diagnostic) -> terraform1::Diagnostic {
        self.place(diagnostic, values::describe_diagnostic(diagnostic))
    }

    /// Only a client that takes extended progress is told what a diagnostic is `about`.
    pub fn describe_about(
        &self,
        diagnostic: &Diagnostic,
        about: Option<Arc<Address>>,
        is_extended: bool,
    ) -> terraform1::Diagnostic {
        match is_extended {
            true => self.place(diagnostic, values::describe_diagnostic_in_full(diagnostic, about.as_deref())),
            false => self.describe(diagnostic),
        }
    }

    fn place(&self, diagnostic: &Diagnostic, described: terraform1::Diagnostic) -> terraform1::Diagnostic {
        let given = |span: &Option<Span>| self.0.get(span.as_ref()?).cloned();
        terraform1::Diagnostic {
            subject: given(&diagnostic.subject).or(described.subject),
            context: given(&diagnostic.context).or(described.context),
            ..described
        }
    }
}
