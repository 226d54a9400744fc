// Where the reader is on a page. It is kept with each step of the history, so that Back returns there.

/** @typedef {{ top: number, link?: string | null }} Position */

export function trackPosition() {
  history.scrollRestoration = "manual";
  const keep = (/** @type {Event} */ { target }) => {
    const link = target instanceof Element ? target.closest("main a[href]")?.getAttribute("href") : null;
    history.replaceState({ top: scrollY, link: link ?? history.state?.link }, "");
  };
  addEventListener("click", keep, { capture: true });
  addEventListener("scrollend", keep);
}

/** Nothing for a step that is new. */
export function keptPosition() {
  return /** @type {Position | null} */ (history.state);
}

/** @param {Position} position */
export function returnTo({ top, link }) {
  const followed = link && document.querySelector(`main a[href="${CSS.escape(link)}"]`);
  if (followed instanceof HTMLElement) followed.focus({ preventScroll: true });
  scrollTo(0, top);
}

/** Moves the focus to the part of the page that tabs and pagers change, unless the reader is typing. */
export function enterView() {
  const view = document.querySelector(".panel");
  if (!(view instanceof HTMLElement) || document.activeElement?.matches("input[type=search]")) return;
  view.focus({ preventScroll: true });
  const { top } = view.getBoundingClientRect();
  if (top < 0 || top > innerHeight * 0.75) scrollBy(0, top - 60);
}
