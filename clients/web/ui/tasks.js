// Work that repeats: one at a time, and only while somebody is looking.

const SHORTEST_POLL = 2000;
const LONGEST_POLL = 30_000;

/**
 * Wraps `work` so that it never overlaps itself. Calls made meanwhile become one more run.
 * @param {() => Promise<void>} work
 */
export function coalesced(work) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}

/**
 * Repeats `work` until `signal` ends it, and gives a function that has it done at once. Slow work is repeated seldom.
 * @param {() => Promise<void>} work
 * @param {AbortSignal} signal
 */
export function polled(work, signal) {
  let timer = 0;
  const refresh = coalesced(async () => {
    clearTimeout(timer);
    if (signal.aborted) return;
    const began = performance.now();
    await work();
    const pause = Math.max(SHORTEST_POLL, Math.min(LONGEST_POLL, (performance.now() - began) * 4));
    timer = setTimeout(() => inView().then(refresh), pause);
  });
  return refresh;
}

/** Gives a function that keeps the answer of `work` for as long as `key` is the same. */
export function remembered() {
  /** @type {{ key: string, answer: any } | null} */
  let kept = null;
  return async (/** @type {unknown} */ key, /** @type {() => Promise<unknown>} */ work) => {
    if (kept?.key !== JSON.stringify(key)) kept = { key: JSON.stringify(key), answer: await work() };
    return kept.answer;
  };
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Resolves once this tab is in view. */
export async function inView() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
