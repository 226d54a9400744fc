//! Copies scripts to a host, runs them there one by one, and removes them again.

use std::time::Duration;

use stackwire_common::strip_bom_bytes;
use stackwire_hcl::value::Value;

use super::Context;
use super::arguments::{given, text, texts};
use super::ssh::{Session, Settings, quote};

/// A script may well have shut the host down, so removing it is not awaited for long.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn run(config: &Value, settings: &Settings, context: Context<'_>) -> Result<(), String> {
    let scripts = scripts(config, context).await?;
    let session = context.unless_stopped(Session::open(settings, context.output)).await?;
    for script in scripts {
        let path = settings.script_path.replace("%RAND%", &fastrand::u32(..).to_string());
        let path = if path.starts_with('/') { path } else { format!("./{path}") };
        let outcome = context.unless_stopped(run_script(&session, &path, &script, context)).await;
        let remove = format!("rm -f {}", quote(&path));
        let _ = tokio::time::timeout(CLEAN_UP_TIMEOUT, session.run_with_input(&remove, tokio::io::empty())).await;
        outcome?;
    }
    Ok(())
}

async fn run_script(session: &Session, path: &str, script: &[u8], context: Context<'_>) -> Result<(), String> {
    let quoted = quote(path);
    // A script can hold secrets, so only its user may ever read it.
    let store = format!("umask 077 && cat > {quoted} && chmod 700 {quoted}");
    session
        .run_with_input(&store, script)
        .await
        .map_err(|cause| format!("cannot copy the script to `{path}`: {cause}"))?;
    session.run_in_terminal(&quoted, context.output).await.map_err(|cause| format!("the script failed: {cause}"))
}

/// All are read before any runs, so that a missing file does not leave the host half done.
async fn scripts(config: &Value, context: Context<'_>) -> Result<Vec<Vec<u8>>, String> {
    let mut scripts = Vec::new();
    if given(config, "inline").is_some() {
        scripts
            .push(with_shebang(texts(config, "inline").flat_map(|line| [line, "\n"]).collect::<String>().as_bytes()));
    }
    for name in text(config, "script").into_iter().chain(texts(config, "scripts")) {
        let script = tokio::fs::read(context.work_dir.join(name)).await;
        scripts.push(with_shebang(&script.map_err(|cause| format!("cannot read the script `{name}`: {cause}"))?));
    }
    Ok(scripts)
}

fn with_shebang(script: &[u8]) -> Vec<u8> {
    let script = strip_bom_bytes(script);
    if script.starts_with(b"#!") { script.to_vec() } else { [b"#!/bin/sh\n", script].concat() }
}
