// A server whose deployments stand in every way that the built-in provider can bring about.

import { execFileSync } from "node:child_process";
import { Sandbox, component } from "./support.js";

const HEALTHY = ["alpha", "beta", "production"];
const TROUBLED = ["staging", "testing", "uat"];
/** Each token is named after its role. */
const SCOPES = { viewer: "*/*", planner: "shop/*", approver: "shop/*", operator: "shop/*", admin: "*/*" };
const SETTINGS = {
  localWorkers: ["shop/*"],
  upstreamInputs: [{ name: "network", stacks: ["shop"] }],
  protections: [{ deployments: "network/*", forbidDestroy: true }],
  policies: [
    {
      name: "change-window",
      deployments: "shop/staging",
      command: ["sh", "-c", "cat >/dev/null; echo It is Friday.; exit 1"],
    },
  ],
};

function files(sandbox, version) {
  const deployment = (name) =>
    `deployment "${name}" {\n inputs = { name = "${name}", vpc = upstream_input.network.vpc }\n}\n`;
  const script = `case \${var.name}${version} in testing2) echo 'no capacity'; exit 1;; uat2) echo at the gate; ${sandbox.gate};; esac`;
  return {
    "main.tfdeploy.hcl": [
      `upstream_input "network" {\n type = "stack"\n source = "network"\n}\n`,
      ...[...HEALTHY, ...TROUBLED].map(deployment),
    ].join(""),
    "main.tfcomponent.hcl": `
      variable "name" { type = string }
      variable "vpc" { type = string }
      output "release" {
        type  = string
        value = "v${version}"
      }
      ${component("app", "inputs = { name = var.name, vpc = var.vpc }")}`,
    "app/main.tf": `
      variable "name" { type = string }
      variable "vpc" { type = string }
      resource "terraform_data" "settings" {
        input = { vpc = var.vpc, zones = [], owner = null }
      }
      resource "terraform_data" "key" { triggers_replace = sensitive("hunter2") }
      resource "terraform_data" "db" {
        triggers_replace = ${version}
        provisioner "local-exec" { command = "${script}" }
      }
      resource "terraform_data" "web" { triggers_replace = terraform_data.db.id }`,
  };
}

/**
 * `production` has been applied twice, the second time with an approval. `testing` has failed, and was then planned.
 * A policy holds `staging`, with a run in line behind it. `uat` was killed. All use a value of the stack `network`.
 */
export async function team(t, browser) {
  const sandbox = new Sandbox(t, browser);
  sandbox.write({
    "../network/main.tfcomponent.hcl": `output "vpc" {\n type = string\n value = "vpc-1"\n}`,
    "../network/main.tfdeploy.hcl": `deployment "main" {}\npublish_output "vpc" { value = deployment.main.vpc }`,
    "../settings.json": JSON.stringify(SETTINGS),
    ".gitignore": ".stackwire\n",
    ...files(sandbox, 1),
  });
  await sandbox.run("-C", "../network", "--store", "../shop/.stackwire", "apply", "--auto-approve");
  await sandbox.run("apply", "--auto-approve");

  sandbox.write(files(sandbox, 2));
  const env = { PATH: process.env.PATH, HOME: sandbox.folder };
  const git = (...args) => execFileSync("git", args, { cwd: sandbox.folder, env, encoding: "utf8" }).trim();
  git("init", "--quiet", "--initial-branch=main");
  git("add", ".");
  git("-c", "user.name=Ada", "-c", "user.email=ada@example.test", "commit", "--quiet", "--message=Release 2");

  const killed = sandbox.start("apply", "uat", "--auto-approve");
  await killed.prints(/: at the gate/);
  await killed.stop("SIGKILL");
  await sandbox.start("apply", "testing", "--auto-approve").exited;
  await sandbox.run("plan", "testing");

  const server = await sandbox.serve();
  const asAdmin = (...args) => sandbox.stdout(...server.options, ...args);
  await asAdmin("settings", "set", "../settings.json");
  const tokens = {};
  for (const [role, scope] of Object.entries(SCOPES)) {
    tokens[role] = (await asAdmin("tokens", "create", role, "--grant", `${role}:${scope}`)).trim();
  }
  sandbox.write({ "../approver.token": tokens.approver });
  const waitingRun = async (...args) => {
    const command = server.client("apply", ...args);
    await command.prints(/runs approve/);
    return { command, id: await command.prints(/(run-\w+)/) };
  };
  const production = await waitingRun("production", "--message", "Release 2");
  await sandbox.run("--server", server.url, "--token-file", "../approver.token", "runs", "approve", production.id);
  await production.command.exited;
  const staging = await waitingRun("staging");
  await server.client("apply", "staging", "--queue", "--no-wait").exited;

  const open = (role, place = "", options = {}) =>
    sandbox.open(`${server.url}/#/${place}${place.includes("?") ? "&" : "?"}token=${tokens[role]}`, options);
  return { sandbox, server, open, commit: git("rev-parse", "HEAD"), waiting: staging.id };
}
