// The workers on other machines by pool, and the tokens that let them in.

/** @import { Worker } from "../types.js" */
import { call } from "../api.js";
import { table } from "../controls.js";
import { draw, h } from "../dom.js";
import { notice } from "../marks.js";
import { ask } from "../question.js";
import { runLink } from "../route.js";
import { counted, moment } from "../words.js";
import { field, showOnce } from "./forms.js";

/**
 * @param {import("./page.js").Context} context
 * @returns {import("./page.js").View}
 */
export function workersView({ reader, refresh }) {
  const [outcome, list] = [h("div", { role: "status" }), h("div", "stacked")];
  const poolInput = () => h("input", { type: "text", required: true, pattern: "[\\w.\\-]+" });

  function create() {
    const pool = poolInput();
    const act = async () =>
      showOnce(`A token for the pool ${pool.value}`, (await call("workers/create-token", { pool: pool.value })).token);
    const body = [field("Pool", pool, "A worker can read the state of each deployment whose runs go to its pool.")];
    ask("Create a worker token", body, [{ label: "Create", look: "primary", act }]);
  }

  function revoke() {
    const pool = poolInput();
    const act = async () => {
      const { revoked } = await call("workers/revoke-tokens", { pool: pool.value });
      draw(outcome, notice("quiet", `Revoked ${counted(revoked, "token")} of the pool ${pool.value}.`));
      refresh();
    };
    const body = [field("Pool", pool, "All its workers are shut out, and the runs that they have are interrupted.")];
    ask("Revoke a pool's tokens", body, [{ label: "Revoke", look: "danger", act }]);
  }

  const buttons = [
    h("button", { onclick: revoke }, "Revoke a pool's tokens…"),
    h("button", { class: "primary", onclick: create }, "Create a worker token…"),
  ];
  return {
    element: h("div", "stacked", h("div", "actions", buttons), outcome, list),
    async update() {
      /** @type {Worker[]} */
      const workers = await reader("workers");
      const pools = [...new Set(workers.map(({ pool }) => pool))];
      const card = (/** @type {string} */ name) =>
        h(
          "section",
          { class: "card", "data-key": name },
          h("h2", {}, `Pool ${name}`),
          workerTable(workers.filter(({ pool }) => pool === name)),
        );
      draw(list, pools.length > 0 ? pools.map(card) : h("p", "card empty", "No other machine is connected."));
    },
  };
}

/** @param {Worker[]} workers */
function workerTable(workers) {
  return table(workers, ({ name }) => name, [
    ["Worker", ({ name }) => h("b", {}, name)],
    ["Load", ({ runs, maxRuns }) => `${runs.length} of ${counted(maxRuns, "run")}`],
    ["Runs", ({ runs }) => runs.map((run) => h("div", {}, h("a", { href: runLink(run) }, run)))],
    ["Last seen", ({ seen }) => seen && moment(seen)],
  ]);
}
