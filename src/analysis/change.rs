//! How overheads changed between two runs: not built yet.
