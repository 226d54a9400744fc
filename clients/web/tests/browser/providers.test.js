// What only real providers bring about: drift, and a create that is interrupted.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, test } from "node:test";
import { Sandbox, launchBrowser, sees } from "./support.js";

assert.ok(process.env.PLUGINS, "name a folder with the providers `local` and `time` in PLUGINS");
const PLUGINS = ["--plugin-dir", process.env.PLUGINS];

const browser = await launchBrowser();
after(() => browser.close());

function stackWith(t, provider, module) {
  const sandbox = new Sandbox(t, browser);
  sandbox.write({
    "providers.tfcomponent.hcl": `required_providers {\n ${provider} = { source = "hashicorp/${provider}", version = ">= 0.1" }\n}
      provider "${provider}" "this" {}`,
    "main.tfcomponent.hcl": `component "app" {\n source = "./app"\n providers = { ${provider} = provider.${provider}.this }\n}`,
    "app/main.tf": module,
  });
  return sandbox;
}

async function home(sandbox) {
  const { url, token } = await sandbox.serve();
  return sandbox.open(`${url}/#/?token=${token("viewer")}`);
}

test("drift leads from the home page to what has changed", async (t) => {
  const sandbox = stackWith(t, "local", `resource "local_file" "motd" {\n filename = "motd"\n content = "hello"\n}`);
  await sandbox.run(...PLUGINS, "apply", "--auto-approve");
  fs.rmSync(path.join(sandbox.folder, "motd"));
  assert.equal(await sandbox.start(...PLUGINS, "drift").exited, 2);
  const page = await home(sandbox);
  await (await sees(page, ".deployments", "Needs a person")).getByRole("link", { name: "1 object drifted" }).click();
  await (await sees(page, ".facts", "1 object drifted")).getByRole("link", { name: "Checked" }).click();
  await sees(page, ".change", "local_file.motd", "deleted outside");
});

test("an interrupted create is named on its deployment's page", async (t) => {
  const sandbox = stackWith(t, "time", `resource "time_sleep" "slow" { create_duration = "1h" }`);
  const apply = sandbox.start(...PLUGINS, "apply", "--auto-approve");
  await apply.prints(/time_sleep.slow: creating/);
  // The log can say so before the pending operation is stored.
  while (!/time_sleep\.slow/.test(await sandbox.run("state", "list"))) assert.equal(apply.child.exitCode, null);
  await apply.stop("SIGKILL");
  const page = await home(sandbox);
  await page.getByRole("link", { name: "1 interrupted create" }).click();
  await sees(page, ".unresolved", "component.app.time_sleep.slow");
});
