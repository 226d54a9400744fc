// Calls the server, with the token, and retries when the connection is lost.

import { inView, sleep } from "./tasks.js";

const TOKEN = "stackwire.token";
const FIRST_DELAY = 250;
const LONGEST_DELAY = 3000;
/** The stream of a run sends a message every second, so one that is silent this long is dead. */
const IDLE_TIMEOUT = 15_000;
/** What a server that is stopping answers, or a proxy whose server is down. */
const UNAVAILABLE_STATUSES = [502, 503, 504];

/** What the page as a whole does about the state of the connection. */
export const on = {
  connection: /** @type {(isUp: boolean) => void} */ (() => {}),
  signedOut: () => {},
};

/** The server understood a request, and said no. */
export class ApiError extends Error {}

export function token() {
  return sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
}

/**
 * @param {string} value
 * @param {boolean} beyondThisTab
 */
export function keepToken(value, beyondThisTab) {
  forgetToken();
  (beyondThisTab ? localStorage : sessionStorage).setItem(TOKEN, value);
}

export function forgetToken() {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
}

/**
 * @param {string} path
 * @param {RequestInit} request
 */
async function send(path, request) {
  const headers = { ...request.headers, authorization: `Bearer ${token() ?? ""}` };
  const response = await fetch(`ui/api/${path}`, { ...request, headers });
  if (UNAVAILABLE_STATUSES.includes(response.status)) throw new Error("the server is away");
  on.connection(true);
  if (response.ok) return response;
  if (response.status === 401) on.signedOut();
  throw new ApiError(await response.text());
}

/**
 * Makes a call once.
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 */
export async function call(path, body, signal) {
  return (await send(path, { method: "POST", body: JSON.stringify(body), signal })).json();
}

/**
 * Makes a call that changes nothing, again and again until the server answers.
 * @param {string} path
 * @param {() => object} body
 * @param {AbortSignal} signal
 */
export function read(path, body, signal) {
  return retryWhileUnavailable(() => call(path, body(), signal), signal);
}

/**
 * Calls `listener` whenever the run has moved on, and each second besides. Resolves at the end of the run.
 * @param {string} path
 * @param {() => void} listener
 * @param {AbortSignal} signal
 */
export async function follow(path, listener, signal) {
  const resume = { "last-event-id": "0" };
  const listen = async () => {
    const disconnect = new AbortController();
    let watchdog = setTimeout(() => disconnect.abort(), IDLE_TIMEOUT);
    try {
      const response = await send(path, { headers: resume, signal: AbortSignal.any([signal, disconnect.signal]) });
      for await (const { id, event } of messagesOf(response)) {
        clearTimeout(watchdog);
        watchdog = setTimeout(() => disconnect.abort(), IDLE_TIMEOUT);
        resume["last-event-id"] = id;
        listener();
        // A browser has few connections to a server, so a tab that is out of view gives up its own.
        if (event === "end" || document.hidden) return event === "end";
      }
      throw new Error("the stream ended before the run");
    } finally {
      clearTimeout(watchdog);
      disconnect.abort();
    }
  };
  while (!(await retryWhileUnavailable(listen, signal))) await inView();
}

/**
 * Reads server-sent events. `EventSource` cannot send a token.
 * @param {Response} response
 * @returns {AsyncGenerator<Record<string, string>>}
 */
async function* messagesOf({ body }) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; (piece = await reader?.read()) && !piece.done;) {
    const messages = (rest + piece.value).split("\n\n");
    rest = messages.pop() ?? "";
    for (const message of messages) yield Object.fromEntries(message.split("\n").map((line) => line.split(": ")));
  }
}

/**
 * @template T
 * @param {() => Promise<T>} attempt
 * @param {AbortSignal} signal
 */
async function retryWhileUnavailable(attempt, signal) {
  for (let delay = FIRST_DELAY; ; delay = Math.min(delay * 2, LONGEST_DELAY)) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof ApiError || signal.aborted) throw error;
    }
    on.connection(false);
    await sleep(delay);
    await inView();
  }
}
