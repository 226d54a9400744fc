// Real runs, watched and steered from the page.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Sandbox, component, launchBrowser, openTab, sees } from "./support.js";

/** Only the shell's output reads "2nd", not the command. */
const GATE = "at the $((1 + 1))nd gate";

const browser = await launchBrowser();
after(() => browser.close());

function oneComponent(sandbox, module) {
  sandbox.write({ "main.tfcomponent.hcl": component("app"), "app/main.tf": module });
}

async function approve(page, button = "Apply") {
  await page.getByRole("button", { name: "Approve or reject…" }).click();
  await page.getByRole("button", { name: button, exact: true }).click();
}

test("a run is watched from expansion to finish, and each round is approved on the page", async (t) => {
  const sandbox = new Sandbox(t, browser);
  sandbox.write({
    "main.tfcomponent.hcl": [
      component("directory"),
      component("site", "for_each = component.directory.regions"),
      component("spare", "for_each = {}"),
    ].join(""),
    "directory/main.tf": `resource "terraform_data" "list" {\n input = ["eu", "us"]\n${sandbox.gateSaying(GATE)}\n}
      output "regions" { value = toset(terraform_data.list.output) }`,
    "site/main.tf": `resource "terraform_data" "page" {}`,
    "spare/main.tf": "",
  });
  const { command, page } = await sandbox.show(["apply", "--ui"]);
  await sees(page, ".phase", "Awaiting approval");
  assert.doesNotMatch(page.url(), /token/);
  await sees(page, ".node", "site", "Instances not known yet", "needs component.directory");
  await sees(page, ".node", "spare", "No instances");
  await approve(page);

  await sees(page, ".node", "directory", "Applying");
  await (await sees(page, ".row", "terraform_data.list", "Creating", "at the 2nd gate")).click();
  await sees(page, ".detail .output", "at the 2nd gate");
  sandbox.openGate();
  await sees(page, ".round", "Round 2", "+2 to add");
  await sees(page, ".node", "site", '["eu"]', '["us"]');
  await (await sees(page, ".round", "Round 1")).click();
  await (await sees(page, ".notice", "Round 2 awaits approval")).getByRole("link").click();
  await approve(page);

  await sees(page, ".phase", "Succeeded");
  await sees(page, ".round", "Round 2", "+2 added");
  await (await sees(page, ".round", "Round 1", "+1 added")).click();
  await sees(page, ".node", "site", "Instances not known yet");
  await command.prints(/stays up until Ctrl-C/);
  assert.equal(await command.stop("SIGINT"), 0);
});

test("a viewer sees what a plan destroys but no secret, and only an operator can answer it", async (t) => {
  const sandbox = new Sandbox(t, browser);
  const database = (version) =>
    `resource "terraform_data" "db" {\n triggers_replace = ${version}\n input = { key = sensitive("hunter${version}"), zones = [], owner = null }\n}\n`;
  oneComponent(sandbox, `resource "terraform_data" "db" { triggers_replace = 1 }\nresource "terraform_data" "old" {}`);
  await sandbox.run("apply", "--auto-approve");
  oneComponent(sandbox, database(2));
  const server = await sandbox.serve();
  const apply = server.client("apply");

  const viewer = await sandbox.open(server.url);
  for (const token of ["not-the-token", server.token("viewer")]) {
    await viewer.getByLabel("Token").fill(token);
    await viewer.keyboard.press("Enter");
    await (token === "not-the-token" ? sees(viewer, ".notice", "does not know") : sees(viewer, ".bar", "viewer"));
  }
  await (await sees(viewer, ".deployments tr", "−2 to destroy")).getByRole("link", { name: "Awaiting" }).click();
  await sees(viewer, ".destroys", "destroys 2 objects", "terraform_data.old");
  const answer = viewer.waitForResponse((response) => /"name":"plan"/.test(response.request().postData()));
  await openTab(viewer, "Plan");
  assert.doesNotMatch(await (await answer).text(), /hunter/);
  await sees(viewer, ".change", "terraform_data.old", "will be destroyed", "no longer in the configuration");
  await sees(viewer, ".change", "will be replaced", "(sensitive value)", "(known after apply)");
  await sees(viewer, ".change", "zones = []", "owner = null");
  await sees(viewer, ".line", "triggers_replace", "1 -> 2", "forces replacement");
  assert.equal(await viewer.getByRole("button", { name: /Approve|Cancel/ }).count(), 0);

  const run = /runs\/[\w-]+/.exec(viewer.url())[0];
  for (const action of ["approve", "reject", "cancel"]) {
    const headers = { authorization: `Bearer ${server.token("viewer")}` };
    const response = await fetch(`${server.url}/ui/api/${run}/${action}`, {
      method: "POST",
      headers,
      body: '{"round":1}',
    });
    assert.equal(response.status, 403);
  }
  await approve(await sandbox.open(`${viewer.url()}&token=${server.token("operator")}`), "Apply, and destroy 2");
  await sees(viewer, ".phase", "Succeeded");
  assert.equal(await apply.exited, 0);
});

test("a plan's hazards come first, on the page and in the question", async (t) => {
  const sandbox = new Sandbox(t, browser);
  oneComponent(sandbox, `resource "terraform_data" "db" {\n lifecycle { prevent_destroy = true }\n}`);
  await sandbox.run("apply", "--auto-approve");
  oneComponent(sandbox, `resource "terraform_data" "other" {}`);
  const { page } = await sandbox.show(["apply", "--ui", "--auto-approve"]);
  await sees(page, ".phase", "Awaiting approval");
  assert.match(await page.locator(".notice").first().innerText(), /protected-object: .*terraform_data\.db/);
  await page.getByRole("button", { name: "Approve or reject…" }).click();
  await sees(page, "dialog .hazards", "protected-object");
});

test("a plan is shown until Ctrl-C, with nothing to approve, and keeps its exit code", async (t) => {
  const sandbox = new Sandbox(t, browser);
  oneComponent(sandbox, `resource "terraform_data" "a" {}`);
  const { command, page } = await sandbox.show(["plan", "--ui", "--detailed-exitcode"]);
  await sees(page, ".phase", "Succeeded");
  await openTab(page, "Plan");
  await sees(page, ".change", "terraform_data.a", "will be created");
  assert.equal(await page.getByRole("button", { name: /Approve|Cancel/ }).count(), 0);
  await command.prints(/stays up until Ctrl-C/);
  assert.equal(await command.stop("SIGINT"), 2);
});

test("a run is cancelled on the page", async (t) => {
  const sandbox = new Sandbox(t, browser);
  oneComponent(sandbox, `resource "terraform_data" "a" {}`);
  const { command, page } = await sandbox.show(["apply", "--ui"]);
  await sees(page, ".phase", "Awaiting approval");
  await page.getByRole("button", { name: "Cancel run" }).click();
  await page.getByRole("button", { name: "Cancel the run" }).click();
  await sees(page, ".phase", "Cancelled");
  await command.prints(/stays up until Ctrl-C/);
  assert.equal(await command.stop("SIGINT"), 1);
});

test("the question names what is at stake, says when it is busy or cut off, and takes a rejection", async (t) => {
  const sandbox = new Sandbox(t, browser);
  oneComponent(sandbox, `resource "terraform_data" "old" {}\nresource "terraform_data" "kept" {}`);
  await sandbox.run("apply", "--auto-approve");
  oneComponent(sandbox, `resource "terraform_data" "kept" {}`);
  sandbox.write({ "outputs.tfcomponent.hcl": `output "url" {\n type = string\n value = "shop.test"\n}` });
  const { page } = await sandbox.show(["apply", "--ui", "--refresh", "changed"]);
  const other = await sandbox.open(`${page.url()}?token=${await page.evaluate(() => localStorage["stackwire.token"])}`);
  for (const each of [page, other]) await each.getByRole("button", { name: "Approve or reject…" }).click();
  await sees(page, "dialog", "shop / default", "terraform_data.old", 'url = "shop.test"', "did not read 1 object");

  const intercepted = new Promise((resolve) => page.route("**/reject", resolve, { times: 1 }));
  await page.getByLabel("Reason").fill("Not on a Friday");
  await page.getByRole("button", { name: "Reject", exact: true }).click();
  await sees(page, "dialog", "Sending…");
  assert.ok(await page.getByRole("button", { name: "Apply, and destroy 1" }).isDisabled());
  await (await intercepted).abort();
  await sees(page, "dialog", "The connection to the server was lost");

  await page.getByRole("button", { name: "Reject", exact: true }).click();
  await other.locator("dialog").waitFor({ state: "detached" });
  await sees(other, ".phase", "Rejected");
  await sees(other, ".result", "Not on a Friday");
  await sees(other, ".result", /Donenothing/, "1 not applied");
  assert.equal(await other.locator(".destroys").count(), 0);
  await openTab(other, "Plan");
  await (await sees(other, ".unchanged", "1 object unchanged")).getByRole("link").click();
  await sees(other, ".change", "terraform_data.kept");
});

test("an approved run says that it waits its turn", async (t) => {
  const sandbox = new Sandbox(t, browser);
  oneComponent(sandbox, `resource "terraform_data" "a" {}`);
  const member = (name) => `deployment "${name}" { deployment_group = deployment_group.all }\n`;
  sandbox.write({
    "main.tfdeploy.hcl": `deployment_group "all" { failure_tolerance = 0 }\n${member("first")}${member("second")}`,
  });
  const server = await sandbox.serve();
  server.client("apply");
  const page = await sandbox.open(`${server.url}/#/?token=${server.token("operator")}`);
  await (await sees(page, ".deployments tr", "second")).getByRole("link", { name: "Awaiting approval" }).click();
  await approve(page);
  await sees(page, ".phase", "Approved, waiting its turn");
});

test("output says what it leaves out, and holds still for a reader who has scrolled up", async (t) => {
  const sandbox = new Sandbox(t, browser);
  const command = `seq -f 'line %g.' 250; ${sandbox.gate}; seq -f 'line %g.' 251 300`;
  oneComponent(sandbox, `resource "terraform_data" "a" {\n provisioner "local-exec" { command = "${command}" }\n}`);
  const { page } = await sandbox.show(["apply", "--ui", "--auto-approve"]);
  await (await sees(page, ".row", "line 250.")).click();
  await sees(page, ".detail", /5\d earlier lines not shown/);
  const output = await sees(page, ".output", "line 250.");
  await output.evaluate((element) => element.scrollTo(0, 100));
  const text = await output.innerText();
  sandbox.openGate();
  await sees(page, ".phase", "Succeeded");
  assert.equal(await output.innerText(), text);
  await page.getByRole("button", { name: "Show 50 newer lines" }).click();
  await sees(page, ".output", "line 300.");
});

test("the page outlives its server, and catches up with what happened meanwhile", async (t) => {
  const sandbox = new Sandbox(t, browser);
  oneComponent(sandbox, `resource "terraform_data" "slow" {\n${sandbox.gateSaying(GATE)}\n}`);
  const server = await sandbox.serve();
  // Another process on the same store does the work, so the run goes on without the server.
  const apply = sandbox.start("apply", "--auto-approve");
  const page = await sandbox.open(`${server.url}/#/?token=${server.token("viewer")}`);
  await page.getByRole("link", { name: "Apply shop / default" }).click();
  await sees(page, ".row", "terraform_data.slow", "Creating");
  await page.evaluate(() => (window.wasNotReloaded = true));

  await server.command.stop("SIGKILL");
  await sees(page, "#connection", "Reconnecting");
  sandbox.openGate();
  assert.equal(await apply.exited, 0);
  await sandbox.serve(new URL(server.url).host);
  await sees(page, ".phase", "Succeeded");
  await sees(page, ".round", "+1 added");
  assert.equal(await page.locator("#connection").innerText(), "");
  assert.ok(await page.evaluate(() => window.wasNotReloaded));
});

test("hostile text is shown as text, in every view", async (t) => {
  const sandbox = new Sandbox(t, browser);
  const markup = "<img src=x onerror=alert(1)>";
  sandbox.write({
    "main.tfcomponent.hcl": component("app", `for_each = toset(["${markup}"])`),
    "app/main.tf": `resource "terraform_data" "a" {
      for_each = toset(["${markup}"])
      input    = { "${markup}" = "</div><script>alert(2)</script>\\u202e" }
      provisioner "local-exec" { command = "printf '\\\\033[31m\\\\033]0;${markup}'; exit 1" }
    }
    resource "terraform_data" "b" {
      depends_on = [terraform_data.c]
      lifecycle {
        precondition {
          condition     = terraform_data.c.id == "${markup}"
          error_message = "${markup}"
        }
      }
    }
    resource "terraform_data" "c" {}`,
  });
  const { page } = await sandbox.show(["apply", "--ui", "--auto-approve"]);
  await sees(page, ".phase", "Failed");
  for (const [tab, selector, ...texts] of [
    ["Overview", ".node", markup],
    ["Plan", ".line", markup, "</div><script>alert(2)</script>\\u202e"],
    ["Timeline", ".row", markup, "failed"],
    ["Diagnostics", ".excerpt mark", markup],
    ["Resources", ".row", `terraform_data.a["${markup}"]`, "Failed"],
  ]) {
    await openTab(page, tab);
    await sees(page, selector, ...texts);
    assert.equal(await page.locator("main img, main script").count(), 0);
  }
  await (await sees(page, ".row", "terraform_data.a")).click();
  await page.reload();
  await sees(page, ".detail .output", `\\u001b]0;${markup}`);
  assert.doesNotMatch(await page.locator(".detail .output").innerText(), /^\\u001b\[31m/m);
});
