use std::fs;

use serde_json::json;
use sha2::{Digest, Sha256};
use stackwire_sources::checksum::hex;
use stackwire_sources::{Lock, ProviderCache};
use tempfile::TempDir;

use super::server::{Server, answer};
use super::{files_under, zip_of};
use crate::{InstallError, Method, Network, ProviderInstaller, ProviderSource};

const PLATFORM: &str = "plan9_arm";
const PACKAGE: &str = "registry.terraform.io/acme/lab/1.2.0/plan9_arm";

fn package(program: &str) -> Vec<u8> {
    zip_of(&[("terraform-provider-lab_v1.2.0", program)])
}

/// A registry without keys that stands in for the default one, and the folders of its user.
struct Fixture {
    server: Server,
    network: Network,
    methods: Vec<Method>,
    top: TempDir,
}

impl Fixture {
    async fn new() -> Fixture {
        let server = Server::start().await;
        let network = server.network();
        let versions = ["1.1.0", "1.2.0", "1.3.0-rc1", "2.0.0"].map(|version| json!({ "version": version }));
        server.serve("/providers/acme/lab/versions", json!({ "versions": versions }).to_string());
        let methods = vec![ProviderSource::Direct.into()];
        let fixture = Fixture { server, network, methods, top: tempfile::tempdir().unwrap() };
        fixture.publish(&package("program"));
        fixture
    }

    fn publish(&self, archive: &[u8]) {
        let digest = hex(&Sha256::digest(archive));
        let release =
            json!({ "filename": "lab.zip", "download_url": "/lab.zip", "shasum": digest, "shasums_url": "/sums" });
        self.server.serve("/providers/acme/lab/1.2.0/download/plan9/arm", release.to_string());
        self.server.serve("/sums", format!("{digest}  lab.zip\n{}  other.zip\n", "0".repeat(64)));
        self.server.serve("/lab.zip", archive);
    }

    async fn ensure(&self, stack: &str, constraints: &str, locked: Option<&Lock>) -> Result<Lock, InstallError> {
        let installer = ProviderInstaller {
            network: &self.network,
            methods: &self.methods,
            folder: self.top.path().join(stack),
            shared: Some(self.top.path().join("shared")),
            platform: PLATFORM.into(),
        };
        installer.ensure(&"acme/lab".parse().unwrap(), &constraints.parse().unwrap(), locked, false, &|_| {}).await
    }

    fn program(&self, stack: &str) -> String {
        let cache = ProviderCache::new([self.top.path().join(stack)]).for_platform(PLATFORM.into());
        fs::read_to_string(cache.all()[0].executable().unwrap()).unwrap()
    }

    fn downloads(&self) -> usize {
        self.server.take_seen().iter().filter(|(path, _)| path == "/lab.zip").count()
    }

    async fn assert_refused(&self, expected: &str) {
        let problem = self.ensure("a", "~> 1.0", None).await.unwrap_err().to_string();
        assert!(problem.contains(expected), "{problem}");
        assert_eq!(files_under(self.top.path()), [""; 0]);
    }
}

#[tokio::test]
async fn the_newest_allowed_version_is_downloaded_once_for_all_stacks() {
    let fixture = Fixture::new().await;
    let lock = fixture.ensure("a", "~> 1.0", None).await.unwrap();
    let schemes: Vec<_> = lock.hashes.iter().map(|hash| &hash[..2]).collect();
    assert_eq!((lock.version.to_string(), schemes), ("1.2.0".into(), vec!["zh", "zh", "h1"]));
    assert_eq!(fixture.ensure("b", "~> 1.0", None).await.unwrap(), lock);
    assert_eq!((fixture.downloads(), fixture.program("b")), (1, "program".into()));

    fixture.ensure("c", ">= 1.0", Some(&lock)).await.unwrap();
    assert_eq!((fixture.server.take_seen(), fixture.program("c")), (vec![], "program".into()));
    assert!(matches!(fixture.ensure("a", "2.0.0", Some(&lock)).await, Err(InstallError::LockedVersion { .. })));
    assert!(matches!(fixture.ensure("a", "> 2.0.0", None).await, Err(InstallError::NoVersion { .. })));
}

#[tokio::test]
async fn stacks_can_fill_the_cache_at_once() {
    let fixture = Fixture::new().await;
    let stacks = ["a", "b", "c", "d", "e", "f"];
    futures::future::try_join_all(stacks.map(|stack| fixture.ensure(stack, "~> 1.0", None))).await.unwrap();
    for stack in stacks {
        assert!(fixture.top.path().join(stack).join(PACKAGE).is_symlink());
        assert_eq!(fixture.program(stack), "program");
    }
    assert_eq!(files_under(&fixture.top.path().join("shared")).len(), 2);
}

#[tokio::test]
async fn another_build_is_refused_by_a_lock_and_never_replaces_a_shared_one() {
    let fixture = Fixture::new().await;
    let lock = fixture.ensure("a", "~> 1.0", None).await.unwrap();
    fixture.publish(&package("rebuilt"));
    fixture.ensure("b", "~> 1.0", None).await.unwrap();
    assert_eq!([fixture.program("a"), fixture.program("b")], ["program", "rebuilt"]);

    fs::remove_dir_all(fixture.top.path().join("shared")).unwrap();
    assert!(matches!(fixture.ensure("c", "~> 1.0", Some(&lock)).await, Err(InstallError::Checksum(_))));
    assert!(!fixture.top.path().join("c").exists());
}

#[tokio::test]
async fn a_bad_package_leaves_nothing_installed() {
    let fixture = Fixture::new().await;
    fixture.server.serve("/lab.zip", package("altered"));
    fixture.assert_refused("does not match any of the checksums").await;
    fixture.server.serve("/sums", format!("{}  lab.zip\n", "0".repeat(64)));
    fixture.assert_refused("list lacks the checksum").await;
    fixture.publish(&zip_of(&[("README", "")]));
    fixture.assert_refused("no program").await;
    fixture.publish(&zip_of(&[("terraform-provider-lab", ""), ("../../escaped", "")]));
    fixture.assert_refused("reaches outside").await;

    let mut cut_off = answer(200, "", package("program"));
    cut_off.truncate(cut_off.len() - 20);
    let busy = answer(503, "Retry-After: 0\r\n", "");
    fixture.server.script("/lab.zip", [busy.clone(), busy.clone(), busy, cut_off]);
    fixture.assert_refused("cut off").await;
}

#[tokio::test]
async fn only_a_substitute_registry_may_leave_a_package_unsigned() {
    let fixture = Fixture::new().await;
    let installer = ProviderInstaller {
        network: &fixture.network,
        methods: &fixture.methods,
        folder: fixture.top.path().into(),
        shared: None,
        platform: PLATFORM.into(),
    };
    let provider = "example.com/acme/lab".parse().unwrap();
    let version = "1.2.0".parse().unwrap();
    let problem = installer.fetch(&provider, &version, &[], &|_| {}).await.unwrap_err();
    assert!(problem.to_string().contains("no signature"), "{problem}");
}

#[tokio::test]
async fn a_busy_server_is_asked_again_and_a_token_stays_with_its_host() {
    let fixture = Fixture::new().await;
    let other = Server::start().await;
    let redirect = |url: String| answer(302, &format!("Location: {url}\r\n"), "");
    let busy = [429, 502].map(|status| answer(status, "Retry-After: 0\r\n", ""));
    fixture.server.script("/lab.zip", busy.into_iter().chain([redirect(other.url("/first"))]));
    other.script("/first", [redirect("/second".into())]);
    other.serve("/second", package("program"));

    fixture.ensure("a", "~> 1.0", None).await.unwrap();
    assert!(fixture.server.take_seen().iter().all(|(_, has_token)| *has_token));
    assert_eq!(other.take_seen(), [("/first".into(), false), ("/second".into(), false)]);
}

#[tokio::test]
async fn mirrors_are_tried_in_order() {
    let mut fixture = Fixture::new().await;
    let folder = fixture.top.path().join("mirror");
    let network = ProviderSource::network_mirror(&fixture.server.url("/mirror/")).unwrap();
    fixture.methods = vec![ProviderSource::Folder(folder.clone()).into(), network.into()];
    assert!(matches!(fixture.ensure("a", "", None).await, Err(InstallError::Unavailable(_))));

    let release = |hash: &str| json!({ "archives": { PLATFORM: { "url": "/lab.zip", "hashes": [hash] } } }).to_string();
    let lab = "/mirror/registry.terraform.io/acme/lab";
    fixture.server.serve(&format!("{lab}/index.json"), r#"{"versions": {"1.2.0": {}}}"#);
    fixture.server.serve(&format!("{lab}/1.2.0.json"), release("h1:wrong"));
    fixture.assert_refused("does not match").await;
    fixture
        .server
        .serve(&format!("{lab}/1.2.0.json"), release(&format!("zh:{}", hex(&Sha256::digest(package("program"))))));
    fixture.ensure("a", "", None).await.unwrap();

    fs::create_dir_all(folder.join(PACKAGE).parent().unwrap()).unwrap();
    fs::write(
        folder.join("registry.terraform.io/acme/lab/terraform-provider-lab_1.2.0_plan9_arm.zip"),
        package("packed"),
    )
    .unwrap();
    fixture.ensure("b", "", None).await.unwrap();
    fs::create_dir(folder.join(PACKAGE)).unwrap();
    fs::write(folder.join(PACKAGE).join("terraform-provider-lab"), "unpacked").unwrap();
    fixture.ensure("c", "", None).await.unwrap();
    assert_eq!(["a", "b", "c"].map(|stack| fixture.program(stack)), ["program", "packed", "unpacked"]);
}

#[tokio::test]
async fn an_error_names_what_is_missing() {
    let fixture = Fixture::new().await;
    fixture.server.script("/lab.zip", [answer(403, "", "")]);
    assert!(fixture.ensure("a", "1.2.0", None).await.unwrap_err().to_string().ends_with("the request (403)"));
    fixture.server.script("/sums", [answer(404, "", "")]);
    fixture.assert_refused("/sums was not found").await;
    for (version, expected) in [("1.1.0", "for plan9_arm"), ("1.0.0", "none of its sources has version")] {
        let lock = Lock { version: version.parse().unwrap(), constraints: Default::default(), hashes: Vec::new() };
        assert!(fixture.ensure("a", "", Some(&lock)).await.unwrap_err().to_string().contains(expected));
    }
    fixture.server.script("/providers/acme/lab/versions", [answer(401, "", "")]);
    fixture.assert_refused("TF_TOKEN_example_com").await;
}
