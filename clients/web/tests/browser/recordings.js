// Writes recordings of runs that are costly to bring about for real.

const UNKNOWN = { $unknown: "1AAA" };

class Script {
  #entries = [];

  /** Adds an event, `at` seconds from the start. */
  add(at, event) {
    this.#entries.push({ at, event });
  }

  progress(at, progress) {
    this.add(at, { progress });
  }

  component(at, address, status, changes) {
    const addr = { componentInstanceAddr: address };
    if (changes) this.progress(at, { componentInstanceChanges: { addr, ...changes } });
    this.progress(at, { componentInstanceStatus: { addr, status } });
  }

  /** Something that `addr` does from one time to another, having waited for the object `after`. */
  work(from, to, addr, { begin = "APPLYING", end = "APPLIED", after } = {}) {
    const waitedFor = after && { addr: { text: `${after.componentInstanceAddr}.${after.resourceInstanceAddr}` } };
    this.progress(from, { resourceInstanceStatus: { addr, status: begin, waitedFor } });
    this.progress(to, { resourceInstanceStatus: { addr, status: end } });
  }

  plan(at, addr, actions, old, fresh, rest = {}) {
    const values = { old: { $value: old }, new: { $value: fresh, sensitive: rest.sensitive } };
    this.work(at, at + 0.2, addr, { begin: "PLANNING", end: "PLANNED" });
    this.add(at + 0.2, { plannedChange: { resourceInstancePlanned: { addr, actions, values, ...rest } } });
  }

  text() {
    const run = { id: "run-1", stack: "shop", deployment: "production", createTime: "2026-03-02T09:30:00Z" };
    const header = { format: "stackwire-recording", version: 1, run };
    const lines = [header, ...this.#entries.sort((a, b) => a.at - b.at), { complete: true }];
    return lines.map((line) => `${JSON.stringify(line)}\n`).join("");
  }
}

function address(componentInstanceAddr, resourceInstanceAddr, deposedKey) {
  return { componentInstanceAddr, resourceInstanceAddr, deposedKey };
}

function attribute(attributeName) {
  return [{ steps: [{ attributeName }] }];
}

/** An apply with something of everything. At 30 s one change is being retried and one waits; at 50 s it fails. */
export function troubledRun() {
  const script = new Script();
  const [net, db, app] = ["net", "db", "app"].map((name) => `component.${name}`);
  const [vpc, main, old] = [
    address(net, "cloud_vpc.main"),
    address(db, "cloud_db.main"),
    address(db, "cloud_db.main", "0a1b2c3d"),
  ];
  const [web, api, dns] = ["cloud_vm.web", "cloud_api.orders", "cloud_dns.www"].map((name) => address(app, name));
  const components = [{ address: net }, { address: db, requires: [net] }, { address: app, requires: [db, net] }];
  script.add(0, { status: { phase: "PLANNING", round: 1 } });
  script.add(0, { graph: { components } });

  const policy = (action) => JSON.stringify({ effect: "allow", actions: ["read", action] });
  script.plan(1, vpc, ["UPDATE"], { id: "vpc-1", policy: policy("list") }, { id: "vpc-1", policy: policy("write") });
  const [before, after] = [
    { id: "db-1", engine: 15, password: "a" },
    { id: UNKNOWN, engine: 16, password: "b" },
  ];
  const replaced = { replacePaths: attribute("engine"), sensitive: attribute("password") };
  script.plan(2, main, ["DELETE", "CREATE"], before, after, replaced);
  script.plan(2, old, ["DELETE"], { id: "db-0" }, null);
  const tainted = { actionReason: "ResourceInstanceReplaceBecauseTainted" };
  script.plan(3, web, ["DELETE", "CREATE"], { boot: "set -e\nstart 1\n" }, { boot: "set -e\nstart 2\n" }, tainted);
  script.plan(3, api, ["CREATE"], null, { id: UNKNOWN, name: "orders", tags: { team: "shop" } });
  const resourceInstance = { addr: dns, actions: ["CREATE"] };
  script.add(3, {
    plannedChange: { resourceInstanceDeferred: { resourceInstance, deferred: { reason: "INSTANCE_COUNT_UNKNOWN" } } },
  });
  script.component(4, net, "PLANNED", { change: 1 });
  script.component(4, db, "PLANNED", { add: 1, remove: 2 });
  script.component(4, app, "DEFERRED", { add: 2, remove: 1, defer: 1 });

  const planned = { add: 3, change: 1, remove: 3, defer: 1 };
  script.add(5, { status: { phase: "APPLYING", round: 1, planned } });
  for (const [name, from, to, status, changes] of [
    [net, 5, 9, "APPLIED", { change: 1 }],
    [db, 9, 25, "APPLIED", { add: 1, remove: 2 }],
    [app, 25, 50, "ERRORED", { add: 1, remove: 1 }],
  ]) {
    script.component(from, name, "APPLYING");
    script.component(to, name, status, changes);
  }
  script.work(5, 9, vpc);
  script.work(9, 11, old, { after: vpc });
  script.work(9, 14, main, { after: vpc });
  script.work(14, 25, main);
  script.work(25, 27, web, { after: main });
  script.progress(27.5, { waitingForLimit: { addr: web, pattern: "cloud_*", max: 1 } });
  script.work(40, 44, web);
  script.work(25, 50, api, { end: "ERRORED", after: main });
  script.progress(30, { retrying: { addr: api, attempt: 2, attempts: 3, delayMs: 8000, error: "Rate exceeded" } });
  const diagnostic = {
    severity: "ERROR",
    summary: "Cannot create the API",
    detail: "Rate exceeded, after 3 attempts.",
  };
  script.add(50, { diagnostic: { diagnostic } });
  script.add(50, { status: { phase: "FAILED", round: 1, planned, applied: { add: 2, change: 1, remove: 3 } } });
  return script.text();
}

/** An apply that creates a thousand objects in each of some instances of one component. */
export function largeRun(instances) {
  const script = new Script();
  script.add(0, { status: { phase: "PLANNING", round: 1 } });
  for (let shard = 0; shard < instances; shard++) {
    const component = `component.shard["${shard}"]`;
    script.component(2, component, "PLANNED", { add: 1000 });
    script.component(4 + shard, component, "APPLYING");
    for (let index = 0; index < 1000; index++) {
      const [addr, start] = [address(component, `cloud_vm.node[${index}]`), 4 + shard + Math.floor(index / 10)];
      script.add(1, { plannedChange: { resourceInstancePlanned: { addr, actions: ["CREATE"] } } });
      script.work(start, start + 0.5 + (index % 10) / 20, addr);
    }
    script.component(104 + shard, component, "APPLIED", { add: 1000 });
  }
  script.add(3, { status: { phase: "APPLYING", round: 1 } });
  script.add(105 + instances, { status: { phase: "SUCCEEDED", round: 1 } });
  return script.text();
}
