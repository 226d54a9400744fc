// Approving, rejecting and cancelling a run.
//
// Invariant: an answer names the round whose plan was on the screen when the question was asked.

/** @import { Allowed, Summary, ViewResponse } from "../types.js" */
import { call } from "../api.js";
import { diff } from "../diff.js";
import { h } from "../dom.js";
import { status, totals } from "../marks.js";
import { ask } from "../question.js";
import { formatCount } from "../words.js";
import { approvals, approvalsMissing, destroys, hazards, limits, policies } from "./notices.js";

/**
 * @param {string} id the run's
 * @param {string} caller the reader's name
 * @param {() => void} refresh
 */
export function decisions(id, caller, refresh) {
  /** @type {{ dialog: HTMLDialogElement, isOpen: (summary: Summary) => boolean } | null} */
  let asked = null;
  const send = (/** @type {string} */ verb, /** @type {object} */ body) =>
    call(`runs/${id}/${verb}`, body).finally(refresh);

  // Outlives the dialog, which another's approval closes.
  const reason = h("textarea", { rows: 2, maxlength: 4096 });

  /** @param {Summary} summary */
  function review(summary) {
    const { run, counts, round } = summary;
    // A round whose ephemeral values were lost is approved afresh.
    const given = run.decisions.filter((it) => it.kind === "APPROVE" && it.round === round.number);
    const hasApproved = given
      .slice(given.findLastIndex((it) => !it.approvalsMissing) + 1)
      .some((it) => it.by === caller);
    const isExcluded = summary.requiredApprovers > 0 && (hasApproved || run.startedBy === caller);
    const body = [
      hazards(summary),
      policies(summary),
      approvals(summary),
      h("p", "headline", h("b", {}, `Round ${round.number}`), totals(run.status.planned)),
      destroys(summary, false),
      outputChanges(summary),
      limits(summary),
      isExcluded && h("p", {}, `You have ${hasApproved ? "approved" : "started"} this run, so others must approve it.`),
      h("label", "field", "Reason, if you reject it", reason),
    ];
    /** @type {import("../question.js").Answer[]} */
    const answers = [
      { label: "Reject", look: "", act: () => send("reject", { round: round.number, reason: reason.value.trim() }) },
    ];
    if (!isExcluded) {
      const applies = counts.destroy > 0 ? `Apply, and destroy ${formatCount(counts.destroy)}` : "Apply";
      answers.push({
        label: approvalsMissing(summary) > 1 ? "Approve" : applies,
        look: counts.destroy > 0 || summary.hazards.length > 0 ? "danger" : "primary",
        act: () => send("approve", { round: round.number }),
      });
    }
    const dialog = ask(`Apply this plan to ${run.stack} / ${run.deployment}?`, body, answers);
    // After another's approval, this one might be the one that applies, which its button does not say.
    const isOpen = (/** @type {Summary} */ now) =>
      now.run.needsAnswer &&
      now.run.status.round === round.number &&
      approvalsMissing(now) === approvalsMissing(summary);
    asked = { dialog, isOpen };
  }

  /**
   * @param {Summary} summary
   * @param {boolean} isFinishing it has been cancelled gracefully
   */
  function cancel({ run }, isFinishing) {
    const interrupt = h("input", { type: "radio", name: "kind", checked: isFinishing });
    const finish = h("input", { type: "radio", name: "kind", checked: true });
    /** @type {(input: HTMLElement, name: string, effect: string) => HTMLElement} */
    const choice = (input, name, effect) => h("label", "choice", input, h("span", {}, h("b", {}, name), " ", effect));
    const kinds = [
      !isFinishing &&
        choice(
          finish,
          "Let the changes under way finish.",
          "Each replacement that has begun is completed, with whatever its other half has to wait for.",
        ),
      choice(
        interrupt,
        "Interrupt them.",
        "Providers are asked to stop, and provisioners are terminated. An object can be left tainted, or destroyed and not created again.",
      ),
    ];
    const earlier = run.status.round > 1 ? " What earlier rounds have applied stays." : "";
    const body =
      run.status.phase === "APPLYING"
        ? [h("p", {}, "No other change starts, and nothing is rolled back."), kinds]
        : [h("p", {}, `The run ends, and applies nothing of this round.${earlier}`)];
    // Should an apply begin while the question is open, its changes are let finish.
    const act = () => send("cancel", { graceful: !interrupt.checked });
    const dialog = ask(`Cancel this run of ${run.stack} / ${run.deployment}?`, body, [
      { label: "Cancel the run", look: "danger", act },
    ]);
    const wasApplying = run.status.phase === "APPLYING";
    asked = { dialog, isOpen: ({ run }) => (run.status.phase === "APPLYING") === wasApplying };
  }

  /**
   * Gives the buttons, and closes a question that events have overtaken.
   * @param {ViewResponse} response
   * @param {Allowed} allowed
   */
  return ({ summary, extent }, allowed) => {
    if (!extent.isLive || !asked?.isOpen(summary)) asked?.dialog.close();
    if (!extent.isLive || summary.sequence !== extent.sequence) return null;
    const { run, round } = summary;
    const stop = run.decisions.findLast(({ kind }) => kind === "CANCEL");
    const awaits = run.needsAnswer && round.number === run.status.round;
    const button = (/** @type {string} */ label, /** @type {string} */ look, /** @type {() => void} */ onclick) =>
      h("button", { class: look, "data-key": label, onclick }, label);
    return [
      stop && status("running", stop.isGraceful ? "Finishing the changes under way" : "Stopping"),
      (allowed.approve || run.startedBy === caller) &&
        (!stop || stop.isGraceful) &&
        button(stop ? "Interrupt…" : "Cancel run…", "", () => cancel(summary, Boolean(stop))),
      awaits && allowed.approve && button("Approve or reject…", "primary", () => review(summary)),
      awaits && !allowed.approve && h("span", "quiet", "Your role cannot approve this plan."),
    ];
  };
}

/** @param {Summary} summary */
function outputChanges({ outputChanges: changes }) {
  if (!changes?.total) return null;
  const more = changes.total - changes.rows.length;
  return h(
    "section",
    "change-body output-changes",
    h("h3", {}, "Changes to outputs"),
    changes.rows.map(
      (it) =>
        it.kind === "stored" && [
          h("p", it.isLoss ? "bad" : "", h("code", {}, it.label), ` ${it.words}`, it.users && `; used by ${it.users}`),
          diff(it.lines),
        ],
    ),
    diff(changes.rows.flatMap((it) => (it.kind === "output" ? it.lines : []))),
    more > 0 && h("p", {}, `and ${formatCount(more)} more, which the plan lists`),
  );
}
