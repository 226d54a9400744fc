//! Writes a design as stack and module files.

use super::design::{ALL_KEYS, Body, Fate, Keys, Link, Place, Repetition, Resource, Unit};

const ANCHORS: &str = "list(object({ id = string, revision = number }))";

pub fn files(stack: &[Unit]) -> String {
    let mut all = String::new();
    write_stack(stack, "", &mut all);
    all
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

fn for_each(keys: &Keys, gate: Option<&str>) -> String {
    let keys = list(keys.iter().map(|key| format!("\"{key}\"")));
    match gate {
        Some(gate) => format!("  for_each = toset([for key in {keys} : key if {gate}])\n"),
        None => format!("  for_each = toset({keys})\n"),
    }
}

fn anchors_of(unit: &Unit) -> String {
    match unit.keys {
        None => format!("{}.u{}.anchors", kind(unit), unit.id),
        Some(_) => format!("[for it in {}.u{} : it.anchors]", kind(unit), unit.id),
    }
}

fn kind(unit: &Unit) -> &'static str {
    if matches!(unit.body, Body::Stack(_)) { "stack" } else { "component" }
}

fn write_stack(stack: &[Unit], folder: &str, all: &mut String) {
    let mut text = format!("\n#- {folder}main.tfcomponent.hcl\n@lab\nprovider \"lab\" \"main\" {{}}\n");
    text += "variable \"path\" {\n  type = string\n  default = \"\"\n}\n";
    text += &format!("variable \"needs\" {{\n  type = {ANCHORS}\n  default = []\n}}\n");
    for unit in stack {
        text += &unit_blocks(unit, stack);
        let folder = format!("{folder}u{}/", unit.id);
        match &unit.body {
            Body::Stack(inner) => write_stack(inner, &folder, all),
            Body::Component { anchor_value, resources } => write_module(*anchor_value, resources, &folder, all),
        }
    }
    let anchors = list(stack.iter().filter(|unit| unit.fate == Fate::Declared).map(anchors_of));
    *all += &format!("{text}output \"anchors\" {{\n  type = {ANCHORS}\n  value = flatten({anchors})\n}}");
}

fn unit_blocks(unit: &Unit, stack: &[Unit]) -> String {
    let id = unit.id;
    let kind = kind(unit);
    let inherited = if unit.inherits { Some("var.needs".to_owned()) } else { None };
    let needs = list(unit.uses(stack).map(anchors_of).chain(inherited));
    let gate = format!("alltrue([for it in flatten({needs}) : it.revision > 0])");
    let gate = if unit.gated && unit.fate == Fate::Declared { Some(&*gate) } else { None };
    let (index, suffix) = if unit.keys.is_some() { ("[each.key]", ":${each.key}") } else { ("", "") };
    let path = format!("path = \"${{var.path}}u{id}{suffix}/\"");
    let source = format!("  source = \"./u{id}\"\n");
    let providers = if kind == "component" { "  providers = { lab = provider.lab.main }\n" } else { "" };
    let mut text = String::new();
    let mut gone = unit.keys.as_ref().map(|_| Keys::from(ALL_KEYS));
    if unit.fate == Fate::Declared {
        let repeat = unit.keys.as_ref().map(|keys| for_each(keys, gate)).unwrap_or_default();
        let inputs = format!("  inputs = {{ {path}, needs = flatten({needs}) }}\n");
        text += &format!("{kind} \"u{id}\" {{\n{repeat}{source}{inputs}{providers}}}\n");
        let Some((all, keys)) = gone.zip(unit.keys.as_ref()) else { return text };
        gone = Some(&all - keys);
    }
    let repeat = gone.map(|keys| for_each(&keys, gate)).unwrap_or_default();
    let inputs = if kind == "stack" { format!("  inputs = {{ {path} }}\n") } else { String::new() };
    let forget = if unit.fate == Fate::Forgotten { "  lifecycle { destroy = false }\n" } else { "" };
    text + &format!("removed {{\n{repeat}  from = {kind}.u{id}{index}\n{source}{inputs}{providers}{forget}}}\n")
}

fn write_module(anchor_value: u32, module: &[Resource], folder: &str, all: &mut String) {
    let mut text = format!(
        r#"
#- {folder}main.tf
@lab
variable "path" {{ type = string }}
variable "needs" {{ type = {ANCHORS} }}
resource "lab_object" "anchor" {{
  name = "${{var.path}}anchor"
  value = "{anchor_value}"
  needs = var.needs[*].id
}}
output "anchors" {{ value = [{{ id = lab_object.anchor.id, revision = lab_object.anchor.revision }}] }}
"#
    );
    for resource in module {
        let last = resource.places.len() - 1;
        for version in 0..last {
            let from = address(resource, version);
            let to = address(resource, version + 1);
            text += &format!("moved {{\n  from = {from}\n  to = {to}\n}}\n");
        }
        if let Some(id) = resource.origin.as_ref().and_then(|origin| origin.import.as_ref()) {
            text += &format!("import {{\n  to = {}\n  id = \"{id}\"\n}}\n", address(resource, last));
        }
        text += &match resource.fate {
            Fate::Declared => resource_blocks(resource, module, folder, all),
            Fate::Destroyed => String::new(),
            Fate::Forgotten => {
                format!("removed {{\n  from = {}\n  lifecycle {{ destroy = false }}\n}}\n", address(resource, last))
            }
        };
    }
    *all += text.trim_end();
}

fn address(resource: &Resource, version: usize) -> String {
    let label = format!("r{}_{version}", resource.id);
    match resource.places[version] {
        Place::Root => format!("lab_object.{label}"),
        Place::Module => format!("module.{label}.lab_object.this"),
        Place::RepeatedModule => format!("module.{label}"),
    }
}

/// What the root module calls the resource, or the module around it.
fn reference(resource: &Resource) -> String {
    address(resource, resource.places.len() - 1).trim_end_matches(".lab_object.this").to_owned()
}

fn ids(resource: &Resource, only_first: bool) -> String {
    let name = reference(resource);
    match (resource.places.last().unwrap(), &resource.repetition) {
        (Place::Module, _) if only_first => format!("[{name}.ids[0]]"),
        (Place::Module, _) => format!("{name}.ids"),
        (_, Repetition::Single) => format!("[{name}.id]"),
        (_, Repetition::Count(_)) if only_first => format!("[{name}[0].id]"),
        (_, Repetition::ForEach(keys)) if only_first => format!("[{name}[\"{}\"].id]", keys.first().unwrap()),
        _ => format!("[for it in {name} : it.id]"),
    }
}

fn resource_blocks(resource: &Resource, module: &[Resource], folder: &str, all: &mut String) -> String {
    let links = resource.links(module);
    let ids_of = |kinds: &[Link]| -> Vec<_> {
        links.iter().filter(|(_, it)| kinds.contains(it)).map(|(other, it)| ids(other, *it == Link::First)).collect()
    };
    let outside = if resource.inherits { Some("var.needs[*].id".to_owned()) } else { None };
    let needs = ids_of(&[Link::All, Link::First, Link::Loose, Link::Keys]).into_iter().chain(outside);
    let needs = format!("flatten({})", list(needs));
    let zone =
        format!("jsonencode(flatten([{}, {}]))", resource.zone, list(ids_of(&[Link::All, Link::First, Link::Keys])));
    let waits = list(links.iter().filter(|(_, it)| *it == Link::DependsOn).map(|(other, _)| reference(other)));
    let gate = if resource.gated { "lab_object.anchor.revision > 0" } else { "true" };
    let gate = &format!("({gate} && alltrue([for id in flatten({}) : length(id) > 0]))", list(ids_of(&[Link::Keys])));
    let repeat = |gate: &str| match &resource.repetition {
        Repetition::Single => String::new(),
        Repetition::Count(count) => format!("  count = {gate} ? {count} : 0\n"),
        Repetition::ForEach(keys) => for_each(keys, Some(gate)),
    };
    let key = match resource.repetition {
        Repetition::Single => "0",
        Repetition::Count(_) => "${count.index}",
        Repetition::ForEach(_) => "${each.key}",
    };
    let id = resource.id;
    let label = format!("r{}_{}", resource.id, resource.places.len() - 1);
    let name = match &resource.origin {
        Some(origin) => format!("\"{}:{key}\"", origin.name),
        None => format!("\"${{var.path}}r{id}:{key}\""),
    };
    let lifecycle = if resource.creates_first { "  lifecycle { create_before_destroy = true }\n" } else { "" };
    let block = |label: &str, head: &str, name: &str, needs: &str, zone: &str| {
        let arguments =
            format!("  name = {name}\n  value = \"{}\"\n  needs = {needs}\n  zone = {zone}\n", resource.value);
        format!("resource \"lab_object\" \"{label}\" {{\n{head}{arguments}{lifecycle}}}\n")
    };
    let (call, inner) = match resource.places.last().unwrap() {
        Place::Root => {
            return block(&label, &format!("{}  depends_on = {waits}\n", repeat(gate)), &name, &needs, &zone);
        }
        Place::Module => {
            let ids = match resource.repetition {
                Repetition::Single => "[lab_object.this.id]",
                _ => "[for it in lab_object.this : it.id]",
            };
            let inner = block("this", &repeat("var.gate"), &name, "var.needs", "var.zone");
            let inner = format!("variable \"gate\" {{}}\n{inner}output \"ids\" {{ value = {ids} }}");
            (format!("  path = var.path\n  gate = {gate}\n"), inner)
        }
        Place::RepeatedModule => {
            let inner = block("this", "", "var.path", "var.needs", "var.zone");
            (format!("{}  path = {name}\n", repeat(gate)), inner + "output \"id\" { value = lab_object.this.id }")
        }
    };
    let variables = ["path", "needs", "zone"].map(|name| format!("variable \"{name}\" {{}}\n")).concat();
    *all += &format!("\n#- {folder}r{id}/main.tf\n@lab\n{variables}{inner}");
    let arguments = format!("{call}  needs = {needs}\n  zone = {zone}\n  depends_on = {waits}\n");
    format!("module \"{label}\" {{\n  source = \"./r{id}\"\n{arguments}}}\n")
}
