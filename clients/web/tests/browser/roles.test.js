// Each page with each role, and what the admin's views change.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser, openTab, sees } from "./support.js";
import { team } from "./team.js";

const browser = await launchBrowser();
after(() => browser.close());
const { open, sandbox, server, waiting } = await team({ after }, browser);

const PLANS = ["Plan…", "Check for drift…"];
const ANSWERS = ["Cancel run…", "Approve or reject…"];
const OFFERS = {
  viewer: { deployments: 7, starts: [], answers: [] },
  planner: { deployments: 6, starts: PLANS, answers: [] },
  approver: { deployments: 6, starts: [], answers: ANSWERS },
  operator: { deployments: 6, starts: [...PLANS, "Apply…"], answers: ANSWERS },
  admin: { deployments: 7, starts: [...PLANS, "Apply…"], answers: ANSWERS },
};

const goTo = (page, place) => page.evaluate((place) => (location.hash = `#/${place}`), place);
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

async function start(page, label) {
  await goTo(page, "stacks/shop/production");
  await press(page, label);
  await sees(page, "dialog", "shop / production", "on main");
  await press(page, "Start");
}

for (const [role, offers] of Object.entries(OFFERS)) {
  test(`each page offers what the role ${role} may do, and no more`, async () => {
    const page = await open(role);
    const buttons = () => page.locator(".title button").allInnerTexts();
    await sees(page, "main", `${offers.deployments} deployments`);
    await sees(page, "#account", role);
    assert.equal(await page.getByRole("link", { name: "Admin", exact: true }).count(), Number(role === "admin"));

    await goTo(page, "stacks/shop/production");
    await sees(page, ".facts", "Approved byapprover");
    assert.deepEqual(await buttons(), offers.starts);
    for (const [tab, sign] of Object.entries({ Objects: ".line", "State history": "td", Runs: "td .status" })) {
      await openTab(page, tab);
      await sees(page, sign);
      assert.doesNotMatch(await page.locator("main").textContent(), /hunter/);
    }

    await goTo(page, "stacks/network/main");
    await (offers.deployments === 7 ? sees(page, ".line", "vpc-1") : sees(page, "[role=alert]"));

    await goTo(page, `runs/${waiting}`);
    await sees(page, ".policies", "change-window holds it for a person", "It is Friday.");
    assert.deepEqual(await buttons(), offers.answers);

    await goTo(page, "admin");
    await (role === "admin" ? sees(page, "td", "planner") : sees(page, "[role=alert]", "Only an admin"));
    await page.close();
  });
}

test("a planner starts a plan and a drift check, and an operator an apply", async () => {
  const planner = await open("planner");
  for (const [label, purpose] of Object.entries({ "Plan…": "Plan", "Check for drift…": "Drift check" })) {
    await start(planner, label);
    await sees(planner, ".title", "Succeeded", `${purpose} ·`, "by planner");
  }
  const operator = await open("operator");
  await start(operator, "Apply…");
  await sees(operator, ".title", "Succeeded", "Apply ·", "by operator");

  // This one was applied without a server, so its files were never uploaded.
  await goTo(operator, "stacks/shop/alpha");
  await press(operator, "Plan…");
  await press(operator, "Start");
  await sees(operator, "dialog [role=alert]");
  await sees(operator, "dialog", "only if it went through a server");
});

test("an admin makes a token, which signs in until it is revoked", async () => {
  const admin = await open("admin", "admin");
  await press(admin, "Create a token…");
  await admin.getByLabel("Name").fill("grace");
  await admin.getByLabel("Grants").fill("reader:shop/uat");
  await press(admin, "Create");
  await sees(admin, "dialog [role=alert]", "reader");
  await admin.getByLabel("Grants").fill("admin:shop/uat");
  await press(admin, "Create");
  const token = await (await sees(admin, ".secret")).innerText();
  await press(admin, "Close");

  const grace = await sandbox.open(`${server.url}/#/admin?token=${token}`);
  await sees(grace, "td", "shop / uat");
  assert.deepEqual(await grace.locator(".tabs a").allInnerTexts(), ["Audit log"]);
  await press(admin, "Revoke grace");
  await press(admin, "Revoke");
  await sees(grace, ".sign-in");
});

test("an admin lets a worker in, sees it in its pool, and shuts it out", async () => {
  const page = await open("admin", "admin?tab=workers");
  await press(page, "Create a worker token…");
  await page.getByLabel("Pool").last().fill("edge");
  await press(page, "Create");
  sandbox.write({ "../worker.token": await (await sees(page, ".secret")).innerText() });
  await press(page, "Close");
  const options = ["--server", server.url, "--token-file", "../worker.token", "--pool", "edge", "--name", "one"];
  sandbox.start("worker", ...options);
  await sees(page, ".card", "Pool edge", "one", "0 of");
  await press(page, "Revoke a pool's tokens…");
  await page.locator("dialog").getByLabel("Pool").last().fill("edge");
  await press(page, "Revoke");
  await sees(page, ".notice", "Revoked 1 token of the pool edge");
});

test("a protection that is set on the page demands its approvers, and the audit log has it all", async () => {
  const admin = await open("admin", "admin?tab=protection");
  await sees(admin, "tr", "change-window", "shop/staging");
  await press(admin, "Protect deployments…");
  await admin.getByRole("textbox", { name: "Deployments" }).fill("shop/beta");
  await admin.getByRole("spinbutton", { name: "Approvers" }).fill("2");
  await press(admin, "Save");
  await sees(admin, "tr", "shop/beta", "2 approvers");
  await sees(admin, "tr", "change-window");

  const run = await server.client("apply", "beta", "--auto-approve", "--no-wait").prints(/(run-\w+)/);
  const [first, second] = [await open("approver", `runs/${run}`), await open("operator", `runs/${run}`)];
  await sees(first, ".approvals", "It needs 2 approvals");
  for (const page of [first, second]) await press(page, "Approve or reject…");
  await second.getByRole("textbox").fill("half a thought");
  await press(first, "Approve");
  await second.locator("dialog").waitFor({ state: "detached" });
  await sees(second, ".approvals", "Approved by approver", "1 more approval");
  await sees(first, ".approvals", "1 more approval");
  await press(first, "Approve or reject…");
  await sees(first, "dialog", "You have approved this run");
  assert.deepEqual(await first.locator("dialog .actions button").allTextContents(), ["Go back", "Reject"]);
  await press(second, "Approve or reject…");
  assert.equal(await second.getByRole("textbox").inputValue(), "half a thought");
  await press(second, "Apply, and destroy 2");
  await sees(first, ".title", "Succeeded", "approved by approver, operator");

  await press(admin, "Change shop/beta");
  await press(admin, "Remove the protection");
  await admin.locator("tr", { hasText: "shop/beta" }).waitFor({ state: "detached" });
  await openTab(admin, "Audit log");
  await sees(admin, "tr", "admin", "Changed access");
  await admin.getByRole("combobox").selectOption("Approved");
  await admin.getByLabel("Exact name").fill("operator");
  await admin.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);
  await sees(admin, "tr", "operator", "Approved", "shop / beta", run);
});
