//! Coding agents' transcripts, read into one `Trace` type.

mod trace;

use std::path::Path;

use anyhow::Result;

pub use trace::*;

pub struct Imported {
    pub trace: Trace,
    pub warnings: Vec<String>,
}

/// Reads a trace, or a transcript in any known format.
pub fn open(path: &Path) -> Result<Imported> {
    let trace = serde_json::from_str(&crate::text::read(path, bytesize::ByteSize::gib(1))?)?;
    Ok(Imported { trace, warnings: Vec::new() })
}

/// What labels and step names call the trace at `path`.
pub fn name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
