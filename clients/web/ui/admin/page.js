// The admin's views.

/** @import { Session } from "../types.js" */
import { read } from "../api.js";
import { h } from "../dom.js";
import { problem } from "../marks.js";
import { tabbed } from "../tabbed.js";
import { polled } from "../tasks.js";
import { workersView } from "./workers.js";

/**
 * @typedef {object} Context
 * @property {(path: string, body?: object) => Promise<any>} reader
 * @property {() => void} refresh
 */
/** @typedef {import("../tabbed.js").View<null>} View */

/**
 * @param {Session} session
 * @param {AbortSignal} signal
 * @returns {import("../main.js").Page}
 */
export function adminPage(session, signal) {
  const heading = h("h1", {}, "Admin");
  document.title = "Admin · Stackwire";
  if (!session.isAdmin) {
    return { element: h("div", "stacked", heading, problem("Only an admin can see this.")), refresh: async () => {} };
  }
  const refresh = polled(() => views.update(null), signal);
  /** @type {Context} */
  const context = { reader: (path, body = {}) => read(path, () => body, signal), refresh };
  const views = tabbed("Views for an admin", [
    { name: "workers", label: "Workers and pools", make: () => workersView(context) },
  ]);
  return { element: h("div", "stacked", heading, views.elements), refresh };
}
