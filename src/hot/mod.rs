//! What must be fast in every build: the readings beside timed steps, and the bootstrap's loops.
//!
//! Where cargo does not optimise, `build.rs` compiles this folder apart, optimised, as a crate of its
//! own. So it uses only `std` and `super`. A generic function would be compiled with its caller.

pub mod counter_file;
pub mod cpu;
pub mod draws;
pub mod events;
pub mod gauge;
pub mod indices;
pub mod order;
pub mod splitter;
#[path = "../../runner/tail.rs"]
pub mod tail;
pub mod ticker;
pub mod watcher;
#[path = "../../runner/wire.rs"]
pub mod wire;

impl wire::Task {
    pub fn new(action: wire::Action) -> Self {
        let (pipe_tails, stops, pause) = Default::default();
        Self { action, cwd: None, keep_output: false, pipe_tails, background: None, stops, pause }
    }
}
