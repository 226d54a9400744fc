// The home page, and the page of a deployment.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser, openTab, sees } from "./support.js";
import { team } from "./team.js";

const browser = await launchBrowser();
after(() => browser.close());
const { open, commit } = await team({ after }, browser);

const names = (page) => page.locator(".deployments td:first-child").allInnerTexts();

test("what needs a person comes first, and nothing later hides it", async () => {
  const page = await open("viewer");
  await sees(page, "main", "7 deployments; 3 need a person");
  assert.deepEqual((await names(page)).slice(0, 3), ["shop / staging", "shop / testing", "shop / uat"]);
  await sees(page, ".deployments tr", "staging", "Awaiting approval", "−2 to destroy", "1 more in line");
  await sees(page, ".deployments tr", "testing", "Failed");
  await sees(page, ".deployments tr", "uat", "Interrupted");

  await page.getByRole("link", { name: "Failed 1" }).click();
  await sees(page, ".chips [aria-current]", "Failed");
  assert.deepEqual(await names(page), ["shop / testing"]);
  await page.getByRole("link", { name: "All 7" }).click();
  await page.keyboard.press("/");
  await page.keyboard.type("PROD sho");
  await sees(page, ".chips", "All 1");
  assert.deepEqual(await names(page), ["shop / production"]);
});

test("an unknown stack, deployment, run or page says so", async () => {
  for (const [place, words] of [
    ["?stack=nowhere", "There is no stack “nowhere”"],
    ["stacks/shop/nowhere", "Nothing is deployed as shop / nowhere"],
    ["runs/run-0", "run-0"],
    ["stacks/%", "no such page"],
  ]) {
    await sees(await open("viewer", place), "[role=alert]", words);
  }
});

test("a deployment says what is deployed, who approved it, and what it is linked to", async () => {
  const page = await open("viewer", "stacks/shop/production");
  await sees(page, ".facts", `${commit.slice(0, 12)} on main`, "Release 2", /Started by\w/, "Approved byapprover");
  await sees(page, ".line", 'release = "v2"');
  await (await sees(page, ".card", "Upstream", "vpc")).getByRole("link", { name: "network / main" }).click();
  await (await sees(page, ".card", "Downstream", "vpc")).getByRole("link", { name: "shop / testing" }).click();
  await sees(page, ".facts", /Last apply.*Failed/, "in advance", "Last full success");
  await openTab(page, "Runs");
  await sees(page, "tr", "Plan shop / testing", "Succeeded");
  assert.equal(await page.locator("tbody tr").count(), 3);
});

test("objects are searched by address and by value, and each version has its diff", async () => {
  const page = await open("viewer", "stacks/shop/production?tab=objects");
  await sees(page, ".change", "terraform_data.key", "(sensitive value)");
  await sees(page, ".change", "terraform_data.settings", "zones = []", "owner = null");
  await page.getByRole("searchbox").fill("VPC-1");
  await sees(page, ".toolbar", "1 object in version 2");
  await page.getByRole("searchbox").fill("hunter2");
  await sees(page, ".empty", "Nothing matches");

  await openTab(page, "State history");
  await (await sees(page, "tr", "Version 2")).getByRole("link", { name: "Changes" }).click();
  await sees(page, ".change", "terraform_data.db", "changed", "1 -> 2");
  await sees(page, ".change", "output.release", '"v1" -> "v2"');
  assert.equal(await page.locator(".change").count(), 3);
  await page.goBack();
  await (await sees(page, "tr", "Version 1")).getByRole("link", { name: "Objects" }).click();
  await sees(page, ".change", "terraform_data.db", /triggers_replace += 1/);
});

test("among 1,000 deployments the failures come first, and Back returns to where the reader was", async () => {
  const page = await open("viewer", "admin");
  // The server's own rows, repeated: a thousand applies would take minutes.
  await page.route("**/api/deployments", async (route) => {
    const { stacks, deployments: real } = await (await route.fetch()).json();
    const healthy = real.find(({ name }) => name === "alpha");
    const copies = Array.from({ length: 1000 - real.length }, (_, index) => ({ ...healthy, name: `copy-${index}` }));
    Object.assign(copies[500], { needs: ["drifted"], drifted: 2 });
    await route.fulfill({ json: { stacks, deployments: [...copies, ...real] } });
  });
  await page.getByRole("link", { name: "Stackwire" }).click();
  await sees(page, "main", "1,000 deployments; 4 need a person");
  await sees(page, ".deployments tr:nth-child(4)", "copy-500", "2 objects drifted");
  assert.equal((await names(page)).length, 50);

  await page.getByRole("link", { name: "Next" }).click();
  await sees(page, ".actions", "51–100 of 1,000");
  assert.equal(await page.evaluate(() => document.activeElement.ariaLabel), "Deployments");
  const link = page.getByRole("link", { name: "shop / copy-90", exact: true });
  await link.scrollIntoViewIfNeeded();
  const top = await page.evaluate(() => scrollY);
  assert.ok(top > 0);
  await link.click();
  await sees(page, "h1", "copy-90");
  assert.equal(await page.evaluate(() => document.activeElement.tagName), "MAIN");
  await page.goBack();
  await page.waitForFunction((top) => scrollY === top && document.activeElement.textContent === "shop / copy-90", top);
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
