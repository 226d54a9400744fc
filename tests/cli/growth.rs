//! What a run spares: the events and the reads of unchanged objects, and lists of dependencies that repeat.

use serde_json::Value as Json;

use crate::site::Site;
use crate::support::Stack;

#[test]
async fn unchanged_objects_are_counted_and_can_be_listed() {
    for site in Site::both() {
        site.changes("apply prod");
        let events = site.run("apply prod --var size=2 --auto-approve --json").succeeds().stdout;
        assert!(events.contains("lab_object.web") && !events.contains("lab_object.key"), "{events}");
        assert!(events.contains(r#""unchangedCount":1"#), "{events}");

        let plan = site.run("plan prod --var size=3 --format terraform-json").succeeds().never_says("hunter2").json();
        let key = &plan["resource_changes"][0];
        assert_eq!((&key["name"], &key["change"]["actions"][0]), (&"key".into(), &"no-op".into()));
        assert_eq!(key["change"]["after_sensitive"]["value"], true);
        assert_eq!(plan["resource_changes"].as_array().unwrap().len(), 3);
        site.run("plan prod --var size=2 --format terraform-json --show-sensitive").succeeds().says("hunter2");
    }
}

#[test]
async fn a_plan_says_what_it_has_not_read() {
    for site in Site::both() {
        site.changes("apply prod");
        site.stack.cloud.with(|world| world.objects.get_mut("p.net.eu-1").unwrap()["value"] = "by hand".into());
        site.run("drift prod").exits(2);
        site.run("apply prod --refresh changed").succeeds().says("has not read 3 objects").says("is at most");
        site.run("status prod").succeeds().says("1 object drifted");
        site.run("plan prod --refresh changed --var size=2").succeeds().says("by hand").never_says("has not read");
        site.run("plan prod --refresh changed --refresh-only").fails();
    }
}

#[test]
async fn shared_dependencies_order_a_destroy_and_leave_with_an_export() {
    let blocks: String =
        (0..70).map(|it| format!("resource \"lab_object\" \"r{it}\" {{ name = \"r{it}\" }}\n")).collect();
    let main = "#- main.tfcomponent.hcl\nprovider \"lab\" \"main\" {}\ncomponent \"app\" {\n source = \"./m\"\n \
                providers = { lab = provider.lab.main }\n}\n#- m/main.tf\nmodule \"first\" { source = \"./first\" }\n";
    let last = "resource \"lab_object\" \"last\" {\n name = \"last\"\n depends_on = [module.first]\n}\n";
    let stack = Stack::new(&format!("{main}{last}#- m/first/main.tf\n{blocks}"));
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack.run(&["plan", "--detailed-exitcode"]).succeeds();
    let export = stack.run(&["state", "export"]).succeeds().never_says("depS").stdout;
    stack.write("state.json", &export);

    for is_imported in [false, true] {
        if is_imported {
            stack.run(&["state", "import", "state.json", "--auto-approve"]).succeeds();
        }
        let tfstate =
            stack.run(&["state", "export", "--format", "tfstate", "--component", "component.app"]).succeeds().json();
        let last = tfstate["resources"].as_array().unwrap().iter().find(|it| it["name"] == "last").unwrap();
        assert_eq!(last["instances"][0]["dependencies"].as_array().map(Vec::<Json>::len), Some(70));
    }
    stack.write("m/main.tf", &stack.read("m/main.tf").replace("name = \"last\"", "name = \"last\"\n value = 1"));
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack.write("m/main.tf", "");
    stack.cloud.take_log();
    stack.run(&["destroy", "--auto-approve"]).succeeds();
    assert_eq!(stack.cloud.take_log()[0], "delete last-1");
}
