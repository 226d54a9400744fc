// When each operation ran, and the chain of them that decided how long it all took.

/** @import { ViewResponse, Operation, Span, Timeline, Work } from "../types.js" */
import { chip } from "../controls.js";
import { draw, h } from "../dom.js";
import { outcomeOf, sign } from "../marks.js";
import { linkWith, option } from "../route.js";
import { capitalized, duration } from "../words.js";
import { addressOf, rowKind } from "./resources.js";
import { windowedList } from "./window.js";

const TICKS = [0, 0.25, 0.5, 0.75, 1];
const LEGEND = [
  ["critical", "◆ critical path"],
  ["", "other work"],
  ["wait", "waiting"],
  ["failed", "✕ failed"],
];

/**
 * @param {() => void} refresh
 * @returns {import("./panel.js").Panel}
 */
export function timelinePanel(refresh) {
  /** @type {Span} */
  let span = { stage: "plan", began: 0, ended: 0, critical: 0 };
  const options = () => ({ ofPlan: option("stage") === "plan", onlyCritical: option("path") === "critical" });
  const toolbar = h("div", "toolbar");
  const axis = h("div", { class: "row work axis", "aria-hidden": "true" });
  const list = windowedList({
    label: "Operations, in the order that they began",
    describe: (/** @type {Work} */ work) => ({ kind: `work ${rowKind(work)}`, cells: workCells(work, span) }),
    linkOf: (work) => linkWith({ resource: work.label }),
    refresh,
  });
  return {
    element: h("div", "stacked", toolbar, h("div", "card flush", axis, list.element)),
    request: () => ({ name: "timeline", ...options(), window: list.window(options()) }),
    /** @param {ViewResponse<Timeline>} response */
    show({ summary, panel }) {
      ({ span } = panel);
      const { onlyCritical } = options();
      const stages = [
        chip({ stage: "plan" }, span.stage === "plan", "Plan"),
        summary.round.stage === "apply" && chip({ stage: null }, span.stage === "apply", "Apply"),
      ];
      const paths = [
        chip({ path: null }, !onlyCritical, "All operations"),
        chip({ path: "critical" }, onlyCritical, "Critical path", span.critical),
      ];
      draw(
        toolbar,
        h("nav", { class: "chips", "aria-label": "Stage" }, stages),
        h("nav", { class: "chips", "aria-label": "Operations" }, paths),
        h(
          "span",
          "legend quiet",
          LEGEND.map(([kind, words]) => h("span", {}, h("span", `stroke ${kind}`), words)),
        ),
      );
      const ticks = TICKS.map((share) => h("span", {}, duration(share * (span.ended - span.began))));
      draw(axis, h("span"), h("span", "name", "Operation"), h("span", "track", ticks), h("span", "time", "Took"));
      list.show(panel, "No operations in this stage.");
    },
  };
}

/**
 * @param {Work} work
 * @param {Span} span
 */
function workCells(work, span) {
  const percent = (/** @type {number} */ time) => `${((100 * time) / (span.ended - span.began || 1)).toFixed(3)}%`;
  const stroke = (/** @type {Operation} */ { verb, word, began, elapsed, failed }) =>
    h("span", {
      class: `stroke ${failed ? "failed" : verb === "wait" ? "wait" : work.isCritical ? "critical" : ""}`,
      style: `left: ${percent(began - span.began)}; width: ${percent(elapsed)}`,
      title: `${capitalized(word)}: ${duration(elapsed)}`,
    });
  const [first, last] = [work.operations[0], work.operations[work.operations.length - 1]];
  return [
    sign(outcomeOf(work)),
    h(
      "span",
      "name",
      work.isCritical && h("span", { class: "later", role: "img", "aria-label": "on the critical path" }, "◆"),
      addressOf(work, true),
      work.deposedKey && h("span", "tag warn", "deposed"),
      last.failed ? h("span", "bad", "✕ failed") : h("span", "quiet", last.word),
    ),
    h("span", "track", work.operations.map(stroke)),
    h("span", "time", duration(last.began + last.elapsed - first.began)),
  ];
}
