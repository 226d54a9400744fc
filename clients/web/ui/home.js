// Every deployment, with those that need a person first, and the latest runs.

/** @import { Deployment, DeploymentList, RunList } from "./types.js" */
import { read } from "./api.js";
import { chip, pageOf, pager, searchBox, table, viewSlot } from "./controls.js";
import { draw, h } from "./dom.js";
import { problem } from "./marks.js";
import { deploymentLink, linkTo, option, runLink } from "./route.js";
import { commitOf, runTable } from "./runs.js";
import { concerns, health } from "./standing.js";
import { polled } from "./tasks.js";
import { counted, formatCount, moment } from "./words.js";

/** The most urgent first. */
const NEEDS = ["waiting", "failed", "interrupted", "drifted"];

/** @type {[name: string, label: string, keeps: (deployment: Deployment) => boolean][]} */
const FILTERS = [
  ["", "All", () => true],
  ["waiting", "Awaiting approval", ({ needs }) => needs.includes("waiting")],
  ["failed", "Failed", ({ needs }) => needs.includes("failed")],
  ["interrupted", "Interrupted or cancelled", ({ needs }) => needs.includes("interrupted")],
  ["drifted", "Drifted", ({ needs }) => needs.includes("drifted")],
  ["running", "Under way", ({ current }) => current !== null && !current.needsAnswer],
];

/**
 * @param {AbortSignal} signal
 * @returns {import("./main.js").Page}
 */
export function homePage(signal) {
  const heading = h("div", "stacked");
  const search = searchBox("Search deployments");
  const chips = h("nav", { class: "chips", "aria-label": "Filters" });
  const toolbar = h("div", { class: "toolbar", hidden: true }, search.element, chips);
  const list = viewSlot();
  const runs = h("section", "stacked");
  list.ariaLabel = "Deployments";
  list.append(h("p", "empty", "Reading the deployments…"));
  /** Searching and paging need no call. @type {{ stack: string, all: Deployment[], isKnown: boolean } | null} */
  let held = null;

  function show() {
    if (held?.stack !== option("stack")) return;
    const { stack, all, isKnown } = held;
    const words = option("search").toLowerCase().split(/\s+/);
    const found = all.filter((it) => words.every((word) => `${it.stack}/${it.name}`.toLowerCase().includes(word)));
    const [chosen, , keeps] = FILTERS.find(([name]) => name === option("filter")) ?? FILTERS[0];
    document.title = stack ? `${stack} · Stackwire` : "Stackwire";
    draw(heading, title(stack, all));
    toolbar.hidden = all.length === 0;
    search.show();
    draw(
      chips,
      FILTERS.map(([filter, label, keeps]) => chip({ filter }, filter === chosen, label, found.filter(keeps).length)),
    );
    draw(list, all.length > 0 ? sections(found.filter(keeps)) : nothing(stack, isKnown));
  }

  const update = polled(async () => {
    const stack = option("stack");
    try {
      /** @type {[DeploymentList, RunList]} */
      const [{ stacks, deployments }, latest] = await Promise.all([
        read("deployments", () => ({ stack }), signal),
        read("runs", () => ({ stack, page: option("before") }), signal),
      ]);
      const all = deployments.sort((a, b) => urgency(a) - urgency(b));
      held = { stack, all, isKnown: stacks > 0 || latest.runs.length > 0 };
      show();
      draw(runs, latest.runs.length > 0 && [h("h2", {}, "Latest runs"), runTable(latest)]);
    } catch (error) {
      draw(heading, problem(error));
    }
  }, signal);

  let asked = "";
  async function refresh() {
    show();
    const wanted = JSON.stringify([option("stack"), option("before")]);
    if (asked === wanted) return;
    asked = wanted;
    await update();
  }
  return { element: h("div", "stacked", heading, toolbar, list, runs), refresh };
}

/** @param {Deployment} deployment */
function urgency({ needs, current }) {
  return needs.length > 0 ? NEEDS.indexOf(needs[0]) : NEEDS.length + Number(!current);
}

/**
 * @param {string} stack
 * @param {Deployment[]} all
 */
function title(stack, all) {
  const needy = all.filter(({ needs }) => needs.length > 0).length;
  const verdict = `${needy > 0 ? formatCount(needy) : "none"} ${needy > 1 ? "need" : "needs"} a person`;
  const count = all.length > 0 && h("p", "quiet", `${counted(all.length, "deployment")}; ${verdict}`);
  const name = h("div", {}, h("h1", {}, stack ? `Stack ${stack}` : "Deployments"), count);
  return h("div", "spread", name, stack && h("a", { class: "button", href: linkTo("") }, "All stacks"));
}

/**
 * @param {string} stack
 * @param {boolean} isKnown
 */
function nothing(stack, isKnown) {
  if (stack && !isKnown) return problem(`There is no stack “${stack}”, or your role does not cover it.`);
  const command = h("code", {}, `stackwire --server ${location.origin} apply`);
  return h("p", "card empty", "Nothing is deployed yet. Start with ", command);
}

/** @param {Deployment[]} all */
function sections(all) {
  const page = pageOf(all);
  const section = (/** @type {string} */ name, /** @type {boolean} */ isNeedy) => {
    const rows = page.rows.filter(({ needs }) => needs.length > 0 === isNeedy);
    const attributes = { class: "card deployments", "data-key": name };
    return rows.length > 0 && h("section", attributes, h("h2", {}, name), deploymentTable(rows));
  };
  return [
    all.length === 0 && h("p", "card empty", "Nothing matches."),
    section("Needs a person", true),
    section("Needs nobody", false),
    pager(page),
  ];
}

/** @param {Deployment[]} rows */
function deploymentTable(rows) {
  /** @param {Deployment} deployment */
  const origin = ({ lastApply: run }) => {
    const time = run?.ended ?? run?.created;
    const words = run && [time && moment(time), run.startedBy, commitOf(run)].filter(Boolean).join(" · ");
    return words && h("span", "quiet", words);
  };
  return table(rows, ({ stack, name }) => `${stack}/${name}`, [
    ["Deployment", ({ stack, name }) => h("a", { href: deploymentLink(stack, name) }, `${stack} / `, h("b", {}, name))],
    ["Last apply", (it) => h("a", { href: it.lastApply && runLink(it.lastApply.id) }, health(it))],
    ["Now", concerns],
    ["Details", origin],
  ]);
}
