//! Kills applies at seeded moments, and checks that no object is ever lost.
//!
//! `CRASH_KILLS` says how many, and `CRASH_SEED` picks other moments.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value as Json;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::support::{Stack, TIMEOUT};

/// Each generation updates, creates, deletes and replaces in both orders, and takes two rounds. An object's `data` is
/// its address, as a tag would be in a real cloud.
const FILES: &str = r#"
#- main.tfcomponent.hcl
variable "generation" { type = number }
provider "lab" "main" {}
component "net" {
  source    = "./net"
  inputs    = { generation = var.generation }
  providers = { lab = provider.lab.main }
}
component "app" {
  for_each  = toset(["a", "b"])
  source    = "./app"
  inputs    = { name = each.key, base = component.net.base, disks = component.net.disks }
  providers = { lab = provider.lab.main }
}
#- net/main.tf
variable "generation" { type = number }
resource "lab_object" "base" {
  name  = "base"
  value = var.generation
  data  = "component.net.lab_object.base"
}
resource "lab_object" "cert" {
  name  = "cert"
  zone  = var.generation
  data  = "component.net.lab_object.cert"
  lifecycle { create_before_destroy = true }
}
resource "lab_object" "listener" {
  name  = "listener"
  needs = [lab_object.cert.id]
  data  = "component.net.lab_object.listener"
}
resource "lab_object" "disk" {
  count = 2
  name  = "disk${count.index}"
  zone  = var.generation
  needs = [lab_object.base.id]
  data  = "component.net.lab_object.disk[${count.index}]"
}
output "base" { value = lab_object.base.id }
output "disks" { value = lab_object.disk[*].id }
#- app/main.tf
variable "name" { type = string }
variable "base" { type = string }
variable "disks" { type = list(string) }
resource "lab_object" "mount" {
  for_each = toset(var.disks)
  name     = "${var.name}-${each.key}"
  needs    = [var.base]
  data     = "component.app[\"${var.name}\"].lab_object.mount[\"${each.key}\"]"
}
"#;
const OBJECTS: usize = 9;
/// How many changes a later generation makes. The first makes one for each object.
const CHANGES: usize = 16;

#[test]
async fn killed_applies_lose_no_object() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().expect("a whole number"));
    let (kills, seed) = (setting("CRASH_KILLS", 4), setting("CRASH_SEED", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut killed, mut tally) = (0, BTreeMap::new());
    while killed < kills {
        let stack = Stack::new(FILES);
        for generation in 0..4 {
            let variable = format!("--var=generation={generation}");
            let changes = random.usize(..=if generation == 0 { OBJECTS } else { CHANGES });
            let delay = Duration::from_micros(random.u64(..if changes == 0 { 300_000 } else { 8_000 }));
            println!("seed {seed}, generation {generation}: killing {delay:?} after change {changes}");
            // A kill that comes after the end is not counted.
            killed += u64::from(kill_apply(&stack, &variable, changes, delay));
            recover(&stack, &variable).for_each(|finding| *tally.entry(finding).or_insert(0) += 1);
            converge(&stack, &variable, generation);
            if killed == kills {
                break;
            }
        }
        stack.run(&["destroy", "--auto-approve"]).succeeds();
        assert_eq!((stack.cloud.ids(), stack.cloud.world().misuse), (vec![], vec![]));
    }
    println!("{killed} kills lost no object. Notes: {tally:?}");
    assert!(kills < 100 || tally.len() == 3, "the kills missed a kind of moment: {tally:?}");
}

/// Kills an apply some time after the cloud has seen so many changes. Says whether it was still going.
fn kill_apply(stack: &Stack, variable: &str, changes: usize, delay: Duration) -> bool {
    for operation in [Operation::Create, Operation::Update, Operation::Delete] {
        stack.cloud.inject(Fault::new(operation, Effect::Delay).after(Duration::from_millis(5)));
    }
    stack.cloud.take_log();
    let (mut apply, began) = (stack.spawn(&["apply", "--auto-approve", variable]), Instant::now());
    // Not `wait_until`, whose pauses grow longer than the moments that matter here.
    while stack.cloud.with(|world| world.log.len()) < changes && !apply.has_ended() {
        assert!(began.elapsed() < TIMEOUT, "the apply hangs: {}", apply.output());
        thread::sleep(Duration::from_millis(1));
    }
    thread::sleep(delay);
    let output = apply.kill();
    assert!(matches!(output.code, None | Some(0)), "{output}");
    crate::stopping::await_providers_end(stack);
    stack.cloud.clear_faults();
    output.code.is_none()
}

/// Accounts for every object, and resolves the notes as a user would. Gives what became of each note.
fn recover(stack: &Stack, variable: &str) -> impl Iterator<Item = &'static str> {
    let state = stack.run(&["state", "show", "--json"]).succeeds().json();
    let known = ids_in(&state);
    let mut strays = stack.cloud.world().objects;
    strays.retain(|id, _| !known.contains(id));

    let mut findings = Vec::new();
    for note in list(&state["notes"]) {
        if note["change"] != "CREATE" {
            findings.push("left to the refresh");
            continue;
        }
        let stray = strays.iter().find(|(_, object)| object["data"]["value"] == note["address"]);
        let (finding, flag) = match stray.map(|(id, _)| id.clone()) {
            Some(id) => ("adopted", strays.remove(&id).map(|_| format!("--id={id}")).unwrap()),
            None => ("cleared", "--clear".to_owned()),
        };
        stack
            .run(&["state", "resolve", note["address"].as_str().unwrap(), &flag, variable, "--auto-approve"])
            .succeeds();
        findings.push(finding);
    }
    assert!(strays.is_empty(), "in no state and named by no note: {strays:#?}\n{state:#}");
    findings.into_iter()
}

fn converge(stack: &Stack, variable: &str, generation: u32) {
    stack.run(&["apply", "--auto-approve", variable]).succeeds().never_says("interrupted");
    stack.run(&["plan", "--detailed-exitcode", variable]).succeeds();
    let (state, objects) = (stack.run(&["state", "show", "--json"]).json(), stack.cloud.world().objects);
    assert_eq!(ids_in(&state), objects.keys().cloned().collect(), "{state:#}");
    assert_eq!((objects.len(), list(&state["notes"])), (OBJECTS, &[][..]), "{state:#}");
    assert_eq!(objects["base-1"]["value"], generation.to_string());
}

fn ids_in(state: &Json) -> BTreeSet<String> {
    let id = |object: &Json| {
        let value: Json = serde_json::from_str(object["value"]["json"].as_str().unwrap()).unwrap();
        value["id"].as_str().unwrap().to_owned()
    };
    list(&state["objects"]).iter().map(id).collect()
}

/// Protobuf's JSON leaves out an empty list.
fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}
