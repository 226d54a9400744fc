// Draws a diff tree in the notation of HCL, with a sign before each line that changes.

/** @import { Diff, DiffRow, Edit } from "../types.js" */
import { h } from "../dom.js";
import { counted } from "../words.js";

/**
 * @typedef {object} Line
 * @property {Edit} edit
 * @property {number} depth
 * @property {[kind: string, text: string][]} words
 * @property {[tone: string, text: string] | null} note
 */

const SIGNS = { keep: " ", add: "+", remove: "−", update: "~" };
const MARKINGS = { always: null, starts: "becomes sensitive", ends: "stops being sensitive" };
/** Keys longer than this do not push their neighbours' `=` to the right. */
const LONGEST_ALIGNED = 32;
/** A longer diff shows this many lines until the reader asks for the rest. */
const FIRST_LINES = 200;

/**
 * The attributes of an object, with no braces around them.
 * @param {Diff} diff
 */
export function bodyDiff(diff) {
  const writer = new DiffWriter();
  if (typeof diff.shape === "object" && "map" in diff.shape) writer.entries(diff.shape.map, diff.edit, 0);
  else if (diff.shape !== "null") writer.start(diff.edit, 0).value(diff, 0);
  return render(writer.lines);
}

/** @param {[string, Diff][]} entries */
export function entriesDiff(entries) {
  const writer = new DiffWriter();
  writer.entries({ entries, folded: 0 }, "update", 0);
  return render(writer.lines);
}

/** @param {Line[]} lines */
function render(lines) {
  if (lines.length === 0) return null;
  const element = (/** @type {Line} */ { edit, depth, words, note }) =>
    h(
      "div",
      { class: `line ${edit}`, style: `--depth: ${depth}` },
      h("span", "gutter", SIGNS[edit], " "),
      words.map(([kind, text]) => (kind ? h("span", kind, text) : text)),
      note && [" ", h("span", `tag ${note[0]}`, note[1])],
    );
  if (lines.length <= FIRST_LINES) return h("div", "code diff", lines.map(element));
  const rest = lines.slice(FIRST_LINES);
  const onclick = (/** @type {{ currentTarget: Element }} */ { currentTarget }) =>
    currentTarget.replaceWith(h("div", {}, rest.map(element)));
  const forces = rest.some(({ note }) => note?.[0] === "bad") ? ", where a change forces replacement" : "";
  const more = h("button", { onclick }, `Show ${counted(rest.length, "more line")}${forces}`);
  return h(
    "div",
    { class: "code diff", "data-stamp": JSON.stringify(lines) },
    lines.slice(0, FIRST_LINES).map(element),
    more,
  );
}

/** @param {string} name */
function key(name) {
  return /^[\p{L}_][\p{L}\p{N}_-]*$/u.test(name) ? name : JSON.stringify(name);
}

class DiffWriter {
  /** @type {Line[]} */
  lines = [];

  get line() {
    return this.lines[this.lines.length - 1];
  }

  /**
   * @param {Edit} edit
   * @param {number} depth
   */
  start(edit, depth) {
    this.lines.push({ edit, depth, words: [], note: null });
    return this;
  }

  /** @param {string} text */
  word(text, kind = "") {
    this.line.words.push([kind, text]);
    return this;
  }

  /**
   * @param {{ entries: [string, Diff][], folded: number }} map
   * @param {Edit} within the edit of the map itself
   * @param {number} depth
   */
  entries({ entries, folded }, within, depth) {
    const lengths = entries.map(([name]) => key(name).length).filter((length) => length <= LONGEST_ALIGNED);
    const width = lengths.reduce((most, length) => Math.max(most, length), 0);
    for (const [name, diff] of entries) {
      this.start(diff.edit, depth)
        .word(`${key(name).padEnd(width)} = `)
        .value(diff, depth);
      if (diff.edit === "remove" && within !== "remove") this.word(" → null", "quiet");
    }
    this.folded(folded, "attribute", depth);
  }

  /**
   * @param {Diff} diff
   * @param {number} depth
   * @returns {DiffWriter}
   */
  value({ edit, shape, forcesReplacement }, depth) {
    if (forcesReplacement) this.line.note = ["bad", "forces replacement"];
    if (shape === "null") return this.word("null", "quiet");
    if (shape === "unknown") return this.word("(known after apply)", "unknown");
    if ("bool" in shape) return this.word(String(shape.bool));
    if ("number" in shape) return this.word(shape.number);
    if ("string" in shape) return this.word(JSON.stringify(shape.string));
    if ("swap" in shape) return this.value(shape.swap.old, depth).word(" → ", "warn").value(shape.swap.new, depth);
    if ("sensitive" in shape) {
      const marking = MARKINGS[shape.sensitive];
      if (marking) this.line.note ??= ["warn", marking];
      return this.word("(sensitive value)", "sensitive");
    }
    if ("json" in shape) {
      if (edit === "update" && shape.json.edit === "keep") this.line.note ??= ["quiet", "only its layout changes"];
      return this.word("jsonencode(").value(shape.json, depth).word(")");
    }
    const inner = depth + 1;
    if ("map" in shape) return this.enclose("{", "}", depth, () => this.entries(shape.map, edit, inner));
    if ("list" in shape) {
      const item = (/** @type {Diff} */ diff) => this.start(diff.edit, inner).value(diff, inner).word(",");
      return this.enclose("[", "]", depth, () => this.rows(shape.list, "element", inner, item));
    }
    const line = (/** @type {{ edit: Edit, text: string }} */ { edit, text }) => this.start(edit, inner).word(text);
    return this.enclose("<<-EOT", "EOT", depth, () => this.rows(shape.text, "line", inner, line));
  }

  /**
   * @param {string} open
   * @param {string} close
   * @param {number} depth
   * @param {() => void} inside
   */
  enclose(open, close, depth, inside) {
    const opening = this.word(open).line;
    inside();
    return (this.line === opening ? this : this.start("keep", depth)).word(close);
  }

  /**
   * @template T
   * @param {DiffRow<T>[]} rows
   * @param {string} noun
   * @param {number} depth
   * @param {(shown: T) => void} write
   */
  rows(rows, noun, depth, write) {
    for (const row of rows) {
      if ("shown" in row) write(row.shown);
      else this.folded(row.folded, noun, depth);
    }
  }

  /**
   * @param {number} count
   * @param {string} noun
   * @param {number} depth
   */
  folded(count, noun, depth) {
    if (count > 0) this.start("keep", depth).word(`# ${counted(count, `unchanged ${noun}`)}`, "quiet");
  }
}
