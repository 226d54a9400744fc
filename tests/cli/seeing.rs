//! `status`, `drift`, `console` and `new`.

use crate::site::Site;
use crate::snapshot::words;
use crate::support::{Output, Process, Stack};

#[test]
async fn status_shows_the_last_apply_and_known_drift() {
    for site in Site::both() {
        site.run("status").succeeds().says("prod").says("none");
        site.changes("apply prod");
        site.run("runs retention --plans 2").succeeds();
        site.run("drift -d prod").succeeds().says("No drift");
        // A change of the configuration is no drift.
        site.run("drift prod --var size=2").succeeds();
        let versions = site.run("state history -d prod").succeeds().stdout;

        site.stack.cloud.with(|world| world.objects.get_mut("p.net.eu-1").unwrap()["value"] = "by hand".into());
        site.run("drift prod").exits(2).says("by hand");
        site.run("drift nowhere").exits(1);
        (0..3).for_each(|_| _ = site.run("plan prod").succeeds());
        assert_eq!(site.run("state history -d prod").stdout, versions);
        site.run("status").succeeds().says("apply succeeded").says("in advance").says("1 object drifted");
        let status = site.run("status -d prod --json").succeeds().json();
        assert_eq!(status["deployments"][0]["status"]["driftCheck"]["status"]["planned"]["drift"], 1);

        site.run("drift prod --target component.nothing").exits(1);
        site.run("status prod").succeeds().says("1 object drifted").says("the check failed");

        site.changes("apply prod --target component.app.lab_object.key --exclude component.net");
        site.run("status prod").succeeds().says("partial apply").says("Last success").says("drifted");
        site.changes("apply prod");
        site.run("status prod").succeeds().never_says("drifted").never_says("test");
        site.run("status nowhere").fails().says("it has prod, test");
    }
}

#[test]
async fn only_a_whole_success_takes_a_failure_out_of_the_status() {
    let site = Site::both().next().unwrap();
    site.changes("apply prod");
    let output = "output \"checked\" {\n  value = 1\n  precondition {\n    condition     = lab_object.key.id == \"\"\n    error_message = \"No.\"\n  }\n}\n";
    site.stack.write("app/check.tf", output);
    site.run("apply prod --auto-approve").fails();
    site.run("plan prod").fails();
    site.run("status prod").succeeds().says("Failed since");

    site.run("apply test --auto-approve").fails();
    site.run("apply test --auto-approve --target component.net").succeeds();
    site.run("status test").succeeds().says("partial apply").says("Not mended");
    site.stack.write("app/check.tf", "");
    site.run("apply --auto-approve").succeeds();
    site.run("status").succeeds().never_says("Not mended").never_says("Failed since");
}

fn console(site: &Site, args: &str, input: &str) -> Output {
    site.stack.write("../input", input);
    let input = std::fs::File::open(site.stack.folder.join("../input")).unwrap();
    Process::start_reading(&mut site.command(&words(&format!("console {args}"))), input.into()).wait()
}

#[test]
async fn the_console_reads_the_state_and_hides_its_secrets() {
    for site in Site::both() {
        site.changes("apply test --var size=7");
        site.stack.cloud.with(|world| world.objects.clear());
        let root = console(&site, "-d test", "var.size\n\n# A remark\nlength([\n  for it in component.app : it\n])\n");
        assert_eq!(root.succeeds().stdout, "\"7\"\n2\n");

        let inside = r#"-d test --in component.app["us"]"#;
        let lines = "lab_object.web.name\nlab_object.key\nnonsensitive(lab_object.key.value)\ntonumber(nonsensitive(lab_object.key.value))";
        console(&site, inside, lines).fails().says("t.app.us.web").says("(sensitive value)").never_says("hunter2");
        let derived = "upper(nonsensitive(lab_object.key.value))\n<<E\nhi\nE";
        console(&site, inside, derived).succeeds().never_says("HUNTER").says("hi");
        site.edit(
            "app/main.tf",
            "resource \"lab_object\" \"key\"",
            "moved {\nfrom = lab_object.key\nto = lab_object.k\n}\nresource \"lab_object\" \"k\"",
        );
        console(&site, inside, "lab_object.k.name").succeeds().says("t.app.us.key");
        console(&site, inside, "var.nmae\n1 +\n40 + 2").fails().says("Did you mean `name`?").says("42");
        console(&site, r#"-d test --in component.app["asia"]"#, "1").fails().says("No such component");
        console(&site, "", "1").fails().says("name one with `-d`");
        console(&site, "-d prod", "component.app").succeeds().says("does not have all");
    }
}

#[test]
async fn a_new_stack_applies_and_is_not_overwritten() {
    let stack = Stack::new("");
    stack.run(&words("new shop")).succeeds().says("stackwire.hcl");
    stack.run(&words("-C shop apply --auto-approve")).succeeds().says("Hello, dev!");
    stack.run(&words("new shop")).fails().says("already holds a stack");
    stack.run(&words("-C shop deployments rename -d dev qa")).succeeds();
    for slip in ["deploy", "destory", "distro"] {
        stack.run(&[slip]).fails().never_says("destroy");
    }
}
