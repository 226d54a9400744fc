//! Filters the `requires_replace` paths of a provider's plan down to those that really force a replacement.

use stackwire_hcl::value::{Path, PathError, Value};

use crate::schema::Block;

/// Those of `paths` whose value changes, is unknown or is write-only, in order. Legacy SDK providers also name
/// attributes
/// that do not change. A path that neither object has is the provider's mistake.
pub fn replacing_paths(block: &Block, prior: &Value, planned: &Value, paths: &[Path]) -> Result<Vec<Path>, PathError> {
    if prior.is_null() {
        return Ok(Vec::new());
    }
    let mut replacing = Vec::new();
    for path in paths {
        let changes = match (prior.at(path), planned.at(path)) {
            (Some(before), Some(after)) => before.known_equals(&after) != Some(true),
            (Some(only), None) | (None, Some(only)) => !only.is_null(),
            (None, None) => {
                return Err(PathError::at(path.clone(), "is listed as forcing a replacement, but does not exist"));
            }
        };
        if changes || block.attributes_along(path.steps()).iter().any(|attribute| attribute.write_only) {
            replacing.push(path.clone());
        }
    }
    replacing.sort();
    replacing.dedup();
    Ok(replacing)
}
