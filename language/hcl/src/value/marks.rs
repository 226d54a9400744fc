//! Marks, which follow a value into everything derived from it and are removed only on purpose.
//!
//! Invariant: nothing inside a set is marked; the set carries its elements' marks.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

use super::{Path, Repr, Step, Value};

/// A set of marks.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Marks(u8);

impl Marks {
    pub const NONE: Marks = Marks(0);
    /// The value is not to be shown.
    pub const SENSITIVE: Marks = Marks(1);
    /// The value is not to be stored.
    pub const EPHEMERAL: Marks = Marks(2);
    /// Both of those.
    pub const SECRET: Marks = Marks(3);
    /// The value is not to be shown, but may be part of an address. Only deployment files have such values.
    pub const STABLE: Marks = Marks(4);
    pub const ALL: Marks = Marks(7);

    pub fn is_empty(self) -> bool {
        self == Marks::NONE
    }

    /// Whether every one of `other` is among these.
    pub fn contains(self, other: Marks) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether any one of `other` is among these.
    pub fn intersects(self, other: Marks) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Marks) -> Marks {
        Marks(self.0 & !other.0)
    }

    pub fn is_sensitive(self) -> bool {
        self.contains(Marks::SENSITIVE)
    }

    pub fn is_ephemeral(self) -> bool {
        self.contains(Marks::EPHEMERAL)
    }
}

impl BitOr for Marks {
    type Output = Marks;

    fn bitor(self, other: Marks) -> Marks {
        Marks(self.0 | other.0)
    }
}

impl BitOrAssign for Marks {
    fn bitor_assign(&mut self, other: Marks) {
        self.0 |= other.0;
    }
}

impl FromIterator<Marks> for Marks {
    fn from_iter<I: IntoIterator<Item = Marks>>(all: I) -> Marks {
        all.into_iter().fold(Marks::NONE, BitOr::bitor)
    }
}

impl fmt::Debug for Marks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.is_sensitive(), self.is_ephemeral()) {
            (true, true) => "sensitive, ephemeral",
            (true, false) => "sensitive",
            (false, true) => "ephemeral",
            (false, false) if *self == Marks::STABLE => "stable",
            (false, false) => "unmarked",
        })
    }
}

/// A pattern that binds the marks of any representation.
macro_rules! marks_of {
    ($marks:ident) => {
        Repr::Null($marks, _)
            | Repr::Unknown($marks, _)
            | Repr::Refined($marks, _)
            | Repr::Bool($marks, _)
            | Repr::Number($marks, _)
            | Repr::String($marks, _)
            | Repr::Container($marks, _)
    };
}

impl Value {
    /// The marks on the value itself.
    pub fn marks(&self) -> Marks {
        let (marks_of!(marks)) = &self.0;
        *marks
    }

    /// The marks on the value and on anything inside it, in O(1).
    pub fn deep_marks(&self) -> Marks {
        self.marks() | self.inner_marks()
    }

    fn inner_marks(&self) -> Marks {
        self.container().map_or(Marks::NONE, |container| container.contents.marks)
    }

    fn replace_marks(mut self, replacement: Marks) -> Value {
        let (marks_of!(marks)) = &mut self.0;
        *marks = replacement;
        self
    }

    /// The value with these marks added.
    pub fn with_marks(self, marks: Marks) -> Value {
        let all = self.marks() | marks;
        self.replace_marks(all)
    }

    /// The value with these marks taken off its top level.
    pub fn without_marks(self, marks: Marks) -> Value {
        let rest = self.marks().without(marks);
        self.replace_marks(rest)
    }

    /// The value with these marks taken off at every depth.
    pub fn without_marks_deep(&self, marks: Marks) -> Value {
        if !self.inner_marks().intersects(marks) {
            return self.clone().without_marks(marks);
        }
        self.map_elements(|element| element.without_marks_deep(marks)).without_marks(marks)
    }

    /// The value without its own marks, and those marks.
    pub fn unmark(&self) -> (Value, Marks) {
        (self.clone().replace_marks(Marks::NONE), self.marks())
    }

    /// The value without any marks at any depth, and all the marks that it had.
    pub fn unmark_deep(&self) -> (Value, Marks) {
        (self.without_marks_deep(Marks::ALL), self.deep_marks())
    }

    /// The value without any marks, the paths that were sensitive, and the paths that were ephemeral.
    pub fn unmark_with_paths(&self) -> (Value, Vec<Path>, Vec<Path>) {
        (self.without_marks_deep(Marks::ALL), self.marked_paths(Marks::SENSITIVE), self.marked_paths(Marks::EPHEMERAL))
    }

    /// The paths, in order, of the values that carry any of these marks.
    pub fn marked_paths(&self, marks: Marks) -> Vec<Path> {
        let mut paths = Vec::new();
        self.walk(|path, value| {
            if value.marks().intersects(marks) {
                paths.push(path.clone());
            }
            value.inner_marks().intersects(marks)
        });
        paths
    }

    /// The value with marks added at each path. A path into a set marks the set; one that leads nowhere is ignored.
    pub fn mark_paths<'a>(&self, paths: impl IntoIterator<Item = &'a Path>, marks: Marks) -> Value {
        self.mark_steps(paths.into_iter().map(Path::steps).collect(), marks)
    }

    fn mark_steps(&self, paths: Vec<&[Step]>, marks: Marks) -> Value {
        let mut own = Marks::NONE;
        let mut inner = Vec::new();
        for path in paths {
            match path.split_first() {
                Some((step, rest)) if !self.ty().is_set() => inner.extend(self.position_of(step).map(|at| (at, rest))),
                _ => own = marks,
            }
        }
        if inner.is_empty() {
            return self.clone().with_marks(own);
        }
        inner.sort_by_key(|(position, _)| *position);
        let mut items = self.elements().to_vec();
        for group in inner.chunk_by(|a, b| a.0 == b.0) {
            let item = &mut items[group[0].0];
            *item = item.mark_steps(group.iter().map(|(_, rest)| *rest).collect(), marks);
        }
        self.with_elements(items).with_marks(own)
    }

    /// The value with each ephemeral part replaced by a null, which keeps any other marks.
    pub fn ephemeral_as_null(&self) -> Value {
        if self.marks().is_ephemeral() {
            let nothing = if self.is_known() { Value::null } else { Value::unknown };
            nothing(self.ty().clone()).with_marks(self.marks().without(Marks::EPHEMERAL))
        } else if self.inner_marks().is_ephemeral() {
            self.map_elements(Value::ephemeral_as_null)
        } else {
            self.clone()
        }
    }
}
