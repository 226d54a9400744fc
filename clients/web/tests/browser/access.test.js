// What the page's routes refuse.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { test } from "node:test";
import { Sandbox } from "./support.js";

/** `fetch` would not send a Host of our choosing. */
async function send(url, method, headers) {
  const [response] = await once(
    http.request(url, { method, headers, agent: false }).end(method === "POST" ? "{}" : ""),
    "response",
  );
  return response.resume();
}

test("every call needs a token, the server's own name and the page's own origin", async (t) => {
  const { url, token } = await new Sandbox(t).serve();
  const authorization = `Bearer ${token("operator")}`;
  const calls = fs
    .readdirSync("src", { recursive: true })
    .filter((name) => name.endsWith(".rs"))
    .flatMap((name) => [...fs.readFileSync(`src/${name}`, "utf8").matchAll(/\.route\("\/ui\/api\/([^"]+)"/g)])
    .map(([, path]) => path.replace("{run}", "r"));
  assert.ok(calls.includes("runs/r/approve") && calls.includes("deployments"));
  for (const call of calls) {
    const status = async (headers) =>
      (await send(`${url}/ui/api/${call}`, call.endsWith("changes") ? "GET" : "POST", headers)).statusCode;
    assert.equal(await status({}), 401, call);
    assert.equal(await status({ authorization: "Bearer not-the-token" }), 401, call);
    assert.equal(await status({ authorization, host: "other.example.test" }), 403, call);
    assert.equal(await status({ authorization, origin: "https://other.example.test" }), 403, call);
    assert.ok([200, 400, 404].includes(await status({ authorization, origin: url })), call);
  }
  assert.equal((await send(url, "GET", { host: "other.example.test" })).statusCode, 403);
});

test("every file of the page is in the binary, under a strict policy", async (t) => {
  const { url } = await new Sandbox(t).serve();
  for (const name of fs.readdirSync("ui", { recursive: true }).filter((name) => /\.(html|js|css|svg)$/.test(name))) {
    const response = await fetch(name === "index.html" ? url : `${url}/ui/${name}`);
    assert.equal(await response.text(), fs.readFileSync(`ui/${name}`, "utf8"), name);
    const policy = response.headers.get("content-security-policy");
    assert.match(policy, /default-src 'none'.*frame-ancestors 'none'/);
    assert.doesNotMatch(policy, /unsafe|\*|https?:/);
  }
});
