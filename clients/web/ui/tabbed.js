// The tabs of a page whose views each read what they show, and read it again while they are on the screen.

import { currentOf, viewSlot } from "./controls.js";
import { draw, h } from "./dom.js";
import { problem } from "./marks.js";
import { here, linkTo } from "./route.js";

/**
 * @template Subject
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {(subject: Subject) => Promise<void>} update
 */

/**
 * @template Subject
 * @param {string} label
 * @param {{ name: string, label: string, make: () => View<Subject> }[]} tabs
 */
export function tabbed(label, tabs) {
  const links = h("nav", { class: "tabs", "aria-label": label });
  const slot = viewSlot();
  const failure = h("div");
  /** @type {{ tab: typeof tabs[0], view: View<Subject> } | null} */
  let shown = null;
  return {
    elements: [links, slot],
    /** @param {Subject} subject */
    async update(subject) {
      const tab = currentOf(tabs);
      const link = (/** @type {typeof tab} */ { name, label }) =>
        h("a", { href: linkTo(here().path, { tab: name }), "aria-current": name === tab.name && "page" }, label);
      draw(links, tabs.map(link));
      if (shown?.tab !== tab) {
        shown = { tab, view: tab.make() };
        slot.ariaLabel = tab.label;
        slot.replaceChildren(failure, shown.view.element);
      }
      try {
        await shown.view.update(subject);
        draw(failure);
      } catch (error) {
        draw(failure, problem(error));
      }
    },
  };
}
