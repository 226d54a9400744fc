// Errors and warnings, with the source that each points at.

/** @import { ViewResponse, Diagnostic, RowRange } from "../types.js" */
import { pageWindow, pager, searchBox } from "../controls.js";
import { draw, h } from "../dom.js";
import { icon } from "../marks.js";
import { option } from "../route.js";
import { formatCount, withoutColours } from "../words.js";
import { referenceLink } from "./panel.js";

/** @returns {import("./panel.js").Panel} */
export function diagnosticsPanel() {
  const search = searchBox("Search diagnostics");
  const list = h("div", "stacked");
  return {
    element: h("div", "stacked", h("div", "toolbar", search.element), list),
    request: () => ({ name: "diagnostics", search: option("search"), window: pageWindow() }),
    /** @param {ViewResponse<RowRange<Diagnostic>>} response */
    show({ summary: { otherDiagnostics }, panel }) {
      const nothing = option("search") ? "Nothing matches." : "No errors or warnings in this round.";
      search.show();
      draw(
        list,
        panel.total > 0 ? panel.rows.map(diagnostic) : h("p", "card empty", nothing),
        pager(panel),
        otherDiagnostics > 0 && h("p", "quiet", `Other rounds have ${formatCount(otherDiagnostics)} more.`),
      );
    },
  };
}

/** @param {Diagnostic} diagnostic */
export function diagnostic({ isError, summary, detail, about, path, line, source }) {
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
    about && h("p", {}, referenceLink(about)),
    path && h("p", "address quiet", path, line ? `:${line}` : ""),
    source && excerpt(source),
    detail && h("p", "prose", withoutColours(detail)),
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
