// Asks for a token, or gets one through the server's OpenID provider.

import { keepToken } from "./api.js";
import { draw, h } from "./dom.js";
import { problem } from "./marks.js";
import { here, option } from "./route.js";

/** What this tab keeps while the browser is at the provider. No other tab or site can finish that sign-in. */
const UNDER_WAY = "stackwire.sign-in";

/** @param {Uint8Array} bytes */
function base64url(bytes) {
  return btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
}

/** @param {boolean} remember */
async function goToProvider(remember) {
  const [state, verifier] = [0, 1].map(() => base64url(crypto.getRandomValues(new Uint8Array(32))));
  const challenge = base64url(
    new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier))),
  );
  const place = here().path === "signed-in" ? "" : location.hash;
  sessionStorage.setItem(UNDER_WAY, JSON.stringify({ state, verifier, remember, place }));
  location.assign(`auth/start?${new URLSearchParams({ state, challenge })}`);
}

/** Trades the provider's code for a token, and goes back to where the reader was. */
async function comeBack() {
  const { state, verifier, remember, place } = JSON.parse(sessionStorage.getItem(UNDER_WAY) ?? "{}");
  const [code, given, refusal] = [option("code"), option("state"), option("error_description") || option("error")];
  sessionStorage.removeItem(UNDER_WAY);
  history.replaceState(null, "", place || "#/");
  if (state !== given) throw new Error("That sign-in was not started in this tab. Please sign in again.");
  if (!code) throw new Error(`The provider has refused the sign-in: ${refusal}`);
  const response = await fetch("auth/token", { method: "POST", body: JSON.stringify({ code, verifier }) });
  if (!response.ok) throw new Error(await response.text());
  keepToken((await response.json()).token, remember);
}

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
  const trouble = h("div", {}, wasRefused && problem("The server does not know this token, or it has expired."));
  const complain = (/** @type {unknown} */ error) => draw(trouble, problem(error));
  const provider = h("div", {});
  const offerProvider = async () => {
    const response = await fetch("auth/methods");
    if (!response.ok || !(await response.json()).people) return;
    const onclick = () => goToProvider(remember.checked).catch(complain);
    draw(provider, h("button", { type: "button", class: "primary", onclick }, "Use single sign-on"));
  };
  offerProvider().catch(complain);
  if (here().path === "signed-in") comeBack().then(proceed, complain);

  const code = (/** @type {string} */ text) => h("code", {}, text);
  return h(
    "form",
    { class: "card sign-in", onsubmit },
    h("h1", {}, "Sign in"),
    trouble,
    provider,
    h("label", "field", "Token", token),
    h("label", {}, remember, " Remember it in this browser"),
    h("button", "primary", "Sign in"),
    h(
      "p",
      "quiet",
      ["An admin makes tokens with ", code("stackwire tokens create"), ". "],
      ["A server's own are in ", code(".stackwire/operator.token"), " and ", code(".stackwire/viewer.token")],
      [". With ", code("--ui"), " or ", code("replay --serve"), ", open the link that the command printed."],
    ),
  );
}
