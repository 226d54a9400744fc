// The place on the page, which lives in the URL's fragment so that every view has a link.

/** @typedef {Record<string, string | number | null | undefined>} Changes */

/** The page that is shown, such as `runs/RUN`, and all else by name. */
export function here() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? ["", "", ""];
  return { path, options: new URLSearchParams(query) };
}

/** @param {string} name */
export function option(name) {
  return here().options.get(name) ?? "";
}

/** @param {string} name */
export function numericOption(name) {
  return /^\d{1,15}$/.test(option(name)) ? Number(option(name)) : null;
}

/**
 * @param {string} path
 * @param {Changes} options
 */
export function linkTo(path, options = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(options)) if (value != null && value !== "") query.set(name, `${value}`);
  return `#/${path}${query.size > 0 ? `?${query}` : ""}`;
}

/**
 * @param {string} run
 * @param {Changes} [options]
 */
export function runLink(run, options) {
  return linkTo(`runs/${run}`, options);
}

/**
 * @param {string} stack
 * @param {string} deployment
 * @param {Changes} [options]
 */
export function deploymentLink(stack, deployment, options) {
  return linkTo(`stacks/${encodeURIComponent(stack)}/${encodeURIComponent(deployment)}`, options);
}

/**
 * A link to this place, with some options changed or, by `null`, dropped.
 * @param {Changes} changes
 */
export function linkWith(changes) {
  const { path, options } = here();
  return linkTo(path, { ...Object.fromEntries(options), ...changes });
}

/**
 * Goes there without a step in the history, as typing and dragging should.
 * @param {Changes} changes
 */
export function adjust(changes) {
  location.replace(linkWith(changes));
}
