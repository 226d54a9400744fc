"""Compares the Packages service and BuildProviderPluginCache with the reference's, against a registry on loopback.

usage: check python tests/conformance/installing.py ENGINE [NAME...] [--show]
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

import grpc

from kit import observe
from kit.client import Client
from kit.process import ServerProcess
from queries import main
from registry import OTHER_PLATFORM, PLATFORM, PROXIED_NAME, Registry, tgz_of, zip_of

QUERIES = {}
DIRECT = [{"direct": True}]


def query(function):
    QUERIES[function.__name__.replace("_", "-")] = function
    return function


def reduced(part):
    """Diagnostics by their severities, since wording is free."""
    if isinstance(part, list):
        return [reduced(item) for item in part]
    if not isinstance(part, dict):
        return part
    if "summary" in part:
        return part["severity"]
    return {key: reduced(item) for key, item in part.items()}


def by_provider(events: list) -> dict:
    """Each provider's events in their order. Providers take turns in any order."""
    groups = {}
    for event in events:
        named = None if "pending" in event else re.search(r'"source_addr": "(.*?)"', json.dumps(event))
        groups.setdefault(named[1] if named else "", []).append(event)
    return groups


class Asker:
    def __init__(self, client: Client, registry: Registry, top: Path, env: dict):
        self.env = env
        self.client, self.registry, self.top, self.answers = client, registry, top, {}
        self.thing = f"{registry.host}/acme/thing"
        registry.reset()
        for version in ["1.10.0", "2.0.0-rc1", "1.2.0"]:
            registry.publish_provider("acme/thing", version)
            registry.publish_module("acme/net/lab", version, {"main.tf": f"# {version}\n", "sub/main.tf": ""})
        registry.publish_provider("acme/old", "1.0.0", warnings=["It is archived."])
        altered = registry.publish_provider("acme/altered", "1.0.0")
        registry.serve(altered, zip_of({"terraform-provider-altered": "something else"}))

    def ask(self, label: str, method: str, request: dict):
        try:
            reply = self.client.call(method, request)
            found = observe.plain(reply) if hasattr(reply, "DESCRIPTOR") else list(map(observe.plain, reply))
            self.answers[label] = json.loads(json.dumps(reduced(found)).replace(str(self.top), "TOP"))
        except grpc.RpcError as status:
            self.answers[label] = status.code().name
        return self.answers[label]

    def folder(self, label: str) -> str:
        return str(self.top / label.replace(" ", "-"))

    def list_files(self, label: str):
        top = self.folder(label)
        paths = [Path(at, name) for at, _, names in os.walk(top, followlinks=True) for name in names]
        files = {str(path.relative_to(top)): path.read_text() for path in paths if ".git" not in path.parts}
        self.answers[f"{label} leaves"] = files

    def build(self, label: str, selections: list[tuple], methods: list, folder: str = "", **more):
        keys = ("source_addr", "version", "hashes")
        locks = {"provider_selections": [dict(zip(keys, selection)) for selection in selections]}
        handle = self.client.call("dependencies.CreateDependencyLocks", locks).dependency_locks_handle
        request = {"cache_dir": self.folder(folder or label), "dependency_locks_handle": handle}
        request |= {"installation_methods": methods} | more
        events = self.ask(label, "dependencies.BuildProviderPluginCache", request)
        if isinstance(events, list):
            events[0]["pending"].get("expected", []).sort(key=json.dumps)
            self.answers[label] = by_provider(events)
        self.list_files(folder or label)


@query
def provider_versions(a: Asker):
    for name in ["acme/thing", "acme/old", "acme/absent", "a/b/c"]:
        a.ask(name, "packages.ProviderPackageVersions", {"source_addr": f"{a.registry.host}/{name}"})


@query
def provider_packages(a: Asker):
    def fetch(label: str, **changes):
        request = {"cache_dir": a.folder(label), "source_addr": a.thing, "version": "1.2.0", "platforms": [PLATFORM]}
        answer = a.ask(label, "packages.FetchProviderPackage", request | changes)
        a.list_files(label)
        return answer

    hashes = fetch("one")["results"][0]["provider"]["hashes"]
    fetch("two", platforms=[OTHER_PLATFORM, PLATFORM])
    fetch("no platform", platforms=[])
    fetch("an absent platform", platforms=["aix_ppc", PLATFORM])
    fetch("a bad platform", platforms=["plan9", PLATFORM])
    for index, locked in enumerate(hashes):
        fetch(f"hash {index}", hashes=[locked])
    fetch("a wrong hash", hashes=["h1:wrong"])
    fetch("an absent version", version="9.0.0")
    fetch("a bad version", version="one")
    fetch("a bad address", source_addr="a/b/c/d")
    fetch("altered", source_addr=f"{a.registry.host}/acme/altered", version="1.0.0")


@query
def module_versions(a: Asker):
    net = f"{a.registry.host}/acme/net/lab"
    for source in [net, f"{net}//sub", f"{a.registry.host}/acme/absent/lab", "./local"]:
        a.ask(source, "packages.ModulePackageVersions", {"source_addr": source})
        for version in ["1.2.0", "9.0.0"]:
            request = {"source_addr": source, "version": version}
            a.ask(f"{source} {version}", "packages.ModulePackageSourceAddr", request)


@query
def module_packages(a: Asker):
    a.registry.serve("/m.zip", zip_of({"main.tf": "# zip\n"}))
    a.registry.serve("/outside.tgz", tgz_of({"../outside.tf": ""}))
    for label, url in {
        "an archive": a.registry.url("/files/acme/net/lab/1.2.0.tar.gz"),
        "a zip": a.registry.url("/m.zip"),
        "a subfolder": a.registry.url("/files/acme/net/lab/1.2.0.tar.gz//sub"),
        "a repository": f"git::{a.registry.repository}",
        "a tag": f"git::{a.registry.repository}?ref=v1",
        "an absent tag": f"git::{a.registry.repository}?ref=v9",
        "an absent archive": a.registry.url("/absent.zip"),
        "reaching outside": a.registry.url("/outside.tgz"),
    }.items():
        a.ask(label, "packages.FetchModulePackage", {"cache_dir": a.folder(label), "url": url})
        a.list_files(label)


@query
def cache_from_a_registry(a: Asker):
    thing = (a.thing, "1.2.0")
    a.build("one", [thing], DIRECT)
    opened = a.client.call("dependencies.OpenProviderPluginCache", {"cache_dir": a.folder("one")})
    held = a.ask("held", "dependencies.GetCachedProviders", {"provider_cache_handle": opened.provider_cache_handle})
    a.build("again", [(*thing, held["available_providers"][0]["hashes"])], DIRECT, "one")
    a.build("again with no hash", [thing], DIRECT, "one")
    a.build("none", [], DIRECT)
    a.build("two", [thing, (f"{a.registry.host}/acme/old", "1.0.0")], DIRECT)
    a.build("another platform", [thing], DIRECT, override_platform=OTHER_PLATFORM)
    a.build("an absent platform", [thing], DIRECT, override_platform="aix_ppc")
    a.build("a bad platform", [thing], DIRECT, override_platform="plan9")
    a.build("an absent version", [(a.thing, "9.0.0")], DIRECT)
    a.build("an absent provider", [(f"{a.registry.host}/acme/absent", "1.0.0"), thing], DIRECT)
    a.build("a wrong hash", [(*thing, ["h1:wrong"])], DIRECT)
    a.build("altered", [(f"{a.registry.host}/acme/altered", "1.0.0"), thing], DIRECT)
    a.build("no locks", [thing], DIRECT, dependency_locks_handle=999)


@query
def cache_from_mirrors(a: Asker):
    thing, kept = (f"{PROXIED_NAME}/acme/thing", "1.2.0"), f"{PROXIED_NAME}/acme/thing"
    for name, content in {
        f"packed/{kept}/terraform-provider-thing_1.2.0_{PLATFORM}.zip": zip_of({"terraform-provider-thing": "packed"}),
        f"unpacked/{kept}/1.2.0/{PLATFORM}/terraform-provider-thing": b"unpacked",
    }.items():
        (a.top / "mirrors" / name).parent.mkdir(parents=True)
        (a.top / "mirrors" / name).write_bytes(content)
    packed, unpacked = ({"local_mirror_dir": str(a.top / "mirrors" / name)} for name in ["packed", "unpacked"])
    a.build("packed", [thing], [packed])
    a.build("unpacked", [thing], [unpacked])
    a.build("network", [thing], [{"network_mirror_url": a.registry.url("/mirror/")}])
    a.build("the first", [thing], [unpacked, packed])
    a.build("a bad pattern", [thing], [unpacked | {"include": ["thing"]}])
    a.build("no method", [thing], [])
    a.build("direct, through a proxy", [thing], DIRECT)


@query
def credentials(a: Asker):
    def ask_all(label: str):
        a.ask(f"provider {label}", "packages.ProviderPackageVersions", {"source_addr": a.thing})
        a.ask(f"module {label}", "packages.ModulePackageVersions", {"source_addr": f"{a.registry.host}/acme/net/lab"})
        a.build(f"cache {label}", [(a.thing, "1.2.0")], DIRECT)

    a.registry.token = "sesame"
    ask_all("without")
    a.client.server.kill()
    a.client.server = ServerProcess(a.client.server.process.args, a.env)
    a.ask("before the handshake", "packages.ProviderPackageVersions", {"source_addr": a.thing})
    a.client.call("setup.Handshake", {"config": {"credentials": {a.registry.host: {"token": "sesame"}}}})
    ask_all("with")


if __name__ == "__main__":
    with Registry() as registry:
        registry.repository = registry.publish_repository({"v1": {"main.tf": "# 1\n"}, "v2": {"main.tf": "# 2\n"}})

        def answers(command: list[str], name: str) -> dict:
            with tempfile.TemporaryDirectory(prefix="query") as top:
                # The reference writes the handshake's tokens to this folder.
                Path(top, ".terraform.d").mkdir()
                env = registry.env | {"HOME": top}
                with Client(command, env) as client:
                    asker = Asker(client, registry, Path(top), env)
                    QUERIES[name](asker)
                    return asker.answers

        sys.exit(main(__doc__, QUERIES, answers))
