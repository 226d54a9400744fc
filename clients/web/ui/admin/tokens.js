// Named tokens, and the people and pipelines that are signed in.

/** @import { Token } from "../types.js" */
import { call } from "../api.js";
import { pageOf, pager, table } from "../controls.js";
import { draw, h } from "../dom.js";
import { ask } from "../question.js";
import { moment } from "../words.js";
import { field, showOnce } from "./forms.js";

/** @type {Record<string, string>} */
const KINDS = { NAMED: "token", PERSON: "person", PIPELINE: "pipeline" };

/**
 * @param {import("./page.js").Context} context
 * @returns {import("./page.js").View}
 */
export function tokensView({ reader, refresh }) {
  const list = h("div", "stacked");

  function create() {
    const name = h("input", { type: "text", required: true, pattern: "[\\w.\\-]+" });
    const grants = h("input", { type: "text", required: true, placeholder: "operator:shop/*  viewer:*/*" });
    const days = h("input", { type: "number", required: true, min: 0, max: 36500, value: 90 });
    const body = [
      field("Name", name),
      field(
        "Grants",
        grants,
        "Each is ROLE:STACK/DEPLOYMENT, with globs. A role is viewer, planner, approver, operator or admin.",
      ),
      field("Days until it expires", days, "With 0 it never does."),
    ];
    const act = async () => {
      const request = {
        name: name.value,
        grants: grants.value.split(/[\s,]+/).filter(Boolean),
        days: days.valueAsNumber,
      };
      showOnce(`The token ${name.value}`, (await call("tokens/create", request).finally(refresh)).token);
    };
    ask("Create a token", body, [{ label: "Create", look: "primary", act }]);
  }

  /** @param {Token} token */
  function revokeButton({ name, kind }) {
    const effect =
      kind === "NAMED" ? "It stops working at once." : "All sign-ins of this name end, but it can sign in again.";
    const act = () => call("tokens/revoke", { name }).finally(refresh);
    const onclick = () => ask(`Revoke ${name}?`, [h("p", {}, effect)], [{ label: "Revoke", look: "danger", act }]);
    return h("button", { onclick, "aria-label": `Revoke ${name}` }, "Revoke…");
  }

  /** @param {Token[]} tokens */
  const tokenTable = (tokens) =>
    table(tokens, ({ name, created }) => `${name} ${created}`, [
      ["Name", ({ name, kind }) => h("span", {}, h("b", {}, name), " ", h("span", "tag quiet", KINDS[kind]))],
      ["Grants", ({ grants }) => grants.map((grant) => h("div", {}, h("code", {}, grant)))],
      ["Created", ({ created, createdBy }) => [created && moment(created), createdBy].filter(Boolean).join(" by ")],
      ["Expires", ({ expires }) => (expires ? moment(expires) : "Never")],
      ["Access", revokeButton],
    ]);

  const files = h("p", "quiet", "The two tokens in the server's own files are not listed.");
  const button = h("button", { class: "primary", onclick: create }, "Create a token…");
  return {
    element: h("div", "stacked", h("div", "spread title", files, button), list),
    async update() {
      const page = pageOf(/** @type {Token[]} */ (await reader("tokens")));
      draw(list, h("div", "card", page.total > 0 ? tokenTable(page.rows) : h("p", "empty", "No tokens.")), pager(page));
    },
  };
}
