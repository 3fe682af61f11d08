//! An arm's configuration as it was at the probe. Kata reads the file anew at each start.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Configuration, Machine, Release};
use crate::model::ProgramRole;
use crate::protocol::Arm;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Configured {
    path: PathBuf,
    pub sha256: String,
    /// As it names them, which in a release is by links.
    pub guest_files: Vec<(ProgramRole, PathBuf)>,
}

impl Configured {
    /// The one that `register` uses for the arm. Another engine may use another.
    pub fn of(arm: &Arm) -> Option<Self> {
        Self::at(Release::find(&Machine::this(), arm).ok()?.configuration)
    }

    pub fn at(path: PathBuf) -> Option<Self> {
        let configuration = Configuration::read(&path).ok()?;
        let guest_files = configuration.guest_files();
        Some(Self { path, sha256: configuration.sha256(), guest_files })
    }

    pub fn check_unchanged(&self) -> Result<()> {
        ensure!(
            Configuration::read(&self.path).is_ok_and(|now| now.sha256() == self.sha256),
            "Kata's configuration {}, or a file in config.d beside it, was changed during the run; \
             undo that, or start a new run",
            self.path.display()
        );
        Ok(())
    }
}
