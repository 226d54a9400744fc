// The admin's views.

/** @import { Session } from "../types.js" */
import { read } from "../api.js";
import { h } from "../dom.js";
import { problem } from "../marks.js";
import { tabbed } from "../tabbed.js";
import { polled } from "../tasks.js";
import { auditView } from "./audit.js";
import { protectionView } from "./protection.js";
import { tokensView } from "./tokens.js";
import { workersView } from "./workers.js";

/**
 * @typedef {object} Context
 * @property {(path: string, body?: object) => Promise<any>} reader
 * @property {() => void} refresh
 */
/** @typedef {import("../tabbed.js").View<null>} View */

/**
 * An admin of only some deployments can read the audit log of those.
 * @param {Session} session
 */
export function administers({ isAdmin, grants }) {
  return isAdmin || grants.some((grant) => grant.startsWith("admin:"));
}

/**
 * @param {Session} session
 * @param {AbortSignal} signal
 * @returns {import("../main.js").Page}
 */
export function adminPage(session, signal) {
  const heading = h("h1", {}, "Admin");
  document.title = "Admin · Stackwire";
  if (!administers(session)) {
    return { element: h("div", "stacked", heading, problem("Only an admin can see this.")), refresh: async () => {} };
  }
  const refresh = polled(() => views.update(null), signal);
  /** @type {Context} */
  const context = { reader: (path, body = {}) => read(path, () => body, signal), refresh };
  const tabs = [
    { name: "", label: "Tokens", make: () => tokensView(context) },
    { name: "workers", label: "Workers and pools", make: () => workersView(context) },
    { name: "protection", label: "Protection", make: () => protectionView(context) },
  ];
  const audit = { name: "audit", label: "Audit log", make: () => auditView(context) };
  const views = tabbed("Views for an admin", session.isAdmin ? [...tabs, audit] : [audit]);
  return { element: h("div", "stacked", heading, views.elements), refresh };
}
