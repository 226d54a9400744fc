//! Writes each block of tokens in the smallest of DEFLATE's three forms.

use super::Token;
use super::huffman::Code;

const END_OF_BLOCK: usize = 256;
const LITERAL_SYMBOLS: usize = 286;
const DISTANCE_SYMBOLS: usize = 30;
/// The order in which a header gives the lengths of the code for code lengths.
const HEADER_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// A symbol of some code, and the plain bits that follow it.
#[derive(Clone, Copy)]
struct Symbol {
    number: usize,
    extra: usize,
    extra_bits: usize,
}

impl Symbol {
    fn plain(number: usize) -> Symbol {
        Symbol { number, extra: 0, extra_bits: 0 }
    }

    /// Lengths and distances have `2^group_bits` symbols for each number of extra bits.
    fn ranged(first: usize, value: usize, group_bits: usize) -> Symbol {
        let extra_bits = (value.max(1).ilog2() as usize).saturating_sub(group_bits);
        let number = first + (extra_bits << group_bits) + (value >> extra_bits);
        Symbol { number, extra: value & ((1 << extra_bits) - 1), extra_bits }
    }
}

/// A token's symbol in the code for literals and lengths, and the one in the code for distances.
fn symbols_of(token: &Token) -> (Symbol, Option<Symbol>) {
    match *token {
        Token::Literal(byte) => (Symbol::plain(byte.into()), None),
        Token::Copy { length, distance } => {
            let length = if length == 258 { Symbol::plain(285) } else { Symbol::ranged(257, length - 3, 2) };
            (length, Some(Symbol::ranged(0, distance - 1, 1)))
        }
    }
}

/// How often each symbol occurs, up to the last that does, and the total of their extra bits.
fn tally(symbols: impl Iterator<Item = Symbol>, alphabet: usize) -> (Vec<usize>, usize) {
    let mut counts = vec![0; alphabet];
    let mut extra_bits = 0;
    for symbol in symbols {
        counts[symbol.number] += 1;
        extra_bits += symbol.extra_bits;
    }
    while counts.pop_if(|count| *count == 0).is_some() {}
    (counts, extra_bits)
}

fn fixed_codes() -> [Code; 2] {
    let literals = [(8, 144), (9, 112), (7, 24), (8, 8)].into_iter().flat_map(|(length, count)| vec![length; count]);
    [literals.collect(), vec![5; DISTANCE_SYMBOLS]].map(Code::from_lengths)
}

/// The description of a block's own codes.
struct Header {
    symbols: Vec<Symbol>,
    code: Code,
    code_lengths: Vec<usize>,
    bits: usize,
}

impl Header {
    fn describing([literals, distances]: &[Code; 2]) -> Header {
        let lengths = [&literals.lengths[..], &distances.lengths].concat();
        let symbols: Vec<Symbol> = lengths.chunk_by(|a, b| a == b).flat_map(Header::run_symbols).collect();
        let (counts, extra_bits) = tally(symbols.iter().copied(), HEADER_ORDER.len());
        let code = Code::optimal(&counts, 7);
        let mut code_lengths = HEADER_ORDER.map(|symbol| code.lengths.get(symbol).map_or(0, |n| (*n).into())).to_vec();
        while code_lengths.len() > 4 && code_lengths.pop_if(|length| *length == 0).is_some() {}
        let bits = 14 + 3 * code_lengths.len() + code.cost(&counts) + extra_bits;
        Header { symbols, code, code_lengths, bits }
    }

    fn run_symbols(run: &[u8]) -> Vec<Symbol> {
        let single = Symbol::plain(run[0].into());
        let mut symbols = if run[0] == 0 { Vec::new() } else { vec![single] };
        let mut left = run.len() - symbols.len();
        while left >= 3 {
            let (number, least, most, extra_bits) = match (run[0], left) {
                (0, 11..) => (18, 11, 138, 7),
                (0, _) => (17, 3, 10, 3),
                _ => (16, 3, 6, 2),
            };
            symbols.push(Symbol { number, extra: left.min(most) - least, extra_bits });
            left -= left.min(most);
        }
        symbols.extend(vec![single; left]);
        symbols
    }
}

pub(super) struct BitWriter {
    bytes: Vec<u8>,
    pending: usize,
    pending_bits: usize,
}

impl BitWriter {
    pub fn after(bytes: Vec<u8>) -> BitWriter {
        BitWriter { bytes, pending: 0, pending_bits: 0 }
    }

    /// The last block written is a stored one, which ends on a whole byte.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn block(&mut self, tokens: &[Token], raw: Option<&[u8]>) {
        let symbols = || tokens.iter().map(symbols_of).chain([(Symbol::plain(END_OF_BLOCK), None)]);
        let (literals, literal_extras) = tally(symbols().map(|(literal, _)| literal), LITERAL_SYMBOLS);
        let (distances, distance_extras) = tally(symbols().filter_map(|(_, distance)| distance), DISTANCE_SYMBOLS);
        // A header must describe at least one distance.
        let distances = if distances.is_empty() { vec![1] } else { distances };
        let cost = |[a, b]: &[Code; 2]| 3 + a.cost(&literals) + b.cost(&distances) + literal_extras + distance_extras;

        let fixed = fixed_codes();
        let own = [Code::optimal(&literals, 15), Code::optimal(&distances, 15)];
        let header = Header::describing(&own);
        let fixed_bits = cost(&fixed);
        let own_bits = header.bits + cost(&own);
        if let Some(raw) = raw.filter(|raw| raw.len() <= 0xffff && 8 * (raw.len() + 5) < fixed_bits.min(own_bits)) {
            return self.stored_block(raw, false);
        }
        let [literal_code, distance_code] = if own_bits < fixed_bits {
            self.header(&header, &own);
            own
        } else {
            self.bits(0b010, 3);
            fixed
        };
        for (literal, distance) in symbols() {
            self.symbol(literal, &literal_code);
            distance.into_iter().for_each(|distance| self.symbol(distance, &distance_code));
        }
    }

    pub fn stored_block(&mut self, raw: &[u8], is_last: bool) {
        self.bits(is_last.into(), 3);
        self.bits(0, (8 - self.pending_bits) % 8);
        self.bits(raw.len(), 16);
        self.bits(raw.len() ^ 0xffff, 16);
        self.bytes.extend(raw);
    }

    fn header(&mut self, header: &Header, [literals, distances]: &[Code; 2]) {
        self.bits(0b100, 3);
        self.bits(literals.lengths.len() - 257, 5);
        self.bits(distances.lengths.len() - 1, 5);
        self.bits(header.code_lengths.len() - 4, 4);
        header.code_lengths.iter().for_each(|length| self.bits(*length, 3));
        header.symbols.iter().for_each(|symbol| self.symbol(*symbol, &header.code));
    }

    fn symbol(&mut self, symbol: Symbol, code: &Code) {
        self.bits(code.words[symbol.number].into(), code.lengths[symbol.number].into());
        self.bits(symbol.extra, symbol.extra_bits);
    }

    fn bits(&mut self, value: usize, count: usize) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += count;
        while self.pending_bits >= 8 {
            self.bytes.push(self.pending as u8);
            self.pending >>= 8;
            self.pending_bits -= 8;
        }
    }
}
