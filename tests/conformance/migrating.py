"""Compares OpenTerraformState and MigrateTerraformState with the reference's.

The cases that Stackwire deliberately treats otherwise are in docs/migration.md, and have unit tests.

usage: check python tests/conformance/migrating.py ENGINE [NAME...] [--show]
"""

import base64
import json
import sys
import tempfile
from pathlib import Path

import grpc

from kit import observe, wire
from kit.case import Step, new_bundle, write_files
from kit.client import Client, fold
from kit.cloud import Cloud
from kit.plugin_host import PluginHost
from queries import LAB, Asker, main

QUERIES = {}
PROVIDER = f'provider["{LAB}"]'
FILES = {
    "main.tfcomponent.hcl": """@lab
provider "lab" "main" {}
component "one" {
  source    = "./app"
  inputs    = { name = "one" }
  providers = { lab = provider.lab.main }
}
component "two" {
  source    = "./app"
  inputs    = { name = component.one.id }
  providers = { lab = provider.lab.main }
}
component "many" {
  for_each   = toset(["x", "y"])
  source     = "./app"
  inputs     = { name = each.key }
  providers  = { lab = provider.lab.main }
  depends_on = [component.two]
}
component "aliased" {
  source    = "./aliased"
  providers = { lab.west = provider.lab.main }
}
stack "edge" { source = "./edge" }
""",
    "edge/main.tfcomponent.hcl": """@lab
provider "lab" "main" {}
component "cache" {
  source    = "../app"
  inputs    = { name = "cache" }
  providers = { lab = provider.lab.main }
}
""",
    "app/main.tf": """@lab
variable "name" { type = string }
resource "lab_item" "a" { name = var.name }
resource "lab_item" "b" { name = lab_item.a.id }
resource "lab_item" "counted" {
  count = 2
  name  = "counted"
}
data "lab_echo" "e" { input = "hello" }
module "inner" { source = "../inner" }
output "id" { value = lab_item.a.id }
""",
    "inner/main.tf": '@lab\nresource "lab_item" "deep" { name = "deep" }\n',
    "aliased/main.tf": """terraform {
  required_providers {
    lab = { source = "example/lab", configuration_aliases = [lab.west] }
  }
}
resource "lab_item" "a" {
  provider = lab.west
  name     = "a"
}
""",
}


def query(function):
    QUERIES[function.__name__.replace("_", "-")] = function
    return function


def item(name: str, **more) -> dict:
    return {"schema_version": 2, "attributes": {"id": f"{name}-1", "name": name, "value": None}} | more


def resource(name: str, *instances: dict, **more) -> dict:
    declared = {"mode": "managed", "type": "lab_item", "name": name, "provider": PROVIDER}
    return declared | {"instances": list(instances) or [item(name)]} | more


def classic(*resources: dict, **more) -> bytes:
    header = {"version": 4, "terraform_version": "1.15.5", "serial": 1, "lineage": "test", "outputs": {}}
    return json.dumps(header | {"resources": list(resources)} | more).encode()


def stored(raw) -> dict:
    entry = observe.plain(wire.message(raw.TypeName()).FromString(raw.value))
    return entry | ({"value_json": json.loads(entry["value_json"])} if "value_json" in entry else {})


def migrate(a: Asker, label: str, state: bytes, resources: dict | None = None, modules: dict | None = None, **changes):
    handles = a.open()
    handle = a.client.call("stacks.OpenTerraformState", {"raw": state}).state_handle
    request = {
        "state_handle": handle,
        "config_handle": handles["stack_config_handle"],
        "dependency_locks_handle": handles["dependency_locks_handle"],
        "provider_cache_handle": handles["provider_cache_handle"],
        "simple": {"resource_address_map": resources or {}, "module_address_map": modules or {}},
    }
    try:
        events = list(a.client.call("stacks.MigrateTerraformState", request | changes))
    except grpc.RpcError as status:
        a.answers[label] = status.code().name
        return
    raw, descriptions = {}, {}
    fold(events, raw, descriptions)
    found = observe.diagnostics([event.diagnostic for event in events if event.HasField("diagnostic")])
    if found["failed"]:
        # The reference also records a component that no object has reached.
        raw, descriptions = {key: value for key, value in raw.items() if key.startswith("RSRC")}, {}
    a.answers[label] = {
        "failed": found["failed"],
        "raw": {key: stored(value) for key, value in raw.items()},
        "descriptions": observe.stored(descriptions),
    }


@query
def opening(a: Asker):
    for name, content in {"kept": classic(resource("a")), "damaged": b"{", "empty": None}.items():
        (a.bundle / name).mkdir()
        if content:
            (a.bundle / name / "terraform.tfstate").write_bytes(content)
    for name in ["kept", "damaged", "empty", "absent", "kept/terraform.tfstate"]:
        if a.ask(name, "stacks.OpenTerraformState", {"config_path": str(a.bundle / name)}).diagnostics:
            a.answers[name].pop("state_handle", None)
    for label, raw in {
        "no resources": classic(),
        "nothing": b"",
        "cut off": classic(resource("a"))[:-9],
        "no version": b"{}",
        "a later version": classic(version=5),
        "a bad mode": classic(resource("a", mode="other")),
        "an old provider": classic(resource("a", provider="provider.lab")),
        "a bad module": classic(resource("a", module="inner")),
        "a bad status": classic(resource("a", item("a", status="other"))),
        "a bad key": classic(resource("a", item("a", index_key=True))),
        "an object twice": classic(resource("a", item("a"), item("b"))),
    }.items():
        a.ask(label, "stacks.OpenTerraformState", {"raw": raw})
    a.ask("neither", "stacks.OpenTerraformState", {})
    handle = {"state_handle": a.client.call("stacks.OpenTerraformState", {"raw": classic()}).state_handle}
    a.ask("closed as a stack's", "stacks.CloseState", handle)
    a.ask("closed", "stacks.CloseTerraformState", handle)
    a.ask("closed again", "stacks.CloseTerraformState", handle)


@query
def resources(a: Asker):
    state = classic(resource("a"))
    for label, target in {
        "by address": "component.one",
        "to an instance": 'component.many["x"]',
        "renamed": "component.one.lab_item.b",
        "renamed with a key": "component.one.lab_item.counted[1]",
        "into a module": "component.one.module.inner.lab_item.deep",
        "to an alias": "component.aliased",
        "to an absent component": "component.absent",
        "to an absent resource": "component.one.lab_item.absent",
        "to no address": "component.one[",
    }.items():
        migrate(a, label, state, {"lab_item.a": target})
    counted = classic(resource("counted", item("c", index_key=0), item("d", index_key=1)))
    migrate(
        a, "each instance", counted, {"lab_item.counted[0]": "component.one", "lab_item.counted[1]": "component.two"}
    )
    migrate(
        a,
        "each instance renamed",
        counted,
        {"lab_item.counted[0]": "component.one.lab_item.a", "lab_item.counted[1]": "component.two.lab_item.b"},
    )
    echo = {"schema_version": 0, "attributes": {"input": None, "output": None}}
    data = classic(resource("e", echo, mode="data", type="lab_echo"))
    migrate(a, "a data source", data, {"data.lab_echo.e": "component.one"})
    migrate(a, "an unmapped data source", data)
    migrate(a, "partly unmapped", classic(resource("a"), resource("b")), {"lab_item.a": "component.one"})
    migrate(a, "an idle entry", state, {"lab_item.a": "component.one", "lab_item.b": "component.one"})
    migrate(a, "nothing", classic())


@query
def modules(a: Asker):
    state = classic(resource("a", module="module.app"), resource("deep", module="module.app.module.inner"))
    for label, mapping in {
        "by name": {"app": "one"},
        "to an address": {"app": "component.one"},
        "from an address": {"module.app": "one"},
        "both addresses": {"module.app": "component.one"},
        "to an absent component": {"app": "absent"},
        "unmapped": {},
    }.items():
        migrate(a, label, state, modules=mapping)
    migrate(a, "one resource apart", state, {"module.app.lab_item.a": "component.two"}, {"app": "one"})
    migrate(a, "one resource renamed", state, {"module.app.lab_item.a": "component.two.lab_item.b"}, {"app": "one"})
    migrate(
        a, "a deep resource apart", state, {"module.app.module.inner.lab_item.deep": "component.two"}, {"app": "one"}
    )
    migrate(
        a,
        "kept as a module",
        classic(resource("deep", module="module.inner")),
        {"module.inner.lab_item.deep": "component.two"},
    )
    keyed = classic(resource("a", module='module.app["x"]'), resource("a", module='module.app["y"]'))
    migrate(a, "instances", keyed, modules={"app": "many"})


@query
def objects(a: Asker):
    sensitive = [[{"type": "get_attr", "value": "value"}]]
    details = {"private": base64.b64encode(b"private").decode(), "create_before_destroy": True}
    b = item("b", status="tainted", sensitive_attributes=sensitive, dependencies=["lab_item.a"], **details)
    both = {"lab_item.a": "component.one", "lab_item.b": "component.one"}
    migrate(a, "intact", classic(resource("a"), resource("b", b)), both)
    chain = classic(*(resource("a", module=f"module.{name}") for name in ["one", "two", 'many["x"]']))
    migrate(a, "a chain", chain, modules={name: name for name in ["one", "two", "many"]})
    migrate(a, "deposed", classic(resource("a", item("a"), item("old", deposed="00c0ffee"))), both)
    migrate(a, "an old schema", classic(resource("a", item("a", schema_version=1))), both)
    migrate(a, "from an alias", classic(resource("a", provider=PROVIDER + ".east")), both)
    migrate(a, "another provider", classic(resource("a", provider='provider["example.com/a/b"]')), both)


@query
def handles(a: Asker):
    for name in ["state_handle", "config_handle", "dependency_locks_handle", "provider_cache_handle"]:
        for handle in [0, 999]:
            migrate(a, f"{name} {handle}", classic(resource("a")), {"lab_item.a": "component.one"}, **{name: handle})
    migrate(a, "no mapping", classic(resource("a")), simple=None)


def answers(command: list[str], name: str) -> dict:
    with tempfile.TemporaryDirectory(prefix="query") as folder, PluginHost(Cloud()) as host:
        new_bundle(Path(folder))
        write_files(Path(folder), Step(files=FILES))
        with Client(command, host.env) as client:
            asker = Asker(client, Path(folder))
            QUERIES[name](asker)
            return asker.answers


if __name__ == "__main__":
    sys.exit(main(__doc__, QUERIES, answers))
