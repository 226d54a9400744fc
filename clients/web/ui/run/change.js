// What the plan says about one object, as the plan and the object's own pane both tell it.

/** @import { Planned } from "../types.js" */
import { h } from "../dom.js";
import { outcomeOf } from "../marks.js";
import { diff } from "../diff.js";

/**
 * @param {Planned} object
 * @param {boolean} [isPast] its apply has begun, or never will
 */
export function headline(object, isPast = false) {
  if (object.deferred) return "is deferred";
  if (object.isUndecided) return "exists, and a later round may destroy it";
  return object.change ? `${isPast ? "was to" : "will"} be ${outcomeOf(object).words}` : "has no planned change";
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
    object.isUndecided && because("its count or for_each is not known yet"),
    object.sharedWith && h("p", {}, "It is not deleted, since ", code(object.sharedWith), " holds the same object."),
    change?.movedFrom && h("p", {}, "Moved from ", code(change.movedFrom)),
    change?.importId && h("p", {}, "Imported from ", code(change.importId)),
    change && (object.action !== "keep" || object.isImported) && diff(change.lines),
    drift?.isGone && h("p", "warn", "It was deleted outside Stackwire since the last run."),
    drift && !drift.isGone && [h("p", "warn", "Changed outside Stackwire since the last run:"), diff(drift.lines)],
  ];
}
