// A list of any length, of which only the rows in view exist.
//
// Invariant: it holds one range of rows around the view, and asks for another before scrolling leaves that.

/** @import { RowRange } from "../types.js" */
/** @import { Children } from "../dom.js" */
import { draw, h } from "../dom.js";

/** Rows fetched beyond each edge of the view, and rows drawn there. */
const FETCHED = 80;
const DRAWN = 8;
/** Browsers cap the height of an element. A longer list scrolls faster instead. */
const TALLEST = 8_000_000;

/**
 * @template Row
 * @param {object} list
 * @param {string} list.label
 * @param {(row: Row) => { kind: string, cells: Children }} list.describe
 * @param {(row: Row) => string} list.linkOf where choosing a row leads
 * @param {() => void} list.refresh
 */
export function windowedList({ label, describe, linkOf, refresh }) {
  const rows = h("div", "window-rows");
  const empty = h("p", "empty");
  const element = h("div", { class: "window", tabindex: 0, role: "listbox", "aria-label": label }, rows, empty);
  /** @type {RowRange<Row>} */
  let range = { total: 0, first: 0, rows: [] };
  let cursor = 0;
  let subject = "";

  /** The view in rows. `top` is the fractional row at its upper edge. */
  function measure() {
    const row = parseFloat(getComputedStyle(element).getPropertyValue("--row")) || 32;
    const view = element.clientHeight || innerHeight;
    const height = Math.min(range.total * row, TALLEST);
    const pace = height > view ? (range.total * row - view) / (height - view) : 1;
    return { row, height, pace, top: (element.scrollTop * pace) / row, count: view / row };
  }

  function paint() {
    const { row, height, top, count } = measure();
    const shift = element.scrollTop - top * row;
    const first = Math.max(0, Math.floor(top) - DRAWN);
    const end = Math.min(range.total, Math.ceil(top + count) + DRAWN);
    const line = (/** @type {number} */ index) => {
      const data = range.rows[index - range.first];
      const { kind, cells } = data ? describe(data) : { kind: "loading", cells: [] };
      const place = {
        "aria-posinset": index + 1,
        "aria-setsize": range.total,
        "aria-selected": `${index === cursor}`,
      };
      const attributes = {
        id: `row-${index}`,
        "data-key": index,
        class: `row ${kind}`,
        role: "option",
        tabindex: -1,
        ...place,
      };
      const onclick = () => ((cursor = index), element.focus({ preventScroll: true }));
      return h(
        "a",
        { ...attributes, href: data && linkOf(data), style: `top: ${index * row + shift}px`, onclick },
        cells,
      );
    };
    rows.style.height = `${height}px`;
    draw(
      rows,
      Array.from({ length: Math.max(0, end - first) }, (_, offset) => line(first + offset)),
    );
    element.setAttribute("aria-activedescendant", cursor >= first && cursor < end ? `row-${cursor}` : "");
    const margin = FETCHED / 4;
    const held = range.first + range.rows.length;
    if (Math.max(0, first - margin) < range.first || Math.min(range.total, end + margin) > held) refresh();
  }

  element.onscroll = paint;
  new ResizeObserver(() => element.isConnected && requestAnimationFrame(paint)).observe(element);
  element.onkeydown = (event) => {
    const { row, pace, top, count } = measure();
    const chosen = range.rows[cursor - range.first];
    const page = Math.floor(count);
    /** @type {Record<string, number>} */
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    if (event.key === "Enter" && chosen) location.hash = linkOf(chosen);
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    cursor = Math.max(0, Math.min(range.total - 1, cursor + moves[event.key]));
    element.scrollTop = (Math.min(cursor, Math.max(top, cursor + 1 - count)) * row) / pace;
    paint();
  };

  return {
    element,
    /**
     * The range to ask for.
     * @param {object} about what the list is of. When that changes, it starts again from its head.
     */
    window(about) {
      if (subject !== JSON.stringify(about)) [subject, cursor, element.scrollTop] = [JSON.stringify(about), 0, 0];
      const { top, count } = measure();
      return { first: Math.max(0, Math.floor(top) - FETCHED), count: Math.ceil(count) + 2 * FETCHED };
    },
    /**
     * @param {RowRange<Row>} response
     * @param {string} whenEmpty
     */
    show(response, whenEmpty) {
      range = response;
      rows.style.height = `${measure().height}px`;
      draw(empty, response.total === 0 && whenEmpty);
      paint();
    },
  };
}
