//! Links debug builds of the command at a fixed address.
//!
//! The tests start it tens of thousands of times, and a position-independent program spends most of a short run on
//! its relocations.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "debug") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
