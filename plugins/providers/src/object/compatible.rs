//! Checks that a later value is consistent with an earlier plan, like Terraform's `AssertObjectCompatible`.

use std::collections::HashSet;

use stackwire_hcl::value::{Path, PathError, Step, Value};

use super::pairing::Candidates;
use super::report::Report;
use super::{counterpart, element};
use crate::schema::{Block, Field, Nested, Nesting};

/// Known parts stay equal; an unknown may become anything within its type and refinements; lists and maps keep their
/// keys; a set may shrink as members coincide, but never grow. It serves for a final plan and for an applied result.
///
/// Problems never show what lies at or under a path in `hidden`, nor what the schema calls sensitive.
pub fn check_compatible(block: &Block, planned: &Value, actual: &Value, hidden: &[Path]) -> Vec<PathError> {
    let mut report = Report::new(block, hidden);
    check_object(&mut report, block, planned, actual);
    report.finish()
}

type Check<'a> = &'a dyn Fn(&mut Report, &Value, &Value);

fn check_object(report: &mut Report, block: &Block, planned: &Value, actual: &Value) {
    if planned == actual || !planned.is_known() || (planned.is_null() && actual.is_null()) {
        return;
    }
    if !planned.is_container() || !actual.is_container() {
        return report_change(report, planned, actual);
    }
    for (position, (name, field)) in block.fields().enumerate() {
        let planned = element(planned, position);
        let actual = element(actual, position);
        report.inside(Step::Attribute(name.clone()), |report| match field {
            Field::Attribute(_) => check_value(report, planned, actual),
            Field::Block(nested) => check_blocks(report, nested, planned, actual),
        });
    }
}

fn check_blocks(report: &mut Report, nested: &Nested, planned: &Value, actual: &Value) {
    let check_block: Check = &|report, planned, actual| check_object(report, &nested.block, planned, actual);
    match nested.nesting {
        Nesting::Single | Nesting::Group => check_block(report, planned, actual),
        // Providers built on the legacy SDK return null when there are no blocks.
        _ if planned == actual || !planned.is_container() || !actual.is_container() => {}
        Nesting::List | Nesting::Map => check_elements(report, planned, actual, check_block),
        Nesting::Set => check_set(report, planned, actual, Some(&nested.block), check_block),
    }
}

fn check_value(report: &mut Report, planned: &Value, actual: &Value) {
    if planned == actual || planned.ty().is_dynamic() {
        return;
    }
    if !actual.ty().conforms_to(planned.ty()) {
        report.add(format!("was a {}, and is now a different {}", planned.ty().keyword(), actual.ty().keyword()));
    } else if !planned.is_known() {
        if !planned.admits(actual) {
            report.add(format!("is now {}, which the plan ruled out", report.describe(actual)));
        }
    } else if planned.is_container() && actual.is_container() {
        if planned.ty().is_set() {
            check_set(report, planned, actual, None, &check_value);
        } else {
            check_elements(report, planned, actual, &check_value);
        }
    } else if planned.known_equals(actual) != Some(true) {
        report_change(report, planned, actual);
    }
}

fn check_elements(report: &mut Report, planned: &Value, actual: &Value, check: Check) {
    for (position, member) in planned.elements().iter().enumerate() {
        report.inside(planned.step_to(position), |report| match counterpart(planned, position, actual) {
            Some(later) => check(report, member, later),
            None => report.add("was planned, and is now gone"),
        });
    }
    for position in (0..actual.len()).filter(|position| counterpart(actual, *position, planned).is_none()) {
        report.inside(actual.step_to(position), |report| report.add("has appeared, and was not planned"));
    }
}

/// Every member on each side must match one on the other. `block` is the members' schema, if they are blocks.
fn check_set(report: &mut Report, planned: &Value, actual: &Value, block: Option<&Block>, check: Check) {
    if actual.len() > planned.len() {
        return report.add(format!("had {} members, and now has {}", planned.len(), actual.len()));
    }
    let positions = wholly_known_positions(planned.elements(), block);
    let fits = |planned: &Value, actual: &Value| report.passes(|trial| check(trial, planned, actual));
    let have_partners = |members: &[Value], others: &[Value], fits: &dyn Fn(&Value, &Value) -> bool| {
        let equal: HashSet<&Value> = others.iter().collect();
        let candidates = Candidates::new(others, &positions);
        members.iter().all(|member| equal.contains(member) || candidates.any(member, |other| fits(member, other)))
    };
    if !have_partners(planned.elements(), actual.elements(), &fits) {
        report.add("a planned member matches none of the present ones");
    } else if !have_partners(actual.elements(), planned.elements(), &|actual, planned| fits(planned, actual)) {
        report.add("a member matches none of the planned ones");
    }
}

/// The attributes that are wholly known in every planned object, so that a matching object must have equal values.
fn wholly_known_positions(planned: &[Value], block: Option<&Block>) -> Vec<usize> {
    let Some(first) = planned.first().filter(|first| first.ty().as_object().is_some()) else { return Vec::new() };
    let is_settled = |part: &Value| part.is_wholly_known() && !part.ty().has_dynamic();
    (0..first.len())
        .filter(|position| block.is_none_or(|block| block.attribute(&first.keys()[*position]).is_some()))
        .filter(|position| planned.iter().all(|member| member.element(*position).is_some_and(is_settled)))
        .collect()
}

fn report_change(report: &mut Report, planned: &Value, actual: &Value) {
    report.add(format!("was {}, and is now {}", report.describe(planned), report.describe(actual)));
}
