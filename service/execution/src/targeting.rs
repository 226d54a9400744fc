//! The targets, exclusions and replacements of a request.

use stackwire_addrs::Pattern;
use stackwire_engine::Targeting;
use stackwire_proto::v1::{self, StartRunsRequest};

use crate::Error;

pub(crate) fn parse_all(addresses: &[String]) -> Result<Vec<Pattern>, Error> {
    addresses.iter().map(|text| text.parse().map_err(Error::InvalidAddress)).collect()
}

/// Gives the addresses to replace too.
pub(crate) fn parse(request: &StartRunsRequest) -> Result<(Targeting, Vec<Pattern>), Error> {
    let v1::Targeting { targets, excludes, replace } = &request.targeting.clone().unwrap_or_default();
    let targets = Some(parse_all(targets)?).filter(|targets| !targets.is_empty());
    Ok((Targeting { targets, excludes: parse_all(excludes)? }, parse_all(replace)?))
}

pub fn check_targeting(request: &StartRunsRequest) -> Result<(), Error> {
    parse(request).map(drop)
}
