// What heads a run: its name and phase, its hazards, its rounds, what it destroys, and approving and cancelling.
//
// Invariant: an approval names the round whose plan was on the screen when the question was asked.

/** @import { ViewResponse, Round, Session, Summary } from "../types.js" */
/** @import { Children } from "../dom.js" */
import { call } from "../api.js";
import { draw, h } from "../dom.js";
import { fraction, icon, statusStyle, meter, problem, status, totals } from "../marks.js";
import { linkTo, linkWith } from "../route.js";
import { counted, duration, formatCount, moment, purpose } from "../words.js";

/**
 * @param {string} run
 * @param {Session} session
 * @param {() => void} refresh
 */
export function runHeader(run, session, refresh) {
  const content = h("div", "stacked");
  const dialog = h("dialog", { class: "card", "aria-labelledby": "question" });
  let isStopping = false;

  /**
   * @param {{ question: string, body: Children, yes: string, isDangerous: boolean }} words
   * @param {() => Promise<unknown>} act
   */
  function confirm({ question, body, yes, isDangerous }, act) {
    const failure = h("div");
    const onclick = () =>
      act().then(
        () => (dialog.close(), refresh()),
        (error) => draw(failure, problem(error)),
      );
    const back = h("button", { onclick: () => dialog.close(), autofocus: true }, "Go back");
    const buttons = h("div", "actions", back, h("button", { class: isDangerous ? "danger" : "primary", onclick }, yes));
    dialog.replaceChildren(h("div", "stacked", h("h2", { id: "question" }, question), body, failure, buttons));
    dialog.showModal();
  }

  /** @param {Summary} summary */
  function approve(summary) {
    const { destroy } = summary.counts;
    const question = `Apply this plan to ${summary.run.deployment}?`;
    const body = [hazards(summary), totals(summary.status.planned), destroy > 0 && destroys(summary, false)];
    const yes = destroy > 0 ? `Apply, and destroy ${formatCount(destroy)}` : "Apply";
    confirm({ question, body, yes, isDangerous: destroy > 0 || summary.hazards.length > 0 }, () =>
      call(`runs/${run}/approve`, { round: summary.round.number }),
    );
  }

  function cancel() {
    const graceful = h("input", { type: "checkbox" });
    const body = [
      h("p", {}, "No other change will start. Providers will be asked to interrupt the changes under way."),
      h("p", {}, "That can leave an object half made, or a replacement half done. What they return is recorded."),
      h("label", {}, graceful, " Let those changes finish instead, with both halves of each replacement"),
    ];
    confirm({ question: "Cancel this run?", body, yes: "Cancel the run", isDangerous: true }, async () => {
      await call(`runs/${run}/cancel`, { graceful: graceful.checked });
      // The button stays, so that a change that takes too long can still be interrupted.
      isStopping = !graceful.checked;
    });
  }

  /** @param {ViewResponse} response */
  function controls({ summary, extent }) {
    if (!extent.isLive) return null;
    const awaits = summary.status.phase === "AWAITING_APPROVAL";
    if (!session.operates) return awaits && h("span", "quiet", "An operator can approve this plan.");
    if (isStopping) return status("running", "Stopping");
    const isOnScreen = summary.round.number === summary.status.round && summary.sequence === extent.sequence;
    return [
      h("button", { "data-key": "cancel", onclick: cancel }, "Cancel run"),
      awaits &&
        isOnScreen &&
        h("button", { class: "primary", "data-key": "approve", onclick: () => approve(summary) }, "Approve…"),
    ];
  }

  return {
    element: h("div", {}, content, dialog),
    /** @param {ViewResponse} response */
    show(response) {
      const { summary } = response;
      const { phase, reasons } = summary.status;
      const { tone, shape } = statusStyle(phase);
      draw(
        content,
        h(
          "div",
          { class: "spread title", "data-key": "title" },
          title(summary, session),
          h("div", "actions", controls(response)),
        ),
        hazards(summary),
        session.replay?.isCutOff &&
          h("div", "notice warn", icon("alert"), h("p", {}, "This recording is cut off. It is shown up to the cut.")),
        reasons.length > 0 &&
          phase !== "APPLYING" &&
          h(
            "div",
            `notice ${tone}`,
            icon(shape),
            h(
              "div",
              {},
              reasons.map((reason) => h("p", "prose", reason)),
            ),
          ),
        h(
          "nav",
          { class: "rounds", "aria-label": "Rounds" },
          summary.rounds.map((round) => roundCard(round, summary)),
        ),
        summary.counts.destroy > 0 && destroys(summary, true),
      );
    },
  };
}

/**
 * @param {Summary} summary
 * @param {Session} session
 */
function title({ run, status: { phase, reasons }, now }, { replay }) {
  const { stack, deployment } = run;
  const crumb = (/** @type {string} */ text, /** @type {Record<string, string>} */ options) =>
    h("a", { href: !replay && linkTo("", options) }, text);
  const name = stack
    ? [crumb(stack, { stack }), h("span", "quiet", " / "), crumb(deployment, { stack, deployment })]
    : "Recording";
  const facts = [
    purpose(run),
    run.id,
    run.startedBy && `by ${run.startedBy}`,
    run.created && moment(run.created),
    duration(now),
    // What approved the plan calls for no attention.
    phase === "APPLYING" && reasons.join(" ").replace(/\.$/, ""),
  ];
  return h(
    "div",
    {},
    h(
      "div",
      "headline",
      h("h1", {}, name),
      h("span", { class: `phase ${statusStyle(phase).tone}`, role: "status" }, status(phase)),
    ),
    h("p", "quiet", facts.filter(Boolean).join(" · ")),
  );
}

/**
 * @param {Round} round
 * @param {Summary} summary
 */
function roundCard(round, summary) {
  const isLatest = round.number === summary.status.round;
  const isApplying = isLatest && summary.status.phase === "APPLYING";
  const isPlanning = isLatest && summary.status.phase === "PLANNING";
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
    line("Apply", round.stage === "apply" ? (apply ?? fraction(round)) : "not started"),
  );
}

/**
 * Comes first on the page, and again in the question before an apply.
 * @param {Summary} summary
 */
function hazards({ hazards }) {
  const items = hazards.map(({ kind, message }) => h("li", "prose", h("b", {}, `${kind}: `), message));
  const heading = h("p", {}, h("b", {}, "This plan has hazards"));
  return items.length > 0 && h("div", "notice bad hazards", icon("alert"), h("div", {}, heading, h("ul", {}, items)));
}

/**
 * Stands above every panel, and again in the question before an apply.
 * @param {Summary} summary
 * @param {boolean} hasLinks
 */
function destroys({ counts, doomed, round }, hasLinks) {
  const heading = h("b", {}, `This plan destroys ${counted(counts.destroy, "object")}`);
  const all = linkWith({ tab: "plan", filter: "destroy", search: null, component: null, resource: null, page: null });
  const item = (/** @type {string} */ label) =>
    h("li", {}, h("a", { class: "address", href: hasLinks && linkWith({ resource: label }) }, label));
  const more = counts.destroy - doomed.length;
  const list =
    round.stage === "plan" && h("ul", {}, doomed.map(item), more > 0 && h("li", {}, `and ${formatCount(more)} more`));
  const headline = h("p", {}, heading, hasLinks && [" ", h("a", { href: all }, "Review the destroys")]);
  return h("div", "notice bad destroys", icon("alert"), h("div", {}, headline, list));
}
