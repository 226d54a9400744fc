//! How provider configurations travel from a component down its modules.

use std::fmt::Write;

use insta::assert_snapshot;

use crate::fixture::{check_module, load};

#[test]
fn each_resource_finds_the_expression_that_configures_it() {
    let config = load(
        r#"
#- main.tfcomponent.hcl
required_providers {
  lab = { source = "example/lab", version = "1.0.0" }
}
provider "lab" "north" {}
provider "lab" "south" {}
provider "terraform" "main" {}
component "main" {
  source    = "./m"
  providers = { lab = provider.lab.north, lab.far = provider.lab.south, terraform = provider.terraform.main }
}
#- m/main.tf
terraform {
  required_providers {
    lab = { source = "example/lab", configuration_aliases = [lab.far] }
  }
}
module "inherits" { source = "../leaf" }
module "swapped" {
  source    = "../middle"
  providers = { cloud = lab.far, cloud.peer = lab }
}
#- middle/main.tf
terraform {
  required_providers {
    cloud = { source = "Example/Lab", configuration_aliases = [cloud.peer] }
  }
}
resource "lab_item" "own" { provider = cloud }
resource "terraform_data" "note" {}
module "inherits" { source = "../leaf" }
module "peer" {
  source    = "../leaf"
  providers = { lab = cloud.peer }
}
#- leaf/main.tf
terraform {
  required_providers {
    lab = { source = "example/lab" }
  }
}
resource "lab_item" "this" {}"#,
    );
    let module = &config.root.components["main"].module;
    let mut report = String::new();
    for node in &module.tree.nodes {
        for resource in node.module.resources.values() {
            let slot = node.slot(&resource.provider);
            assert!(module.tree.slots.contains(&slot));
            writeln!(report, "{}.{}: {}", node.path, resource.addr, module.provider_for(&slot).unwrap().span().text())
                .unwrap();
        }
    }
    assert_eq!(module.tree.slots.len(), 3);
    assert_snapshot!(report, @r"
    module.inherits.lab_item.this: provider.lab.north
    module.swapped.lab_item.own: provider.lab.south
    module.swapped.terraform_data.note: provider.terraform.main
    module.swapped.module.inherits.lab_item.this: provider.lab.south
    module.swapped.module.peer.lab_item.this: provider.lab.north
    ");
}

#[test]
fn mistakes_in_passing_providers() {
    assert_snapshot!(check_module(r#"
terraform {
  required_providers {
    lab = { source = "hashicorp/lab" }
  }
}
resource "random_id" "a" {}
module "child" {
  source    = "./child"
  providers = { lab.other = lab, dns = lab }
}
#- m/child/main.tf
terraform {
  required_providers {
    lab = { source = "hashicorp/lab", configuration_aliases = [lab.far] }
  }
}
resource "lab_item" "a" { provider = lab.near }"#), @r"
    validate m/child/main.tf:6:38: Missing provider configuration: `module.child` is not given `lab.near`. List it in the module's `configuration_aliases`, and pass it in the call's `providers` argument.
    validate m/main.tf:7:1: Missing provider configuration: `module.child` needs an entry for `lab.far` in its `providers` argument.
    validate m/main.tf:9:17: Undeclared provider configuration: The called module does not list `lab.other` in its `configuration_aliases`.
    validate (warning) m/main.tf:9:34: Undeclared provider: The called module does not list `dns` in its `required_providers`.
    validate m/main.tf:9:34: Wrong provider: Here `lab` is `hashicorp/lab`, but in the called module `dns` is `hashicorp/dns`.
    validate main.tfcomponent.hcl:5:1: Missing provider configuration: The module needs a configuration of `hashicorp/random`. Add `random = provider.TYPE.NAME` to `providers`.
    ");
}
