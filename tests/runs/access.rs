//! The tokens in a server's files, TLS, and what an upload may hold.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use stackwire::proto::v1::configuration::Source;
use stackwire::proto::v1::*;
use tonic::Code;

use crate::common::{ONE_OBJECT, files_revealing, runs, walk};
use crate::support::{Output, Stack};

#[test]
async fn the_command_line_says_why_a_token_is_refused() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    server.run(&["apply", "--auto-approve"]).succeeds();
    let run = runs(|args| server.run(args))[0]["id"].as_str().unwrap().to_owned();
    let with = |token: &str, args: &[&str]| Output::of(server.command(args).env("STACKWIRE_TOKEN", token));

    Output::of(server.command(&["runs", "list"]).env_remove("STACKWIRE_TOKEN")).fails().says("needs a token");
    with("sw_0000000000000000", &["runs", "list"]).fails().says("does not know this token");
    for args in [&["output"][..], &["state", "show"], &["watch", &run], &["record", &run, "-o", "seen.jsonl"]] {
        with(&server.viewer_token, args).succeeds();
    }
    for args in [
        &["plan"][..],
        &["destroy", "--auto-approve"],
        &["runs", "cancel", &run],
        &["state", "export", "-o", "refused"],
        &["state", "rm", "component.main", "--auto-approve"],
        &["output", "--show-sensitive"],
        &["record", &run, "-o", "refused", "--include-sensitive"],
    ] {
        with(&server.viewer_token, args).fails().says("this needs the role").says("`viewer.token` has viewer:*/*");
    }
    assert!(!stack.folder.join("refused").exists());
    server.run(&["state", "list"]).succeeds().says("lab_object.this");
}

#[test]
async fn tokens_are_made_once_and_all_files_are_private() {
    let stack = Stack::new(ONE_OBJECT);
    let mut first = stack.serve(&[]);
    first.run(&["apply", "--auto-approve"]).succeeds();
    stack.run(&["plan", "--out", "next.plan", "--store", ".stackwire"]).succeeds();
    for path in [".stackwire", "../server/.stackwire"].iter().flat_map(|home| walk(&stack.folder.join(home))) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
    first.stop().succeeds();

    fs::remove_file(stack.folder.join("../server/.stackwire/viewer.token")).unwrap();
    let second = stack.serve(&[]);
    assert_eq!(second.operator_token, first.operator_token);
    assert_ne!(second.viewer_token, first.viewer_token);

    stack.write("../server/.stackwire/operator.token", "\n");
    Output::of(&mut stack.serve_command(&[])).fails().says("operator.token").says("16 or more");
}

#[test]
async fn only_loopback_goes_without_tls() {
    let stack = Stack::new(ONE_OBJECT);
    stack.run(&["serve", "--help"]).succeeds().says("127.0.0.1:7420]").says("run code on the server");
    Output::of(&mut stack.serve_command(&["--listen", "0.0.0.0:0"])).fails().says("needs a TLS certificate");

    // This leads to the same server, but is no loopback address.
    let server = stack.serve(&[]);
    let url = server.url.replace("127.0.0.1", "0.0.0.0");
    server.run(&["--server", &url, "runs", "list"]).fails().says("would send the token unprotected");
}

#[test]
async fn a_client_checks_the_servers_certificate() {
    let stack = Stack::new(ONE_OBJECT);
    for name in ["ours", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        stack.write(format!("../{name}.pem"), &made.cert.pem());
        stack.write(format!("../{name}.key"), &made.signing_key.serialize_pem());
    }
    let mismatched = ["--tls-cert", "../ours.pem", "--tls-key", "../other.key"];
    Output::of(&mut stack.serve_command(&mismatched)).fails().says("ours.pem");

    let server = stack.serve(&["--tls-cert", "../ours.pem", "--tls-key", "../ours.key"]);
    assert!(server.url.starts_with("https://"));
    server.run(&["apply", "--auto-approve"]).fails();
    server.run(&["apply", "--auto-approve", "--ca-cert", "../other.pem"]).fails().says("certificate");
    server.run(&["apply", "--auto-approve", "--server", &server.url.replace("https", "http")]).fails();
    assert!(stack.cloud.ids().is_empty());
    server.run(&["apply", "--auto-approve", "--ca-cert", "../ours.pem"]).succeeds();
    assert_eq!(stack.cloud.ids(), ["a-1"]);
}

#[test]
async fn an_upload_stays_inside_its_folder_and_its_size() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    let client = server.operator().await;
    let refusal = async |source| {
        let configuration = Some(Configuration { source: Some(source) });
        let validated = client
            .validate(ValidateRequest { configuration: configuration.clone(), ..Default::default() })
            .await
            .unwrap_err();
        let request = StartRunsRequest { stack: "demo".to_owned(), configuration, ..Default::default() };
        assert_eq!(client.start_runs(request).await.unwrap_err().code(), validated.code());
        validated
    };
    let file =
        |path: &str, size| File { path: path.to_owned(), content: vec![b'#'; size].into(), ..Default::default() };
    let upload = |files| Source::Upload(Upload { files, ..Default::default() });

    let absolute = stack.home.path().join("escaped");
    for path in ["../escaped", "a/../../../escaped", absolute.to_str().unwrap(), "", "a//escaped", "escaped\0"] {
        assert_eq!(refusal(upload(vec![file(path, 1)])).await.code(), Code::InvalidArgument, "{path}");
    }
    let outside = Upload { stack_path: "../escaped".to_owned(), ..Default::default() };
    assert_eq!(refusal(Source::Upload(outside)).await.code(), Code::InvalidArgument);
    assert_eq!(refusal(upload(vec![file("a", 1), file("a/b", 1)])).await.code(), Code::InvalidArgument);
    assert_eq!(refusal(Source::Directory(stack.folder.display().to_string())).await.code(), Code::PermissionDenied);
    let misnamed = StartRunsRequest { stack: "../escaped".to_owned(), ..crate::common::request(&client, &stack).await };
    assert_eq!(client.start_runs(misnamed).await.unwrap_err().code(), Code::InvalidArgument);
    assert!(!walk(stack.home.path()).iter().any(|path| path.ends_with("escaped")));

    let limit = client.get_server().await.unwrap().max_upload_bytes;
    let many = (0..=20_000).map(|index| file(&index.to_string(), 0)).collect();
    for files in [vec![file("big", limit as usize), file("more", 1)], many] {
        assert_eq!(refusal(upload(files)).await.to_string(), "an upload holds at most 50 MiB in 20000 files");
    }
    fs::File::create(stack.folder.join("big")).unwrap().set_len(limit + 1).unwrap();
    server.run(&["plan"]).fails().says("big`: an upload holds at most 50 MiB");
}

#[test]
async fn an_upload_takes_outside_modules_and_leaves_secrets_and_outside_links() {
    let stack = Stack::new(&ONE_OBJECT.replace("./main", "../modules/main").replace("#- main/", "#- ../modules/main/"));
    for name in ["prod.tfvars", ".env", "terraform.tfstate", ".git/config", "../unrelated/notes"] {
        stack.write(name, "not-for-the-server");
    }
    let server = stack.serve(&[]);
    server.run(&["apply", "--auto-approve"]).succeeds();
    assert_eq!(stack.cloud.ids(), ["a-1"]);
    assert!(files_revealing(&stack.home.path().join("server"), "not-for-the-server").is_empty());

    let elsewhere = tempfile::tempdir().unwrap();
    symlink(elsewhere.path(), stack.folder.join("link")).unwrap();
    server.run(&["plan"]).succeeds();
    stack.write("link.tfcomponent.hcl", "output \"o\" {\n  type = bool\n  value = fileexists(\"link/x\")\n}\n");
    server.run(&["plan"]).fails().says("`link/x` was not uploaded");
}
