//! The static program that runs inside every sandbox, built from `runner/` by `build.rs`.

#[path = "../runner/confinement.rs"]
pub mod confinement;
pub mod splitter;
#[path = "../runner/tail.rs"]
pub mod tail;
#[path = "../runner/wire/mod.rs"]
pub mod wire;

use std::time::Duration;

/// Where every image has it.
pub const PATH: &str = "/.bench/runner";

pub const BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runner"));

/// Runs it outside any sandbox.
#[cfg(test)]
fn plain_process() -> std::process::Command {
    std::process::Command::new(concat!(env!("OUT_DIR"), "/runner"))
}

/// The command line that runs it with these arguments.
pub fn command(args: &[&str]) -> Vec<String> {
    [PATH].iter().chain(args).map(|&word| word.to_owned()).collect()
}

// It is not in `runner/`, which only reads tasks.
impl wire::Task {
    pub fn new(action: wire::Action) -> Self {
        Self {
            action,
            cwd: None,
            login: false,
            limit: None,
            keep_output: false,
            pipe_tails: Vec::new(),
            background: None,
            stops: Vec::new(),
            pause: Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod check_tests;
#[cfg(test)]
mod count_tests;
#[cfg(test)]
mod tests;
