//! Makes the `:authority` of clients on a unix socket acceptable.
//!
//! gRPC's C library, and so Python's and Ruby's, sends the socket's path there, and the HTTP/2 server resets such a
//! stream before any middleware sees it. So the offending bytes are replaced on their way in.
//!
//! Invariant: no length changes, so both ends' header tables stay in step.
//! Invariant: only the plain-text value of `:authority` is touched. Malformed input is left to the server.

const PREFACE: usize = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".len();
const FRAME_HEAD: usize = 9;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;
const PRIORITY_LENGTH: usize = 5;
const NAME: &[u8] = b":authority";
/// Where [`NAME`] is in HPACK's static table.
const NAME_INDEX: usize = 1;

/// Follows the frames of one connection, however its bytes are split.
#[derive(Default)]
pub(super) struct AuthorityRewriter {
    preface_seen: usize,
    head: Vec<u8>,
    /// How much of the current frame's payload has gone by.
    offset: usize,
    padding: usize,
    fields: Fields,
}

impl AuthorityRewriter {
    pub fn rewrite(&mut self, bytes: &mut [u8]) {
        let preface = bytes.len().min(PREFACE - self.preface_seen);
        self.preface_seen += preface;
        let mut rest = &mut bytes[preface..];
        while !rest.is_empty() {
            let (head, after) = rest.split_at_mut(rest.len().min(FRAME_HEAD - self.head.len()));
            self.head.extend_from_slice(head);
            let [high, middle, low, kind, flags, _, _, _, _] = self.head[..] else { return };
            let length = usize::from(high) << 16 | usize::from(middle) << 8 | usize::from(low);
            let (payload, after) = after.split_at_mut(after.len().min(length - self.offset));
            match kind {
                HEADERS => self.rewrite_fragment(payload, length, flags),
                CONTINUATION => self.rewrite_fragment(payload, length, 0),
                _ => {}
            }
            self.offset += payload.len();
            if self.offset == length {
                self.head.clear();
                (self.offset, self.padding) = (0, 0);
            }
            rest = after;
        }
    }

    fn rewrite_fragment(&mut self, payload: &mut [u8], frame_length: usize, flags: u8) {
        let is_padded = flags & PADDED != 0;
        let start = usize::from(is_padded) + if flags & PRIORITY != 0 { PRIORITY_LENGTH } else { 0 };
        for (offset, byte) in (self.offset..).zip(payload) {
            if is_padded && offset == 0 {
                self.padding = usize::from(*byte);
            } else if offset >= start && offset + self.padding < frame_length {
                self.fields.feed(byte);
            }
        }
    }
}

/// What an HPACK integer stands for.
#[derive(Clone, Copy)]
enum IntegerKind {
    /// A whole field from the table, or the table's new size.
    Complete,
    NameIndex,
    Length {
        part: Part,
        is_plain: bool,
    },
}

#[derive(Clone, Copy)]
enum Part {
    Name,
    Value { of_authority: bool },
}

/// A place in a block of header fields.
#[derive(Clone, Copy, Default)]
enum Fields {
    #[default]
    Between,
    Integer {
        meaning: IntegerKind,
        value: usize,
        shift: u32,
    },
    BeforeText(Part),
    Name {
        left: usize,
        matches: bool,
    },
    Value {
        left: usize,
        rewrite: bool,
    },
}

impl Fields {
    fn feed(&mut self, byte: &mut u8) {
        *self = match *self {
            Fields::Between => match byte.leading_zeros() {
                0 => Self::begin_integer(*byte, 0x7f, IntegerKind::Complete),
                1 => Self::begin_integer(*byte, 0x3f, IntegerKind::NameIndex),
                2 => Self::begin_integer(*byte, 0x1f, IntegerKind::Complete),
                _ => Self::begin_integer(*byte, 0x0f, IntegerKind::NameIndex),
            },
            Fields::Integer { meaning, value, shift } => {
                let value = value.saturating_add(usize::from(*byte & 0x7f).unbounded_shl(shift));
                if *byte & 0x80 == 0 {
                    Self::after_integer(meaning, value)
                } else {
                    Fields::Integer { meaning, value, shift: shift.saturating_add(7) }
                }
            }
            Fields::BeforeText(part) => {
                Self::begin_integer(*byte, 0x7f, IntegerKind::Length { part, is_plain: *byte & 0x80 == 0 })
            }
            Fields::Name { left, matches } => Self::in_name(left - 1, matches && NAME[NAME.len() - left] == *byte),
            Fields::Value { left, rewrite } => {
                if rewrite && !byte.is_ascii_alphanumeric() && *byte != b'.' {
                    *byte = b'-';
                }
                Self::in_value(left - 1, rewrite)
            }
        };
    }

    fn begin_integer(byte: u8, mask: u8, meaning: IntegerKind) -> Self {
        let value = usize::from(byte & mask);
        if byte & mask == mask {
            Fields::Integer { meaning, value, shift: 0 }
        } else {
            Self::after_integer(meaning, value)
        }
    }

    fn after_integer(meaning: IntegerKind, value: usize) -> Self {
        match meaning {
            IntegerKind::Complete => Fields::Between,
            IntegerKind::NameIndex if value == 0 => Fields::BeforeText(Part::Name),
            IntegerKind::NameIndex => Fields::BeforeText(Part::Value { of_authority: value == NAME_INDEX }),
            IntegerKind::Length { part: Part::Name, is_plain } => Self::in_name(value, is_plain && value == NAME.len()),
            IntegerKind::Length { part: Part::Value { of_authority }, is_plain } => {
                Self::in_value(value, of_authority && is_plain)
            }
        }
    }

    fn in_name(left: usize, matches: bool) -> Self {
        if left == 0 {
            Fields::BeforeText(Part::Value { of_authority: matches })
        } else {
            Fields::Name { left, matches }
        }
    }

    fn in_value(left: usize, rewrite: bool) -> Self {
        if left == 0 { Fields::Between } else { Fields::Value { left, rewrite } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        [&[0, 0, u8::try_from(payload.len()).unwrap(), kind, flags, 0, 0, 0, 1], payload].concat()
    }

    /// A connection that names `authority` in each way that HPACK has, among look-alikes.
    fn connection(authority: &[u8; 6]) -> Vec<u8> {
        let long_value = [&b"\x0f\x10\x7f\x01"[..], &[b'%'; 128]].concat();
        [
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
            frame(0x4, 0, b""),
            frame(HEADERS, 0, &[b"\x83\x40\x05:path\x02/%\x40\x0a:authority\x06", &authority[..]].concat()),
            frame(0x0, 0, b"\x41\x02%/"),
            frame(HEADERS, PADDED | PRIORITY, &[b"\x02\0\0\0\0A\x41\x06", &authority[..2], b"\0\0"].concat()),
            frame(CONTINUATION, 0, &[&authority[2..], &long_value, b"\x01\x06", authority, b"\x41\x82%/"].concat()),
        ]
        .concat()
    }

    #[test]
    fn only_the_authority_changes_however_the_bytes_arrive() {
        for size in 1..64 {
            let mut bytes = connection(b"/a%2Fb");
            let mut rewriter = AuthorityRewriter::default();
            bytes.chunks_mut(size).for_each(|chunk| rewriter.rewrite(chunk));
            assert_eq!(bytes, connection(b"-a-2Fb"), "in chunks of {size}");
        }
    }

    #[test]
    fn noise_in_a_header_block_stays_within_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let noise: Vec<_> = (0..random.usize(..40)).map(|_| random.u8(..) | random.u8(..)).collect();
            let data = frame(0x0, 0, b"\x41\x02%/");
            let mut bytes = [vec![0; PREFACE], frame(HEADERS, random.u8(..), &noise), data.clone()].concat();
            AuthorityRewriter::default().rewrite(&mut bytes);
            assert!(bytes.ends_with(&data));
        }
    }
}
