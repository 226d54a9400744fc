// What the panels of a run share: the search with its filters, and paging.

/** @import { ViewResponse, RowRange, Summary } from "../types.js" */
import { draw, h } from "../dom.js";
import { adjust, linkWith, option } from "../route.js";
import { formatCount } from "../words.js";

/**
 * @typedef {object} Panel
 * @property {HTMLElement} element
 * @property {() => object} request what it needs from the server now
 * @property {(response: ViewResponse<any>) => void} show
 */

const PAGE_SIZE = 50;

/** @type {Record<string, string>} */
const FILTERS = {
  all: "All",
  changes: "Changing",
  create: "Create",
  update: "Update",
  destroy: "Destroy or replace",
  running: "Running",
  held: "Waiting",
  failed: "Failed",
  deferred: "Deferred",
  deposed: "Deposed",
  tainted: "Tainted",
  drifted: "Drifted",
};

export function selection() {
  const filter = Object.hasOwn(FILTERS, option("filter")) ? option("filter") : "all";
  return { search: option("search"), filter, component: option("component") };
}

/** @param {string[]} without the filters that make no sense in this panel */
export function searchBar(without = []) {
  const input = h("input", { type: "search", placeholder: "Search addresses  ( / )", "aria-label": "Search" });
  input.oninput = () => adjust({ search: input.value, page: null });
  const chips = h("nav", { class: "chips", "aria-label": "Filters" });
  return {
    element: h("div", "toolbar", input, chips),
    /** @param {Summary} summary */
    show({ counts }) {
      const { search, filter, component } = selection();
      if (document.activeElement !== input) input.value = search;
      const isOffered = (/** @type {string} */ name) =>
        name === filter || name === "all" || (counts[name] > 0 && !without.includes(name));
      const offer = (/** @type {string} */ name) =>
        chip(
          { filter: name === "all" ? null : name },
          name === filter,
          FILTERS[name],
          name === "all" ? null : counts[name],
        );
      draw(
        chips,
        Object.keys(FILTERS).filter(isOffered).map(offer),
        component && chip({ component: null }, true, `${component} ✕`),
      );
    },
  };
}

/**
 * @param {import("../route.js").Changes} changes
 * @param {boolean} isChosen
 * @param {string} label
 * @param {number | null} [count]
 */
export function chip(changes, isChosen, label, count) {
  const attributes = {
    href: linkWith({ ...changes, page: null }),
    "aria-current": isChosen && "true",
    "data-key": label,
  };
  return h("a", attributes, label, count != null && [" ", h("span", "quiet", formatCount(count))]);
}

/** The range of a paged list that the URL asks for. */
export function pageWindow() {
  const page = /^[1-9]\d{0,8}$/.test(option("page")) ? Number(option("page")) : 1;
  return { first: (page - 1) * PAGE_SIZE, count: PAGE_SIZE };
}

/** @param {RowRange<unknown>} range */
export function pager({ total, first, rows }) {
  if (total <= PAGE_SIZE) return null;
  const page = first / PAGE_SIZE + 1;
  const link = (/** @type {string} */ label, /** @type {number} */ to, /** @type {boolean} */ exists) =>
    h("a", { class: "button", href: exists && linkWith({ page: to }), onclick: () => scrollTo(0, 0) }, label);
  return h(
    "nav",
    { class: "actions", "aria-label": "Pages" },
    h("span", "quiet", `${formatCount(first + 1)}–${formatCount(first + rows.length)} of ${formatCount(total)}`),
    link("Previous", page - 1, page > 1),
    link("Next", page + 1, first + rows.length < total),
  );
}
