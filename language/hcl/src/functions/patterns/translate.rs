//! Rewrites a pattern from the RE2 syntax into that of the `regex` crate.
//!
//! The two look alike but differ: in RE2, `\d`, `\s`, `\w` and `\b` know only ASCII, a stray `{` is a literal,
//! classes do not nest, and group names may repeat.
//!
//! Invariant: every literal but a letter or digit is written as a code point, so none gains a meaning.

type Parsed<T> = Result<T, String>;

const MAX_REPETITIONS: usize = 1000;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

/// The translated pattern, in which no group has a name, and the names that the groups had.
pub(super) fn translate(source: &str) -> Parsed<(String, Vec<Option<String>>)> {
    let mut translator = Translator { rest: source, out: String::new(), groups: Vec::new() };
    let mut follows_repetition = false;
    while !translator.rest.is_empty() {
        let is_repetition = translator.repetition()?;
        if is_repetition && follows_repetition {
            return Err("one repetition operator follows another".to_owned());
        }
        if !is_repetition {
            translator.atom()?;
        }
        follows_repetition = is_repetition;
    }
    Ok((translator.out, translator.groups))
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    groups: Vec<Option<String>>,
}

impl<'a> Translator<'a> {
    fn eat(&mut self, expected: &str) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn next(&mut self) -> Parsed<char> {
        let next = self.rest.chars().next().ok_or("it ends in the middle of a class or an escape")?;
        self.take(next.len_utf8());
        Ok(next)
    }

    /// The text up to `end`, which is consumed too.
    fn until(&mut self, end: char) -> Parsed<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end).ok_or_else(|| format!("a `{end}` is missing"))?;
        Ok(taken)
    }

    fn literal(&mut self, character: char) {
        if character.is_alphanumeric() { self.out.push(character) } else { self.out.extend(character.escape_unicode()) }
    }

    /// Copies a repetition operator, if one comes next.
    fn repetition(&mut self) -> Parsed<bool> {
        let length = if self.rest.starts_with(['*', '+', '?']) { Some(1) } else { self.counted_repetition()? };
        let Some(length) = length else { return Ok(false) };
        let operator = self.take(length + usize::from(self.rest[length..].starts_with('?')));
        self.out.push_str(operator);
        Ok(true)
    }

    /// The length of the `{n}`, `{n,}` or `{n,m}` that comes next.
    fn counted_repetition(&self) -> Parsed<Option<usize>> {
        let Some(inside) = self.rest.strip_prefix('{') else { return Ok(None) };
        let (counts, after) = inside.split_at(inside.find(|c| !matches!(c, '0'..='9' | ',')).unwrap_or(inside.len()));
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        let has_leading_zero = |count: &str| count.len() > 1 && count.starts_with('0');
        if !after.starts_with('}')
            || least.is_empty()
            || most.contains(',')
            || [least, most].iter().any(|c| has_leading_zero(c))
        {
            return Ok(None);
        }
        let is_allowed = |count: &str| count.is_empty() || count.parse().is_ok_and(|n: usize| n <= MAX_REPETITIONS);
        if !is_allowed(least) || !is_allowed(most) {
            return Err("a repetition count exceeds the limit of 1,000".to_owned());
        }
        Ok(Some(counts.len() + 2))
    }

    fn atom(&mut self) -> Parsed<()> {
        if self.class_escape()? {
            return Ok(());
        }
        for (escape, meaning) in [(r"\A", r"\A"), (r"\z", r"\z"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")] {
            if self.eat(escape) {
                self.out.push_str(meaning);
                return Ok(());
            }
        }
        if self.eat(r"\Q") {
            let quoted;
            (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            quoted.chars().for_each(|character| self.literal(character));
        } else if self.eat("(") {
            self.group_opening()?;
        } else if self.eat("[") {
            self.class()?;
        } else if self.rest.starts_with([')', '|', '^', '$', '.']) {
            let operator = self.take(1);
            self.out.push_str(operator);
        } else {
            let character = self.character()?;
            self.literal(character);
        }
        Ok(())
    }

    fn group_opening(&mut self) -> Parsed<()> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|look| self.rest.starts_with(look)) {
            return Err("looking ahead or behind is not supported".to_owned());
        }
        if self.eat("?P<") || self.eat("?<") {
            let name = self.until('>')?;
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(format!("{name:?} is not a valid name for a group"));
            }
            self.groups.push(Some(name.to_owned()));
        } else if self.eat("?") {
            return self.flags();
        } else {
            self.groups.push(None);
        }
        self.out.push('(');
        Ok(())
    }

    fn flags(&mut self) -> Parsed<()> {
        let flags = self.take(self.rest.find(|flag| !"imsU-".contains(flag)).unwrap_or(self.rest.len()));
        match self.next() {
            Ok(')') if flags.is_empty() => {}
            Ok(end @ (':' | ')')) => self.out.push_str(&format!("(?{flags}{end}")),
            _ => return Err("the only flags are i, m, s and U".to_owned()),
        }
        Ok(())
    }

    fn class(&mut self) -> Parsed<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        // The first member may be a `]`.
        loop {
            if !self.posix_class()? && !self.class_escape()? {
                self.class_range()?;
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn class_range(&mut self) -> Parsed<()> {
        let first = self.character()?;
        self.literal(first);
        if !self.rest.starts_with("-]") && self.eat("-") {
            let last = self.character()?;
            self.out.push('-');
            self.literal(last);
        }
        Ok(())
    }

    fn posix_class(&mut self) -> Parsed<bool> {
        let Some((name, _)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(false);
        };
        if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err(format!("there is no class called {name:?}"));
        }
        let class = self.take(name.len() + 4);
        self.out.push_str(class);
        Ok(true)
    }

    /// Translates an escape that stands for a class of characters, if one comes next.
    fn class_escape(&mut self) -> Parsed<bool> {
        let Some(letter) = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next()) else { return Ok(false) };
        if !"dDsSwWpP".contains(letter) {
            return Ok(false);
        }
        self.take(2);
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            's' => r"\t\n\f\r ".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            _ => {
                let name = if self.eat("{") { self.until('}')?.to_owned() } else { self.next()?.to_string() };
                negated ^= name.starts_with('^');
                format!(r"\p{{{}}}", name.strip_prefix('^').unwrap_or(&name))
            }
        };
        self.out.push_str(&format!("[{}{members}]", if negated { "^" } else { "" }));
        Ok(true)
    }

    /// One character, written as itself or as an escape.
    fn character(&mut self) -> Parsed<char> {
        if !self.eat("\\") {
            return self.next();
        }
        let octal_digits = self.rest.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
        // A lone digit would be a back-reference.
        if octal_digits > 1 || self.rest.starts_with('0') {
            return code_point(self.take(octal_digits), 8);
        }
        match self.next()? {
            'a' => Ok('\x07'),
            'f' => Ok('\x0c'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'v' => Ok('\x0b'),
            'x' if self.eat("{") => code_point(self.until('}')?, 16),
            'x' => code_point(&String::from_iter([self.next()?, self.next()?]), 16),
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => Ok(other),
            other => Err(format!("`\\{other}` is not a valid escape")),
        }
    }
}

fn code_point(digits: &str, radix: u32) -> Parsed<char> {
    let code = if digits.starts_with('+') { None } else { u32::from_str_radix(digits, radix).ok() };
    code.and_then(char::from_u32).ok_or_else(|| format!("{digits:?} is not the code of a character"))
}
