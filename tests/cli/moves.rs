//! The `moved` blocks of `stackwire.hcl`, and `state mv` between deployments.

use crate::site::Site;

const NOTHING: [&str; 0] = [];
const KEY: &str =
    "resource \"lab_object\" \"key\" {\n  name  = \"${var.name}.key\"\n  value = sensitive(\"hunter2-secret\")\n}\n";

fn moved(from: &str, to: &str) -> String {
    format!("moved {{\n  from = {from}\n  to = {to}\n}}\n")
}

#[test]
async fn a_component_is_renamed_in_every_deployment() {
    for site in Site::both() {
        site.changes("apply");
        site.edit("main.tfcomponent.hcl", "component \"net\"", "component \"network\"");
        site.edit("main.tfcomponent.hcl", "component.net[", "component.network[");
        site.run("plan prod").fails().says("from = component.net\n").says("toset([\"eu\"])");

        site.stack.write("stackwire.hcl", &moved("component.net", "component.network"));
        site.run("plan --out next.plan").succeeds().says(r#"component.net["us"].lab_object.net"#).says("2 to move");
        assert_eq!(site.changes("apply --plan next.plan"), NOTHING);
        site.run("state list -d prod")
            .succeeds()
            .says(r#"component.network["eu"].lab_object.net"#)
            .never_says("component.net[");
        site.run("plan --detailed-exitcode").succeeds();
        assert_eq!(site.changes("destroy --all").len(), 9);
    }
}

#[test]
async fn a_resource_moves_to_another_component_also_when_that_is_left_out() {
    for site in Site::both() {
        site.changes("apply test");
        site.edit("app/main.tf", KEY, "");
        site.stack.write("stackwire.hcl", &moved("component.app[*].lab_object.key", "component.net[*].lab_object.key"));
        site.run("plan test").fails().says("does not declare `component.net.lab_object.key`");
        site.edit(
            "net/main.tf",
            "output",
            &(KEY.replace("var.name", "replace(var.name, \"net\", \"app\")") + "output"),
        );

        site.stack.write("stackwire.hcl", &moved("component.app.lab_object.key", "component.net.lab_object.key"));
        site.run("plan test").fails().says("write `component.app[*]`");
        site.stack.write("stackwire.hcl", &moved("component.app[*].lab_object.key", "component.net[*].lab_object.key"));
        assert_eq!(site.changes("apply test --exclude component.net"), NOTHING);
        assert_eq!(site.changes("apply test"), NOTHING);
        site.run("state show -d test component.net").succeeds().says("t.app.us.key").never_says("hunter2");
    }
}

#[test]
async fn a_move_that_would_lose_or_repeat_an_object_is_refused() {
    let site = Site::both().next().unwrap();
    site.changes("apply test");
    for (blocks, problem) in [
        (moved(r#"component.net["eu"]"#, r#"component.net["us"]"#), "The new address is taken"),
        (moved(r#"component.net["eu"]"#, r#"component.net["asia"]"#), "still declares"),
        (moved("component.net", "component.x") + &moved("component.x", "component.net"), "in a circle"),
        (moved("component.net", "stack.x"), "Both must be"),
        (moved("\"component.net\"", "component.x"), "without quotes"),
    ] {
        site.stack.write("stackwire.hcl", &blocks);
        site.run("apply test --auto-approve").fails().says(problem).says("stackwire.hcl");
    }
    site.stack.write("stackwire.hcl", "");
    assert_eq!(site.changes("apply test"), NOTHING);
    site.stack.write("more.tfcomponent.hcl", &moved("component.a", "component.b"));
    site.run("validate").fails().says("Put this one into `stackwire.hcl`");
}

#[test]
async fn state_moves_to_another_deployment_or_stack() {
    for site in Site::both() {
        site.changes("apply");
        let us = r#"state mv -d test component.app["us"] component.app["us"]"#;
        site.run(&format!("{us} --to-deployment prdo --auto-approve")).fails().says("no deployment `prdo`");
        site.run("state mv -d test component.app component.app --to-deployment prod --auto-approve")
            .fails()
            .says("already holds");
        site.run(&format!("{us} --to-deployment prod --dry-run")).succeeds().says("(in demo/prod)");
        site.run("state list -d prod").succeeds().never_says("us");

        site.run(&format!("{us} --to-deployment prod --auto-approve")).succeeds();
        site.run("state show -d prod").succeeds().says("t.app.us.web").never_says("hunter2");
        site.run("state list -d test").succeeds().never_says(r#"app["us"]"#);
        site.run("state mv -d test component.net[*] stack.s[*].component.n --to-stack other --auto-approve").succeeds();
        site.run("state list --stack other").succeeds().says(r#"stack.s["eu"].component.n.lab_object.net"#);
    }
}

#[test]
async fn a_region_is_retired_from_one_deployment_at_a_time() {
    let site = Site::both().next().unwrap();
    site.changes("apply");
    site.edit("main.tfdeploy.hcl", "env = \"t\"", "env = \"t\", regions = [\"us\"]");
    let advice = "for_each = setsubtract([\"eu\"], THE KEYS THAT ARE DECLARED)";
    site.run("plan test").fails().says(advice).says("component.app[each.key]");

    let keys = advice.replace("THE KEYS THAT ARE DECLARED", "var.regions");
    let removed = |name| {
        format!(
            "removed {{\n{keys}\nfrom = component.{name}[each.key]\nsource = \"./{name}\"\nproviders = {{ lab = provider.lab.main }}\n}}\n"
        )
    };
    site.stack.write("removed.tfcomponent.hcl", &(removed("app") + &removed("net")));
    assert_eq!(site.changes("apply --target component.net"), NOTHING);
    assert_eq!(site.changes("apply"), ["delete t.app.eu.key", "delete t.app.eu.web", "delete t.net.eu"]);
}

#[test]
async fn an_old_address_is_refused_and_a_moved_object_is_still_needed() {
    let site = Site::both().next().unwrap();
    site.edit("app/main.tf", "[var.net]", "[var.net, lab_object.key.id]");
    site.changes("apply prod");
    site.edit("app/main.tf", ", lab_object.key.id", "");
    site.edit("app/main.tf", KEY, "");
    let providers = "terraform {\n required_providers {\n lab = { source = \"example/lab\" }\n }\n}\n";
    site.stack.write("keys/main.tf", &(KEY.replace("${var.name}", "p.app.eu") + providers));
    let keys = "component \"keys\" {\n source = \"./keys\"\n providers = { lab = provider.lab.main }\n}";
    site.stack.write("keys.tfcomponent.hcl", keys);
    let (old, new) = (r#"component.app["eu"].lab_object.key"#, "component.keys.lab_object.key");

    site.stack.write("stackwire.hcl", &moved(old, &format!("{new}[\"x\"]")));
    site.run("plan prod").fails().says("and be deleted there").says("stackwire.hcl");
    site.stack.write("stackwire.hcl", &moved(old, new));
    site.run(&format!("plan prod --destroy --exclude {old}")).fails().says("is an old one").says(new);
    site.run(&format!("plan prod --target {old}")).fails().says("is an old one");
    assert_eq!(site.changes("apply prod --target component.keys"), NOTHING);
    assert_eq!(site.changes("destroy prod --exclude component.app"), NOTHING);

    site.edit("net/main.tf", "\"net\" {", "\"main\" {");
    site.edit(
        "net/main.tf",
        "lab_object.net.id }",
        "lab_object.main.id }\nmoved {\n from = lab_object.net\n to = lab_object.main\n}",
    );
    site.run("plan prod --destroy --exclude component.net.lab_object.net").fails().says("is an old one");
}
