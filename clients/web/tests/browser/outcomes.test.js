// What the page says of a replacement that stopped halfway is what the state holds.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Sandbox, component, launchBrowser, openTab, sees } from "./support.js";

const browser = await launchBrowser();
after(() => browser.close());

/** `web` and `db` are both destroyed before `db` is created, and `provisioner` then decides what becomes of `web`. */
async function replacement(t, provisioner) {
  const sandbox = new Sandbox(t, browser);
  const module = (version, rest = "") => `
    resource "terraform_data" "db" {\n triggers_replace = ${version}\n${rest}\n}
    resource "terraform_data" "web" { triggers_replace = terraform_data.db.id }
    resource "terraform_data" "kept" {}`;
  const components = component("app") + component("dns", "depends_on = [component.app]");
  sandbox.write({ "main.tfcomponent.hcl": components, "app/main.tf": module(1), "dns/main.tf": "" });
  await sandbox.run("apply", "--auto-approve");
  const before = await objects(sandbox);
  sandbox.write({
    "app/main.tf": module(2, provisioner(sandbox)),
    "dns/main.tf": `resource "terraform_data" "www" {}`,
  });
  const server = await sandbox.serve();
  const apply = sandbox.start("apply", "--auto-approve");
  const run = await apply.prints(/\(run ([\w-]+)\)/);
  const page = await sandbox.open(`${server.url}/#/runs/${run}?token=${server.token("operator")}`);
  return { sandbox, before, apply, page };
}

/** The id of each object in the state, and whether it is tainted, by address. */
async function objects(sandbox) {
  const listed = JSON.parse(await sandbox.stdout("state", "show", "--json", "component.app", "component.dns"));
  const entry = ({ address, value, tainted }) => [address, { id: JSON.parse(value.json).id, tainted }];
  return new Map(listed.objects.map(entry));
}

async function agreesWithState({ sandbox, before, page }) {
  const now = await objects(sandbox);
  const differing = (one, other) => [...one.keys()].filter((address) => one.get(address).id !== other.get(address)?.id);
  const [added, destroyed] = [differing(now, before), differing(before, now)];
  await sees(page, ".result dd", new RegExp(`^\\+${added.length} added −${destroyed.length} destroyed $`));
  await sees(page, ".node", "app", `+${added.length}`, `−${destroyed.length}`);
  assert.doesNotMatch(await page.locator("main").innerText(), /Applying|Pending|This plan destroys/);

  const lost = destroyed.filter((address) => !now.has(address));
  assert.deepEqual(await page.locator(".notice.lost .address").allInnerTexts(), lost);
  await openTab(page, "Resources");
  const rowsOf = async (filter) => {
    await page.getByRole("navigation", { name: "Filters" }).getByRole("link", { name: filter }).click();
    await sees(page, ".chips [aria-current]", filter);
    return page.locator(".row:not(.heading) .name .address").evaluateAll((all) => all.map(({ title }) => title));
  };
  const tainted = [...now.keys()].filter((address) => now.get(address).tainted);
  assert.deepEqual(await rowsOf(`Tainted ${tainted.length}`), tainted);
  assert.deepEqual(await rowsOf(`Destroyed, not created again ${lost.length}`), lost);
  await sees(page, ".row", "terraform_data.web", "Destroyed, not created again");
}

test("a replacement that failed halfway", async (t) => {
  const run = await replacement(t, () => `provisioner "local-exec" { command = "exit 1" }`);
  const { page } = run;
  await sees(page, ".phase", "Failed");
  await sees(page, ".result", "1 failed", "2 skipped", "1 tainted");
  await sees(page, ".node", "dns", "Skipped", "nothing applied");
  await agreesWithState(run);

  await (await sees(page, ".row", "terraform_data.web", "blocked by")).getByRole("link").click();
  await sees(page, ".detail", "component.app.terraform_data.db", "Error:", "exit");
  await openTab(page, "Diagnostics");
  await page.getByRole("searchbox").fill("nothing like it");
  await sees(page, ".empty", "Nothing matches");
  await page.getByRole("searchbox").fill("EXIT");
  await page.locator(".diagnostic").getByRole("link", { name: "terraform_data.db" }).click();
  await sees(page, ".detail h2", "terraform_data.db");
});

test("a replacement that was cancelled halfway", async (t) => {
  const run = await replacement(t, (sandbox) => sandbox.gateSaying("waiting"));
  const { page } = run;
  await sees(page, ".row", "terraform_data.db", "local-exec: waiting");
  await page.getByRole("button", { name: "Cancel run" }).click();
  assert.ok(await page.getByLabel("Let the changes under way finish").isChecked());
  await page.getByRole("button", { name: "Cancel the run" }).click();
  await sees(page, ".title", "Finishing the changes under way");
  await page.getByRole("button", { name: "Interrupt…" }).click();
  await page.getByRole("button", { name: "Cancel the run" }).click();
  await sees(page, ".phase", "Cancelled");
  await run.apply.exited;
  await sees(page, ".result", "2 cancelled");
  await agreesWithState(run);
});

test("a replacement whose process was killed", async (t) => {
  const run = await replacement(t, (sandbox) => sandbox.gateSaying("waiting"));
  await sees(run.page, ".row", "terraform_data.db", "local-exec: waiting");
  await run.apply.stop("SIGKILL");
  await run.sandbox.run("runs", "list");
  await sees(run.page, ".phase", "Interrupted");
  await sees(run.page, ".result", "1 result unknown");
  await agreesWithState(run);
});
