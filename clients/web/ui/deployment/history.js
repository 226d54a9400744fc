// The kept versions of the state, and what each changed.

/** @import { RowRange, StateChange, StateVersion } from "../types.js" */
import { pageWindow, pager, table } from "../controls.js";
import { diff } from "../diff.js";
import { draw, h } from "../dom.js";
import { problem } from "../marks.js";
import { linkWith, numericOption, runLink } from "../route.js";
import { remembered } from "../tasks.js";
import { capitalized, moment } from "../words.js";

const EDITS = {
  add: ["good", "+", "added"],
  remove: ["bad", "−", "removed"],
  update: ["warn", "~", "changed"],
};

/**
 * @param {import("./page.js").Reader} reader
 * @returns {import("./page.js").View}
 */
export function historyView(reader) {
  const element = h("div", "stacked", h("p", "empty", "Reading the history…"));
  const latest = remembered();
  return {
    element,
    async update({ stateVersion, lastApply }) {
      if (stateVersion === 0) return draw(element, h("p", "card empty", "There is no state yet."));
      /** @type {StateVersion[]} */
      const versions = await reader("deployment/versions");
      const to = numericOption("version");
      if (to === null) return draw(element, h("div", "card", versionTable(versions)));
      const index = versions.findIndex(({ version }) => version === to);
      const from = earlier(versions, index);
      if (index === -1 || from === null) return draw(element, problem(`What version ${to} changed is no longer kept.`));
      const request = { from, to, window: pageWindow() };
      /** @type {RowRange<StateChange>} */
      const changes = await latest([request, lastApply?.ended], () => reader("deployment/difference", request));
      const all = h("a", { class: "button", href: linkWith({ version: null, page: null }) }, "All versions");
      draw(
        element,
        h("div", "spread", h("h2", {}, from > 0 ? `From version ${from} to ${to}` : `Version ${to}`), all),
        h("p", "quiet", madeBy(versions[index]), ". Sensitive values are not compared."),
        changes.total === 0 && h("p", "card empty", "No object or output differs."),
        changes.rows.map(changeCard),
        pager(changes),
      );
    },
  };
}

/**
 * The kept version before one, which is 0 before the very first.
 * @param {StateVersion[]} versions newest first
 * @param {number} index
 */
function earlier(versions, index) {
  return versions[index + 1]?.version ?? (versions[index]?.version === 1 ? 0 : null);
}

/** @param {StateVersion} version */
function madeBy({ run, summary }) {
  return h("span", {}, capitalized(summary), run && [" ", h("a", { class: "inline", href: runLink(run) }, run)]);
}

/** @param {StateVersion[]} versions */
function versionTable(versions) {
  const links = (/** @type {StateVersion} */ it) =>
    h(
      "span",
      "headline",
      earlier(versions, versions.indexOf(it)) !== null &&
        h("a", { href: linkWith({ version: it.version }) }, "Changes"),
      h("a", { href: linkWith({ tab: "objects", version: it.version }) }, "Objects"),
    );
  return table(versions, ({ version }) => version, [
    ["Version", ({ version }) => h("b", {}, `Version ${version}`)],
    ["Time", ({ time }) => time && moment(time)],
    ["Made by", madeBy],
    ["Author", ({ author }) => author],
    ["Show", links],
  ]);
}

/** @param {StateChange} change */
function changeCard({ label, edit, wasTainted, isTainted, lines }) {
  const [tone, sign, words] = EDITS[edit];
  return h(
    "details",
    { class: `card change edged ${tone}`, open: true, "data-key": label },
    h(
      "summary",
      {},
      h("span", { class: `sign ${tone}`, "aria-hidden": "true" }, sign),
      h("b", "address", label),
      h("span", tone, words),
      isTainted && h("span", "tag warn", "tainted"),
      wasTainted && !isTainted && edit === "update" && h("span", "tag good", "no longer tainted"),
    ),
    h("div", "change-body", diff(lines)),
  );
}
