// How a deployment stands, as the home page and its own page both tell it.

/** @import { Deployment, Run } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";
import { runStatus, status } from "./marks.js";
import { deploymentLink, runLink } from "./route.js";
import { changes } from "./runs.js";
import { counted, formatCount } from "./words.js";

/**
 * That of its last apply, which no plan changes.
 * @param {Deployment} deployment
 */
export function health({ lastApply, stateVersion }) {
  if (!lastApply) return status("pending", stateVersion > 0 ? "No apply is kept" : "Never applied");
  if (lastApply.status.phase !== "SUCCEEDED") return runStatus(lastApply);
  if (lastApply.isPartial)
    return status("planned", lastApply.mode === "DESTROY" ? "Partly destroyed" : "Partly applied");
  return lastApply.mode === "DESTROY" ? status("unchanged", "Destroyed") : status("applied");
}

/**
 * All else that is going on there, or calls for a person.
 * @param {Deployment} deployment
 */
export function concerns({
  stack,
  name,
  current,
  unfinishedCount,
  failedAttempt,
  earlierFailure,
  unresolvedCount,
  drifted,
  lastApply,
}) {
  const line = (/** @type {string} */ href, /** @type {Child} */ what, /** @type {Child} */ rest = null) =>
    h("div", "headline", h("a", { href }, what), rest);
  const behind = unfinishedCount > 1 && h("span", "quiet", `${formatCount(unfinishedCount - 1)} more in line`);
  const own = deploymentLink(stack, name);
  const describe = (/** @type {Run} */ run) =>
    run.id === lastApply?.id ? behind : line(runLink(run.id), runStatus(run), [changes(run), behind]);
  return [
    current && describe(current),
    failedAttempt && line(runLink(failedAttempt.id), status("failed", "An apply failed while planning")),
    earlierFailure && line(runLink(earlierFailure.id), status("failed", "An earlier apply is not mended")),
    unresolvedCount > 0 && line(own, status("interrupted", counted(unresolvedCount, "interrupted create"))),
    drifted > 0 && line(own, status("drifted", `${counted(drifted, "object")} drifted`)),
  ];
}
