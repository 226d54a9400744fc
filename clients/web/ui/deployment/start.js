// Starts a run from the configuration that a deployment was last applied with.

/** @import { Allowed, Run, Standing } from "../types.js" */
import { call } from "../api.js";
import { h } from "../dom.js";
import { ask } from "../question.js";
import { runLink } from "../route.js";
import { commitOf } from "../runs.js";
import { moment } from "../words.js";

const KINDS = /** @type {const} */ ([
  ["plan", "plan", "Plan", "a plan", "It shows what an apply would change, and changes nothing."],
  ["drift", "plan", "Check for drift", "a drift check", "It compares each object with the state, and changes nothing."],
  ["apply", "apply", "Apply", "an apply", "It plans first, and changes nothing until that plan is approved."],
]);

/**
 * @param {Standing} standing
 * @param {Allowed} allowed
 */
export function startButtons({ stack, name, lastApply }, allowed) {
  if (!lastApply) return null;
  return KINDS.filter(([, action]) => allowed[action]).map(([kind, , label, noun, effect]) => {
    const onclick = () => {
      // The same id makes a second try, after a lost connection, start no second run.
      const request = { stack, deployment: name, kind, from: lastApply.id, requestId: crypto.randomUUID() };
      const act = async () => (location.hash = runLink((await call("deployment/start", request)).id));
      const body = [h("p", {}, effect), source(lastApply)];
      ask(`Start ${noun} of ${stack} / ${name}?`, body, [{ label: "Start", look: "primary", act }]);
    };
    return h("button", { "data-key": kind, onclick }, `${label}…`);
  });
}

/** @param {Run} run */
function source(run) {
  const commit = commitOf(run) && `, from commit ${commitOf(run)}`;
  const kept = "They are kept only if it went through a server.";
  return h(
    "p",
    {},
    `It uses the files and stored variables of the last apply, of ${moment(run.created ?? 0)}${commit}. ${kept}`,
  );
}
