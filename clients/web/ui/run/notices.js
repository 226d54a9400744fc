// What a reader must know of a round's plan. It heads the page, and is repeated in the question before an apply.

/** @import { Summary } from "../types.js" */
import { h } from "../dom.js";
import { notice } from "../marks.js";
import { linkWith } from "../route.js";
import { counted, formatCount, moment } from "../words.js";
import { listLink } from "./panel.js";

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
