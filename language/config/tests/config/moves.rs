//! Where `moved` blocks take instances, and what `removed` blocks cover.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use stackwire_addrs::{ConfigResource, ResourceInstance};

use crate::fixture::{check_module, tree};

/// Expands each line `FROM -> TO` into a `moved` block.
fn with_blocks(fixture: &str) -> String {
    let expand = |line: &str| match line.split_once(" -> ") {
        Some((from, to)) => format!("moved {{\n  from = {from}\n  to = {to}\n}}\n"),
        None => format!("{line}\n"),
    };
    fixture.lines().map(expand).collect()
}

/// Where each instance ends up.
fn moves(fixture: &str, state: &[&str]) -> String {
    let state: Vec<ResourceInstance> = state.iter().map(|addr| addr.parse().unwrap()).collect();
    let results = tree(&with_blocks(fixture)).apply_moves(&state);
    let end = |instance| results.moved.get(instance).unwrap_or(instance);
    assert_eq!(state.iter().map(end).collect::<BTreeSet<_>>().len(), state.len(), "two instances share an address");
    let moved =
        state.iter().map(|it| if end(it) == it { format!("{it} stays\n") } else { format!("{it} -> {}\n", end(it)) });
    moved.chain(results.blocked.iter().map(|it| format!("blocked: {} -> {}\n", it.actual, it.wanted))).collect()
}

#[test]
fn chains_are_followed_in_any_written_order() {
    let fixture = r#"
lab_item.third["x"] -> lab_object.last
lab_item.second -> lab_item.third
lab_item.other -> lab_item.third["y"]
lab_item.first -> lab_item.second"#;
    assert_snapshot!(moves(fixture, &[r#"lab_item.first["x"]"#, r#"lab_item.first["z"]"#, "lab_item.other", "lab_item.other[1]"]), @r#"
    lab_item.first["x"] -> lab_object.last
    lab_item.first["z"] -> lab_item.third["z"]
    lab_item.other -> lab_item.third["y"]
    lab_item.other[1] stays
    "#);
}

#[test]
fn a_call_moves_with_all_below_it() {
    let fixture = r#"
module.old -> module.new
module.new[1] -> module.new["b"]
module.new[0].lab_item.a -> lab_item.out
module.single -> module.keyed["k"]"#;
    let state = [
        "module.old[0].lab_item.a[3]",
        "module.old[0].lab_item.b",
        "module.old[1].module.dns.data.lab_echo.a",
        "module.older.lab_item.a",
        "module.single.lab_item.a",
        "module.single[0].lab_item.a",
    ];
    assert_snapshot!(moves(fixture, &state), @r#"
    module.old[0].lab_item.a[3] -> lab_item.out[3]
    module.old[0].lab_item.b -> module.new[0].lab_item.b
    module.old[1].module.dns.data.lab_echo.a -> module.new["b"].module.dns.data.lab_echo.a
    module.older.lab_item.a stays
    module.single.lab_item.a -> module.keyed["k"].lab_item.a
    module.single[0].lab_item.a stays
    "#);
}

#[test]
fn a_called_module_moves_within_each_of_its_instances() {
    let fixture = r#"
module "site" {
  source = "./site"
  count  = 2
}
module.site -> module.site[0]
module.former -> module.site[1]
#- m/site/main.tf
lab_item.a -> module.inner.lab_item.b"#;
    let state = ["module.site.lab_item.a", "module.former.lab_item.a[0]", "module.site[7].lab_item.a", "lab_item.a"];
    assert_snapshot!(moves(fixture, &state), @r"
    module.site.lab_item.a -> module.site[0].module.inner.lab_item.b
    module.former.lab_item.a[0] -> module.site[1].module.inner.lab_item.b[0]
    module.site[7].lab_item.a -> module.site[7].module.inner.lab_item.b
    lab_item.a stays
    ");
}

#[test]
fn count_implies_a_move_unless_a_block_mentions_the_resource() {
    let fixture = r#"
resource "lab_item" "counted" { count = 2 }
resource "lab_item" "single" {}
resource "lab_item" "keyed" { for_each = {} }
resource "lab_item" "mentioned" { count = 2 }
lab_item.other -> lab_item.mentioned[1]"#;
    let state =
        ["lab_item.counted", "lab_item.single[0]", "lab_item.single[1]", "lab_item.keyed", "lab_item.mentioned"];
    assert_snapshot!(moves(fixture, &state), @r"
    lab_item.counted -> lab_item.counted[0]
    lab_item.single[0] -> lab_item.single
    lab_item.single[1] stays
    lab_item.keyed stays
    lab_item.mentioned stays
    ");
}

#[test]
fn nothing_moves_onto_an_occupied_address() {
    let fixture = r#"
resource "lab_item" "counted" { count = 1 }
lab_item.a -> lab_item.b
module.a -> module.b"#;
    let state = [
        "lab_item.counted",
        "lab_item.counted[0]",
        "lab_item.a[0]",
        "lab_item.b[1]",
        "module.a[0].lab_item.x",
        "module.a[1].lab_item.x",
        "module.b[0].lab_item.y",
    ];
    assert_snapshot!(moves(fixture, &state), @r"
    lab_item.counted stays
    lab_item.counted[0] stays
    lab_item.a[0] stays
    lab_item.b[1] stays
    module.a[0].lab_item.x stays
    module.a[1].lab_item.x -> module.b[1].lab_item.x
    module.b[0].lab_item.y stays
    blocked: lab_item.counted -> lab_item.counted[0]
    blocked: lab_item.a[0] -> lab_item.b[0]
    blocked: module.a[0].lab_item.x -> module.b[0].lab_item.x
    ");
}

#[test]
fn an_instance_that_moved_away_cannot_be_declared() {
    let tree = tree(&with_blocks("\nlab_item.a[1] -> lab_item.b\nmodule.a -> module.a[0]"));
    let resource = |addr: &str| tree.moves.check_declared(&addr.parse().unwrap()).is_some();
    let module = |addr: &str| tree.moves.check_declared_module(&addr.parse().unwrap()).is_some();
    assert_eq!(["lab_item.a[0]", "lab_item.a[1]", "lab_item.b"].map(resource), [false, true, false]);
    assert_eq!(["module.a", "module.a[0]"].map(module), [true, false]);
}

#[test]
fn moves_that_contradict_each_other_stop_only_a_plan() {
    assert_snapshot!(check_module(&with_blocks(r#"
resource "lab_item" "declared" {}
lab_item.declared -> lab_item.new
lab_item.same -> lab_item.same
lab_item.a -> lab_item.b
lab_item.a -> lab_item.b
lab_item.a -> lab_item.c
lab_item.d -> lab_item.b
module.x -> module.y
module.y -> module.x
removed { from = lab_item.declared }"#)), @r"
    plan m/main.tf:2:1: Moved object is still declared: This block moves `lab_item.declared` to `lab_item.new`, but `lab_item.declared` is still declared. Declare it at its new address instead.
    plan m/main.tf:6:1: Move goes nowhere: This block moves `lab_item.same` to the same address.
    plan m/main.tf:18:1: Ambiguous moves: This block moves `lab_item.a` to `lab_item.c`, but the one on line 10 of `m/main.tf` moves `lab_item.a` to `lab_item.b`.
    plan m/main.tf:22:1: Ambiguous moves: This block moves `lab_item.d` to `lab_item.b`, but the one on line 10 of `m/main.tf` moves `lab_item.a` to `lab_item.b`.
    plan m/main.tf:26:1: Moves form a cycle: These `moved` blocks form a cycle: `module.x` to `module.y`, `module.y` to `module.x`.
    plan m/main.tf:1:1: Removed object is still declared: The block on line 34 of `m/main.tf` removes this, but it is still declared.
    ");
}

#[test]
fn moves_of_a_caller_and_its_module_conflict_only_where_the_keys_can_meet() {
    let fixture = |repetition: &str| {
        let call = format!("\nmodule \"site\" {{\n  source = \"./site\"\n  {repetition}\n}}");
        with_blocks(&format!(
            "{call}\nmodule.site.lab_item.a -> lab_item.a\n#- m/site/main.tf\nlab_item.a -> lab_item.b"
        ))
    };
    assert!(check_module(&fixture("")).contains("Ambiguous moves"));
    assert_eq!(check_module(&fixture("count = 1")), "");
}

#[test]
fn mistakes_in_addresses() {
    assert_snapshot!(check_module(&with_blocks(r#"
lab_item.a -> module.b
"lab_item.a" -> lab_item.b.id
lab_item.a[local.key] -> lab_item.b
removed { from = lab_item.a[0] }
removed { from = data.lab_echo.a }
removed {
  from = lab_item.c
  provisioner "file" {}
}"#)), @r"
    validate m/main.tf:1:1: Invalid move: `from` and `to` must both be resources, or both be module calls.
    validate m/main.tf:6:10: Invalid address: This must be the address of a resource or a module call, without quotes, such as `aws_instance.web[0]` or `module.network`.
    validate m/main.tf:7:8: Invalid address: This must be the address of a resource or a module call, without quotes, such as `aws_instance.web[0]` or `module.network`.
    validate m/main.tf:10:10: Invalid address: Each key here must be a literal string or whole number.
    validate m/main.tf:13:18: Invalid address: A `removed` block is about all instances, so its address has no keys.
    validate m/main.tf:14:18: Invalid address: Only a managed resource has an object to destroy or forget. Just delete the block of any other.
    validate m/main.tf:17:3: Invalid provisioner: A provisioner in a `removed` block needs `when = destroy`, and `from` must be a resource.
    ");
}

#[test]
fn the_most_specific_removed_block_covers_a_resource() {
    let tree = tree(
        r#"
module "kept" { source = "./kept" }
removed { from = module.gone }
removed {
  from = module.gone.module.db.lab_item.disk
  lifecycle { destroy = false }
}
#- m/kept/main.tf
removed { from = lab_item.old }
removed {
  from = lab_item.old
  lifecycle { destroy = false }
}"#,
    );
    let destroys = |addr: &str| tree.removed_block(&addr.parse::<ConfigResource>().unwrap()).map(|(_, it)| it.destroy);
    assert_eq!(destroys("module.gone.module.db.lab_item.disk"), Some(false));
    assert_eq!(destroys("module.gone.module.db.lab_item.other"), Some(true));
    assert_eq!(destroys("module.kept.lab_item.old"), Some(false));
    assert_eq!(destroys("module.kept.lab_item.other"), None);
    assert_eq!(destroys("lab_item.old"), None);
}
