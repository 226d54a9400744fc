//! What a caller gives the engine.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use stackwire_addrs::{ComponentInstanceAddr, Pattern, ProviderAddr, ResourceInstance};
use stackwire_config::Config;
use stackwire_hcl::functions::Files;
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;
use stackwire_hooks::Hooks;
use stackwire_providers::{ProviderFactory, Provisioners};
use tokio_util::sync::CancellationToken;

use crate::{Mode, Reporter, State, Turns};

/// How many provider calls one component instance has in flight unless told otherwise, as in Terraform.
pub const DEFAULT_PARALLELISM: NonZeroUsize = NonZeroUsize::new(10).unwrap();

/// What every phase needs. Threads that run it need the stack size that `stackwire_hcl` names.
#[derive(Clone)]
pub struct Session {
    pub config: Arc<Config>,
    /// One for each locked provider. The built-in provider is always there.
    pub providers: BTreeMap<ProviderAddr, Arc<dyn ProviderFactory>>,
    pub provisioners: Arc<dyn Provisioners>,
    pub hooks: Arc<dyn Hooks>,
    pub reporter: Arc<dyn Reporter>,
    /// Starts nothing new, and asks providers to stop. Go on awaiting the phase: it records what they answer.
    pub stop: CancellationToken,
    /// An apply starts no new change, but finishes those that it has begun, both halves of a replacement included.
    pub graceful_stop: CancellationToken,
    /// Without it, a `limit` holds within this phase alone.
    pub turns: Option<Arc<dyn Turns>>,
    pub parallelism: NonZeroUsize,
    /// Its base directory is `path.cwd`, and is where provisioners run.
    pub files: Files,
    /// What `path.module` is relative to: the folder that the base directory is, or is a copy of.
    pub config_dir: PathBuf,
}

/// Values for the root stack's variables.
pub type Inputs = BTreeMap<Arc<str>, Input>;

#[derive(Clone, Debug)]
pub struct Input {
    pub value: Value,
    /// Where it was written, if anywhere.
    pub span: Option<Span>,
}

#[derive(Clone, Debug, Default)]
pub struct PlanRequest {
    pub mode: Mode,
    pub state: Arc<State>,
    pub inputs: Inputs,
    pub adoptions: Vec<Adoption>,
    pub targeting: crate::Targeting,
    /// The objects to replace although nothing asks for that.
    pub replace: Vec<Pattern>,
    /// From a run's second round on, the instances that its earlier rounds have made new objects for.
    pub created: Option<Vec<Pattern>>,
    pub refresh: Refresh,
    /// An object that has no change and no drift gets no events of its own, unless a call for it is slow or fails.
    pub counts_unchanged: bool,
    /// When only refreshing, a tainted object gives its readers an unknown value, since it is going to be replaced.
    pub withholds_tainted: bool,
}

/// Which stored objects a normal plan reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Refresh {
    #[default]
    All,
    /// Those that show a change against their stored values, and those that depend on one that does.
    Changed,
}

/// An import that the caller asks for. Unlike an `import` block it works when only refreshing, and it is an
/// error if it cannot be made.
#[derive(Clone, Debug)]
pub struct Adoption {
    pub component: ComponentInstanceAddr,
    pub instance: ResourceInstance,
    pub id: Arc<str>,
}
