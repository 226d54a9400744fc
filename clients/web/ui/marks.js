// The small signs that every view shares.
//
// Invariant: colour only repeats what a word or a shape says.

/** @import { Action, Identity, ObjectRow, Progress, Run, Totals } from "./types.js" */
import { h, svg } from "./dom.js";
import { capitalized, formatCount } from "./words.js";

/** @typedef {"good" | "bad" | "warn" | "busy" | "quiet" | "later"} Tone */

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5";
const ICONS = {
  check: `${RING}M5.25 8.25l2 2 3.5-4`,
  cross: `${RING}M5.75 5.75l4.5 4.5m0-4.5-4.5 4.5`,
  spin: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  pause: `${RING}M6.5 5.75v4.5m3-4.5v4.5`,
  ring: RING,
  dash: `${RING}M5.5 8h5`,
  list: `${RING}M5.5 6.5h5m-5 3h5`,
  later: "M3 4l4 4-4 4m6-8 4 4-4 4",
  alert: "M8 2l6.5 11.5h-13zM8 6.5v3m0 1.9v.1",
};

/**
 * The look of each phase of a run, status of a component and state of an object.
 * @type {Record<string, [Tone, keyof typeof ICONS, string?]>}
 */
const STATUSES = {
  queued: ["quiet", "ring"],
  pending: ["quiet", "ring"],
  planning: ["busy", "spin"],
  applying: ["busy", "spin"],
  running: ["busy", "spin"],
  planned: ["quiet", "list"],
  awaiting_approval: ["warn", "pause", "Awaiting approval"],
  held: ["warn", "pause", "Waiting"],
  succeeded: ["good", "check"],
  applied: ["good", "check"],
  done: ["good", "check"],
  failed: ["bad", "cross"],
  interrupted: ["bad", "alert"],
  unknown: ["bad", "alert", "Result unknown"],
  cancelled: ["warn", "dash"],
  skipped: ["warn", "dash"],
  deferred: ["later", "later"],
  leftOut: ["quiet", "dash", "Left out"],
  notApplied: ["warn", "ring", "Not applied"],
  tainted: ["warn", "alert"],
  deposed: ["warn", "alert"],
  drifted: ["warn", "alert"],
  unchanged: ["quiet", "dash", "No change"],
};

/** @type {Record<Action, [Tone, string, string]>} */
const ACTIONS = {
  keep: ["quiet", "", "left as it is"],
  read: ["busy", "<=", "read during apply"],
  create: ["good", "+", "created"],
  update: ["warn", "~", "updated in place"],
  destroy: ["bad", "−", "destroyed"],
  forget: ["warn", ".", "forgotten: it stays as it is, but leaves the state"],
  destroyThenCreate: ["bad", "−/+", "replaced: destroyed, then created"],
  createThenDestroy: ["bad", "+/−", "replaced: created, then the old one destroyed"],
  createAndForget: ["warn", "+/.", "created anew, and the old one forgotten"],
};

/** @type {[keyof Totals, Tone, string, string, string][]} */
const TOTALS = [
  ["add", "good", "+", "to add", "added"],
  ["change", "warn", "~", "to change", "changed"],
  ["remove", "bad", "−", "to destroy", "destroyed"],
  ["import", "busy", "←", "to import", "imported"],
  ["move", "busy", "→", "to move", "moved"],
  ["forget", "warn", ".", "to forget", "forgotten"],
  ["invoke", "busy", ">", "to invoke", "invoked"],
  ["drift", "warn", "!", "drifted", "refreshed"],
  ["defer", "later", "»", "deferred", "deferred"],
];

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  return svg(
    "svg",
    { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );
}

/** @param {string} name */
export function statusStyle(name) {
  const key = [name, name.toLowerCase()].find((key) => Object.hasOwn(STATUSES, key)) ?? "pending";
  const [tone, shape, word = capitalized(key)] = STATUSES[key];
  return { tone, shape, word };
}

/**
 * @param {string} name
 * @param {string} [word] in place of the usual one
 */
export function status(name, word) {
  const look = statusStyle(name);
  return h("span", `status ${look.tone}`, icon(look.shape), word ?? look.word);
}

/** @param {Run} run */
export function runStatus({ status: { phase, awaitsTurn, endReason } }) {
  if (awaitsTurn) return status("held", "Approved, waiting its turn");
  return status(phase, endReason === "REJECTED" ? "Rejected" : undefined);
}

/**
 * @param {string} name the status of a component instance
 * @param {boolean} isOver nothing more happens in its round
 */
export function instanceStatus(name, isOver) {
  return status(name, isOver && name === "pending" ? "Not reached" : undefined);
}

/** @param {ObjectRow} row */
export function objectStatus({ state, operation, hold, isLost }) {
  if (isLost) {
    const words = state === "unknown" ? "Destroyed, perhaps not created again" : "Destroyed, not created again";
    return h("span", "status lost", icon("alert"), words);
  }
  if (hold?.kind === "retry" && state === "held") return status(state, "Retrying");
  const showsOperation = operation && (state === "running" || (state === "done" && operation.verb !== "plan"));
  return status(state, showsOperation ? capitalized(operation.word) : undefined);
}

/**
 * What the plan does to an object. `words` completes "will be …".
 * @param {Pick<Identity, "action"> & Partial<Identity>} object
 */
export function outcomeOf({ action, isImported, isMoved, isUndecided, deferred }) {
  let [tone, sign, words] = ACTIONS[action ?? "keep"];
  if (action === "keep" && isMoved) [tone, sign, words] = ["busy", "→", "moved"];
  if (action === "keep" && isImported) [tone, sign, words] = ["busy", "←", "imported"];
  if (deferred || isUndecided) [tone, sign] = ["later", "»"];
  return { tone, sign, words, destroys: tone === "bad" };
}

/** @param {{ tone: Tone, sign: string, words: string }} outcome */
export function sign({ tone, sign, words }) {
  if (!sign) return h("span", "sign");
  const label = tone === "later" ? "deferred" : `to be ${words}`;
  return h("span", { class: `sign ${tone}`, role: "img", title: label, "aria-label": label }, sign);
}

/** @param {Identity} object */
export function tags(object) {
  const tag = (/** @type {Tone} */ tone, /** @type {string} */ text) => h("span", `tag ${tone}`, text);
  return [
    outcomeOf(object).destroys && tag("bad", object.action === "destroy" ? "destroy" : "replace"),
    object.deposedKey && tag("warn", `deposed ${object.deposedKey}`),
    object.isTainted && tag("warn", "tainted"),
    object.hasDrifted && tag("warn", "drifted"),
    object.isMoved && tag("busy", "moved"),
    object.isImported && tag("busy", "import"),
  ];
}

/**
 * @param {Totals | null} counts
 * @param {{ done?: boolean, brief?: boolean }} [style] `brief` leaves the words to a tooltip
 */
export function totals(counts, { done = false, brief = false } = {}) {
  if (!counts) return null;
  const parts = TOTALS.filter(([name]) => counts[name] > 0 && !(done && name === "defer"));
  const part = (/** @type {typeof TOTALS[0]} */ [name, tone, sign, planned, applied]) => {
    const words = done ? applied : planned;
    const amount = h("b", {}, sign, formatCount(counts[name]));
    return h("span", { class: tone, title: brief && words }, amount, h("span", brief ? "unseen" : {}, ` ${words} `));
  };
  // A change that failed may still have touched its object.
  const none = h("span", "quiet", done ? "no resource change completed" : "no resource changes");
  return h("span", "totals", parts.length > 0 ? parts.map(part) : none);
}

/**
 * @param {Progress} progress
 * @param {string} label
 */
export function meter({ steps, done }, label) {
  const range = { role: "progressbar", "aria-label": label, "aria-valuemax": steps, "aria-valuenow": done };
  return h("span", { class: "meter", ...range }, h("span", { style: `width: ${(100 * done) / Math.max(steps, 1)}%` }));
}

/** @param {Progress} progress */
export function fraction({ steps, done }) {
  return `${formatCount(done)} of ${formatCount(steps)}`;
}

/**
 * @param {string} classes a tone, and any others
 * @param {import("./dom.js").Children} content
 */
export function notice(classes, ...content) {
  const isAlarming = /^(bad|warn)/.test(classes);
  return h("div", `notice ${classes}`, icon(isAlarming ? "alert" : "list"), h("div", {}, content));
}

/** @param {unknown} error */
export function problem(error) {
  const message = error instanceof Error ? error.message : String(error);
  return h("div", { class: "notice bad", role: "alert" }, icon("alert"), h("p", {}, capitalized(message)));
}
