//! Checks the OpenPGP signature on a release's list of checksums.
//!
//! A key's expiry is ignored: a release is signed once, and stays in use long after.

use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey};
use pgp::types::KeyDetails;

use super::Trust;

/// The fingerprint of the key that HashiCorp signs its own providers with.
const HASHICORP: &str = "C874011F0AB405110D02105534365D9472D7468F";

/// Says which of the armoured keys signed `document`.
pub(super) fn verify<'a>(
    document: &[u8],
    signature: &[u8],
    keys: impl Iterator<Item = &'a str>,
) -> Result<Trust, String> {
    let unreadable = |cause| format!("their signature cannot be read: {cause}");
    let signatures: Vec<_> = DetachedSignature::from_reader_many(signature).map_err(unreadable)?.0.flatten().collect();
    let mut keys = keys.flat_map(SignedPublicKey::from_string_many).flat_map(|(keys, _)| keys.flatten());
    let signer = keys.find(|key| signatures.iter().any(|signature| is_signed_by(document, signature, key)));
    let signer = signer.ok_or("they are not signed by a key that the registry lists")?;
    let is_official = signer.fingerprint().to_string().eq_ignore_ascii_case(HASHICORP);
    Ok(Trust::Signed { key_id: signer.legacy_key_id().to_string().to_uppercase(), is_official })
}

fn is_signed_by(document: &[u8], signature: &DetachedSignature, key: &SignedPublicKey) -> bool {
    key.details.revocation_signatures.is_empty()
        && (signature.verify(&key.primary_key, document).is_ok()
            || key.public_subkeys.iter().any(|subkey| {
                signature.verify(&subkey.key, document).is_ok() && subkey.verify_bindings(&key.primary_key).is_ok()
            }))
}
