// Who did what, and who was refused.

/** @import { AuditEntry } from "../types.js" */
import { olderPager, table } from "../controls.js";
import { draw, h } from "../dom.js";
import { adjust, deploymentLink, option, runLink } from "../route.js";
import { field } from "./forms.js";

/** @type {Record<string, string>} */
const ACTIONS = {
  START: "Started",
  APPROVE: "Approved",
  REJECT: "Rejected",
  CANCEL: "Cancelled",
  EDIT_STATE: "Edited state",
  EXPORT_STATE: "Exported state",
  READ_SECRETS: "Read secrets",
  CHANGE_ACCESS: "Changed access",
  SIGN_IN: "Signed in",
  REFUSED: "Was refused",
};

/**
 * @param {import("./page.js").Context} context
 * @returns {import("./page.js").View}
 */
export function auditView({ reader }) {
  const choices = Object.entries({ "": "Any", ...ACTIONS }).map(([value, words]) => h("option", { value }, words));
  const filters = {
    who: h("input", { type: "search" }),
    stack: h("input", { type: "search" }),
    action: h("select", {}, choices),
  };
  for (const [name, input] of Object.entries(filters))
    input.oninput = () => adjust({ [name]: input.value, before: null });
  const bar = [field("Exact name", filters.who), field("Stack", filters.stack), field("Action", filters.action)];
  const list = h("div", "stacked");
  return {
    element: h("div", "stacked", h("div", "toolbar", bar), list),
    async update() {
      for (const [name, input] of Object.entries(filters))
        if (document.activeElement !== input) input.value = option(name);
      const query = { who: option("who"), stack: option("stack"), action: option("action"), page: option("before") };
      const { entries, nextPage } = await reader("audit", query);
      draw(
        list,
        h("div", "card", entries.length > 0 ? entryTable(entries) : h("p", "empty", "No entries.")),
        olderPager(nextPage),
      );
    },
  };
}

/** @param {AuditEntry[]} entries */
function entryTable(entries) {
  const subject = (/** @type {AuditEntry} */ { stack, deployment, run }) =>
    stack &&
    h(
      "span",
      "headline",
      deployment ? h("a", { href: deploymentLink(stack, deployment) }, `${stack} / ${deployment}`) : stack,
      run && h("a", { href: runLink(run) }, run),
    );
  return table(entries, ({ number }) => number, [
    [
      "Time",
      ({ time }) => time && new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }),
    ],
    ["Who", ({ who }) => who || h("span", "quiet", "not known")],
    [
      "Action",
      ({ action, call }) => h("span", { class: action === "REFUSED" && "bad", title: call }, ACTIONS[action] ?? call),
    ],
    ["About", subject],
    ["Detail", ({ detail }) => detail],
  ]);
}
