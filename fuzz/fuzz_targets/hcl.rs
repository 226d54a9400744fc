#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| stackwire_fuzz::read_file("main.tf", bytes));
