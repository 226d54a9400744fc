// Asks for a token.

import { keepToken } from "./api.js";
import { h } from "./dom.js";
import { problem } from "./marks.js";

/**
 * @param {boolean} wasRefused
 * @param {() => void} proceed
 */
export function signInPage(wasRefused, proceed) {
  const token = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    pattern: "\\s*[!-~]+\\s*",
  });
  const remember = h("input", { type: "checkbox" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    keepToken(token.value.trim(), remember.checked);
    proceed();
  };
  const code = (/** @type {string} */ text) => h("code", {}, text);
  return h(
    "form",
    { class: "card sign-in", onsubmit },
    h("h1", {}, "Sign in"),
    wasRefused && problem("The server does not know this token."),
    h("label", "field", "Token", token),
    h("label", {}, remember, " Remember it in this browser"),
    h("button", "primary", "Sign in"),
    h(
      "p",
      "quiet",
      ["A server keeps its tokens in ", code(".stackwire/operator.token"), " and ", code(".stackwire/viewer.token")],
      [". With ", code("--ui"), " or ", code("replay --serve"), ", open the link that the command printed."],
    ),
  );
}
