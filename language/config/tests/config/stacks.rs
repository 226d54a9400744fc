//! The declarations of a stack, and the mistakes in them.

use insta::assert_snapshot;
use stackwire_config::stack::{BlockKind, provider_config_type};
use stackwire_hcl::types::Type;

use crate::fixture::{check, load};

#[test]
fn a_stack_spans_files_in_both_syntaxes() {
    let config = load(
        r#"
#- main.tfcomponent.hcl
required_providers {
  lab = { source = "example/lab", version = "~> 1.0" }
}
stack "shop" {
  source     = "./shop"
  for_each   = var.regions
  depends_on = [component.net]
}
removed {
  for_each = var.regions
  from     = stack.shop[each.key].component.cache
  source   = "./m"
  lifecycle { destroy = false }
}
#- more.tfcomponent.json
{
  "variable": { "regions": { "type": "map(providerconfig(lab))" } },
  "component": { "net": { "source": "./m" } }
}
#- shop/main.tfcomponent.hcl
#- m/main.tf"#,
    );
    let stack = &config.root;
    let dependency = &stack.calls["shop"].depends_on[0];
    let removed = &stack.removed[0];
    let lab = provider_config_type(&"example/lab".parse().unwrap());
    assert_eq!(stack.variables["regions"].constraint.ty, Type::map(lab));
    assert_eq!((dependency.kind, &*dependency.name), (BlockKind::Component, "net"));
    assert_eq!((&*removed.stacks[0].name, removed.stacks[0].key.is_some()), ("shop", true));
    assert_eq!((removed.target.kind(), &*removed.from.name, removed.destroy), (BlockKind::Component, "cache", false));
    assert_eq!(removed.target.location(), stack.components["net"].module.location());
}

#[test]
fn mistakes_in_declarations() {
    assert_snapshot!(check(r#"
#- main.tfcomponent.hcl
required_providers {
  lab   = { source = "example/lab" }
  again = { source = "example/lab", version = "1.0.0" }
}
required_providers {}
provider "lap" "main" { region = "north" }
variable "untyped" {}
variable "loose" { type = list(any) }
variable "port" {
  type    = number
  default = "http"
}
component "app" {
  source    = "acme/app/lab"
  providers = { "lab" = provider.lap.main }
}
locals { a = 1 }
#- more.tfcomponent.hcl
locals { a = 2 }
component "app" { source = "./m" }"#), @r"
    open Duplicate `required_providers` block: A file can have only one, but there are two: on line 1, and on line 5 of `main.tfcomponent.hcl`.
    open main.tfcomponent.hcl:2:11: Missing required argument: In a stack, the requirement for `lab` needs both `source` and `version`.
    open main.tfcomponent.hcl:3:3: Provider is required twice: `example/lab` is already required as `lab`, on line 2 of `main.tfcomponent.hcl`.
    open main.tfcomponent.hcl:6:10: Undeclared provider: This stack's `required_providers` block has no entry for `lap`. Did you mean `lab`?
    open main.tfcomponent.hcl:6:25: Unsupported argument: There is no argument named `region` here.
    open main.tfcomponent.hcl:7:20: Missing required argument: The argument `type` is required, but it is not set.
    open main.tfcomponent.hcl:8:32: Invalid type: An exact type is required here, so `any` cannot be used.
    open main.tfcomponent.hcl:9:1: Invalid default: The default of `port` does not fit its type: a number is required.
    open main.tfcomponent.hcl:14:15: Missing required argument: This is a registry address, so the block needs `version`. A local path starts with `./`.
    open main.tfcomponent.hcl:15:17: Invalid provider reference: Write a provider's local name without quotes, and after a dot its alias if it has one: `aws.west`.
    open more.tfcomponent.hcl:1:10: Duplicate local value: `a` is already declared on line 17 of `main.tfcomponent.hcl`. Each local value needs a name of its own.
    open more.tfcomponent.hcl:2:1: Duplicate `component` block: `app` is already declared on line 13 of `main.tfcomponent.hcl`. Each `component` block needs a name of its own.
    ");
}

#[test]
fn mistakes_in_references_do_not_keep_a_stack_from_opening() {
    assert_snapshot!(check(r#"
#- main.tfcomponent.hcl
provider "terraform" "main" {}
component "net" { source = "./m" }
component "app" {
  source     = "./m"
  inputs     = { a = each.key, b = component.nett.id, c = path.module }
  providers  = { terraform = provider.terraform.mian }
  depends_on = [component.net.id, stack.net, local.a]
}
#- m/main.tf"#), @r"
    validate main.tfcomponent.hcl:5:22: Invalid reference: `each` can be used only inside a block that sets `for_each`.
    validate main.tfcomponent.hcl:5:36: Reference to undeclared component: No component `nett` is declared here. Did you mean `net`?
    validate main.tfcomponent.hcl:5:59: Invalid reference: In a stack, a reference starts with `var`, `local`, `component`, `stack`, `provider`, `each` or `terraform`, not with `path`.
    validate main.tfcomponent.hcl:6:30: Reference to undeclared provider configuration: No provider configuration `terraform.mian` is declared here. Did you mean `terraform.main`?
    validate (warning) main.tfcomponent.hcl:7:17: Dependency is on the whole block: `depends_on` takes whole blocks, so this waits for all of `component.net`.
    validate main.tfcomponent.hcl:7:35: Reference to undeclared stack: No stack `net` is declared here.
    validate main.tfcomponent.hcl:7:46: Invalid reference: In a stack, `depends_on` takes only components and embedded stacks.
    ");
}

#[test]
fn mistakes_in_removed_blocks() {
    assert_snapshot!(check(r#"
#- main.tfcomponent.hcl
component "app" { source = "./m" }
removed {
  from   = component.app
  source = "./m"
}
removed {
  for_each = toset(["a"])
  from     = component.app["a"]
  source   = "./other"
  inputs   = {}
}
removed {
  from   = module.app
  source = "./m"
}
removed {
  from   = stack.gone.stack.inner
  source = "./inner"
}
#- m/main.tf
#- other/main.tf
#- inner/main.tfcomponent.hcl"#), @r#"
    open main.tfcomponent.hcl:2:1: Removed component is still declared: This block removes `component.app`, which is declared on line 1 of `main.tfcomponent.hcl`.
    open main.tfcomponent.hcl:7:3: Unused for_each: With `for_each`, a key in `from` must use `each`, so that the instances differ.
    open main.tfcomponent.hcl:9:14: Conflicting sources: All instances of `component.app` share one source, and that is `m`.
    open main.tfcomponent.hcl:10:3: Unsupported argument: A block that removes a component takes no `inputs`.
    open main.tfcomponent.hcl:13:12: Invalid address: `from` must be the address of a component or an embedded stack, without quotes, such as `component.web["eu"]` or `stack.shop.component.db`.
    open main.tfcomponent.hcl:16:1: Invalid removed block: The stack that holds this one is not declared. Remove that stack as a whole instead.
    "#);
}
