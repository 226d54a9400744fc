//! Draws diffs, and reads the drawings back.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;
use stackwire_proto::data::{Data, Kind};

use super::{Diff, Edit, Line, Tone};

fn typed(kind: Kind, data: Data) -> Data {
    Data::Typed(kind, Box::new(data))
}

fn data(json: serde_json::Value) -> Data {
    Data::from_json(&json.to_string(), 16).unwrap()
}

fn text_of(parts: &[(Tone, String)]) -> String {
    parts.iter().map(|(_, word)| word.as_str()).collect()
}

fn drawn(lines: &[Line]) -> String {
    let line = |line: &Line| {
        let mark = [" ", "+", "-", "~"][line.edit as usize];
        let notes: String = line.notes.iter().map(|(_, note)| format!(" # {note}")).collect();
        format!("{mark} {}{}{notes}\n", "  ".repeat(line.depth), text_of(&line.words))
    };
    lines.iter().map(line).collect()
}

fn draw(old: &Data, new: &Data) -> String {
    drawn(&Diff::of_value(old, new).cut_short().value_lines())
}

const STRINGS: [&str; 14] = [
    "a",
    "b",
    "",
    "1",
    "a ",
    "a\u{200b}",
    "say \"a\"\\",
    "one\ntwo\n",
    "one\ntwo",
    "one \ntwo\n",
    "one\r\n\tEOT\n",
    "{\"k\":1}",
    "{\"k\":2}",
    "[1,2]",
];

fn random_value(random: &mut Rng, depth: u8) -> Data {
    let members = |random: &mut Rng| Vec::from_iter((0..random.usize(..6)).map(|_| random_value(random, depth - 1)));
    match random.u8(..if depth == 0 { 6 } else { 12 }) {
        0 => Data::Null,
        1 => Data::Bool(random.bool()),
        2 => Data::Number(random.u8(..3).to_string()),
        3 => Data::String((0..random.usize(8..20)).map(|_| format!("line {}\n", random.u8(..12))).collect()),
        4 | 5 => Data::String(random.choice(STRINGS).unwrap().to_owned()),
        6 => typed(Kind::List, Data::List(members(random))),
        7 => typed(Kind::Set, Data::List(members(random))),
        8 => typed(Kind::List, Data::List((0..random.usize(..5)).map(|_| random_object(random, depth - 1)).collect())),
        _ => random_object(random, depth - 1),
    }
}

fn random_object(random: &mut Rng, depth: u8) -> Data {
    let keys: Vec<_> = ["name", "port", "a b", "c"].into_iter().filter(|_| random.u8(..4) > 0).collect();
    typed(Kind::Map, Data::Map(keys.into_iter().map(|key| (key.to_owned(), random_value(random, depth))).collect()))
}

/// Changes a few parts, as an edit of a configuration would.
fn edited(random: &mut Rng, old: &Data, depth: u8) -> Data {
    match old {
        _ if random.u8(..10) == 0 => random_value(random, depth),
        Data::Typed(kind, inner) => match &**inner {
            Data::List(items) => {
                let mut items: Vec<_> =
                    items.iter().map(|item| edited(random, item, depth.saturating_sub(1))).collect();
                items.retain(|_| random.u8(..8) > 0);
                if random.u8(..4) == 0 {
                    items.insert(random.usize(..=items.len()), random_value(random, depth.saturating_sub(1)));
                }
                if random.u8(..8) == 0 {
                    random.shuffle(&mut items);
                }
                typed(kind.clone(), Data::List(items))
            }
            Data::Map(entries) => {
                let mut entries: BTreeMap<_, _> = entries
                    .iter()
                    .map(|(key, it)| (key.clone(), edited(random, it, depth.saturating_sub(1))))
                    .collect();
                entries.retain(|_, _| random.u8(..12) > 0);
                typed(kind.clone(), Data::Map(entries))
            }
            _ => old.clone(),
        },
        Data::String(text) if text.starts_with("line") => Data::String(
            text.split_inclusive('\n').map(|line| if random.u8(..8) == 0 { "other\n" } else { line }).collect(),
        ),
        _ => old.clone(),
    }
}

/// Goes through a drawing as a person would, and does to the old value what its marks say.
struct Reader<'l> {
    lines: &'l [Line],
    /// What is left of the current line, which is the first of `lines`.
    rest: String,
}

impl Reader<'_> {
    fn next_line(&mut self) -> Edit {
        assert_eq!(self.rest, "");
        self.lines = &self.lines[1..];
        self.rest = text_of(&self.lines[0].words);
        self.lines[0].edit
    }

    fn take(&mut self, word: &str) -> bool {
        let found = self.rest.starts_with(word);
        if found {
            self.rest.drain(..word.len());
        }
        found
    }

    fn string(&mut self) -> String {
        let mut strings = serde_json::Deserializer::from_str(&self.rest).into_iter::<String>();
        let string = strings.next().unwrap().unwrap();
        let end = strings.byte_offset();
        self.rest.drain(..end);
        string
    }

    /// The number in a line such as `# 3 unchanged elements`.
    fn folded(&mut self) -> Option<usize> {
        let count = self.rest.strip_prefix("# ")?.split_once(" unchanged ")?.0.parse().ok()?;
        self.rest.clear();
        Some(count)
    }

    /// `old` is absent for a value that is written out in full.
    fn value(&mut self, old: Option<&Data>) -> Data {
        let first = self.single_value(old);
        if self.take(" -> ") { self.single_value(None) } else { first }
    }

    fn single_value(&mut self, old: Option<&Data>) -> Data {
        let old = old.map(Data::untyped);
        if self.take("jsonencode(") {
            let old = old.and_then(|old| if let Data::String(json) = old { Data::from_json(json, 16) } else { None });
            let json = self.value(old.as_ref());
            assert!(self.take(")"));
            Data::String(serde_json::to_string(&json).unwrap())
        } else if self.take("{") {
            self.entries(if let Some(Data::Map(old)) = old { old.clone() } else { BTreeMap::new() })
        } else if self.take("[") {
            self.items(if let Some(Data::List(old)) = old { old } else { &[] })
        } else if self.take("<<-EOT") {
            self.text(if let Some(Data::String(old)) = old { old } else { "" })
        } else if self.rest.starts_with('"') {
            Data::String(self.string())
        } else {
            let end = self.rest.find([' ', ',', ')']).unwrap_or(self.rest.len());
            Data::from_json(&String::from_iter(self.rest.drain(..end)), 1).unwrap()
        }
    }

    fn entries(&mut self, mut entries: BTreeMap<String, Data>) -> Data {
        while !self.take("}") {
            let edit = self.next_line();
            if self.rest.starts_with('}') || self.folded().is_some() {
                continue;
            }
            let key = if self.rest.starts_with('"') {
                self.string()
            } else {
                self.rest.split(' ').next().unwrap().to_owned()
            };
            self.rest = self.rest.split_once("= ").unwrap().1.to_owned();
            let value = self.value(if edit == Edit::Add { None } else { entries.get(&key) });
            match edit {
                Edit::Add | Edit::Update => _ = entries.insert(key, value),
                Edit::Remove => _ = entries.remove(&key),
                Edit::Keep => {}
            }
        }
        Data::Map(entries)
    }

    fn items(&mut self, old: &[Data]) -> Data {
        let mut old = old.iter();
        let mut items = Vec::new();
        while !self.take("]") {
            let edit = self.next_line();
            if let Some(count) = self.folded() {
                items.extend(old.by_ref().take(count).cloned());
            } else if !self.rest.starts_with(']') {
                let before = if edit == Edit::Add { None } else { old.next() };
                let value = self.value(before);
                assert!(self.take(","));
                match edit {
                    Edit::Add | Edit::Update => items.push(value),
                    Edit::Keep => items.extend(before.cloned()),
                    Edit::Remove => {}
                }
            }
        }
        // Whatever the drawing does not speak of stays.
        Data::List(items.into_iter().chain(old.cloned()).collect())
    }

    fn text(&mut self, old: &str) -> Data {
        let depth = self.lines[0].depth;
        let mut old = old.split_inclusive('\n');
        let mut text = String::new();
        loop {
            let edit = self.next_line();
            let has_note = |start: &str| self.lines[0].notes.iter().any(|(_, note)| note.starts_with(start));
            let (is_quoted, ending) = (has_note("quoted"), if has_note("no line break") { "" } else { "\n" });
            if self.lines[0].depth == depth {
                assert!(self.take("EOT"));
                return Data::String(text + &String::from_iter(old));
            }
            match (self.folded(), edit) {
                (Some(count), _) => text.extend(old.by_ref().take(count)),
                (None, Edit::Add) => text += &(if is_quoted { self.string() } else { self.rest.clone() } + ending),
                (None, Edit::Remove) => _ = old.next(),
                (None, _) => text.extend(old.next()),
            }
            self.rest.clear();
        }
    }
}

/// Whether `got` is `wanted`, in which a set has no order.
fn is_equal(got: &Data, wanted: &Data) -> bool {
    match (got.untyped(), wanted.untyped()) {
        (Data::List(got), Data::List(items)) if wanted.kind().is_some_and(Kind::is_set) => {
            let mut left: Vec<_> = got.iter().collect();
            let mut take = |item| left.iter().position(|it| is_equal(it, item)).map(|at| left.remove(at));
            got.len() == items.len() && items.iter().all(|item| take(item).is_some())
        }
        (Data::List(got), Data::List(items)) => {
            got.len() == items.len() && got.iter().zip(items).all(|(a, b)| is_equal(a, b))
        }
        (Data::Map(got), Data::Map(entries)) => {
            got.keys().eq(entries.keys()) && got.values().zip(entries.values()).all(|(a, b)| is_equal(a, b))
        }
        (got, wanted) => got == wanted,
    }
}

#[test]
fn the_marked_lines_of_a_drawing_turn_the_old_value_into_the_new_one() {
    let mut changed = 0;
    for seed in 0..3000 {
        let random = &mut Rng::with_seed(seed);
        let old = typed(Kind::List, Data::List(vec![random_value(random, 3)]));
        let new = typed(Kind::List, Data::List(vec![edited(random, &old, 4)]));
        let new = if random.u8(..20) == 0 { new } else { edited(random, &old, 4) };
        let lines = Diff::of_value(&old, &new).value_lines();
        let got = match lines[0].edit {
            Edit::Keep => old.clone(),
            Edit::Remove => Data::Null,
            _ => Reader { lines: &lines, rest: text_of(&lines[0].words) }.value(Some(&old)),
        };
        assert!(is_equal(&got, &new), "seed {seed}:\n{}gives {got:?}\nand not {new:?}", drawn(&lines));
        changed += usize::from(old != new);
    }
    assert!(changed > 1000);
}

#[test]
fn members_match_by_what_identifies_them() {
    let rules = |rules: &[(u32, &str)]| {
        typed(
            Kind::Set,
            data(rules.iter().map(|(port, note)| json!({"port": port, "note": note, "via": "tcp"})).collect()),
        )
    };
    let expected = r#"~ [
-   {
-     note = "ssh"
-     port = 22
-     via  = "tcp"
    },
~   {
~     note = "web" -> "secure web"
      port = 443
      # 1 unchanged attribute
    },
    # 1 unchanged element
  ]
"#;
    assert_eq!(
        draw(&rules(&[(22, "ssh"), (443, "web"), (80, "old")]), &rules(&[(80, "old"), (443, "secure web")])),
        expected
    );
}

#[test]
fn a_secret_that_has_moved_in_a_list_is_not_called_unchanged() {
    let member = |name: &str| {
        let secret = Data::Sensitive(Box::new(Data::String("hunter2".into())));
        Data::Map([("name".to_owned(), Data::String(name.into())), ("value".to_owned(), secret)].into())
    };
    let drawing = draw(&Data::List(vec![member("b")]), &Data::List(vec![member("a"), member("b")]));
    assert!(
        drawing.contains("+     name  = \"a\"")
            && drawing.contains("~     value = (sensitive value) # may have changed"),
        "{drawing}"
    );
    assert!(!drawing.contains("hunter2"));
}

#[test]
fn a_change_that_looks_like_none_is_explained() {
    let dynamic = |ty: &str, kind, json| typed(Kind::Dynamic(ty.to_owned()), typed(kind, data(json)));
    let list = dynamic(r#"["list","string"]"#, Kind::List, json!([]));
    let set = dynamic(r#"["set","string"]"#, Kind::Set, json!([]));
    assert_eq!(draw(&list, &set), "~ [] # only its type changes: list(string) -> set(string)\n");
    let strings = |old: &str, new: &str| draw(&Data::String(old.into()), &Data::String(new.into()));
    assert_eq!(strings("a b", "a\u{a0}b"), "~ \"a b\" -> \"a\\u00a0b\"\n");
    assert_eq!(strings("pay", "p\u{430}y"), "~ \"pay\" -> \"p\\u0430y\" # U+0061 becomes U+0430\n");
    assert!(
        strings(r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#)
            .ends_with("# the same JSON, but for its spacing or key order\n")
    );
    assert!(strings(r#"{"a":1,"b":1}"#, r#"{"a":0,"a":1,"b":2}"#).contains(r#"\"a\":0"#));
    assert!(strings("a\n    b\n", "a\n\tb\n").contains("+   \"\\tb\" # quoted"));
}

#[test]
fn a_long_value_is_cut_around_its_first_difference() {
    let long = |middle: &str| Data::String(["x".repeat(5000), middle.to_owned(), "y".repeat(5000)].concat());
    let drawing = draw(&long("old"), &long("new"));
    assert!(drawing.len() < 1100 && drawing.contains("xoldy") && drawing.contains("xnewy"), "{drawing}");
    assert!(drawing.contains("(4960 characters)") && drawing.contains("terraform-json"));

    let drawing = draw(&Data::List(vec![long("old")]), &Data::List(vec![long("new")]));
    assert!(drawing.contains("xoldy") && drawing.contains("xnewy"), "{drawing}");

    let lines = |step: usize| Data::String((0..100_000).map(|n| format!("{}\n", n * step % 100_003)).collect());
    let drawing = draw(&lines(1), &lines(7));
    assert!(drawing.lines().count() < 510 && drawing.contains("more lines, cut short") && drawing.contains("\n+ "));
}
