// All that is known about the one object that the URL names.

/** @import { ViewResponse, Detail, Operation } from "../types.js" */
import { draw, h } from "../dom.js";
import { outcomeOf, icon, objectStatus, sign, tags } from "../marks.js";
import { enterView } from "../position.js";
import { keepFocusIn } from "../question.js";
import { linkWith, option } from "../route.js";
import { capitalized, duration, waitReasonText } from "../words.js";
import { changeBody, headline } from "./change.js";
import { diagnostic } from "./diagnostics.js";
import { outputSection } from "./output.js";
import { referenceLink } from "./panel.js";

/**
 * @param {() => void} refresh
 * @param {AbortSignal} signal
 */
export function detailPane(refresh, signal) {
  const element = h("aside", { class: "card detail stacked", "aria-label": "Resource", tabindex: -1, hidden: true });
  const output = outputSection(element, refresh);
  let shown = "";
  /** @type {Element | null} */
  let opener = null;

  /** @param {string} label */
  function moveFocus(label) {
    if (label && !element.contains(document.activeElement)) opener = document.activeElement;
    if (label) bringIntoView(element);
    else if (opener instanceof HTMLElement && opener.isConnected) opener.focus({ preventScroll: true });
    else enterView();
  }

  // Beside a list, a click can take the focus out of it. On a narrow screen it covers all else.
  const holdsFocus = () => element.contains(document.activeElement) || getComputedStyle(element).position === "fixed";
  const onkeydown = (/** @type {KeyboardEvent} */ event) =>
    !element.hidden && !document.querySelector("dialog") && holdsFocus() && keepFocusIn(element, event);
  addEventListener("keydown", onkeydown, { signal });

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
      element.hidden = !label;
      draw(
        element,
        h("div", "spread", h("h2", "address", detail?.address ?? label), close),
        detail ? sections(detail, output.content(detail)) : h("p", "empty", "This resource is not in this round."),
      );
      output.settle();
      if (label !== shown) moveFocus((shown = label));
    },
  };
}

/**
 * A pane that begins in the lower half of the screen would show little.
 * @param {HTMLElement} pane
 */
function bringIntoView(pane) {
  const { top } = pane.getBoundingClientRect();
  pane.focus({ preventScroll: true });
  if (top > innerHeight / 2) scrollBy(0, top - 60);
}

/**
 * @param {Detail} detail
 * @param {import("../dom.js").Children} output
 */
function sections(detail, output) {
  const { hold, provider, operations, blockedBy } = detail;
  const outcome = outcomeOf(detail);
  /** @type {(heading: string, ...content: import("../dom.js").Children) => HTMLElement} */
  const section = (heading, ...content) =>
    h("section", { class: "change-body", "data-key": heading }, h("h3", {}, heading), content);
  return [
    h("p", "headline", objectStatus(detail), tags(detail), h("span", "quiet", provider)),
    detail.outcome && h("p", "prose", `${capitalized([detail.outcome, ...detail.leftovers].join("; "))}.`),
    blockedBy && h("p", {}, "Blocked by ", referenceLink(blockedBy)),
    detail.diagnostics.map((each) => diagnostic({ ...each, about: null })),
    hold && h("div", "notice warn", icon("pause"), h("p", "prose", capitalized(waitReasonText(hold)))),
    section(
      "Plan",
      h(
        "p",
        outcome.tone,
        outcome.sign && [sign(outcome), " "],
        `It ${headline(detail, detail.state !== "planned" && detail.state !== "pending")}.`,
      ),
      changeBody(detail),
    ),
    detail.output.length > 0 && section("Output", output),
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
