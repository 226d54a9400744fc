// Every view of the page, each with what shows that it is drawn.

import { sees } from "./support.js";

const presses = (name) => (page) => page.getByRole("button", { name }).first().click();

/** `ids` has the runs of `team` that wait and that have failed. */
function stops({ waiting, failed }) {
  const db = "resource=component.app.terraform_data.db";
  return [
    ["home", "", ".deployments"],
    ["deployment", "stacks/shop/staging", ".links"],
    ["start", "stacks/shop/production", "dialog p", presses("Apply")],
    ["objects", "stacks/shop/production?tab=objects", ".line"],
    ["history", "stacks/shop/production?tab=history", "td"],
    ["difference", "stacks/shop/production?tab=history&version=2", ".line"],
    ["runs", "stacks/shop/testing?tab=runs", "td"],
    ["waiting", `runs/${waiting}`, ".node"],
    ["approval", `runs/${waiting}?tab=plan`, "dialog .line", presses("Approve or reject")],
    ["cancel", `runs/${waiting}`, "dialog p", presses("Cancel run")],
    ["failed", `runs/${failed}`, ".diagnostic"],
    ["plan", `runs/${failed}?tab=plan`, ".line"],
    ["resources", `runs/${failed}?tab=resources`, ".row.heading"],
    ["resource", `runs/${failed}?tab=resources&${db}`, ".detail .output"],
    ["timeline", `runs/${failed}?tab=timeline`, ".track .stroke"],
    ["diagnostics", `runs/${failed}?tab=diagnostics`, ".diagnostic"],
    ["tokens", "admin", "td"],
    ["new-token", "admin", "dialog input", presses("Create a token")],
    ["workers", "admin?tab=workers", ".card"],
    ["protection", "admin?tab=protection", "td"],
    ["new-protection", "admin?tab=protection", "dialog input", presses("Protect deployments")],
    ["audit", "admin?tab=audit", "td"],
    ["sign-in", "", ".sign-in", presses("Sign out")],
  ];
}

/** Calls `visit` at each view of a `team`, as its admin sees it. */
export async function tour({ open, waiting }, options, visit) {
  const page = await open("admin", "", options);
  const link = (await sees(page, ".deployments tr", "testing")).getByRole("link", { name: "Failed" });
  const failed = /run-\w+/.exec(await link.getAttribute("href"))[0];
  for (const [name, place, sign, act] of stops({ waiting, failed })) {
    // By way of no page, so that nothing of the view before is taken for this one.
    await page.evaluate(() => (location.hash = "#/nowhere"));
    await sees(page, "[role=alert]", "no such page");
    await page.evaluate((place) => (location.hash = `#/${place}`), place);
    await act?.(page);
    await sees(page, sign);
    await visit(page, name);
  }
}
