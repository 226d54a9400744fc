// Signs in, and shows the list of stacks or one run, as the URL says.

/** @import { Session } from "./types.js" */
import * as api from "./api.js";
import { draw, h } from "./dom.js";
import { homePage } from "./home.js";
import { problem, status } from "./marks.js";
import { here, linkWith, option } from "./route.js";
import { runPage } from "./run/page.js";
import { signInPage } from "./sign-in.js";

/**
 * @typedef {object} Page
 * @property {HTMLElement} element
 * @property {() => void} refresh called at first, and whenever the URL's options change
 */

const THEME = "stackwire.theme";
const THEMES = ["auto", "light", "dark"];
const [connection, account, main] = ["connection", "account", "page"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

/** @type {Session | null} */
let session = null;
/** @type {(Page & { run: string }) | null} */
let shown = null;
/** Ends all that the page on the screen has going. */
let leave = new AbortController();

function clear() {
  leave.abort();
  leave = new AbortController();
  shown = null;
  main.replaceChildren();
  drawAccount();
  return leave.signal;
}

/** @param {boolean} wasRefused */
function signOut(wasRefused) {
  api.forgetToken();
  session = null;
  clear();
  document.title = "Sign in · Stackwire";
  main.append(signInPage(wasRefused, navigate));
  main.querySelector("input")?.focus();
}

async function navigate() {
  // Such a token ends with the command that printed the link, so other tabs may as well have it.
  if (option("token")) {
    api.keepToken(option("token"), true);
    history.replaceState(null, "", linkWith({ token: null }));
    session = null;
  }
  if (!api.token()) return signOut(false);
  if (!session) {
    const signal = clear();
    try {
      session = /** @type {Session} */ (await api.read("session", () => ({}), signal));
    } catch (error) {
      if (!signal.aborted) draw(main, problem(error));
      return;
    }
  }
  const run = session.replay ? "recording" : here().run;
  if (shown?.run !== run) {
    const signal = clear();
    shown = { run, ...(run ? runPage(run, session, signal) : homePage(signal)) };
    main.append(shown.element);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shown.refresh();
}

function drawAccount() {
  const theme = localStorage.getItem(THEME) ?? "auto";
  document.documentElement.dataset.theme = theme;
  const nextTheme = () => {
    localStorage.setItem(THEME, THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length]);
    drawAccount();
  };
  draw(
    account,
    session && h("span", "tag quiet", session.replay ? "recording" : session.operates ? "operator" : "viewer"),
    h("button", { class: "plain", "data-key": "theme", onclick: nextTheme }, `Theme: ${theme}`),
    session && !session.replay && h("button", { class: "plain", onclick: () => signOut(false) }, "Sign out"),
  );
}

api.on.signedOut = () => signOut(true);
api.on.connection = (isUp) => {
  document.body.classList.toggle("offline", !isUp);
  draw(connection, !isUp && status("interrupted", "Connection lost. Reconnecting…"));
};
addEventListener("hashchange", navigate);
navigate();
