// Signs in, and shows the page that the URL names.

/** @import { Session } from "./types.js" */
import { adminPage, administers } from "./admin/page.js";
import * as api from "./api.js";
import { deploymentPage } from "./deployment/page.js";
import { draw, h } from "./dom.js";
import { homePage } from "./home.js";
import { problem, status } from "./marks.js";
import { enterView, keptPosition, returnTo, trackPosition } from "./position.js";
import { here, linkTo, linkWith, option } from "./route.js";
import { runPage } from "./run/page.js";
import { signInPage } from "./sign-in.js";

/**
 * @typedef {object} Page
 * @property {HTMLElement} element
 * @property {() => Promise<void>} refresh called at first, and whenever the URL's options change
 */

/** The options that change what a page shows as a whole. */
const VIEW_OPTIONS = ["tab", "page", "version", "stack"];
const THEME = "stackwire.theme";
const THEMES = ["auto", "light", "dark"];
const [connection, account, main] = ["connection", "account", "page"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

/** @type {Session | null} */
let session = null;
/** @type {(Page & { path: string, view: string }) | null} */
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

/** The token is forgotten even if the server cannot be told. */
async function leaveServer() {
  await api.call("sign-out", {}).catch(() => {});
  signOut(false);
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
  const path = session.replay ? "runs/recording" : here().path;
  const view = JSON.stringify(VIEW_OPTIONS.map(option));
  const position = keptPosition();
  const isNew = shown?.path !== path;
  if (!shown || isNew) {
    shown = { path, view, ...pageAt(path, session, clear()) };
    main.append(shown.element);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  const page = shown;
  const isOtherView = page.view !== view;
  page.view = view;
  if (isOtherView) enterView();
  await page.refresh();
  if (position && page === shown && (isNew || isOtherView)) returnTo(position);
}

/**
 * @param {string} path
 * @param {Session} session
 * @param {AbortSignal} signal
 * @returns {Page}
 */
function pageAt(path, session, signal) {
  const [kind, ...names] = path.split("/").map((part) => new URLSearchParams(`part=${part}`).get("part") ?? "");
  if (path === "") return homePage(signal);
  if (path === "admin") return adminPage(session, signal);
  if (/^runs\/[\w-]+$/.test(path)) return runPage(names[0], session, signal);
  if (kind === "stacks" && names.length === 2) return deploymentPage({ stack: names[0], deployment: names[1] }, signal);
  document.title = "Stackwire";
  return { element: problem("There is no such page."), refresh: async () => {} };
}

/** @param {KeyboardEvent} event */
function goToSearch(event) {
  const search = document.querySelector("input[type=search]");
  const isTyping = event.target instanceof Element && event.target.matches("input:not([type=range]), dialog *");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping || !(search instanceof HTMLElement)) return;
  search.focus();
  event.preventDefault();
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
    session && administers(session) && h("a", { class: "button plain", href: linkTo("admin") }, "Admin"),
    session && h("span", { class: "tag quiet clip", title: session.grants.join("\n") }, session.name),
    h("button", { class: "plain", "data-key": "theme", onclick: nextTheme }, `Theme: ${theme}`),
    session && !session.replay && h("button", { class: "plain", onclick: leaveServer }, "Sign out"),
  );
}

api.on.signedOut = () => signOut(true);
api.on.connection = (isUp) => {
  document.body.classList.toggle("offline", !isUp);
  draw(connection, !isUp && status("interrupted", "Connection lost. Reconnecting…"));
};
addEventListener("hashchange", navigate);
addEventListener("keydown", goToSearch);
trackPosition();
navigate();
