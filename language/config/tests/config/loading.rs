//! Which files are read, how sources are followed, and the limits on that.

use std::fs;
use std::sync::Arc;

use insta::assert_snapshot;
use stackwire_config::Requirements;
use stackwire_sources::Bundle;

use crate::fixture::{check, check_module, load, load_folder, module, report, tree, write};

#[test]
fn a_folder_is_decoded_once() {
    let tree = tree(
        r#"
module "a" { source = "./leaf" }
module "b" { source = "../m/leaf/" }
#- m/leaf/main.tf
locals {}"#,
    );
    assert_eq!(tree.nodes.iter().map(|node| node.path.to_string()).collect::<Vec<_>>(), ["", "module.a", "module.b"]);
    assert!(Arc::ptr_eq(&tree.nodes[1].module, &tree.nodes[2].module));
}

#[test]
fn the_digest_follows_the_parsed_files_and_nothing_else() {
    let digest = |fixture: &str| load(&module(fixture)).digest;
    let plain = digest("\nlocals {}");
    assert_eq!(plain, digest("\nlocals {}\n#- m/notes.txt\nhello\n#- m/.hidden.tf\n{\n#- m/main.tf~\n{"));
    assert_ne!(plain, digest("\nlocals { a = 1 }"));
    assert_ne!(plain, digest("\nlocals {}\n#- m/more.tf"));
    assert_ne!(plain, digest("\nlocals {}\n#- stackwire.hcl"));
}

#[test]
fn sources_that_lead_nowhere() {
    assert_snapshot!(check(r#"
#- main.tfcomponent.hcl
component "missing" { source = "./missing" }
component "empty" { source = "./empty" }
component "remote" { source = "git::https://example.com/a.git" }
component "nested" { source = "./m" }
#- empty/README
#- m/main.tf
module "missing" { source = "./missing" }
module "bare" { source = "child" }
module "registry" { source = "acme/queue/lab" }
module "versioned" {
  source  = "../empty"
  version = "1.0.0"
}"#), @r"
    validate m/main.tf:1:29: Cannot load module: The folder `m/missing` cannot be read: it does not exist.
    validate m/main.tf:2:26: Invalid source: The source address is not valid: it is neither a registry address nor a URL; a local path starts with `./` or `../`.
    validate m/main.tf:3:30: Cannot find source: `registry.terraform.io/acme/queue/lab` is not installed; run `stackwire init`.
    validate m/main.tf:5:13: Invalid source: The block sets `version`, so this must be a registry address.
    validate main.tfcomponent.hcl:1:32: Cannot load module: The folder `missing` cannot be read: it does not exist.
    validate main.tfcomponent.hcl:2:30: Cannot load module: The folder `empty` has no `*.tf` or `*.tf.json` files.
    validate main.tfcomponent.hcl:3:31: Cannot find source: `git::https://example.com/a.git` is not installed; run `stackwire init`.
    ");
}

#[test]
fn a_syntax_error_draws_no_errors_about_what_its_file_declares() {
    assert_snapshot!(check_module(r#"
output "a" { value = var.a }
#- m/override.tf
variable "a" { default = 2 }
#- m/variables.tf
variable "a" { default = [1 2] }"#), @"validate m/variables.tf:1:29: Invalid syntax: Expected `,` or `]`, but found a number.");
}

#[test]
fn legacy_stack_files_are_named() {
    assert_snapshot!(check("\n#- main.tfstack.hcl\nlocals {}"), @"open Stack file has an outdated name: `main.tfstack.hcl` is not read. Rename it to `main.tfcomponent.hcl`, and every other `*.tfstack.*` file likewise.");
    assert_snapshot!(check("\n#- main.tfcomponent.hcl\n#- old.tfstack.json\n{}"), @"validate (warning) Stack file has an outdated name: `old.tfstack.json` is not read. Rename it to `old.tfcomponent.json`, and every other `*.tfstack.*` file likewise.");
    assert_snapshot!(check("\n#- main.tf\nlocals {}"), @"validate (warning) Stack is empty: The folder `.` has no `*.tfcomponent.hcl` or `*.tfcomponent.json` files.");
}

#[test]
fn a_file_that_cannot_be_read_is_never_skipped() {
    let folder = write(&module("\nlocals {}"));
    let utf16: Vec<_> = "locals {}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path().join("m/wide.tf"), utf16).unwrap();
    assert_snapshot!(report(&folder), @"validate m/wide.tf:1:2: File is not UTF-8: `m/wide.tf` cannot be read: it is not UTF-8, nor UTF-16 with a byte order mark; if it is Windows-1252 or UTF-32, save it as UTF-8.");
}

#[cfg(unix)]
#[test]
fn symbolic_links_are_followed_but_not_in_circles() {
    let folder = write(&module("\nmodule \"a\" { source = \"./again\" }\nmodule \"b\" { source = \"./again/again\" }"));
    for (target, link) in [(".", "m/again"), ("gone", "m/dangling.tf"), ("gone", ".#main.tfcomponent.hcl")] {
        std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
    }
    assert_snapshot!(report(&folder), @r"
    validate Cannot read file: `m/dangling.tf` cannot be read: it does not exist.
    validate m/main.tf:1:23: A module cannot contain itself: The module in `m/again` calls itself, directly or indirectly.
    validate m/main.tf:2:23: A module cannot contain itself: The module in `m/again/again` calls itself, directly or indirectly.
    ");
}

#[test]
fn nothing_contains_itself() {
    assert_snapshot!(check_module("\nmodule \"a\" { source = \"./a\" }\n#- m/a/main.tf\nmodule \"b\" { source = \"../\" }"), @"validate m/a/main.tf:1:23: A module cannot contain itself: The module in `m` calls itself, directly or indirectly.");
    assert_snapshot!(check("\n#- main.tfcomponent.hcl\nstack \"again\" { source = \"./\" }"), @"open main.tfcomponent.hcl:1:1: A stack cannot contain itself: The stack in `.` calls itself, directly or indirectly.");
}

/// Folders `1` to `length`, each of which but the last calls the next once for each name.
fn chain(keyword: &str, file: &str, names: &[&str], length: usize) -> String {
    let folder = |level: usize| {
        let calls = if level < length { names.iter() } else { [].iter() };
        let calls = calls.map(|name| format!("\n{keyword} \"{name}\" {{ source = \"../{}\" }}", level + 1));
        format!("\n#- {level}/{file}{}", calls.collect::<String>())
    };
    (1..=length).map(folder).collect()
}

#[test]
fn modules_nest_a_hundred_deep() {
    let nested = |depth| format!("\nmodule \"a\" {{ source = \"../1\" }}{}", chain("module", "main.tf", &["a"], depth));
    assert_eq!(tree(&nested(100)).nodes.len(), 101);
    assert_snapshot!(check_module(&nested(101)), @r"
    validate 100/main.tf:1:23: Too many nested modules: The modules here are nested deeper than the limit of 100.
    validate main.tfcomponent.hcl:6:15: Too many nested modules: The modules here are nested deeper than the limit of 100.
    ");
}

#[test]
fn calls_that_multiply_are_refused() {
    let modules = format!("\nmodule \"a\" {{ source = \"../1\" }}{}", chain("module", "main.tf", &["a", "b"], 80));
    let stacks = chain("stack", "main.tfcomponent.hcl", &["a", "b"], 80);
    let stacks = format!("\n#- main.tfcomponent.hcl\nstack \"a\" {{ source = \"./1\" }}{stacks}");
    assert!(check_module(&modules).contains("more module calls than the limit"));
    assert!(check(&stacks).contains("more stack calls than the limit"));
}

#[test]
fn requirements_are_found_as_far_as_sources_are_installed() {
    let folder = write(
        r#"
#- main.tfcomponent.hcl
required_providers {
  lab       = { source = "example/lab", version = "~> 1.0" }
  terraform = { source = "terraform.io/builtin/terraform" }
}
component "queue" {
  source  = "acme/queue/lab"
  version = "~> 1.2"
}
stack "logs" { source = "git::https://example.com/logs.git" }
#- .stackwire/modules/terraform-sources.json
{
  "terraform_source_bundle": 1,
  "packages": [{ "source": "https://example.com/queue.tgz", "local": "queue" }],
  "registry": [{ "source": "acme/queue/lab", "versions": { "1.3.0": { "source": "https://example.com/queue.tgz" } } }]
}
#- .stackwire/modules/queue/main.tf
terraform {
  required_providers {
    lab    = { source = "example/lab", version = ">= 0.1" }
    random = ">= 3.0"
  }
}
module "label" { source = "acme/label/null" }"#,
    );
    let bundle = Bundle::local(folder.path()).unwrap();
    let (requirements, diagnostics) = Requirements::discover(&bundle, bundle.working_folder().unwrap());
    let providers = requirements.providers().into_iter().map(|(provider, versions)| format!("{provider} {versions}\n"));
    let sources = requirements.sources.iter().map(|it| format!("{} installed={}\n", it.address, it.location.is_some()));
    assert_snapshot!(providers.chain(sources).collect::<String>(), @r"
    registry.terraform.io/example/lab ~> 1.0
    registry.terraform.io/hashicorp/random >= 3.0.0
    registry.terraform.io/acme/queue/lab installed=true
    registry.terraform.io/acme/label/null installed=false
    git::https://example.com/logs.git installed=false
    ");
    assert_eq!(diagnostics.error_count(), 2);
    assert!(load_folder(&folder).0.is_none());
}
