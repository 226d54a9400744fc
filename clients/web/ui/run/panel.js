// What the panels of a run share: the search with its filters, and links between them.

/** @import { Counted, Reference, Session, Summary, ViewResponse } from "../types.js" */
import { chip, searchBox } from "../controls.js";
import { draw, h } from "../dom.js";
import { deploymentLink, linkWith, option } from "../route.js";
import { counted } from "../words.js";

/**
 * @typedef {object} Panel
 * @property {HTMLElement} element
 * @property {() => object} request what it needs from the server now
 * @property {(response: ViewResponse<any>) => void} show
 */

/** @type {Record<string, string>} */
const PLAN_FILTERS = {
  all: "All",
  changes: "Changing",
  create: "Create",
  update: "Update",
  destroy: "Destroy or replace",
  deferred: "Deferred",
  deposed: "Deposed",
  tainted: "Tainted",
  drifted: "Drifted",
};
/** @type {Record<string, string>} */
const FILTERS = {
  all: "All",
  lost: "Destroyed, not created again",
  failed: "Failed",
  unknown: "Result unknown",
  skipped: "Skipped",
  cancelled: "Cancelled",
  notApplied: "Not applied",
  running: "Running",
  held: "Waiting",
  pending: "Pending",
  done: "Done",
  leftOut: "Left out",
  ...PLAN_FILTERS,
};

export function selection() {
  const filter = Object.hasOwn(FILTERS, option("filter")) ? option("filter") : "all";
  return { search: option("search"), filter, component: option("component") };
}

/**
 * A link to a view of this round, narrowed by nothing else.
 * @param {string} tab
 * @param {string | null} [filter]
 * @param {string | null} [component]
 */
export function listLink(tab, filter = null, component = null) {
  return linkWith({ tab, filter, component, search: null, resource: null, page: null });
}

/** @param {Reference} reference */
export function referenceLink({ label, kind }) {
  const href = kind === "component" ? listLink("resources", null, label) : kind && linkWith({ resource: label });
  return h("a", { class: "address", href }, label);
}

/**
 * The log only counts the objects that have no change. The state lists them.
 * @param {Summary} summary
 * @param {Session} session
 */
export function unchanged({ run, basis }, { replay }) {
  const href = deploymentLink(run.stack, run.deployment, { tab: "objects", version: basis.stateVersion });
  const link = !replay && basis.stateVersion > 0 && h("a", { href }, "Show the state that was planned from");
  return basis.unchanged > 0 && h("p", "quiet unchanged", `${counted(basis.unchanged, "object")} unchanged. `, link);
}

/** @param {boolean} hasOutcomes whether to offer their filters too */
export function searchBar(hasOutcomes) {
  const search = searchBox("Search addresses");
  const chips = h("nav", { class: "chips", "aria-label": "Filters" });
  return {
    element: h("div", "toolbar", search.element, chips),
    /** @param {ViewResponse<Counted>} response */
    show({ summary, panel }) {
      const { filter, component } = selection();
      const counts = panel.counts ?? summary.counts;
      const suits = (/** @type {string} */ name) => hasOutcomes || (name in PLAN_FILTERS && name !== "changes");
      const isOffered = (/** @type {string} */ name) =>
        name === filter || name === "all" || (counts[name] > 0 && suits(name));
      const offer = (/** @type {string} */ name) =>
        name === "all"
          ? chip({ filter: null }, name === filter, FILTERS[name])
          : chip({ filter: name }, name === filter, FILTERS[name], counts[name]);
      search.show();
      draw(
        chips,
        Object.keys(FILTERS).filter(isOffered).map(offer),
        component && chip({ component: null }, true, `${component} ✕`),
      );
    },
  };
}
