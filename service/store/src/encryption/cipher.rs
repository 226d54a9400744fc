//! Encrypts one record, bound to its place.
//!
//! A sealed record is [`MAGIC`], a nonce, and the AES-256-GCM-SIV ciphertext with its tag. That is a stored format.

use std::sync::atomic::{AtomicU64, Ordering};

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::error::Unspecified;
use bytes::Bytes;

use crate::{Error, Result};

pub(super) const KEY_BYTES: usize = 32;
/// No protobuf message starts so.
const MAGIC: &[u8; 4] = b"\xffSW1";
const HEADER_BYTES: usize = MAGIC.len() + NONCE_LEN;

pub(crate) struct Cipher {
    key: LessSafeKey,
    /// Nonces count up from a random one, which spares each record a call for randomness.
    first_nonce: u128,
    used_nonces: AtomicU64,
}

fn failed(_: Unspecified) -> Error {
    Error::Key("the cipher has failed".to_owned())
}

pub(super) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map(|()| bytes).map_err(failed)
}

pub(super) fn is_sealed(record: &[u8]) -> bool {
    record.starts_with(MAGIC)
}

impl Cipher {
    pub(super) fn new(key: &[u8]) -> Result<Self> {
        let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, key).map_err(failed)?);
        Ok(Self { key, first_nonce: u128::from_le_bytes(random()?), used_nonces: AtomicU64::new(0) })
    }

    pub(super) fn seal(&self, place: &[u8], content: &[u8]) -> Result<Bytes> {
        let nonce =
            self.first_nonce.wrapping_add(self.used_nonces.fetch_add(1, Ordering::Relaxed).into()).to_le_bytes();
        let mut sealed = Vec::with_capacity(HEADER_BYTES + content.len() + AES_256_GCM_SIV.tag_len());
        [MAGIC, &nonce[..NONCE_LEN], content].into_iter().for_each(|part| sealed.extend_from_slice(part));
        let nonce = Nonce::try_assume_unique_for_key(&nonce[..NONCE_LEN]).map_err(failed)?;
        let tag = self.key.seal_in_place_separate_tag(nonce, Aad::from(place), &mut sealed[HEADER_BYTES..]);
        sealed.extend_from_slice(tag.map_err(failed)?.as_ref());
        Ok(sealed.into())
    }

    pub(super) fn open(&self, place: &[u8], sealed: &[u8]) -> Option<Bytes> {
        let (nonce, ciphertext) = sealed.strip_prefix(MAGIC)?.split_first_chunk()?;
        let mut content = ciphertext.to_vec();
        let length =
            self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(place), &mut content).ok()?.len();
        content.truncate(length);
        Some(content.into())
    }
}
