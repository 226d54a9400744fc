"""Times commands at a usual size and at ten times that, so that a cost which outgrows its input stands out.

usage: tests/conformance/check python tests/bench/sweep.py [--stackwire FILE] [shapes] [commands] [large] [million]
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Files = dict[str, str]

STACK = """required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "main" {}
variable "edit" {
  type    = string
  default = "a"
}
component "app" {
  source    = "./m"
  inputs    = { edit = var.edit }
  providers = { terraform = provider.terraform.main }
}
output "edit" {
  type  = string
  value = var.edit
}
"""


@dataclass
class Cost:
    wall: float
    cpu: float
    mib: int


def measure(command: list, allowed: tuple[int, ...] = (0, 2), given: str = "") -> Cost:
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=printed, stderr=errors) as process:
            process.stdin.write(given.encode())
            process.stdin.close()
            _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in allowed:
            errors.seek(0)
            raise RuntimeError(f"{command} failed: {errors.read()[-1000:].decode(errors='replace')}")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10)


@contextmanager
def stack(options: argparse.Namespace, files: Files) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sweep", dir=options.folder) as home:
        folder = Path(home, "stack").resolve()
        for name, text in ({"main.tfcomponent.hcl": STACK, ".terraformignore": ""} | files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        yield folder


def module(*blocks: str, **more: str) -> Files:
    return {"m/main.tf": 'variable "edit" {}\n' + "\n".join(blocks) + "\n"} | {
        f"m/{n}/main.tf": t for n, t in more.items()
    }


def data(name: str, *arguments: str) -> str:
    return f'resource "terraform_data" "{name}" {{\n' + "\n".join(arguments) + "\n}\n"


def each(count: int, line: Callable[[int], str]) -> str:
    return "\n".join(map(line, range(count)))


def table(count: int) -> str:
    return "locals {\n  all = {\n" + each(count, lambda i: f'k{i} = {{ owner = "o{i}", seats = {i} }}') + "\n  }\n}\n"


def per_instance(expression: str) -> Callable[[int], Files]:
    return lambda n: module(table(5 * n), data("r", "for_each = local.all", f"input = {expression}"))


def deployments(count: int, inputs: str, *more: str) -> Files:
    declared = each(count // 5, lambda i: f'deployment "k{i}" {{\n  inputs = {{ edit = {inputs.format(i=i)} }}\n}}')
    return module(data("r", "input = var.edit")) | {"main.tfdeploy.hcl": "\n".join([declared, *more])}


SHAPES: dict[str, Callable[[int], Files]] = {
    "module depends_on": lambda n: module(
        'module "a" { source = "./x" }\nmodule "b" {\n  source = "./x"\n  depends_on = [module.a]\n}',
        x=each(n, lambda i: data(f"r{i}")),
    ),
    "chain": lambda n: module(each(n, lambda i: data(f"r{i}", f"input = terraform_data.r{i - 1}.id" if i else ""))),
    "one local map": lambda n: module(
        each(n, lambda i: data(f"a{i}") + data(f"b{i}", f"input = local.ids.k{i}")),
        "locals {\n  ids = {\n" + each(n, lambda i: f"k{i} = terraform_data.a{i}.id") + "\n  }\n}",
    ),
    "typed map": lambda n: module(
        table(5 * n),
        'module "x" {\n  source = "./x"\n  for_each = local.all\n  all = local.all\n  key = each.key\n}',
        x='variable "all" { type = map(object({ owner = string, seats = number })) }\nvariable "key" {}\n'
        + data("r", "input = var.all[var.key].owner"),
    ),
    "element of a splat": lambda n: module(
        data("a", f"count = {5 * n}"),
        data("b", f"count = {5 * n}", "input = element(terraform_data.a[*].id, count.index)"),
    ),
    "conditional map": per_instance("(each.value.seats >= 0 ? local.all : {})[each.key]"),
    "keys and index": per_instance("index(keys(local.all), each.key)"),
    "contains of a for": per_instance("contains([for it in local.all : it.owner], each.value.owner)"),
    "publish_output": lambda n: deployments(
        n, '"x"', each(n // 5, lambda i: f'publish_output "p{i}" {{ value = deployment.k{i}.edit }}')
    ),
    "locals table": lambda n: deployments(n, "local.all.k{i}.owner", table(n // 5)),
    "undeclared inputs": lambda n: (
        module(each(n, lambda i: f'variable "declared_{i:05}" {{ default = 1 }}'))
        | {
            "main.tfcomponent.hcl": STACK.replace(
                "edit = var.edit }", "edit = var.edit\n" + each(n, lambda i: f"declarde_{i:05} = 1") + "\n}"
            )
        }
    ),
}


def report(name: str, small: Cost, large: Cost) -> None:
    print(
        f"{name:44} {small.wall:7.3f} s {large.wall:7.3f} s {large.wall / small.wall:5.1f}x {large.mib:5} MiB",
        flush=True,
    )


def shapes(options: argparse.Namespace) -> None:
    """For each shape: an apply and the plan after it, an apply after renaming any block `r0` or `a0`, and a destroy."""

    def costs(files: Files) -> dict[str, Cost]:
        with stack(options, files) as folder:

            def run(line: str) -> Cost:
                return measure([options.stackwire, "-C", folder, *line.split()])

            both = [run("apply --auto-approve"), run("plan")]
            found = {"": Cost(sum(it.wall for it in both), sum(it.cpu for it in both), max(it.mib for it in both))}
            for file in folder.glob("m/**/main.tf"):
                file.write_text(re.sub(r"\b([ra]0)\b", r"\1_new", file.read_text()))
            found[", edited"] = run("apply --auto-approve")
            found[", destroyed"] = run("destroy --auto-approve --all")
            return found

    for name, make in SHAPES.items():
        small, large = (costs(make(size)) for size in (options.size // 5, options.size * 2))
        for step in small:
            report(name + step, small[step], large[step])


@contextmanager
def client(options: argparse.Namespace, folder: Path, is_served: bool) -> Iterator[list]:
    if not is_served:
        yield [options.stackwire, "-C", folder]
        return
    serve = [options.stackwire, "serve", "--json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, cwd=folder.parent, stdout=subprocess.PIPE) as server:
        try:
            ready = json.loads(server.stdout.readline())
            yield [
                options.stackwire,
                "-C",
                folder,
                "--server",
                ready["url"],
                "--token-file",
                ready["operatorTokenFile"],
            ]
        finally:
            server.terminate()


COMMANDS = [
    "validate",
    "apply --auto-approve",
    "plan --var edit=b",
    "plan --var edit=b --refresh changed",
    "plan --var edit=b --format markdown",
    "plan --var edit=b --format terraform-json",
    "plan --target component.app.terraform_data.one",
    "plan --exclude component.app.terraform_data.b",
    "plan --replace component.app.terraform_data.a[0]",
    "plan --var edit=b --out next.plan",
    "apply --plan next.plan",
    "drift",
    "status",
    "output",
    "console --in component.app",
    "runs list",
    "runs show RUN --plan",
    "record RUN -o run.jsonl",
    "replay run.jsonl --compare run.jsonl",
    "state list",
    "state show component.app.terraform_data.one",
    "state diff 1 2",
    "state export",
    "state export --format tfstate --component component.app",
    "state mv component.app.terraform_data.one component.app.terraform_data.two --auto-approve",
    "state rm component.app.terraform_data.two --auto-approve",
    "fmt --check",
    "destroy --auto-approve",
]
LOCAL_COMMANDS = ["pack --list", "store check", "store backup copy.db"]
SERVER_COMMANDS = ["tokens create bench --grant viewer:*/*", "tokens list", "audit", "workers list"]


def commands(options: argparse.Namespace) -> None:
    """Each command in turn, on objects that have secrets and that depend on each other."""
    for is_served in (False, True):
        costs, lines = [], COMMANDS + (SERVER_COMMANDS if is_served else LOCAL_COMMANDS)
        for size in (options.size // 2, options.size * 5):
            a = data("a", f"count = {size}", 'input = { name = "a${count.index}", key = sensitive(sha1(count.index)) }')
            b = data("b", f"count = {size}", "input = terraform_data.a[count.index].id")
            with (
                stack(options, module(a, b, data("one", "input = var.edit"))) as folder,
                client(options, folder, is_served) as start,
            ):
                costs.append([])
                for line in lines:
                    if "RUN" in line:
                        runs = json.loads(subprocess.check_output([*start, "runs", "list", "--json"]))["runs"]
                        line = line.replace("RUN", runs[-1]["id"])
                    words = [str(folder / it) if it.endswith((".plan", ".jsonl")) else it for it in line.split()]
                    costs[-1].append(measure([*start, *words], (0, 2, 3), "terraform_data.one.id\n"))
        print("through a server" if is_served else "locally")
        for line, small, large in zip(lines, *costs, strict=True):
            report(line[:44], small, large)


def store_mib(folder: Path) -> float:
    return sum(it.stat().st_size for it in (folder / ".stackwire").glob("store.db*")) / 2**20


def large(options: argparse.Namespace) -> None:
    """100,000 objects of 8 KB, each program with a store of its own."""
    text = 'locals {\n  text = join("", [for i in range(61) : sha256(i)])\n}'
    files = module(
        text,
        data("r", "count = 100000", 'input = "${sha256(count.index)}${local.text}"'),
        data("one", "input = var.edit"),
    )
    for program in filter(None, [options.stackwire, options.baseline]):
        with stack(options, files) as folder:
            print(program)
            for line in [
                "apply --auto-approve",
                "plan --var edit=b",
                "output",
                "state show component.app.terraform_data.r[7]",
            ]:
                before = store_mib(folder)
                cost = measure([program, "-C", folder, *line.split()])
                added = store_mib(folder) - before
                times = f"{cost.wall:6.2f} s, {cost.cpu:6.2f} s of CPU"
                print(f"  {line:46} {times}, {cost.mib:5} MiB, store +{added:.1f} MiB", flush=True)


def million(options: argparse.Namespace) -> None:
    with stack(options, module(data("r", "count = 1000000", "input = count.index"))) as folder:
        cost = measure([options.stackwire, "-C", folder, "plan"])
        print(f"plan of 1,000,000 instances: {cost.wall:.1f} s, {cost.mib} MiB")


def main() -> None:
    parts = {part.__name__: part for part in (shapes, commands, large, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="|".join(parts))
    parser.add_argument("--stackwire", default="target/release/stackwire", type=os.path.abspath)
    parser.add_argument("--baseline", type=os.path.abspath, help="an earlier build, for `large`")
    parser.add_argument("--folder", default="target", help="where stores go; it should be on a real disk")
    parser.add_argument("--size", type=int, default=1000, help="the usual number of objects")
    options = parser.parse_intermixed_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
