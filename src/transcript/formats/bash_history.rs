//! bash's history: a command on each line, perhaps after a line with its time.

use anyhow::Result;

use super::list;
use crate::transcript::builder::Builder;
use crate::transcript::source::Source;

pub fn recognises(head: &[u8]) -> bool {
    head.split(|byte| *byte == b'\n').any(|line| time(line).is_some())
}

pub fn read(source: Source, out: &mut Builder) -> Result<()> {
    let mut started = None;
    list::commands(source, b"\\\n", |number, line| {
        if line.starts_with(b"#") || line.trim_ascii().is_empty() {
            started = time(line).or(started);
            return Ok(());
        }
        list::add(out, number, line, started.take(), None)
    })
}

/// `#1700000000`. A short number is a comment.
fn time(line: &[u8]) -> Option<f64> {
    let digits = str::from_utf8(line.strip_prefix(b"#")?.trim_ascii_end()).ok()?;
    digits.parse::<u32>().ok().filter(|_| digits.len() >= 9).map(f64::from)
}
