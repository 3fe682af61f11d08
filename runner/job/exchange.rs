//! The folder through which the runner and a step's shell pass files to each other.
//!
//! A wrap may hide the usual one, or keep the shell from writing there. The conformance checks have
//! then found another.

use std::{fs, io};

use crate::wire::{self, Job};
use crate::wrap::Wrap;

/// The files that take a shell's state to the next.
pub const FOLDER_FILE: &str = ".bench-folder";
pub const VARIABLES_FILE: &str = ".bench-variables";
pub const PROFILE_FILE: &str = ".bench-profile";

pub struct Exchange {
    /// For a shell's state, and for commands too long to be an argument.
    pub state: String,
    /// For the notes on pipelines.
    pub notes: String,
    is_in_workspace: bool,
    /// Where the state waits for the next container, if the shell cannot write there itself.
    lasting: Option<String>,
}

impl Exchange {
    pub fn of(job: &Job, wrap: Option<&Wrap>) -> Self {
        let Some(wrap) = wrap else {
            let notes = wire::SCRATCH.into();
            return Self {
                state: job.scratch.clone(),
                notes,
                is_in_workspace: false,
                lasting: None,
            };
        };
        let in_workspace = || format!("{}/.bench-state", job.workdir);
        let folder = wrap.shared_folder.clone().unwrap_or_else(in_workspace);
        Self {
            state: folder.clone(),
            notes: folder,
            is_in_workspace: wrap.shared_folder.is_none(),
            lasting: (job.scratch != wire::SCRATCH).then(|| job.scratch.clone()),
        }
    }

    /// For before each command: the one before may have cleaned the working folder.
    pub fn make(&self) -> io::Result<()> {
        if self.is_in_workspace && fs::create_dir(&self.state).is_ok() {
            // So that git shows the agent's commands the same as without a wrap.
            fs::write(format!("{}/.gitignore", self.state), "*\n")?;
        }
        Ok(())
    }

    /// Takes over what an earlier container left.
    pub fn fetch_state(&self) -> io::Result<()> {
        self.lasting.iter().try_for_each(|lasting| {
            self.make()?;
            copy_state(lasting, &self.state)
        })
    }

    /// Leaves the state for the next container.
    pub fn store_state(&self) -> io::Result<()> {
        self.lasting.iter().try_for_each(|lasting| copy_state(&self.state, lasting))
    }
}

fn copy_state(from: &str, to: &str) -> io::Result<()> {
    for name in [FOLDER_FILE, VARIABLES_FILE, PROFILE_FILE] {
        if let Ok(content) = fs::read(format!("{from}/{name}")) {
            fs::write(format!("{to}/{name}"), content)?;
        }
    }
    Ok(())
}
