//! An untimed command in a running sandbox, with all that it printed.

use std::time::Duration;

use crate::backend::{Chunk, Sandbox};
use crate::base::clock::Clock;
use crate::model::Fault;
use crate::runner::wire::{self, Event};

/// A backend may close an exec's output a moment before it knows the exit code.
const EXIT_CODE_POLL: Duration = Duration::from_millis(2);
/// Of each stream. The largest thing that is read this way is a wrap's tool.
const MOST_KEPT: usize = 1 << 30;

#[derive(Debug, Default)]
pub(super) struct Captured {
    pub output: Vec<u8>,
    pub errors: Vec<u8>,
    /// `None` if it still ran at the limit, or printed too much.
    pub exit_code: Option<i64>,
}

impl Captured {
    pub fn run(
        clock: &dyn Clock,
        sandbox: &dyn Sandbox,
        command: &[String],
        limit: Duration,
    ) -> Result<Self, Fault> {
        let start = clock.now();
        let (id, mut streams) = sandbox.exec(command)?;
        let mut captured = Self::default();
        loop {
            let Some(left) = limit.checked_sub(clock.since(start)) else { return Ok(captured) };
            match streams.next(left)? {
                Chunk::Stdout(bytes, _) => captured.output.extend_from_slice(&bytes),
                Chunk::Stderr(bytes) => captured.errors.extend_from_slice(&bytes),
                Chunk::Quiet => {}
                Chunk::End => break,
            }
            if captured.output.len().max(captured.errors.len()) > MOST_KEPT {
                return Ok(captured);
            }
        }
        captured.exit_code = sandbox.exec_exit_code(&id)?;
        while captured.exit_code.is_none() && clock.since(start) < limit {
            clock.sleep(EXIT_CODE_POLL)?;
            captured.exit_code = sandbox.exec_exit_code(&id)?;
        }
        Ok(captured)
    }

    /// The first of the runner's events of which `pick` makes something.
    pub fn event<T>(&self, pick: impl FnMut(Event) -> Option<T>) -> Option<T> {
        String::from_utf8_lossy(&self.output).lines().filter_map(wire::decode).find_map(pick)
    }
}
