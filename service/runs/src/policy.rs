//! Runs the commands that an admin has named as policies, on a server.
//!
//! Invariant: a policy that gives no verdict holds the plan.
//! Invariant: a policy gets no sensitive value, since viewers read what it prints.

use std::collections::HashSet;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use prost::Message;
use stackwire_common::environment;
use stackwire_proto::v1::policy_result::Verdict;
use stackwire_proto::v1::settings::Policy;
use stackwire_proto::v1::{PolicyResult, RunStatus};
use stackwire_store::{Lease, RunRecord};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::process::Command;

use crate::catalog::spec_of;
use crate::protection::Judged;
use crate::{Caller, Service};

const DEFAULT_TIMEOUT_SECONDS: u32 = 60;
const MAX_OUTPUT_BYTES: u64 = 32 << 10;
const MAX_REASONS: usize = 50;

/// The claims whose plans this process is judging.
#[derive(Default)]
pub(crate) struct Judging(Mutex<HashSet<Lease>>);

impl Service {
    /// Has the results stored with the run, unless that is under way.
    pub(crate) fn judge(&self, lease: &Lease, run: &RunRecord, status: &RunStatus, policies: &[Policy]) {
        if !self.0.judging.0.lock().insert(lease.clone()) {
            return;
        }
        let service = self.acting_for(Arc::new(Caller::owner()), "policy");
        let (lease, run, status, policies) = (lease.clone(), run.clone(), status.clone(), policies.to_vec());
        tokio::spawn(async move {
            let round = status.round;
            let plan = match service.0.options.server.as_ref() {
                Some(server) => (server.plan_as_json)(service.clone(), run.id.clone(), status).await,
                None => Err("only a server runs policies".to_owned()),
            };
            let judge = async |policy: &Policy| {
                let verdict = async { run_policy(policy, &run, plan.as_deref()?).await }.await;
                let (verdict, reasons) = verdict.unwrap_or_else(|problem| {
                    (Verdict::Error, vec![format!("It could not judge the plan: {problem}.")])
                });
                PolicyResult { name: policy.name.clone(), verdict: verdict.into(), reasons }
            };
            let judged = Judged { round, results: join_all(policies.iter().map(judge)).await, policies };
            if let Ok(store) = service.store().await
                && let Err(error) = store.keep_review(lease.clone(), judged.encode_to_vec().into()).await
            {
                tracing::warn!(run = run.id, %error, "cannot store the results of policies");
            }
            service.0.judging.0.lock().remove(&lease);
        });
    }
}

/// Ends what the policy has started, however its run ends.
struct ProcessGroup(Option<rustix::process::Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        _ = self.0.map(|group| rustix::process::kill_process_group(group, rustix::process::Signal::KILL));
    }
}

async fn run_policy(policy: &Policy, run: &RunRecord, plan: &str) -> Result<(Verdict, Vec<String>), String> {
    let (program, arguments) = policy.command.split_first().ok_or("it names no program")?;
    let mut command = Command::new(program);
    environment::inherit_without_own(command.as_std_mut());
    let mut child = (command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))
        .env("STACKWIRE_STACK", &run.deployment.stack)
        .env("STACKWIRE_DEPLOYMENT", &run.deployment.name)
        .env("STACKWIRE_RUN", &run.id)
        .env("STACKWIRE_STARTED_BY", spec_of(run).unwrap_or_default().started_by.replace('\0', " "))
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("`{program}` did not start: {error}"))?;
    let _group = ProcessGroup(child.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)));
    let (input, output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    // A policy need not read the whole plan.
    let give = async { _ = async { input?.write_all(plan.as_bytes()).await.ok() }.await };
    let ended = async { tokio::join!(give, start_of(output), start_of(errors), child.wait()) };
    let seconds = if policy.timeout_seconds == 0 { DEFAULT_TIMEOUT_SECONDS } else { policy.timeout_seconds };
    let ended = tokio::time::timeout(Duration::from_secs(seconds.into()), ended).await;
    let ((), output, errors, status) = ended.map_err(|_| format!("it took longer than {seconds} s"))?;
    let status = status.map_err(|error| error.to_string())?;
    let reasons: Vec<_> =
        output.lines().map(str::trim).filter(|line| !line.is_empty()).take(MAX_REASONS).map(String::from).collect();
    match status.code() {
        Some(0) => Ok((Verdict::Pass, reasons)),
        // A script that crashes exits so too, but gives no reason.
        Some(1) if !reasons.is_empty() => Ok((Verdict::Hold, reasons)),
        Some(2) if !reasons.is_empty() => Ok((Verdict::Refuse, reasons)),
        _ => {
            tracing::warn!(policy = policy.name, run = run.id, errors, "a policy has failed");
            Err(format!("it gave no verdict with a reason ({status}); the server's log has its errors"))
        }
    }
}

async fn start_of(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut start = Vec::new();
    if let Some(mut stream) = stream {
        _ = (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(&mut start).await;
        _ = copy(&mut stream, &mut sink()).await;
    }
    String::from_utf8_lossy(&start).into_owned()
}
