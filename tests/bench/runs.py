"""Measures what runs cost beyond the engine: durable storage, secrets, a worker's process, and a crowd of watchers.

usage: tests/conformance/check python tests/bench/runs.py [--stackwire FILE] [storage] [secrets] [workers] [watchers]
"""

import argparse
import base64
import json
import os
import resource
import select
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from kit import PLUGINS, bench
from kit import drain as h2

# One watcher in this many keeps what it receives, to be checked and timed afterwards.
SAMPLE = 50
LARGEST_FRAME = 1 << 20


def waiting(count: int) -> tuple[str, str, int]:
    """A run that mostly waits for its cloud, as real ones do."""
    stack = 'required_providers {\n  time = { source = "hashicorp/time", version = "0.14.0" }\n}\n'
    module = 'terraform {\n  required_providers {\n    time = { source = "hashicorp/time" }\n  }\n}\n'
    module += f'resource "time_sleep" "a" {{\n  count = {count}\n  create_duration = "50ms"\n}}\n'
    return stack + 'provider "time" "main" {}\n' + bench.component("time"), module, count


@contextmanager
def stack_folder(options: argparse.Namespace, stack: str, module: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench", dir=options.folder) as home:
        folder = Path(home, "stack").resolve()
        (folder / "main").mkdir(parents=True)
        (folder / ".terraformignore").touch()  # Git may ignore the whole folder.
        (folder / "main.tfcomponent.hcl").write_text(stack)
        (folder / "main/main.tf").write_text(module)
        yield folder


def stored_apply(options: argparse.Namespace, workload: tuple[str, str, int], program: str, **variables: str) -> float:
    stack, module, count = workload
    with stack_folder(options, stack, module) as folder, tempfile.TemporaryFile() as printed:
        command = ["env", *(f"{name}={value}" for name, value in variables.items()), program, "-C", folder]
        began = time.perf_counter()
        subprocess.run([*command, "apply", "--auto-approve"], stdout=printed, stderr=printed, check=True)
        wall = time.perf_counter() - began
        if len(subprocess.check_output([*command, "state", "list"]).splitlines()) != count:
            raise RuntimeError(f"the state does not hold {count} objects")
    return wall


def storage(options: argparse.Namespace) -> None:
    bare, stored = [], []
    for _ in range(options.runs):
        phases = bench.measure([options.stackwire, "rpcapi"], "wide", options.scale)
        bare.append(phases["plan"]["wall"] + phases["apply"]["wall"])
        stored.append(stored_apply(options, bench.wide(options.scale), options.stackwire))
    ours, base = statistics.median(stored), statistics.median(bare)
    print(
        f"wide at {options.scale}: stackwire apply {ours:.3f} s, rpcapi plan and apply {base:.3f} s: "
        f"{ours / base:.2f}x (target: 3x at most)"
    )


def secrets(options: argparse.Namespace) -> None:
    """Each object holds a secret of its own, which `terraform_data` copies to an attribute without its mark."""

    def workload(mark: str) -> tuple[str, str, int]:
        value = f'{{ name = "node-${{count.index}}", password = {mark}(sha1("secret-${{count.index}}")) }}'
        module = bench.data("a", f"count = {options.scale}", value)
        return bench.BUILT_IN + bench.component("terraform"), module, options.scale

    key = base64.b64encode(os.urandom(32)).decode()
    secret, plain = workload("sensitive"), workload("")
    cases = {
        "masked and encrypted": lambda: stored_apply(options, secret, options.stackwire, STACKWIRE_KEY=key),
        "the same values, not sensitive and without a key": lambda: stored_apply(options, plain, options.stackwire),
    }
    if options.baseline:
        cases["the baseline program"] = lambda: stored_apply(options, secret, options.baseline)
    rounds = [[case() for case in cases.values()] for _ in range(options.runs)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"secrets at {options.scale}: {next(iter(cases))} {medians[0]:.3f} s")
    for name, median in list(zip(cases, medians, strict=True))[1:]:
        print(f"  {medians[0] / median - 1:+.1%} on {name}, {median:.3f} s")


@contextmanager
def serving(program: str, folder: Path) -> Iterator[tuple[list, dict, int]]:
    """A client's command for the stack in a folder, what its new server says when it is ready, and that one's id."""
    serve = [program, "serve", "--json", "--listen", "127.0.0.1:0", "--plugin-dir", PLUGINS]
    with subprocess.Popen(serve, cwd=folder.parent, stdout=subprocess.PIPE) as server:
        try:
            ready = json.loads(server.stdout.readline())
            client = [program, "-C", folder, "--server", ready["url"], "--token-file", ready["operatorTokenFile"]]
            yield client, ready, server.pid
        finally:
            server.terminate()


def served_apply(options: argparse.Namespace, program: str, count: int) -> float:
    stack, module, _ = bench.wide(count)
    with stack_folder(options, stack, module) as folder, serving(program, folder) as (client, _, _):
        began = time.perf_counter()
        subprocess.run([*client, "apply", "--auto-approve"], capture_output=True, check=True)
        wall = time.perf_counter() - began
        if len(subprocess.check_output([*client, "state", "list"]).splitlines()) != count:
            raise RuntimeError(f"the state does not hold {count} objects")
    return wall


def workers(options: argparse.Namespace) -> None:
    """The baseline is a release whose server executes runs in its own process."""
    programs = [options.stackwire, *([options.baseline] if options.baseline else [])]
    for count, target in ((1, "+50 ms"), (options.scale, "+25%")):
        rounds = [[served_apply(options, program, count) for program in programs] for _ in range(options.runs)]
        ours, *bases = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"wide at {count} through a server: {ours:.3f} s")
        for base in bases:
            added = f"{(ours - base) * 1e3:+.0f} ms or {ours / base - 1:+.0%}"
            print(f"  {added} on the baseline program, {base:.3f} s (target: {target} at most)")


class Watcher:
    """A WatchRun call on a connection of its own, read as bare HTTP/2 frames so that Python's share stays small."""

    def __init__(self, url: str, token: str, run: str, is_sampled: bool) -> None:
        host, port = url.removeprefix("http://").split(":")
        headers = {":method": "POST", ":scheme": "http", ":path": "/stackwire.v1.Runs/WatchRun", ":authority": host}
        headers |= {"content-type": "application/grpc", "te": "trailers", "authorization": f"Bearer {token}"}
        block = b"".join(b"\0%c%b%c%b" % (len(k), k.encode(), len(v), v.encode()) for k, v in headers.items())
        settings = b"\0\4" + h2.LARGEST_WINDOW.to_bytes(4) + b"\0\5" + LARGEST_FRAME.to_bytes(4)
        request = b"\n%c%b" % (len(run), run.encode())
        self.socket = socket.create_connection((host, int(port)))
        self.socket.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + h2._frame(h2.SETTINGS, 0, 0, settings)
            + h2._frame(h2.WINDOW_UPDATE, 0, 0, (h2.LARGEST_WINDOW - 65535).to_bytes(4))
            + h2._frame(h2.HEADERS, h2.END_HEADERS, 1, block)
            + h2._frame(h2.DATA, h2.END_STREAM, 1, b"\0" + len(request).to_bytes(4) + request)
        )
        self.received, self.has_ended = 0, False
        self.arrivals: list[tuple[float, bytes]] | None = [] if is_sampled else None
        # The start of a frame that is not whole yet, or else how much of a DATA frame is still to come.
        self.partial, self.data_left = b"", 0

    def read(self, buffer: memoryview) -> None:
        rest = buffer[: self.socket.recv_into(buffer)]
        if not rest:
            raise RuntimeError("the server closed a watcher's connection")
        if self.partial:
            rest = memoryview(self.partial + rest)
        while rest:
            if self.data_left:
                data, rest = rest[: self.data_left], rest[self.data_left :]
                self.data_left -= len(data)
                self.received += len(data)
                if self.arrivals is not None:
                    self.arrivals.append((time.time(), bytes(data)))
                continue
            length = int.from_bytes(rest[:3])
            if len(rest) < 9 or (rest[3] != h2.DATA and len(rest) < 9 + length):
                break
            kind, flags, rest = rest[3], rest[4], rest[9:]
            if kind == h2.DATA:
                self.data_left = length
                continue
            if kind in (h2.SETTINGS, h2.PING) and not flags & h2.ACK:
                self.socket.sendall(h2._frame(kind, h2.ACK, 0, bytes(rest[:length]) if kind == h2.PING else b""))
            self.has_ended |= kind == h2.HEADERS and bool(flags & h2.END_STREAM)
            rest = rest[length:]
        self.partial = bytes(rest)

    def deliveries(self) -> Iterator[tuple[float, int]]:
        """For each event, when its message was whole, and its size on the wire."""
        pending = bytearray()
        for moment, data in self.arrivals or []:
            pending += data
            while len(pending) >= 5 and len(pending) >= (end := 5 + int.from_bytes(pending[1:5])):
                yield from ((moment, size) for size in field_sizes(bytes(pending[5:end])))
                del pending[:end]


def field_sizes(message: bytes) -> Iterator[int]:
    start = 0
    while start < len(message):
        digits = 1
        while message[start + digits] & 0x80:
            digits += 1
        length = sum((message[start + 1 + index] & 0x7F) << 7 * index for index in range(digits))
        yield 1 + digits + length
        start += 1 + digits + length


class Crowd:
    def __init__(self, url: str, token: str, run: str, count: int) -> None:
        watchers = (Watcher(url, token, run, index % SAMPLE == 0) for index in range(count))
        self.watchers = {watcher.socket.fileno(): watcher for watcher in watchers}
        self.poll, self.buffer = select.epoll(), memoryview(bytearray(LARGEST_FRAME))
        for descriptor in self.watchers:
            self.poll.register(descriptor, select.EPOLLIN)

    def catch_up(self) -> None:
        while self.read(timeout=0.5) or not all(watcher.received for watcher in self.watchers.values()):
            pass

    def follow(self) -> None:
        while not all(watcher.has_ended for watcher in self.watchers.values()):
            self.read(timeout=None)

    def read(self, timeout: float | None) -> bool:
        ready = self.poll.poll(timeout)
        for descriptor, _ in ready:
            self.watchers[descriptor].read(self.buffer)
        return bool(ready)

    def delays(self, times: list[float], first_live: int) -> list[float]:
        """Also checks that every watcher got the whole log."""
        samples = [list(each.deliveries()) for each in self.watchers.values() if each.arrivals is not None]
        log_bytes = sum(size for _, size in samples[0])
        if any(len(each) != len(times) for each in samples) or any(
            each.received < log_bytes for each in self.watchers.values()
        ):
            raise RuntimeError("a watcher missed events")
        return [moment - sent for each in samples for (moment, _), sent in zip(each[first_live:], times[first_live:])]

    def close(self) -> None:
        self.poll.close()
        for watcher in self.watchers.values():
            watcher.socket.close()


@dataclass
class Apply:
    wall: float
    server_cpu: float
    watchers_cpu: float
    delays: list[float]


def watched_apply(options: argparse.Namespace, stack: str, module: str, count: int) -> Apply:
    """Watchers join while the run awaits approval. The time is that of the apply, by the run's own events."""
    with stack_folder(options, stack, module) as folder, serving(options.stackwire, folder) as (client, ready, pid):
        last = start_and_leave(client)
        token = Path(ready["operatorTokenFile"]).read_text().strip()
        with closing(Crowd(ready["url"], token, last["run"], count)) as crowd:
            crowd.catch_up()
            before = cpu_of(pid), time.process_time()
            approve = subprocess.Popen([*client, "runs", "approve", last["run"]], stderr=subprocess.DEVNULL)
            crowd.follow()
            cpu = cpu_of(pid) - before[0], time.process_time() - before[1]
            approve.wait()
        log = subprocess.check_output([*client, "watch", last["run"], "--json"])
    times = [datetime.fromisoformat(json.loads(line)["time"]).timestamp() for line in log.splitlines()]
    first_live = int(last["sequence"])
    return Apply(times[-1] - times[first_live], *cpu, crowd.delays(times, first_live))


def start_and_leave(client: list) -> dict:
    """The event by which a new run says that it awaits approval."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*client, "apply", "--json"], **pipes) as starter:
        line = next(line for line in starter.stdout if b'"AWAITING_APPROVAL"' in line)
        starter.kill()
    return json.loads(line)


def cpu_of(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # Linux's clock id for that process's CPU time


def watchers(options: argparse.Namespace) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    cores = len(os.sched_getaffinity(0))
    for workload in (waiting, bench.plugin):
        stack, module, _ = workload(options.objects)
        counts = [1, options.watchers] * options.runs
        applies = [watched_apply(options, stack, module, count) for count in counts]
        alone, crowded = (sorted(applies[side::2], key=lambda it: it.wall)[options.runs // 2] for side in (0, 1))
        slowdown = crowded.wall / alone.wall - 1
        # CPU time that goes to watchers, at either end of their connections, is spread over the cores.
        in_watchers = (crowded.watchers_cpu - alone.watchers_cpu) / cores / alone.wall
        in_server = (crowded.server_cpu - alone.server_cpu) / cores / alone.wall
        print(f"{workload.__name__} at {options.objects}:")
        for count, it in ((1, alone), (options.watchers, crowded)):
            percentiles = statistics.quantiles(it.delays, n=100)
            print(
                f"  {count:5} watching: apply {it.wall:.2f} s, CPU {it.server_cpu:.2f} s in the server and "
                f"{it.watchers_cpu:.2f} s in watchers, delay {percentiles[49] * 1e3:.0f} ms at the median and "
                f"{percentiles[98] * 1e3:.0f} ms at the 99th percentile"
            )
        print(
            f"  slowdown {slowdown:+.0%}; beyond the CPU of the watchers' own process {slowdown - in_watchers:+.0%}; "
            f"beyond that and the server's for them {slowdown - in_watchers - in_server:+.0%} (target: +10% at most)"
        )


def main() -> None:
    parts = {part.__name__: part for part in (storage, secrets, workers, watchers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="storage|secrets|workers|watchers")
    parser.add_argument("--stackwire", default="target/release/stackwire", type=os.path.abspath)
    parser.add_argument("--baseline", type=os.path.abspath, help="an earlier build, for `secrets` and `workers`")
    parser.add_argument("--folder", default="target", help="where stores go; it should be on a real disk")
    parser.add_argument("--runs", type=int, default=3, help="the median is reported")
    parser.add_argument("--scale", type=int, default=10_000, help="instances in the storage workload")
    parser.add_argument("--objects", type=int, default=1000, help="instances in a watched run")
    parser.add_argument("--watchers", type=int, default=1000)
    options = parser.parse_intermixed_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
