//! Visits and rewrites the parts of a value.

use super::{Path, Value};

impl Value {
    /// Visits the value and its parts, each before its elements. `visit` says whether to go into those.
    pub fn walk(&self, mut visit: impl FnMut(&Path, &Value) -> bool) {
        self.walk_from(&mut Path::new(), &mut visit);
    }

    fn walk_from(&self, path: &mut Path, visit: &mut dyn FnMut(&Path, &Value) -> bool) {
        if !visit(path, self) {
            return;
        }
        for (position, element) in self.elements().iter().enumerate() {
            path.push(self.step_to(position));
            element.walk_from(path, visit);
            path.pop();
        }
    }

    /// Rebuilds the value with every part replaced, each after its elements. The elements of a list, set or map
    /// must keep having one type.
    pub fn transform(&self, mut replace: impl FnMut(&Path, Value) -> Value) -> Value {
        self.transform_from(&mut Path::new(), &mut replace)
    }

    fn transform_from(&self, path: &mut Path, replace: &mut dyn FnMut(&Path, Value) -> Value) -> Value {
        let items = self.elements().iter().enumerate().map(|(position, element)| {
            path.push(self.step_to(position));
            let item = element.transform_from(path, replace);
            path.pop();
            item
        });
        let rebuilt = self.with_elements(items.collect());
        replace(path, rebuilt)
    }

    /// The value with each unknown replaced by a null of its type.
    pub fn unknown_as_null(&self) -> Value {
        if self.is_wholly_known() {
            self.clone()
        } else if self.is_known() {
            self.map_elements(Value::unknown_as_null)
        } else {
            Value::null(self.ty().clone()).with_marks(self.marks())
        }
    }
}
