//! Holding a known amount of memory.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys;

const RANDOM_BLOCK: usize = 1 << 20;

/// Prints `held`, and after SIGUSR1 `freed`. Returns when `life` is over.
pub fn hold(bytes: usize, fill: &str, life: Duration) -> io::Result<()> {
    let start = Instant::now();
    let request = sys::Signal::block(sys::SIGUSR1);
    // The allocator maps a block of this size by itself, and unmaps it when it is dropped.
    let held = black_box(match fill {
        "random" => random(bytes)?,
        "constant" => vec![b'x'; bytes],
        _ => return Err(crate::usage()),
    });
    writeln!(io::stdout(), "held")?;
    while !request.wait(life.saturating_sub(start.elapsed())) {
        if start.elapsed() >= life {
            return Ok(());
        }
    }
    drop(held);
    writeln!(io::stdout(), "freed")?;
    thread::sleep(life.saturating_sub(start.elapsed()));
    Ok(())
}

/// Copies of one random block, doubled as Python's `bytearray(block) * n` does it.
fn random(bytes: usize) -> io::Result<Vec<u8>> {
    let mut held = Vec::with_capacity(bytes);
    held.resize(bytes.min(RANDOM_BLOCK), 0);
    File::open("/dev/urandom")?.read_exact(&mut held)?;
    while held.len() < bytes {
        held.extend_from_within(..held.len().min(bytes - held.len()));
    }
    Ok(held)
}
