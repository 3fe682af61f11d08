//! `bench export`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::output;
use crate::store::Run;
use crate::{caller, redact};

#[derive(clap::Args)]
pub struct Args {
    /// The run's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A new or empty folder for the copy
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Leave out commands, file contents, paths, output and the host's name
    #[arg(long)]
    redact: bool,
}

pub fn run(args: Args) -> Result<()> {
    let run = Run::open(&args.folder)?;
    ensure!(
        !args.output.exists() || fs_err::read_dir(&args.output)?.next().is_none(),
        "{} is not empty, and nothing is ever overwritten; name a new folder",
        args.output.display()
    );
    let what = if args.redact {
        redact::run(run).save(&args.output)?;
        "Names, descriptions and amendments' reasons are kept: read them before you publish."
    } else {
        copy(&args.folder, &args.output)?;
        "It is a whole copy. --redact leaves out commands, files, output and the host's name."
    };
    output::note(&format!("Wrote {}. {what}", args.output.display()));
    Ok(())
}

/// Byte for byte, and a link as a link.
fn copy(from: &Path, to: &Path) -> Result<()> {
    // Listed first, so that a copy inside the run's folder does not copy itself.
    let mut entries = WalkDir::new(from).min_depth(1).into_iter().collect::<Result<Vec<_>, _>>()?;
    // The manifest comes last: a folder that has one is whole.
    entries.sort_by_key(|entry| entry.path() == from.join("manifest.json"));
    fs_err::create_dir_all(to)?;
    for entry in entries {
        let (kind, target) = (entry.file_type(), to.join(entry.path().strip_prefix(from)?));
        if kind.is_dir() {
            fs_err::create_dir(target)?;
        } else if kind.is_symlink() {
            fs_err::os::unix::fs::symlink(fs_err::read_link(entry.path())?, target)?;
        } else {
            ensure!(kind.is_file(), "{} is not a file; move it away", entry.path().display());
            fs_err::copy(entry.path(), target)?;
        }
    }
    caller::give(to)
}
