"""What the checks in this folder share: the binaries, and a throwaway folder and home to run them in."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

STACKWIRE = Path(os.environ.get("STACKWIRE", "target/release/stackwire")).resolve()
KIT = Path(os.environ["KIT_HOME"])
TERRAFORM = KIT / "env/bin/terraform"
PLUGINS = KIT / "env/plugins"


class Sandbox(unittest.TestCase):
    """Gives each test a folder, and commands an environment that holds nothing of the user's."""

    def setUp(self):
        self.top = Path(tempfile.mkdtemp(prefix="stackwire-")).resolve()
        self.addCleanup(shutil.rmtree, self.top)
        self.stack = self.top / "stack"
        self.stack.mkdir()
        (self.top / "home").mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.top / "home"), "CHECKPOINT_DISABLE": "1"}

    def write(self, files: dict, under: Path | None = None):
        for name, text in files.items():
            path = (under or self.stack) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def start(self, *command, cwd: Path | None = None) -> subprocess.Popen:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(list(map(str, command)), cwd=cwd or self.stack, env=self.env, text=True, **streams)
        self.addCleanup(end, process)
        return process

    def finish(self, process: subprocess.Popen, code: int = 0) -> str:
        output, _ = process.communicate(timeout=300)
        self.assertEqual(process.returncode, code, output)
        return output

    def call(self, *command, cwd: Path | None = None, code: int = 0) -> str:
        return self.finish(self.start(*command, cwd=cwd), code)

    def stackwire(self, *arguments, code: int = 0) -> str:
        return self.call(STACKWIRE, *arguments, code=code)

    def serve(self, *options, **variables) -> list:
        """Starts a server in a folder of its own, and gives the options that reach it."""
        folder = self.top / "server"
        folder.mkdir()
        settings = [f"{name}={value}" for name, value in variables.items()]
        command = [STACKWIRE, "serve", "--listen", "127.0.0.1:0", "--json", *options]
        server = self.start("env", *settings, *command, cwd=folder)
        ready = json.loads(next(line for line in server.stdout if line.startswith("{")))
        return ["--server", ready["url"], "--token-file", ready["operatorTokenFile"]]

    def assertSays(self, output: str, *phrases: str):
        """Looks for phrases in output that may have been wrapped."""
        for phrase in phrases:
            self.assertIn(phrase, " ".join(output.split()))


def end(process: subprocess.Popen):
    process.kill()
    process.wait()
    if process.stdout:
        process.stdout.close()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, "the awaited condition never came true"
        time.sleep(0.05)
