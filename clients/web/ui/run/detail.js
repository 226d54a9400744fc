// All that is known about the one object that the URL names.

/** @import { ViewResponse, Detail, Operation } from "../types.js" */
import { draw, h } from "../dom.js";
import { outcomeOf, icon, objectStatus, sign, tags } from "../marks.js";
import { linkWith, option } from "../route.js";
import { capitalized, duration, waitReasonText } from "../words.js";
import { changeBody, headline } from "./change.js";

export function detailPane() {
  const element = h("aside", { class: "card detail stacked", "aria-label": "Resource", tabindex: -1, hidden: true });
  let shown = "";
  /** @type {Element | null} */
  let opener = null;

  /** @param {string} label */
  function moveFocus(label) {
    if (label && !element.contains(document.activeElement)) opener = document.activeElement;
    if (label) element.focus();
    else if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
  }

  return {
    element,
    /** @param {ViewResponse} response */
    show({ detail }) {
      const label = option("resource");
      const close = h(
        "a",
        { class: "button", href: linkWith({ resource: null }), "aria-keyshortcuts": "Escape" },
        "Close",
      );
      const output = element.querySelector(".output");
      const isAtEnd = !output || output.scrollTop + output.clientHeight >= output.scrollHeight - 1;
      element.hidden = !label;
      draw(
        element,
        h("div", "spread", h("h2", "address", detail?.address ?? label), close),
        detail ? sections(detail) : h("p", "empty", "This resource is not in this round."),
      );
      if (isAtEnd) element.querySelectorAll(".output").forEach((lines) => lines.scrollTo(0, lines.scrollHeight));
      if (label !== shown) moveFocus((shown = label));
    },
  };
}

/** @param {Detail} detail */
function sections(detail) {
  const { hold, provider, operations, output } = detail;
  const outcome = outcomeOf(detail);
  /** @type {(heading: string, ...content: import("../dom.js").Children) => HTMLElement} */
  const section = (heading, ...content) =>
    h("section", { class: "change-body", "data-key": heading }, h("h3", {}, heading), content);
  return [
    h("p", "headline", objectStatus(detail), tags(detail), h("span", "quiet", provider)),
    detail.outcome && h("p", "prose", `${capitalized([detail.outcome, ...detail.leftovers].join("; "))}.`),
    hold && h("div", "notice warn", icon("pause"), h("p", "prose", capitalized(waitReasonText(hold)))),
    section(
      "Plan",
      h("p", outcome.tone, outcome.sign && [sign(outcome), " "], `It ${headline(detail)}.`),
      changeBody(detail),
    ),
    output.length > 0 && section("Output", h("pre", { class: "code output", tabindex: 0 }, output.join("\n"))),
    operations.length > 0 && section("Operations", h("table", {}, h("tbody", {}, operations.map(operationRow)))),
  ];
}

/** @param {Operation} operation */
function operationRow({ word, began, elapsed, failed, isRunning }) {
  return h(
    "tr",
    {},
    h("td", failed ? "bad" : "", failed ? `Failed while ${word}` : capitalized(word)),
    h("td", "quiet", `at ${duration(began)}`),
    h("td", "time", duration(elapsed), isRunning && " so far"),
  );
}
