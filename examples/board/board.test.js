// Drives the built page in Chromium, against a real server.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { after, test } from "node:test";
import { fromBinary } from "@bufbuild/protobuf";
import { component, launchBrowser, Sandbox, sees } from "../../clients/web/tests/browser/support.js";
import { WatchRunRequestSchema } from "./gen/stackwire/v1/runs_pb.js";

const MARKUP = "<img src=x>";
const TIMEOUT = { timeout: 120_000 };
const browser = await launchBrowser();
after(() => browser.close());

/** Serves the page, and gives its origin. */
async function host(t) {
  const server = http.createServer((request, response) => {
    const [file, type] = request.url === "/board.js" ? ["board.js", "text/javascript"] : ["index.html", "text/html"];
    response.setHeader("content-type", type).end(fs.readFileSync(path.join(import.meta.dirname, "dist", file)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Starts a server that allows one origin, and a run whose second object waits at the sandbox's gate. */
async function start(t) {
  const origin = await host(t);
  const box = new Sandbox(t, browser);
  box.write({
    "main.tfcomponent.hcl": component("app"),
    "app/main.tf": `
      resource "terraform_data" "fast" { for_each = toset(["${MARKUP}"]) }
      resource "terraform_data" "slow" {\n${box.gateSaying("waiting")}\n}`,
  });
  const serve = (address) => box.start("serve", "--listen", address, "--allow-origin", origin);
  const server = serve("127.0.0.1:0");
  const url = await server.prints(/Listening on (\S+)\n/);
  const client = (...args) => box.run("--server", url, "--token-file", ".stackwire/operator.token", ...args);
  const [run] = /run-\w+/.exec(await client("apply", "--no-wait"));
  const token = fs.readFileSync(path.join(box.folder, ".stackwire/viewer.token"), "utf8").trim();
  const page = await browser.newPage();
  t.after(() => page.close());

  async function follow(from, given = token) {
    await page.goto(from);
    for (const [label, text] of Object.entries({ Server: url, Token: given, Run: run })) {
      await page.getByLabel(label, { exact: true }).fill(text);
    }
    await page.getByRole("button").click();
  }
  return { box, origin, serve, server, url, client, run, page, follow };
}

test("it follows a run past a keepalive and a killed server", TIMEOUT, async (t) => {
  const { box, origin, serve, server, url, client, run, page, follow } = await start(t);
  const starts = [];
  page.on("request", (request) => {
    // A message comes after a prefix of five bytes.
    if (request.method() !== "POST") return;
    starts.push(fromBinary(WatchRunRequestSchema, request.postDataBuffer().subarray(5)).fromSequence);
  });
  const network = await page.context().newCDPSession(page);
  await network.send("Network.enable");
  const keepalive = new Promise((resolve) => {
    network.on("Network.dataReceived", ({ dataLength }) => dataLength === 5 && resolve());
  });

  await follow(origin);
  await sees(page, "#phase", "Round 1: AWAITING_APPROVAL");
  await sees(page, "tr", "terraform_data.slow", "PLANNED");
  await keepalive;
  assert.equal(await page.textContent("#connection"), "Following.");

  await server.stop("SIGKILL");
  await sees(page, "#connection", "Trying again");
  await serve(new URL(url).host).prints(/Listening on (\S+)\n/);
  await client("runs", "approve", run);
  await sees(page, "tr", MARKUP, "APPLIED");
  await sees(page, "#phase", "APPLYING");
  await sees(page, "tr", "terraform_data.slow", "PLANNED");

  box.openGate();
  await sees(page, "#connection", "The run has ended.");
  await sees(page, "#phase", "SUCCEEDED");
  assert.deepEqual(await page.locator("td:last-child").allTextContents(), ["APPLIED", "APPLIED"]);
  assert.equal(await page.locator("img").count(), 0);
  assert.deepEqual(starts.map((sequence) => sequence > 1n).slice(0, 2), [false, true]);
});

test("a page from another origin is refused", TIMEOUT, async (t) => {
  const { origin, page, follow } = await start(t);
  const other = await host(t);
  await Promise.all([page.waitForEvent("console", (line) => /blocked by CORS/.test(line.text())), follow(other)]);
  await sees(page, "#connection", `does not allow ${other}`);
  assert.equal(await page.textContent("#phase"), "");

  // Only the origin was wrong.
  await follow(origin);
  await sees(page, "#phase", "AWAITING_APPROVAL");
});

test("a wrong token is shown as the server words it", TIMEOUT, async (t) => {
  const { origin, page, follow } = await start(t);
  await follow(origin, "not-a-token-of-this-server");
  await sees(page, "#connection", "token");
  await page.getByRole("button").waitFor();
});
