// The plan of a round as attribute diffs, with the destroys first.

/** @import { ViewResponse, Counted, PlanEntry, RowRange, Session } from "../types.js" */
/** @import { Children } from "../dom.js" */
import { pageWindow, pager } from "../controls.js";
import { draw, h } from "../dom.js";
import { outcomeOf, sign, tags } from "../marks.js";
import { linkWith } from "../route.js";
import { because, changeBody, headline } from "./change.js";
import { diff } from "../diff.js";
import { searchBar, selection, unchanged } from "./panel.js";

/** @typedef {Parameters<typeof sign>[0]} Outcome */

/** @type {Outcome} */
const DEFERRED = { tone: "later", sign: "»", words: "deferred" };

/**
 * @param {() => void} _
 * @param {Session} session
 * @returns {import("./panel.js").Panel}
 */
export function planPanel(_, session) {
  const bar = searchBar(false);
  const list = h("div", "stacked");
  let drawn = "";
  return {
    element: h("div", "stacked", bar.element, list),
    request: () => ({ name: "plan", selection: selection(), window: pageWindow() }),
    /** @param {ViewResponse<RowRange<PlanEntry> & Counted>} response */
    show(response) {
      const { summary, panel } = response;
      bar.show(response);
      const { phase, round } = summary.run.status;
      const isPlanning = ["QUEUED", "PLANNING"].includes(phase) && round === summary.round.number;
      const { search, filter, component } = selection();
      const isNarrowed = search || component || filter !== "all";
      const isComplete = summary.run.status.planned || round !== summary.round.number;
      const nothing = isNarrowed ? "Nothing matches." : isComplete ? "No changes." : "Nothing was planned.";
      const isPast = summary.isOver && !summary.run.planOnly;
      // A plan stays the same all through its apply, and diffs are costly to draw.
      const content = JSON.stringify([panel, summary.basis, isPlanning, isPast, nothing, location.hash]);
      if (content === drawn) return;
      drawn = content;
      draw(
        list,
        isPlanning && h("p", "quiet", "The plan is still being made."),
        panel.total === 0 && !isPlanning && h("p", "card empty", nothing),
        panel.rows.map((entry) => entryCard(entry, isPast)),
        pager(panel),
        !isNarrowed && unchanged(summary, session),
      );
    },
  };
}

/**
 * @param {PlanEntry} entry
 * @param {boolean} isPast
 */
function entryCard(entry, isPast) {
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
      const built = card(outcomeOf(entry), headline(entry, isPast), link, changeBody(entry));
      built.firstElementChild?.append(h("span", "name", tags(entry)));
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
