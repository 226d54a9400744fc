//! What this process counts, for Prometheus.
//!
//! Invariant: no label names a stack, a deployment or a resource, so the number of series stays small.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime};

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use stackwire_proto::v1::run_status::Phase;
use stackwire_runs::{Backlog, Load, PoolLoad, RunObserver};
use stackwire_worker::process::ProviderCalls;

const FINAL_PHASES: [Phase; 4] = [Phase::Succeeded, Phase::Failed, Phase::Cancelled, Phase::Interrupted];

type Labels<const N: usize> = [(&'static str, String); N];

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub(crate) struct Metrics {
    runs_ended: Family<Labels<1>, Counter>,
    runs_lost: Counter,
    run_seconds: Histogram,
    queue_seconds: Histogram,
    calls_in_flight: Family<Labels<2>, Gauge>,
    call_seconds: Family<Labels<2>, Histogram>,
    watchers: Gauge,
}

/// Counts in a gauge until it is dropped.
pub(crate) struct Counted(Gauge);

impl Metrics {
    fn new() -> Self {
        let runs_ended = Family::<_, Counter<u64, AtomicU64>>::default();
        // A series that starts at 0 shows its first increase.
        FINAL_PHASES.into_iter().for_each(|phase| drop(runs_ended.get_or_create(&phase_label(phase))));
        Self {
            runs_ended,
            runs_lost: Counter::default(),
            run_seconds: seconds(),
            queue_seconds: seconds(),
            calls_in_flight: Family::default(),
            call_seconds: Family::new_with_constructor(seconds),
            watchers: Gauge::default(),
        }
    }

    pub(crate) fn watcher(&self) -> Counted {
        Counted::new(self.watchers.clone())
    }

    /// In Prometheus's text format, version 0.0.4.
    pub(crate) fn encode(&self, load: &Load) -> String {
        let mut all = Registry::with_prefix("stackwire");
        all.register("runs_ended", "Runs that this server has ended", self.runs_ended.clone());
        all.register("runs_lost", "Runs taken from this server after its lease ran out", self.runs_lost.clone());
        all.register(
            "run_duration_seconds",
            "Time from a run's claim to its end, or to a wait",
            self.run_seconds.clone(),
        );
        all.register("queue_wait_seconds", "Time from a run's creation to its claim", self.queue_seconds.clone());
        all.register("provider_calls_in_flight", "Calls that await a provider's answer", self.calls_in_flight.clone());
        all.register("provider_call_duration_seconds", "Time that calls to providers took", self.call_seconds.clone());
        all.register("watchers", "Open streams of runs' events", self.watchers.clone());

        let mut of_pools = |name, help, value: fn(&PoolLoad) -> u64| {
            let family = Family::<Labels<1>, Gauge>::default();
            for (name, pool) in &load.pools {
                family.get_or_create(&[("pool", name.clone())]).set(value(pool) as i64);
            }
            all.register(name, help, family);
        };
        of_pools("pool_workers", "Workers on other machines whose leases have not run out", |pool| pool.workers);
        of_pools("pool_runs_working", "Runs that those workers have claimed", |pool| pool.running);
        of_pools("pool_runs_working_limit", "How many runs they take at once", |pool| pool.max_runs);
        of_pools("pool_queue_length", "Runs that wait for nothing but a worker", |pool| pool.due);

        let mut gauge = |name, help, value: f64| all.register(name, help, ConstGauge::new(value));
        gauge("runs_held", "Unfinished runs that this server has claimed", load.held as f64);
        gauge("runs_working", "Runs that this server is planning or applying", load.working as f64);
        gauge("runs_working_limit", "How many runs this server plans or applies at once", load.limit as f64);
        gauge("store_up", "Whether the store answered this scrape", f64::from(load.backlog.is_some()));
        if let Some(Backlog { queued, claimed, parked, queued_since }) = load.backlog {
            gauge("queue_length", "Runs in the store that no server has claimed", queued as f64);
            gauge(
                "queue_oldest_seconds",
                "How long the oldest of them has waited",
                queued_since.map_or(0.0, seconds_since),
            );
            gauge("runs_claimed", "Unfinished runs in the store that any server has claimed", claimed as f64);
            gauge("runs_waiting", "Runs in the store that wait for approval or for their turn", parked as f64);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &all);
        text
    }
}

/// Counts runs in [`METRICS`].
pub(crate) struct RunCounter;

impl RunObserver for RunCounter {
    fn run_claimed(&self, created: SystemTime) {
        METRICS.queue_seconds.observe(seconds_since(created));
    }

    fn run_took(&self, duration: Duration) {
        METRICS.run_seconds.observe(duration.as_secs_f64());
    }

    fn run_ended(&self, phase: Phase) {
        METRICS.runs_ended.get_or_create(&phase_label(phase)).inc();
    }

    fn run_lost(&self) {
        METRICS.runs_lost.inc();
    }
}

pub(crate) fn count_provider_calls(calls: &ProviderCalls) {
    let labels = [("provider", calls.provider.clone()), ("method", calls.method.clone())];
    METRICS.calls_in_flight.get_or_create(&labels).inc_by(calls.in_flight);
    let histogram = METRICS.call_seconds.get_or_create_owned(&labels);
    calls.seconds.iter().for_each(|seconds| histogram.observe(*seconds));
}

impl Counted {
    fn new(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// From 10 ms to 12 hours.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.01, 4.0, 12))
}

fn seconds_since(time: SystemTime) -> f64 {
    time.elapsed().unwrap_or_default().as_secs_f64()
}

fn phase_label(phase: Phase) -> Labels<1> {
    [("phase", phase.as_str_name().to_lowercase())]
}
