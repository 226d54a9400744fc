//! Which part of a list is asked for.

use serde::Deserialize;
use serde_json::{Value as Json, json};

const LARGEST_WINDOW: usize = 500;

/// A range of rows in a list.
#[derive(Clone, Copy, Deserialize)]
pub struct Window {
    first: usize,
    count: usize,
}

impl Window {
    pub fn head(count: usize) -> Self {
        Self { first: 0, count }
    }

    /// This range of `all`, and where it starts. A list that has shrunk gives its last rows.
    pub fn of<T>(self, all: &[T]) -> (usize, &[T]) {
        let count = self.count.clamp(1, LARGEST_WINDOW);
        let first = if self.first < all.len() { self.first } else { all.len().saturating_sub(1) / count * count };
        (first, &all[first..all.len().min(first + count)])
    }

    pub fn show<T>(self, all: &[T], describe: impl FnMut(&T) -> Json) -> Json {
        let (first, rows) = self.of(all);
        json!({"total": all.len(), "first": first, "rows": Json::from_iter(rows.iter().map(describe))})
    }
}

/// Words that must all be found, in any case.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct Search(Vec<String>);

impl From<String> for Search {
    fn from(text: String) -> Self {
        Self(text.split_whitespace().map(str::to_lowercase).collect())
    }
}

impl Search {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finds(&self, texts: &[&str]) -> bool {
        self.is_empty() || {
            let text = texts.join("\n").to_lowercase();
            self.0.iter().all(|word| text.contains(word))
        }
    }
}
