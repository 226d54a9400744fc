#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use stackwire_addrs::*;

fn round_trip<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(address) = text.parse::<T>() {
        assert_eq!(address.to_string().parse::<T>().ok(), Some(address));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip::<ActionInstance>(text);
    round_trip::<ComponentAddr>(text);
    round_trip::<ComponentInstanceAddr>(text);
    round_trip::<ConfigResource>(text);
    round_trip::<DeposedKey>(text);
    round_trip::<ModuleInstance>(text);
    round_trip::<ModulePath>(text);
    round_trip::<ObjectAddr>(text);
    round_trip::<ProviderAddr>(text);
    round_trip::<ProviderConfigAddr>(text);
    round_trip::<Resource>(text);
    round_trip::<ResourceInstance>(text);
    round_trip::<StackInstance>(text);
});
