// Every object of a round, under its component instance.

/** @import { ViewResponse, Identity, Instance, ObjectRow, RowRange } from "../types.js" */
import { h } from "../dom.js";
import { outcomeOf, fraction, statusStyle, meter, objectStatus, sign, status, tags, totals } from "../marks.js";
import { linkWith, option } from "../route.js";
import { duration, waitReasonText } from "../words.js";
import { searchBar, selection } from "./panel.js";
import { windowedList } from "./window.js";

/**
 * @param {() => void} refresh
 * @returns {import("./panel.js").Panel}
 */
export function resourcesPanel(refresh) {
  const bar = searchBar();
  const list = windowedList({
    label: "Resources",
    describe: (/** @type {Instance | ObjectRow} */ row) =>
      row.kind === "component"
        ? { kind: "heading", cells: instanceCells(row) }
        : { kind: rowKind(row), cells: objectCells(row, false) },
    linkOf: (row) => linkWith(row.kind === "component" ? { component: row.address } : { resource: row.label }),
    refresh,
  });
  return {
    element: h("div", "stacked", bar.element, h("div", "card flush", list.element)),
    request: () => ({ name: "resources", selection: selection(), window: list.window(selection()) }),
    /** @param {ViewResponse<RowRange<Instance | ObjectRow>>} response */
    show({ summary, panel }) {
      bar.show(summary);
      list.show(panel, summary.counts.all > 0 ? "Nothing matches." : "No resources in this round.");
    },
  };
}

/** @param {Identity} object */
export function rowKind(object) {
  return `${outcomeOf(object).destroys ? "doomed" : ""} ${object.label === option("resource") ? "open" : ""}`;
}

/**
 * @param {Identity} object
 * @param {boolean} inFull with its component instance
 */
export function addressOf({ address, component }, inFull) {
  const own = address.slice(component.length + 1);
  return h(
    "span",
    { class: "address clip", title: address },
    inFull && h("span", "quiet", `${component.replace(/^component\./, "")} `),
    own,
  );
}

/**
 * @param {ObjectRow} object
 * @param {boolean} inFull
 */
export function objectCells(object, inFull) {
  const { operation, state } = object;
  const note = statusDetail(object);
  return [
    sign(outcomeOf(object)),
    h("span", "name", addressOf(object, inFull), tags(object)),
    h("span", { class: "note clip quiet", title: note }, note),
    objectStatus(object),
    h("span", "time", operation && state !== "planned" && state !== "unchanged" && duration(operation.elapsed)),
  ];
}

/**
 * Why an object stands as it does.
 * @param {ObjectRow} object
 */
function statusDetail({ state, hold, lastLine, deferred, reason, operation, outcome, leftovers }) {
  if (hold) return waitReasonText(hold) + (hold.kind === "provisioner" && lastLine ? `: ${lastLine}` : "");
  if (state === "running" && lastLine) return lastLine;
  if (state === "skipped" || leftovers.length > 0) return [outcome, ...leftovers].join("; ");
  if (operation?.failed || (operation && state === "unknown")) return `while ${operation.word}`;
  return deferred || reason ? `because ${deferred ?? reason}` : "";
}

/** @param {Instance} instance */
function instanceCells(instance) {
  const isWorking = statusStyle(instance.status).shape === "spin";
  const done = instance.applied !== null && Object.values(instance.planned ?? instance.applied).some(Boolean);
  const rollUp = totals(done ? instance.applied : instance.planned, { done });
  return [
    h(
      "span",
      "name",
      h("b", "address clip", instance.address),
      instance.action === "destroy" && h("span", "tag bad", "removed"),
    ),
    h(
      "span",
      "note progress",
      isWorking
        ? [meter(instance, "Progress"), fraction(instance)]
        : instance.status === "skipped"
          ? instance.outcome
          : rollUp,
    ),
    status(instance.status),
    h("span", "time", instance.elapsed !== null && duration(instance.elapsed)),
  ];
}
