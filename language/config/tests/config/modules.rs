//! The declarations of a module, and the mistakes in them.

use insta::assert_snapshot;
use stackwire_addrs::ResourceMode;
use stackwire_config::Repetition;
use stackwire_config::module::{ActionEvent, IgnoreChanges, Module, Resource};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::syntax::Body;
use stackwire_hcl::value::Value;

use crate::fixture::{check_module, tree};

fn managed<'a>(module: &'a Module, name: &str) -> &'a Resource {
    module.resource(ResourceMode::Managed, &"lab_item".into(), &name.into()).unwrap()
}

fn arguments(body: &Body) -> Vec<String> {
    let attributes = body.just_attributes(&mut Diagnostics::new());
    attributes.iter().map(|it| format!("{} = {}", it.name, it.expr.span().text())).collect()
}

#[test]
fn both_syntaxes_declare_the_same_resource() {
    let tree = tree(
        r#"
action "lab_notify" "hello" {}
resource "lab_item" "base" { count = 2 }
resource "lab_item" "native" {
  count      = 2
  depends_on = [lab_item.base[0]]
  size       = 1
  _ { count = 3 }
  lifecycle {
    create_before_destroy = false
    ignore_changes        = [tags["a"], size]
    replace_triggered_by  = [lab_item.base[count.index].tags["b"]]
    action_trigger {
      events  = [after_create]
      actions = [action.lab_notify.hello]
    }
  }
  provisioner "remote-exec" { when = destroy }
}
#- m/main.tf.json
{ "resource": { "lab_item": { "json": {
  "count": 2, "depends_on": ["lab_item.base[0]"], "size": 1, "_": { "count": 3 },
  "lifecycle": {
    "create_before_destroy": false,
    "ignore_changes": ["tags[\"a\"]", "size"],
    "replace_triggered_by": ["lab_item.base[count.index].tags[\"b\"]"],
    "action_trigger": { "events": ["after_create"], "actions": ["action.lab_notify.hello"] }
  },
  "provisioner": { "remote-exec": { "when": "destroy" } }
} } } }"#,
    );
    for name in ["native", "json"] {
        let resource = managed(&tree.root().module, name);
        let lifecycle = &resource.lifecycle;
        let trigger = &lifecycle.replace_triggered_by[0];
        assert!(matches!(resource.repetition, Repetition::Count(_)));
        assert_eq!(arguments(&resource.config), ["size = 1", "count = 3"]);
        assert_eq!(resource.depends_on[0].steps.len(), 2);
        assert_eq!(lifecycle.create_before_destroy, Some(false));
        assert!(matches!(&lifecycle.ignore_changes, IgnoreChanges::Paths(paths) if paths.len() == 2));
        assert_eq!((&*trigger.resource.name, trigger.key.is_some(), trigger.path.len()), ("base", true, 2));
        assert_eq!(lifecycle.action_triggers[0].events, [ActionEvent::AfterCreate]);
        assert!(resource.provisioning.provisioners[0].on_destroy);
    }
}

#[test]
fn overrides_apply_in_name_order_and_keep_the_rest_of_a_lifecycle() {
    let tree = tree(
        r#"
variable "size" { default = "1" }
locals { a = "base" }
resource "lab_item" "a" {
  name  = "base"
  value = "base"
  lifecycle { prevent_destroy = true }
}
#- m/a_override.tf
variable "size" { type = number }
locals { a = "new" }
resource "lab_item" "a" {
  value = "first"
  lifecycle { ignore_changes = all }
}
#- m/override.tf.json
{ "resource": { "lab_item": { "a": { "value": "last" } } } }"#,
    );
    let module = &tree.root().module;
    let resource = managed(module, "a");
    assert_eq!(module.variables["size"].default, Some(Value::int(1)));
    assert_eq!(module.locals["a"].expr.span().text(), "\"new\"");
    assert_eq!(arguments(&resource.config), ["name = \"base\"", "value = \"last\""]);
    assert!(resource.lifecycle.prevent_destroy && matches!(resource.lifecycle.ignore_changes, IgnoreChanges::All));
}

#[test]
fn mistakes_in_overrides() {
    assert_snapshot!(check_module(r#"
variable "size" { default = "large" }
resource "lab_item" "server" {}
#- m/override.tf
variable "size" { type = number }
locals { absent = 1 }
resource "lab_item" "sever" {}
resource "lab_item" "server" { depends_on = [var.size] }
moved {
  from = lab_item.a
  to   = lab_item.b
}"#), @r"
    validate m/override.tf:1:1: Invalid default: The default of `size` does not fit its type: a number is required.
    validate m/override.tf:2:10: Nothing to override: No other file has a local value named `absent`.
    validate m/override.tf:3:1: Nothing to override: No other file has a `resource` block named `lab_item.sever`. Did you mean `lab_item.server`?
    validate m/override.tf:4:46: Unsupported override: An override file cannot set `depends_on`.
    validate m/override.tf:5:1: Unsupported override: An override file cannot have `moved` blocks.
    ");
}

#[test]
fn a_default_gets_the_defaults_of_its_type() {
    let tree = tree(
        r#"
variable "site" {
  type    = object({ port = optional(number, "80") })
  default = {}
}"#,
    );
    assert_eq!(tree.root().module.variables["site"].default, Some(Value::object([("port", Value::int(80))])));
}

#[test]
fn mistakes_in_variables_and_outputs() {
    assert_snapshot!(check_module(r#"
variable "count" {}
variable "twice" {}
variable "twice" {}
variable "constant" { const = true }
variable "strict" {
  default  = null
  nullable = false
  validation {
    condition     = var.twice > 1
    error_message = "Too small."
  }
}
output "1st" { value = 1 }
output "nothing" { sensitive = "perhaps" }"#), @r#"
    validate m/main.tf:1:10: Invalid variable name: `count` is reserved in a `module` block, so no variable can have that name.
    validate m/main.tf:3:1: Duplicate `variable` block: `twice` is already declared on line 2 of `m/main.tf`. Each `variable` block needs a name of its own.
    validate m/main.tf:4:1: Constant variables are not supported: A module in a stack cannot have a variable that sets `const`.
    validate m/main.tf:6:14: Invalid default: The default cannot be null, since `nullable` is false.
    validate m/main.tf:9:21: Invalid validation condition: The condition must refer to `var.strict`, the value that it is about.
    validate m/main.tf:13:8: Invalid output name: A name starts with a letter or an underscore, and has only letters, digits, underscores and dashes.
    validate m/main.tf:14:18: Missing required argument: The argument `value` is required, but it is not set.
    validate m/main.tf:14:32: Unsuitable value: A bool is required: "true" or "false", in lower case.
    "#);
}

#[test]
fn mistakes_in_settings() {
    assert_snapshot!(check_module(r#"
terraform {
  required_version = "< 1.0"
  experiments      = [anything]
  required_providers {
    lab    = { sorce = "example/lab", configuration_aliases = [other.far] }
    my_own = { source = "a/b/c/d", version = "one" }
  }
}
terraform {
  required_providers {}
}
provider "lab" {}"#), @r#"
    validate m/main.tf:2:22: Unsupported Terraform version: Stackwire implements the language of Terraform 1.15.5 to 1.17.2, which `< 1.0.0` rules out.
    validate m/main.tf:3:3: Language experiments are not supported: A release of Terraform has none. Remove the `experiments` argument.
    validate m/main.tf:5:16: Unsupported argument: A provider requirement has no `sorce`. Did you mean `source`?
    validate m/main.tf:5:63: Invalid configuration alias: An alias of this provider has the form `lab.ALIAS`.
    validate m/main.tf:6:5: Invalid provider local name: `my_own` cannot name a provider. That takes lower-case letters and digits, with single dashes between them.
    validate m/main.tf:6:25: Invalid provider source: "a/b/c/d" is not a valid provider address: it must have the form [HOST/]NAMESPACE/TYPE.
    validate m/main.tf:6:46: Invalid version constraint: `one` is not a version constraint; one looks like `1.2.3`, `~> 1.2` or `>= 1.2, < 2.0`.
    validate m/main.tf:10:3: Duplicate `required_providers` block: Only one is allowed, and there is one on line 4 of `m/main.tf`.
    validate m/main.tf:12:1: A module cannot configure a provider: A module in a stack gets its provider configurations from the stack. Move this one to the stack, and pass it in the component's `providers` argument. If the block only declares an alias, list that in `configuration_aliases` instead.
    "#);
}

#[test]
fn mistakes_in_resources() {
    assert_snapshot!(check_module(r#"
resource "lab_item" "a" {
  count    = 1
  for_each = {}
  provider = lab["far"]
  lifecycle {
    ignore_changes       = ["*"]
    replace_triggered_by = [path.module, lab_item.b[local.index]]
    action_trigger {
      events  = [after_creation]
      actions = [lab_item.b]
    }
  }
  provisioner "chef" {}
}
data "lab_echo" "a" {
  lifecycle { prevent_destroy = true }
}
check "empty" {}"#), @r"
    validate m/main.tf:3:3: Both count and for_each are set: A block can set `count` or `for_each`, but not both.
    validate m/main.tf:4:14: Invalid provider reference: Write a provider's local name without quotes, and after a dot its alias if it has one: `aws.west`.
    validate m/main.tf:6:28: Invalid wildcard: To ignore everything, write `ignore_changes = all`.
    validate m/main.tf:7:29: Invalid replace_triggered_by entry: Each entry must name a managed resource, one of its instances or a part of one. An index must be a literal, `count.index` or `each.key`.
    validate m/main.tf:7:42: Invalid replace_triggered_by entry: Each entry must name a managed resource, one of its instances or a part of one. An index must be a literal, `count.index` or `each.key`.
    validate m/main.tf:9:18: Invalid keyword: This must be `before_create` or `after_create` or `before_update` or `after_update` or `before_destroy` or `after_destroy`.
    validate m/main.tf:10:18: Invalid action reference: Each entry must have the form `action.TYPE.NAME` or `action.TYPE.NAME[KEY]`.
    validate m/main.tf:13:15: Unsupported provisioner: There is no `chef` provisioner, only `file`, `local-exec` and `remote-exec`.
    validate m/main.tf:16:15: Unsupported lifecycle setting: Only the `lifecycle` of a `resource` block can have `prevent_destroy`.
    validate m/main.tf:18:1: Nothing to check: A `check` block needs an `assert` block.
    ");
}

#[test]
fn mistakes_in_references() {
    assert_snapshot!(check_module(r#"
variable "region" { default = "north" }
resource "lab_item" "many" { count = count.index }
resource "lab_item" "one" {
  depends_on = [lab_item.many[0].id, "lab_item.many"]
  provisioner "remote-exec" {
    when   = destroy
    inline = [self.id, var.region]
  }
}
check "up" {
  data "lab_echo" "probe" {}
  assert {
    condition     = data.lab_echo.probe.output
    error_message = "Down."
  }
}
locals {
  a = try(var.regoin, [for var in [] : var.bound])
  b = [lab_item.many.id, lab_item.one[0], data.lab_item.one]
  c = [each.key, self.id, path.home, terraform.workspace, module, north]
  d = data.lab_echo.probe
}"#), @r#"
    validate m/main.tf:2:38: Invalid reference: `count` can be used only inside a block that sets `count`.
    validate m/main.tf:4:17: Invalid reference: `depends_on` takes whole objects, not their attributes.
    validate (warning) m/main.tf:4:38: Quotes are deprecated here: Write the reference or keyword without quotes.
    validate m/main.tf:7:14: Invalid reference: `var.region` may be gone by the time of a destroy. A provisioner that runs then, and its connection, can use only `self`, `count.index`, `each.key` and `path`.
    validate m/main.tf:18:11: Reference to undeclared variable: No variable `regoin` is declared here. Did you mean `region`?
    validate m/main.tf:19:8: Missing instance key: `lab_item.many` sets `count`, so name one of its instances: `lab_item.many[0].id`.
    validate m/main.tf:19:26: Unexpected instance key: `lab_item.one` sets neither `count` nor `for_each`, so it takes no key.
    validate m/main.tf:19:43: Reference to undeclared resource: No resource `data.lab_item.one` is declared here. Did you mean `lab_item.one`?
    validate m/main.tf:20:8: Invalid reference: `each` can be used only inside a block that sets `for_each`.
    validate m/main.tf:20:18: Invalid reference: `self` can be used only in a postcondition, a provisioner or a connection.
    validate m/main.tf:20:27: Invalid reference: `path` can be used only as `path.module` or `path.root` or `path.cwd`.
    validate m/main.tf:20:38: Invalid reference: A stack has no workspaces. Pass the module an input variable instead.
    validate m/main.tf:20:59: Invalid reference: A reference that starts with `module` has the form `module.NAME`.
    validate m/main.tf:20:67: Invalid reference: `north` alone names nothing. For a resource, write `north.NAME`; for text, add quotes.
    validate m/main.tf:21:7: Invalid reference: `data.lab_echo.probe` can be used only inside its block, `check "up"`.
    "#);
}

#[test]
fn mistakes_in_calls() {
    assert_snapshot!(check_module(r#"
module "child" {
  source = "./child"
  nmae   = "a"
}
output "secret" {
  value     = module.child
  ephemeral = true
}
#- m/child/main.tf
terraform {
  backend "s3" {}
}
variable "name" {}
resource "lab_item" "a" {}
import {
  to = lab_item.a
  id = "a"
}"#), @r"
    validate (warning) m/child/main.tf:2:3: Backend is ignored: The stack decides where state is kept, not its modules.
    validate m/main.tf:1:1: Missing required argument: `module.child` must set `name`, a variable that has no default.
    validate m/main.tf:3:3: Unsupported argument: The module of `module.child` has no variable `nmae`. Did you mean `name`?
    validate m/main.tf:5:1: Ephemeral output is not allowed: A component's outputs are kept in state, so its root module can have no ephemeral one.
    ");
}

#[test]
fn mistakes_in_imports() {
    assert_snapshot!(check_module(r#"
import { to = lab_item.a }
import {
  to = data.lab_echo.a
  id = "a"
}
import {
  to = lab_item.a["x"]
  id = lab_item.a["y"].id
}
import {
  to = lab_item.a["x"]
  id = each.key
}
resource "lab_item" "a" { for_each = {} }"#), @r#"
    validate m/main.tf:1:1: Invalid import: An import needs `id` or `identity`, but not both.
    validate m/main.tf:3:8: Invalid address: Only a managed resource can be imported to.
    validate m/main.tf:8:8: Invalid reference: An import cannot refer to the resource that it imports to.
    validate m/main.tf:11:8: Duplicate import: The block on line 6 of `m/main.tf` already imports to `lab_item.a["x"]`.
    validate m/main.tf:12:8: Invalid reference: `each` can be used only inside a block that sets `for_each`.
    "#);
    assert_snapshot!(check_module(r#"
import {
  for_each = {}
  to       = lab_item.buckit[each.key]
  id       = each.value
}
import {
  to       = lab_item.bucket
  id       = "a"
  provider = lab
}
resource "lab_item" "bucket" {}"#), @r"
    validate m/main.tf:9:14: Invalid import provider: An import uses the provider of its resource. Set `provider` on `lab_item.bucket` instead.
    plan m/main.tf:3:14: Import target is not declared: There is no `resource` block for `lab_item.buckit` to import to. Did you mean `lab_item.bucket`?
    ");
}
