// Draws the lines of a diff, with a sign before each that changes.

/** @import { Line } from "./types.js" */
import { h } from "./dom.js";
import { counted } from "./words.js";

const SIGNS = { keep: " ", add: "+", remove: "−", update: "~" };
/** A longer diff shows this many lines until the reader asks for the rest. */
const FIRST_LINES = 200;

/** @param {Line[]} lines */
export function diff(lines) {
  if (lines.length === 0) return null;
  if (lines.length <= FIRST_LINES) return h("div", "code diff", lines.map(element));
  const rest = lines.slice(FIRST_LINES);
  const onclick = (/** @type {{ currentTarget: Element }} */ { currentTarget }) =>
    currentTarget.replaceWith(h("div", {}, rest.map(element)));
  const isForcing = rest.some(({ notes }) => notes.some(([tone]) => tone === "bad"));
  const forces = isForcing ? ", where a change forces replacement" : "";
  const more = h("button", { onclick }, `Show ${counted(rest.length, "more line")}${forces}`);
  return h(
    "div",
    { class: "code diff", "data-stamp": JSON.stringify(lines) },
    lines.slice(0, FIRST_LINES).map(element),
    more,
  );
}

/** @param {Line} line */
function element({ edit, depth, words, notes }) {
  return h(
    "div",
    { class: `line ${edit}`, style: `--depth: ${depth}` },
    h("span", "gutter", SIGNS[edit], " "),
    words.map(([tone, text]) => (tone === "plain" ? text : h("span", tone, text))),
    notes.map(([tone, text]) => [" ", h("span", `tag ${tone}`, text)]),
  );
}
