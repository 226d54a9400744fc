// A run at a glance: what failed, what is stuck, what has run longest, and the graph.

/** @import { ViewResponse, ObjectRow, Overview } from "../types.js" */
import { draw, h } from "../dom.js";
import { linkWith } from "../route.js";
import { formatCount } from "../words.js";
import { diagnostic } from "./diagnostics.js";
import { diff } from "./diff.js";
import { graph } from "./graph.js";
import { objectCells } from "./resources.js";

const LISTS = /** @type {const} */ ([
  ["failed", "Failed"],
  ["held", "Waiting"],
  ["running", "Running, longest first"],
  ["deferred", "Deferred to a later round"],
]);

/** @returns {import("./panel.js").Panel} */
export function overviewPanel() {
  const element = h("div", "stacked");
  return { element, request: () => ({ name: "overview" }), show: (response) => draw(element, overview(response)) };
}

/** @param {ViewResponse<Overview>} response */
function overview({ summary, panel }) {
  const row = (/** @type {ObjectRow} */ object) =>
    h(
      "a",
      { class: "row", href: linkWith({ resource: object.label }), "data-key": object.label },
      objectCells(object, true),
    );
  const list = (/** @type {typeof LISTS[number]} */ [filter, heading]) => {
    const count = summary.counts[filter];
    const all = h("a", { href: linkWith({ tab: "resources", filter }) }, `All ${formatCount(count)}`);
    const head = h("div", "spread", h("h2", {}, heading), count > panel[filter].length && all);
    return (
      count > 0 && h("section", { class: "card", "data-key": filter }, head, h("div", "rows", panel[filter].map(row)))
    );
  };
  const moreErrors = summary.errors > panel.errors.length;
  return [
    h("div", { class: "stacked", "data-key": "errors" }, panel.errors.map(diagnostic)),
    moreErrors && h("a", { href: linkWith({ tab: "diagnostics" }) }, `All ${formatCount(summary.errors)} errors`),
    h("section", { class: "card", "data-key": "graph" }, h("h2", {}, "Components"), graph(panel.graph, summary)),
    LISTS.map(list),
    panel.outputs.length > 0 &&
      h("section", { class: "card", "data-key": "outputs" }, h("h2", {}, "Outputs"), diff(panel.outputs)),
  ];
}
