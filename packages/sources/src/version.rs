//! Semantic versions, and the constraints that choose among them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VersionError {
    #[error("`{0}` is not a version; one looks like `1.2.3` or `1.2.3-beta1`")]
    Version(String),
    #[error("`{0}` is not a version constraint; one looks like `1.2.3`, `~> 1.2` or `>= 1.2, < 2.0`")]
    Constraint(String),
}

/// `MAJOR.MINOR.PATCH[-PRERELEASE][+BUILD]`. Numbers that are left out are zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    numbers: [u64; 3],
    prerelease: String,
    build: String,
}

impl Version {
    pub fn new(major: u64, minor: u64, patch: u64) -> Self {
        Version { numbers: [major, minor, patch], prerelease: String::new(), build: String::new() }
    }

    pub fn is_prerelease(&self) -> bool {
        !self.prerelease.is_empty()
    }

    /// The version, and how many of its three numbers were written.
    fn parse(text: &str) -> Option<(Self, usize)> {
        let (rest, build) = split_labels(text.strip_prefix('v').unwrap_or(text), '+')?;
        let (rest, prerelease) = split_labels(rest, '-')?;
        let mut numbers = [0; 3];
        let mut written = 0;
        for part in rest.split('.') {
            *numbers.get_mut(written)? = part.parse().ok()?;
            written += 1;
        }
        Some((Version { numbers, prerelease: prerelease.to_owned(), build: build.to_owned() }, written))
    }

    /// The order of releases, in which the build plays no part.
    fn precedence(&self, other: &Self) -> Ordering {
        fn labels(version: &Version) -> impl Iterator<Item = Result<u64, &str>> {
            // `Ok` sorts before `Err`, as a numeric label does before any other.
            version.prerelease.split('.').map(|label| label.parse().map_err(|_| label))
        }
        (self.numbers, !self.is_prerelease())
            .cmp(&(other.numbers, !other.is_prerelease()))
            .then_with(|| labels(self).cmp(labels(other)))
    }
}

/// Splits off the dot-separated labels that follow `separator`, if it is there.
fn split_labels(text: &str, separator: char) -> Option<(&str, &str)> {
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match text.split_once(separator) {
        None => Some((text, "")),
        Some((rest, labels)) if labels.split('.').all(is_label) => Some((rest, labels)),
        Some(_) => None,
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.precedence(other).then_with(|| (&self.prerelease, &self.build).cmp(&(&other.prerelease, &other.build)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Version {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        Self::parse(text).map(|(version, _)| version).ok_or_else(|| VersionError::Version(text.to_owned()))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}")?;
        for (separator, labels) in [('-', &self.prerelease), ('+', &self.build)] {
            if !labels.is_empty() {
                write!(f, "{separator}{labels}")?;
            }
        }
        Ok(())
    }
}

/// In the order in which a lock file lists bounds on one version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Operator {
    Above,
    AtLeast,
    Exactly,
    /// `~> 1.2.3`
    SameMinor,
    /// `~> 1.2`
    SameMajor,
    AtMost,
    Below,
    Not,
}

const OPERATORS: [(&str, Operator); 7] = [
    (">=", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("!=", Operator::Not),
    ("~>", Operator::SameMinor),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Exactly),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Bound {
    version: Version,
    operator: Operator,
}

impl Bound {
    fn parse(text: &str, of_major_alone: Operator) -> Option<Self> {
        let text = text.trim();
        let (operator, rest) = OPERATORS
            .iter()
            .find_map(|(symbol, operator)| Some((*operator, text.strip_prefix(symbol)?)))
            .unwrap_or((Operator::Exactly, text));
        let (version, written) = Version::parse(rest.trim_start())?;
        let operator = match (operator, written) {
            (Operator::SameMinor, 1) => of_major_alone,
            (Operator::SameMinor, 2) => Operator::SameMajor,
            _ => operator,
        };
        Some(Bound { version, operator })
    }

    fn admits(&self, version: &Version) -> bool {
        let order = version.precedence(&self.version);
        match self.operator {
            Operator::Above => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::Exactly => order.is_eq(),
            Operator::SameMinor => order.is_ge() && version.numbers[..2] == self.version.numbers[..2],
            Operator::SameMajor => order.is_ge() && version.numbers[0] == self.version.numbers[0],
            Operator::AtMost => order.is_le(),
            Operator::Below => order.is_lt(),
            Operator::Not => order.is_ne(),
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, _] = self.version.numbers;
        match OPERATORS.iter().find(|(_, operator)| *operator == self.operator) {
            Some((_, Operator::Exactly)) => self.version.fmt(f),
            Some((symbol, _)) => write!(f, "{symbol} {}", self.version),
            None => write!(f, "~> {major}.{minor}"),
        }
    }
}

/// Bounds that must all hold, such as `>= 1.2, < 2.0`. The default has none. It prints as a lock file has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraints(Vec<Bound>);

impl Constraints {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A prerelease is allowed only where it is asked for exactly.
    pub fn allows(&self, version: &Version) -> bool {
        self.0.iter().all(|bound| bound.admits(version))
            && (!version.is_prerelease() || self.0.iter().any(|bound| bound.operator == Operator::Exactly))
    }

    pub fn newest<'a>(&self, versions: impl IntoIterator<Item = &'a Version>) -> Option<&'a Version> {
        versions.into_iter().filter(|version| self.allows(version)).max()
    }

    /// Adds the bounds of `other`.
    pub fn narrow(&mut self, other: &Constraints) {
        self.0.extend_from_slice(&other.0);
        self.0.sort();
        self.0.dedup();
    }
}

/// Allows just that version.
impl From<Version> for Constraints {
    fn from(version: Version) -> Self {
        Constraints(vec![Bound { version, operator: Operator::Exactly }])
    }
}

impl Constraints {
    /// `of_major_alone` is what `~>` means before a single number.
    fn parse(text: &str, of_major_alone: Operator) -> Result<Self, VersionError> {
        let mut constraints = Self::default();
        if !text.trim().is_empty() {
            let bounds = text.split(',').map(|bound| Bound::parse(bound, of_major_alone)).collect::<Option<_>>();
            constraints.narrow(&Self(bounds.ok_or_else(|| VersionError::Constraint(text.to_owned()))?));
        }
        Ok(constraints)
    }
}

impl FromStr for Constraints {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        Self::parse(text, Operator::SameMajor)
    }
}

/// As `terraform init` reads a module call's `version` and `required_version`. There `~> 5` also allows 6.
pub struct ModuleConstraints(pub Constraints);

impl FromStr for ModuleConstraints {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        Constraints::parse(text, Operator::AtLeast).map(Self)
    }
}

impl fmt::Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, bound) in self.0.iter().enumerate() {
            write!(f, "{}{bound}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_releases_do() {
        let sorted = ["1.0.0-2", "1.0.0-10", "1.0.0-alpha", "1.0.0-alpha.1", "1.0.0", "1.2.0+b", "1.10.0", "2.0.0"];
        let versions = sorted.map(|text| text.parse::<Version>().unwrap());
        assert!(versions.is_sorted());
        assert_eq!(versions.map(|version| version.to_string()), sorted);
    }

    #[test]
    fn constraints_choose_the_newest_allowed() {
        let versions = ["1.2.0", "1.2.5", "1.10.0", "2.0.0", "2.1.0-rc1"].map(|text| text.parse().unwrap());
        for (constraints, expected) in [
            ("", Some("2.0.0")),
            ("~> 1", Some("1.10.0")),
            ("~> 1.2", Some("1.10.0")),
            ("~>1.2.1", Some("1.2.5")),
            ("1.2", Some("1.2.0")),
            (">= 1.2, < 2, != 1.10.0", Some("1.2.5")),
            ("> 2.0.0", None),
            ("= 2.1.0-rc1", Some("2.1.0-rc1")),
        ] {
            let newest = constraints.parse::<Constraints>().unwrap().newest(&versions).map(Version::to_string);
            assert_eq!(newest.as_deref(), expected, "{constraints}");
        }
    }

    #[test]
    fn a_modules_single_number_has_no_upper_bound() {
        assert_eq!("~> 5, ~> 5.1".parse::<ModuleConstraints>().unwrap().0.to_string(), ">= 5.0.0, ~> 5.1");
    }

    #[test]
    fn constraints_print_as_in_a_lock_file() {
        let constraints: Constraints = "<3, =1.4, ~>1.2, >=1.2, ~> 1.2.0, >= 1.2.0".parse().unwrap();
        assert_eq!(constraints.to_string(), ">= 1.2.0, ~> 1.2.0, ~> 1.2, 1.4.0, < 3.0.0");
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in ["1.2.3.4", "1..2", "one", "^1.2", ">= 1.0,", ">= 1 < 2", "1.0-", "=> 1", "+1", "1.x"] {
            assert!(text.parse::<Constraints>().is_err(), "{text}");
        }
    }
}
