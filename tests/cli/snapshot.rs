//! Snapshots of commands: the exit code, stdout and stderr, without what differs from one run to the next.

use crate::support::{Output, Stack};

const FILTERS: [(&str, &str); 9] = [
    // Only a very busy machine gets to these.
    (r"(?m)^(.*: still \w+, |Queued ).*\n", ""),
    (r"\brun-[0-9a-z]+\b", "[RUN]"),
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[TIME]"),
    (r"\b(in|after) (\d+\.\ds|\d+s|\d+m\d\ds)", "$1 [TOOK]"),
    (r"(ejected|pproved) by [\w@.-]*\w([:.])", "$1 by [USER]$2"),
    (r"  BY +SUMMARY", "  BY  SUMMARY"),
    (r"(?m)^(\d+ +\[TIME\]  (?:\[RUN\]| {16})  )\S+ +", "$1[USER]  "),
    (r"deposed [0-9a-f]{8}", "deposed [KEY]"),
    (r"[^\s`]*/\.tmp\w{6}", "[HOME]"),
];

pub struct Session<'s> {
    stack: &'s Stack,
    text: String,
}

impl<'s> Session<'s> {
    pub fn new(stack: &'s Stack) -> Self {
        Self { stack, text: String::new() }
    }

    /// Runs a command whose arguments have no spaces.
    pub fn run(&mut self, line: &str) -> &mut Self {
        self.add(line, self.stack.run(&words(line)))
    }

    /// For a command that tells of concurrent work, in an order that varies.
    pub fn run_sorted(&mut self, line: &str) -> &mut Self {
        let mut output = self.stack.run(&words(line));
        let mut lines: Vec<_> = output.stderr.split_inclusive('\n').collect();
        lines.sort_unstable();
        output.stderr = lines.concat();
        self.add(line, output)
    }

    fn add(&mut self, line: &str, Output { code, stdout, stderr, .. }: Output) -> &mut Self {
        self.text += &format!("$ stackwire {line}\nexit code: {}\n", code.expect("no signal ends it"));
        for (name, text) in [("stdout", stdout), ("stderr", stderr)].iter().filter(|(_, text)| !text.is_empty()) {
            self.text += &format!("----- {name}\n{text}");
        }
        self.text.push('\n');
        self
    }

    #[track_caller]
    pub fn matches(&self, name: &str) {
        insta::with_settings!({ filters => FILTERS, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, self.text);
        });
    }
}

pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// A stack whose module has been applied.
pub fn applied(module: &str) -> Stack {
    let stack = Stack::of_module(module);
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack
}
