//! The `lifecycle` block of a resource.

use stackwire_addrs::{self as addrs, ResourceMode};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::syntax::{Address, AddressStep, Block, Body, BodySchema, Content, Expr};

use crate::KeyedName;
use crate::decode::{self, Report, Schema, optional};
use crate::module::{ActionEvent, ActionTrigger, IgnoreChanges, Lifecycle, OnFailure, ReplaceTrigger, TriggeredAction};

/// Reads the block, and refuses what only a managed resource can have.
pub(super) fn content(body: &Body, mode: ResourceMode, diagnostics: &mut Diagnostics) -> Content {
    static LIFECYCLE: Schema = Schema::new(|| {
        optional(&["create_before_destroy", "prevent_destroy", "destroy", "ignore_changes", "replace_triggered_by"])
            .block("precondition", &[])
            .block("postcondition", &[])
            .block("action_trigger", &[])
    });
    let mut content = body.content(&LIFECYCLE, diagnostics);
    if mode != ResourceMode::Managed {
        let arguments = content.attributes.drain(..).map(|attribute| (attribute.name, attribute.name_span));
        let triggers = content.blocks.extract_if(.., |block| &*block.type_name == "action_trigger");
        for (name, span) in arguments.chain(triggers.map(|block| (block.type_name, block.type_span))) {
            let detail = format!("Only the `lifecycle` of a `resource` block can have `{name}`.");
            diagnostics.error(&span, "Unsupported lifecycle setting", detail);
        }
    }
    content
}

pub(super) fn decode(content: &Content, diagnostics: &mut Diagnostics) -> Lifecycle {
    let triggers = decode::list(content, "replace_triggered_by", diagnostics);
    Lifecycle {
        create_before_destroy: decode::bool_argument(content, "create_before_destroy", diagnostics),
        prevent_destroy: decode::flag(content, "prevent_destroy", diagnostics),
        forgets: decode::bool_argument(content, "destroy", diagnostics) == Some(false),
        ignore_changes: ignore_changes(content, diagnostics),
        replace_triggered_by: triggers.iter().filter_map(|expr| replace_trigger(expr, diagnostics)).collect(),
        action_triggers: content.blocks_of("action_trigger").map(|block| action_trigger(block, diagnostics)).collect(),
    }
}

fn ignore_changes(content: &Content, diagnostics: &mut Diagnostics) -> IgnoreChanges {
    let Some(expr) = content.expr("ignore_changes") else { return IgnoreChanges::default() };
    if expr.as_keyword().as_deref() == Some("all") {
        return IgnoreChanges::All;
    }
    if expr.as_list().unwrap_or_default().iter().any(|it| it.span().text() == "\"*\"") {
        diagnostics.error(expr.span(), "Invalid wildcard", "To ignore everything, write `ignore_changes = all`.");
        return IgnoreChanges::All;
    }
    IgnoreChanges::Paths(decode::traversals(content, "ignore_changes", diagnostics))
}

fn replace_trigger(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<ReplaceTrigger> {
    let trigger = expr.without_interpolation().as_address().and_then(split_trigger);
    if trigger.is_none() {
        let detail = "Each entry must name a managed resource, one of its instances or a part of one. \
                      An index must be a literal, `count.index` or `each.key`.";
        diagnostics.error(expr.span(), "Invalid replace_triggered_by entry", detail);
    }
    trigger
}

fn split_trigger(Address { root, steps, span }: Address) -> Option<ReplaceTrigger> {
    const OTHER_ROOTS: [&str; 11] =
        ["var", "local", "module", "data", "ephemeral", "action", "each", "count", "self", "path", "terraform"];
    let is_allowed = |step: &AddressStep| match step {
        AddressStep::Attribute { .. } => true,
        AddressStep::Index { key, .. } => match key.as_traversal() {
            Some(it) if it.steps.len() == 1 => {
                matches!((&*it.root, it.attribute(0).map(|it| &**it)), ("count", Some("index")) | ("each", Some("key")))
            }
            _ => key.traversals().is_empty() && key.calls().is_empty(),
        },
    };
    if OTHER_ROOTS.contains(&&*root) || !steps.iter().all(is_allowed) {
        return None;
    }
    let mut steps = steps.into_iter().peekable();
    let mut next_name = || match steps.next()? {
        AddressStep::Attribute { name, .. } => Some(name),
        AddressStep::Index { .. } => None,
    };
    let type_name = if &*root == "resource" { next_name()? } else { root };
    let resource = addrs::Resource::new(ResourceMode::Managed, type_name, next_name()?);
    let key = match steps.next_if(|step| matches!(step, AddressStep::Index { .. })) {
        Some(AddressStep::Index { key, .. }) => Some(key),
        _ => None,
    };
    Some(ReplaceTrigger { resource, key, path: steps.collect(), span })
}

fn action_trigger(block: &Block, diagnostics: &mut Diagnostics) -> ActionTrigger {
    const EVENTS: [(&str, ActionEvent); 6] = [
        ("before_create", ActionEvent::BeforeCreate),
        ("after_create", ActionEvent::AfterCreate),
        ("before_update", ActionEvent::BeforeUpdate),
        ("after_update", ActionEvent::AfterUpdate),
        ("before_destroy", ActionEvent::BeforeDestroy),
        ("after_destroy", ActionEvent::AfterDestroy),
    ];
    const ON_FAILURE: [(&str, OnFailure); 3] =
        [("halt", OnFailure::Halt), ("taint", OnFailure::Taint), ("continue", OnFailure::Continue)];
    static TRIGGER: Schema = Schema::new(|| {
        BodySchema::new().required("events").required("actions").optional("condition").optional("on_failure")
    });
    let content = block.body.content(&TRIGGER, diagnostics);
    for name in ["events", "actions"] {
        if content.expr(name).and_then(Expr::as_list).is_some_and(<[_]>::is_empty) {
            diagnostics.error(
                &block.header_span,
                "Empty action trigger",
                format!("`{name}` needs at least one entry."),
            );
        }
    }
    let mut events = Vec::new();
    for expr in decode::list(&content, "events", diagnostics) {
        match decode::keyword(expr, &EVENTS, diagnostics) {
            Some(event) if events.contains(&event) => {
                diagnostics.error(expr.span(), "Duplicate event", "This event is listed already.");
            }
            event => events.extend(event),
        }
    }
    let on_failure = content.expr("on_failure").and_then(|expr| decode::keyword(expr, &ON_FAILURE, diagnostics));
    let actions = decode::list(&content, "actions", diagnostics).iter();
    ActionTrigger {
        events,
        condition: content.expr("condition").cloned(),
        actions: actions.filter_map(|expr| triggered_action(expr, diagnostics)).collect(),
        on_failure: on_failure.unwrap_or_default(),
        span: block.header_span.clone(),
    }
}

fn triggered_action(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<TriggeredAction> {
    let names = expr.without_interpolation().as_address().and_then(decode::keyed_names).unwrap_or_default();
    if let [KeyedName { name: root, key: None }, KeyedName { name: type_name, key: None }, last] = &names[..]
        && &**root == "action"
    {
        let action = addrs::Action { type_name: type_name.clone(), name: last.name.clone() };
        return Some(TriggeredAction { action, key: last.key.clone(), span: expr.span().clone() });
    }
    let detail = "Each entry must have the form `action.TYPE.NAME` or `action.TYPE.NAME[KEY]`.";
    diagnostics.error(expr.span(), "Invalid action reference", detail);
    None
}
