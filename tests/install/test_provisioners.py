"""Runs `remote-exec` and `file` against a real sshd on loopback, which logs in the user who runs this."""

import getpass
import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
from harness import STACKWIRE, Sandbox, eventually, free_port

SSHD_CONFIG = """
ListenAddress 127.0.0.1
HostKey {keys}/host_ed25519
HostKey {keys}/host_rsa
HostCertificate {keys}/host_ed25519-cert.pub
AuthorizedKeysFile {keys}/authorized
TrustedUserCAKeys {keys}/authority.pub
PasswordAuthentication no
KbdInteractiveAuthentication no
StrictModes no
PidFile none
"""

STACK = """
required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "this" {}
component "main" {
  source    = "./main"
  providers = { terraform = provider.terraform.this }
}
"""

AWKWARD = "it's a $(touch injected) `name`; -x"


class Provisioners(Sandbox):
    def setUp(self):
        super().setUp()
        self.keys, self.remote, self.port = self.top / "keys", self.top / "remote", free_port()
        self.keys.mkdir()
        self.remote.mkdir()
        for name in ["host_ed25519", "authority", "user", "certified"]:
            self.keygen("-t", "ed25519", "-N", "", "-f", name)
        for name in ["host_rsa", "rsa"]:
            self.keygen("-t", "rsa", "-b", "2048", "-m", "PEM", "-N", "", "-f", name)
        self.keygen("-t", "ecdsa", "-m", "PEM", "-N", "", "-f", "ecdsa")
        self.keygen("-s", "authority", "-I", "host", "-h", "-n", "127.0.0.1", "host_ed25519.pub")
        self.keygen("-s", "authority", "-I", "user", "-n", getpass.getuser(), "certified.pub")
        authorized = "".join(self.key(f"{name}.pub") for name in ["user", "rsa", "ecdsa"])
        self.write({"authorized": authorized, "config": SSHD_CONFIG.format(keys=self.keys)}, self.keys)

    def keygen(self, *arguments):
        self.call("ssh-keygen", "-q", *arguments, cwd=self.keys)

    def key(self, name: str) -> str:
        return (self.keys / name).read_text()

    def sshd(self, port: int | None = None, *options) -> subprocess.Popen:
        command = ["/usr/sbin/sshd", "-D", "-e", "-f", self.keys / "config", "-p", port or self.port]
        server = self.start(*command, *options)
        self.assertIn("listening", server.stdout.readline())
        return server

    def begin(self, kind: str, arguments: dict, **connection) -> subprocess.Popen:
        """Starts to apply one resource with one provisioner, from an empty state."""
        connection = {
            "host": "127.0.0.1",
            "port": self.port,
            "user": getpass.getuser(),
            "private_key": self.key("user"),
            "script_path": f"{self.remote}/{AWKWARD} %RAND%",
            **connection,
        }
        resource = {"connection": connection, "provisioner": [{kind: arguments}]}
        module = json.dumps({"resource": {"terraform_data": {"it": resource}}})
        self.write({"main.tfcomponent.hcl": STACK, "main/main.tf.json": module})
        self.call("rm", "-rf", ".stackwire")
        return self.start(STACKWIRE, "apply", "--auto-approve")

    def provision(self, kind: str, arguments: dict, code: int = 0, **connection) -> str:
        return self.finish(self.begin(kind, arguments, **connection), code)

    def assertLogsIn(self, **connection):
        self.assertSays(self.provision("remote-exec", {"inline": ["echo in-$((6 * 7))"]}, **connection), "in-42")

    def remote_files(self) -> dict:
        files = (path for path in self.remote.rglob("*") if path.is_file())
        return {str(path.relative_to(self.remote)): path.read_bytes() for path in files}

    def test_a_host_may_offer_only_what_terraform_also_offers(self):
        for exchange, cipher in [
            ("ecdh-sha2-nistp256", "aes128-gcm@openssh.com"),
            ("ecdh-sha2-nistp384", "aes256-gcm@openssh.com"),
            ("ecdh-sha2-nistp521", "aes128-ctr"),
            ("diffie-hellman-group14-sha1", "aes192-ctr"),
        ]:
            port = free_port()
            self.sshd(port, f"-oKexAlgorithms={exchange}", f"-oCiphers={cipher}", "-oMACs=hmac-sha1")
            self.assertLogsIn(port=port, timeout="20s")

    def test_scripts_run_in_order_until_one_fails_and_are_removed(self):
        self.sshd()
        self.write(
            {"a": "test -t 1 && echo terminal", "b": "#!/bin/bash\necho ${BASH##*/} >&2; exit 7", "c": "echo no"}
        )
        output = self.provision("remote-exec", {"scripts": [str(self.stack / name) for name in "abc"]}, code=1)
        self.assertRegex(output, r"(?s)terminal\n.*bash\n.*exit status 7")
        self.assertNotRegex(output, r"\bno\n")
        self.assertEqual(self.remote_files(), {})

    def test_each_kind_of_credential_logs_in(self):
        self.sshd()
        self.assertLogsIn(private_key=self.key("rsa"))
        self.assertLogsIn(private_key="\ufeff" + self.key("ecdsa").replace("\n", "\r\n  "))
        self.assertLogsIn(private_key=self.key("certified"), certificate=self.key("certified-cert.pub"))
        refused = self.provision("remote-exec", {"inline": []}, 1, private_key=self.key("certified"), timeout="5s")
        self.assertSays(refused, "accepted no key or password")

    def test_an_agent_logs_in_and_is_forwarded(self):
        self.sshd()
        self.env["SSH_AUTH_SOCK"] = str(self.top / "agent")
        self.start("ssh-agent", "-D", "-a", self.env["SSH_AUTH_SOCK"]).stdout.readline()
        self.call("ssh-add", self.keys / "authority", self.keys / "rsa")
        output = self.provision("remote-exec", {"inline": ["ssh-add -l"]}, private_key=None)
        self.assertSays(output, "(RSA)")

    def test_the_host_is_checked_against_its_key_or_its_authority(self):
        self.sshd()
        for name in ["host_rsa", "host_ed25519", "authority"]:
            self.assertLogsIn(host_key=self.key(f"{name}.pub"))
        refused = self.provision("remote-exec", {"inline": []}, 1, host_key=self.key("user.pub"), timeout="5s")
        self.assertSays(refused, "not the host key")

    def test_a_host_that_starts_late_is_reached_through_a_bastion(self):
        bastion_port = free_port()
        bastion = self.sshd(bastion_port)
        run = self.begin(
            "remote-exec", {"inline": ["echo arrived"]}, bastion_host="127.0.0.1", bastion_port=bastion_port
        )
        next(line for line in bastion.stdout if "connect_to" in line)
        self.sshd()
        self.assertSays(self.finish(run), "the bastion cannot reach", "arrived")

    def test_files_and_folders_are_copied(self):
        self.sshd()
        large = os.urandom(5_000_000)
        self.write({f"site/{AWKWARD}/large": large, "site/empty": ""})
        (self.remote / "existing").mkdir()
        site = self.stack / "site"
        for source, destination in [(site, "existing"), (f"{site}/", "existing"), (site, "new"), (site / "empty", "")]:
            self.provision("file", {"source": str(source), "destination": f"{self.remote}/{destination}"})
        self.provision("file", {"content": "text\n", "destination": f"{self.remote}/{AWKWARD}"})
        expected = {"empty": b"", AWKWARD: b"text\n"}
        for folder in ["existing/site", "existing", "new"]:
            expected |= {f"{folder}/{AWKWARD}/large": large, f"{folder}/empty": b""}
        self.assertEqual(self.remote_files().keys(), expected.keys())
        self.assertTrue(self.remote_files() == expected)

        missing = {"source": str(site / AWKWARD / "large"), "destination": f"{self.remote}/absent/file"}
        self.assertSays(self.provision("file", missing, code=1), "cannot write", "absent/file")

    def test_an_interrupt_ends_the_remote_command(self):
        self.sshd()
        note = Path(self.top / "pid")
        run = self.begin("remote-exec", {"inline": [f"sleep 600 & echo $! > {note}", "wait"]})
        eventually(lambda: note.exists() and note.read_text().endswith("\n"))
        sleeper = psutil.Process(int(note.read_text()))
        run.send_signal(signal.SIGINT)
        self.finish(run, code=1)
        eventually(lambda: has_ended(sleeper))
        self.assertEqual(self.remote_files(), {})


def has_ended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
