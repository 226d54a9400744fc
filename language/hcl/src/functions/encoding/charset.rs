//! Character encodings by their IANA names.
//!
//! `encoding_rs` follows the web's standard, which takes more names and reads the ISO 8859 ones as their Windows
//! supersets. The differences are made up for here.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252, WINDOWS_1254};
use oem_cp::code_table::DECODING_TABLE_CP_MAP;

/// Names that only the web's standard knows, or that mean a narrower encoding to IANA.
const WEB_ONLY_NAMES: [&str; 19] = [
    "utf8",
    "unicode",
    "ucs-2",
    "iso-10646-ucs-2",
    "csunicode",
    "ascii",
    "cp125",
    "iso8859",
    "sjis",
    "shift-jis",
    "ms932",
    "windows-31j",
    "gb2312",
    "gb_2312",
    "chinese",
    "tis-620",
    "iso-8859-11",
    "big5-hkscs",
    "x-",
];

#[derive(Clone, Copy)]
pub(super) enum Charset {
    /// One byte for each character, and ASCII in the lower half.
    SingleByte(UpperHalf),
    MultiByte(&'static Encoding),
    Utf16 {
        big_endian: bool,
        with_mark: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) enum UpperHalf {
    Undefined,
    /// Control characters, then what this Windows encoding has.
    Iso(&'static Encoding),
    Web(&'static Encoding),
    Dos(u16),
}

impl UpperHalf {
    fn character(self, byte: u8) -> Option<char> {
        match self {
            _ if byte.is_ascii() => Some(byte.into()),
            UpperHalf::Undefined => None,
            UpperHalf::Iso(_) if byte < 0xa0 => Some(byte.into()),
            UpperHalf::Iso(encoding) | UpperHalf::Web(encoding) => {
                let bytes = [byte];
                let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes)?;
                text.chars().next().filter(|character| !character.is_control())
            }
            UpperHalf::Dos(page) => DECODING_TABLE_CP_MAP.get(&page)?.decode_string_checked(&[byte])?.chars().next(),
        }
    }

    fn table(self) -> [Option<char>; 256] {
        std::array::from_fn(|byte| self.character(byte as u8))
    }
}

impl Charset {
    pub fn named(name: &str) -> Option<Charset> {
        let name = name.trim().to_ascii_lowercase();
        let utf16 = |big_endian, with_mark| Some(Charset::Utf16 { big_endian, with_mark });
        let label = match name.as_str() {
            "utf-16" | "csutf16" => return utf16(true, true),
            "utf-16be" | "csutf16be" => return utf16(true, false),
            "utf-16le" | "csutf16le" => return utf16(false, false),
            "us-ascii" | "us" | "csascii" | "ansi_x3.4-1968" | "iso646-us" | "ibm367" | "cp367" => {
                return Some(Charset::SingleByte(UpperHalf::Undefined));
            }
            "csutf8" => "utf-8",
            "cp936" | "ms936" | "windows-936" => "gbk",
            other if WEB_ONLY_NAMES.iter().any(|web| other.starts_with(web)) => return None,
            other => other,
        };
        let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) else {
            let page = label.trim_start_matches("ibm").trim_start_matches("cp").parse().ok()?;
            return match page {
                437 | 850 | 852 | 855 | 858 | 860 | 862 | 863 | 865 => Some(Charset::SingleByte(UpperHalf::Dos(page))),
                _ => None,
            };
        };
        let is_iso = [WINDOWS_1252, WINDOWS_1254].contains(&encoding) && !label.starts_with("windows");
        Some(match encoding.is_single_byte() {
            true => Charset::SingleByte(if is_iso { UpperHalf::Iso(encoding) } else { UpperHalf::Web(encoding) }),
            false => Charset::MultiByte(encoding),
        })
    }

    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Charset::SingleByte(upper_half) => {
                let table = upper_half.table();
                text.chars()
                    .map(|character| (0..=u8::MAX).find(|byte| table[usize::from(*byte)] == Some(character)))
                    .collect()
            }
            Charset::MultiByte(encoding) => {
                let (bytes, _, has_gaps) = encoding.encode(text);
                if has_gaps { None } else { Some(bytes.into_owned()) }
            }
            Charset::Utf16 { big_endian, with_mark } => {
                let mark = if with_mark { Some(0xfeff) } else { None };
                let units = mark.into_iter().chain(text.encode_utf16());
                Some(units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect())
            }
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let (encoding, bytes) = match (self, bytes) {
            (Charset::SingleByte(upper_half), _) => {
                let table = upper_half.table();
                return bytes.iter().map(|byte| table[usize::from(*byte)]).collect();
            }
            (Charset::MultiByte(encoding), _) => (encoding, bytes),
            (Charset::Utf16 { with_mark: true, .. }, [0xff, 0xfe, rest @ ..]) => (UTF_16LE, rest),
            (Charset::Utf16 { with_mark: true, .. }, [0xfe, 0xff, rest @ ..]) => (UTF_16BE, rest),
            (Charset::Utf16 { big_endian, .. }, _) => (if big_endian { UTF_16BE } else { UTF_16LE }, bytes),
        };
        encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
    }
}
