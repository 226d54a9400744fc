//! Canonical Huffman codes of limited length.

pub(super) struct Code {
    /// By symbol; zero for one that has no code.
    pub lengths: Vec<u8>,
    /// By symbol, with the first bit lowest.
    pub words: Vec<u16>,
}

impl Code {
    pub fn from_lengths(lengths: Vec<u8>) -> Code {
        let mut words = vec![0; lengths.len()];
        let mut next: u16 = 0;
        for length in 1..=15 {
            next <<= 1;
            for (word, _) in words.iter_mut().zip(&lengths).filter(|(_, own)| **own == length) {
                *word = next.reverse_bits() >> (16 - length);
                next += 1;
            }
        }
        Code { lengths, words }
    }

    /// The best code for symbols that occur this often, by package-merge. A package wins a tie with a symbol.
    pub fn optimal(counts: &[usize], longest: usize) -> Code {
        let mut symbols: Vec<usize> = (0..counts.len()).filter(|symbol| counts[*symbol] > 0).collect();
        symbols.sort_by_key(|symbol| counts[*symbol]);
        // Each level lists weights, with whether each is that of a single symbol.
        let mut levels: Vec<Vec<(usize, bool)>> = Vec::new();
        for _ in 0..longest {
            let pairs = levels.last().map_or(&[][..], |deeper| deeper.as_chunks::<2>().0);
            let packages = pairs.iter().map(|[a, b]| (a.0 + b.0, false));
            let mut level: Vec<_> = packages.chain(symbols.iter().map(|symbol| (counts[*symbol], true))).collect();
            level.sort_unstable();
            levels.push(level);
        }
        let mut lengths = vec![0; counts.len()];
        let mut taken = (2 * symbols.len()).saturating_sub(2).max(symbols.len());
        for level in levels.iter().rev() {
            let singles = level.iter().take(taken).filter(|(_, is_single)| *is_single).count();
            symbols[..singles].iter().for_each(|symbol| lengths[*symbol] += 1);
            taken = 2 * (taken - singles);
        }
        Code::from_lengths(lengths)
    }

    /// The number of bits that symbols occurring this often take.
    pub fn cost(&self, counts: &[usize]) -> usize {
        counts.iter().zip(&self.lengths).map(|(count, length)| count * usize::from(*length)).sum()
    }
}
