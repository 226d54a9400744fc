// The page of one run. Each drawing comes from one answer of the server, so its parts always agree.

/** @import { Allowed, ViewResponse, Session } from "../types.js" */
/** @import { Panel } from "./panel.js" */
import { follow, read } from "../api.js";
import { currentOf, viewSlot } from "../controls.js";
import { draw, h } from "../dom.js";
import { statusStyle, problem } from "../marks.js";
import { linkWith, numericOption, option } from "../route.js";
import { coalesced, remembered } from "../tasks.js";
import { formatCount } from "../words.js";
import { detailPane } from "./detail.js";
import { diagnosticsPanel } from "./diagnostics.js";
import { runHeader } from "./header.js";
import { overviewPanel } from "./overview.js";
import { listLink } from "./panel.js";
import { planPanel } from "./plan.js";
import { resourcesPanel } from "./resources.js";
import { scrubber } from "./scrubber.js";
import { timelinePanel } from "./timeline.js";

/** @type {{ name: string, label: string, make: (refresh: () => void, session: Session) => Panel }[]} */
const TABS = [
  { name: "", label: "Overview", make: overviewPanel },
  { name: "plan", label: "Plan", make: planPanel },
  { name: "resources", label: "Resources", make: resourcesPanel },
  { name: "timeline", label: "Timeline", make: timelinePanel },
  { name: "diagnostics", label: "Diagnostics", make: diagnosticsPanel },
];

/**
 * @param {string} run
 * @param {Session} session
 * @param {AbortSignal} signal
 * @returns {import("../main.js").Page}
 */
export function runPage(run, session, signal) {
  const refresh = coalesced(update);
  const header = runHeader(run, session, refresh);
  const player = scrubber(session, refresh, signal);
  const detail = detailPane(refresh, signal);
  const errorArea = h("div", {}, h("p", "empty", "Reading the run…"));
  const tabs = h("nav", { class: "tabs", "aria-label": "Views of the run" });
  const slot = viewSlot();
  const element = h(
    "div",
    "stacked",
    errorArea,
    header.element,
    player.element,
    tabs,
    h("div", "split", slot, detail.element),
  );
  const rights = remembered();
  let tab = currentTab();
  let panel = tab.make(refresh, session);

  async function update() {
    if (tab !== currentTab()) {
      tab = currentTab();
      panel = tab.make(refresh, session);
    }
    const place = location.hash;
    const request = () => ({
      ...player.moment(),
      round: numericOption("round"),
      resource: option("resource") || null,
      panel: panel.request(),
    });
    try {
      /** @type {ViewResponse} */
      const response = await read(`runs/${run}/view`, request, signal);
      const { stack, deployment, status } = response.summary.run;
      const ask = () => read("allowed", () => ({ stack, deployment }), signal);
      const allowed = response.extent.isLive ? await rights(status.phase, ask) : {};
      // An answer for another place is dropped: the change of place has asked again.
      if (place === location.hash) show(response, allowed);
    } catch (error) {
      draw(errorArea, problem(error));
    }
  }

  /**
   * @param {ViewResponse} response
   * @param {Allowed} allowed
   */
  function show(response, allowed) {
    const { run } = response.summary;
    document.title = [statusStyle(run.status.phase).word, run.deployment, run.stack, "Stackwire"]
      .filter(Boolean)
      .join(" · ");
    element.classList.toggle("still", !response.extent.isLive);
    draw(errorArea);
    header.show(response, allowed);
    player.show(response);
    draw(tabs, tabLinks(response));
    slot.ariaLabel = tab.label;
    if (slot.firstChild !== panel.element) slot.replaceChildren(panel.element);
    detail.show(response);
    panel.show(response);
  }

  follow(`runs/${run}/changes`, refresh, signal).catch((error) => draw(errorArea, problem(error)));
  addEventListener("keydown", shortcut, { signal });
  return { element, refresh };
}

function currentTab() {
  return currentOf(TABS);
}

/** @param {ViewResponse} response */
function tabLinks({ summary: { counts, errors, warnings } }) {
  /** @type {Record<string, number>} */
  const amounts = { plan: counts.changes, resources: counts.all, diagnostics: errors + warnings };
  return TABS.map(({ name, label }, index) => {
    const tone = name === "diagnostics" && errors > 0 ? "bad" : "quiet";
    const isCurrent = name === currentTab().name;
    const attributes = { href: listLink(name), "aria-current": isCurrent && "page", "aria-keyshortcuts": index + 1 };
    return h("a", attributes, label, amounts[name] > 0 && [" ", h("span", `tag ${tone}`, formatCount(amounts[name]))]);
  });
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target instanceof HTMLInputElement && event.target.type === "search") return;
  const tab = TABS[Number(event.key) - 1];
  if (tab) location.hash = listLink(tab.name);
  else if (event.key === "Escape" && option("resource")) location.hash = linkWith({ resource: null });
  else return;
  event.preventDefault();
}
