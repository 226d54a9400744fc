//! `stackwire fmt`: which files it takes, what it prints, and how it writes.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::{Process, Stack};

const UNTIDY: &str = "a=1\n";
const TIDY: &str = "a = 1\n";

#[test]
async fn it_formats_our_files_and_local_modules_and_nothing_else() {
    let stack = Stack::new("#- main.tfcomponent.hcl\ncomponent \"a\" {\n  source = \"../shared\"\n}");
    stack.write("../shared/main.tf", "module \"b\" {\n  source = \"../deeper\"\n}\n");
    let ours = ["a.tfdeploy.hcl", "below/B.TF", "stackwire.hcl", "x.tfvars", "../deeper/a.tf", "../shared/a.tf"];
    let others = [".stackwire/modules/m/a.tf", ".terraform.lock.hcl", "a.hcl", "a.tf.json", "../shared/other/a.tf"];
    ours.iter().chain(&others).for_each(|path| stack.write(path, UNTIDY));
    symlink(others[0], stack.folder.join("installed.tf")).unwrap();

    assert_eq!(stack.run(&["fmt", "--check"]).exits(2).stdout.lines().collect::<Vec<_>>(), ours);
    assert_eq!(ours.map(|path| stack.read(path)), [UNTIDY; 6]);
    assert_eq!(stack.run(&["fmt"]).succeeds().stdout.lines().collect::<Vec<_>>(), ours);
    assert_eq!(ours.map(|path| stack.read(path)), [TIDY; 6]);
    assert_eq!(stack.run(&["fmt", "--check"]).succeeds().stdout, "");
    for path in &others[..4] {
        stack.run(&["fmt", path]).exits(1).says("Cannot format");
    }
    assert_eq!(others.map(|path| stack.read(path)), [UNTIDY; 5]);
}

#[test]
async fn a_broken_file_is_reported_and_the_others_are_formatted() {
    let stack = Stack::new("#- a.tf\nx=1\ny=)\n#- b.tf\na=1");
    let report = stack.run(&["fmt", "--check", "--json"]).exits(1).json();
    assert_eq!(report["changed"], json!([{"path": "b.tf"}]));
    assert_eq!(report["diagnostics"][0]["diagnostic"]["summary"], "Invalid syntax");
    let output = stack.run(&["fmt", "missing.tf", "."]).exits(1).says("a.tf:2").says("Cannot read `missing.tf`");
    assert_eq!(output.stdout, "b.tf\n");
    assert_eq!([stack.read("a.tf"), stack.read("b.tf")], ["x=1\ny=)\n", TIDY]);
}

#[test]
async fn writing_keeps_links_and_modes() {
    let stack = Stack::new("#- ../real.tf\na=1");
    let real = stack.folder.join("../real.tf");
    fs::set_permissions(&real, Permissions::from_mode(0o751)).unwrap();
    for (target, link) in [("../real.tf", "a.tf"), ("../real.tf", "b.tf"), (".", "loop")] {
        symlink(target, stack.folder.join(link)).unwrap();
    }
    assert_eq!(stack.run(&["fmt"]).succeeds().stdout, "a.tf\n");
    assert_eq!(stack.read(&real), TIDY);
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    assert!(stack.folder.join("a.tf").is_symlink());
    assert_eq!(fs::read_dir(&stack.folder).unwrap().count(), 3);
}

#[test]
async fn it_reads_stdin_and_shows_a_diff() {
    let stack = Stack::new("");
    stack.write("a.tf", "# one\n# two\n# three\n# four\na=1");
    let piped = |args: &[&str]| {
        let stdin = File::open(stack.folder.join("a.tf")).unwrap();
        Process::start_reading(&mut stack.command(args), stdin.into()).wait()
    };
    let formatted = "# one\n# two\n# three\n# four\na = 1\n";
    assert_eq!(piped(&["fmt", "-"]).succeeds().stdout, formatted);
    assert_eq!(piped(&["fmt", "-", "--json"]).succeeds().json()["formatted"], formatted);
    assert_eq!(piped(&["fmt", "-", "--check"]).exits(2).stdout, "<stdin>\n");
    piped(&["fmt", "-", "a.tf"]).fails().says("other paths");
    let end = "\\ No newline at end of file";
    assert_eq!(
        stack.run(&["fmt", "--diff", "a.tf"]).succeeds().stdout,
        format!(
            "a.tf\n--- old/a.tf\n+++ new/a.tf\n@@ -2,4 +2,4 @@\n # two\n # three\n # four\n-a=1\n{end}\n+a = 1\n{end}\n"
        )
    );
    assert_eq!(stack.read("a.tf"), formatted.trim_end());
}
