// A run at a glance: what failed, what is stuck, what has run longest, and the graph.

/** @import { ViewResponse, ObjectRow, Overview } from "../types.js" */
import { draw, h } from "../dom.js";
import { linkWith } from "../route.js";
import { formatCount } from "../words.js";
import { diagnostic } from "./diagnostics.js";
import { diff } from "../diff.js";
import { graph } from "./graph.js";
import { listLink } from "./panel.js";
import { objectCells } from "./resources.js";

const LISTS = /** @type {const} */ ([
  ["failed", "Failed"],
  ["unknown", "Result unknown"],
  ["held", "Waiting"],
  ["running", "Running, longest first"],
  ["deferred", "Deferred to a later round"],
]);

/** @returns {import("./panel.js").Panel} */
export function overviewPanel() {
  const element = h("div", "stacked");
  let followed = "";
  return {
    element,
    request: () => ({ name: "overview" }),
    show(response) {
      draw(element, overview(response));
      // The graph moves only when the work does, so that the reader can look elsewhere in between.
      const node = element.querySelector(".node.working") ?? element.querySelector(".node.bad");
      if (!(node instanceof HTMLElement) || node.dataset.key === followed) return;
      followed = node.dataset.key ?? "";
      bringIntoGraph(node);
    },
  };
}

/**
 * Scrolls the graph alone, and not the page.
 * @param {HTMLElement} node
 */
function bringIntoGraph(node) {
  const graph = node.closest(".graph");
  if (!graph) return;
  const [frame, box] = [graph.getBoundingClientRect(), node.getBoundingClientRect()];
  if (box.left < frame.left || box.right > frame.right)
    graph.scrollLeft += box.x - frame.x - (frame.width - box.width) / 2;
  if (box.top < frame.top || box.bottom > frame.bottom) graph.scrollTop += box.y - frame.y;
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
    const all = h("a", { href: listLink("resources", filter) }, `All ${formatCount(count)}`);
    const head = h("div", "spread", h("h2", {}, heading), count > panel[filter].length && all);
    return (
      count > 0 && h("section", { class: "card", "data-key": filter }, head, h("div", "rows", panel[filter].map(row)))
    );
  };
  const moreErrors = summary.errors > panel.errors.length;
  return [
    panel.errors.length > 0 &&
      h("div", { class: "stacked", "data-key": "errors" }, h("h2", "unseen", "Errors"), panel.errors.map(diagnostic)),
    moreErrors && h("a", { href: linkWith({ tab: "diagnostics" }) }, `All ${formatCount(summary.errors)} errors`),
    h("section", { class: "card", "data-key": "graph" }, h("h2", {}, "Components"), graph(panel.graph, summary)),
    LISTS.map(list),
    panel.outputs.length > 0 &&
      h("section", { class: "card", "data-key": "outputs" }, h("h2", {}, "Outputs"), diff(panel.outputs)),
  ];
}
