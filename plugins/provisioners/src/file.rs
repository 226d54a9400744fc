//! Copies text, a file or a folder to a host.

use std::path::{Path, PathBuf};
use std::{fs, io};

use stackwire_hcl::value::Value;
use tokio::io::AsyncRead;

use super::Context;
use super::arguments::text;
use super::ssh::{Session, Settings, quote};

pub(super) async fn run(config: &Value, settings: &Settings, context: Context<'_>) -> Result<(), String> {
    let destination = text(config, "destination").unwrap_or_default();
    let Some(source) = text(config, "source") else {
        let content = text(config, "content").unwrap_or_default();
        return write(&Session::open(settings, context.output).await?, destination, content.as_bytes()).await;
    };
    let local = match (source.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => context.work_dir.join(source),
    };
    let top = local.clone();
    let entries = tokio::task::spawn_blocking(move || list(top)).await.map_err(|cause| cause.to_string())??;

    let session = Session::open(settings, context.output).await?;
    let goes_inside = if local.is_dir() {
        let is_folder = format!("test -d {}", quote(destination));
        let means_contents = source.ends_with('/') || source.ends_with("/.") || source == ".";
        !means_contents && session.run_with_input(&is_folder, tokio::io::empty()).await.is_ok()
    } else {
        destination.ends_with('/')
    };
    let top = match local.file_name() {
        Some(name) if goes_inside => format!("{}/{}", destination.trim_end_matches('/'), name.to_string_lossy()),
        _ => destination.to_owned(),
    };
    for Entry { path, suffix, is_folder } in entries {
        let remote = format!("{top}{suffix}");
        if is_folder {
            let made = session.run_with_input(&format!("mkdir -p -- {}", quote(&remote)), tokio::io::empty()).await;
            made.map_err(|cause| format!("cannot make the folder `{remote}` on the host: {cause}"))?;
        } else {
            let file = tokio::fs::File::open(&path).await.map_err(|cause| unreadable(&path, cause))?;
            write(&session, &remote, file).await?;
        }
    }
    Ok(())
}

async fn write(session: &Session, remote: &str, content: impl AsyncRead + Unpin) -> Result<(), String> {
    let written = session.run_with_input(&format!("cat > {}", quote(remote)), content).await;
    written.map_err(|cause| format!("cannot write `{remote}` on the host: {cause}"))
}

struct Entry {
    path: PathBuf,
    /// Its path below the source, with a slash before each name.
    suffix: String,
    is_folder: bool,
}

/// The source and everything in it, each folder before its contents. Links are followed.
fn list(top: PathBuf) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    let mut pending = vec![(top, String::new(), Vec::new())];
    while let Some((path, suffix, mut ancestors)) = pending.pop() {
        let failed = |cause| unreadable(&path, cause);
        let metadata = fs::metadata(&path).map_err(failed)?;
        if metadata.is_dir() {
            let real = path.canonicalize().map_err(failed)?;
            if ancestors.contains(&real) {
                return Err(format!("`{}` is a link to a folder that holds it", path.display()));
            }
            ancestors.push(real);
            for child in fs::read_dir(&path).map_err(failed)? {
                let child = child.map_err(failed)?;
                let name = child.file_name();
                let name = name.to_str().ok_or_else(|| format!("the name of {:?} is not UTF-8", child.path()))?;
                pending.push((child.path(), format!("{suffix}/{name}"), ancestors.clone()));
            }
        } else if !metadata.is_file() {
            return Err(format!("`{}` is neither a file nor a folder", path.display()));
        }
        entries.push(Entry { path, suffix, is_folder: metadata.is_dir() });
    }
    Ok(entries)
}

fn unreadable(path: &Path, cause: io::Error) -> String {
    format!("cannot read `{}`: {cause}", path.display())
}
