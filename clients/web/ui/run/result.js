// What a round that has ended did, and what it did not do.

/** @import { Summary } from "../types.js" */
import { h } from "../dom.js";
import { notice, status, statusStyle, totals } from "../marks.js";
import { formatCount } from "../words.js";
import { addresses } from "./notices.js";
import { listLink } from "./panel.js";

const NOT_DONE = ["failed", "unknown", "skipped", "cancelled", "notApplied", "deferred", "leftOut"];
const LEFT_BEHIND = ["tainted", "deposed"];

/** @param {Summary} summary */
export function lostObjects({ counts, lost }) {
  const heading = h("b", {}, `Destroyed, not created again: ${formatCount(counts.lost)}`);
  const all = h("a", { href: listLink("resources", "lost") }, "List them");
  return (
    counts.lost > 0 &&
    notice(
      "bad destroys lost",
      h("p", {}, heading, " ", all),
      addresses(lost, counts.lost, true),
      counts.unknown > 0 &&
        h("p", {}, "Where a result is unknown, a new object may exist that the state does not hold."),
    )
  );
}

/** @param {Summary} summary */
export function result({ isOver, run, round, rounds, counts }) {
  if (!isOver || run.planOnly) return null;
  const links = (/** @type {string[]} */ filters) =>
    filters
      .filter((filter) => counts[filter] > 0)
      .map((filter) => {
        const words = `${formatCount(counts[filter])} ${statusStyle(filter).word.toLowerCase()}`;
        return h("a", { href: listLink("resources", filter) }, status(filter, words));
      });
  const nothing = () => h("span", "quiet", "nothing");
  /** @type {[string, import("../dom.js").Children][]} */
  const lines = [
    ["Done", [totals(round.applied, { done: true }) ?? nothing()]],
    ["Not done", links(NOT_DONE)],
    ["Left behind", round.stage === "apply" ? links(LEFT_BEHIND) : []],
    ["In all rounds", rounds.length > 1 && run.status.applied ? [totals(run.status.applied, { done: true })] : []],
  ];
  const facts = lines.map(
    ([name, content]) => content.length > 0 && [h("dt", {}, name), h("dd", { class: "headline" }, content)],
  );
  const heading = h("h2", {}, rounds.length > 1 ? `Result of round ${round.number}` : "Result");
  const reasons = round.number === run.status.round ? run.status.reasons : [];
  return h(
    "section",
    "card result change-body",
    h(
      "div",
      {},
      heading,
      reasons.map((reason) => h("p", "prose", reason)),
    ),
    h("dl", "facts", facts),
  );
}
