use std::fs;
use std::path::Path;

use stackwire_sources::{Bundle, StackLock};

use super::server::{Server, answer};
use super::{files_under, tgz_of, zip_of};
use crate::{ModuleInstaller, ModuleRequest};

/// Installs one source, and gives the text of its `main.tf`.
async fn install(server: &Server, stack: &Path, source: &str, versions: &str, upgrade: bool) -> Result<String, String> {
    let source = source.parse().unwrap();
    let versions = versions.parse().unwrap();
    let network = server.network();
    let lock = StackLock::read(stack, &mut Default::default()).unwrap();
    let mut installer = ModuleInstaller::new(&network, stack, if upgrade { None } else { Some(&lock) }).unwrap();
    let request = ModuleRequest::of(&source, &versions).unwrap();
    if let Some((_, error)) = installer.add(&[request.clone(), request], &|_, _| {}).await.pop() {
        return Err(error.to_string());
    }
    installer.commit().unwrap();
    let module = Bundle::local(stack).unwrap().resolve(None, &source, &versions).unwrap();
    Ok(fs::read_to_string(module.child("main.tf").path()).unwrap())
}

#[tokio::test]
async fn a_registry_module_is_kept_until_an_upgrade() {
    let server = Server::start().await;
    let stack = tempfile::tempdir().unwrap();
    let net = "/modules/acme/net/lab";
    server.serve(&format!("{net}/versions"), r#"{"modules": [{"versions": [{"version": "v1.0.0"}]}]}"#);
    server.script(&format!("{net}/v1.0.0/download"), [answer(204, "X-Terraform-Get: /one//*?archive=tar.gz\r\n", "")]);
    server.serve("/one", tgz_of(&[("net-1/sub/main.tf", "-> ../real.tf"), ("net-1/real.tf", "one")]));
    let get = |upgrade| install(&server, stack.path(), "example.com/acme/net/lab//sub", "~> 1.0", upgrade);
    assert_eq!(get(false).await.unwrap(), "one");
    assert_eq!(
        server.take_seen().iter().filter(|(path, _)| path == "/one").collect::<Vec<_>>(),
        [&("/one".into(), false)]
    );

    let versions = r#"{"modules": [{"versions": [{"version": "1.1.0"}, {"version": "2.0.0"}]}]}"#;
    server.serve(&format!("{net}/versions"), versions);
    server.serve(&format!("{net}/1.1.0/download"), r#"{"location": "/page"}"#);
    server.serve("/page?terraform-get=1", r#"<html><meta name="terraform-get" content="./two.zip//top" /></html>"#);
    assert_eq!((get(false).await.unwrap(), server.take_seen()), ("one".into(), vec![]));
    assert!(get(true).await.unwrap_err().contains("two.zip was not found"));
    assert_eq!(get(false).await.unwrap(), "one");

    server.serve("/two.zip", zip_of(&[("top/sub/main.tf", "two")]));
    assert_eq!(get(true).await.unwrap(), "two");
    assert_eq!(files_under(stack.path()).len(), 2);
}

#[tokio::test]
async fn an_archive_that_reaches_outside_or_is_damaged_leaves_nothing() {
    let server = Server::start().await;
    let top = tempfile::tempdir().unwrap();
    let outside = top.path().join("escaped");
    let outside = outside.to_str().unwrap();
    let mut archives = vec![b"<html>".to_vec()];
    for pack in [zip_of, tgz_of] {
        let whole = pack(&[("main.tf", "text")]);
        archives.push(whole[..whole.len() - 4].to_vec());
        archives.extend([
            pack(&[("main.tf", ""), ("../../../../../../escaped", "")]),
            pack(&[("link", &format!("-> {outside}"))]),
            pack(&[("a/link", "-> ../../x")]),
            pack(&[("a/b/up", "-> ../.."), ("out", "-> a/b/up/..")]),
            pack(&[("a/up", "-> .."), ("a/up/file", "")]),
        ]);
    }
    for (index, archive) in archives.iter().enumerate() {
        server.serve("/m.zip", archive);
        let problem = install(&server, &top.path().join("stack"), &server.url("/m.zip"), "", false).await.unwrap_err();
        assert!(problem.contains("cannot be unpacked"), "{index}: {problem}");
        assert_eq!(files_under(top.path()), [""; 0], "{index}");
    }
}

#[tokio::test]
async fn an_address_that_cannot_be_used_is_refused_by_name() {
    let server = Server::start().await;
    let stack = tempfile::tempdir().unwrap();
    server.serve("/m.zip?key=secret", zip_of(&[("main.tf", "")]));
    server.script("/local?terraform-get=1", [answer(200, "X-Terraform-Get: git::file:///srv/a.git\r\n", "")]);
    server.script("/loop?terraform-get=1", [answer(200, "X-Terraform-Get: /loop\r\n", "")]);
    for (source, expected) in [
        ("git::URL/a.git?ref=--orphan", "cannot start with a dash"),
        ("git::URL/a.git?ref=%2Db", "cannot start with a dash"),
        ("git::URL/a.git?depth=--bare", "whole number"),
        ("git::URL/a.git?sshkey=secret", "not `sshkey`"),
        ("git::ssh://-V/a.git", "a git URL starts with"),
        ("git::ext://true", "a git URL starts with"),
        ("s3::URL/m.zip", "`s3` sources are not supported"),
        ("URL/m.zip?key=secret&checksum=md5:00000000000000000000000000000000", "does not match"),
        ("URL/absent.zip?key=secret", "not found"),
        ("URL/local", "not remote"),
        ("URL/loop", "too many times"),
    ] {
        let problem =
            install(&server, stack.path(), &source.replace("URL", &server.url("")), "", false).await.unwrap_err();
        assert!(problem.contains(expected) && !problem.contains("secret"), "{source}: {problem}");
    }
}

#[tokio::test]
async fn a_lock_holds_in_another_folder_and_refuses_a_changed_archive() {
    let server = Server::start().await;
    let [first, second, third] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let publish = |version: &str, text| {
        let listed =
            format!(r#"{{"modules": [{{"versions": [{{"version": "1.0.0"}}, {{"version": "{version}"}}]}}]}}"#);
        server.serve("/modules/acme/net/lab/versions", listed);
        server.serve(
            &format!("/modules/acme/net/lab/{version}/download"),
            format!(r#"{{"location": "/{version}.ZIP"}}"#),
        );
        server.serve(&format!("/{version}.ZIP"), zip_of(&[("/top/main.tf", text)]));
    };
    let get = async |stack: &Path, upgrade| install(&server, stack, "acme/net/lab//t*", "~> 1.0", upgrade).await;
    publish("1.0.0", "one");
    get(first.path(), false).await.unwrap();
    let lock = Bundle::local(first.path()).unwrap().as_lock();
    [&second, &third].into_iter().for_each(|clone| lock.write(clone.path()).unwrap());

    publish("1.1.0", "two");
    assert_eq!(get(second.path(), false).await.unwrap(), "one");
    assert_eq!(get(second.path(), true).await.unwrap(), "two");
    assert_eq!(get(second.path(), false).await.unwrap(), "one");
    publish("1.0.0", "changed");
    assert!(get(third.path(), false).await.unwrap_err().contains("stackwire.lock"));
}

#[tokio::test]
async fn a_call_that_brings_a_newer_version_upgrades_no_other() {
    let server = Server::start().await;
    let (network, stack) = (server.network(), tempfile::tempdir().unwrap());
    let source = "acme/net/lab".parse().unwrap();
    let mut calls = Vec::new();
    for (version, constraint) in [("1.0.0", ">= 1.0"), ("2.0.0", "2.0.0")] {
        let net = "/modules/acme/net/lab";
        server.serve(
            &format!("{net}/versions"),
            format!(r#"{{"modules": [{{"versions": [{{"version": "{version}"}}]}}]}}"#),
        );
        server.serve(&format!("{net}/{version}/download"), format!(r#"{{"location": "/{version}.zip"}}"#));
        server.serve(&format!("/{version}.zip"), zip_of(&[("main.tf", version)]));
        calls.push((version, constraint.parse().unwrap()));

        let lock = Bundle::local(stack.path()).unwrap().as_lock();
        let mut installer = ModuleInstaller::new(&network, stack.path(), Some(&lock)).unwrap();
        let requests: Vec<_> = calls.iter().filter_map(|(_, it)| ModuleRequest::of(&source, it)).collect();
        assert!(installer.add(&requests, &|_, _| {}).await.is_empty());
        installer.commit().unwrap();
    }
    let bundle = Bundle::local(stack.path()).unwrap();
    for (version, constraint) in calls {
        let module = bundle.resolve(None, &source, &constraint).unwrap();
        assert_eq!(fs::read_to_string(module.child("main.tf").path()).unwrap(), version);
    }
    assert!(bundle.resolve(None, &source, &">= 0.1".parse().unwrap()).is_err(), "it would be a guess");
}
