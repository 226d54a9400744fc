//! Finds the parts of an object that its schema singles out. The values may have marks.

use stackwire_hcl::value::{Marks, Path, PathError, Step, Value};

use crate::schema::{Attribute, Block, Nesting};

/// The paths of the sensitive attributes, null and unknown ones included. A set with one inside counts as a whole.
pub fn sensitive_paths(block: &Block, value: &Value) -> Vec<Path> {
    let mut paths = Vec::new();
    SENSITIVE.visit(block, value, &mut |path, _| paths.push(path.clone()));
    paths.dedup();
    paths
}

/// The value with its sensitive attributes marked.
pub fn mark_sensitive(block: &Block, value: &Value) -> Value {
    if block.holds().sensitive {
        value.mark_paths(&sensitive_paths(block, value), Marks::SENSITIVE)
    } else {
        value.clone()
    }
}

/// The paths of the write-only attributes, which are the only places for an ephemeral value in a managed resource.
pub fn write_only_paths(block: &Block, value: &Value) -> Vec<Path> {
    let mut paths = Vec::new();
    WRITE_ONLY.visit(block, value, &mut |path, _| paths.push(path.clone()));
    paths.dedup();
    paths
}

/// A provider must never hand back the value of a write-only attribute.
pub fn check_write_only_is_null(block: &Block, value: &Value) -> Vec<PathError> {
    let mut problems = Vec::new();
    WRITE_ONLY.visit(block, value, &mut |path, part| {
        if part.is_some_and(|part| !part.is_null()) {
            problems.push(PathError::at(path.clone(), "is write-only, so it must be null"));
        }
    });
    problems
}

struct Search {
    is_inside: fn(&Block) -> bool,
    is_wanted: fn(&Attribute) -> bool,
}

const SENSITIVE: Search = Search { is_inside: |block| block.holds().sensitive, is_wanted: |it| it.sensitive };
const WRITE_ONLY: Search = Search { is_inside: |block| block.holds().write_only, is_wanted: |it| it.write_only };

type Found<'a> = &'a mut dyn FnMut(&Path, Option<&Value>);

impl Search {
    /// Calls `found` with each wanted attribute's path, and its value unless the whole object is null or unknown.
    fn visit(&self, block: &Block, object: &Value, found: Found) {
        self.visit_from(&mut Path::new(), block, object, found);
    }

    fn visit_from(&self, path: &mut Path, block: &Block, object: &Value, found: Found) {
        if !(self.is_inside)(block) {
            return;
        }
        for (position, (name, field)) in block.fields().enumerate() {
            let part = object.element(position);
            path.push(Step::Attribute(name.clone()));
            match field.nested().zip(part.filter(|part| part.is_container())) {
                _ if field.as_attribute().is_some_and(self.is_wanted) => found(path, part),
                None => {}
                Some((nested, part)) if !nested.nesting.is_collection() => {
                    self.visit_from(path, &nested.block, part, found);
                }
                Some((nested, part)) if nested.nesting == Nesting::Set => {
                    for member in part.elements() {
                        self.visit(&nested.block, member, &mut |_, inner| found(path, inner));
                    }
                }
                Some((nested, part)) => {
                    for (position, member) in part.elements().iter().enumerate() {
                        path.push(part.step_to(position));
                        self.visit_from(path, &nested.block, member, found);
                        path.pop();
                    }
                }
            }
            path.pop();
        }
    }
}
