// What the plan says about one object, as the plan and the object's own pane both tell it.

/** @import { Planned } from "../types.js" */
import { h } from "../dom.js";
import { outcomeOf } from "../marks.js";
import { bodyDiff } from "./diff.js";

/** @param {Planned} object */
export function headline(object) {
  if (object.deferred) return "is deferred";
  return object.change ? `will be ${outcomeOf(object).words}` : "has no planned change";
}

/** @param {string | null} reason */
export function because(reason) {
  return reason && h("p", {}, `Because ${reason}.`);
}

/** @param {Planned} object */
export function changeBody(object) {
  const { change, drift, deferred } = object;
  const code = (/** @type {string} */ text) => h("code", {}, text);
  return [
    because(deferred ?? object.reason),
    deferred && h("p", "quiet", `As far as is known, it would be ${outcomeOf(object).words}.`),
    change?.movedFrom && h("p", {}, "Moved from ", code(change.movedFrom)),
    change?.importId && h("p", {}, "Imported from ", code(change.importId)),
    change && (object.action !== "keep" || object.isImported) && bodyDiff(change.diff),
    drift?.edit === "remove" && h("p", "warn", "It was deleted outside Stackwire since the last run."),
    drift &&
      drift.edit !== "remove" && [h("p", "warn", "Changed outside Stackwire since the last run:"), bodyDiff(drift)],
  ];
}
