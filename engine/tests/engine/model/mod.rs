//! Random stacks, edits and faults against the in-memory cloud, each history drawn from a seed.
//!
//! `MODEL_SEEDS=0..5000` runs other seeds than the usual few. `MODEL_SEEDS=17` runs one, and if it fails, prints its
//! last configuration too.

mod design;
mod edits;
mod files;
mod history;
mod invariants;
mod outcomes;
mod partial;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use stackwire_hcl::syntax::STACK_SIZE;

use self::history::History;

const USUAL_SEEDS: Range<u64> = 0..60;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("MODEL_SEEDS") else { return USUAL_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("MODEL_SEEDS is a seed, or a range such as 0..5000");
    match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

struct Failure {
    seed: u64,
    breach: String,
    story: String,
    files: String,
}

fn try_seed(seed: u64) -> Option<Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _clock = runtime.enter();
    let story = Arc::new(Mutex::new(String::new()));
    let mut history = History::new(seed, story.clone());
    // On the paused clock, a deadlock reaches this deadline at once.
    let run = async { tokio::time::timeout(std::time::Duration::from_secs(86_400), history.run()).await };
    let breach = match catch_unwind(AssertUnwindSafe(|| runtime.block_on(run))) {
        Ok(Ok(verdict)) => verdict.err()?,
        Ok(Err(_)) => "a phase never ended".into(),
        Err(_) => "a panic".into(),
    };
    Some(Failure { seed, breach, story: story.lock().clone(), files: history.files() })
}

#[test]
fn no_history_loses_an_object_deletes_a_needed_one_or_fails_to_converge() {
    let waiting = Mutex::new(seeds());
    let failures = Mutex::new(Vec::new());
    assert!(!seeds().is_empty());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            let work = || {
                let failed = std::iter::from_fn(|| waiting.lock().next()).filter_map(try_seed);
                failed.for_each(|failure| failures.lock().push(failure));
            };
            thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work).unwrap();
        }
    });
    let mut failures = failures.into_inner();
    failures.sort_by_key(|failure| failure.story.len());
    let Some(shortest) = failures.first() else { return };
    let list =
        failures.iter().map(|it| format!("seed {}: {}\n", it.seed, it.breach.lines().next().unwrap_or_default()));
    let Failure { seed, breach, story, files } = shortest;
    let files = if seeds().count() == 1 { files } else { "" };
    panic!("{}{files}\n\nThe history of MODEL_SEEDS={seed}:\n{story}broken: {breach}", String::from_iter(list));
}
