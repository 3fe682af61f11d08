//! The protocols in the binary, with the workloads and image recipes that they refer to.

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde_json::Value;
use tempfile::TempDir;

use super::Protocol;
use super::document::WrittenProtocol;

/// The names of the built-in protocols.
pub const SHIPPED: [&str; 7] =
    ["default", "quick", "density", "lifecycle", "network", "compat", "growth"];

static FOLDERS: [(&str, Dir); 3] = [
    ("protocol", include_dir!("$CARGO_MANIFEST_DIR/protocol")),
    ("workloads", include_dir!("$CARGO_MANIFEST_DIR/workloads")),
    ("images", include_dir!("$CARGO_MANIFEST_DIR/images")),
];

/// Writes them and their files to a temporary folder, so that they open like any other protocol.
pub fn unpack() -> Result<TempDir> {
    let root = TempDir::with_prefix("bench-protocol-").context("cannot make a temporary folder")?;
    for (name, embedded) in &FOLDERS {
        let folder = root.path().join(name);
        fs_err::create_dir(&folder)?;
        embedded.extract(&folder).with_context(|| format!("cannot write {}", folder.display()))?;
    }
    Ok(root)
}

impl Protocol {
    /// The default protocol's figures, for commands that have no protocol and need no files.
    pub fn shipped_default() -> Result<Self> {
        Ok(serde_json::from_value(default_values()?)?)
    }
}

/// The default protocol as it is written, from which other protocols fill their gaps.
pub fn default_values() -> Result<Value> {
    Ok(WrittenProtocol::parse("default.toml", include_str!("../../protocol/default.toml"))?.written)
}
