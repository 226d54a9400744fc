// Follows one run over gRPC-Web. Addresses and reasons are users' text, so they only ever go into `textContent`.

import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";
import { Runs, RunStatus_Phase as Phase, WatchRunRequest_EventKind as Kind } from "./gen/stackwire/v1/runs_pb.js";
import { StackChangeProgress_Outcome_Kind as Outcome } from "./gen/terraform1/progress_pb.js";

/** @import { Event } from "./gen/stackwire/v1/runs_pb.js" */
/** @import { ResourceInstanceObjectInStackAddr } from "./gen/terraform1/values_pb.js" */

// The library reports a failed fetch as Unknown, and a body that ends inside a message as Internal.
const LOST = [Code.Unavailable, Code.Unknown, Code.Internal];

const form = document.forms[0];
const table = /** @type {HTMLTableElement} */ (document.getElementById("objects"));
/** @type {Map<string, HTMLTableCellElement>} */
const cells = new Map();

/** @param {string} id @param {string} text */
function show(id, text) {
  /** @type {HTMLElement} */ (document.getElementById(id)).textContent = text;
}

/** @param {ResourceInstanceObjectInStackAddr | undefined} addr @param {string} text */
function showObject(addr, text) {
  if (!addr) return;
  const deposed = addr.deposedKey && ` (deposed ${addr.deposedKey})`;
  const name = `${addr.componentInstanceAddr}.${addr.resourceInstanceAddr}${deposed}`;
  let cell = cells.get(name);
  if (!cell) {
    const row = table.insertRow();
    row.insertCell().textContent = name;
    cell = row.insertCell();
    cells.set(name, cell);
  }
  cell.textContent = text;
}

/** @param {Event} entry */
function draw({ event }) {
  if (event.case === "status") {
    show("phase", `Round ${event.value.round}: ${Phase[event.value.phase]}`);
    show("reasons", event.value.reasons.join(" "));
  } else if (event.case === "plannedChange") {
    const change = event.value.description;
    // An object without steps does not change, and gets no outcome.
    if (change.case === "resourceInstancePlanned" && change.value.steps.length)
      showObject(change.value.addr, "PLANNED");
  } else if (event.case === "progress" && event.value.event.case === "resourceOutcome") {
    const { addr, outcome } = event.value.event.value;
    showObject(addr, Outcome[outcome?.kind ?? Outcome.INVALID]);
  }
}

/**
 * Draws each event once and in order, however often the stream is lost.
 * @param {string} baseUrl @param {string} token @param {string} run
 */
async function follow(baseUrl, token, run) {
  const client = createClient(Runs, createGrpcWebTransport({ baseUrl }));
  // A browser takes messages of any size, so nothing has to be omitted.
  const headers = { authorization: `Bearer ${token}`, "stackwire-whole-replies": "true" };
  const request = { run, fromSequence: 1n, leaveOut: [Kind.APPLIED_CHANGE, Kind.GRAPH, Kind.SCHEMA] };
  const onHeader = () => show("connection", "Following.");
  for (;;) {
    try {
      for await (const { events } of client.watchRun(request, { headers, onHeader })) {
        // A keepalive has no events, and so changes nothing.
        for (const event of events) {
          draw(event);
          request.fromSequence = event.sequence + 1n;
        }
      }
      return show("connection", "The run has ended.");
    } catch (thrown) {
      const error = ConnectError.from(thrown);
      if (!LOST.includes(error.code)) return show("connection", error.rawMessage);
      // A browser does not tell a page whether the server is down or has refused its origin.
      show("connection", `No connection, or the server does not allow ${location.origin}. Trying again.`);
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

form.addEventListener("submit", async () => {
  const fields = new FormData(form);
  form.hidden = true;
  await follow(String(fields.get("server")), String(fields.get("token")), String(fields.get("run")));
  // Nothing was drawn, so a field was probably wrong.
  if (cells.size === 0) form.hidden = false;
});
