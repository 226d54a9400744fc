// People sign in to a real server through a real OpenID provider, as docs/signing-in.md describes.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { after, test } from "node:test";
import { launchBrowser, Sandbox, sees } from "../../clients/web/tests/browser/support.js";
import { startProvider } from "./provider.js";

const ACCOUNTS = {
  "person-1": { email: "ada@example.test", email_verified: true, groups: ["choir", "shop"] },
  "person-2": { email: "bob@example.test", email_verified: true, groups: ["choir"] },
};
const [ADA, BOB] = Object.keys(ACCOUNTS);
const GROUPS = [
  { name: "platform", grants: ["admin:*/*"] },
  { name: "shop", grants: ["viewer:shop/production"] },
];
/** Only a broken build takes this long. */
const TIMEOUT = Number(process.env.BROWSER_TIMEOUT ?? 120) * 1000;
const LIMIT = { timeout: 2 * TIMEOUT };

const browser = await launchBrowser();
after(() => browser.close());

/** A server with two applied deployments, of which the group `shop` may read one. */
async function serve(t) {
  const sandbox = new Sandbox(t, browser);
  sandbox.write({
    "main.tfcomponent.hcl": `output "motto" {\n type = string\n value = "open all hours"\n}`,
    "main.tfdeploy.hcl": `deployment "production" {}\ndeployment "staging" {}`,
  });
  await sandbox.run("apply", "--auto-approve");
  const server = await sandbox.serve();

  // With characters that HTTP Basic authentication has to encode.
  const secret = `${randomUUID()}+/:%`;
  const client = { client_id: "stackwire", client_secret: secret, redirect_uris: [`${server.url}/auth/callback`] };
  const issuer = await startProvider(t, client, ACCOUNTS);
  const clientSecretFile = path.join(sandbox.folder, "../client-secret");
  const signIn = { issuer, clientId: "stackwire", clientSecretFile, scopes: ["email", "groups"], groups: GROUPS };
  sandbox.write({ "../client-secret": `${secret}\n`, "../settings.json": JSON.stringify({ url: server.url, signIn }) });
  const set = server.client("settings", "set", "../settings.json");
  assert.equal(await set.exited, 0, set.output);
  // A sandbox's commands have no STACKWIRE_TOKEN.
  return { sandbox, url: server.url, start: (...args) => sandbox.start("--server", server.url, ...args) };
}

/** Opens `url` in a browser that has no cookies, and that reaches only loopback. */
async function open(t, url) {
  const context = await browser.newContext();
  context.setDefaultTimeout(TIMEOUT);
  const faults = [];
  const isOutside = (url) => new URL(url).hostname !== "127.0.0.1";
  await context.route(isOutside, (route) => route.abort());
  context.on("request", (request) => isOutside(request.url()) && faults.push(request.url()));
  context.on("weberror", (error) => faults.push(error.error().stack));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  const page = await context.newPage();
  await page.goto(url);
  return page;
}

async function logInAtProvider(page, account) {
  await page.getByLabel("Account").fill(account);
  await page.getByRole("button", { name: "Continue" }).click();
}

async function signInOnPage(t, url, account) {
  const page = await open(t, url);
  await page.getByRole("button", { name: "Use single sign-on" }).click();
  await logInAtProvider(page, account);
  return page;
}

async function ends(command, code, pattern) {
  assert.equal(await command.exited, code, command.output);
  assert.match(command.output, pattern);
}

test("a person signs in on the page, comes back to where they were, and has their group's grant", LIMIT, async (t) => {
  const { url } = await serve(t);
  const place = `${url}/#/stacks/shop/production`;
  const page = await signInOnPage(t, place, ADA);
  await sees(page, "#account", "ada@example.test");
  await sees(page, "main", "open all hours");
  assert.equal(page.url(), place);

  await page.goto(`${url}/#/stacks/shop/staging`);
  await sees(page, "main [role=alert]", "staging");
  assert.doesNotMatch(await page.locator("main").innerText(), /open all hours/);
});

test("the page refuses a person in no listed group, and says why", LIMIT, async (t) => {
  const { url } = await serve(t);
  const page = await signInOnPage(t, url, BOB);
  await sees(page, ".sign-in [role=alert]", "bob@example.test", "in no group");
  assert.doesNotMatch(await page.locator("#account").innerText(), /bob|Sign out/);
});

test("`login` signs a person in for later commands, until `logout`", LIMIT, async (t) => {
  const { sandbox, start } = await serve(t);
  const read = (deployment, ...options) => start("output", "-d", deployment, ...options);
  await ends(read("production"), 1, /needs a token/);

  const login = start("login");
  await logInAtProvider(await open(t, await login.prints(/(http:\S+challenge=\S+)\s/)), ADA);
  await ends(login, 0, /as ada@example\.test, with viewer:shop\/production/);
  await ends(read("production"), 0, /open all hours/);
  await ends(read("staging"), 1, /has viewer:shop\/production/);

  // The server has to end the sign-in too, so a copy of it is of no use afterwards.
  const file = path.join(sandbox.folder, "../.config/stackwire/sign-ins.json");
  const copy = fs.readFileSync(file);
  await ends(start("logout"), 0, /Signed out/);
  await ends(read("production"), 1, /needs a token/);
  fs.writeFileSync(file, copy);
  await ends(read("production"), 1, /does not know this token, or it was revoked/);
});
