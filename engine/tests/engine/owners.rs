//! One object has one owner, and is not deleted while another address holds it.

use std::time::Duration;

use stackwire_engine::Mode;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::fixture::{Fixture, NOTHING, object};

/// With an identity, and without.
const TYPES: [&str; 2] = ["lab_object", "lab_item"];
const NEW: &str = "stack.inner.component.new";

/// `old` is a component of the root stack. `new` lies in an embedded stack, with a provider block of its own.
struct Layout {
    region_of_new: &'static str,
    old_waits: bool,
    new_waits: bool,
}

const SIDE_BY_SIDE: Layout = Layout { region_of_new: "eu", old_waits: false, new_waits: false };
const NEW_FIRST: Layout = Layout { old_waits: true, ..SIDE_BY_SIDE };
const OLD_FIRST: Layout = Layout { new_waits: true, ..SIDE_BY_SIDE };

impl Layout {
    fn files(&self, old: &str, new: &str) -> String {
        let after_new = if self.old_waits { "stack.inner" } else { "" };
        let after_old = if self.new_waits { "component.old" } else { "" };
        format!(
            r#"
#- main.tfcomponent.hcl
@lab
provider "lab" "main" {{
  config {{ region = "eu" }}
}}
component "old" {{
  source     = "./old"
  providers  = {{ lab = provider.lab.main }}
  depends_on = [{after_new}]
}}
stack "inner" {{
  source     = "./inner"
  depends_on = [{after_old}]
}}
#- inner/main.tfcomponent.hcl
@lab
provider "lab" "own" {{
  config {{ region = "{}" }}
}}
component "new" {{
  source    = "../new"
  providers = {{ lab = provider.lab.own }}
}}
#- old/main.tf
@lab
{old}
#- new/main.tf
@lab
{new}"#,
            self.region_of_new
        )
    }

    /// A stack whose component `old` has `db-1`. From now on a create of `db` makes that very object.
    async fn with_db(&self, ty: &str) -> Fixture {
        let mut fixture = Fixture::new();
        fixture.configure(&self.files(&db(ty, "db"), ""));
        assert_eq!(fixture.changes().await, ["create db-1"]);
        fixture
            .cloud
            .inject(Fault::new(Operation::Create, Effect::Overwrite).named("db").after(Duration::from_secs(2)));
        fixture
    }
}

fn db(ty: &str, label: &str) -> String {
    format!("resource \"{ty}\" \"{label}\" {{ name = \"db\" }}\n")
}

fn imported(ty: &str, label: &str) -> String {
    db(ty, label) + &format!("import {{\nto = {ty}.{label}\nid = \"db-1\"\n}}\n")
}

fn forgotten(ty: &str) -> String {
    format!("removed {{\nfrom = {ty}.db\nlifecycle {{ destroy = false }}\n}}\n")
}

#[tokio::test(start_paused = true)]
async fn an_import_of_a_held_object_is_refused_whether_its_owner_keeps_or_deletes_it() {
    for (ty, layout) in TYPES.into_iter().flat_map(|ty| [(ty, NEW_FIRST), (ty, OLD_FIRST)]) {
        let mut fixture = layout.with_db(ty).await;
        // What the state says of the object is out of date.
        fixture.cloud.with(|world| world.objects.get_mut("db-1").unwrap()["value"] = "drifted".into());
        for (old, new) in [(db(ty, "db"), imported(ty, "db")), (String::new(), imported(ty, "db"))] {
            fixture.configure(&layout.files(&old, &new));
            let advice = format!("state mv 'component.old.{ty}.db' '{NEW}.{ty}.db'");
            assert!(fixture.refuses(&[&advice, "`removed`"]).await, "{:?}", fixture.events.diagnostics());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_import_takes_over_what_its_owner_forgets_and_the_object_never_has_both() {
    for (ty, layout) in TYPES.into_iter().flat_map(|ty| [(ty, NEW_FIRST), (ty, OLD_FIRST)]) {
        let mut fixture = layout.with_db(ty).await;
        fixture.configure(&layout.files(&forgotten(ty), &imported(ty, "db")));
        *fixture.store.watcher.lock() = Some(Box::new(|state| assert!(crate::store::objects(state).count() < 2)));
        assert_eq!(fixture.changes().await, NOTHING);
        assert_eq!(fixture.owners(), [format!("{NEW}.{ty}.db = db-1")]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_is_not_deleted_while_its_import_is_deferred() {
    let layout = Layout { region_of_new: "${component.region.id}", ..SIDE_BY_SIDE };
    let mut fixture = SIDE_BY_SIDE.with_db("lab_object").await;
    let region = format!(
        "\n#- inner/region.tfcomponent.hcl\nprovider \"lab\" \"plain\" {{}}\ncomponent \"region\" {{\n\
         source = \"../region\"\nproviders = {{ lab = provider.lab.plain }}\n}}\n\
         #- region/main.tf\n@lab\n{}output \"id\" {{ value = lab_object.region.id }}",
        object("region", "")
    );
    fixture.configure(&(layout.files("", &imported("lab_object", "db")) + &region));
    assert!(
        fixture.refuses(&["component.old.lab_object.db", "not known yet"]).await,
        "{:?}",
        fixture.events.diagnostics()
    );
    fixture.configure(&(layout.files(&db("lab_object", "db"), &imported("lab_object", "db")) + &region));
    assert_eq!(fixture.changes().await, ["create region-1"]);
}

#[tokio::test(start_paused = true)]
async fn two_imports_of_one_object_are_refused() {
    let mut fixture = SIDE_BY_SIDE.with_db("lab_item").await;
    fixture.configure(
        &SIDE_BY_SIDE.files(&(forgotten("lab_item") + &imported("lab_item", "a")), &imported("lab_item", "b")),
    );
    assert!(fixture.refuses(&["both import", "lab_item.a", "lab_item.b"]).await);
}

#[tokio::test(start_paused = true)]
async fn an_import_of_a_deposed_object_is_refused() {
    let module = |zone| object("db", &format!("zone = \"{zone}\"\nlifecycle {{ create_before_destroy = true }}"));
    let mut fixture = Fixture::new();
    fixture.configure_module(&module("a"));
    fixture.changes().await;
    fixture.configure_module(&module("b"));
    fixture.cloud.inject(Fault::new(Operation::Delete, Effect::Error).times(1));
    assert!(!fixture.round(Mode::Normal).await);
    fixture.configure_module(&(module("b") + &imported("lab_object", "kept")));
    assert!(fixture.refuses(&["lab_object.db (deposed"]).await);
}

#[tokio::test(start_paused = true)]
async fn one_id_under_other_provider_settings_is_another_object() {
    let layout = Layout { region_of_new: "us", ..NEW_FIRST };
    let mut fixture = layout.with_db("lab_item").await;
    fixture.configure(&layout.files(&db("lab_item", "db"), &imported("lab_item", "db")));
    assert!(fixture.plan(Mode::Normal).await.is_some());
    fixture.configure(&layout.files("", &db("lab_item", "db")));
    assert_eq!(fixture.changes().await, ["create db-1", "delete db-1"]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_created_again_is_forgotten_at_the_address_that_was_to_delete_it() {
    for ty in TYPES {
        let mut fixture = NEW_FIRST.with_db(ty).await;
        fixture.configure(&NEW_FIRST.files("", &db(ty, "db")));
        assert_eq!(fixture.changes().await, ["create db-1"]);
        assert!(fixture.events.contains_text(&format!("component.old.{ty}.db was to be deleted")));
        assert_eq!(fixture.owners(), [format!("{NEW}.{ty}.db = db-1")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_and_a_delete_of_one_object_do_not_overlap() {
    let mut logs = std::collections::BTreeSet::new();
    for seed in 0..20 {
        let mut fixture = SIDE_BY_SIDE.with_db("lab_item").await;
        *fixture.store.jitter.lock() = Some(fastrand::Rng::with_seed(seed));
        // Side by side, this delete would strike after the create.
        fixture.cloud.inject(Fault::new(Operation::Delete, Effect::Delay).after(Duration::from_secs(60)));
        fixture.configure(&SIDE_BY_SIDE.files("", &db("lab_item", "db")));
        logs.insert(fixture.changes().await.join(", "));
        assert_eq!((fixture.cloud.ids().len(), fixture.cloud.ids()), (1, fixture.stored_ids()), "seed {seed}");
    }
    assert_eq!(Vec::from_iter(logs), ["create db-1", "delete db-1, create db-2"]);
}

#[tokio::test(start_paused = true)]
async fn the_old_address_is_forgotten_also_if_its_component_is_skipped() {
    let mut fixture = NEW_FIRST.with_db("lab_item").await;
    fixture.configure(&NEW_FIRST.files("", &(db("lab_item", "db") + &object("other", ""))));
    fixture.cloud.inject(Fault::new(Operation::Create, Effect::Error).named("other"));
    assert!(!fixture.round(Mode::Normal).await);
    assert_eq!(fixture.owners(), [format!("{NEW}.lab_item.db = db-1")]);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_makes_the_same_object_does_not_delete_it_as_deposed() {
    let module = |zone| object("db", &format!("zone = \"{zone}\"\nlifecycle {{ create_before_destroy = true }}"));
    let mut fixture = Fixture::new();
    fixture.configure_module(&module("a"));
    fixture.changes().await;
    fixture.configure_module(&module("b"));
    fixture.cloud.inject(Fault::new(Operation::Create, Effect::Overwrite));
    assert_eq!(fixture.changes().await, ["create db-1"]);
    assert_eq!(fixture.owners(), ["component.main.lab_object.db = db-1"]);
}

#[tokio::test(start_paused = true)]
async fn of_two_owners_in_the_state_only_the_last_deletes_the_object() {
    let mut fixture = OLD_FIRST.with_db("lab_item").await;
    fixture.configure(&OLD_FIRST.files(&db("lab_item", "db"), &db("lab_item", "db")));
    fixture.changes().await;
    assert_eq!(fixture.stored_ids(), ["db-1", "db-1"]);
    fixture.configure(&OLD_FIRST.files("", &db("lab_item", "db")));
    assert_eq!(fixture.changes().await, NOTHING);
    assert!(fixture.events.contains_text("will be forgotten, not deleted"));
    assert_eq!(fixture.changes_in(Mode::Destroy).await, ["delete db-1"]);
}
