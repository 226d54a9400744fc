"""One stack gives one plan: in its own folder, in a deployment's copy, and on a server."""

import json
import zipfile

from harness import PLUGINS, Sandbox

STACK = """
required_providers {
  archive = { source = "hashicorp/archive", version = ">= 2" }
  local   = { source = "hashicorp/local", version = ">= 2" }
}
provider "archive" "this" {}
provider "local" "this" {}
variable "env" { type = string }
variable "ship_to" { type = string }
component "function" {
  source    = "../modules/function"
  inputs    = { env = var.env, ship_to = var.ship_to }
  providers = { archive = provider.archive.this, local = provider.local.this }
}
"""

MODULE = """
terraform {
  required_providers {
    archive = { source = "hashicorp/archive" }
    local   = { source = "hashicorp/local" }
  }
}
variable "env" {}
variable "ship_to" {}
data "archive_file" "code" {
  type        = "zip"
  source_dir  = "${path.module}/src"
  output_path = "${path.module}/build/code.zip"
}
resource "local_file" "shipped" {
  source   = data.archive_file.code.output_path
  filename = "${var.ship_to}/${var.env}-${data.archive_file.code.output_sha}.zip"
}
resource "local_file" "settings" {
  for_each = fileset(path.module, "templates/**/*.tpl")
  filename = "${path.module}/out/${basename(each.key)}"
  content  = templatefile("${path.module}/${each.key}", { env = var.env, root = path.root })
}
"""


class Workspaces(Sandbox):
    def setUp(self):
        super().setUp()
        self.write({"main.tfcomponent.hcl": STACK})
        self.module = self.top / "modules/function"
        sources = {"src/handler.py": "code", "src/bootstrap": "script", "templates/a.tpl": "a for ${env}"}
        self.write({"main.tf": MODULE, "templates/deep/b.tpl": "b in ${root}", **sources}, under=self.module)
        (self.module / "src/bootstrap").chmod(0o755)

    def deploy(self, *names: str):
        shipped = self.top / "shipped"
        blocks = [f'deployment "{it}" {{ inputs = {{ env = "{it}", ship_to = "{shipped}" }} }}' for it in names]
        self.write({"main.tfdeploy.hcl": "\n".join(blocks)})

    def plan(self, *options) -> list[str]:
        events = map(json.loads, self.stackwire("plan", "dev", "--json", *options).splitlines())
        return sorted(json.dumps(it["plannedChange"], sort_keys=True) for it in events if "plannedChange" in it)

    def test_the_three_plans_are_equal(self):
        self.deploy("dev", "prod")
        in_a_copy = self.plan("--plugin-dir", PLUGINS)
        on_a_server = self.plan("--stack", "stack", *self.serve("--plugin-dir", PLUGINS))
        self.assertFalse((self.module / "build").exists())
        self.deploy("dev")
        in_place = self.plan("--plugin-dir", PLUGINS)
        self.assertTrue((self.module / "build/code.zip").exists())

        self.assertEqual(sum("resourceInstancePlanned" in change and "local_file" in change for change in in_place), 3)
        self.assertEqual(in_a_copy, in_place)
        self.assertEqual(on_a_server, in_place)

    def apply_a_saved_plan(self, *options):
        """The plan's archive is shipped although another plan has built a newer one, and the next plan is empty."""
        self.stackwire("plan", "dev", "--out", "../saved.plan", *options)
        self.write({"src/handler.py": "newer code"}, under=self.module)
        self.stackwire("plan", "dev", *options)
        self.stackwire("apply", "--plan", "../saved.plan", *options)
        [shipped] = (self.top / "shipped").iterdir()
        with zipfile.ZipFile(shipped) as archive:
            self.assertEqual(archive.read("handler.py"), b"code")
        self.write({"src/handler.py": "code"}, under=self.module)
        self.stackwire("plan", "dev", "--detailed-exitcode", *options)

    def test_a_saved_plan_keeps_its_archive_in_place(self):
        self.deploy("dev")
        self.apply_a_saved_plan("--plugin-dir", PLUGINS)

    def test_a_saved_plan_keeps_its_archive_in_a_copy(self):
        self.deploy("dev", "prod")
        self.apply_a_saved_plan("--plugin-dir", PLUGINS)

    def test_a_saved_plan_keeps_its_archive_on_a_server(self):
        self.deploy("dev")
        self.apply_a_saved_plan(*self.serve("--plugin-dir", PLUGINS))
