// How a run is told outside its own page: in a list, or as what a deployment came from.

/** @import { Run, RunList } from "./types.js" */
import { olderPager, table } from "./controls.js";
import { h } from "./dom.js";
import { runStatus, totals } from "./marks.js";
import { runLink } from "./route.js";
import { duration, moment, purpose } from "./words.js";

/** @param {RunList} list */
export function runTable({ runs, nextPage }) {
  const name = (/** @type {Run} */ run) => [
    h("a", { href: runLink(run.id), title: run.id }, `${purpose(run)} ${run.stack} / ${run.deployment}`),
    run.message && h("div", "quiet", run.message),
  ];
  const rows = table(runs, (run) => run.id, [
    ["Run", name],
    ["Status", runStatus],
    ["Changes", changes],
    ["Started", (run) => run.created && moment(run.created)],
    ["By", (run) => run.startedBy],
    ["Took", (run) => run.created && run.ended && duration(run.ended - run.created)],
  ]);
  return [h("div", "card", runs.length > 0 ? rows : h("p", "empty", "No run is kept.")), olderPager(nextPage)];
}

/**
 * What a run has done or, while it still may, what it plans.
 * @param {Run} run
 */
export function changes({ planOnly, ended, status: { planned, applied, phase } }) {
  if (planOnly || (!ended && phase !== "APPLYING")) return totals(planned);
  return totals(applied, { done: true }) ?? (ended && h("span", "quiet", "nothing applied"));
}

/** @param {Run} run */
export function commitOf({ revision }) {
  if (!revision) return "";
  const branch = revision.branch && ` on ${revision.branch}`;
  return `${revision.commit.slice(0, 12)}${branch}${revision.isDirty ? ", with uncommitted changes" : ""}`;
}

/**
 * @param {Run} run
 * @param {string} kind
 * @param {number} [round]
 */
export function whoDecided({ decisions }, kind, round) {
  const given = decisions.filter((it) => it.kind === kind && (round === undefined || it.round === round));
  return [...new Set(given.map(({ by }) => by))].join(", ");
}

/** @param {Run} run */
export function approvalOf(run) {
  if (whoDecided(run, "APPROVE")) return whoDecided(run, "APPROVE");
  if (run.autoApprove) return `${run.startedBy || "Whoever started it"}, in advance`;
  return run.savedPlan ? `Whoever applied the saved plan of ${run.savedPlan}` : "Nobody was asked";
}
