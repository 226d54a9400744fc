"""Checks each crate's direct dependencies against the code map in docs/architecture.md, and the client's size."""

import json
import subprocess
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

MOST_CLIENT_CRATES = 170

# Each set holds patterns for the names of crates.
ENGINE = {"stackwire-engine", "stackwire-hooks"}
STORE = {"stackwire-store", "rusqlite", "tokio-postgres*"}
GRPC = {"tonic*"}
PROTOBUF = {"prost*", "protox", "stackwire-proto"} | GRPC
SSH = {"russh*", "stackwire-provisioners"}
NETWORK = {"reqwest", "tokio*", "hyper*", "axum", "stackwire-install"} | GRPC
TERMINALS = {"anstream", "anstyle", "annotate-snippets", "console", "crossterm", "rustix", "stackwire-cli"}
PROVIDERS = {"stackwire-providers", "stackwire-provisioners", "stackwire-transport"}
DEPLOYMENTS = {"stackwire-model", "stackwire-execution", "stackwire-runs", "stackwire-server", "stackwire-worker"}
PLANS_AND_STATE = {"stackwire-proto", "stackwire-rpcapi"} | ENGINE | STORE | DEPLOYMENTS
STACKS = {"stackwire-config"} | PLANS_AND_STATE
CLIENTS = {f"stackwire-{name}" for name in ["cli", "client", "local", "recording", "view", "web"]}
OUR_CRATES = {"stackwire*"}
LANGUAGE_RULE = {"stackwire-install"} | PROVIDERS | PLANS_AND_STATE

NEVER_IMPORTS: dict[str, set[str]] = {
    ".": set(),
    "cli": ENGINE,
    "clients/client": ENGINE | STORE,
    "clients/local": ENGINE | STORE,
    "clients/recording": ENGINE | STORE,
    "clients/view": ENGINE | STORE | TERMINALS,
    "clients/web": ENGINE | STORE,
    "common": OUR_CRATES,
    "engine": PROTOBUF | STORE | SSH,
    "hooks": PROTOBUF | STORE | SSH,
    "language/addrs": LANGUAGE_RULE,
    "language/config": LANGUAGE_RULE,
    "language/format": LANGUAGE_RULE,
    "language/hcl": LANGUAGE_RULE,
    "packages/install": {"stackwire-config"} | ENGINE,
    "packages/sources": NETWORK,
    "packages/workspace": ENGINE | STORE,
    "plugins/providers": STACKS,
    "plugins/provisioners": PLANS_AND_STATE,
    "plugins/transport": {"stackwire-providers", "stackwire-proto"},
    "proto": ENGINE,
    "rpcapi": STORE | DEPLOYMENTS,
    "service/execution": STORE | GRPC,
    "service/model": OUR_CRATES,
    "service/runs": ENGINE | GRPC | CLIENTS,
    "service/server": ENGINE,
    # The store does not know what the bytes that it keeps mean.
    "service/store": {"stackwire-config", "stackwire-hcl", "stackwire-rpcapi"} | ENGINE | PROTOBUF,
    "service/worker": ENGINE | STORE,
    "tests/macros": set(),
    "tests/provider": set(),
    "tls": NETWORK | STACKS,
}
ONLY_IMPORTED_BY = {"pgp": "packages/install"}


def cargo(arguments: str) -> str:
    return subprocess.run(["cargo", *arguments.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


def direct_dependencies() -> dict[str, set[str]]:
    """By each crate's folder. What only its tests use is left out."""
    metadata = json.loads(cargo("metadata --no-deps --locked --format-version 1"))
    found = {}
    for package in metadata["packages"]:
        folder = Path(package["manifest_path"]).parent.relative_to(metadata["workspace_root"])
        found[str(folder)] = {entry["name"] for entry in package["dependencies"] if entry["kind"] != "dev"}
    return found


def violations(crates: dict[str, set[str]]) -> Iterator[str]:
    for folder in sorted(NEVER_IMPORTS.keys() - crates.keys()):
        yield f"`{folder}` is in the table of .ci/imports.py, but is not a crate"
    for folder, dependencies in sorted(crates.items()):
        if folder not in NEVER_IMPORTS:
            yield f"`{folder}` is missing from the table of .ci/imports.py"
            continue
        for name in sorted(dependencies):
            if any(fnmatchcase(name, pattern) for pattern in NEVER_IMPORTS[folder]):
                yield f"`{folder}` must not import `{name}`"
            if ONLY_IMPORTED_BY.get(name, folder) != folder:
                yield f"`{folder}` imports `{name}`, which only `{ONLY_IMPORTED_BY[name]}` may"


def count_client_crates() -> int:
    tree = cargo("tree -p stackwire --no-default-features -e normal,build --prefix none --locked")
    return len({tuple(line.split()[:2]) for line in tree.splitlines() if line})


def main() -> int:
    problems = list(violations(direct_dependencies()))
    count = count_client_crates()
    print(f"the client needs {count} crates")
    if count > MOST_CLIENT_CRATES:
        problems.append(f"the client may need at most {MOST_CLIENT_CRATES} crates")
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
