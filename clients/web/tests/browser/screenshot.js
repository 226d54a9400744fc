// Makes docs/run.png from a real run: `npm run screenshot`. It looks best with the font Inter, and needs `pngquant`.

import { execFileSync } from "node:child_process";
import { Sandbox, component, launchBrowser, sees } from "./support.js";

const FILE = "../../docs/run.png";

const browser = await launchBrowser();
let end;
const sandbox = new Sandbox({ after: (action) => (end = action) }, browser);

const resource = (name, rest = "") => `resource "terraform_data" "${name}" {\n${rest}\n}\n`;
const takes = (seconds) => `provisioner "local-exec" { command = "sleep ${seconds}" }`;
const after = (...names) => `depends_on = [${names.map((name) => `component.${name}`)}]`;

sandbox.write({
  "main.tfcomponent.hcl": [
    component("network"),
    component("database", after("network")),
    component("queue", after("network")),
    component("app", `for_each = toset(["ap-south", "eu-west", "us-east"])\n${after("database", "queue")}`),
    component("dns", after("app")),
  ].join(""),
  "main.tfdeploy.hcl": `deployment "production" {}`,
  "network/main.tf": resource("vpc", takes(2)) + resource("subnet", "count = 6"),
  "database/main.tf": resource("cluster", takes(4)) + resource("replica", "count = 2"),
  "queue/main.tf": resource("topic", `count = 4\n${takes(1)}`),
  "app/main.tf":
    resource("server", "count = 7") +
    resource("rollout", sandbox.gateSaying("2 of 7 servers are healthy")) +
    resource("alarm", "count = 3\ndepends_on = [terraform_data.rollout]"),
  "dns/main.tf": resource("record", "count = 3"),
});

try {
  const viewport = { width: 1280, height: 720 };
  const { page } = await sandbox.show(["apply", "--ui", "--auto-approve"], { viewport, locale: "en-GB" });
  // The names of the machine and its user stay out of the picture.
  await page.route("**/view", async (route) => {
    const json = await (await route.fetch()).json();
    json.summary.run.startedBy = "ci";
    await route.fulfill({ json });
  });
  await page.route("**/session", async (route) => {
    await route.fulfill({ json: { ...(await (await route.fetch()).json()), name: "ada" } });
  });
  await page.reload();
  await sees(page, ".row", "us-east", "healthy", /[3-9]\.\ds/);
  await page.screenshot({ path: FILE });
  await page.unrouteAll({ behavior: "ignoreErrors" });
  execFileSync("pngquant", ["--force", "--strip", "--nofs", "--output", FILE, FILE]);
} finally {
  await end();
  await browser.close();
}
