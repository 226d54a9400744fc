//! Finds repetitions through hash chains, delaying each match by a byte in case a longer one starts there.

use super::Token;

const WINDOW: usize = 1 << 15;
const SHORTEST_MATCH: usize = 4;
const LONGEST_MATCH: usize = 258;
/// A match this long is taken without looking at the next byte.
const MAX_LAZY_LENGTH: usize = 16;
/// A match this long ends the search.
const NICE_LENGTH: usize = 128;
const LONGEST_CHAIN: usize = 128;
/// Beyond this distance, a match of the shortest length costs more than its literals.
const NEAR: usize = 4096;
const HASH_BITS: u32 = 17;
const TOKENS_PER_BLOCK: usize = 1 << 14;

pub(super) struct Matcher<'a> {
    input: &'a [u8],
    /// Go holds two windows of input at a time, and nothing before this position.
    buffer_start: usize,
    /// By hash, the last position that had it.
    latest: Vec<Option<u32>>,
    /// By position within a window, the one before it with the same hash.
    earlier: Vec<Option<u32>>,
}

impl<'a> Matcher<'a> {
    pub fn new(input: &'a [u8]) -> Matcher<'a> {
        Matcher { input, buffer_start: 0, latest: vec![None; 1 << HASH_BITS], earlier: vec![None; WINDOW] }
    }

    /// Calls `emit` with the tokens of each block and, if they are still at hand, the bytes that they stand for.
    pub fn for_each_block(mut self, mut emit: impl FnMut(&[Token], Option<&[u8]>)) {
        let mut tokens = Vec::new();
        let mut block_start = 0;
        let mut position = 0;
        let mut found = self.visit(0, 0);
        while position < self.input.len() {
            let length = found.map_or(0, |(length, _)| length);
            let next = self.visit(position + 1, length);
            if let Some((length, distance)) = found
                && next.is_none_or(|(longer, _)| longer <= length)
            {
                tokens.push(Token::Copy { length, distance });
                for covered in position + 2..position + length {
                    self.insert(covered);
                }
                position += length;
                found = self.visit(position, 0);
            } else {
                tokens.push(Token::Literal(self.input[position]));
                position += 1;
                found = next;
            }
            if tokens.len() == TOKENS_PER_BLOCK || position == self.input.len() {
                let bytes =
                    if block_start >= self.buffer_start { Some(&self.input[block_start..position]) } else { None };
                emit(&tokens, bytes);
                tokens.clear();
                block_start = position;
            }
        }
    }

    /// Records a position, and returns the last one before it that has the same hash.
    fn insert(&mut self, position: usize) -> Option<u32> {
        let word = u32::from_be_bytes(*self.input.get(position..)?.first_chunk()?);
        let hash = word.wrapping_mul(0x1e35_a7bd) >> (32 - HASH_BITS);
        let previous = self.latest[hash as usize].replace(position as u32);
        self.earlier[position % WINDOW] = previous;
        previous
    }

    /// Records a position, and returns the length and distance of its best match, if that may beat `length_to_beat`.
    fn visit(&mut self, position: usize, length_to_beat: usize) -> Option<(usize, usize)> {
        let buffer_end = self.buffer_start + 2 * WINDOW;
        if buffer_end < self.input.len() && position + SHORTEST_MATCH + LONGEST_MATCH > buffer_end {
            self.buffer_start += WINDOW;
        }
        let first = self.insert(position)?;
        let ahead = &self.input[position..self.input.len().min(position + LONGEST_MATCH)];
        if length_to_beat >= MAX_LAZY_LENGTH.min(ahead.len()) {
            return None;
        }
        let oldest = position.saturating_sub(WINDOW).max(self.buffer_start);
        // The link of a position one whole window back has just been overwritten.
        let link = |at: &u32| self.earlier[*at as usize % WINDOW].filter(|earlier| earlier < at);
        let chain = std::iter::successors(Some(first), link).map(|at| at as usize).take_while(|at| *at >= oldest);
        let mut best = None;
        for candidate in chain.take(LONGEST_CHAIN) {
            let length = ahead.iter().zip(&self.input[candidate..]).take_while(|(a, b)| a == b).count();
            let is_longer = best.map_or(length >= SHORTEST_MATCH, |(longest, _)| length > longest);
            if is_longer && (length > SHORTEST_MATCH || position - candidate <= NEAR) {
                best = Some((length, position - candidate));
                if length >= NICE_LENGTH.min(ahead.len()) {
                    break;
                }
            }
        }
        best
    }
}
