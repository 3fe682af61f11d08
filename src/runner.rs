//! The static program that runs inside every sandbox, built from `runner/` by `build.rs`.

pub use crate::hot::{tail, wire};

/// Where every image has it.
pub const PATH: &str = "/.bench/runner";

pub const BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runner"));

/// The command line that runs it with these arguments.
pub fn command(args: &[&str]) -> Vec<String> {
    [PATH].iter().chain(args).map(|&word| word.to_owned()).collect()
}

#[cfg(test)]
mod check_tests;
#[cfg(test)]
mod count_tests;
#[cfg(test)]
mod tests;
