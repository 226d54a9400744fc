// What the server demands before a deployment is changed, whatever an upload says.

/** @import { Protection, Protections } from "../types.js" */
import { call } from "../api.js";
import { table } from "../controls.js";
import { draw, h } from "../dom.js";
import { ask } from "../question.js";
import { counted } from "../words.js";
import { field } from "./forms.js";

/** @type {Protection} */
const NEW = { deployments: "", approvers: 1, forbidDestroy: false, requireApproval: true };

/**
 * @param {import("./page.js").Context} context
 * @returns {import("./page.js").View}
 */
export function protectionView({ reader, refresh }) {
  const element = h("div", "stacked");

  /**
   * @param {Protections} seen
   * @param {number} index of the protection to change, or past the last for a new one
   */
  function edit({ version, protections }, index) {
    const old = protections[index] ?? NEW;
    const deployments = h("input", { type: "text", required: true, value: old.deployments, placeholder: "shop/prod*" });
    const approvers = h("input", { type: "number", required: true, min: 0, max: 100, value: old.approvers });
    const asks = h("input", { type: "checkbox", checked: old.requireApproval });
    const forbids = h("input", { type: "checkbox", checked: old.forbidDestroy });
    const body = [
      field("Deployments", deployments, "STACK/DEPLOYMENT, with globs."),
      field("Approvers", approvers, "How many must approve each round, besides whoever started the run."),
      h("label", "choice", asks, "Ask a person even with no approvers, whatever rules or --auto-approve say"),
      h("label", "choice", forbids, "Refuse a plan that destroys or replaces an object"),
    ];
    const store = (/** @type {Protection[]} */ ...replacement) =>
      call("protection/update", { version, protections: protections.toSpliced(index, 1, ...replacement) }).finally(
        refresh,
      );
    const save = () =>
      store({
        deployments: deployments.value.trim(),
        approvers: approvers.valueAsNumber,
        requireApproval: asks.checked,
        forbidDestroy: forbids.checked,
      });
    /** @type {import("../question.js").Answer[]} */
    const answers = [{ label: "Save", look: "primary", act: save }];
    if (old !== NEW) answers.unshift({ label: "Remove the protection", look: "danger", act: () => store() });
    ask(old === NEW ? "Protect deployments" : `The protection of ${old.deployments}`, body, answers);
  }

  /** @param {Protections} seen */
  function protectionTable(seen) {
    const button = (/** @type {Protection} */ it) =>
      h(
        "button",
        { onclick: () => edit(seen, seen.protections.indexOf(it)), "aria-label": `Change ${it.deployments}` },
        "Change…",
      );
    return table(seen.protections, ({ deployments }) => deployments, [
      ["Deployments", ({ deployments }) => h("code", {}, deployments)],
      ["Approval", approval],
      ["Destroys", ({ forbidDestroy }) => (forbidDestroy ? "Refused" : "Allowed")],
      ["Settings", button],
    ]);
  }

  return {
    element,
    async update() {
      /** @type {Protections} */
      const seen = await reader("protection");
      const add = h(
        "button",
        { class: "primary", onclick: () => edit(seen, seen.protections.length) },
        "Protect deployments…",
      );
      const policies = table(seen.policies, ({ name }) => name, [
        ["Policy", ({ name }) => h("b", {}, name)],
        ["Deployments", ({ deployments }) => h("code", {}, deployments)],
        [
          "Command",
          ({ command }) =>
            h("code", {}, command.map((word) => (/^\S+$/.test(word) ? word : JSON.stringify(word))).join(" ")),
        ],
      ]);
      draw(
        element,
        h("div", "spread title", h("p", "quiet", "All protections that match a deployment count."), add),
        h(
          "div",
          "card",
          seen.protections.length > 0 ? protectionTable(seen) : h("p", "empty", "Nothing is protected."),
        ),
        h(
          "section",
          "card",
          h("h2", {}, "Policies"),
          seen.policies.length > 0 && policies,
          h("p", "quiet", "A policy is a program of the server, and is set with ", h("code", {}, "stackwire settings")),
        ),
      );
    },
  };
}

/** @param {Protection} protection */
function approval({ approvers, requireApproval }) {
  if (approvers > 0) return `${counted(approvers, "approver")}, besides whoever started the run`;
  return requireApproval ? "By a person" : "As the configuration says";
}
