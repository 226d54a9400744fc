//! A deployment that comes `after` another.

use crate::site::Site;

const ORDER: &str = "deployment \"prod\" {\n  after = [\"test\"]\n}\n";

#[test]
async fn only_a_proven_configuration_is_promoted() {
    for site in Site::both() {
        site.stack.write("stackwire.hcl", ORDER);
        site.run("plan prod").succeeds().says("unpromoted");
        site.run("plan").succeeds().never_says("unpromoted");
        site.changes("apply test --target component.net");
        site.run("plan prod").succeeds().says("unpromoted");
        site.changes("apply test");
        assert_eq!(site.changes("apply prod").len(), 3);

        site.edit("main.tfcomponent.hcl", "\"1\"", "\"2\"");
        site.run("plan prod").succeeds().says("unpromoted");
        assert_eq!(site.changes("apply prod --accept unpromoted").len(), 2);

        site.edit("main.tfcomponent.hcl", "\"2\"", "\"3\"");
        site.run("apply prod test --auto-approve").succeeds();
        let log = site.stack.cloud.take_log();
        assert_eq!(String::from_iter(log.iter().filter_map(|it| it.chars().nth("update ".len()))), "ttttpp");
    }
}

#[test]
async fn a_failure_stops_the_deployments_after_it() {
    for site in Site::both() {
        site.stack.write("stackwire.hcl", ORDER);
        site.edit("app/main.tf", "[var.net]", "[startswith(var.name, \"t.\") ? \"missing-1\" : var.net]");
        site.run("apply --auto-approve").fails().says("comes after deployment `test`");
        assert!(site.stack.cloud.ids().iter().all(|id| id.starts_with("t.")));

        site.stack.write("stackwire.hcl", &ORDER.replace("test", "tset"));
        site.run("plan").fails().says("Did you mean `test`?");
        site.stack.write("stackwire.hcl", &format!("{ORDER}deployment \"test\" {{\n  after = [\"prod\"]\n}}\n"));
        site.run("validate").fails().says("comes after itself");
    }
}

#[test]
async fn neither_a_refresh_nor_an_idle_deployment_passes_an_unproven_configuration_on() {
    let site = Site::both().next().unwrap();
    site.edit(
        "main.tfdeploy.hcl",
        "deployment \"test\"",
        "deployment \"dev\" {\n inputs = { env = \"d\" }\n}\ndeployment \"test\"",
    );
    site.stack.write("stackwire.hcl", &format!("{ORDER}deployment \"test\" {{\n  after = [\"dev\"]\n}}\n"));
    site.changes("apply");
    site.edit("main.tfcomponent.hcl", "app.size", "\"${app.size}${var.env == \"t\" ? \"\" : \"!\"}\"");
    site.run("apply prod --refresh-only --auto-approve").fails().says("unpromoted");
    site.changes("apply test");
    site.run("plan prod").succeeds().says("unpromoted");
    site.changes("apply dev");
    site.run("plan prod").succeeds().never_says("unpromoted");
}
