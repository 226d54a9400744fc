//! The memory limit of a run's process. It is enforced on Linux only.

use std::str::FromStr;
use std::time::Duration;
use std::{fmt, fs};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// With less, not even a small run fits.
const SMALLEST: u64 = 64 << 20;
/// Those of control groups, versions 2 and 1, as a container sees its own.
const CONTAINER_LIMITS: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(u64);

/// Such as `512MiB`, `2G` or `1.5GB`. The units are powers of 1,024, and a plain number is in MiB.
impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a size of at least 64MiB, such as `512MiB` or `4GiB`";

        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let shift = match unit.to_lowercase().as_str() {
            "" | "m" | "mb" | "mi" | "mib" => 20,
            "g" | "gb" | "gi" | "gib" => 30,
            _ => return Err(EXPECTED),
        };
        let bytes = (number.trim().parse::<f64>().map_err(|_| EXPECTED)? * f64::from(1 << shift)) as u64;
        if bytes < SMALLEST { Err(EXPECTED) } else { Ok(Self(bytes)) }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} MiB", self.0 >> 20)
    }
}

/// Half of what the machine or the container has.
pub fn default_limit() -> Size {
    let of_container = CONTAINER_LIMITS.iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    Size(of_container.chain(kibibytes("/proc/meminfo", "MemTotal:")).min().unwrap_or(u64::MAX) / 2)
}

/// A line such as `MemTotal: 16 kB`, in bytes.
fn kibibytes(file: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let line = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// Resolves once the process uses more than `limit`.
pub(super) async fn exceeds(process: Option<u32>, limit: Size) {
    let file = format!("/proc/{}/status", process.unwrap_or_default());
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        if kibibytes(&file, "RssAnon:").is_some_and(|used| used > limit.0) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_the_usual_spellings() {
        for text in ["1536", "1536M", "1536 MiB", "1.5GiB", "1.5gb"] {
            assert_eq!(text.parse(), Ok(Size(1536 << 20)), "{text}");
        }
        for text in ["", "lots", "63MiB", "-1G", "2TiB", "NaN"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
