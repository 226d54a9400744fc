//! The folders that runs work in, and the files that they generate.

use crate::common::*;
use crate::support::{Output, Stack, wait_until};

/// Each deployment writes its name to one path, and its output is what it finds there.
const WRITER: &str = r#"
#- stackwire.hcl
allow_local_exec = true
#- main.tfcomponent.hcl
required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "this" {}
variable "name" { type = string }
component "main" {
  source    = "../modules/main"
  inputs    = { name = var.name }
  providers = { terraform = provider.terraform.this }
}
output "found" {
  type  = string
  value = try(file("../modules/main/made.txt"), "nothing")
}
#- ../modules/main/main.tf
variable "name" {}
resource "terraform_data" "writer" {
  provisioner "local-exec" { command = "printf ${var.name} > ${path.module}/made.txt" }
}
"#;

fn each_finds_its_own_file(stack: &Stack, stackwire: impl Fn(&[&str]) -> Output) {
    stack.write(DEPLOYMENTS, &[deployment("dev", ""), deployment("prod", "")].concat());
    stackwire(&["apply", "dev", "--auto-approve"]).succeeds();
    stackwire(&["plan", "prod"]).succeeds().says("\"nothing\"");
    for _ in 0..2 {
        stackwire(&["apply", "--auto-approve"]).succeeds();
    }
    for name in ["dev", "prod"] {
        assert_eq!(stackwire(&["output", "found", "--raw", "-d", name]).stdout, name);
    }
    assert!(!stack.folder.join("../modules/main/made.txt").exists());

    stack.write("../modules/main/made.txt", "from the source");
    stackwire(&["plan", "dev"]).succeeds().says("\"dev\" -> \"from the source\"");
}

#[test]
async fn local_deployments_never_see_each_others_files() {
    let stack = Stack::new(WRITER);
    each_finds_its_own_file(&stack, |args| stack.run(args));
}

#[test]
async fn nor_do_those_on_a_server() {
    let stack = Stack::new(WRITER);
    let server = stack.serve(&[]);
    each_finds_its_own_file(&stack, |args| server.run(args));
}

#[test]
async fn one_local_deployment_works_in_place_and_several_say_where() {
    let stack = Stack::new(WRITER);
    stack.write(DEPLOYMENTS, &deployment("dev", ""));
    stack.run(&["apply", "--auto-approve"]).succeeds().never_says(".stackwire/copies");
    assert_eq!(stack.read("../modules/main/made.txt"), "dev");

    stack.write(DEPLOYMENTS, &[deployment("dev", ""), deployment("prod", "")].concat());
    stack.run(&["apply", "prod", "--auto-approve"]).succeeds().says(".stackwire/copies/demo/prod");
    assert_eq!(stack.read("../modules/main/made.txt"), "dev");
}

#[test]
async fn a_deployment_that_is_left_alone_brings_its_files_along_with_its_next_apply() {
    let stack = Stack::new(WRITER);
    stack.write("../modules/main/made.txt", "older");
    stack.write(DEPLOYMENTS, &[deployment("dev", ""), deployment("prod", "")].concat());
    stack.run(&["apply", "dev", "--auto-approve"]).succeeds();
    stack.write(DEPLOYMENTS, &deployment("dev", ""));
    stack.run(&["plan"]).succeeds().never_says("-> \"older\"");
    assert_eq!(stack.read("../modules/main/made.txt"), "older");
    stack.run(&["apply", "--auto-approve"]).succeeds().says("put into the stack's folder").says("moved aside");
    assert_eq!(stack.read("../modules/main/made.txt"), "dev");
}

#[test]
async fn a_crash_of_the_server_keeps_the_files_of_finished_work() {
    let stack = Stack::new(WRITER);
    stack.write(DEPLOYMENTS, &deployment("dev", ""));
    let waiter = r#"resource "terraform_data" "waiter" {
      depends_on = [terraform_data.writer]
      provisioner "local-exec" { command = "printf %s-%s kept mark > mark; while echo; do sleep 0.1; done" }
    }"#;
    stack.write("../modules/main/waiter.tf", waiter);
    let mut server = stack.serve(&[]);
    server.run(&["apply", "--auto-approve", "--no-wait"]).succeeds();
    let home = stack.home.path().join("server/.stackwire");
    let is_store = |path: &std::path::PathBuf| path.parent() == Some(&home);
    wait_until("the files to be stored", || files_revealing(&home, "kept-mark").iter().any(is_store));
    server.process.kill();
    stack.serve(&[]).run(&["plan"]).succeeds().says("\"dev\"");
}

fn reading(expression: &str) -> String {
    format!("output \"o\" {{\n  type  = string\n  value = tostring({expression})\n}}\n")
}

#[test]
async fn a_server_reads_only_what_its_owner_allows() {
    let stack = Stack::new("#- ../shared/allowed.txt\nfor everyone\n#- ../private.txt\nnot-for-uploads");
    let home = stack.home.path().display();
    let server = stack.serve(&["--allow-read", "../shared"]);
    stack.write("main.tfcomponent.hcl", &reading(&format!("file(\"{home}/shared/allowed.txt\")")));
    server.run(&["plan"]).succeeds().says("for everyone");
    for expression in [
        format!("file(\"{home}/private.txt\")"),
        format!("try(file(\"{home}/shared/../private.txt\"), \"\")"),
        format!("length(fileset(\"{home}\", \"*.txt\"))"),
    ] {
        stack.write("main.tfcomponent.hcl", &reading(&expression));
        server.run(&["plan"]).fails().says("--allow-read").never_says("not-for-uploads");
    }
}

#[test]
async fn what_is_not_uploaded_is_never_just_absent() {
    let stack = Stack::new("#- .terraformignore\nbuild/\n#- build/app.zip\n#- ../policies/read.json\n#- north.tfvars");
    let server = stack.serve(&[]);
    for (expression, path) in [
        ("fileexists(\"build/app.zip\")", "build/app.zip"),
        ("length(fileset(\"../policies\", \"*.json\")) == 1", "../policies"),
        ("can(file(\"north.tfvars\"))", "north.tfvars"),
    ] {
        stack.write("main.tfcomponent.hcl", &reading(expression));
        stack.write("stackwire.hcl", "");
        server.run(&["plan"]).fails().says(&format!("`{path}` was not uploaded"));
        stack.write("stackwire.hcl", &format!("upload = [\"{path}\"]"));
        server.run(&["plan"]).succeeds().says("o = \"true\"");
    }
    stack.write("main.tfcomponent.hcl", &reading("fileexists(\"missing.txt\")"));
    server.run(&["plan"]).succeeds().says("o = \"false\"");
}

#[test]
async fn what_pack_writes_is_an_upload() {
    let stack = Stack::new(ONE_OBJECT);
    stack.write("prod.tfvars", "");
    let listed = stack.run(&["pack", "--list"]).succeeds().says("Left out prod.tfvars");
    let upload = stack.run(&["pack"]).succeeds().json();
    let paths = upload["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap());
    assert!(listed.stdout.lines().eq(paths) && listed.stdout.contains("main/main.tf\n"), "{listed}");
}

#[test]
async fn no_provider_on_a_server_is_given_a_folder_that_lacks_what_git_ignores() {
    let stack = Stack::of_module(r#"resource "lab_object" "a" { name = "/" }"#);
    stack.write_files("#- .git/HEAD\n#- .gitignore\nnode_modules\n#- src/index.js\n#- src/node_modules/left/pad.js\n");
    let server = stack.serve(&[]);
    server.run(APPLY).succeeds();

    let missing = "`src/node_modules` was not uploaded, since `.gitignore` ignores `node_modules`";
    let object = |more: &str| format!("resource \"lab_object\" \"a\" {{\n name = \"/\"\n {more}\n}}");
    stack.write("main/main.tf", r#"data "lab_lookup" "a" { name = "./src" }"#);
    server.run(&["plan"]).fails().says(missing).says("main/main.tf:1");
    stack.write("main/main.tf", &object(r#"value = "${path.module}/../src""#));
    server.run(APPLY).fails().says(missing);
    stack.write("main/main.tf", &object("value = \"./src\"\n data = [\"node_modules/.cache\"]"));
    server.run(APPLY).fails().says(missing);
    stack.write_files(
        "#- stackwire.hcl\nupload = [\"src/node_modules/left/pad.js\"]\n#- src/node_modules/left/more.js\n",
    );
    server.run(APPLY).fails().says("`src/node_modules/left/more.js` was not uploaded");
    stack.write("stackwire.hcl", "");

    let pattern = "value = \"./src\"\n data = [\"node_*\"]";
    for harmless in
        [pattern, r#"value = "./""#, r#"tags = { from = "./src" }"#, "value = \"./src\"\n data = [\"node_modules/**\"]"]
    {
        stack.write("main/main.tf", &object(harmless));
        server.run(APPLY).succeeds();
    }
    stack.write("stackwire.hcl", r#"upload = ["src/node_modules"]"#);
    stack.write("main/main.tf", &object(r#"value = "src/""#));
    server.run(APPLY).succeeds();
    stack.write_files("#- stackwire.hcl\n#- .terraformignore\nnode_modules\n");
    stack.write("main/main.tf", &object(r#"value = "./src""#));
    server.run(APPLY).succeeds();

    stack.write_files("#- src/.env\n#- main/main.tf\ndata \"lab_lookup\" \"a\" { name = \"./src\" }");
    server.run(&["plan"]).fails().says("`src/.env` was not uploaded");
    stack.write(".terraformignore", "node_modules\n.env");
    server.run(&["plan"]).never_says("was not uploaded");
}
