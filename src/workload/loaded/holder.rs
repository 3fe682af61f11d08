//! The runner's `hold`, seen from the host.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bytesize::ByteSize;

use crate::engine::{Chunk, Engine, Output};
use crate::protocol::Fill;
use crate::store::{Failure, FailureKind};
use crate::workload::idle::running;
use crate::{interrupt, runner};

/// The runner says a word or two. More is a runtime's error, of which the start tells most.
const KEPT_OUTPUT: usize = 4096;

pub fn command(amount: ByteSize, fill: Fill, life: Duration) -> Vec<String> {
    let (amount, life) = (amount.0.to_string(), (life.as_secs() + 1).to_string());
    runner::command(&["hold", &amount, super::fill_name(fill), &life])
}

pub struct Holder<'a> {
    engine: &'a dyn Engine,
    id: String,
    output: Box<dyn Output>,
    said: String,
}

impl<'a> Holder<'a> {
    /// Starts a container that was created with `command`.
    pub fn start(engine: &'a dyn Engine, id: &str) -> Result<Self> {
        let output = engine.attach(id)?;
        engine.start(id)?;
        Ok(Self { engine, id: id.to_owned(), output, said: String::new() })
    }

    pub fn wait_until_held(&mut self, limit: Duration) -> Result<()> {
        self.expect("held", limit)
    }

    pub fn free(&mut self, limit: Duration) -> Result<()> {
        self.engine.signal(&self.id, "SIGUSR1")?;
        self.expect("freed", limit)
    }

    fn expect(&mut self, word: &str, limit: Duration) -> Result<()> {
        let start = Instant::now();
        while !self.said.lines().any(|line| line == word) {
            interrupt::check()?;
            if start.elapsed() > limit {
                let limit = humantime::format_duration(limit);
                let cause = format!("the memory was not {word} within {limit}");
                bail!(Failure::new(FailureKind::Timeout, cause).with_output(&self.said));
            }
            match self.output.next(interrupt::POLL)? {
                Chunk::Stdout(bytes, _) | Chunk::Stderr(bytes) if self.said.len() < KEPT_OUTPUT => {
                    self.said += &String::from_utf8_lossy(&bytes[..bytes.len().min(KEPT_OUTPUT)]);
                }
                Chunk::End => bail!(self.why_it_ended(word, limit)?.with_output(&self.said)),
                _ => {}
            }
        }
        Ok(())
    }

    fn why_it_ended(&self, word: &str, limit: Duration) -> Result<Failure> {
        self.engine.wait(&self.id, limit)?;
        match running(self.engine, &self.id) {
            Ok(_) => {
                Ok(Failure::new(FailureKind::Runtime, format!("the output ended before `{word}`")))
            }
            Err(error) => error.downcast(),
        }
    }
}
