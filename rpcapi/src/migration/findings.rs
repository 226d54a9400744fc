//! What is wrong with the places of instances, one by one or with those that are alike together.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_addrs::ResourceInstance;
use stackwire_hcl::diagnostic::{Diagnostic, Severity};

const EXAMPLES: usize = 3;

/// Its texts end a sentence.
pub(super) struct Problem {
    pub text: String,
    /// What it shares with others, if `text` names something of one instance.
    pub in_general: Option<&'static str>,
}

impl From<String> for Problem {
    fn from(text: String) -> Self {
        Problem { text, in_general: None }
    }
}

pub(super) struct Finding {
    pub severity: Severity,
    pub from: ResourceInstance,
    pub to: String,
    pub problem: Problem,
}

impl Finding {
    pub fn diagnostic(&self) -> Diagnostic {
        let Finding { severity, from, to, problem } = self;
        let summary = if *severity == Severity::Error { "Cannot migrate an object" } else { "Doubtful mapping" };
        Diagnostic::new(*severity, summary, format!("`{from}` is mapped to `{to}`, but {}", problem.text))
    }

    fn reason(&self) -> &str {
        self.problem.in_general.unwrap_or(&self.problem.text)
    }
}

/// One diagnostic for each reason, in the order in which the reasons first came up.
pub(super) fn grouped(findings: &[Finding]) -> Vec<Diagnostic> {
    let mut positions = BTreeMap::new();
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in findings {
        let at = *positions.entry(finding.reason()).or_insert(groups.len());
        match groups.get_mut(at) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups.into_iter().map(describe).collect()
}

fn describe(group: Vec<&Finding>) -> Diagnostic {
    let (first, count) = (group[0], group.len());
    if count == 1 {
        return first.diagnostic();
    }
    let is_one_text = group.iter().all(|finding| finding.problem.text == first.problem.text);
    let reason = if is_one_text { &first.problem.text } else { first.reason() };
    // Examples from different blocks say more than the first few of one block.
    let mut blocks = BTreeSet::new();
    let (mut examples, others): (Vec<_>, Vec<_>) = group.into_iter().partition(|it| blocks.insert(it.from.config()));
    examples.extend(others);

    let mut detail = format!("Each has a place, but {reason}");
    for Finding { from, to, problem, .. } in examples.into_iter().take(EXAMPLES) {
        detail += &format!("\n  `{from}` is mapped to `{to}`");
        if !is_one_text {
            detail += &format!(", but {}", problem.text);
        }
    }
    if count > EXAMPLES {
        detail += &format!("\n  and {} more", count - EXAMPLES);
    }
    match first.severity {
        Severity::Error => Diagnostic::error(format!("Cannot migrate {count} instances"), detail),
        _ => Diagnostic::warning(format!("Doubtful mapping of {count} instances"), detail),
    }
}
