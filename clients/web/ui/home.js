// Stacks with their deployments, and the runs of all or some of them.

/** @import { Catalog, Run, Stack } from "./types.js" */
/** @import { Children } from "./dom.js" */
import { read } from "./api.js";
import { draw, h } from "./dom.js";
import { problem, status, totals } from "./marks.js";
import { linkTo, linkWith, option } from "./route.js";
import { coalesced } from "./tasks.js";
import { duration, moment, purpose } from "./words.js";

const POLL_INTERVAL = 2000;

/**
 * @param {AbortSignal} signal
 * @returns {import("./main.js").Page}
 */
export function homePage(signal) {
  const element = h("div", "stacked");
  const listing = () => ({ stack: option("stack"), deployment: option("deployment"), page: option("page") });
  const refresh = coalesced(async () => {
    try {
      draw(element, home(await read("catalog", listing, signal)));
    } catch (error) {
      draw(element, problem(error));
    }
  });
  const poll = setInterval(() => document.hidden || refresh(), POLL_INTERVAL);
  signal.addEventListener("abort", () => clearInterval(poll));
  document.title = "Stackwire";
  return { element, refresh };
}

/** @param {Catalog} catalog */
function home({ stacks, runs, nextPage }) {
  const scope = [option("stack"), option("deployment")].filter(Boolean).join(" / ");
  const pages = [
    option("page") && h("a", { class: "button", href: linkWith({ page: null }) }, "Newest"),
    nextPage && h("a", { class: "button", href: linkWith({ page: nextPage }) }, "Older"),
  ];
  const noRuns = h(
    "p",
    "empty",
    "No runs yet. Start one with ",
    h("code", {}, `stackwire --server ${location.origin} apply`),
  );
  return [
    h("div", "spread", h("h1", {}, "Stacks"), scope && h("a", { href: linkTo("") }, "Show all")),
    stacks.map(stackCard),
    h("h2", {}, scope ? `Runs of ${scope}` : "Runs"),
    h("section", "card", runs.length > 0 ? runTable(runs) : noRuns),
    h("nav", { class: "actions", "aria-label": "Pages" }, pages),
  ];
}

/** @param {Stack} stack */
function stackCard({ name: stack, deployments }) {
  const tile = (/** @type {Stack["deployments"][0]} */ { name, stateVersion, latestRun: run }) => {
    const history = h("a", { href: linkTo("", { stack, deployment: name }), "aria-label": `Runs of ${name}` }, "Runs");
    return h(
      "li",
      { class: "deployment", "data-key": name },
      h(
        "div",
        "spread",
        h("h3", {}, run ? h("a", { href: linkTo(run.id) }, name) : name),
        run && status(run.status.phase),
      ),
      h("div", {}, run ? changes(run) : h("span", "quiet", "No run is kept")),
      h("div", "spread quiet", stateVersion > 0 ? `State version ${stateVersion}` : "No state yet", history),
    );
  };
  const heading = h("h2", {}, h("a", { href: linkTo("", { stack }) }, stack));
  return h("section", { class: "card", "data-key": stack }, heading, h("ul", "deployments", deployments.map(tile)));
}

/** @param {Run[]} runs */
function runTable(runs) {
  /** @type {[string, string, (run: Run) => Children[0]][]} */
  const columns = [
    [
      "Run",
      "",
      (run) => h("a", { href: linkTo(run.id), title: run.id }, `${purpose(run)} ${run.stack} / ${run.deployment}`),
    ],
    ["Status", "", (run) => status(run.status.phase)],
    ["Changes", "", changes],
    ["Started", "wide-only", (run) => run.created && moment(run.created)],
    ["By", "wide-only", (run) => run.startedBy],
    ["Took", "wide-only", (run) => run.created && run.ended && duration(run.ended - run.created)],
  ];
  const row = (/** @type {Run} */ run) =>
    h(
      "tr",
      { "data-key": run.id },
      columns.map(([, kind, cell]) => h("td", kind, cell(run))),
    );
  const headings = columns.map(([name, kind]) => h("th", { class: kind, scope: "col" }, name));
  return h("table", "runs", h("thead", {}, h("tr", {}, headings)), h("tbody", {}, runs.map(row)));
}

/**
 * What a run has done or, until it does something, what it plans.
 * @param {Run} run
 */
function changes({ status: { planned, applied, phase } }) {
  const done = phase !== "AWAITING_APPROVAL" && Object.values(applied ?? {}).some((count) => count > 0);
  return totals(done ? applied : planned, { done });
}
