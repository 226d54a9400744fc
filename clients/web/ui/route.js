// The place on the page, which lives in the URL's fragment so that every view has a link.

/** @typedef {Record<string, string | number | null | undefined>} Changes */

/** The run that is shown, or the empty string, and all else by name. */
export function here() {
  const [, path, query] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? ["", "", ""];
  return { run: /^\/runs\/([\w-]+)$/.exec(path)?.[1] ?? "", options: new URLSearchParams(query) };
}

/** @param {string} name */
export function option(name) {
  return here().options.get(name) ?? "";
}

/**
 * @param {string} run
 * @param {Changes} options
 */
export function linkTo(run, options = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(options)) if (value != null && value !== "") query.set(name, `${value}`);
  return `#/${run && `runs/${run}`}${query.size > 0 ? `?${query}` : ""}`;
}

/**
 * A link to this place, with some options changed or, by `null`, dropped.
 * @param {Changes} changes
 */
export function linkWith(changes) {
  const { run, options } = here();
  return linkTo(run, { ...Object.fromEntries(options), ...changes });
}

/**
 * Goes there without a step in the history, as typing and dragging should.
 * @param {Changes} changes
 */
export function adjust(changes) {
  location.replace(linkWith(changes));
}
