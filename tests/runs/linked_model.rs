//! Takes two linked stacks, of two deployments each, through seeded histories.
//!
//! After each step, what is published follows from approved plans or a restored state, and the downstream plans
//! destroy only what that has withdrawn. `LINKED_SEEDS=N` runs more histories.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use serde_json::{Value as Json, json};
use stackwire::client::Client;
use stackwire::proto::terraform1::stacks::applied_change::RawChange;
use stackwire::proto::terraform1::stacks::{ChangeType, PlanMode};
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::*;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{DEPLOYMENTS, request, start, watching};
use crate::support::Stack;

const STEPS: usize = 30;
const NAMES: [&str; 2] = ["dev", "prod"];

pub fn one_test_per_seed() -> Vec<libtest_mimic::Trial> {
    let seeds = std::env::var("LINKED_SEEDS").map_or(3, |count| count.parse().unwrap());
    let test_of = |seed| {
        let path = format!("{}::seed_{seed}", module_path!());
        crate::harness::trial(&path, tokio::runtime::Builder::new_multi_thread, move || history(seed))
    };
    (1..=seeds).map(test_of).collect()
}

/// A new `zone` replaces the network, which defers the hosts to a second round.
const UPSTREAM: &str = r#"
#- main.tfcomponent.hcl
variable "name" { type = string }
variable "zone" { type = string }
variable "size" { type = number }
provider "lab" "main" {}
component "net" {
  source    = "./net"
  inputs    = { name = var.name, zone = var.zone }
  providers = { lab = provider.lab.main }
}
component "hosts" {
  source    = "./hosts"
  inputs    = { net = component.net.id, size = var.size }
  providers = { lab = provider.lab.main }
}
output "net" {
  type  = string
  value = component.net.id
}
output "hosts" {
  type  = list(string)
  value = compact(component.hosts.ids)
}
#- net/main.tf
variable "name" {}
variable "zone" {}
resource "lab_object" "net" {
  name = var.name
  zone = var.zone
}
output "id" { value = lab_object.net.id }
#- hosts/main.tf
variable "net" {}
variable "size" {}
resource "lab_item" "host" {
  for_each = toset([for index in range(var.size) : "${var.net}.${index}"])
  name     = "host"
  value    = each.key
}
output "ids" { value = [for host in lab_item.host : host.id] }
"#;

const DOWNSTREAM: &str = r#"
#- main.tfcomponent.hcl
required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "main" {}
variable "keys" { type = set(string) }
component "main" {
  source    = "./main"
  inputs    = { keys = var.keys }
  providers = { terraform = provider.terraform.main }
}
#- main/main.tf
variable "keys" {}
resource "terraform_data" "record" { for_each = var.keys }
#- main.tfdeploy.hcl
upstream_input "up" {
  type   = "stack"
  source = "demo"
}
deployment "dev" { inputs = { keys = concat(try(upstream_input.up.dev, []), try(upstream_input.up.nets, [])) } }
deployment "prod" { inputs = { keys = concat(try(upstream_input.up.prod, []), try(upstream_input.up.nets, [])) } }
"#;

/// What a deployment's `publish_output` block makes of its hosts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Block {
    All,
    First,
    Absent,
}

#[derive(Clone, Copy, Debug)]
struct Design {
    zone: u32,
    size: u32,
    block: Block,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Approved,
    Declined,
    /// Only the first round is approved.
    LeftDeferred,
    Failure,
    Cancelled,
}

type Named = BTreeMap<String, Json>;

struct World {
    client: Client,
    up: Stack,
    down: Stack,
    designs: [Design; 2],
    /// What approved plans and restored states have published.
    published: Named,
    outputs: [Named; 2],
    /// Earlier states of each deployment, with what it published alone then.
    exports: [Vec<(Vec<RawChange>, Option<Json>)>; 2],
    /// The keys that each downstream deployment was last applied with.
    records: [BTreeSet<String>; 2],
}

fn by_name(outputs: impl IntoIterator<Item = Output>) -> Named {
    let known = outputs.into_iter().filter(|output| !output.unknown);
    known.map(|output| (output.name, serde_json::from_str(&output.value.unwrap().json).unwrap())).collect()
}

impl World {
    fn write(&self) {
        let mut text = "publish_output \"nets\" { value = [deployment.dev.net, deployment.prod.net] }\n".to_owned();
        for (name, Design { zone, size, block }) in NAMES.iter().zip(self.designs) {
            text += &format!(
                "deployment \"{name}\" {{ inputs = {{ name = \"{name}\", zone = \"{zone}\", size = {size} }} }}\n"
            );
            text += &match block {
                Block::All => format!("publish_output \"{name}\" {{ value = deployment.{name}.hosts }}\n"),
                Block::First => format!("publish_output \"{name}\" {{ value = [deployment.{name}.hosts[0]] }}\n"),
                Block::Absent => String::new(),
            };
        }
        self.up.write(DEPLOYMENTS, &text);
    }

    /// What a block gives for the stored outputs.
    fn value_of(&self, name: &str) -> Option<Json> {
        let Some(index) = NAMES.iter().position(|it| *it == name) else {
            return Some(json!([self.outputs[0].get("net")?, self.outputs[1].get("net")?]));
        };
        let hosts = self.outputs[index].get("hosts")?;
        match self.designs[index].block {
            Block::All => Some(hosts.clone()),
            Block::First => Some(json!([hosts[0]])),
            Block::Absent => None,
        }
    }

    async fn read_outputs(&self, index: usize) -> Named {
        let request = GetOutputsRequest { stack: "demo".into(), deployment: NAMES[index].into(), ..Default::default() };
        by_name(self.client.get_outputs(request).await.map(|response| response.outputs).unwrap_or_default())
    }

    async fn read_published(&self) -> Named {
        let request = GetPublishedOutputsRequest { stack: "demo".into(), ..Default::default() };
        by_name(
            self.client.get_published_outputs(request).await.unwrap().outputs.into_iter().filter_map(|it| it.output),
        )
    }

    /// Gives the final phase, and the changes to published values that approved rounds showed.
    async fn run_to_end(&self, request: StartRunsRequest, ending: Ending) -> (Phase, BTreeMap<String, ChangeType>) {
        let run = start(&self.client, request).await.id;
        let cancel = async || {
            drop(self.client.cancel_run(CancelRunRequest { run: run.clone(), ..Default::default() }).await.unwrap())
        };
        let follow = async {
            let (mut events, mut phase) = (self.client.watch(watching(&run, 0)), Phase::Queued);
            let (mut shown, mut approved) = (BTreeMap::new(), BTreeMap::new());
            while let Some(event) = events.try_next().await.unwrap() {
                if let Some(event::Event::StoredChange(change)) = &event.event
                    && change.kind() == stored_change::Kind::PublishedOutput
                {
                    shown.insert(change.name.clone(), change.change());
                }
                let Some(status) = event.status() else { continue };
                phase = status.phase();
                if phase != Phase::AwaitingApproval {
                    continue;
                }
                if ending == Ending::Declined || (ending == Ending::LeftDeferred && status.round > 1) {
                    cancel().await;
                } else {
                    approved.append(&mut shown);
                    let request = ApproveRunRequest { run: run.clone(), round: status.round, ..Default::default() };
                    self.client.approve_run(request).await.unwrap();
                }
            }
            (phase, approved)
        };
        let cancel_when_hanging = async {
            while ending != Ending::Cancelled || self.up.cloud.world().faults[0].times != Some(0) {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            cancel().await;
            std::future::pending().await
        };
        tokio::select! {
            ended = follow => ended,
            never = cancel_when_hanging => never,
        }
    }

    async fn apply(&mut self, index: usize, mode: PlanMode, ending: Ending, victim: &str) {
        let name = NAMES[index];
        match ending {
            Ending::Failure => {
                self.up.cloud.inject(Fault::new(Operation::Create, Effect::Error).named(victim).times(1))
            }
            Ending::Cancelled => {
                self.up.cloud.inject(Fault::new(Operation::Create, Effect::Hang).named(victim).times(1))
            }
            _ => {}
        }
        let request = request(&self.client, &self.up).await;
        let (phase, approved) = self
            .run_to_end(StartRunsRequest { deployments: vec![name.into()], mode: mode.into(), ..request }, ending)
            .await;
        self.up.cloud.clear_faults();

        let outputs = self.read_outputs(index).await;
        for (output, before) in &self.outputs[index] {
            let now = outputs.get(output).unwrap_or_else(|| panic!("{output} has lost its value"));
            assert!(ending != Ending::Declined || now == before, "{output} changed without approval");
        }
        assert!(!json!(outputs).to_string().contains("null"), "{outputs:?}");
        if let Some(hosts) = outputs.get("hosts").filter(|hosts| self.outputs[index].get("hosts") != Some(hosts)) {
            let count = hosts.as_array().unwrap().len();
            assert!(
                mode == PlanMode::RefreshOnly || count == self.designs[index].size as usize,
                "{hosts} lacks a host"
            );
        }
        self.outputs[index] = outputs;

        let (published, is_done) = (self.read_published().await, phase == Phase::Succeeded && mode == PlanMode::Normal);
        for value in [name, "nets"] {
            let has_changed = published.get(value) != self.published.get(value);
            assert!(!has_changed || approved.contains_key(value), "`{value}` changed unseen");
            if has_changed || is_done {
                match self.value_of(value) {
                    Some(expected) => self.published.insert(value.to_owned(), expected),
                    None => self.published.remove(value),
                };
            }
        }
        if is_done {
            let request = ExportStateRequest { stack: "demo".into(), deployment: name.into(), version: 0 };
            self.exports[index]
                .push((self.client.export_state(request).await.unwrap().raw, self.published.get(name).cloned()));
        }
    }

    async fn roll_back(&mut self, index: usize, export: usize) {
        let (name, (raw, then)) = (NAMES[index], self.exports[index][export].clone());
        let target = StateTarget { stack: "demo".into(), deployment: name.into(), ..Default::default() };
        let file = File { path: DEPLOYMENTS.into(), content: self.up.read(DEPLOYMENTS).into(), ..Default::default() };
        self.client.import_state_with_files(target, raw, vec![file]).await.unwrap();
        self.outputs[index] = self.read_outputs(index).await;
        match then {
            Some(value) => self.published.insert(name.to_owned(), value),
            None => self.published.remove(name),
        };
        if self.published.contains_key("nets") {
            self.published.insert("nets".to_owned(), self.value_of("nets").unwrap());
        }
    }

    /// Plans or applies a downstream deployment, which must destroy just what is no longer published.
    async fn run_downstream(&mut self, index: usize, plan_only: bool) {
        let lists = [NAMES[index], "nets"].into_iter().filter_map(|name| self.published.get(name)?.as_array());
        let keys: BTreeSet<_> = lists.flatten().map(ToString::to_string).collect();
        let request = StartRunsRequest {
            stack: "down".into(),
            deployments: vec![NAMES[index].into()],
            plan_only,
            auto_approve: true,
            ..request(&self.client, &self.down).await
        };
        let run = start(&self.client, request).await;
        let events = crate::common::events(&self.client, &run.id).await;
        let status = events.last().and_then(|last| last.status()).unwrap();
        assert_eq!(status.phase(), Phase::Succeeded, "{events:?}");
        assert_eq!(status.planned.unwrap().remove as usize, self.records[index].difference(&keys).count());
        if !plan_only {
            self.records[index] = keys;
        }
    }
}

async fn history(seed: u64) {
    let up = Stack::new(UPSTREAM);
    let (server, down, mut random) = (up.serve(&[]), up.beside("down", DOWNSTREAM), fastrand::Rng::with_seed(seed));
    let designs = [Design { zone: 0, size: 2, block: Block::All }; 2];
    let (published, outputs, exports, records) = Default::default();
    let mut world = World { client: server.operator().await, up, down, designs, published, outputs, exports, records };
    world.write();
    for index in 0..2 {
        world.apply(index, PlanMode::Normal, Ending::Approved, "").await;
    }
    for step in 0..STEPS {
        let index = random.usize(..2);
        let design = &mut world.designs[index];
        match random.u8(..6) {
            0 | 1 => design.zone += 1,
            2 => design.size = random.u32(1..4),
            3 => design.block = random.choice([Block::All, Block::First, Block::Absent]).unwrap(),
            4 => {
                // A host vanishes behind the stack's back.
                let hosts = world.up.cloud.ids().into_iter().filter(|id| id.starts_with("host")).collect::<Vec<_>>();
                random.choice(hosts).inspect(|id| world.up.cloud.with(|cloud| drop(cloud.objects.remove(id))));
            }
            _ => {}
        }
        world.write();

        use Ending::*;
        let (index, action) = (if random.u8(..4) == 0 { 1 - index } else { index }, random.u8(..8));
        let ending = random.choice([Approved, Approved, Declined, LeftDeferred, Failure, Cancelled]).unwrap();
        let context =
            format!("seed {seed}, step {step}: {} of {:?}, action {action}, {ending:?}", NAMES[index], world.designs);
        let _on_failure = OnFailure(&context);
        match action {
            0 => world.apply(index, PlanMode::RefreshOnly, Approved, "").await,
            1 => world.roll_back(index, random.usize(..world.exports[index].len())).await,
            _ => world.apply(index, PlanMode::Normal, ending, if random.bool() { "host" } else { NAMES[index] }).await,
        }
        assert_eq!(world.read_published().await, world.published);
        assert_eq!(world.read_outputs(1 - index).await, world.outputs[1 - index]);
        for index in 0..2 {
            world.run_downstream(index, random.bool()).await;
        }
    }
}

struct OnFailure<'a>(&'a str);

impl Drop for OnFailure<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}
