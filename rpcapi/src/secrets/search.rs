//! Searches text for patterns that keep being added.
//!
//! Building an automaton costs far more than using one, and nearly all text holds no secret. So a pattern joins one only
//! once its first bytes have been seen in a text.

use std::iter::successors;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use foldhash::HashMap;

use super::SHORTEST_SECRET;

/// How much of a pattern an automaton holds. The rest is compared where that much matches.
const HEAD_BYTES: usize = 256;
const FILTER_BITS: u32 = 22;

type Start = [u8; SHORTEST_SECRET];

struct Pattern {
    /// Its place in `texts`.
    text: Range<usize>,
    id: usize,
    is_line: bool,
    /// The one before it with the same start, if that was in no automaton.
    earlier: Option<usize>,
}

#[derive(Default)]
pub(super) struct Search {
    texts: Vec<u8>,
    patterns: Vec<Pattern>,
    /// No match is shorter.
    shortest: Option<usize>,
    /// A bit for the hash of each key of `unseen`, which spares most lookups.
    filter: Vec<u64>,
    /// For the start of each pattern, the latest of those that are in no automaton yet.
    unseen: HashMap<Start, Option<usize>>,
    /// Each has over twice the patterns of the next, so there are few, and each pattern is built in few times.
    automata: Vec<(Option<AhoCorasick>, Vec<usize>)>,
}

fn filter_bit(start: &Start) -> (usize, u64) {
    let number = start.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
    let hash = number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    ((hash / 64) as usize, 1 << (hash % 64))
}

impl Search {
    /// A pattern that is too short is left out.
    pub(super) fn add(&mut self, text: &str, id: usize, is_line: bool) {
        let Some(start) = text.as_bytes().first_chunk() else { return };
        self.filter.resize(1 << (FILTER_BITS - 6), 0);
        let (word, bit) = filter_bit(start);
        self.filter[word] |= bit;
        self.shortest = Some(self.shortest.unwrap_or(HEAD_BYTES).min(text.len()));
        let earlier = self.unseen.insert(*start, Some(self.patterns.len())).flatten();
        self.patterns.push(Pattern { text: self.texts.len()..self.texts.len() + text.len(), id, is_line, earlier });
        self.texts.extend(text.as_bytes());
    }

    /// Each place where a pattern matches, with its id. A long one also matches where it has been cut short.
    pub(super) fn find(&mut self, text: &str, with_lines: bool) -> Vec<(Range<usize>, usize)> {
        let starts = self.shortest.map_or(0, |shortest| (text.len() + 1).saturating_sub(shortest));
        let mut seen = None::<Vec<usize>>;
        for start in text.as_bytes().array_windows().take(starts) {
            let (word, bit) = filter_bit(start);
            if self.filter[word] & bit != 0
                && let Some(latest) = self.unseen.get_mut(start)
            {
                seen.get_or_insert_default().extend(successors(latest.take(), |it| self.patterns[*it].earlier));
            }
        }
        let Some(seen) = seen else { return Vec::new() };
        self.build(seen);

        let mut found: Vec<(Range<usize>, usize)> = Vec::new();
        for (automaton, members) in &self.automata {
            // One that is too large to build must not let its secrets through.
            let Some(automaton) = automaton else { return vec![(0..text.len(), self.patterns[members[0]].id)] };
            // The position in `found` of each pattern's latest place.
            let mut latest: HashMap<usize, usize> = HashMap::default();
            for place in automaton.find_overlapping_iter(text) {
                let member = members[place.pattern().as_usize()];
                let pattern = &self.patterns[member];
                if pattern.is_line && !with_lines {
                    continue;
                }
                let end_from = |from: usize| {
                    let rest = self.texts[pattern.text.clone()].get(from - place.start()..).unwrap_or_default();
                    from + text.as_bytes()[from..].iter().zip(rest).take_while(|(a, b)| a == b).count()
                };
                match latest.get(&member).map(|at| &mut found[*at].0).filter(|earlier| place.start() < earlier.end) {
                    // Comparing what is covered already would take quadratic time in a text that repeats itself.
                    Some(earlier) => earlier.end = end_from(earlier.end),
                    None => {
                        latest.insert(member, found.len());
                        found.push((place.start()..end_from(place.start()), pattern.id));
                    }
                }
            }
        }
        found.iter_mut().for_each(|(place, _)| place.end = text.ceil_char_boundary(place.end));
        found
    }

    fn build(&mut self, mut members: Vec<usize>) {
        if members.is_empty() {
            return;
        }
        while let Some((_, earlier)) = self.automata.pop_if(|(_, earlier)| earlier.len() <= 2 * members.len()) {
            members.extend(earlier);
        }
        let texts = members.iter().map(|member| &self.texts[self.patterns[*member].text.clone()]);
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::NoncontiguousNFA)).prefilter(false).dense_depth(0);
        let automaton = builder.build(texts.map(|text| &text[..text.len().min(HEAD_BYTES)]));
        self.automata.push((automaton.ok(), members));
    }
}
