"""A registry, a network mirror and a git host on one loopback port, with a certificate and a signing key of its own.

It publishes the real random provider as `acme/random`, and as `hashicorp/random` for when it stands in for the
default registry.
"""

import hashlib
import io
import json
import os
import select
import socket
import ssl
import subprocess
import tarfile
import tempfile
import threading
import zipfile
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from kit import PLUGINS

PLATFORM = "linux_amd64"
OTHER_PLATFORM = "plan9_arm"
RANDOM = PLUGINS / "registry.terraform.io/hashicorp/random/3.9.0" / PLATFORM
# A reserved name, which only the proxy below can reach.
PROXIED_NAME = "registry.test"


def zip_of(files: dict) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, content)
    return packed.getvalue()


def tgz_of(files: dict) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@cache
def random_package() -> bytes:
    return zip_of({path.name: path.read_bytes() for path in RANDOM.iterdir()})


def run(*command, cwd: Path, given: bytes = b"") -> bytes:
    env = {"PATH": os.environ["PATH"], "HOME": str(cwd), "GNUPGHOME": str(cwd)}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, input=given, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


class Signer:
    """An OpenPGP key."""

    def __init__(self, folder: Path):
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.gpg("--passphrase", "", "--quick-generate-key", "Acme <releases@example.com>", "rsa2048", "sign", "never")
        self.armor = self.gpg("--armor", "--export").decode()

    def gpg(self, *arguments, given: bytes = b"") -> bytes:
        return run("gpg", "--batch", "--pinentry-mode", "loopback", *arguments, cwd=self.folder, given=given)

    def close(self):
        run("gpgconf", "--kill", "gpg-agent", cwd=self.folder)


class Server(ThreadingHTTPServer):
    """Serves from a thread until it is closed."""

    def __init__(self, handler, context: ssl.SSLContext | None = None):
        super().__init__(("127.0.0.1", 0), handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, *_):
        """Clients that do not trust the certificate, or are stopped, hang up."""

    def close(self):
        self.shutdown()
        self.server_close()


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status: int, body: bytes = b"", headers: dict | None = None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Tunnel(Quiet):
    """Leads to the registry under its reserved name and refuses all else, so that no test can leave this machine."""

    def do_CONNECT(self):
        self.server.asked.append(self.path)
        if self.path != f"{PROXIED_NAME}:443":
            return self.answer(403)
        with socket.create_connection(self.server.target) as remote:
            self.send_response(200)
            self.end_headers()
            other = {remote: self.connection, self.connection: remote}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)


class Pages(Quiet):
    def do_GET(self):
        registry, path = self.server.registry, self.path.split("?")[0]
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        registry.seen.append((path, token))
        file = registry.folder / path.lstrip("/")
        if registry.once.get(path):
            registry.once[path].pop(0)(self)
        elif registry.token and path.startswith("/v1/") and token != registry.token:
            self.answer(401)
        elif path in registry.pages:
            self.answer(*registry.pages[path])
        elif path.startswith("/git/") and file.is_file():
            self.answer(200, file.read_bytes(), {"Content-Type": "text/plain"})
        else:
            self.answer(404)


class Registry:
    def __init__(self):
        self.scratch = tempfile.TemporaryDirectory(prefix="registry")
        self.folder = Path(self.scratch.name)
        self.signer = Signer(self.folder)
        self.context = self.make_certificate()
        self.server = Server(Pages, self.context)
        self.server.registry, self.host = self, self.server.host
        self.proxy = Server(Tunnel)
        self.proxy.target = self.server.server_address
        self.env = {
            "SSL_CERT_FILE": str(self.folder / "ca.pem"),
            "GIT_SSL_CAINFO": str(self.folder / "ca.pem"),
            "HTTPS_PROXY": f"http://{self.proxy.host}",
            "NO_PROXY": "127.0.0.1",
        }
        self.reset()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.close()
        self.proxy.close()
        self.signer.close()
        self.scratch.cleanup()

    def reset(self):
        """`once` holds, by path, what to do with the next requests instead. The API asks for `token` if it is set."""
        self.pages, self.once, self.seen, self.token, self.proxy.asked = {}, {}, [], None, []
        self.releases = {}
        self.serve_json("/.well-known/terraform.json", {"providers.v1": "/v1/providers/", "modules.v1": "/v1/modules/"})
        for name in ["acme/random", "hashicorp/random"]:
            self.publish_provider(name, "3.9.0", random_package())

    def make_certificate(self) -> ssl.SSLContext:
        def request(name: str, *options):
            key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
            subject = ["-subj", f"/CN={name}", "-out", f"{name}.pem"]
            run("openssl", "req", "-x509", *key, *subject, *options, cwd=self.folder)

        request("ca")
        names = ["-addext", f"subjectAltName=IP:127.0.0.1,DNS:{PROXIED_NAME}", "-addext", "basicConstraints=CA:FALSE"]
        request("server", "-CA", "ca.pem", "-CAkey", "ca.key", *names)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / "server.pem", self.folder / "server.key")
        return context

    def url(self, path: str) -> str:
        return f"https://{self.host}{path}"

    def serve(self, path: str, body: bytes):
        self.pages[path] = (200, body, {})

    def serve_json(self, path: str, document):
        self.pages[path] = (200, json.dumps(document).encode(), {"Content-Type": "application/json"})

    def release(self, name: str, version: str) -> list[str]:
        self.releases.setdefault(name, {})[version] = None
        return list(self.releases[name])

    def publish_provider(self, name: str, version: str, package: bytes | None = None, warnings=(), signer=None) -> str:
        """Gives the path of this platform's package. Without one, it is a program that is never run."""
        kind = name.split("/")[1]
        packages = {it: zip_of({f"terraform-provider-{kind}": f"{version} {it}"}) for it in [PLATFORM, OTHER_PLATFORM]}
        packages[PLATFORM] = package or packages[PLATFORM]
        files = {it: f"terraform-provider-{kind}_{version}_{it}.zip" for it in packages}
        digests = {it: hashlib.sha256(packages[it]).hexdigest() for it in packages}
        folder = f"/files/{name}/{version}"
        sums = "".join(f"{digests[it]}  {files[it]}\n" for it in packages).encode()
        self.serve(f"{folder}/sums", sums)
        self.serve(f"{folder}/sums.sig", (signer or self.signer).gpg("--detach-sign", given=sums))
        for platform, content in packages.items():
            system, processor = platform.split("_")
            self.serve(f"{folder}/{files[platform]}", content)
            self.serve_json(
                f"/v1/providers/{name}/{version}/download/{system}/{processor}",
                {
                    "protocols": ["5.0"],
                    "os": system,
                    "arch": processor,
                    "filename": files[platform],
                    "download_url": f"{folder}/{files[platform]}",
                    "shasum": digests[platform],
                    "shasums_url": f"{folder}/sums",
                    "shasums_signature_url": f"{folder}/sums.sig",
                    "signing_keys": {"gpg_public_keys": [{"ascii_armor": self.signer.armor}]},
                },
            )
        versions = self.release(name, version)
        listed = [{"version": it, "protocols": ["5.0"]} for it in versions]
        self.serve_json(f"/v1/providers/{name}/versions", {"versions": listed, "warnings": list(warnings)})

        mirror = f"/mirror/{PROXIED_NAME}/{name}"
        archives = {it: {"url": f"{folder}/{files[it]}", "hashes": [f"zh:{digests[it]}"]} for it in packages}
        self.serve_json(f"{mirror}/index.json", {"versions": dict.fromkeys(versions, {})})
        self.serve_json(f"{mirror}/{version}.json", {"archives": archives})
        return f"{folder}/{files[PLATFORM]}"

    def publish_module(self, name: str, version: str, files: dict):
        archive = f"/files/{name}/{version}.tar.gz"
        self.serve(archive, tgz_of(files))
        self.pages[f"/v1/modules/{name}/{version}/download"] = (204, b"", {"X-Terraform-Get": archive})
        listed = [{"version": it} for it in self.release(name, version)]
        self.serve_json(f"/v1/modules/{name}/versions", {"modules": [{"versions": listed}]})

    def publish_repository(self, commits: dict[str, dict]) -> str:
        """Makes a tagged commit of each set of files, and gives the repository's URL."""
        (self.folder / "git").mkdir(exist_ok=True)
        tree = Path(tempfile.mkdtemp(dir=self.folder))
        run("git", "init", "--initial-branch=main", cwd=tree)
        for tag, files in commits.items():
            for name, text in files.items():
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                (tree / name).write_text(text)
            run("git", "add", ".", cwd=tree)
            run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", tag, cwd=tree)
            run("git", "tag", tag, cwd=tree)
        path = f"git/{tree.name}.git"
        run("git", "clone", "--bare", tree, path, cwd=self.folder)
        run("git", "update-server-info", cwd=self.folder / path)
        return self.url(f"/{path}")
