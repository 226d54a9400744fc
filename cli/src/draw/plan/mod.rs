//! Draws the plan of a round, in each of its formats.

mod entries;
mod markdown;
mod text;

use clap::ValueEnum;
use stackwire_proto::v1::RunStatus;
use stackwire_view::Round;

pub use self::markdown::markdown;
pub use self::text::{hazards, plan, summary};

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Every change, with its values
    #[default]
    Text,
    /// Only addresses and actions
    Summary,
    /// For a pull request, in at most 65,000 characters
    Markdown,
    /// As `terraform show -json`, on one line for each deployment
    TerraformJson,
}

/// A round whose plan is whole, with the status that says so.
pub struct Plan {
    pub round: Round,
    pub status: RunStatus,
}
