// Every view, for axe-core in both themes and on a phone.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import axe from "axe-core";
import { launchBrowser, sees } from "./support.js";
import { team } from "./team.js";
import { tour } from "./tour.js";

const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

const browser = await launchBrowser();
after(() => browser.close());
const fixture = await team({ after }, browser);

async function violations(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const options = { resultTypes: ["violations"], rules: { "target-size": { enabled: true } } };
  const found = await page.evaluate(async (options) => (await window.axe.run(options)).violations, options);
  const serious = found.filter(({ impact }) => impact === "serious" || impact === "critical");
  return serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}

test("axe-core finds nothing serious in the light theme", async () => {
  const found = [];
  await tour(fixture, { colorScheme: "light" }, async (page, name) => {
    found.push(...(await violations(page)).map((violation) => `${name}: ${violation}`));
  });
  assert.deepEqual(found, []);
});

test("nor in the dark theme on a phone, where no view is too wide and no button too small", async () => {
  const found = [];
  await tour(fixture, { colorScheme: "dark", ...PHONE }, async (page, name) => {
    const misfits = await page.locator("button, .button, .tabs a, .chips a, .status, .tag").evaluateAll((all) =>
      all
        .filter((element) => {
          const { height, right } = element.getBoundingClientRect();
          const isSmall = height > 0 && height < 44 && !element.matches(".status, .tag");
          return isSmall || (right > 360 && !element.closest(".graph"));
        })
        .map((element) => `does not fit: ${element.outerHTML}`),
    );
    if ((await page.evaluate(() => document.documentElement.scrollWidth)) > 360) misfits.push("too wide");
    found.push(...[...misfits, ...(await violations(page))].map((violation) => `${name}: ${violation}`));
  });
  assert.deepEqual(found, []);
});

test("the focus follows a change of view, and stays inside a pane or a question", async () => {
  const page = await fixture.open("operator", `runs/${fixture.waiting}`, PHONE);
  const isFocused = (selector) => page.evaluate((it) => Boolean(document.activeElement.closest(it)), selector);
  const staysIn = async (selector) => {
    for (const key of ["Shift+Tab", "Shift+Tab", ...Array(8).fill("Tab")]) {
      await page.keyboard.press(key);
      assert.ok(await isFocused(selector), selector);
    }
    await page.keyboard.press("Escape");
    await page.locator(selector).waitFor({ state: "hidden" });
  };
  await sees(page, ".node");
  await page.keyboard.press("2");
  await sees(page, ".line");
  assert.ok(await isFocused('[aria-label="Plan"]'));
  await page.getByRole("link", { name: "Details" }).first().press("Enter");
  await sees(page, ".detail h2");
  await staysIn(".detail");
  assert.ok(await isFocused("a.more"));
  await page.getByRole("button", { name: "Approve or reject" }).press("Enter");
  await staysIn("dialog");
  assert.ok(await isFocused(".title button"));
});
