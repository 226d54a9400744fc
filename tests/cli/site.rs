//! A stack of several components and deployments, for tests that run both locally and through a server.

use crate::snapshot::words;
use crate::support::{Output, Server, Stack};

pub const STACK: &str = r#"
provider "lab" "main" {}
variable "env" { type = string }
variable "regions" {
  type    = set(string)
  default = ["eu", "us"]
}
variable "size" {
  type    = string
  default = "1"
}
component "net" {
  for_each  = var.regions
  source    = "./net"
  inputs    = { name = "${var.env}.net.${each.key}", size = var.size }
  providers = { lab = provider.lab.main }
}
component "app" {
  for_each  = var.regions
  source    = "./app"
  inputs    = { name = "${var.env}.app.${each.key}", size = var.size, net = component.net[each.value].id }
  providers = { lab = provider.lab.main }
}
output "sizes" {
  type  = map(string)
  value = { for key, app in component.app : key => app.size }
}
"#;

pub const NET: &str = r#"
variable "name" {}
variable "size" {}
resource "lab_object" "net" {
  name  = var.name
  value = var.size
}
output "id" { value = lab_object.net.id }
"#;

pub const APP: &str = r#"
variable "name" {}
variable "size" {}
variable "net" {}
resource "lab_object" "key" {
  name  = "${var.name}.key"
  value = sensitive("hunter2-secret")
}
resource "lab_object" "web" {
  name  = "${var.name}.web"
  value = var.size
  needs = [var.net]
}
output "size" { value = lab_object.web.value }
"#;

const DEPLOYMENTS: &str = r#"
deployment "prod" {
  inputs = { env = "p", regions = ["eu"] }
}
deployment "test" {
  inputs = { env = "t" }
}
"#;

pub struct Site {
    pub stack: Stack,
    server: Option<Server>,
}

impl Site {
    /// One that is used locally, and one that is used through a server.
    pub fn both() -> impl Iterator<Item = Site> {
        [false, true].into_iter().map(|has_server| {
            let stack = Stack::new(&format!(
                "#- main.tfcomponent.hcl{STACK}#- main.tfdeploy.hcl{DEPLOYMENTS}#- net/main.tf{NET}#- app/main.tf{APP}"
            ));
            Site { server: has_server.then(|| stack.serve(&[])), stack }
        })
    }

    pub fn command(&self, args: &[&str]) -> std::process::Command {
        self.server.as_ref().map_or_else(|| self.stack.command(args), |server| server.command(args))
    }

    pub fn run(&self, line: &str) -> Output {
        Output::of(&mut self.command(&words(line)))
    }

    /// What a command that is approved in advance does to the cloud, without the objects' numbers.
    pub fn changes(&self, line: &str) -> Vec<String> {
        self.stack.cloud.take_log();
        self.run(&format!("{line} --auto-approve")).succeeds();
        let mut log: Vec<_> =
            self.stack.cloud.take_log().iter().map(|it| it.rsplit_once('-').unwrap().0.to_owned()).collect();
        log.sort();
        log
    }

    pub fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.stack.read(path);
        assert!(text.contains(old), "{path} has no `{old}`");
        self.stack.write(path, &text.replace(old, new));
    }
}
