// The plan of a round as attribute diffs, with the destroys first.

/** @import { ViewResponse, PlanEntry, RowRange } from "../types.js" */
/** @import { Children } from "../dom.js" */
import { draw, h } from "../dom.js";
import { outcomeOf, sign, tags } from "../marks.js";
import { linkWith } from "../route.js";
import { because, changeBody, headline } from "./change.js";
import { diff } from "./diff.js";
import { pageWindow, pager, searchBar, selection } from "./panel.js";

/** @typedef {Parameters<typeof sign>[0]} Outcome */

/** @type {Outcome} */
const DEFERRED = { tone: "later", sign: "»", words: "deferred" };

/** @returns {import("./panel.js").Panel} */
export function planPanel() {
  const bar = searchBar(["changes", "running", "held", "failed"]);
  const list = h("div", "stacked");
  let drawn = "";
  return {
    element: h("div", "stacked", bar.element, list),
    request: () => ({ name: "plan", selection: selection(), window: pageWindow() }),
    /** @param {ViewResponse<RowRange<PlanEntry>>} response */
    show({ summary, panel }) {
      bar.show(summary);
      const { phase, round } = summary.status;
      const isPlanning = ["QUEUED", "PLANNING"].includes(phase) && round === summary.round.number;
      const { search, filter, component } = selection();
      const isNarrowed = search || component || filter !== "all";
      const isComplete = summary.status.planned || round !== summary.round.number;
      const nothing = isNarrowed ? "Nothing matches." : isComplete ? "No changes." : "Nothing was planned.";
      // A plan stays the same all through its apply, and diffs are costly to draw.
      const content = JSON.stringify([panel, isPlanning, nothing, location.hash]);
      if (content === drawn) return;
      drawn = content;
      draw(
        list,
        isPlanning && h("p", "quiet", "The plan is still being made."),
        panel.total === 0 && !isPlanning && h("p", "card empty", nothing),
        panel.rows.map(entryCard),
        pager(panel),
      );
    },
  };
}

/** @param {PlanEntry} entry */
function entryCard(entry) {
  /** @type {(outcome: Outcome, words: Children[0], ...body: Children) => HTMLElement} */
  const card = (outcome, words, ...body) =>
    h(
      "details",
      { class: `card change edged ${outcome.tone}`, open: true, "data-key": entry.label },
      h(
        "summary",
        {},
        sign(outcome),
        h("b", "address", entry.kind === "object" ? entry.address : entry.label),
        h("span", outcome.tone, words),
      ),
      h("div", "change-body", body),
    );
  switch (entry.kind) {
    case "object": {
      const link = h("a", { class: "more", href: linkWith({ resource: entry.label }) }, "Details");
      const built = card(outcomeOf(entry), headline(entry), changeBody(entry));
      built.firstElementChild?.append(h("span", "name", tags(entry)), link);
      return built;
    }
    case "removal":
      return card(
        outcomeOf({ action: entry.action }),
        entry.action === "destroy" ? "is removed, with all its objects" : "is forgotten; its objects stay as they are",
      );
    case "invocation": {
      const words = entry.deferred ? "is deferred" : `will be invoked ${entry.trigger ?? ""}`;
      const outcome = entry.deferred
        ? DEFERRED
        : /** @type {Outcome} */ ({ tone: "busy", sign: ">", words: "invoked" });
      return card(outcome, words, because(entry.deferred), diff(entry.config));
    }
    case "unexpanded":
      return card(
        DEFERRED,
        "is deferred",
        because("its for_each is not known yet"),
        entry.existing.map((address) =>
          h("p", {}, h("code", {}, address), " exists, and a later round may find it no longer declared."),
        ),
      );
    case "output":
      return card({ tone: "quiet", sign: "=", words: "set" }, "will change", diff(entry.lines));
    case "stored":
      return card(
        entry.isLoss ? { tone: "bad", sign: "-", words: "removed" } : { tone: "quiet", sign: "=", words: "set" },
        entry.words,
        entry.users && h("p", {}, `Used by ${entry.users}`),
        diff(entry.lines),
      );
  }
}
