// How counts, times and plans are put into words.

/** @import { WaitReason, Run } from "./types.js" */

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  const pair = (/** @type {number} */ number) => String(Math.floor(number) % 60).padStart(2, "0");
  if (seconds < 1) return `${Math.max(0, Math.floor(milliseconds))}ms`;
  if (seconds < 10) return `${(Math.floor(milliseconds / 100) / 10).toFixed(1)}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${pair(seconds)}s`;
  return `${Math.floor(seconds / 3600)}h ${pair(seconds / 60)}m`;
}

/** @param {number} time since the epoch */
export function moment(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** @param {Run} run */
export function purpose({ mode, planOnly }) {
  if (mode === "REFRESH_ONLY" && planOnly) return "Drift check";
  if (mode === "NORMAL") return planOnly ? "Plan" : "Apply";
  const goal = mode === "DESTROY" ? "destroy" : "refresh";
  return planOnly ? `Plan to ${goal}` : capitalized(goal);
}

/**
 * Drops the codes that colour a terminal's text. Any other control character is still spelled out.
 * @param {string} text
 */
export function withoutColours(text) {
  return text.replace(/\p{Cc}\[[\d;:]*[mK]/gu, (code) => (code.startsWith("\x1b") ? "" : code));
}

/** @param {WaitReason} hold */
export function waitReasonText(hold) {
  if (hold.kind === "limit") return `waits for its turn under the limit on "${hold.pattern}"`;
  if (hold.kind === "provisioner") return `running ${hold.name}`;
  if (hold.kind === "settle") return `not found, looking for it for up to ${duration(hold.settle)}`;
  return `attempt ${hold.attempt} of ${hold.attempts} failed, retrying after ${duration(hold.delay)}: ${hold.error}`;
}
