// Moves through a run that has ended: by dragging, an event at a time, or played against the clock.

/** @import { ViewResponse, Session } from "../types.js" */
import { draw, h } from "../dom.js";
import { adjust, numericOption } from "../route.js";
import { duration, formatCount } from "../words.js";

const SPEEDS = [0.25, 1, 4, 16, 64];
const FRAME_INTERVAL = 100;

/**
 * @param {Session} session
 * @param {() => void} refresh
 * @param {AbortSignal} signal
 */
export function scrubber(session, refresh, signal) {
  /** @type {ViewResponse | null} */
  let latest = null;
  /** @type {{ time: number, timer: number } | null} */
  let playing = null;
  /** Where the handle is, until it is let go and the URL takes over. @type {number | null} */
  let dragged = null;

  const usual = session.replay ? (session.replay.speed ?? Math.max(...SPEEDS)) : 1;
  const speeds = [...new Set([...SPEEDS, usual])].sort((a, b) => a - b);
  const options = speeds.map((value) => h("option", { value, selected: value === usual }, `${value}×`));
  const speed = h("select", { "aria-label": "Speed" }, options);
  const button = h("button", { onclick: () => (playing ? pauseAt(playing.time) : play()) });
  const slider = h("input", { type: "range", min: 1, "aria-label": "Position in the run" });
  const position = h("span", "position quiet");
  const element = h("div", { class: "card scrubber", hidden: true }, button, speed, slider, position);

  slider.oninput = () => {
    stop();
    dragged = slider.valueAsNumber;
    refresh();
  };
  slider.onchange = () => stopAt(slider.valueAsNumber);
  signal.addEventListener("abort", stop);

  function play() {
    if (!latest) return;
    const { summary, extent } = latest;
    let last = performance.now();
    const advance = () => {
      const now = performance.now();
      clock.time += (now - last) * Number(speed.value);
      last = now;
      if (clock.time >= extent.length) stopAt(extent.sequence);
      else refresh();
    };
    const clock = {
      time: summary.sequence < extent.sequence ? summary.now : 0,
      timer: setInterval(advance, FRAME_INTERVAL),
    };
    playing = clock;
    refresh();
  }

  function stop() {
    clearInterval(playing?.timer);
    playing = null;
  }

  /**
   * Keeps the time itself, since the latest event may be long before it.
   * @param {number} time
   */
  function pauseAt(time) {
    stop();
    adjust({ at: null, time: Math.ceil(time) });
    refresh();
  }

  /** @param {number} sequence */
  function stopAt(sequence) {
    stop();
    dragged = null;
    adjust({ at: sequence === latest?.extent.sequence ? null : sequence, time: null });
    refresh();
  }

  function wanted() {
    return dragged ?? numericOption("at");
  }

  function moment() {
    const time = playing?.time ?? (dragged === null ? numericOption("time") : null);
    return time === null ? { at: wanted() } : { time };
  }

  return {
    element,
    moment,
    /** @param {ViewResponse} response */
    show(response) {
      const { summary, extent } = (latest = response);
      const words = `${duration(summary.now)} of ${duration(extent.length)}`;
      element.hidden = extent.isLive && summary.sequence === extent.sequence;
      slider.max = String(extent.sequence);
      slider.value = String("time" in moment() ? summary.sequence : (wanted() ?? extent.sequence));
      slider.ariaValueText = words;
      draw(button, playing ? "Pause" : summary.sequence < extent.sequence ? "Play" : "Replay");
      draw(
        position,
        words,
        h("span", "wide-only", ` · event ${formatCount(summary.sequence)} of ${formatCount(extent.sequence)}`),
      );
    },
  };
}
