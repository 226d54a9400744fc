// A dialog that asks before something is done, and stays until the server has answered.

/** @import { Children } from "./dom.js" */
import { ApiError } from "./api.js";
import { draw, h } from "./dom.js";
import { problem, status } from "./marks.js";

const LOST =
  "The connection to the server was lost, so it is not known whether this was done. " +
  "The page will show that once it is connected again.";

/**
 * @typedef {object} Answer
 * @property {string} label
 * @property {"primary" | "danger" | ""} look
 * @property {() => Promise<unknown>} act
 */

/**
 * Gives the dialog, which closes when an answer has succeeded, or the reader leaves the page.
 * @param {string} question
 * @param {Children} body
 * @param {Answer[]} answers
 */
export function ask(question, body, answers) {
  const outcome = h("div", { role: "status" });
  const dialog = h("dialog", { class: "card", "aria-labelledby": "question" });

  /** Buttons that were `disabled` would lose the focus. @param {boolean} isBusy */
  function setBusy(isBusy) {
    for (const button of buttons) button.ariaDisabled = String(isBusy);
    draw(outcome, isBusy && status("running", "Sending…"));
  }

  /** @param {Answer} answer */
  function button({ label, look, act }) {
    const onclick = async () => {
      const fields = [...dialog.querySelectorAll("input")];
      if (element.ariaDisabled === "true" || !fields.every((field) => field.reportValidity())) return;
      setBusy(true);
      try {
        await act();
        dialog.close();
      } catch (error) {
        setBusy(false);
        draw(outcome, problem(error instanceof ApiError ? error : LOST));
      }
    };
    const element = h("button", { class: look, onclick }, label);
    return element;
  }

  const buttons = answers.map(button);
  const back = h("button", { onclick: () => dialog.close() }, answers.length > 0 ? "Go back" : "Close");
  const content = h(
    "div",
    { class: "stacked question", tabindex: 0, autofocus: true, role: "group", "aria-labelledby": "question" },
    body,
  );
  dialog.append(h("h2", { id: "question" }, question), content, outcome, h("div", "actions", back, buttons));
  dialog.onkeydown = (event) => keepFocusIn(dialog, event);
  const closed = new AbortController();
  addEventListener("hashchange", () => dialog.close(), { signal: closed.signal });
  dialog.addEventListener("close", () => {
    closed.abort();
    dialog.remove();
    // The button that opened it may have gone meanwhile.
    if (document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Makes Tab go round within `element`.
 * @param {HTMLElement} element
 * @param {KeyboardEvent} event
 */
export function keepFocusIn(element, event) {
  if (event.key !== "Tab") return;
  const stops = [...element.querySelectorAll('a[href], button, input, select, textarea, summary, [tabindex="0"]')];
  const index = stops.findIndex((stop) => stop === document.activeElement);
  if (index !== -1 && index !== (event.shiftKey ? 0 : stops.length - 1)) return;
  const next = stops.at(event.shiftKey ? -1 : 0);
  if (next instanceof HTMLElement) next.focus();
  event.preventDefault();
}
