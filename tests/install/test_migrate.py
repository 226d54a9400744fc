"""Migrates state that the reference's classic `terraform apply` made, with real providers."""

import json
import subprocess

from harness import PLUGINS, STACKWIRE, TERRAFORM, Sandbox

PROVIDERS = """
required_providers {
  random    = { source = "hashicorp/random", version = "~> 3.0" }
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "random" "this" {}
provider "terraform" "this" {}
"""
NEEDS = 'terraform {\n  required_providers {\n    random = { source = "hashicorp/random" }\n  }\n}\n'
GIVEN = "providers = { random = provider.random.this, terraform = provider.terraform.this }"
NAMES = (
    NEEDS
    + """
variable "prefix" { type = string }
resource "random_pet" "name" {
  count  = 2
  prefix = var.prefix
}
resource "terraform_data" "both" { input = random_pet.name[*].id }
output "first" { value = random_pet.name[0].id }
"""
)
ROOT = (
    NEEDS
    + """
resource "random_password" "admin" { length = 20 }
resource "terraform_data" "login" {
  for_each = toset(["a=b", "é \\"q\\""])
  input    = { user = each.key, big = 123456789012345678901234567890 }

  triggers_replace = { passwords = [random_password.admin.result] }
}
module "names" {
  source = "../names"
  prefix = "web"
}
output "first" { value = module.names.first }
output "password" {
  value     = random_password.admin.result
  sensitive = true
}
"""
)
WHOLE = f"""{PROVIDERS}
component "main" {{
  source = "../classic"
  {GIVEN}
}}
output "first" {{
  type  = string
  value = component.main.first
}}
output "password" {{
  type      = string
  value     = component.main.password
  sensitive = true
}}
"""
CALLS = """
module "base" {
  source = "../names"
  prefix = "base"
}
module "site" {
  for_each = toset(["eu", "us"])
  source   = "../names"
  prefix   = "${module.base.first}-${each.key}"
}
resource "terraform_data" "stray" {}
"""
SPLIT = f"""{PROVIDERS}
component "core" {{
  source = "../names"
  inputs = {{ prefix = "base" }}
  {GIVEN}
}}
component "site" {{
  for_each = toset(["eu", "us"])
  source   = "../names"
  inputs   = {{ prefix = "${{component.core.first}}-${{each.key}}" }}
  {GIVEN}
}}
"""


class Migrate(Sandbox):
    def setUp(self):
        super().setUp()
        self.classic = self.top / "classic"
        self.state = self.classic / "terraform.tfstate"
        mirror = f'provider_installation {{\n  filesystem_mirror {{ path = "{PLUGINS}" }}\n}}\n'
        self.write({"names/main.tf": NAMES, "home/.terraformrc": mirror}, self.top)

    def prepare(self, root: str, stack: str):
        self.write({"classic/main.tf": root, "stack/main.tfcomponent.hcl": stack}, self.top)
        self.terraform("init")
        self.terraform("apply", "-auto-approve")
        self.stackwire("init")

    def terraform(self, *arguments, code: int = 0) -> str:
        return self.call(TERRAFORM, *arguments, cwd=self.classic, code=code)

    def migrate(self, *options, code: int = 0) -> str:
        before = self.state.read_bytes()
        output = self.stackwire("migrate", self.state, *options, code=code)
        self.assertEqual(self.state.read_bytes(), before)
        return output

    def listed(self, *options) -> list[str]:
        return self.stackwire("state", "list", *options).splitlines()

    def test_a_root_module_becomes_a_component_and_the_plan_has_no_changes(self):
        self.prepare(ROOT, WHOLE)
        password = self.terraform("output", "-raw", "password")
        self.assertSays(self.migrate("--dry-run"), "random_password.admin -> component.main.random_password.admin")
        self.assertSays(self.migrate(code=1), "--auto-approve")
        self.assertEqual(self.listed(), [])

        output = self.migrate("--auto-approve")
        self.assertSays(output, "Migrated 6 objects")
        shown = self.stackwire("state", "show")
        self.assertIn(self.terraform("output", "-raw", "first"), shown)
        self.assertNotIn(password, output + shown + self.stackwire("output"))
        self.stackwire("plan", "--detailed-exitcode")
        self.assertSays(self.stackwire("apply"), "No changes")
        self.assertEqual(json.loads(self.stackwire("output", "password", "--json", "--show-sensitive")), password)

        self.assertSays(self.migrate("--auto-approve", code=1), "already holds")
        self.stackwire("destroy", "--auto-approve")
        self.assertEqual(self.listed(), [])

    def test_modules_become_components_and_what_is_unmapped_is_named(self):
        self.prepare(CALLS, SPLIT)
        self.write({"main.tfdeploy.hcl": 'deployment "staging" {}\ndeployment "production" {}\n'})
        self.assertSays(self.migrate(code=1), "--deployment", "production, staging")
        options = ["-d", "production", "--auto-approve"]
        refused = self.migrate(*options, code=1)
        self.assertSays(
            refused, "unmapped module.base.random_pet.name[1]", "unmapped terraform_data.stray", "4 objects"
        )
        self.assertSays(self.migrate(*options, "--map", "module.bass=core", code=1), "nothing at `module.bass`")

        self.write({"rules": "\ufeff# The rest go by name.\r\nmodule.base = component.core\r\n"})
        options += ["--map-file", "rules", "--skip", "terraform_data.stray"]
        self.assertSays(self.migrate(*options, "--skip", "module.site"), "Migrated 3 objects")
        piped = [STACKWIRE, "migrate", "-", "--json", *options, "--skip", "module.base"]
        shown = subprocess.check_output(piped, input=self.state.read_bytes(), cwd=self.stack, env=self.env)
        mapped = json.loads(shown)["mapped"]
        self.assertEqual(mapped['module.site["us"].terraform_data.both'], 'component.site["us"].terraform_data.both')

        self.assertEqual(len(self.listed("-d", "production")), 9)
        self.stackwire("plan", "production", "--detailed-exitcode")
        self.stackwire("destroy", "production", "--auto-approve")
        self.assertEqual(self.listed("-d", "production"), [])

    def test_a_deployment_on_a_server_takes_the_objects(self):
        self.prepare(ROOT, WHOLE)
        remote = self.serve()
        self.migrate(*remote, "--auto-approve")
        self.stackwire(*remote, "plan", "--detailed-exitcode")
        self.assertEqual((len(self.listed(*remote)), self.listed("--store", ".stackwire")), (6, []))

    def test_tainted_and_deposed_objects_are_still_replaced_and_destroyed(self):
        def swapped(generation: int, command: str | None = None) -> str:
            provisioner = f'provisioner "local-exec" {{ command = "{command}" }}' if command else ""
            settings = f"triggers_replace = {generation}\nlifecycle {{ create_before_destroy = true }}\n{provisioner}"
            return f'{ROOT}resource "terraform_data" "swapped" {{\n{settings}\n}}\n'

        self.prepare(swapped(1), WHOLE)
        self.write({"main.tf": swapped(2, "false")}, self.classic)
        self.terraform("apply", "-auto-approve", code=1)
        self.write({"main.tf": swapped(2)}, self.classic)
        self.assertSays(self.terraform("plan", "-no-color"), "1 to add, 0 to change, 2 to destroy")

        self.assertSays(self.migrate("--into", "main", "--auto-approve"), "swapped (tainted)", "swapped (deposed ")
        self.assertSays(self.stackwire("apply", "--auto-approve"), "1 to add, 2 to destroy")
        self.assertEqual(len(self.listed()), 7)
        self.stackwire("plan", "--detailed-exitcode")
