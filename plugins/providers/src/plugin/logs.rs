//! Providers' logs: switched off, since writing them takes half of a provider's time, unless the user asks for them
//! with Terraform's variables.

use std::env;
use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::Write;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_common::private;
use stackwire_transport::LogSink;

const SWITCHES: [&str; 5] =
    ["TF_LOG_SDK", "TF_LOG_SDK_PROTO", "TF_LOG_SDK_FRAMEWORK", "TF_LOG_SDK_HELPER_SCHEMA", "TF_LOG_PROVIDER"];
const LEVELS: [&str; 5] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR"];

/// Sets up the logging of a provider of the type `type_name`, and returns where its lines go, if anywhere.
pub(super) fn configure(command: &mut Command, type_name: &str) -> Option<LogSink> {
    configure_from(|name| env::var(name).ok(), command, type_name)
}

fn configure_from(
    variable: impl Fn(&str) -> Option<String>,
    command: &mut Command,
    type_name: &str,
) -> Option<LogSink> {
    let own_switch = format!("TF_LOG_PROVIDER_{}", type_name.to_uppercase().replace('-', "_"));
    let setting = |name: &str| variable(name).filter(|value| !value.is_empty());
    let level = [own_switch.as_str(), "TF_LOG_PROVIDER", "TF_LOG"].into_iter().find_map(setting);
    match level.filter(|level| !level.eq_ignore_ascii_case("off")) {
        Some(level) => Some(sink(&level, type_name.to_owned())),
        None => {
            command.envs(SWITCHES.into_iter().chain([own_switch.as_str()]).map(|name| (name, "off")));
            None
        }
    }
}

/// Copies lines to the file `TF_LOG_PATH`, or else to standard error.
fn sink(level: &str, type_name: String) -> LogSink {
    let least = LEVELS.iter().position(|known| known.eq_ignore_ascii_case(level)).unwrap_or(0);
    let open = |path: OsString| private::open(path.as_ref(), OpenOptions::new().append(true)).ok();
    let target: Mutex<Box<dyn Write + Send>> = Mutex::new(match env::var_os("TF_LOG_PATH").and_then(open) {
        Some(file) => Box::new(file),
        None => Box::new(std::io::stderr()),
    });
    Arc::new(move |line| {
        if level_of(line) >= least {
            // A log that cannot be written must not disturb the run.
            target.lock().write_all(format!("provider.{type_name}: {line}\n").as_bytes()).ok();
        }
    })
}

/// A line's position in [`LEVELS`]. One that names no level counts as debugging output.
fn level_of(line: &str) -> usize {
    let names = |level: &&str| {
        line.contains(&format!("[{level}]")) || line.contains(&format!("\"@level\":\"{}\"", level.to_lowercase()))
    };
    LEVELS.iter().position(names).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_are_off_unless_asked_for() {
        for (setting, wanted) in [(None, false), (Some("OFF"), false), (Some("debug"), true)] {
            let mut command = Command::new("provider");
            let sink = configure_from(
                |name| if name == "TF_LOG" { setting.map(Into::into) } else { None },
                &mut command,
                "aws",
            );
            let silenced = command.get_envs().any(|(name, _)| name == "TF_LOG_PROVIDER_AWS");
            assert_eq!((sink.is_some(), silenced), (wanted, !wanted));
        }
    }

    #[test]
    fn levels_are_read_from_both_log_formats() {
        let lines = [r#"{"@level":"trace","@message":"x"}"#, "2026/01/01 [WARN] x", "x"];
        assert_eq!(lines.map(|line| LEVELS[level_of(line)]), ["TRACE", "WARN", "DEBUG"]);
    }
}
