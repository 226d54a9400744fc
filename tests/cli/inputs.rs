//! Variables in, outputs out, and files as people really save them.

use std::fs;

use serde_json::json;

use crate::snapshot::{Session, words};
use crate::stopping::APPLY;
use crate::support::{Output, Stack};

const FILES: &str = r#"
#- main.tfcomponent.hcl
variable "name" { type = string }
variable "sizes" {
  type    = map(number)
  default = {}
}
variable "token" {
  type      = string
  default   = "hunter2"
  sensitive = true
}
component "echo" {
  source = "./echo"
  inputs = { text = var.name }
}
output "name" {
  type  = string
  value = component.echo.text
}
output "sizes" {
  type  = map(number)
  value = var.sizes
}
output "token" {
  type      = string
  value     = var.token
  sensitive = true
}
#- echo/main.tf
variable "text" { type = string }
output "text" { value = var.text }
#- a.tfvars
# Größe
name  = "Köln 東京 مصر"
sizes = { small = 1.5 }
#- b.tfvars.json
{
  "name": "Köln 東京 مصر",
  "sizes": { "small": 1.5 }
}
#- stackwire.hcl
allow_local_exec = false
"#;
const ALL: [&str; 5] = ["main.tfcomponent.hcl", "echo/main.tf", "a.tfvars", "b.tfvars.json", "stackwire.hcl"];

fn output(stack: &Stack, name: &str) -> serde_json::Value {
    stack.run(&["output", name, "--json"]).succeeds().json()
}

#[test]
async fn the_last_value_wins() {
    let stack = Stack::new(FILES);
    for (args, name, sizes) in [
        ("", "environment", json!({})),
        ("--var name=a=[1] --var sizes={a=1,b=0.1}", "a=[1]", json!({ "a": 1, "b": 0.1 })),
        ("--var name=flag --var-file a.tfvars", "Köln 東京 مصر", json!({ "small": 1.5 })),
        ("--var-file b.tfvars.json --var name=", "", json!({ "small": 1.5 })),
    ] {
        Output::of(stack.command(APPLY).args(words(args)).env("TF_VAR_name", "environment")).succeeds();
        assert_eq!((output(&stack, "name"), output(&stack, "sizes")), (json!(name), sizes), "{args}");
    }
}

#[test]
async fn mistakes_in_variables_have_a_place() {
    let stack = Stack::new(FILES);
    stack.write_files("#- typo.tfvars\nnmae = 1\nname = var.other\n#- broken.json\n{\"name\": \"a\",}");
    Session::new(&stack)
        .run("plan")
        .run("plan --var name")
        .run("plan --var nmae=a")
        .run("plan --var name=a --var sizes={a=true}")
        .run("plan --var name=a --var sizes={")
        .run("plan --var-file missing.tfvars")
        .run("plan --var-file typo.tfvars")
        .run("plan --var-file broken.json")
        .matches("variables");
}

#[test]
async fn outputs_hide_what_is_sensitive() {
    let stack = Stack::new(FILES);
    Session::new(&stack)
        .run("output")
        .run("apply --auto-approve --var-file a.tfvars")
        .run("output")
        .run("output --json")
        .run("output name")
        .run("output token")
        .run("output token --raw")
        .run("output --show-sensitive")
        .run("output sizes --raw")
        .run("output nothing")
        .matches("outputs");
}

#[test]
async fn files_saved_on_windows_mean_the_same() {
    let stack = Stack::new(FILES);
    stack.run(&["apply", "--auto-approve", "--var-file", "a.tfvars"]).succeeds();
    for path in ALL {
        stack.write(path, &format!("\u{feff}{}", stack.read(path).trim_end().replace('\n', "\r\n")));
    }
    for file in ["a.tfvars", "b.tfvars.json"] {
        stack.run(&["plan", "--detailed-exitcode", "--var-file", file]).succeeds();
    }
}

#[test]
async fn utf16_is_read_and_other_encodings_are_named() {
    let stack = Stack::new(FILES);
    let run = |command: &str| stack.run(&words(&format!("{command} --var-file a.tfvars --var-file b.tfvars.json")));
    run("apply --auto-approve").succeeds();
    for path in ALL {
        let text = stack.read(path);
        let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        fs::write(stack.folder.join(path), utf16).unwrap();
        run("plan --detailed-exitcode").succeeds();
        fs::write(stack.folder.join(path), [text.as_bytes(), b"# Gr\xf6\xdfe"].concat()).unwrap();
        run("plan").fails().says(path).says("Windows-1252");
        stack.write(path, &text);
    }
}
