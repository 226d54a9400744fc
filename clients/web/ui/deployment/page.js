// The page of one deployment.

/** @import { Allowed, Place, Standing } from "../types.js" */
import { read } from "../api.js";
import { draw, h } from "../dom.js";
import { problem } from "../marks.js";
import { linkTo, option } from "../route.js";
import { runTable } from "../runs.js";
import { health } from "../standing.js";
import { tabbed } from "../tabbed.js";
import { coalesced, polled } from "../tasks.js";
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

  /** A change of view does not wait for it, since the server reads it for the whole stack. @type {Standing | null} */
  let standing = null;
  const updateView = coalesced(async () => void (standing && (await views.update(standing))));
  const updateAll = polled(async () => {
    try {
      /** @type {[Standing, Allowed]} */
      const [latest, allowed] = await Promise.all([reader("deployment"), reader("allowed")]);
      standing = latest;
      const title = h("div", "headline", name(), h("span", "phase", health(latest)));
      draw(heading, h("div", "spread title", title, h("div", "actions", startButtons(latest, allowed))));
      await updateView();
    } catch (error) {
      draw(heading, name(), problem(error));
    }
  }, signal);
  const refresh = () => (standing ? updateView() : updateAll());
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
