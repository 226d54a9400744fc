// Draws the component blocks in columns, each to the right of all that it needs.

/** @import { Block, Instance, Summary } from "../types.js" */
import { h, svg } from "../dom.js";
import { fraction, icon, instanceStatus, statusStyle, meter, status, totals } from "../marks.js";
import { duration, formatCount } from "../words.js";
import { listLink } from "./panel.js";

/** In pixels. A node is a head, and a line for each instance that it lists. */
const SIZE = { width: 248, head: 84, line: 24, across: 56, down: 16, lane: 2 };
const LOOSE_COLUMNS = 4;
const GAPS = { unknown: "Instances not known yet", empty: "No instances" };

/**
 * A block's place, or a lane that an edge takes through a column that it only crosses.
 * @typedef {object} Place
 * @property {Block | null} block
 * @property {Place[]} inputs all in the column before
 * @property {number} column
 * @property {number} top
 * @property {number} height
 */

/**
 * @param {Block[]} blocks
 * @param {Summary} summary
 */
export function graph(blocks, summary) {
  if (blocks.length === 0) return h("p", "empty", summary.isOver ? "No component was planned." : "No components yet.");
  const columns = arrange(blocks);
  const places = columns.flat();
  const width = left(columns.length) - SIZE.across;
  const height = places.reduce((most, place) => Math.max(most, place.top + place.height), 0);
  const edges = svg(
    "svg",
    { class: "edges", width, height, "aria-hidden": "true" },
    svg("path", { d: places.map(edgesInto).join("") }),
  );
  const nodes = places.map((place) => place.block && node(place.block, place, summary));
  const canvas = h("div", { class: "canvas", style: `width: ${width}px; height: ${height}px` }, edges, nodes);
  return h("div", { class: "graph", tabindex: 0, role: "group", "aria-label": "Graph of components" }, canvas);
}

/** @param {number} column */
function left(column) {
  return column * (SIZE.width + SIZE.across);
}

/**
 * Where edges meet a place.
 * @param {Place} place
 */
function port({ top, height }) {
  return top + Math.min(height, SIZE.head) / 2;
}

/** @param {Place} place */
function edgesInto(place) {
  const [x, y] = [left(place.column), port(place)];
  const [from, bend] = [x - SIZE.across, x - SIZE.across / 2];
  const curves = place.inputs.map(
    (input) => `M${from} ${port(input)}C${bend} ${port(input)} ${bend} ${y} ${x - 6} ${y}H${x}`,
  );
  const ending = place.block ? `m-6 -4l6 4l-6 4` : `h${SIZE.width}`;
  return curves.length > 0 ? curves.join("") + ending : "";
}

/** @param {Block[]} blocks */
function arrange(blocks) {
  const byAddress = new Map(blocks.map((block) => [block.address, block]));
  /** @type {Place[][]} */
  const columns = [];
  /** Each block's place, and then the lanes that lead on from it. @type {Map<string, Place[]>} */
  const trails = new Map();

  /** @type {(block: Block | null, inputs: Place[], column: number) => Place} */
  const add = (block, inputs, column) => {
    const height = block ? SIZE.head + (linesOf(block) && linesOf(block) * SIZE.line + 9) : SIZE.lane;
    const place = { block, inputs, column, top: 0, height };
    (columns[column] ??= []).push(place);
    return place;
  };
  /** @type {(trail: Place[], column: number) => Place} */
  const reach = (trail, column) => {
    for (let last; (last = trail[trail.length - 1]).column < column;) trail.push(add(null, [last], last.column + 1));
    return trail[column - trail[0].column];
  };
  /** A trail is empty while its block is being placed, which breaks any cycle. @type {(address: string) => Place[]} */
  const trailOf = (address) => {
    const [known, block] = [trails.get(address), byAddress.get(address)];
    if (known || !block) return known ?? [];
    /** @type {Place[]} */
    const trail = [];
    trails.set(address, trail);
    const inputs = block.requires.map(trailOf).filter((other) => other.length > 0);
    const column = inputs.reduce((most, [place]) => Math.max(most, place.column + 1), 0);
    trail.push(
      add(
        block,
        inputs.map((other) => reach(other, column - 1)),
        column,
      ),
    );
    return trail;
  };
  const needed = new Set(blocks.flatMap((block) => block.requires));
  const isLoose = (/** @type {Block} */ block) => block.requires.length === 0 && !needed.has(block.address);
  blocks.forEach((block) => isLoose(block) || trailOf(block.address));

  // Each place goes as near as it can to the middle of its inputs, which keeps edges short and mostly uncrossed.
  const aim = (/** @type {Place} */ { inputs }) =>
    inputs.reduce((sum, input) => sum + port(input), 0) / (inputs.length || 1);
  for (const column of columns) {
    let free = 0;
    for (const place of column.sort((a, b) => aim(a) - aim(b))) {
      place.top = Math.max(free, Math.round(aim(place) - port(place)));
      free = place.top + place.height + SIZE.down;
    }
  }

  // Blocks with no edges go in rows below the rest, since a single column of them would hide most.
  const loose = blocks.filter(isLoose);
  const across = Math.max(columns.length, LOOSE_COLUMNS);
  let top = 0;
  loose.forEach((block, index) => {
    if (index % across === 0) {
      const lasts = columns.flatMap((column) => column.slice(-1));
      top = Math.max(0, ...lasts.map((place) => place.top + place.height + SIZE.down));
    }
    add(block, [], index % across).top = top;
  });
  return columns;
}

/** @param {Block} block */
function isSingle({ address, instances, instanceCount }) {
  return instanceCount === 1 && instances[0].address === address;
}

/** @param {Block} block */
function listed(block) {
  return isSingle(block) ? [] : block.instances;
}

/** @param {Block} block */
function linesOf(block) {
  return listed(block).length + Number(block.instanceCount > block.instances.length);
}

/** @param {string} component the address of a block or an instance */
function resourcesOf(component) {
  return listLink("resources", null, component);
}

/**
 * @param {Block} block
 * @param {Place} place
 * @param {Summary} summary
 */
function node(block, { column, top, height }, summary) {
  const { address, requires, gap, instances, instanceCount } = block;
  const state = block.status ?? (gap === "unknown" ? "deferred" : "pending");
  const isEmpty = gap === "empty" && instanceCount === 0;
  const isWorking = state === "planning" || state === "applying";
  const elapsed = isSingle(block) ? instances[0].elapsed : null;
  const aside = isWorking
    ? fraction(block)
    : elapsed !== null
      ? duration(elapsed)
      : listed(block).length > 0 && `×${formatCount(instanceCount)}`;
  const name = address.replace(/(^|\.)(stack|component)\.([^.]*)/g, (_, dot, _kind, step) => (dot ? " › " : "") + step);
  const more = instanceCount - instances.length;
  const head = h(
    "a",
    {
      class: "head",
      href: resourcesOf(address),
      title: [address, ...requires].join("\nneeds "),
      style: `height: ${SIZE.head - 2}px`,
    },
    h("span", "spread", h("b", "clip", name), h("span", "quiet", aside)),
    isEmpty ? status("unchanged", GAPS.empty) : instanceStatus(state, summary.isOver),
    gap === "unknown" ? h("span", "quiet", GAPS.unknown) : rollUp(block, summary),
    isWorking && meter(block, `Progress of ${address}`),
    requires.length > 0 && h("span", "unseen", `needs ${requires.join(", ")}`),
  );
  const lines = [
    listed(block).map((instance) => instanceLine(instance, summary)),
    more > 0 && h("a", { class: "instance quiet", href: resourcesOf(address) }, `and ${formatCount(more)} more`),
  ];
  const style = `left: ${left(column)}px; top: ${top}px; width: ${SIZE.width}px; height: ${height}px; --line: ${SIZE.line}px`;
  const look = isEmpty ? "quiet vacant" : statusStyle(state).tone;
  return h(
    "div",
    { class: `node ${look}${isWorking ? " working" : ""}`, style, "data-key": address },
    head,
    linesOf(block) > 0 && h("div", "instances", lines),
  );
}

/**
 * What has been done to it once its apply has ended, and until then what is planned.
 * @param {Block | Instance} subject
 * @param {Summary} summary
 */
function rollUp({ status, planned, applied }, { isOver, round, run }) {
  const hasEnded = isOver ? !run.planOnly : round.stage === "apply" && status !== "pending" && status !== "applying";
  if (!hasEnded) return totals(planned, { brief: true });
  return totals(applied, { brief: true, done: true }) ?? h("span", "quiet", "nothing applied");
}

/**
 * @param {Instance} instance
 * @param {Summary} summary
 */
function instanceLine(instance, summary) {
  const { tone, shape } = statusStyle(instance.status);
  const word = instanceStatus(instance.status, summary.isOver).textContent;
  const keys = instance.address.match(/\[(?:"(?:[^"\\]|\\.)*"|[^\]]*)\]/g)?.join("") ?? instance.address;
  return h(
    "a",
    {
      class: "instance",
      href: resourcesOf(instance.address),
      title: `${instance.address}: ${word}`,
      "data-key": instance.address,
    },
    h("span", { class: tone, role: "img", "aria-label": word }, icon(shape)),
    h("span", "address clip", keys),
    shape === "spin"
      ? h("span", "quiet", fraction(instance))
      : instance.planned && Object.values(instance.planned).some(Boolean) && rollUp(instance, summary),
  );
}
