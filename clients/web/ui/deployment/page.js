// The page of one deployment.

/** @import { Allowed, Place, Standing } from "../types.js" */
import { read } from "../api.js";
import { draw, h } from "../dom.js";
import { problem } from "../marks.js";
import { linkTo, option } from "../route.js";
import { runTable } from "../runs.js";
import { health } from "../standing.js";
import { tabbed } from "../tabbed.js";
import { polled } from "../tasks.js";
import { historyView } from "./history.js";
import { objectsView } from "./objects.js";
import { overviewView } from "./overview.js";
import { startButtons } from "./start.js";

/** Reads from a route about this deployment. @typedef {(path: string, more?: object) => Promise<any>} Reader */
/** @typedef {import("../tabbed.js").View<Standing>} View */

/**
 * @param {Place} place
 * @param {AbortSignal} signal
 * @returns {import("../main.js").Page}
 */
export function deploymentPage(place, signal) {
  /** @type {Reader} */
  const reader = (path, more) => read(path, () => ({ ...place, ...more }), signal);
  const heading = h("div", "stacked", h("p", "empty", "Reading the deployment…"));
  const views = tabbed("Views of the deployment", [
    { name: "", label: "Overview", make: () => overviewView(reader) },
    { name: "objects", label: "Objects", make: () => objectsView(reader) },
    { name: "history", label: "State history", make: () => historyView(reader) },
    { name: "runs", label: "Runs", make: () => runsView(reader) },
  ]);
  const { stack, deployment } = place;
  const name = () => h("h1", {}, h("a", { href: linkTo("", { stack }) }, stack), h("span", "quiet", " / "), deployment);

  const refresh = polled(async () => {
    try {
      /** @type {[Standing, Allowed]} */
      const [standing, allowed] = await Promise.all([reader("deployment"), reader("allowed")]);
      const title = h("div", "headline", name(), h("span", "phase", health(standing)));
      draw(heading, h("div", "spread title", title, h("div", "actions", startButtons(standing, allowed))));
      await views.update(standing);
    } catch (error) {
      draw(heading, name(), problem(error));
    }
  }, signal);
  document.title = `${deployment} · ${stack} · Stackwire`;
  return { element: h("div", "stacked", heading, views.elements), refresh };
}

/**
 * @param {Reader} reader
 * @returns {View}
 */
function runsView(reader) {
  const element = h("div", "stacked");
  return { element, update: async () => draw(element, runTable(await reader("runs", { page: option("before") }))) };
}
