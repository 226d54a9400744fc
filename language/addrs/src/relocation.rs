//! Gives what is at one address of a stack another, also across components.

use crate::{InstanceKey, Part, PartName, Pattern};

/// The `[*]` keys of `from` become those of `to`, in order. If neither ends with a key, every instance keeps its own.
/// Any other part without a key stands for a block that has no keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    from: Pattern,
    to: Pattern,
}

/// An address that would move, but for a key where the move has none.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{found} has a key after `{part}`, and `{from}` has none there; write `{part}[*]`, or the key")]
pub struct MissingKey {
    found: Pattern,
    part: PartName,
    from: Pattern,
}

fn wildcards(pattern: &Pattern) -> usize {
    pattern.0.iter().filter(|part| part.key == InstanceKey::Wildcard).count()
}

impl Move {
    /// The error says what is wrong with the pair.
    pub fn new(from: Pattern, to: Pattern) -> Result<Self, &'static str> {
        use PartName::{Component, Module, Resource, Stack};
        match (from.0.last().map(|it| &it.name), to.0.last().map(|it| &it.name)) {
            (Some(Resource(old)), Some(Resource(new))) if (old.mode, &old.type_name) != (new.mode, &new.type_name) => {
                Err("a resource keeps its type; a `moved` block in its module can change that")
            }
            _ if ![0, wildcards(&from)].contains(&wildcards(&to)) => {
                Err("the new address must have as many `[*]` keys as the old one, or none")
            }
            (Some(Stack(_)), Some(Stack(_)))
            | (Some(Component(_) | Module(_)), Some(Component(_) | Module(_)))
            | (Some(Resource(_)), Some(Resource(_))) => Ok(Move { from, to }),
            _ => Err("both must be stacks, both resources, or each a component or a module"),
        }
    }

    pub fn from(&self) -> &Pattern {
        &self.from
    }

    pub fn to(&self) -> &Pattern {
        &self.to
    }

    fn keeps_last_key(&self) -> bool {
        [&self.from, &self.to].iter().all(|side| side.0.last().is_some_and(|last| last.key == InstanceKey::None))
    }

    /// For each part of one side, whether `thing` has its key. Nothing if the names differ.
    fn compare<'a>(&self, side: &'a Pattern, thing: &'a Pattern) -> Option<Vec<(&'a Part, bool)>> {
        let is_open = |index: usize| index + 1 == side.len() && self.keeps_last_key();
        let pairs = side.0.iter().zip(thing.0.get(..side.len())?).enumerate();
        pairs
            .map(
                |(index, (own, other))| {
                    if own.name == other.name {
                        Some((own, own.key.covers(&other.key) || is_open(index)))
                    } else {
                        None
                    }
                },
            )
            .collect()
    }

    /// The new address of a component instance or a resource instance, if this moves it.
    pub fn apply(&self, thing: &Pattern) -> Result<Option<Pattern>, Box<MissingKey>> {
        let Some(compared) = self.compare(&self.from, thing) else { return Ok(None) };
        // Otherwise something that has moved into a part of its old place would move for ever.
        let has_arrived = self.to.len() >= self.from.len()
            && self.from != self.to
            && self.compare(&self.to, thing).is_some_and(|parts| parts.iter().all(|(_, is_same)| *is_same));
        let mut differing = compared.iter().enumerate().filter(|(_, (_, is_same))| !is_same);
        if has_arrived || differing.clone().any(|(at, (it, _))| it.key != InstanceKey::None || at + 1 == compared.len())
        {
            return Ok(None);
        }
        if let Some((_, (part, _))) = differing.next() {
            return Err(Box::new(MissingKey {
                found: thing.clone(),
                part: part.name.clone(),
                from: self.from.clone(),
            }));
        }
        let pairs = self.from.0.iter().zip(&thing.0);
        let mut keys = pairs.filter(|(own, _)| own.key == InstanceKey::Wildcard).map(|(_, it)| it.key.clone());
        let mut moved = self.to.clone();
        for part in moved.0.iter_mut().filter(|part| part.key == InstanceKey::Wildcard) {
            part.key = keys.next().unwrap_or_default();
        }
        if let Some(last) = moved.0.last_mut()
            && self.keeps_last_key()
        {
            last.key = thing.0[self.from.len() - 1].key.clone();
        }
        Ok(Some(moved.join(thing.after(self.from.len()))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(from: &str, to: &str, thing: &str) -> String {
        let pair = Move::new(from.parse().unwrap(), to.parse().unwrap());
        match pair.map(|pair| pair.apply(&thing.parse().unwrap())) {
            Ok(Ok(moved)) => moved.map_or("stays".to_owned(), |it| it.to_string()),
            Ok(Err(error)) => error.to_string(),
            Err(problem) => problem.to_owned(),
        }
    }

    #[test]
    fn keys_are_carried_added_and_dropped() {
        for (from, to, thing, expected) in [
            ("component.a", "component.b", r#"component.a["k"].t.n[0]"#, r#"component.b["k"].t.n[0]"#),
            ("component.a", r#"component.a["k"]"#, "component.a.t.n", r#"component.a["k"].t.n"#),
            ("component.a", r#"component.a["k"]"#, r#"component.a["j"].t.n"#, "stays"),
            (r#"component.a["k"]"#, "component.a", r#"component.a["k"]"#, "component.a"),
            ("component.a[*]", "stack.s[*].component.a", r#"component.a["k"]"#, r#"stack.s["k"].component.a"#),
            ("component.a[*].t.n", "component.b[*].t.m", r#"component.a["k"].t.n[1]"#, r#"component.b["k"].t.m[1]"#),
            ("component.a.module.m", "component.b", r#"component.a.module.m["k"].t.n"#, r#"component.b["k"].t.n"#),
            ("component.a", "component.a.module.m", "component.a.module.m.t.n", "stays"),
            ("component.a.module.m", "component.a", "component.a.module.m.t.n", "component.a.t.n"),
            ("component.a.t.n", "component.b.t.n", r#"component.a["k"].t.n"#, "write `component.a[*]`"),
            ("component.a", "component.b[*]", "component.a", "as many `[*]`"),
            ("component.a", "stack.s", "component.a", "both must be"),
            ("component.a.t.n", "component.a.u.n", "component.a.t.n", "keeps its type"),
        ] {
            let found = moved(from, to, thing);
            assert!(found == expected || (expected.contains(' ') && found.contains(expected)), "{from} {to}: {found}");
        }
    }
}
