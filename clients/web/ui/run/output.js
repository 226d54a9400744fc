// The end of what a resource's provisioners have printed.
//
// Invariant: while the reader has scrolled up, its lines stay as they are.

/** @import { Detail } from "../types.js" */
import { h } from "../dom.js";
import { counted, withoutColours } from "../words.js";

/**
 * @param {HTMLElement} pane holds the output
 * @param {() => void} refresh
 */
export function outputSection(pane, refresh) {
  /** @type {Detail | null} */
  let shown = null;
  let isFollowing = true;
  const lines = () => /** @type {HTMLElement | null} */ (pane.querySelector(".output"));
  const toEnd = () => lines()?.scrollTo(0, lines()?.scrollHeight ?? 0);
  const lengthOf = (/** @type {Detail} */ it) => it.earlierOutput + it.output.length;

  function catchUp() {
    toEnd();
    lines()?.focus();
    refresh();
  }

  return {
    /** @param {Detail} detail */
    content(detail) {
      const element = lines();
      const isAtEnd = !element || element.scrollTop + element.clientHeight >= element.scrollHeight - 2;
      isFollowing = isAtEnd || shown?.label !== detail.label || lengthOf(detail) < lengthOf(shown);
      if (isFollowing || !shown) shown = detail;
      const { earlierOutput, output } = shown;
      const newer = lengthOf(detail) - lengthOf(shown);
      const whole = h("code", {}, "stackwire watch");
      return [
        earlierOutput > 0 &&
          h("p", "quiet", `${counted(earlierOutput, "earlier line")} not shown. `, whole, " has all."),
        h(
          "pre",
          { class: "code output", tabindex: 0, role: "group", "aria-label": "Output" },
          withoutColours(output.join("\n")),
        ),
        newer > 0 && h("button", { onclick: catchUp }, `Show ${counted(newer, "newer line")}`),
      ];
    },
    /** Called once the content is drawn. */
    settle: () => isFollowing && toEnd(),
  };
}
