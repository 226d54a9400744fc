// Every object of a round, under its component instance.

/** @import { ViewResponse, Counted, Identity, Instance, ObjectRow, Session, Windowed } from "../types.js" */
import { draw, h } from "../dom.js";
import { outcomeOf, fraction, statusStyle, meter, objectStatus, sign, instanceStatus, tags, totals } from "../marks.js";
import { linkWith, option } from "../route.js";
import { duration, formatCount, waitReasonText, withoutColours } from "../words.js";
import { referenceLink, searchBar, selection, unchanged } from "./panel.js";
import { windowedList } from "./window.js";

/**
 * @param {() => void} refresh
 * @param {Session} session
 * @returns {import("./panel.js").Panel}
 */
export function resourcesPanel(refresh, session) {
  const bar = searchBar(true);
  const rest = h("div");
  let isOver = false;
  const list = windowedList({
    label: "Resources",
    describe: (/** @type {Instance | ObjectRow} */ row) =>
      row.kind === "component"
        ? { kind: "heading", cells: instanceCells(row, isOver) }
        : { kind: rowKind(row), cells: objectCells(row, false) },
    linkOf: (row) => linkWith(row.kind === "component" ? { component: row.address } : { resource: row.label }),
    refresh,
  });
  return {
    element: h("div", "stacked", bar.element, h("div", "card flush", list.element), rest),
    request: () => ({ name: "resources", selection: selection(), window: list.window(selection()) }),
    /** @param {ViewResponse<Windowed<Instance | ObjectRow> & Counted>} response */
    show(response) {
      const { summary, panel } = response;
      ({ isOver } = summary);
      bar.show(response);
      draw(rest, unchanged(summary, session));
      list.show(panel, summary.counts.all > 0 ? "Nothing matches." : "Nothing changes in this round.");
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
  const note = withoutColours(statusDetail(object));
  return [
    sign(outcomeOf(object)),
    h("span", "name", addressOf(object, inFull), tags(object)),
    h("span", { class: "note clip quiet", title: note }, object.blockedBy ? blockage(object.blockedBy) : note),
    objectStatus(object),
    h("span", "time", operation && state !== "planned" && state !== "unchanged" && duration(operation.elapsed)),
  ];
}

/**
 * Why an object stands as it does.
 * @param {ObjectRow} object
 */
function statusDetail({ state, hold, lastLine, deferred, reason, operation, outcome, leftovers, error, isLost }) {
  if (hold) return waitReasonText(hold) + (hold.kind === "provisioner" && lastLine ? `: ${lastLine}` : "");
  if (state === "running" && lastLine) return lastLine;
  if (error || state === "skipped" || leftovers.length > 0) {
    return [error ?? outcome, ...leftovers.slice(Number(isLost))].join("; ");
  }
  if (operation?.failed || (operation && state === "unknown")) return `while ${operation.word}`;
  return deferred || reason ? `because ${deferred ?? reason}` : "";
}

/** @param {import("../types.js").Reference} blocker */
function blockage(blocker) {
  return ["blocked by ", referenceLink(blocker)];
}

/**
 * @param {Instance} instance
 * @param {boolean} isOver
 */
function instanceCells(instance, isOver) {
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
        : instance.blockedBy
          ? h("span", "clip quiet", blockage(instance.blockedBy))
          : [rollUp, instance.unchanged > 0 && h("span", "quiet", `${formatCount(instance.unchanged)} unchanged`)],
    ),
    instanceStatus(instance.status, isOver),
    h("span", "time", instance.elapsed !== null && duration(instance.elapsed)),
  ];
}
