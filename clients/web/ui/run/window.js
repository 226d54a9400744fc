// A list of any length, of which only the rows in view exist.
//
// Invariant: it holds one range of rows around the view, and asks for another before scrolling leaves that.

/** @import { Windowed } from "../types.js" */
/** @import { Children } from "../dom.js" */
import { draw, h } from "../dom.js";
import { option } from "../route.js";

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
  const rows = h("div", { class: "window-rows", role: "rowgroup" });
  const empty = h("p", "empty");
  const element = h("div", { class: "window", tabindex: 0, role: "grid", "aria-label": label }, rows);
  /** @type {Windowed<Row>} */
  let range = { total: 0, first: 0, rows: [], open: null };
  let cursor = 0;
  let subject = "";
  /** The resource whose row has been brought into view. */
  let revealed = "";
  /** The height of a row when they were last drawn, and the row that was at the top. */
  let drawn = { row: 0, top: 0 };

  /** The view in rows. `top` is the fractional row at its upper edge. */
  function measure() {
    const row = parseFloat(getComputedStyle(element).getPropertyValue("--row")) || 32;
    const view = element.clientHeight || innerHeight;
    const height = Math.min(range.total * row, TALLEST);
    const pace = height > view ? (range.total * row - view) / (height - view) : 1;
    return { row, height, pace, top: (element.scrollTop * pace) / row, count: view / row };
  }

  /** @param {number} top */
  function scrollToRow(top) {
    const { row, height, pace } = measure();
    rows.style.height = `${height}px`;
    element.scrollTop = (top * row) / pace;
  }

  /** Rows grow when a pane beside them narrows the list. The row under the cursor then keeps its place. */
  function keepPlace() {
    const { row } = measure();
    if (drawn.row === 0 || drawn.row === row) return;
    const isInView = cursor >= drawn.top && (cursor - drawn.top) * drawn.row < element.clientHeight;
    const anchor = isInView ? cursor : drawn.top;
    drawn = { row, top: anchor - ((anchor - drawn.top) * drawn.row) / row };
    scrollToRow(drawn.top);
  }

  function reveal() {
    const label = option("resource");
    if (label === revealed || (label && range.open === null)) return;
    revealed = label;
    if (!label || range.open === null) return;
    const { top, count } = measure();
    const chosen = range.rows[cursor - range.first];
    // An object can have several rows, and the one that was chosen is the one to keep.
    if (chosen && linkOf(chosen) === location.hash && cursor + 1 > top && cursor < top + count) return;
    cursor = range.open;
    if (cursor < top || cursor + 1 > top + count) scrollToRow(cursor - count / 3);
  }

  function paint() {
    keepPlace();
    const { row, height, top, count } = measure();
    drawn = { row, top };
    const shift = element.scrollTop - top * row;
    const first = Math.max(0, Math.floor(top) - DRAWN);
    const end = Math.min(range.total, Math.ceil(top + count) + DRAWN);
    const line = (/** @type {number} */ index) => {
      const data = range.rows[index - range.first];
      const { kind, cells } = data ? describe(data) : { kind: "loading", cells: [] };
      const attributes = {
        id: `row-${index}`,
        "data-key": index,
        role: "row",
        "aria-rowindex": index + 1,
        "aria-selected": `${index === cursor}`,
        style: `top: ${index * row + shift}px`,
      };
      const onclick = (/** @type {{ target: Element }} */ { target }) => {
        if (!data || target.closest("a[href]")) return;
        cursor = index;
        element.focus({ preventScroll: true });
        location.hash = linkOf(data);
      };
      return h("div", { ...attributes, onclick }, h("div", { class: `row ${kind}`, role: "gridcell" }, cells));
    };
    rows.style.height = `${height}px`;
    draw(
      rows,
      Array.from({ length: Math.max(0, end - first) }, (_, offset) => line(first + offset)),
    );
    element.ariaRowCount = String(range.total);
    if (cursor >= first && cursor < end) element.setAttribute("aria-activedescendant", `row-${cursor}`);
    else element.removeAttribute("aria-activedescendant");
    const margin = FETCHED / 4;
    const held = range.first + range.rows.length;
    if (Math.max(0, first - margin) < range.first || Math.min(range.total, end + margin) > held) refresh();
  }

  element.onscroll = paint;
  new ResizeObserver(() => element.isConnected && requestAnimationFrame(paint)).observe(element);
  element.onkeydown = (event) => {
    if (event.target !== element) return;
    const { top, count } = measure();
    const chosen = range.rows[cursor - range.first];
    const page = Math.floor(count);
    /** @type {Record<string, number>} */
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    if (event.key === "Enter" && chosen) location.hash = linkOf(chosen);
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    cursor = Math.max(0, Math.min(range.total - 1, cursor + moves[event.key]));
    scrollToRow(Math.min(cursor, Math.max(top, cursor + 1 - count)));
    paint();
  };

  return {
    element: h("div", {}, element, empty),
    /**
     * The range to ask for.
     * @param {object} about what the list is of. When that changes, it starts again from its head.
     */
    window(about) {
      if (subject !== JSON.stringify(about)) [subject, cursor, element.scrollTop] = [JSON.stringify(about), 0, 0];
      keepPlace();
      const { top, count } = measure();
      return { first: Math.max(0, Math.floor(top) - FETCHED), count: Math.ceil(count) + 2 * FETCHED };
    },
    /**
     * @param {Windowed<Row>} response
     * @param {string} whenEmpty
     */
    show(response, whenEmpty) {
      range = response;
      element.hidden = response.total === 0;
      draw(empty, response.total === 0 && whenEmpty);
      keepPlace();
      rows.style.height = `${measure().height}px`;
      reveal();
      paint();
    },
  };
}
