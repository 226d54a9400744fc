"""Compares the calls that open, close and query things with the reference's. The cases cover plan and apply.

usage: check python tests/conformance/queries.py ENGINE [NAME...] [--show]

Statuses are compared by code and diagnostics by severity, since wording is free.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from kit import PLUGINS, REFERENCE, compare, observe, wire
from kit.case import Step, new_bundle, write_files
from kit.cli import engine_command
from kit.client import SOURCE, Client, fold, input_values, selection
from kit.cloud import Cloud
from kit.plugin_host import PluginHost
from kit.process import ServerProcess

QUERIES = {}
LAB = "registry.terraform.io/example/lab"
FILES = {
    "main.tfcomponent.hcl": """@lab
provider "lab" "main" {}
variable "name" { type = string }
variable "token" {
  type      = string
  default   = "t"
  sensitive = true
  ephemeral = true
}
locals { loud = upper(var.name) }
component "app" {
  source    = "./app"
  inputs    = { name = var.name }
  providers = { lab = provider.lab.main }
}
stack "edge" {
  for_each = toset(["eu"])
  source   = "./edge"
  inputs   = { name = each.key }
}
output "id" {
  type      = string
  value     = component.app.id
  sensitive = true
}
removed {
  from      = component.old[each.key]
  for_each  = toset(["a"])
  source    = "./app"
  providers = { lab = provider.lab.main }
}
removed {
  from      = component.old["b"]
  source    = "./app"
  providers = { lab = provider.lab.main }
  lifecycle { destroy = false }
}
""",
    "edge/main.tfcomponent.hcl": """@lab
provider "lab" "main" {}
variable "name" { type = string }
component "cache" {
  for_each  = toset(["x"])
  source    = "../app"
  inputs    = { name = var.name }
  providers = { lab = provider.lab.main }
}
removed {
  from      = component.older
  source    = "../app"
  providers = { lab = provider.lab.main }
}
""",
    "app/main.tf": """@lab
variable "name" { type = string }
resource "lab_object" "this" { name = var.name }
output "id" { value = lab_object.this.id }
""",
    ".terraform.lock.hcl": """provider "registry.terraform.io/hashicorp/null" {
  version     = "3.2.1"
  constraints = "~> 3.2"
  hashes      = ["h1:aa", "zh:bb"]
}
provider "example.com/acme/thing" { version = "1.0.0-beta1" }
""",
    "no-version.hcl": 'provider "registry.terraform.io/a/b" {}\n',
    "twice.hcl": 'provider "registry.terraform.io/a/b" { version = "1.0.0" }\n' * 2,
    "bad-hash.hcl": 'provider "registry.terraform.io/a/b" {\n  version = "1.0.0"\n  hashes = ["aa"]\n}\n',
    "unparsable.hcl": "provider {{\n",
}
INPUTS = {"name": "web"}


def query(function):
    QUERIES[function.__name__.replace("_", "-")] = function
    return function


class Asker:
    """A client whose `ask` keeps each answer under a label."""

    def __init__(self, client: Client, bundle: Path):
        self.client, self.bundle, self.answers = client, bundle, {}

    def ask(self, label: str, method: str, request):
        try:
            reply = self.client.call(method, request)
            if not hasattr(reply, "DESCRIPTOR"):
                reply = list(reply)
                seen = observe.stream(reply)
                self.answers[label] = {"failed": seen["diagnostics"]["failed"], "changes": seen["changes"]}
                return reply
        except grpc.RpcError as status:
            self.answers[label] = status.code().name
            return None
        answer = {key: "<handle>" if key.endswith("_handle") else item for key, item in observe.plain(reply).items()}
        if "diagnostics" in answer:
            answer["diagnostics"] = sorted({found["severity"] for found in answer["diagnostics"]})
        answer.get("available_providers", []).sort(key=json.dumps)
        self.answers[label] = answer
        return reply

    def open(self) -> dict:
        self.client.open(self.bundle, ["example/lab"])
        return self.client.handles

    def open_bundle(self) -> dict:
        opened = self.client.call("dependencies.OpenSourceBundle", {"local_path": str(self.bundle)})
        return {"source_bundle_handle": opened.source_bundle_handle}

    def applied_state(self) -> dict:
        self.open()
        state = {}
        fold(self.client.apply(list(self.client.plan({}, INPUTS)), {}), state, {})
        return state


def is_in_reference(name: str) -> bool:
    try:
        return bool(wire.pool().FindFileContainingSymbol(name))
    except KeyError:
        return False


def declarations(prefix: str, messages, enums):
    """Each field and enum value, but for Stackwire's additions: its own types, and fields from 1000 on."""
    for enum in (it for it in enums if is_in_reference(f"{prefix}.{it.name}")):
        yield f"{prefix}.{enum.name}", {value.name: value.number for value in enum.value}
    for message in (it for it in messages if is_in_reference(f"{prefix}.{it.name}")):
        for field in (field for field in message.field if field.number < 1000):
            oneof = message.oneof_decl[field.oneof_index].name if field.HasField("oneof_index") else ""
            shape = [field.number, field.type, field.type_name, field.label, oneof]
            yield f"{prefix}.{message.name}.{field.name}", shape
        yield from declarations(f"{prefix}.{message.name}", message.nested_type, message.enum_type)


@query
def contract(a: Asker):
    """What reflection says of every name that the reference has."""
    stub = reflection_pb2_grpc.ServerReflectionStub(a.client.server.channel)
    files = [wire.pool().FindFileContainingSymbol(name) for name in [*wire.SYMBOLS[:4], "terraform1.Diagnostic"]]
    names = [
        it.full_name for file in files for it in [*file.message_types_by_name.values(), *file.services_by_name.values()]
    ]
    requests = (reflection_pb2.ServerReflectionRequest(file_containing_symbol=name) for name in names)
    replies = stub.ServerReflectionInfo(requests)
    found = {}
    for raw in {raw for reply in replies for raw in reply.file_descriptor_response.file_descriptor_proto}:
        file = FileDescriptorProto.FromString(raw)
        if file.package.startswith("terraform1"):
            found |= declarations(file.package, file.message_type, file.enum_type)
            for service in file.service:
                for it in service.method:
                    shape = [it.input_type, it.client_streaming, it.output_type, it.server_streaming]
                    found[f"{file.package}.{service.name}.{it.name}"] = shape
    # Terraform 1.17 has these, and the reference does not yet.
    newer = r"StackChanges\.Request\.(policy_paths|tfpolicy_plugin_path)$"
    a.answers |= {name: shape for name, shape in found.items() if not re.search(newer, name)}


@query
def handshake(a: Asker):
    a.ask("again", "setup.Handshake", {})
    a.ask("stop with nothing running", "setup.Stop", {})
    a.client.server.kill()
    a.client.server = ServerProcess(a.client.server.process.args)
    a.ask("before", "dependencies.GetBuiltInProviders", {})
    a.ask("before, of stacks", "stacks.CloseState", {})


@query
def components(a: Asker):
    request = {"stack_config_handle": a.open()["stack_config_handle"]}
    a.ask("found", "stacks.FindStackConfigurationComponents", request)


@query
def opening(a: Asker):
    a.ask("no bundle", "dependencies.OpenSourceBundle", {"local_path": str(a.bundle / "absent")})
    bundle = a.open_bundle()
    for source in (
        f"{SOURCE}//edge",
        f"{SOURCE}//absent",
        "git::https://example.com/absent.git",
        "not a source",
        "./a",
    ):
        a.ask(source, "stacks.OpenStackConfiguration", bundle | {"source_address": {"source": source}})


@query
def closing(a: Asker):
    bundle = a.open_bundle()
    config = a.client.call("stacks.OpenStackConfiguration", bundle | {"source_address": {"source": SOURCE}})
    a.ask("a bundle in use", "dependencies.CloseSourceBundle", bundle)
    handles = a.open()
    pieces = [{"raw": raw} for event in a.client.plan({}, INPUTS) for raw in event.planned_change.raw]
    for method, request in {
        "stacks.CloseStackConfiguration": {"stack_config_handle": config.stack_config_handle},
        "dependencies.CloseSourceBundle": bundle,
        "dependencies.CloseDependencyLocks": {"dependency_locks_handle": handles["dependency_locks_handle"]},
        "dependencies.CloseProviderPluginCache": {"provider_cache_handle": handles["provider_cache_handle"]},
        "stacks.CloseState": {"state_handle": a.client.open_state({})},
        "stacks.ClosePlan": {"plan_handle": a.client.call("stacks.OpenPlan", pieces).plan_handle},
    }.items():
        other = handles["stack_config_handle"] if "Bundle" in method else a.open_bundle()["source_bundle_handle"]
        a.ask(f"{method} of another kind", method, dict.fromkeys(request, other))
        a.ask(method, method, request)
        a.ask(f"{method} again", method, request)


@query
def locks(a: Asker):
    def list_locked(label: str, opened):
        if opened and opened.dependency_locks_handle:
            request = {"dependency_locks_handle": opened.dependency_locks_handle}
            a.ask(f"{label} holds", "dependencies.GetLockedProviderDependencies", request)

    bundle = a.open_bundle()
    for name in (".terraform.lock.hcl", "no-version.hcl", "twice.hcl", "bad-hash.hcl", "unparsable.hcl", "absent.hcl"):
        request = bundle | {"source_address": {"source": f"{SOURCE}//{name}"}}
        list_locked(name, a.ask(name, "dependencies.OpenDependencyLockFile", request))
    lab = selection("example/lab")
    for label, selections in {
        "none": [],
        "two": [selection("hashicorp/null"), lab | {"source_addr": "example/lab", "hashes": ["zh:b", "h1:a"]}],
        "the same twice": [lab, lab],
        "a bad address": [lab | {"source_addr": "a/b/c/d"}],
        "a bad version": [lab | {"version": "one"}],
        "a bad hash": [lab | {"hashes": ["aa"]}],
    }.items():
        list_locked(label, a.ask(label, "dependencies.CreateDependencyLocks", {"provider_selections": selections}))


@query
def caches(a: Asker):
    a.ask("built in", "dependencies.GetBuiltInProviders", {})
    for label, request in {
        "the kit's": {"cache_dir": str(PLUGINS)},
        "another platform's": {"cache_dir": str(PLUGINS), "override_platform": "plan9_arm"},
        "a bad platform's": {"cache_dir": str(PLUGINS), "override_platform": "plan9"},
        "an absent one": {"cache_dir": str(a.bundle / "absent")},
    }.items():
        if opened := a.ask(label, "dependencies.OpenProviderPluginCache", request):
            a.ask(
                f"{label} holds",
                "dependencies.GetCachedProviders",
                {"provider_cache_handle": opened.provider_cache_handle},
            )


def without_descriptions(part):
    if isinstance(part, dict):
        return {key: without_descriptions(item) for key, item in part.items() if key != "description"}
    return list(map(without_descriptions, part)) if isinstance(part, list) else part


@query
def schemas(a: Asker):
    cache = a.open()["provider_cache_handle"]
    tls = selection("hashicorp/tls")
    for addr, version, handle in [
        (LAB, "1.0.0", cache),
        (tls["source_addr"], tls["version"], cache),
        ("terraform.io/builtin/terraform", "", 0),
        ("terraform.io/builtin/terraform", "1.0.0", 0),
        ("terraform.io/builtin/other", "", 0),
        (LAB, "9.0.0", cache),
        (LAB, "", cache),
        (LAB, "1.0.0", 0),
        ("a/b/c/d", "1.0.0", cache),
    ]:
        request = {"provider_addr": addr, "provider_version": version, "provider_cache_handle": handle}
        label = f"{addr} {version} {'cached' if handle else ''}"
        if a.ask(label, "dependencies.GetProviderSchema", request) and "builtin" in addr:
            a.answers[label] = without_descriptions(a.answers[label])


@query
def inspector(a: Asker):
    request = {"state": a.applied_state(), "input_values": input_values(INPUTS)} | a.client.handles
    handle = a.ask("opened", "stacks.OpenStackInspector", request).stack_inspector_handle
    for stack, source in [
        ("", "local.loud"),
        ("", "[sensitive(1), 2]"),
        ("", "var.absent"),
        ("", "1 +"),
        ("not a stack", "1"),
    ]:
        request = {"stack_inspector_handle": handle, "stack_addr": stack, "expression_src": source.encode()}
        a.ask(f"{stack}: {source}", "stacks.InspectExpressionResult", request)


@query
def inline(a: Asker):
    state = a.applied_state()
    request = a.client.handles | {"input_values": input_values(INPUTS), "previous_state": state}
    plan = a.ask("state", "stacks.PlanStackChanges", request)
    a.ask(
        "state and handle", "stacks.PlanStackChanges", request | {"previous_state_handle": a.client.open_state(state)}
    )
    a.ask("a bad mode", "stacks.PlanStackChanges", request | {"plan_mode": 9})
    pieces = [raw for event in plan for raw in event.planned_change.raw]
    handle = {"plan_handle": a.client.call("stacks.OpenPlan", [{"raw": raw} for raw in pieces]).plan_handle}
    a.ask("plan and handle", "stacks.ApplyStackChanges", a.client.handles | handle | {"planned_changes": pieces})
    a.ask("plan", "stacks.ApplyStackChanges", a.client.handles | {"planned_changes": pieces})


@query
def plan_handle(a: Asker):
    handles = a.open()
    pieces = [{"raw": raw} for event in a.client.plan({}, INPUTS) for raw in event.planned_change.raw]
    handle = {"plan_handle": a.client.call("stacks.OpenPlan", pieces).plan_handle}
    a.ask("applied", "stacks.ApplyStackChanges", handles | handle)
    a.ask("applied again", "stacks.ApplyStackChanges", handles | handle)
    a.ask("closed", "stacks.ClosePlan", handle)


@query
def unknown_keys(a: Asker):
    state = a.applied_state()
    value = next(iter(state.values()))
    a.ask("mandatory", "stacks.OpenState", [{"raw": {"key": "NEWTx", "value": value}}])
    state |= {"newTx": value}
    fold(a.client.apply(list(a.client.plan(state, INPUTS)), {}), state, {})
    a.answers["left"] = sorted(state)


def answers(command: list[str], name: str) -> dict:
    with tempfile.TemporaryDirectory(prefix="query") as folder, PluginHost(Cloud()) as host:
        bundle = Path(folder)
        new_bundle(bundle)
        write_files(bundle, Step(files=FILES))
        with Client(command, host.env) as client:
            asker = Asker(client, bundle)
            QUERIES[name](asker)
            return asker.answers


def main(description: str, names, answers) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("engine")
    parser.add_argument("names", nargs="*", default=list(names))
    parser.add_argument("--show", action="store_true", help="print the engine's answers instead")
    options = parser.parse_intermixed_args()
    wire.pool()
    failed = 0
    for name in options.names:
        got = answers(engine_command(options), name)
        if options.show:
            print(*(f"{name} > {label}: {json.dumps(answer)}" for label, answer in got.items()), sep="\n")
        elif problems := list(compare.unequal(name, answers(REFERENCE, name), got)):
            failed += 1
            print(f"FAIL {name}", *problems[:12], sep="\n    ", flush=True)
    print(f"{len(options.names) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(__doc__, QUERIES, answers))
