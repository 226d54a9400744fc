//! `--target`, `--exclude` and `--replace`.

use crate::site::Site;

const NOTHING: [&str; 0] = [];

#[test]
async fn a_target_brings_only_the_instances_that_it_needs() {
    for site in Site::both() {
        let created = ["create t.app.eu.key", "create t.app.eu.web", "create t.net.eu"];
        assert_eq!(site.changes(r#"apply -d test --target component.app["eu"]"#), created);
        assert_eq!(site.changes("apply test").len(), 3);

        site.run("plan test --var size=2 --target component.app[*].lab_object.key --out next.plan")
            .succeeds()
            .says("Left out")
            .says(r#"component.app["us"].lab_object.web"#);
        site.run("apply --plan next.plan --target component.net").fails();
        assert_eq!(site.changes("apply --plan next.plan"), ["update t.net.eu", "update t.net.us"]);
        site.run("output -d test sizes").succeeds().says(r#""1""#).never_says(r#""2""#);
        assert_eq!(site.changes("apply test --var size=2"), ["update t.app.eu.web", "update t.app.us.web"]);
    }
}

#[test]
async fn what_is_excluded_stops_nothing_and_keeps_its_outputs() {
    for site in Site::both() {
        assert_eq!(site.changes(r#"apply test --exclude component.net["us"]"#).len(), 3);
        site.changes("apply test");
        site.edit("net/main.tf", "value = var.size", "value = var.missing\n  colour = 1");
        site.run("plan test").fails();
        let updated = ["update t.app.eu.web", "update t.app.us.web"];
        assert_eq!(site.changes("apply test --var size=2 --exclude component.net"), updated);

        site.edit("net/main.tf", "value = var.missing\n  colour = 1", "value = var.size");
        site.edit("app/main.tf", "value = var.size", "value = tonumber(var.name)\n  colour = 1");
        let updated = ["update t.net.eu", "update t.net.us"];
        assert_eq!(site.changes("apply test --var size=3 --exclude component.app.lab_object.web"), updated);
        site.run("output -d test sizes").succeeds().says(r#""2""#).never_says("stale");
    }
}

#[test]
async fn a_destroy_takes_dependents_along_and_keeps_what_is_needed() {
    for site in Site::both() {
        site.changes("apply test");
        let deleted = ["delete t.app.eu.key", "delete t.app.eu.web", "delete t.net.eu"];
        assert_eq!(site.changes(r#"destroy test --target component.net["eu"]"#), deleted);
        site.run("plan test --destroy --exclude component.app.lab_object.web")
            .succeeds()
            .says("is not destroyed, because");
        assert_eq!(site.changes("destroy test --exclude component.app.lab_object.web"), ["delete t.app.us.key"]);
        assert_eq!(site.changes("apply test").len(), 4);

        site.edit("net/main.tf", "value = var.size", "value = var.size\n  zone = \"other\"");
        assert_eq!(site.changes("apply test --exclude component.app"), NOTHING);
        site.run("plan test --exclude component.app --replace component.net").fails().says("needs it");
    }
}

#[test]
async fn a_replacement_is_made_once_and_a_wrong_address_is_refused() {
    for site in Site::both() {
        site.changes("apply test");
        site.run("plan test --replace component.app[*].lab_object.key --out next.plan")
            .succeeds()
            .says("was asked for");
        let replaced = ["create t.app.eu.key", "create t.app.us.key", "delete t.app.eu.key", "delete t.app.us.key"];
        assert_eq!(site.changes("apply --plan next.plan"), replaced);

        // The new key decides the instances of another block, which takes a second round.
        let later =
            "resource \"lab_object\" \"copy\" {\n for_each = toset([lab_object.key.id])\n name = \"copy\"\n}\noutput";
        site.edit("app/main.tf", "output", later);
        let changes = site.changes(r#"apply prod --replace component.app["eu"].lab_object.key"#);
        assert_eq!(changes.iter().filter(|it| it.ends_with("key")).collect::<Vec<_>>(), ["create p.app.eu.key"]);

        site.run("plan test --target component.ap").fails().says("Did you mean `component.app`?");
        site.run(r#"plan test --exclude component.app["asia"]"#).fails().says("Nothing to exclude");
        site.run("plan test --replace component.app.lab_object.key[3]").fails().says("Nothing to replace");
        site.run("plan test --target lab_object.key").fails().says("must begin with `component.NAME`");
    }
}

#[test]
async fn a_target_deletes_nothing_that_was_given_away_however_often_it_runs() {
    let site = Site::both().next().unwrap();
    site.changes("apply prod");
    site.stack.write("net/main.tf", "variable \"name\" {}\nvariable \"size\" {}\noutput \"id\" { value = \"none\" }");
    for _ in 0..2 {
        assert_eq!(site.changes("apply prod --target component.net"), NOTHING);
    }
}

#[test]
async fn a_partial_destroy_says_and_keeps_what_stays() {
    let site = Site::both().next().unwrap();
    site.stack.write("more.tfcomponent.hcl", "output \"net\" {\n type = string\n value = component.net[\"eu\"].id\n}");
    site.changes("apply prod");
    assert_eq!(site.changes("destroy prod --target component.net.lab_object.net"), NOTHING);
    site.run("output -d prod net").succeeds().says("p.net.eu");

    let partial = "prod --exclude component.app.lab_object.web";
    site.run(&format!("destroy --auto-approve {partial}")).succeeds().never_says("with all its objects");
    site.run(&format!("plan --destroy --detailed-exitcode {partial}")).succeeds();
    let plan = site.run(&format!("plan --format terraform-json {partial}")).succeeds().json();
    assert_eq!(plan["complete"], false);
}

#[test]
async fn a_left_out_object_misses_no_replacement() {
    let site = Site::both().next().unwrap();
    let watcher = "resource \"lab_object\" \"copy\" {\n name = \"copy\"\n \
                   lifecycle { replace_triggered_by = [lab_object.net.value] }\n}\noutput";
    site.edit("net/main.tf", "output", watcher);
    site.changes("apply prod");
    site.run("apply prod --auto-approve --var size=2 --exclude component.net.lab_object.copy")
        .succeeds()
        .says("has to replace");
    assert_eq!(site.changes("apply prod --var size=2"), ["create copy", "delete copy", "update p.net.eu"]);
}

#[test]
async fn a_provider_that_only_a_left_out_component_lacks_stops_nothing() {
    let site = Site::both().next().unwrap();
    site.changes("apply prod");
    site.edit("app/main.tf", "output", "resource \"terraform_data\" \"more\" {}\noutput");
    site.run("plan prod --exclude component.app").succeeds();
    site.run("plan prod --target component.app").fails().says("Missing provider configuration");
}
