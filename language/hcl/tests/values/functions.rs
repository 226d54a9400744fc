//! One or two calls of each family of functions, and the rules that all of them share.

use std::fs;
use std::process::Command;

use stackwire_hcl::functions::{self, Environment, Phase};

use crate::support::{SECRET, assert_outcome, check, rows, run, run_in};

#[test]
fn the_table_has_each_name_once() {
    let names: Vec<&str> = functions::names().collect();
    assert!(names.is_sorted_by(|a, b| a < b));
    assert!(names.iter().all(|name| functions::lookup(&format!("core::{name}")).is_some()));
}

#[test]
fn nulls_unknowns_and_marks_are_handled_alike() {
    check(
        r#"
        upper(1) => "1"
        upper(null) => error: must not be null
        upper() => error: too few arguments
        upper("a", "b") => error: too many arguments
        [upper(text), upper(text) == null, keys(anything)] => [unknown(string), false, unknown(any)]
        [upper(secret), length([secret]), join("", [token])] => [(sensitive value), 1, (ephemeral value)]
        startswith(format("id-%s", text), "id") => true
        "#,
    );
}

#[test]
fn marks_that_terraform_drops_are_kept() {
    check(
        r#"
        merge(sensitive(null), {}) => (sensitive value)
        values(sensitive(anything)) => (sensitive value)
        toset(toset([sensitive(null), 0])) => (sensitive value)
        "#,
    );
}

#[test]
fn an_error_does_not_quote_a_marked_argument() {
    for call in ["file(%)", "parseint(%, 2)", "cidrhost(%, 1)", "lookup({}, %)", r#"yamldecode("*${%}")"#] {
        assert!(run(&call.replace('%', &format!("{SECRET:?}"))).unwrap_err().contains(SECRET), "{call}");
        for marked in ["secret", "token"] {
            assert!(!run(&call.replace('%', marked)).unwrap_err().contains(SECRET), "{call}");
        }
    }
}

#[test]
fn collections() {
    check(
        r#"
        concat(tolist([1]), tolist(["a"])) => tolist(["1", "a"])
        flatten([[1, [text]], [], toset([2])]) => [1, unknown(string), 2]
        flatten([[1], names]) => unknown(any)
        merge({ a = 1, b = 2 }, null, { b = text }) => {a = 1, b = unknown(string)}
        [lookup(tomap({ a = 1 }), "b", "2"), element(["a", "b"], -1), coalesce("", null, 1)] => [2, "b", "1"]
        [contains(toset(["a", "c"]), "b"), contains([text, "a"], "a"), one([])] => [false, true, null]
        [distinct([2, 1, 2]), slice([1, "a"], 1, 2), range(3, 0)] => [tolist([2, 1]), ["a"], tolist([3, 2, 1])]
        setproduct(["b", "a"], [1, 2]) => tolist([["b", 1], ["b", 2], ["a", 1], ["a", 2]])
        [setunion([1], ["a"]), setsubtract([1, 2], [2])] => [toset(["1", "a"]), toset([1])]
        transpose(zipmap(["a", "b"], [["x"], ["x"]])) => tomap({x = tolist(["a", "b"])})
        "#,
    );
}

#[test]
fn text() {
    check(
        r#"
        [length("👍🏽नमस्ते"), substr("héllo", -4, 2), upper("ßǆ"), title("a-b c_d")] => [5, "él", "ßǄ", "A-B C_d"]
        format("%-4s|%05d|%#x|%.2e|%[1]q", "a", -42, 255, 1500) => "a   |-0042|0xff|1.50e+03|\"a\""
        formatlist("%s=%v", ["a", "b"], 1e6) => tolist(["a=1e+06", "b=1e+06"])
        regex("(?P<n>\\d+)(?P<unit>x)?", "a12") => {n = "12", unit = null(string)}
        regexall("[\\w-.]+|{", "é a-b {") => tolist(["a-b", "{"])
        replace("ab", "/(a)/", "$1x|$${1}x") => "|axb"
        regex("a(?=b)", "ab") => error: looking ahead
        "#,
    );
}

#[test]
fn encodings() {
    check(
        r#"
        jsondecode(jsonencode({ a = [0.1, "<"] })) => {a = [0.1, "<"]}
        yamlencode({ a = [1, { b = "x\ny" }], c = {} }) => "\"a\":\n- 1\n- \"b\": |-\n    x\n    y\n\"c\": {}\n"
        yamldecode("a: &a {x: on}\nb:\n  <<: *a\n  z: [\n0x10\n]") => {a = {x = true}, b = {x = true, z = [16]}}
        [yamldecode("|\n x"), yamldecode("|\n x\n"), yamldecode("2001-1-2")] => ["x", "x\n", "2001-01-02T00:00:00Z"]
        yamldecode("a: 1\nb: c: d") => error: line 2, column 5
        csvdecode("b,a\r\n\"1,\"\"\",2\r\n") => tolist([{a = "2", b = "1,\""}])
        base64gzip("hello hello hello hello") => "H4sIAAAAAAAA/8pIzcnJV8AgAQAAAP//AQAA///jUT2NFwAAAA=="
        [for e in ["UTF-16", "latin1", "IBM437"] : textencodebase64("é", e)] => ["/v8A6Q==", "6Q==", "gg=="]
        [md5(""), urlencode("a b/é")] => ["d41d8cd98f00b204e9800998ecf8427e", "a+b%2F%C3%A9"]
        "#,
    );
}

#[test]
fn networks_and_dates() {
    check(
        r#"
        [cidrsubnet("172.16.0.0/12", 4, 2), cidrhost("fd00::/112", -1)] => ["172.18.0.0/16", "fd00::ffff"]
        cidrsubnets("10.1.0.0/16", 8, 1) => tolist(["10.1.0.0/24", "10.1.128.0/17"])
        cidrsubnet("10.0.0.0/16", 8, -1) => error: cannot hold
        formatdate("EEE D MMM YY, H'h'mmaa ZZZ", "2024-03-05T13:08:09+05:30") => "Tue 5 Mar 24, 1h08pm +0530"
        timeadd("2024-02-28T23:00:00Z", "1.5h") => "2024-02-29T00:30:00Z"
        "#,
    );
}

#[test]
fn impure_functions_wait_for_apply() {
    let source = r#"[length(uuid()), length(timestamp()), substr(bcrypt("a", 4), 0, 7), plantimestamp()]"#;
    assert_outcome(source, run(source), "[unknown(number), unknown(number), unknown(string), unknown(string)]");
    let plan_timestamp = "2024-01-01T00:00:00.5Z".parse().ok();
    let apply = Environment { phase: Phase::Apply, plan_timestamp, ..Environment::default() };
    assert_outcome(source, run_in(&apply, source), r#"[36, 20, "$2a$04$", "2024-01-01T00:00:00Z"]"#);
}

#[test]
fn files_are_found_from_the_base_directory() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    fs::write(folder.path().join("sub/a.tftpl"), "${n + 1}!").unwrap();
    fs::write(folder.path().join("wide.txt"), b"\xff\xfea\0").unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", folder.path().join("sub/loop")).unwrap();
    let environment =
        Environment { files: stackwire_hcl::functions::Files::new(folder.path()), ..Environment::default() };
    for (source, expected) in rows(
        r#"
        templatefile("sub/a.tftpl", { n = 1 }) => "2!"
        fileset(".", "**/*.{txt,tftpl}") => toset(["sub/a.tftpl", "wide.txt"])
        [fileexists("absent"), filebase64(abspath("absent/../wide.txt"))] => [false, "//5hAA=="]
        filemd5("sub/a.tftpl") == md5(file("sub/a.tftpl")) => true
        file("wide.txt") => error: UTF-16
        file("sub") => error: directory
        file("absent") => error: no file at "absent"
        "#,
    ) {
        assert_outcome(source, run_in(&environment, source), expected);
    }
}

#[test]
fn yaml_that_makes_its_parser_panic_is_an_error() {
    check(
        r#"
        yamldecode("[!a, b]") => error: malformed
        yamldecode("!a, b") => error: did not find expected whitespace
        yamldecode("[a!, 'b !c, d']")[1] == "b !c, d" => true
        yamldecode("!%ED%A0%80 a") => error: YAML
        "#,
    );
}

#[test]
fn the_panic_of_the_yaml_parser_is_not_printed() {
    let test = ["--nocapture", "yaml_that_makes_its_parser_panic_is_an_error"];
    let output = Command::new(std::env::current_exe().unwrap()).args(test).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}
