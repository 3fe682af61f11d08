//! A work made ready for its containers: jobs and files, packed before any clock runs.

use std::ops::Range;

use anyhow::{Result, ensure};
use tempfile::TempPath;

use super::archive::Archive;
use super::owner::Owner;
use super::variant::Variant;
use super::watch;
use super::work::{Tolerance, Work};
use crate::protocol::{Storage, Way};
use crate::runner::wire::{self, Job};
use crate::transcript::Carries;
use crate::workload::Context;

/// Memory in every runtime, so that carrying state costs no runtime a write to the host.
const SCRATCH: &str = "/dev/shm";
/// A volume, for state that must outlive its container.
const LASTING_SCRATCH: &str = "/.bench/state";

pub(super) struct Staged {
    pub way: Way,
    pub concurrency: u32,
    /// The folders that get a volume each.
    pub mounts: Vec<String>,
    /// What the volumes start with.
    pub volume_files: Option<TempPath>,
    /// The only job, or else the one with the set-up.
    pub first: Part,
    /// A job per step, unless the first has them all.
    pub rest: Vec<Part>,
}

/// One run of the runner.
pub(super) struct Part {
    pub job: Job,
    /// Of the job's steps.
    pub names: Vec<String>,
    pub tolerance: Tolerance,
    /// Where the job is in the sandbox.
    pub file: String,
    /// What its container needs. An exec has none of its own.
    pub upload: Option<TempPath>,
}

impl Staged {
    pub fn new(context: &Context, work: Work, variant: &Variant, owner: Owner) -> Result<Self> {
        let way = variant.way.unwrap_or(Way::OneContainer);
        let on_volume = variant.storage == Storage::Volume;
        ensure!(
            !on_volume || work.workdir != "/",
            "a volume cannot be mounted on the working folder /; give the trace another `cwd`"
        );
        let lasting = way == Way::ContainerPerCommand && work.carries != Carries::Nothing;
        let scratch = if lasting { LASTING_SCRATCH } else { SCRATCH };
        let (mut first, mut rest) = parts(context, &work, way, scratch);

        let mut folders = vec![work.workdir.clone()];
        folders.extend(lasting.then(|| scratch.to_owned()));
        let mut files = Archive::new(owner)?;
        folders.iter().try_for_each(|folder| files.folder(folder))?;
        work.sources.iter().try_for_each(|source| files.tree(source, &work.workdir))?;

        let (mut upload, volume_files, mounts) = if on_volume {
            (Archive::new(owner)?, Some(files.finish()?), folders)
        } else {
            (files, None, Vec::new())
        };
        upload.file(&first.file, &wire::encode(&first.job))?;
        for part in &mut rest {
            if way == Way::ExecPerCommand {
                upload.file(&part.file, &wire::encode(&part.job))?;
            } else {
                let mut own = Archive::new(owner)?;
                own.file(&part.file, &wire::encode(&part.job))?;
                part.upload = Some(own.finish()?);
            }
        }
        first.upload = Some(upload.finish()?);
        let concurrency = variant.concurrency.unwrap_or(1);
        Ok(Self { way, concurrency, mounts, volume_files, first, rest })
    }
}

fn parts(context: &Context, work: &Work, way: Way, scratch: &str) -> (Part, Vec<Part>) {
    let part = |number: usize, steps: Range<usize>| Part {
        job: Job {
            workdir: work.workdir.clone(),
            scratch: scratch.to_owned(),
            limit: context.workload.timeout,
            tail: watch::tail_size(context),
            carry_folder: work.carries != Carries::Nothing,
            carry_variables: work.carries == Carries::FolderAndVariables,
            steps: work.steps[steps.clone()].to_vec(),
            ..Job::default()
        },
        names: work.names[steps].to_vec(),
        tolerance: work.tolerance,
        file: format!("/.bench/job-{number}"),
        upload: None,
    };
    let count = work.steps.len();
    let shared = if way == Way::OneContainer { count } else { 0 };
    let mut first = part(0, 0..shared);
    first.job.setup.clone_from(&work.setup);
    first.job.check.clone_from(&work.check);
    if way == Way::ExecPerCommand {
        first.job.stay = watch::life(context, count);
    }
    (first, (shared..count).map(|index| part(index + 1, index..index + 1)).collect())
}
