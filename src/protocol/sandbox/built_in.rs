//! The sandboxes in the binary: every file of `protocol/sandboxes/`, by its name.

use include_dir::{Dir, include_dir};
use itertools::Itertools;

use super::SandboxFile;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/protocol/sandboxes");

/// In alphabetical order.
pub fn built_in_names() -> Vec<&'static str> {
    FILES.files().filter_map(|file| file.path().file_stem()?.to_str()).sorted().collect()
}

pub fn built_in_text(name: &str) -> Option<&'static str> {
    FILES.get_file(format!("{name}.toml"))?.contents_utf8()
}

impl SandboxFile {
    /// Whether it says what the built-in file of its name says. The name alone proves nothing,
    /// since a run folder may be someone else's.
    pub fn is_built_in(&self) -> bool {
        let own = Self::built_in(&self.source);
        own.is_ok_and(|own| own.common == self.common && own.shape == self.shape)
    }
}
