// What lists and pages share: tabs, a search, filters and paging. Each keeps its choice in the URL.

/** @import { RowRange } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";
import { adjust, linkWith, numericOption, option } from "./route.js";
import { formatCount } from "./words.js";

const PAGE_SIZE = 50;

/** Holds what tabs and pagers change, and takes the focus when they do. */
export function viewSlot() {
  return h("section", { class: "panel stacked", tabindex: -1 });
}

/**
 * @template {{ name: string }} Tab
 * @param {Tab[]} tabs
 */
export function currentOf(tabs) {
  return tabs.find(({ name }) => name === option("tab")) ?? tabs[0];
}

/** @param {string} label */
export function searchBox(label) {
  const element = h("input", { type: "search", placeholder: `${label}  ( / )`, "aria-label": label });
  element.oninput = () => adjust({ search: element.value, page: null });
  const show = () => {
    if (document.activeElement !== element) element.value = option("search");
  };
  return { element, show };
}

/**
 * @param {import("./route.js").Changes} changes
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
  return { first: ((numericOption("page") || 1) - 1) * PAGE_SIZE, count: PAGE_SIZE };
}

/**
 * That range of a list that is here in full. One that has shrunk gives its last page.
 * @template Row
 * @param {Row[]} all
 * @returns {RowRange<Row>}
 */
export function pageOf(all) {
  const first = Math.min(pageWindow().first, Math.floor(Math.max(all.length - 1, 0) / PAGE_SIZE) * PAGE_SIZE);
  return { total: all.length, first, rows: all.slice(first, first + PAGE_SIZE) };
}

/** @param {RowRange<unknown>} range */
export function pager({ total, first, rows }) {
  if (total <= PAGE_SIZE) return null;
  const page = first / PAGE_SIZE + 1;
  const link = (/** @type {string} */ label, /** @type {number} */ to, /** @type {boolean} */ exists) =>
    exists && h("a", { class: "button", href: linkWith({ page: to }), "data-key": label }, label);
  return h(
    "nav",
    { class: "actions", "aria-label": "Pages" },
    h("span", "quiet", `${formatCount(first + 1)}–${formatCount(first + rows.length)} of ${formatCount(total)}`),
    link("Previous", page - 1, page > 1),
    link("Next", page + 1, first + rows.length < total),
  );
}

/**
 * For a list that the server pages by a token, newest first.
 * @param {string} nextPage
 */
export function olderPager(nextPage) {
  return h(
    "nav",
    { class: "actions", "aria-label": "Pages by age" },
    option("before") && h("a", { class: "button", href: linkWith({ before: null }) }, "Newest"),
    nextPage && h("a", { class: "button", href: linkWith({ before: nextPage }) }, "Older"),
  );
}

/**
 * On a phone, each row becomes a block, and each cell but the first says what it is.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} keyOf
 * @param {[heading: string, cell: (row: Row) => Child][]} columns
 */
export function table(rows, keyOf, columns) {
  const line = (/** @type {Row} */ row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      columns.map(([heading, cell]) => h("td", { "data-heading": heading }, cell(row))),
    );
  const headings = columns.map(([heading]) => h("th", { scope: "col" }, heading));
  return h("table", "list", h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map(line)));
}
