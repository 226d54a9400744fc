//! Functions that turn text into Base64 or URL escapes, and back.

mod charset;
mod gzip;

use base64::engine::general_purpose::{GeneralPurpose, PAD};
use base64::{Engine, alphabet};
use charset::Charset;

use super::{Call, CallError, Function, Outcome, Param, define, text_function};
use crate::types::Type;
use crate::value::Value;

/// Like Terraform, it overlooks stray bits in the last digit.
pub(super) const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));

pub(super) fn table() -> Vec<Function> {
    vec![
        text_function("base64encode", |text| Ok(BASE64.encode(text))),
        text_function("base64decode", |text| {
            let not_text = |_| CallError::at(0, "the decoded bytes are not UTF-8 text").safe_to_show();
            String::from_utf8(decode_base64(text)?).map_err(not_text)
        }),
        text_function("base64gzip", |text| Ok(BASE64.encode(gzip::compress(text.as_bytes())))),
        text_function("urlencode", |text| Ok(urlencode(text))),
        define("textencodebase64", ["string", "encoding"].map(Param::string), Type::String, |call| {
            let unfit = || CallError::at(0, "the string has a character that this encoding lacks").safe_to_show();
            Ok(BASE64.encode(charset(call)?.encode(call.str(0)).ok_or_else(unfit)?).into())
        }),
        define("textdecodebase64", ["source", "encoding"].map(Param::string), Type::String, |call| {
            let unfit = || CallError::at(0, "the decoded bytes are not text in this encoding").safe_to_show();
            charset(call)?.decode(&decode_base64(call.str(0))?).map(Value::from).ok_or_else(unfit)
        }),
    ]
}

/// Decodes the first argument of a call, in which line breaks mean nothing.
pub(super) fn decode_base64(text: &str) -> Outcome<Vec<u8>> {
    let invalid = |_| CallError::at(0, "the string is not valid Base64, in the standard alphabet with padding");
    BASE64.decode(text.replace(['\r', '\n'], "")).map_err(|error| invalid(error).safe_to_show())
}

fn charset(call: &Call) -> Outcome<Charset> {
    let name = call.str(1);
    Charset::named(name)
        .ok_or_else(|| CallError::at(1, format!("{name:?} is not the IANA name of a supported encoding")))
}

fn urlencode(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for byte in text.bytes() {
        match byte {
            b' ' => out.push('+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => out.push(byte.into()),
            _ => out.push_str(&format!("%{byte:02X}")),
        }
    }
    out
}
