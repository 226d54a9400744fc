// Errors and warnings, with the source that each points at.

/** @import { ViewResponse, Diagnostic, RowRange } from "../types.js" */
import { draw, h } from "../dom.js";
import { icon } from "../marks.js";
import { pageWindow, pager } from "./panel.js";

/** @returns {import("./panel.js").Panel} */
export function diagnosticsPanel() {
  const element = h("div", "stacked");
  return {
    element,
    request: () => ({ name: "diagnostics", window: pageWindow() }),
    /** @param {ViewResponse<RowRange<Diagnostic>>} response */
    show({ panel }) {
      draw(
        element,
        panel.total > 0 ? panel.rows.map(diagnostic) : h("p", "card empty", "No errors or warnings."),
        pager(panel),
      );
    },
  };
}

/** @param {Diagnostic} diagnostic */
export function diagnostic({ isError, summary, detail, address, path, line, source }) {
  const tone = isError ? "bad" : "warn";
  return h(
    "article",
    `card diagnostic edged ${tone}`,
    h(
      "h3",
      {},
      h("span", `status ${tone}`, icon(isError ? "cross" : "alert"), isError ? "Error:" : "Warning:"),
      " ",
      summary,
    ),
    address && h("p", "address", address),
    path && h("p", "address quiet", path, line ? `:${line}` : ""),
    source && excerpt(source),
    detail && h("p", "prose", detail),
  );
}

/** @param {NonNullable<Diagnostic["source"]>} source */
function excerpt({ firstLine, pieces }) {
  const [before, subject, after] = pieces.map((piece) => piece.replace(/^\ufeff|\r(?=\n|$)/g, ""));
  const rest = after.replace(/\n$/, "");
  const numbers = (before + subject + rest).split("\n").map((_, index) => firstLine + index);
  const gutter = h("pre", { class: "quiet", "aria-hidden": "true" }, numbers.join("\n"));
  return h("div", { class: "code excerpt", tabindex: 0 }, gutter, h("pre", {}, before, h("mark", {}, subject), rest));
}
