"""Takes one module through the same edits in Stackwire and in classic Terraform, and compares their plans as JSON."""

import json
import subprocess

from harness import PLUGINS, STACKWIRE, TERRAFORM, Sandbox

STACK = """
required_providers {
  local     = { source = "hashicorp/local", version = "~> 2.0" }
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "local" "this" {}
provider "terraform" "this" {}
component "main" {
  source    = "../classic"
  providers = { local = provider.local.this, terraform = provider.terraform.this }
}
"""
BOTH = """
terraform {
  required_providers {
    local = { source = "hashicorp/local" }
  }
}
resource "terraform_data" "same" { input = { ratio = 0.1, big = 123456789012345678901234567890 } }
resource "local_file" "drifts" {
  filename = "FOLDER/drifts.txt"
  content  = "kept"
}
"""
BEFORE = """
resource "terraform_data" "updated" { input = { ports = [80], token = sensitive("hunter1") } }
resource "terraform_data" "replaced" { triggers_replace = "a" }
resource "terraform_data" "replaced_first" { triggers_replace = "a" }
resource "terraform_data" "old_name" {}
resource "terraform_data" "deleted" {}
resource "terraform_data" "forgotten" {}
module "inner" {
  source   = "../inner"
  for_each = toset(["a", "b"])
}
"""
AFTER = """
resource "terraform_data" "updated" { input = { ports = [80, 443], token = sensitive("hunter2") } }
resource "terraform_data" "replaced" { triggers_replace = "b" }
resource "terraform_data" "replaced_first" {
  triggers_replace = "b"
  lifecycle { create_before_destroy = true }
}
resource "terraform_data" "new_name" {}
moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}
removed {
  from = terraform_data.forgotten
  lifecycle { destroy = false }
}
resource "terraform_data" "created" { input = [terraform_data.replaced.id, "known"] }
data "local_file" "later" { filename = "FOLDER/${terraform_data.created.id}" }
module "inner" {
  source   = "../inner"
  for_each = toset(["a", "c"])
}
"""
POLICY = """package main

deny contains message if {
	some resource in input.resource_changes
	resource.type == "terraform_data"
	resource.change.actions == ["delete"]
	message := sprintf("%s may not be destroyed", [resource.name])
}

deny contains message if {
	some resource in input.resource_changes
	443 in resource.change.after.input.ports
	message := sprintf("%s opens port 443", [resource.name])
}
"""


def comparable(entries: list[dict]) -> dict:
    """Without our prefix, and without the ids that each program has drawn at random."""
    found = {}
    for entry in entries:
        entry = json.loads(json.dumps(entry).replace("component.main.", ""))
        if entry.get("module_address") == "component.main":
            del entry["module_address"]
        change = entry.get("change", {})
        for value in filter(None, [change.get("before"), change.get("after"), entry.get("values")]):
            if "id" in value:
                value["id"] = "an id"
        found[entry["address"]] = entry
    return found


def resources(module: dict) -> list[dict]:
    # Terraform lists a forgotten object among the planned values, with none.
    own = [resource for resource in module.get("resources", []) if resource.get("values")]
    return own + [it for child in module.get("child_modules", []) for it in resources(child)]


class Formats(Sandbox):
    maxDiff = None

    def setUp(self):
        super().setUp()
        self.classic = self.top / "classic"
        self.write({"main.tfcomponent.hcl": STACK})
        self.write({"inner/main.tf": 'resource "terraform_data" "item" { count = 2 }\n'}, self.top)

    def edit(self, module: str):
        self.write({"main.tf": (BOTH + module).replace("FOLDER", str(self.top))}, self.classic)

    def stdout(self, *command, cwd=None) -> str:
        done = subprocess.run(command, cwd=cwd or self.stack, env=self.env, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def ours(self, *options) -> str:
        return self.stdout(STACKWIRE, "--plugin-dir", PLUGINS, "plan", "--format", "terraform-json", *options)

    def apply(self):
        self.stackwire("--plugin-dir", PLUGINS, "apply", "--auto-approve")

    def terraform(self, *arguments) -> str:
        return self.stdout(TERRAFORM, *arguments, cwd=self.classic)

    def test_a_plan_has_the_shape_and_values_of_terraforms(self):
        self.edit(BEFORE)
        self.terraform("init", f"-plugin-dir={PLUGINS}")
        self.terraform("apply", "-auto-approve")
        self.apply()
        self.edit(AFTER)
        (self.top / "drifts.txt").unlink()
        self.terraform("plan", "-out=plan")
        theirs = json.loads(self.terraform("show", "-json", "plan"))
        ours = json.loads(self.ours("--show-sensitive"))

        for key in ["format_version", "applyable", "complete", "errored"]:
            self.assertEqual(ours[key], theirs[key], key)
        parts = {
            "resource_changes": lambda plan: plan["resource_changes"],
            "resource_drift": lambda plan: plan["resource_drift"],
            "planned_values": lambda plan: resources(plan["planned_values"]["root_module"]),
            "prior_state": lambda plan: resources(plan["prior_state"]["values"]["root_module"]),
        }
        for name, part in parts.items():
            found, expected = comparable(part(ours)), comparable(part(theirs))
            self.assertEqual(sorted(found), sorted(expected), name)
            for address in expected:
                with self.subTest(part=name, address=address):
                    self.assertEqual(found[address], expected[address])

    def test_a_conftest_policy_passes_one_plan_and_refuses_another(self):
        self.write({"policy/main.rego": POLICY}, self.top)
        check = ["conftest", "test", "--no-color", "plan.json"]
        self.edit(BEFORE)
        self.write({"plan.json": self.ours()}, self.top)
        self.assertSays(self.call(*check, cwd=self.top), "2 passed")
        self.apply()
        self.edit(AFTER)
        plan = self.ours()
        self.assertNotIn("hunter", plan)
        self.write({"plan.json": plan}, self.top)
        refusal = self.call(*check, cwd=self.top, code=1)
        self.assertSays(refusal, "deleted may not be destroyed", "item may not be destroyed", "updated opens port 443")
