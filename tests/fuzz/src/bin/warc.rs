#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| warchain_fuzz::warc(data));
