#![no_main]

use stackwire_hcl::codec::msgpack::{decode, encode};
use stackwire_hcl::types::Type;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| stackwire_fuzz::with_stack(|| {
    let Ok(value) = decode(bytes, &Type::Dynamic) else { return };
    let again = decode(&encode(&value, &Type::Dynamic).unwrap(), &Type::Dynamic).unwrap();
    // Encoding may shorten what is known of an unknown value.
    assert!(again == value || !value.is_wholly_known(), "{value:?} became {again:?}");
}));
