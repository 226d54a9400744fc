//! The web page for the length of one command: `--ui`, and `replay --serve`.

use stackwire_proto::v1::Run;
use stackwire_recording::serving::RunsReplay;
use stackwire_web::{Source, Standalone};
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;
use crate::terminal::Terminal;
use crate::terminal::text::{BOLD, PLAIN, Text};

pub struct Page {
    pub site: Standalone,
    stop: CancellationToken,
}

impl Page {
    pub async fn open(source: Source, stop: CancellationToken) -> Result<Self, Failure> {
        Self::with_runs(source, None, stop).await
    }

    /// The same, with a replay of `Runs` on its port.
    pub async fn with_runs(
        source: Source,
        runs: Option<&RunsReplay>,
        stop: CancellationToken,
    ) -> Result<Self, Failure> {
        let beside = |tokens| runs.map_or(Ok(Default::default()), |runs| runs.routes(tokens));
        Ok(Self { site: Standalone::start(source, beside).await?, stop })
    }

    /// Prints the link to the only run, or else to the page's start.
    pub fn announce(&self, terminal: &mut Terminal, runs: &[Run]) {
        let only = if let [run] = runs { Some(run.id.as_str()) } else { None };
        terminal.err(Text::new().plain("Open in a browser: ").push(BOLD, self.site.link(only)).end());
        terminal.flush();
    }

    /// Goes on serving until the user is done with it: a short run ends before anyone could open its link.
    pub async fn serve_until_stopped(self, terminal: &mut Terminal) {
        if !self.stop.is_cancelled() {
            terminal.err(&Text::line(PLAIN, "The page stays up until Ctrl-C."));
            terminal.flush();
            self.stop.cancelled().await;
        }
    }
}
