// Recordings on the page: the scrubber, the timeline, the keyboard, narrow screens and large runs.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { largeRun, troubledRun } from "./recordings.js";
import { Sandbox, component, launchBrowser, openTab, sees } from "./support.js";

const browser = await launchBrowser();
after(() => browser.close());

async function replay(t, recording, options) {
  const sandbox = new Sandbox(t, browser);
  sandbox.write({ "run.jsonl": recording });
  return (await sandbox.show(["replay", "run.jsonl", "--serve", "--speed", "64"], options)).page;
}

test("a real run is recorded, and scrubbed back to before its apply", async (t) => {
  const sandbox = new Sandbox(t, browser);
  sandbox.write({
    "main.tfcomponent.hcl": component("app"),
    "app/main.tf": `resource "terraform_data" "a" { input = { zones = [], owner = null } }`,
  });
  const [, run] = /\(run ([\w-]+)\)/.exec(await sandbox.run("apply", "--auto-approve"));
  await sandbox.run("record", run, "-o", "run.jsonl");
  const { page } = await sandbox.show(["replay", "run.jsonl", "--serve"]);
  await sees(page, ".node", "app", "Applied");
  await openTab(page, "Plan");
  await sees(page, ".change", "zones = []", "owner = null");
  await page.getByRole("slider").press("Home");
  await sees(page, ".phase", /Queued|Planning/);
  await page.getByRole("button", { name: "Play" }).click();
  await sees(page, ".phase", "Succeeded");
});

test("each mark has its reason, at the end and at any moment before", async (t) => {
  const recording = troubledRun();
  const page = await replay(t, recording);
  await sees(page, ".diagnostic", "Cannot create the API");
  await openTab(page, "Resources");
  await sees(page, ".row", "deposed 0a1b2c3d", "left over from an unfinished replacement", "Destroyed");
  await sees(page, ".row", "cloud_vm.web", "tainted", "its creation did not finish");
  await sees(page, ".row", "cloud_dns.www", "Deferred", "count or for_each is not known");
  await sees(page, ".row", "cloud_api.orders", "Failed", "25s");

  await page.getByRole("slider").fill(String(recording.split("\n").findIndex((line) => line.includes("retrying"))));
  await sees(page, ".position", "30s of 50s");
  await page.reload();
  await sees(page, ".row", "cloud_api.orders", "Retrying", "attempt 2 of 3", "Rate exceeded", "5.0s");
  await sees(page, ".row", "cloud_vm.web", "Waiting", 'limit on "cloud_*"');
  await page.getByRole("button", { name: "Play" }).click();
  await sees(page, ".phase", "Failed");
});

test("the timeline marks the critical path", async (t) => {
  const page = await replay(t, troubledRun());
  await openTab(page, "Timeline");
  await sees(page, ".row", "cloud_vm.web");
  const critical = page.locator(".row", { has: page.getByLabel("on the critical path") }).locator(".address");
  const path = ["net cloud_vpc.main", "db cloud_db.main", "db cloud_db.main", "app cloud_api.orders"];
  assert.deepEqual(await critical.allInnerTexts(), path);
});

test("a cut-off recording says so", async (t) => {
  const recording = troubledRun();
  const page = await replay(t, recording.slice(0, recording.indexOf("Rate exceeded")));
  await sees(page, ".notice", "cut off");
  await sees(page, ".phase", "Applying");
});

test("on a phone the failed component is in view, no view is too wide, and dark is dark", async (t) => {
  const page = await replay(t, troubledRun(), { viewport: { width: 360, height: 740 }, colorScheme: "dark" });
  const failed = await (await sees(page, ".node.bad")).boundingBox();
  assert.ok(failed.x >= 0 && failed.x + failed.width <= 360);
  for (const [tab, sign] of Object.entries({
    Overview: ".node",
    Plan: ".line",
    Resources: ".heading",
    Timeline: ".track .stroke",
  })) {
    await openTab(page, tab);
    await sees(page, sign);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, tab);
  }
  const redness = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)[0]));
  assert.ok((await redness()) < 64);
  await page.getByRole("button", { name: "Theme" }).click();
  assert.ok((await redness()) > 192);
});

test("50,000 resources are reached by keyboard, with only a screenful drawn", async (t) => {
  const page = await replay(t, largeRun(50));
  await sees(page, ".node", "shard", "and 45 more");
  await page.keyboard.press("3");
  await sees(page, ".row", "cloud_vm.node[0]");
  await page.getByRole("grid").press("End");
  await sees(page, '[aria-selected="true"][aria-rowindex="50050"]', "cloud_vm.node[999]");
  assert.ok((await page.locator("*").count()) < 1000);
  await page.keyboard.press("Enter");
  await sees(page, ".detail h2", 'component.shard["49"].cloud_vm.node[999]');
  await page.keyboard.press("Escape");
  await page.locator(".detail").waitFor({ state: "hidden" });
  assert.equal(await page.evaluate(() => document.activeElement.role), "grid");

  await page.keyboard.press("/");
  await page.keyboard.type('"17" NODE[123]');
  await sees(page, '[aria-rowcount="2"]', "cloud_vm.node[123]");
});

test("opening a row leaves it where it is, and a link scrolls to its row", async (t) => {
  const page = await replay(t, largeRun(3));
  await openTab(page, "Resources");
  await sees(page, ".row", "cloud_vm.node[0]");
  await page.getByRole("grid").evaluate((list) => list.scrollTo(0, 1495 * 32));
  const row = await sees(page, '[aria-rowindex="1500"]', "cloud_vm.node[497]");
  const offset = () =>
    row.evaluate((it) => it.getBoundingClientRect().y - it.closest(".window").getBoundingClientRect().y);
  const before = await offset();
  await row.click();
  await sees(page, ".row.open", "cloud_vm.node[497]");
  assert.ok(Math.abs((await offset()) - before) <= 1);
  await page.reload();
  await sees(page, ".row.open", "cloud_vm.node[497]");
  assert.ok((await offset()) >= 0 && (await offset()) < 300);
});

test("a pause keeps the time, and does not go back to the last event", async (t) => {
  const page = await replay(t, troubledRun());
  await page.clock.install();
  await page.evaluate(() => (location.hash += "?time=31000"));
  await sees(page, ".position", "31s of 50s");
  await page.getByLabel("Speed").selectOption("1");
  await page.clock.pauseAt(Date.now() + 60_000);
  await page.getByRole("button", { name: "Play" }).click();
  await page.clock.runFor(4500);
  await page.getByRole("button", { name: "Pause" }).click();
  await sees(page, ".scrubber", "Play", "35s of 50s");
});
