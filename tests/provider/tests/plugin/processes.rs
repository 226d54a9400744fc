//! Processes start only when needed, fail clearly, and are always gone in the end.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use rustix::process::{Pid, getpgid, test_kill_process};
use stackwire_providers::{ApplyOutcome, ApplyRequest, PluginFactory, PluginPackage, ProviderFactory};
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::rig::{OBJECT, Rig, create, eventually, named, nothing, package};

const ENGINE_VARIABLE: &str = "STACKWIRE_TEST_ACT_AS_ENGINE";

fn pid(id: u32) -> Pid {
    Pid::from_raw(id.cast_signed()).unwrap()
}

/// A process that has ended and was not reaped still exists.
fn exists(id: u32) -> bool {
    test_kill_process(pid(id)).is_ok()
}

#[test]
async fn the_process_that_gave_the_schema_is_used_or_stopped() {
    let rig = Rig::new();
    assert!(rig.processes().is_empty());
    rig.factory.schema().await.unwrap();
    let _provider = rig.configured().await;
    rig.factory.release().await;
    assert!(matches!(rig.processes()[..], [only] if exists(only)));

    let rig = Rig::new();
    rig.factory.schema().await.unwrap();
    rig.factory.release().await;
    assert!(!exists(rig.processes()[0]));
}

#[test]
async fn an_idle_process_is_stopped_in_time() {
    let rig = Rig::new();
    rig.factory.schema().await.unwrap();
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(60)).await;
    tokio::time::resume();
    eventually("the process is gone", || !exists(rig.processes()[0])).await;
}

#[test]
async fn a_cached_schema_needs_no_process() {
    let rig = Rig::new();
    let cache = rig.folder.path().join("cache");
    rig.factory.schema().await.unwrap();
    assert!(!cache.exists(), "a script says nothing of the program behind it");

    let path = rig.folder.path().join("terraform-provider-lab");
    std::os::unix::fs::symlink(env::current_exe().unwrap(), &path).unwrap();
    let load = || assert!(engine("schema", &path, &rig).status().unwrap().success());
    load();
    load();
    assert_eq!(rig.processes().len(), 2);

    let only_in = |folder: &std::path::Path| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    fs::write(only_in(&only_in(&cache)), "damaged").unwrap();
    load();
    load();
    assert_eq!(rig.processes().len(), 3);
}

#[test]
async fn a_refused_package_is_never_run() {
    let rig = Rig::new();
    let refused =
        PluginPackage { verify: Box::new(|| Err("wrong hash".to_owned())), ..package(&rig.installed.package) };
    let error = PluginFactory::with_cache(refused, None).start().await.err().unwrap();
    assert_eq!((error.detail.as_str(), rig.processes()), ("wrong hash", Vec::new()));
}

#[test]
async fn a_failure_to_load_lasts_for_one_phase() {
    let rig = Rig::new();
    let aside = rig.folder.path().join("aside");
    fs::rename(&rig.installed.executable, &aside).unwrap();
    let error = rig.factory.schema().await.unwrap_err();
    assert_eq!(error.summary, "Provider executable not found");

    fs::rename(&aside, &rig.installed.executable).unwrap();
    assert_eq!(rig.factory.schema().await.unwrap_err(), error);
    rig.factory.release().await;
    assert!(rig.factory.schema().await.is_ok());
}

#[test]
async fn closing_and_dropping_end_the_process() {
    let rig = Rig::new();
    let closed = rig.configured().await;
    let dropped = rig.configured().await;
    let [first, second] = rig.processes()[..] else { panic!("two processes were started") };
    assert_eq!(getpgid(Some(pid(first))), Ok(pid(first)), "it has its own process group");

    closed.close().await;
    assert!(closed.has_ended() && !exists(first) && exists(second));
    drop(dropped);
    eventually("the dropped process is gone", || !exists(second)).await;
}

#[test]
async fn a_crash_leaves_the_outcome_unknown() {
    let rig = Rig::new();
    let provider = &*rig.configured().await;
    rig.cloud.inject(Fault::new(Operation::Create, Effect::Crash));
    let reply = create(provider, "db").await;
    assert!(matches!(reply.outcome, ApplyOutcome::Unknown));
    assert!(reply.diagnostics[0].detail.ends_with("panic: lab provider crashed"), "{:?}", reply.diagnostics);
    assert_eq!(rig.cloud.ids(), ["db-1"]);

    let nothing = nothing(provider);
    let config = named(provider, "db");
    let request =
        ApplyRequest { type_name: OBJECT, prior: &nothing.value, planned: &nothing, config: &config, meta: None };
    assert!(matches!(provider.apply(request).await.outcome, ApplyOutcome::NotSent));
    assert_eq!(provider.read(OBJECT, &nothing, None).await.diagnostics[0].summary, "Provider crashed");
}

#[test]
async fn bad_handshakes_are_explained() {
    let cases = [
        ("echo hello; exec sleep 600", r#"printed "hello""#),
        ("echo '1|4|unix|none|grpc|'; exec sleep 600", "protocol version 4"),
        (r#"echo "1|6|unix|$PLUGIN_UNIX_SOCKET_DIR/none|grpc|""#, "cannot connect"),
        ("echo no licence >&2; exit 3", "(exit status: 3). Its last output was:\n\nno licence"),
    ];
    for (script, expected) in cases {
        let rig = Rig::new();
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#;
        Command::new("sh").args(["-c", write]).arg(&rig.installed.executable).arg(script).status().unwrap();
        let error = rig.factory.start().await.err().unwrap();
        assert!(error.detail.contains(expected), "{error}");
    }
}

#[test]
async fn a_provider_outlives_the_thread_that_started_it() {
    let rig = Rig::new();
    let runtime = tokio::runtime::Handle::current();
    let (started, provider) = tokio::sync::oneshot::channel();
    let factory = PluginFactory::with_cache(package(&rig.installed.package), None);
    let thread = std::thread::spawn(move || started.send(runtime.block_on(factory.start())).is_ok());
    let provider = provider.await.unwrap().unwrap();
    assert!(thread.join().unwrap());
    assert_eq!(provider.call_function("shout", &["alive".into()]).await, Ok("ALIVE".into()));
}

#[cfg(target_os = "linux")]
#[test]
async fn a_killed_engine_takes_its_provider_along() {
    let rig = &Rig::new();
    let sockets = tempfile::tempdir().unwrap();
    let mut engine = engine("wait", &rig.installed.package, rig);
    let mut engine = engine.env("TMPDIR", sockets.path()).stdin(Stdio::piped()).spawn().unwrap();
    eventually("the provider is ready", || rig.folder.path().join("ready").exists()).await;
    engine.kill().unwrap();
    engine.wait().unwrap();
    // Whoever adopts the orphan may be slow to reap it.
    let status = format!("/proc/{}/status", rig.processes()[0]);
    eventually("the provider is dead", || fs::read_to_string(&status).ok().is_none_or(|it| it.contains("zombie")))
        .await;
    assert_eq!(fs::read_dir(sockets.path()).unwrap().count(), 0, "no socket is left behind");
}

/// This executable as an engine that uses the provider at `path`.
fn engine(task: &str, path: &Path, rig: &Rig) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(ENGINE_VARIABLE, task).env("LAB_CLOUD", rig.folder.path().join("cloud"));
    command.arg(path).current_dir(rig.folder.path());
    command
}

pub fn act_as_engine_if_asked() {
    let Ok(task) = env::var(ENGINE_VARIABLE) else { return };
    let factory = PluginFactory::with_cache(package(env::args_os().nth(1).unwrap().as_ref()), Some("cache".into()));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let schema = runtime.block_on(factory.schema()).unwrap();
    assert!(schema.functions.contains_key("shout"));
    if task == "wait" {
        let _provider = runtime.block_on(factory.start()).unwrap();
        fs::write("ready", "").unwrap();
        std::io::read_to_string(std::io::stdin()).unwrap();
    }
    runtime.block_on(factory.release());
    std::process::exit(0);
}
