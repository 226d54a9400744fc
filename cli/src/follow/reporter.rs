//! Folds the events of one or more runs, and has each change drawn.

use std::time::{Duration, Instant};

use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Event, Run};
use stackwire_recording::json;
use stackwire_view::{RunView, Update};

use crate::draw::diagnostic::{diagnostic_after, is_error};
use crate::draw::{lines, live, plan};
use crate::failure::Failure;
use crate::terminal::text::{BOLD, Text};
use crate::terminal::{Size, Terminal};

/// The first errors are shown again at the end of a run if this many lines have scrolled them away.
const SCREENFUL: usize = 20;
const REPEATED_ERRORS: usize = 5;
const NOTABLE_WAIT: Duration = Duration::from_secs(1);

pub struct FollowedRun {
    pub run: Run,
    pub view: RunView,
    /// Distinguishes its lines from those of the other runs.
    pub prefix: String,
    /// Its events stopped coming before its end.
    pub lost: bool,
    last_event: Instant,
    /// It is queued with no reason given, which is shown only if it lasts: nearly every run is queued for a moment.
    is_quietly_queued: bool,
    /// How many lines of progress came before its first error.
    first_error_at: Option<usize>,
}

pub struct Reporter<'t> {
    pub terminal: &'t mut Terminal,
    pub runs: Vec<FollowedRun>,
    /// Events before this one are folded, but not shown.
    pub first_shown: u64,
    /// How fast the runs' clocks go between events.
    pub speed: f64,
    pub draws_plans: bool,
    json: bool,
    live: bool,
    lines: usize,
    /// The run whose plan was drawn last.
    latest_plan: Option<usize>,
}

impl<'t> Reporter<'t> {
    pub fn new(terminal: &'t mut Terminal, runs: Vec<Run>, json: bool) -> Self {
        let several = runs.len() > 1;
        let follow = |run: Run| FollowedRun {
            prefix: if several { format!("[{}] ", run.deployment) } else { String::new() },
            run,
            view: RunView::default(),
            lost: false,
            last_event: Instant::now(),
            is_quietly_queued: false,
            first_error_at: None,
        };
        let live = !json && terminal.live_size().is_some();
        Self {
            terminal,
            runs: runs.into_iter().map(follow).collect(),
            first_shown: 0,
            speed: 1.0,
            draws_plans: true,
            json,
            live,
            lines: 0,
            latest_plan: None,
        }
    }

    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Queues whatever there is to say about the next event of the run at `index`.
    pub fn event(&mut self, index: usize, event: &Event) -> Result<(), Failure> {
        let FollowedRun { run, view, prefix, last_event, is_quietly_queued, first_error_at, .. } =
            &mut self.runs[index];
        *last_event = Instant::now();
        if self.json {
            // Only the statuses are needed, and the rest of a large run would take memory.
            event.status().inspect(|_| _ = view.fold(event));
            self.terminal.out_line(&json::to_line(json::EVENT, event)?);
            return Ok(());
        }
        let terminal = &mut *self.terminal;
        let update = view.fold(event);
        let update = if event.sequence >= self.first_shown { update } else { None };
        *is_quietly_queued = update.is_some() && view.status.phase() == Phase::Queued && view.status.reasons.is_empty();
        match update {
            None => {}
            Some(Update::Phase) if *is_quietly_queued => {}
            Some(Update::Diagnostic) => {
                if let [earlier @ .., last] = &view.diagnostics[..] {
                    if is_error(last) {
                        first_error_at.get_or_insert(self.lines);
                    }
                    // A watcher that began later has not seen the one before.
                    let previous = if self.first_shown <= 1 { earlier.last() } else { None };
                    terminal.err(&diagnostic_after(prefix, previous, last));
                }
            }
            Some(Update::Phase) => match view.status.phase() {
                Phase::Planned => {
                    terminal.err(lines::empty_expansions(prefix, &view.round).end());
                    if self.draws_plans {
                        plan::plan(prefix, &view.round, &view.status, &mut |text| terminal.out(text));
                    }
                    self.latest_plan = Some(index);
                }
                Phase::Succeeded if !self.draws_plans => terminal.err(&lines::ending(prefix, run, view)),
                Phase::Succeeded => {
                    terminal.out(lines::ending(prefix, run, view).append(&lines::final_outputs(prefix, view)))
                }
                phase if phase.is_final() => {
                    if first_error_at.is_some_and(|line| self.lines - line > SCREENFUL) {
                        let errors = view.diagnostics.iter().filter(|each| is_error(each)).take(REPEATED_ERRORS);
                        terminal.err(Text::new().end().push(BOLD, "From further up:").end());
                        let mut previous = None;
                        errors
                            .for_each(|error| terminal.err(&diagnostic_after(prefix, previous.replace(error), error)));
                    }
                    terminal.err(&lines::ending(prefix, run, view));
                }
                _ => terminal.err(&lines::phase(prefix, run, view)),
            },
            Some(update) => {
                if let Some(line) = lines::progress(prefix, view, update, self.live) {
                    terminal.err(&line);
                    self.lines += 1;
                }
            }
        }
        Ok(())
    }

    /// Reports a failure after which the command goes on.
    pub fn fail(&mut self, failure: &Failure) {
        if self.json {
            self.terminal.out_line(&failure.json());
        }
        self.terminal.err(&failure.text());
    }

    /// Draws a run's plan again if another's has come since, so that a question never stands under the wrong plan.
    pub fn reprint_plan(&mut self, index: usize) {
        if self.latest_plan.replace(index) != Some(index) && !self.json {
            let FollowedRun { run, view, prefix, .. } = &self.runs[index];
            self.terminal.err(Text::new().end());
            plan::plan(prefix, &view.round, &view.status, &mut |text| self.terminal.err(text));
            self.terminal.err(&lines::phase(prefix, run, view));
        }
    }

    /// Whether [`Self::draw`] can have something new to show without an event.
    pub fn follows_clock(&self) -> bool {
        self.live || self.runs.iter().any(|run| run.is_quietly_queued)
    }

    /// Writes what is queued, with the live display below it.
    pub fn draw(&mut self) {
        for followed in self.runs.iter_mut().filter(|run| run.last_event.elapsed() > NOTABLE_WAIT) {
            if std::mem::take(&mut followed.is_quietly_queued) {
                self.terminal.err(&lines::phase(&followed.prefix, &followed.run, &followed.view));
            }
        }
        let mut frame = Text::new();
        if self.live
            && let Some(size) = self.terminal.live_size()
        {
            let active: Vec<_> = self.runs.iter().filter(|run| !run.view.has_ended() && !run.lost).collect();
            let rows = (size.rows.saturating_sub(2) / active.len().max(1)).max(1);
            for followed in active {
                let since = Duration::try_from_secs_f64(followed.last_event.elapsed().as_secs_f64() * self.speed);
                let now = followed.view.elapsed.saturating_add(since.unwrap_or_default());
                live::frame(&mut frame, &followed.run.deployment, &followed.view, now, Size { rows, ..size });
            }
        }
        self.terminal.draw(&frame);
    }
}
