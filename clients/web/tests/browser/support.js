// A throwaway folder, the real binary, and a real browser whose pages may not err or reach outside.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { chromium } from "playwright-core";

const REPOSITORY = path.resolve(import.meta.dirname, "../../../..");
const STACKWIRE = path.resolve(REPOSITORY, process.env.STACKWIRE ?? "target/release/stackwire");
/** Only a broken build takes this long. */
const TIMEOUT = Number(process.env.BROWSER_TIMEOUT ?? 120) * 1000;
const STACK_HEADER = `
required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "this" {}
`;

export function launchBrowser() {
  const onPath = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find((file) => fs.existsSync(file));
  assert.ok(executablePath, "put `chromium` on PATH, or name a browser in CHROMIUM");
  // Chromium would look up hosts of its own.
  const onlyLoopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost";
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", onlyLoopback] });
}

/** A `component` block for the module in `./NAME`. */
export function component(name, rest = "") {
  return `component "${name}" {\n source = "./${name}"\n providers = { terraform = provider.terraform.this }\n${rest}\n}\n`;
}

export class Sandbox {
  #root = fs.mkdtempSync(path.join(os.tmpdir(), "stackwire-browser-"));
  #commands = [];
  #contexts = [];
  #faults = [];
  folder = path.join(this.#root, "shop");

  /** `test.after` ends the sandbox, and fails the test if a page has misbehaved. */
  constructor(test, browser) {
    this.browser = browser;
    this.write({ "providers.tfcomponent.hcl": STACK_HEADER, "stackwire.hcl": "allow_local_exec = true\n" });
    test.after(async () => {
      await Promise.all(this.#contexts.map((context) => context.close()));
      await Promise.all(this.#commands.map((command) => command.stop("SIGKILL")));
      fs.rmSync(this.#root, { recursive: true, force: true, maxRetries: 5 });
      assert.deepEqual(this.#faults, []);
    });
  }

  write(files) {
    for (const [name, text] of Object.entries(files)) {
      const file = path.join(this.folder, name);
      fs.mkdirSync(path.dirname(file), { recursive: true });
      fs.writeFileSync(file, text);
    }
  }

  /** A shell command that waits for `openGate`, or for the end of the sandbox. */
  get gate() {
    return `while [ -d '${this.#root}' ] && [ ! -e '${this.#root}/open' ]; do sleep 0.1; done`;
  }

  /** A provisioner that prints a line, and then waits at the gate. */
  gateSaying(line) {
    return `provisioner "local-exec" {\n command = "echo ${line}; ${this.gate}"\n}`;
  }

  openGate() {
    fs.writeFileSync(path.join(this.#root, "open"), "");
  }

  start(...args) {
    const env = { PATH: process.env.PATH, HOME: this.#root, USER: "ci" };
    const child = spawn(STACKWIRE, args, { cwd: this.folder, env, stdio: ["ignore", "pipe", "pipe"] });
    this.#commands.push(new Command(child));
    return this.#commands.at(-1);
  }

  async run(...args) {
    const command = this.start(...args);
    assert.equal(await command.exited, 0, command.output);
    return command.output;
  }

  async stdout(...args) {
    await this.run(...args);
    return this.#commands.at(-1).stdout;
  }

  async serve(address = "127.0.0.1:0") {
    const command = this.start("serve", "--listen", address);
    const url = await command.prints(/Listening on (\S+)\n/);
    const tokenFile = (role) => path.join(this.folder, ".stackwire", `${role}.token`);
    const token = (role) => fs.readFileSync(tokenFile(role), "utf8").trim();
    const options = ["--server", url, "--token-file", tokenFile("operator")];
    return { command, url, token, options, client: (...args) => this.start(...options, ...args) };
  }

  /** Starts a command that prints a link, and opens that. */
  async show(args, options) {
    const command = this.start(...args);
    return { command, page: await this.open(await command.prints(/Open in a browser: (\S+)\n/), options) };
  }

  async open(url, options = {}) {
    const context = await this.browser.newContext({ reducedMotion: "reduce", ...options });
    this.#contexts.push(context);
    context.setDefaultTimeout(TIMEOUT);
    const page = await context.newPage();
    page.on("pageerror", (error) => this.#faults.push(error.stack));
    page.on("dialog", (dialog) => this.#faults.push(`a script ran: ${dialog.message()}`));
    page.on("console", (line) => /Security Policy|Trusted/.test(line.text()) && this.#faults.push(line.text()));
    page.on("request", (request) => request.url().startsWith(new URL(url).origin) || this.#faults.push(request.url()));
    await page.goto(url);
    return page;
  }
}

class Command {
  output = "";
  stdout = "";

  constructor(child) {
    this.child = child;
    this.exited = once(child, "close").then(([code]) => code);
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        this.output += text;
        if (stream === child.stdout) this.stdout += text;
        child.emit("output");
      });
    }
  }

  /** Waits for output that matches, and gives its first group. */
  async prints(pattern) {
    while (!pattern.test(this.output)) {
      const more = await Promise.race([once(this.child, "output").then(() => true), this.exited.then(() => false)]);
      assert.ok(more || pattern.test(this.output), `the command ended without ${pattern}:\n${this.output}`);
    }
    return pattern.exec(this.output)[1];
  }

  stop(signal) {
    this.child.kill(signal);
    return this.exited;
  }
}

/** Waits for an element that holds all of `texts`, and gives it. */
export async function sees(page, selector, ...texts) {
  const found = texts.reduce((found, hasText) => found.filter({ hasText }), page.locator(selector)).first();
  await found.waitFor();
  return found;
}

export function openTab(page, name) {
  return page.locator(".tabs a", { hasText: name }).click();
}
