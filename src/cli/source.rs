//! `--protocol` and `--quick`: which protocol a command works on.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::output;
use crate::protocol::{SHIPPED, Source};

#[derive(clap::Args)]
pub struct SourceArg {
    /// A protocol file, or the name of a built-in one: default, quick, density, lifecycle,
    /// network, compat or growth [default: ./protocol.toml if there is one, else default]
    #[arg(long, value_name = "FILE")]
    protocol: Option<PathBuf>,
    /// Use the quick protocol: five lighter workloads that take about three minutes
    #[arg(long, conflicts_with = "protocol")]
    quick: bool,
}

impl SourceArg {
    /// Opens the protocol that was asked for, or else `./protocol.toml`, or else the default.
    pub fn open(&self) -> Result<Source> {
        if let Some(path) = &self.protocol {
            // A file of the user's comes before a built-in protocol with the same name.
            if let Some(name) = path.to_str()
                && SHIPPED.contains(&name)
                && !Source::file(path).exists()
            {
                return Source::shipped(name);
            }
            return Source::open(path);
        }
        if self.quick {
            return Source::shipped("quick");
        }
        let own = Path::new(Source::FILE_NAME);
        if own.exists() {
            output::note(&format!("Using ./{}.", own.display()));
            return Source::open(own);
        }
        Source::shipped("default")
    }
}
