"""Takes one module through the same edits in Stackwire and in classic Terraform, and compares their plans as JSON.

A real `conftest` reads such plans too: from a file, and as a server's policy.
"""

import json
import re
import subprocess
from pathlib import Path

from harness import PLUGINS, STACKWIRE, TERRAFORM, Sandbox, eventually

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
WARNING = """package main

warn contains message if {
	some resource in input.resource_changes
	22 in resource.change.after.input.ports
	message := sprintf("%s opens port 22", [resource.name])
}
"""


def documented_policy(folder: Path) -> dict:
    """The policy in docs/protection.md, with its rules in `folder`."""
    page = (Path(__file__).parents[2] / "docs/protection.md").read_text()
    [policy] = json.loads(re.findall(r"```json\n(.*?)```", page, re.DOTALL)[0])["policies"]
    policy["command"][policy["command"].index("--policy") + 1] = str(folder)
    return policy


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

    def test_conftest_as_documented_passes_holds_and_refuses_plans_on_a_server(self):
        settings = {"policies": [documented_policy(self.top / "policy")]}
        files = {"policy/deny.rego": POLICY, "policy/warn.rego": WARNING, "settings.json": json.dumps(settings)}
        self.write(files, self.top)
        server = self.serve("--plugin-dir", PLUGINS)
        self.stackwire(*server, "settings", "set", self.top / "settings.json")
        # The module has to be inside the upload.
        self.write({"main.tfcomponent.hcl": STACK.replace("../classic", "./classic")})
        self.classic = self.stack / "classic"

        def apply(port: int) -> subprocess.Popen:
            self.edit(f'resource "terraform_data" "web" {{ input = {{ ports = [{port}] }} }}')
            return self.start(STACKWIRE, *server, "apply", "--auto-approve")

        def waiting() -> list[dict]:
            listed = self.stdout(STACKWIRE, *server, "runs", "list", "--phase", "awaiting-approval", "--json")
            return json.loads(listed).get("runs", [])

        def assert_applied(port: int):
            state = self.stackwire(*server, "state", "show", "component.main.terraform_data.web")
            self.assertRegex(state, rf"ports += \[\s*{port},?\s*\]")

        self.assertSays(self.finish(apply(80)), "Policy `rules` passes the plan", "3 passed")
        assert_applied(80)

        held = apply(22)
        eventually(lambda: held.poll() is not None or waiting())
        assert_applied(80)
        [run] = waiting()
        self.stackwire(*server, "runs", "approve", run["id"])
        self.assertSays(self.finish(held), "Policy `rules` HOLDS", "web opens port 22")
        assert_applied(22)

        self.assertSays(self.finish(apply(443), code=1), "Policy `rules` REFUSES", "web opens port 443")
        assert_applied(22)
