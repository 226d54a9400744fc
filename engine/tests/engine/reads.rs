//! When objects are read, and which. The clock is paused, so every time is exact.

use std::time::Duration;

use stackwire_engine::{Mode, Refresh};
use stackwire_test_provider::{Effect, Fault, Operation};
use tokio::time::Instant;

use crate::fixture::{Fixture, object};

const MINUTE: Duration = Duration::from_secs(60);

/// Components in a chain, each with a configuration of its own and two objects in a chain.
fn chain(length: usize, value: &str) -> String {
    let component = |index: usize| {
        let after = index.checked_sub(1).map_or(format!("\"{value}\""), |it| format!("component.c{it}.id"));
        format!(
            "provider \"lab\" \"p{index}\" {{}}\ncomponent \"c{index}\" {{\n source = \"./m\"\n \
             inputs = {{ name = \"c{index}\", after = {after} }}\n providers = {{ lab = provider.lab.p{index} }}\n}}\n"
        )
    };
    let module = r#"
variable "name" {}
variable "after" {}
resource "lab_object" "a" {
  name  = "${var.name}.a"
  value = var.after
}
resource "lab_object" "b" {
  name  = "${var.name}.b"
  needs = [lab_object.a.id]
}
output "id" { value = lab_object.b.id }"#;
    format!(
        "\n#- main.tfcomponent.hcl\n@lab\n{}#- m/main.tf\n@lab\n{module}",
        String::from_iter((0..length).map(component))
    )
}

async fn applied(files: &str) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.configure(files);
    fixture.changes().await;
    fixture
}

#[tokio::test(start_paused = true)]
async fn reads_wait_for_no_dependency_and_for_a_bounded_number_of_processes() {
    for (length, turns) in [(5, 1), (40, 2)] {
        let mut fixture = applied(&chain(length, "old")).await;
        fixture.cloud.inject(Fault::new(Operation::Read, Effect::Delay).after(MINUTE));
        let began = Instant::now();
        fixture.plan(Mode::Normal).await.unwrap();
        assert_eq!(began.elapsed().as_secs() / 60, turns, "{length}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_the_plan_never_comes_to_reports_nothing() {
    let mut fixture = applied(&chain(3, "old")).await;
    fixture.cloud.inject(Fault::new(Operation::Plan, Effect::Error).named("c0.b").after(MINUTE).saying("first"));
    fixture.cloud.inject(Fault::new(Operation::Read, Effect::Error).named("c2.a").saying("second"));
    assert!(fixture.refuses(&["first"]).await);
    assert_eq!(fixture.events.diagnostics().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn only_what_shows_a_change_is_read_with_what_depends_on_it() {
    let module = |value: &str| {
        [object("a", &format!("value = \"{value}\"")), object("b", "needs = [lab_object.a.id]"), object("c", "")]
            .concat()
    };
    let mut fixture = Fixture::new();
    fixture.configure_module(&module("old"));
    fixture.changes().await;
    fixture.refresh = Refresh::Changed;
    fixture.cloud.with(|world| world.objects.values_mut().for_each(|it| it["value"] = "drifted".into()));
    assert_eq!(fixture.changes().await, crate::fixture::NOTHING);

    fixture.configure_module(&module("new"));
    assert_eq!(fixture.changes().await, ["update a-1", "update b-1"]);
    fixture.refresh = Refresh::All;
    assert_eq!(fixture.changes().await, ["update c-1"]);
}
