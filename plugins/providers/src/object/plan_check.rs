//! Checks that a provider's plan keeps to the configuration.

use stackwire_hcl::value::{Path, PathError, Step, Value};

use super::report::Report;
use super::{NULL, counterpart, element, equal_ignoring_refinements};
use crate::schema::{Attribute, Block, Field, Nested, Nesting};

/// Checks that a provider's value has the schema's type.
pub fn check_shape(block: &Block, value: &Value) -> Result<(), PathError> {
    value.ty().check_conforms_to(block.implied_type())
}

/// A configured attribute is planned as configured, or as its prior value if the provider sees no difference; an
/// unset one stays null unless it is computed; blocks are neither added nor lost.
///
/// Problems never show what lies at or under a path in `hidden`, nor what the schema calls sensitive.
pub fn check_plan(block: &Block, prior: &Value, config: &Value, planned: &Value, hidden: &[Path]) -> Vec<PathError> {
    let mut report = Report::new(block, hidden);
    check_object(&mut report, block, ComparedValues { prior, config, planned });
    report.finish()
}

#[derive(Clone, Copy)]
struct ComparedValues<'a> {
    prior: &'a Value,
    config: &'a Value,
    planned: &'a Value,
}

impl ComparedValues<'_> {
    fn report_mismatch(self, report: &mut Report) {
        let planned = report.describe(self.planned);
        let config = report.describe(self.config);
        report.add(format!("planned {planned}, but the configuration has {config}"));
    }

    /// Reports unless both the configuration and the plan hold something to look into.
    fn can_descend(self, report: &mut Report) -> bool {
        let both = self.config.is_container() && self.planned.is_container();
        if !both && !equal_ignoring_refinements(self.config, self.planned) {
            self.report_mismatch(report);
        }
        both
    }
}

fn check_object(report: &mut Report, block: &Block, objects: ComparedValues) {
    if objects.planned == objects.config || !objects.can_descend(report) {
        return;
    }
    for (position, (name, field)) in block.fields().enumerate() {
        let [prior, config, planned] = [objects.prior, objects.config, objects.planned].map(|it| element(it, position));
        if equal_ignoring_refinements(planned, config) {
            continue;
        }
        let parts = ComparedValues { prior, config, planned };
        report.inside(Step::Attribute(name.clone()), |report| match field {
            Field::Attribute(attribute) => check_attribute(report, attribute, parts),
            Field::Block(_) if field.is_left_to_provider(config) => {}
            // `ignore_changes` can copy a legacy SDK provider's null into the configuration.
            Field::Block(nested) if config.is_null() && nested.nesting.is_collection() => {
                check_nested(report, nested, ComparedValues { config: &nested.empty_value(), ..parts });
            }
            Field::Block(nested) => check_nested(report, nested, parts),
        });
    }
}

fn check_attribute(report: &mut Report, attribute: &Attribute, values: ComparedValues) {
    let ComparedValues { prior, config, planned } = values;
    let keeps_prior = planned == prior && !prior.is_null() && !config.is_null();
    let is_providers_choice = attribute.is_computed_only() || (attribute.computed && config.is_null());
    match &attribute.nested {
        _ if keeps_prior || is_providers_choice || (attribute.write_only && planned.is_null()) => {}
        // The number of blocks in a set is left to the provider, but that of objects in an attribute is not.
        Some(nested) if nested.nesting == Nesting::Set && lengths_differ(planned, config) => {
            report_count(report, values)
        }
        Some(nested) => check_nested(report, nested, values),
        // Only the types of two nulls can differ, and only where the schema leaves the type open.
        None if planned.is_null() && config.is_null() => {}
        None => values.report_mismatch(report),
    }
}

fn check_nested(report: &mut Report, nested: &Nested, values: ComparedValues) {
    if !nested.nesting.is_collection() {
        return check_object(report, &nested.block, values);
    }
    if !values.can_descend(report) {
        return;
    }
    let ComparedValues { prior, config, planned } = values;
    if nested.nesting == Nesting::Set {
        // Members cannot be paired reliably, so little can be checked.
        let has_unknown_member = |set: &Value| set.elements().iter().any(|member| !member.is_known());
        if has_unknown_member(planned) && !has_unknown_member(config) {
            report.add("planned a wholly unknown member, where only its attributes may be unknown");
        }
        return;
    }
    if planned.len() != config.len() {
        return report_count(report, values);
    }
    for (position, member) in planned.elements().iter().enumerate() {
        let [prior, config] = [prior, config].map(|other| counterpart(planned, position, other).unwrap_or(&NULL));
        report.inside(planned.step_to(position), |report| {
            check_object(report, &nested.block, ComparedValues { prior, config, planned: member });
        });
    }
}

/// Whether two sets are sure to differ in length, however their unknown members turn out.
fn lengths_differ(a: &Value, b: &Value) -> bool {
    let exceeds = |a: &Value, b: &Value| b.length_bounds().1.is_some_and(|most| a.length_bounds().0 > most);
    a.is_container() && b.is_container() && (exceeds(a, b) || exceeds(b, a))
}

fn report_count(report: &mut Report, ComparedValues { config, planned, .. }: ComparedValues) {
    report.add(format!("planned {} members, but the configuration has {}", planned.len(), config.len()));
}
