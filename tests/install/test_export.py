"""Has the reference's classic `terraform plan` read an exported component, with real providers."""

import json

from harness import PLUGINS, TERRAFORM, Sandbox

STACK = r"""
required_providers {
  random    = { source = "hashicorp/random", version = "~> 3.0" }
  local     = { source = "hashicorp/local", version = "~> 2.0" }
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "random" "this" {}
provider "local" "this" {}
provider "terraform" "this" {}
component "app" {
  for_each = toset(["eu"])
  source   = "../app"
  inputs = {
    zones    = ["a=b", "é \"q\""]
    password = "hunter2"
    token    = "t0ps3cret"
    note     = null
    odd      = { "for" = "$${x} %%{y} \\ \n <é😀>", big = 123456789012345678901234567890, part = 0.1, none = null }
  }
  providers = {
    random       = provider.random.this
    random.other = provider.random.this
    local        = provider.local.this
    terraform    = provider.terraform.this
  }
}
"""
APP = """
terraform {
  required_providers {
    random = { source = "hashicorp/random", configuration_aliases = [random.other] }
    local  = { source = "hashicorp/local" }
  }
}
variable "zones" { type = set(string) }
variable "note" { type = string }
variable "odd" {}
variable "password" { sensitive = true }
variable "token" { ephemeral = true }
data "local_file" "text" { filename = "%s" }
resource "random_password" "admin" { length = 20 }
resource "terraform_data" "login" {
  for_each = var.zones
  input    = { odd = var.odd, note = var.note, text = data.local_file.text.content }

  triggers_replace = { list = [1, random_password.admin.result], map = tomap({ key = var.password }) }
}
module "zone" {
  for_each  = var.zones
  source    = "../zone"
  providers = { random = random.other }
}
output "names" { value = tomap({ for key, zone in module.zone : key => toset(zone.names) }) }
output "odd" { value = var.odd }
output "nothing" { value = var.note }
output "login" {
  value     = { user = "admin", password = random_password.admin.result }
  sensitive = true
}
"""
NEEDS = 'terraform {\n  required_providers {\n    random = { source = "hashicorp/random" }\n  }\n}\n'
ZONE = """
module "pet" {
  count  = 2
  source = "../pet"
}
output "names" { value = flatten(module.pet[*].names) }
"""
PET = """
resource "random_pet" "name" { count = 2 }
output "names" { value = random_pet.name[*].id }
"""


def swapped(generation: int, command: str = "true") -> str:
    settings = f"triggers_replace = {generation}\nlifecycle {{ create_before_destroy = true }}"
    provisioner = f'provisioner "local-exec" {{ command = "{command}" }}'
    return f'resource "terraform_data" "swapped" {{\n{settings}\n{provisioner}\n}}\n'


class Export(Sandbox):
    def terraform(self, *arguments, code: int = 0) -> str:
        return self.call(TERRAFORM, *arguments, "-no-color", cwd=self.top / "classic", code=code)

    def export(self, variables: str) -> str:
        files = ["-o", "../classic/terraform.tfstate", "--var-file-out", f"../classic/{variables}"]
        return self.stackwire("state", "export", "--format", "tfstate", "--component", 'component.app["eu"]', *files)

    def plan(self, variables: str, code: int = 0) -> str:
        options = ["-detailed-exitcode", "-input=false", "-var=token=another", f"-var-file={variables}"]
        return self.terraform("plan", *options, code=code)

    def resources(self) -> dict:
        state = json.loads((self.top / "classic/terraform.tfstate").read_text())
        return {(it.get("module"), it["type"], it["name"]): it for it in state["resources"]}

    def test_terraform_plans_only_what_stackwire_would(self):
        app = APP % (self.top / "text")
        files = {
            "home/.terraformrc": f'provider_installation {{\n  filesystem_mirror {{ path = "{PLUGINS}" }}\n}}\n',
            "stack/main.tfcomponent.hcl": STACK,
            "stack/stackwire.hcl": "allow_local_exec = true\n",
            "text": "hello",
            "app/main.tf": app,
            "app/swapped.tf": swapped(1),
            "classic/main.tf": app,
            "classic/swapped.tf": swapped(1),
            "classic/providers.tf": 'provider "random" { alias = "other" }\n',
            "zone/main.tf": NEEDS + ZONE,
            "pet/main.tf": NEEDS + PET,
        }
        self.write(files, self.top)
        self.stackwire("init")
        self.stackwire("apply", "--auto-approve")
        self.terraform("init")

        for variables in ["in.tfvars", "in.tfvars.json"]:
            said = self.export(variables)
            self.assertSays(said, "13 objects", "lacks these: `token`.")
            self.assertNotIn("hunter2", said)
            self.assertSays(self.plan(variables), "No changes")

        # Terraform has nothing to add to the objects when it writes them itself.
        exported = self.resources()
        self.terraform("apply", "-auto-approve", "-var=token=another", "-var-file=in.tfvars")
        self.assertEqual(self.resources(), exported)

        self.write({"app/swapped.tf": swapped(2, "false"), "classic/swapped.tf": swapped(2)}, self.top)
        self.stackwire("apply", "--auto-approve", code=1)
        self.export("in.tfvars")
        self.assertSays(self.plan("in.tfvars", code=2), "tainted", "deposed", "1 to add, 0 to change, 2 to destroy")
