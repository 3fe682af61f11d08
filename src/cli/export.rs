//! `bench export`.

use std::path::PathBuf;

use anyhow::Result;

use super::output;
use crate::redact;
use crate::store::{Folder, Run};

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
    Folder::check_empty(&args.output)?;
    let what = if args.redact {
        redact::run(run).save(&args.output)?;
        "Names, descriptions and amendments' reasons are kept: read them before you publish."
    } else {
        Folder::copy(&args.folder, &args.output)?;
        "It is a whole copy. --redact leaves out commands, files, output and the host's name."
    };
    output::note(&format!("Wrote {}. {what}", args.output.display()));
    Ok(())
}
