//! Hashes of strings and files, identifiers, and decryption.

use std::io::{self, Read};

use base64::Engine;
use md5::Md5;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use uuid::Uuid;

use super::encoding::{BASE64, decode_base64};
use super::{Call, CallError, Function, Outcome, Param, define, files, text_function};
use crate::types::Type;
use crate::value::Value;

pub(super) fn table() -> Vec<Function> {
    let base64 = |digest: &[u8]| BASE64.encode(digest);
    let hashes = [
        hash_functions::<Md5>("md5", "filemd5", hex),
        hash_functions::<Sha1>("sha1", "filesha1", hex),
        hash_functions::<Sha256>("sha256", "filesha256", hex),
        hash_functions::<Sha512>("sha512", "filesha512", hex),
        hash_functions::<Sha256>("base64sha256", "filebase64sha256", base64),
        hash_functions::<Sha512>("base64sha512", "filebase64sha512", base64),
    ];
    let others = [
        define("bcrypt", [Param::string("str")], Type::String, bcrypt).optional(Param::number("cost"), 1).impure(),
        define("rsadecrypt", ["ciphertext", "privatekey"].map(Param::string), Type::String, rsadecrypt),
        define("uuid", [], Type::String, |_| Ok(Uuid::new_v4().to_string().into())).impure(),
        define("uuidv5", ["namespace", "name"].map(Param::string), Type::String, uuidv5),
    ];
    hashes.into_iter().flatten().chain(others).collect()
}

fn hex(digest: &[u8]) -> String {
    digest
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

fn hash_functions<D: Digest>(of_text: &'static str, of_file: &'static str, show: fn(&[u8]) -> String) -> [Function; 2] {
    [
        text_function(of_text, move |text| Ok(show(&D::digest(text)))),
        define(of_file, [Param::string("path")], Type::String, move |call| {
            files::with_file(call, hash_stream::<D>).map(|digest| show(&digest).into())
        }),
    ]
}

/// A file to hash may be far larger than any value.
pub(super) fn hash_stream<D: Digest>(mut stream: std::fs::File) -> io::Result<Vec<u8>> {
    let mut hasher = D::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match stream.read(&mut buffer) {
            Ok(0) => return Ok(hasher.finalize().to_vec()),
            Ok(length) => hasher.update(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

fn bcrypt(call: &Call) -> Outcome {
    const DEFAULT_COST: u32 = 10;
    const LONGEST_PASSWORD: usize = 72;
    let cost = match if call.args.len() > 1 { call.int(1)? } else { 0 } {
        ..4 => DEFAULT_COST,
        cost @ 4..=31 => cost as u32,
        _ => return Err(CallError::at(1, "the cost must be at most 31").safe_to_show()),
    };
    if call.str(0).len() > LONGEST_PASSWORD {
        return Err(CallError::at(0, "the string must be at most 72 bytes long").safe_to_show());
    }
    let hash = bcrypt::hash_with_result(call.str(0), cost).map_err(CallError::new)?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into())
}

fn parse_rsa_key(text: &str) -> Option<rsa::PrivateKey> {
    let lines = text.lines().map(str::trim).skip_while(|line| !line.starts_with("-----BEGIN ")).skip(1);
    let bytes = BASE64.decode(lines.take_while(|line| !line.starts_with("-----END ")).collect::<String>()).ok()?;
    let openssh = || ssh_key::PrivateKey::from_bytes(&bytes).ok()?.key_data().rsa()?.try_into().ok();
    rsa::PrivateKey::from_pkcs1_der(&bytes)
        .ok()
        .or_else(|| rsa::PrivateKey::from_pkcs8_der(&bytes).ok())
        .or_else(openssh)
}

fn rsadecrypt(call: &Call) -> Outcome {
    let ciphertext = decode_base64(call.str(0))?;
    let not_a_key = || CallError::at(1, "an unencrypted RSA private key in PEM form is required").safe_to_show();
    let plain = parse_rsa_key(call.str(1)).ok_or_else(not_a_key)?.decrypt(rsa::Pkcs1v15Encrypt, &ciphertext);
    let plain = plain.map_err(|_| CallError::new("the key does not decrypt this message").safe_to_show())?;
    Ok(Value::string(String::from_utf8_lossy(&plain)))
}

fn uuidv5(call: &Call) -> Outcome {
    let namespace = match call.str(0) {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => Uuid::try_parse(other)
            .map_err(|_| CallError::at(0, "the namespace must be dns, url, oid, x500 or a UUID").safe_to_show())?,
    };
    Ok(Uuid::new_v5(&namespace, call.str(1).as_bytes()).to_string().into())
}
