// The parts of the admin's dialogs.

import { h } from "../dom.js";
import { ask } from "../question.js";

/**
 * @param {string} label
 * @param {HTMLElement} input
 * @param {string} [hint]
 */
export function field(label, input, hint) {
  return h("label", "field", label, input, hint && h("span", "quiet hint", hint));
}

/**
 * @param {string} heading
 * @param {string} token
 */
export function showOnce(heading, token) {
  const warning = h("p", {}, "Copy it now. The server keeps only its hash, so it cannot be shown again.");
  ask(heading, [warning, h("pre", "code secret", token)], []);
}
