"""Runs `stackwire init` against a registry and a git repository on loopback, and the reference's `init` beside it."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import threading
import unittest

from harness import PLUGINS, STACKWIRE, TERRAFORM, Sandbox, end, eventually
from registry import OTHER_PLATFORM, PLATFORM, PROXIED_NAME, Registry, Signer, random_package, zip_of

LOCK = ".terraform.lock.hcl"
STACK_LOCK = "stackwire.lock"
PACKAGE = f"/files/acme/random/3.9.0/terraform-provider-random_3.9.0_{PLATFORM}.zip"
registry: Registry


def setUpModule():
    global registry
    registry = unittest.enterModuleContext(Registry())


def requirement(source: str, version: str) -> str:
    return f'required_providers {{\n  random = {{ source = "{source}", version = "{version}" }}\n}}\n'


class Init(Sandbox):
    def setUp(self):
        super().setUp()
        registry.reset()
        self.env |= registry.env
        self.cache = self.top / "home/.cache/stackwire/providers"
        self.provider = f"{registry.host}/acme/random"
        self.write_stack()

    def module(self, body: str, version: str = ">= 1.0") -> str:
        return f"terraform {{\n{requirement(self.provider, version)}}}\n{body}\n"

    def pet(self, prefix: str, version: str = ">= 1.0") -> str:
        resource = f'resource "random_pet" "it" {{ prefix = "{prefix}" }}\n'
        return self.module(resource + 'output "name" { value = random_pet.it.id }', version)

    def write_stack(self, source: str = 'source = "./main"', version: str = ">= 3.0"):
        component = f'component "main" {{\n{source}\nproviders = {{ random = provider.random.this }}\n}}\n'
        output = 'output "name" {\ntype = string\nvalue = component.main.name\n}\n'
        stack = requirement(self.provider, version) + 'provider "random" "this" {}\n' + component + output
        self.write({"main.tfcomponent.hcl": stack, "main/main.tf": self.pet("local")})

    def write_remote_stack(self):
        """A module of the registry, which calls one in a repository, which calls one in an archive."""

        def calling(source: str, version: str = ">= 1.0") -> str:
            call = f'module "next" {{ source = "{source}" }}\n'
            return self.module(call + 'output "name" { value = module.next.name }', version)

        registry.serve("/pet.zip", zip_of({"main.tf": self.pet("archive", "< 4.0")}))
        commits = {"v1": {"sub/main.tf": calling(registry.url("/pet.zip"))}, "v2": {"sub/main.tf": "not a module"}}
        repository = registry.publish_repository(commits)
        registry.publish_module("acme/pets/random", "1.1.0", {"main.tf": calling(f"git::{repository}//sub?ref=v1")})
        registry.publish_module("acme/pets/random", "2.0.0", {"main.tf": "not a module"})
        registry.publish_provider("acme/random", "4.0.0")
        source = f'source = "{registry.host}/acme/pets/random"\nversion = "~> 1.0"'
        self.write_stack(source)
        self.write({"classic/main.tf": self.module(f'module "main" {{\n{source}\n}}', ">= 3.0")}, self.top)

    def configure(self, text: str):
        self.write({"home/.terraformrc": text}, self.top)

    def lock(self, folder=None) -> str:
        """The lock file without its comments."""
        return re.sub(r"(?m)^#.*\n", "", ((folder or self.stack) / LOCK).read_text())

    def downloads(self) -> int:
        return sum(path == PACKAGE for path, _ in registry.seen)

    def assertApplies(self, prefix: str, *options):
        self.stackwire(*options, "apply", "--auto-approve")
        self.assertIn(f"{prefix}-", self.stackwire(*options, "output", "name"))

    def assertRefused(self, *phrases: str):
        self.assertSays(self.stackwire("init", code=1), *phrases)
        self.assertNothingInstalled()

    def assertNothingInstalled(self):
        folders = [self.cache, self.stack / ".stackwire/providers", self.stack / ".stackwire/modules"]
        self.assertEqual([path for top in folders for path in top.rglob("*") if not path.is_dir()], [])
        self.assertFalse((self.stack / LOCK).exists())

    def test_a_stack_is_one_command_from_a_plan_and_terraform_accepts_its_lock_file(self):
        self.write_remote_stack()
        for command in ["validate", "plan"]:
            self.assertSays(self.stackwire(command, code=1), "stackwire init")
        self.assertSays(self.stackwire("init"), "acme/random 3.9.0 (signed by key", "3 modules and 1 provider")
        self.stackwire("validate")
        self.assertApplies("archive")

        classic = self.top / "classic"
        shutil.copy(self.stack / LOCK, classic)
        self.assertSays(self.call(TERRAFORM, "init", "-lockfile=readonly", cwd=classic), "self-signed")
        self.call(TERRAFORM, "plan", cwd=classic)

        registry.seen.clear()
        listed = json.loads(self.stackwire("init", "--json").splitlines()[-1])
        self.assertEqual(listed["providers"], [{"source": self.provider, "version": "3.9.0"}])
        self.assertEqual(registry.seen, [])

    def test_terraforms_lock_file_is_the_same_and_is_kept(self):
        self.write_remote_stack()
        self.call(TERRAFORM, "init", cwd=self.top / "classic")
        self.stackwire("init")
        self.assertEqual(self.lock(), self.lock(self.top / "classic"))

        registry.publish_provider("acme/random", "3.10.0")
        shutil.rmtree(self.cache)
        theirs = (self.top / "classic" / LOCK).read_bytes()
        self.write({LOCK: theirs})
        self.assertSays(self.stackwire("plan", code=1), "stackwire init")
        self.stackwire("init")
        self.assertEqual((self.stack / LOCK).read_bytes(), theirs)
        self.assertApplies("archive")

    def test_versions_move_only_with_upgrade(self):
        registry.publish_module("acme/pets/random", "1.0.0", {"main.tf": self.pet("old")})
        source = f'source = "{registry.host}/acme/pets/random"\nversion = "~> 1.0"'
        self.write_stack(source)
        self.stackwire("init")
        registry.publish_module("acme/pets/random", "1.1.0", {"main.tf": self.pet("new")})
        registry.publish_provider("acme/random", "3.10.0", random_package())
        self.assertSays(self.stackwire("init"), "random 1.0.0", "random 3.9.0")
        self.assertApplies("old")

        self.write_stack(source, "> 3.9.0")
        self.assertSays(self.stackwire("plan", code=1), "stackwire init", "--upgrade")
        self.assertSays(self.stackwire("init", code=1), "init --upgrade")
        self.assertSays(self.stackwire("init", "--upgrade"), "random 1.1.0", "random 3.10.0")
        self.assertApplies("new")

    def test_constraints_that_clash_are_each_named(self):
        self.write({"main/main.tf": self.pet("local", "< 2.0")})
        self.assertRefused("main.tfcomponent.hcl:2 asks for `>= 3.0.0`", "main/main.tf:3 asks for `< 2.0.0`")

    def test_a_folder_without_a_stack_is_left_alone(self):
        (self.stack / "main.tfcomponent.hcl").unlink()
        self.write({LOCK: f'provider "{self.provider}" {{ version = "3.9.0" }}\n'})
        self.assertSays(self.stackwire("init", code=1), "has no `*.tfcomponent.hcl` files")
        self.assertEqual(sorted(os.listdir(self.stack)), [LOCK, "main"])
        self.assertIn("3.9.0", self.lock())

    def test_a_package_that_cannot_be_trusted_leaves_nothing(self):
        registry.serve(PACKAGE, zip_of({"terraform-provider-random": "altered"}))
        self.assertRefused("does not match any of the checksums")

        stranger = Signer(self.top)
        self.addCleanup(stranger.close)
        registry.publish_provider("acme/random", "3.9.0", signer=stranger)
        self.assertRefused("not signed by a key that the registry lists")

        registry.publish_provider("acme/random", "3.9.0", zip_of({"terraform-provider-random": "", "../../out": ""}))
        self.assertRefused("reaches outside")

        registry.publish_provider("acme/random", "3.9.0")
        registry.once[PACKAGE] = [lambda page: page.answer(200, b"PK", {"Content-Length": 99})] * 4
        self.assertRefused("cut off")

        del self.env["SSL_CERT_FILE"]
        self.assertRefused("certificate")

    def test_a_source_is_never_an_option_of_git(self):
        marker = self.top / "marker"
        self.write_stack(f'source = "git::{registry.url("/a.git")}?ref=--output={marker}"')
        self.assertRefused("cannot start with a dash", "main.tfcomponent.hcl:")
        self.assertFalse(marker.exists())

    def test_a_busy_registry_is_asked_again_and_its_token_goes_nowhere_else(self):
        registry.token = "sesame"
        variable = "TF_TOKEN_" + registry.host.replace(".", "_")
        self.assertRefused("401", variable)

        self.env[variable] = "sesame"
        registry.seen.clear()
        registry.serve("/elsewhere.zip", random_package())
        registry.once[PACKAGE] = [
            lambda page: page.answer(429, headers={"Retry-After": 0}),
            lambda page: page.answer(503),
            lambda page: page.answer(302, headers={"Location": f"https://{PROXIED_NAME}/elsewhere.zip"}),
        ]
        output = self.stackwire("init")
        self.assertSays(output, "retrying", "429", "503")
        self.assertNotIn("sesame", output)
        self.assertEqual([seen for seen in registry.seen if not seen[1]], [("/elsewhere.zip", "")])
        self.assertEqual(registry.proxy.asked, [f"{PROXIED_NAME}:443"])

    def test_the_cli_configuration_names_mirrors(self):
        self.provider = f"{PROXIED_NAME}/acme/random"
        self.write_stack()
        name = PACKAGE.rsplit("/")[-1]
        self.write({f"packed/{self.provider}/{name}": random_package()}, self.top)
        shutil.copytree(PLUGINS / "registry.terraform.io/hashicorp/random", self.top / "unpacked" / self.provider)
        for method in [
            f'network_mirror {{ url = "{registry.url("/mirror/")}" }}',
            f'filesystem_mirror {{ path = "{self.top}/packed" }}',
            f'filesystem_mirror {{ path = "{self.top}/unpacked" }}',
        ]:
            self.configure(f'provider_installation {{\n{method}\ndirect {{ exclude = ["{PROXIED_NAME}/*/*"] }}\n}}\n')
            self.assertSays(self.stackwire("init"), "installed provider")
            self.assertApplies("local")
            self.call("rm", "-r", "-f", ".stackwire", self.cache)
        self.configure("")
        self.stackwire("init", "--plugin-dir", self.top / "unpacked")
        self.assertApplies("local")
        self.assertEqual((registry.proxy.asked, self.downloads()), ([], 1))

    def test_another_registry_stands_in_for_the_default_one(self):
        self.provider = "hashicorp/random"
        self.write_stack()
        self.stackwire("init", "--registry", registry.host)
        self.assertIn('provider "registry.terraform.io/hashicorp/random"', self.lock())
        self.assertApplies("local")
        self.assertEqual(registry.proxy.asked, [])

    def test_a_new_stack_uses_opentofus_registry_and_an_older_one_keeps_its_own(self):
        self.provider = "hashicorp/random"
        self.write_stack()
        services = f'"providers.v1" = "{registry.url("/v1/providers/")}"'
        self.configure(f'host "registry.opentofu.org" {{\nservices = {{ {services} }}\n}}\n')
        self.stackwire("init")
        self.assertIn('registry = "registry.opentofu.org"', (self.stack / STACK_LOCK).read_text())
        self.assertApplies("local", *self.serve(XDG_CACHE_HOME=self.top / "other"), "--stack", "served")
        self.assertEqual(registry.proxy.asked, [])

        self.call("rm", "-r", ".stackwire", STACK_LOCK, self.cache)
        self.assertSays(self.stackwire("init", code=1), "registry.terraform.io")
        self.write({"stackwire.hcl": 'registry = "opentofu"'})
        self.stackwire("init")

    def test_a_clone_gets_the_locked_commit_and_a_changed_lock_needs_an_init(self):
        url = registry.publish_repository({tag: {"main.tf": self.pet(tag)} for tag in ["v1", "v2"]})
        self.write_stack(f'source = "git::{url}?ref=v1"')
        self.stackwire("init")
        pinned = (self.stack / STACK_LOCK).read_text()
        self.write_stack(f'source = "git::{url}?ref=main"')
        self.stackwire("init")
        self.assertApplies("v2")

        self.write({STACK_LOCK: pinned.replace("ref=v1", "ref=main")})
        self.assertSays(self.stackwire("plan", code=1), STACK_LOCK, "stackwire init")
        self.stackwire("init")
        self.assertApplies("v1")
        self.stackwire("init", "--upgrade")
        self.assertApplies("v2")

    def test_checksums_are_added_for_another_platform(self):
        self.stackwire("init", "--platform", OTHER_PLATFORM)
        self.assertEqual(self.lock().count('"h1:'), 2)
        self.assertSays(self.stackwire("init", "--platform", "aix_ppc", code=1), "no package", "aix_ppc")

    def test_a_credentials_helper_gives_the_token(self):
        registry.token = "sesame"
        self.configure('credentials_helper "vault" { args = ["sesame"] }')
        self.assertRefused("terraform-credentials-vault")
        helper = "home/.terraform.d/plugins/terraform-credentials-vault"
        script = f'#!/bin/sh\n[ "$2 $3" = "get {registry.host}" ] && echo "{{\\"token\\": \\"$1\\"}}"\n'
        self.write({helper: script}, self.top)
        (self.top / helper).chmod(0o755)
        self.assertNotIn("sesame", self.stackwire("init"))

    def test_a_provider_under_a_debugger_is_used_and_left_running(self):
        program = next((PLUGINS / "registry.terraform.io/hashicorp/random").rglob("terraform-provider-*"))
        debugged = self.start(program, "-debug")
        line = next(line for line in debugged.stdout if "TF_REATTACH_PROVIDERS=" in line)
        (process,) = json.loads(line.split("'")[1]).values()
        self.env["TF_REATTACH_PROVIDERS"] = json.dumps({self.provider: process})
        threading.Thread(target=debugged.stdout.read, daemon=True).start()
        self.assertSays(self.stackwire("plan"), "TF_REATTACH_PROVIDERS")
        self.assertApplies("local")
        self.assertIsNone(debugged.poll())

    def test_stacks_fill_one_cache_at_once(self):
        self.env["TF_PLUGIN_CACHE_DIR"] = str(self.top / "shared")
        copies = [shutil.copytree(self.stack, self.top / f"copy{number}") for number in range(3)]
        for process in [self.start(STACKWIRE, "init", cwd=folder) for folder in [*copies, copies[0]]]:
            self.finish(process)
        registry.seen.clear()
        self.stackwire("init")
        self.assertEqual(self.downloads(), 0)
        self.assertEqual({self.lock(folder) for folder in copies}, {self.lock()})
        self.assertEqual(len(list((self.top / "shared").rglob("terraform-provider-*"))), 1)
        self.assertApplies("local")

    def test_downloads_overlap_and_show_bars_and_an_interrupt_leaves_nothing(self):
        other = registry.publish_provider("acme/other", "1.0.0")
        needs = f'terraform {{\nrequired_providers {{\nother = {{ source = "{registry.host}/acme/other" }}\n}}\n}}\n'
        self.write({"main/main.tf": 'module "other" { source = "./other" }', "main/other/main.tf": needs})
        released = threading.Event()
        self.addCleanup(released.set)

        def stall(page):
            page.answer(200, b"0" * 1_000_000, {"Content-Length": 2_000_000})
            released.wait()

        registry.once = {PACKAGE: [stall], other: [stall]}
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.call("stty", "-F", os.ttyname(terminal), "rows", "24", "cols", "120")
        streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
        process = subprocess.Popen([STACKWIRE, "init"], cwd=self.stack, env=self.env | {"NO_COLOR": "1"}, **streams)
        self.addCleanup(end, process)
        os.close(terminal)
        shown = bytearray()
        bar = "█{12}░{12} 1.0 MB of 2.0 MB"

        def shows_both() -> bool:
            shown.extend(os.read(screen, 1 << 16))
            return all(re.search(f"acme/{it} .*{bar}", shown.decode(errors="ignore")) for it in ["other", "random"])

        eventually(shows_both)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(120), 1)
        self.assertNothingInstalled()

    def test_a_server_runs_the_installed_modules_with_the_locked_providers(self):
        self.write_remote_stack()
        remote = self.serve(XDG_CACHE_HOME=str(self.top / "server-cache"))
        self.assertSays(self.stackwire(*remote, "plan", code=1), "stackwire init")
        self.stackwire("init")
        registry.publish_provider("acme/random", "3.9.0")
        self.assertSays(self.stackwire(*remote, "validate", code=1), "server cannot install", "locked")
        registry.publish_provider("acme/random", "3.9.0", random_package())
        registry.publish_provider("acme/random", "3.10.0")
        registry.seen.clear()
        self.stackwire(*remote, "validate")
        self.assertApplies("archive", *remote)
        self.assertEqual(self.downloads(), 1)
