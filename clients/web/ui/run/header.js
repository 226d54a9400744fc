// What heads a run: its name and phase, its result, what its plan calls attention to, and its rounds.

/** @import { Allowed, ViewResponse, Round, Session, Summary } from "../types.js" */
/** @import { Children } from "../dom.js" */
import { draw, h } from "../dom.js";
import { fraction, meter, notice, runStatus, statusStyle, totals } from "../marks.js";
import { deploymentLink, linkTo, linkWith, runLink } from "../route.js";
import { commitOf, whoDecided } from "../runs.js";
import { counted, duration, moment, purpose } from "../words.js";
import { decisions } from "./decisions.js";
import { approvals, destroys, hazards, limits, policies } from "./notices.js";
import { lostObjects, result } from "./result.js";

/**
 * @param {string} run
 * @param {Session} session
 * @param {() => void} refresh
 */
export function runHeader(run, session, refresh) {
  const element = h("div", "stacked");
  const buttons = decisions(run, session.name, refresh);
  return {
    element,
    /**
     * @param {ViewResponse} response
     * @param {Allowed} allowed
     */
    show(response, allowed) {
      const { summary } = response;
      const outcome = result(summary);
      const rounds = summary.rounds.map((round) => roundCard(round, summary));
      draw(
        element,
        h(
          "div",
          { class: "spread title", "data-key": "title" },
          title(summary, session),
          h("div", "actions", buttons(response, allowed)),
        ),
        laterRound(summary),
        lostObjects(summary),
        !outcome && hazards(summary),
        session.replay?.isCutOff && notice("warn", "This recording is cut off. It is shown up to the cut."),
        !outcome && reasons(summary, session),
        h(
          "div",
          { class: "columns", "data-key": "rounds" },
          outcome,
          h("nav", { class: "rounds", "aria-label": "Rounds" }, rounds),
        ),
        outcome && hazards(summary),
        policies(summary),
        approvals(summary),
        destroys(summary, true),
        limits(summary),
      );
    },
  };
}

/**
 * @param {Summary} summary
 * @param {Session} session
 */
function title({ run, now }, { replay }) {
  const { stack, deployment, status } = run;
  const crumb = (/** @type {string} */ text, /** @type {string} */ href) => h("a", { href: !replay && href }, text);
  const name = stack
    ? [
        crumb(stack, linkTo("", { stack })),
        h("span", "quiet", " / "),
        crumb(deployment, deploymentLink(stack, deployment)),
      ]
    : "Recording";
  const [approvers, stoppers] = ["APPROVE", "CANCEL"].map((kind) => whoDecided(run, kind));
  const facts = [
    purpose(run),
    run.id,
    run.startedBy && `by ${run.startedBy}`,
    run.created && moment(run.created),
    duration(now),
    run.revision && `commit ${commitOf(run)}`,
    // What approved the plan calls for no attention.
    approvers ? `approved by ${approvers}` : status.phase === "APPLYING" && status.reasons.join(" ").replace(/\.$/, ""),
    stoppers && `cancelled by ${stoppers}`,
    ...Object.entries(run.labels).map(([name, value]) => `${name}=${value}`),
  ];
  return h(
    "div",
    {},
    h("div", "headline", h("h1", {}, name), h("span", { class: "phase", role: "status" }, runStatus(run))),
    h("p", "quiet", facts.filter(Boolean).join(" · ")),
    run.message && h("p", "prose", run.message),
  );
}

/**
 * Why the run waits, or has ended as it has.
 * @param {Summary} summary
 * @param {Session} session
 */
function reasons({ run: { status } }, { replay }) {
  const { phase, reasons, blockingRun } = status;
  if (reasons.length === 0 || phase === "APPLYING") return null;
  return notice(
    statusStyle(phase).tone,
    reasons.map((reason) => h("p", "prose", reason)),
    blockingRun && !replay && h("p", {}, h("a", { href: runLink(blockingRun) }, "Show the run that it waits for")),
  );
}

/** @param {Summary} summary */
function laterRound({ run, round }) {
  if (!run.needsAnswer || round.number === run.status.round) return null;
  const link = h("a", { href: linkWith({ round: null, resource: null, page: null }) }, "Review it");
  return notice("warn later-round", h("p", {}, h("b", {}, `Round ${run.status.round} awaits approval.`), " ", link));
}

/**
 * @param {Round} round
 * @param {Summary} summary
 */
function roundCard(round, summary) {
  const { status, planOnly, needsAnswer } = summary.run;
  const isLatest = round.number === status.round;
  const isApplying = isLatest && status.phase === "APPLYING";
  const isPlanning = isLatest && status.phase === "PLANNING";
  const unstarted = needsAnswer ? "awaits approval" : status.awaitsTurn ? "waits its turn" : "not started";
  const line = (/** @type {string} */ label, /** @type {Children} */ ...content) => [
    h("span", "quiet", label),
    h("span", "progress", content),
  ];
  const apply = isApplying ? [meter(round, "Changes made"), fraction(round)] : totals(round.applied, { done: true });
  const hasChoice = summary.rounds.length > 1;
  return h(
    "a",
    {
      class: "card round",
      href: hasChoice && linkWith({ round: isLatest ? null : round.number, resource: null, page: null }),
      "aria-current": hasChoice && round.number === summary.round.number && "true",
    },
    h("b", {}, `Round ${round.number}`),
    line(
      "Plan",
      isPlanning ? `${counted(round.done, "resource")} so far` : (totals(round.planned) ?? "nothing planned"),
    ),
    !planOnly && line("Apply", round.stage === "apply" ? (apply ?? fraction(round)) : unstarted),
  );
}
