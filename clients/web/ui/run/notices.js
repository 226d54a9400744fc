// What a reader must know of a round's plan. It heads the page, and is repeated in the question before an apply.

/** @import { Summary } from "../types.js" */
import { h } from "../dom.js";
import { notice, status } from "../marks.js";
import { linkWith } from "../route.js";
import { whoDecided } from "../runs.js";
import { counted, formatCount, moment } from "../words.js";
import { listLink } from "./panel.js";

/** @type {Record<string, [status: string, words: string]>} */
const VERDICTS = {
  PASS: ["done", "passes it"],
  HOLD: ["held", "holds it for a person"],
  REFUSE: ["failed", "refuses it"],
  ERROR: ["interrupted", "failed to run, and so holds it"],
};

/** @param {Summary} summary */
export function policies({ policies }) {
  const item = (/** @type {Summary["policies"][0]} */ { name, verdict, reasons }) => {
    const [look, words] = VERDICTS[verdict] ?? VERDICTS.ERROR;
    return h(
      "li",
      {},
      status(look, `${name} ${words}`),
      reasons.map((reason) => h("p", "prose", reason)),
    );
  };
  const verdicts = policies.map(({ verdict }) => verdict);
  const tone = verdicts.includes("REFUSE") ? "bad" : verdicts.every((it) => it === "PASS") ? "quiet" : "warn";
  const heading = h("p", {}, h("b", {}, "What policies say of this plan"));
  return policies.length > 0 && notice(`${tone} policies`, heading, h("ul", {}, policies.map(item)));
}

/**
 * How many must still approve the round on the screen, by the server's own count.
 * @param {Summary} summary
 */
export function approvalsMissing({ run, round, requiredApprovers }) {
  const latest = run.decisions.findLast((it) => it.kind === "APPROVE" && it.round === round.number);
  return latest?.approvalsMissing ?? requiredApprovers;
}

/** @param {Summary} summary */
export function approvals(summary) {
  const { run, round } = summary;
  if (!run.needsAnswer || round.number !== run.status.round || approvalsMissing(summary) === 0) return null;
  const given = whoDecided(run, "APPROVE", round.number);
  const needed = `It needs ${counted(approvalsMissing(summary), given ? "more approval" : "approval")}`;
  return notice("warn approvals", given && `Approved by ${given}. `, `${needed}, not from whoever started the run.`);
}

/** @param {Summary} summary */
export function hazards({ hazards }) {
  const items = hazards.map(({ kind, message }) => h("li", "prose", h("b", {}, `${kind}: `), message));
  return items.length > 0 && notice("bad hazards", h("p", {}, h("b", {}, "This plan has hazards")), h("ul", {}, items));
}

/**
 * Once an apply has ended, its result says what was in fact destroyed.
 * @param {Summary} summary
 * @param {boolean} hasLinks
 */
export function destroys({ counts, doomed, round, isOver, run }, hasLinks) {
  if (counts.destroy === 0 || (isOver && !run.planOnly)) return null;
  const heading = h("b", {}, `This plan destroys ${counted(counts.destroy, "object")}`);
  const all = hasLinks && [" ", h("a", { href: listLink("plan", "destroy") }, "Review the destroys")];
  const list = round.stage === "plan" && addresses(doomed, counts.destroy, hasLinks);
  return notice("bad destroys", h("p", {}, heading, all), list);
}

/**
 * @param {string[]} labels the first of `count`
 * @param {number} count
 * @param {boolean} hasLinks
 */
export function addresses(labels, count, hasLinks) {
  const item = (/** @type {string} */ label) =>
    h("li", {}, h("a", { class: "address", href: hasLinks && linkWith({ resource: label }) }, label));
  const more = count - labels.length;
  return h("ul", "addresses", labels.map(item), more > 0 && h("li", {}, `and ${formatCount(more)} more`));
}

/**
 * What the plan has not looked at.
 * @param {Summary} summary
 */
export function limits({ basis: { unread, lastRead, leftOut } }) {
  const since = lastRead
    ? `They were last read ${moment(lastRead)} or later.`
    : "When they were last read is not known.";
  const lines = [
    leftOut > 0 && `This plan is partial: it leaves out ${counted(leftOut, "instance")}.`,
    unread > 0 && `This plan did not read ${counted(unread, "object")}, so it shows no drift in them. ${since}`,
  ].filter(Boolean);
  return (
    lines.length > 0 &&
    notice(
      "warn limits",
      lines.map((line) => h("p", {}, line)),
    )
  );
}
