//! The static program that runs inside every sandbox, built from `runner/` by `build.rs`.

/// Where every image has it.
pub const PATH: &str = "/.bench/runner";

pub const BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runner"));
