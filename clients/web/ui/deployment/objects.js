// The objects in a version of the state, with their values.

/** @import { RowRange, StoredObject } from "../types.js" */
import { chip, pageWindow, pager, searchBox } from "../controls.js";
import { diff } from "../diff.js";
import { draw, h } from "../dom.js";
import { numericOption, option } from "../route.js";
import { remembered } from "../tasks.js";
import { counted } from "../words.js";

/** In a list as short as this, each object starts open. */
const FEW = 5;

/**
 * @param {import("./page.js").Reader} reader
 * @returns {import("./page.js").View}
 */
export function objectsView(reader) {
  const search = searchBox("Search addresses and values");
  const about = h("div", "chips headline");
  const list = h("div", "stacked", h("p", "empty", "Reading the state…"));
  const latest = remembered();
  return {
    element: h("div", "stacked", h("div", "toolbar", search.element, about), list),
    async update({ stateVersion, lastApply }) {
      search.show();
      if (stateVersion === 0) return draw(list, h("p", "card empty", "There is no state yet."));
      const request = { version: numericOption("version") ?? 0, search: option("search"), window: pageWindow() };
      /** @type {RowRange<StoredObject> & { version: number }} */
      const found = await latest([request, stateVersion, lastApply?.ended], () =>
        reader("deployment/objects", request),
      );
      draw(
        about,
        h("span", "quiet", `${counted(found.total, "object")} in version ${found.version}`),
        found.version !== stateVersion && chip({ version: null }, false, "Show the current version"),
      );
      draw(
        list,
        found.total === 0 && h("p", "card empty", request.search ? "Nothing matches." : "The state holds no objects."),
        found.rows.map((object) => objectCard(object, found.total <= FEW)),
        pager(found),
      );
    },
  };
}

/**
 * @param {StoredObject} object
 * @param {boolean} open
 */
function objectCard({ label, provider, isTainted, lines }, open) {
  return h(
    "details",
    { class: "card change", open, "data-key": `${label} ${open}` },
    h("summary", {}, h("b", "address", label), isTainted && h("span", "tag warn", "tainted")),
    h("div", "change-body", h("p", "quiet", provider), diff(lines)),
  );
}
