//! Reading and writing a run folder.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Event, EventKind, FORMAT, Manifest, Run, Sample, lines};
use crate::transcript::{self, Trace};
use crate::{caller, plan, text};

/// Where runs go, unless `--out` says otherwise.
pub const RESULTS: &str = "results";

const MANIFEST: &str = "manifest.json";
const SAMPLES: &str = "samples.jsonl";
const EVENTS: &str = "events.jsonl";
const TRACES: &str = "traces";
const PROTOCOL: &str = "protocol";

const MANIFEST_LIMIT: ByteSize = ByteSize::mib(64);

/// A run folder that is being written.
pub struct Folder {
    path: PathBuf,
}

impl Folder {
    /// Fails if a new run at `path` would overwrite anything.
    pub fn check_unused(path: &Path) -> Result<()> {
        let shown = text::quoted(&path.to_string_lossy());
        ensure!(
            !path.join(MANIFEST).exists(),
            "{shown} holds a run, which is never overwritten; name another folder, or continue it with `bench run --resume {shown}`"
        );
        Self::check_empty(path)
    }

    pub fn check_empty(path: &Path) -> Result<()> {
        let empty = !path.exists() || fs_err::read_dir(path)?.next().is_none();
        let shown = text::quoted(&path.to_string_lossy());
        ensure!(empty, "{shown} is not empty, and nothing is ever overwritten; name a new folder");
        Ok(())
    }

    /// Byte for byte, and a link as a link.
    pub fn copy(from: &Path, to: &Path) -> Result<()> {
        // Listed first, so that a copy inside the run's folder does not copy itself.
        let mut entries =
            WalkDir::new(from).min_depth(1).into_iter().collect::<Result<Vec<_>, _>>()?;
        // The manifest comes last: a folder that has one is whole.
        entries.sort_by_key(|entry| entry.path() == from.join(MANIFEST));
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

    /// Every file that a report reads, or that proves the run: not the reports beside them.
    pub fn records(path: &Path) -> impl Iterator<Item = PathBuf> {
        let places = [MANIFEST, SAMPLES, EVENTS, TRACES, PROTOCOL].map(|name| path.join(name));
        places.into_iter().flat_map(WalkDir::new).flatten().map(walkdir::DirEntry::into_path)
    }

    /// `fill` adds further files. The manifest comes last: a folder that has one is whole.
    pub fn create(path: &Path, run: &Run, fill: impl FnOnce(&Self) -> Result<()>) -> Result<Self> {
        Self::check_unused(path)?;
        let made = path
            .ancestors()
            .take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists())
            .last();
        fs_err::create_dir_all(path)?;
        let folder = Self { path: path.to_owned() };
        fill(&folder)?;
        for (name, trace) in &run.traces {
            fs_err::create_dir_all(path.join(TRACES))?;
            write_json(&path.join(TRACES).join(format!("{name}.json")), trace)?;
        }
        lines::append(&path.join(SAMPLES), &run.samples)?;
        lines::append(&path.join(EVENTS), &run.events)?;
        write_json(&path.join(MANIFEST), &run.manifest)?;
        rustix::fs::syncfs(fs_err::File::open(path)?.file())?;
        caller::give(made.unwrap_or(path))?;
        Ok(folder)
    }

    /// Opens an unfinished run for more samples.
    pub fn reopen(path: &Path) -> Result<Self> {
        lines::mend::<Sample>(&path.join(SAMPLES))?;
        lines::mend::<Event>(&path.join(EVENTS))?;
        caller::give(path)?;
        Ok(Self { path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where a run keeps its copy of the protocol, the ledger and the files that they refer to.
    pub fn protocol_in(path: &Path) -> PathBuf {
        path.join(PROTOCOL)
    }

    pub fn append(&self, samples: &[Sample]) -> Result<()> {
        lines::append(&self.path.join(SAMPLES), samples)
    }

    pub fn record(&self, kind: EventKind) -> Result<()> {
        lines::append(&self.path.join(EVENTS), &[Event { time: Timestamp::now(), kind }])
    }
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self> {
        let manifest = Manifest::open(folder)?;
        let samples = finished_blocks(lines::read(&folder.join(SAMPLES))?.records)
            .with_context(|| folder.join(SAMPLES).display().to_string())?;
        let events = lines::read(&folder.join(EVENTS))?
            .records
            .into_iter()
            .map(|(_, event)| event)
            .collect();
        let mut run =
            Self { manifest, samples, events, traces: read_traces(&folder.join(TRACES))? };
        // The samples decide: a run that has lost some since it ended is unfinished again.
        if !plan::remaining(&run).is_empty() {
            run.events.retain(|event| event.kind != EventKind::Finished);
        }
        Ok(run)
    }

    /// Writes a new run folder, without the copy of the protocol's files.
    pub fn save(&self, folder: &Path) -> Result<()> {
        Folder::create(folder, self, |_| Ok(())).map(drop)
    }
}

impl Manifest {
    pub fn open(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = folder.join(MANIFEST);
        ensure!(path.exists(), "{} is not a run folder: it has no {MANIFEST}", folder.display());
        let text = text::read(&path, MANIFEST_LIMIT)?;
        let damaged = || format!("{} is damaged; restore it from a copy", path.display());
        let Versioned { format } = serde_json::from_str(&text).with_context(damaged)?;
        ensure!(
            format == FORMAT,
            "{} has format {format}, and this bench reads format {FORMAT}; upgrade bench",
            path.display()
        );
        serde_json::from_str(&text).with_context(damaged)
    }
}

/// The run under `results/` that started last.
pub fn newest() -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Started {
        started: Timestamp,
    }
    let mut runs = Vec::new();
    for folder in std::fs::read_dir(RESULTS).into_iter().flatten() {
        let folder = folder?.path();
        let path = folder.join(MANIFEST);
        if path.exists() {
            // Passing over a damaged one would report an older run as the newest.
            let run: Started = serde_json::from_str(&text::read(&path, MANIFEST_LIMIT)?)
                .with_context(|| {
                    format!("{} is damaged; name the run folder that you want", path.display())
                })?;
            runs.push((run.started, folder));
        }
    }
    let newest = runs.into_iter().max().map(|(_, folder)| folder);
    newest.with_context(|| {
        format!("there is no run under {RESULTS}/; name a run folder, or make one with `bench run`")
    })
}

/// Drops what was written of a block that a kill cut short; its resume took it again.
fn finished_blocks(records: Vec<(usize, Sample)>) -> Result<Vec<Sample>> {
    let mut samples = Vec::with_capacity(records.len());
    let mut seen = HashMap::new();
    for (_, block) in &records.into_iter().chunk_by(|(_, sample)| (sample.attempt, sample.block)) {
        let block: Vec<_> = block.collect();
        let (line, first) = &block[0];
        if block.len() < first.block_size {
            continue;
        }
        let earlier = if first.warmup { None } else { seen.insert(first.block, *line) };
        let earlier = earlier.or((block.len() > first.block_size).then_some(*line));
        if let Some(earlier) = earlier.filter(|_| first.block_size > 0) {
            bail!(
                "the block on line {earlier} is there twice, and would count twice; delete the copy"
            );
        }
        samples.extend(block.into_iter().map(|(_, sample)| sample));
    }
    Ok(samples)
}

fn read_traces(folder: &Path) -> Result<BTreeMap<String, Trace>> {
    let mut traces = BTreeMap::new();
    if folder.exists() {
        for entry in fs_err::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                traces.insert(transcript::name(&path), transcript::open(&path)?.trace);
            }
        }
    }
    Ok(traces)
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let partial = path.with_extension("partial");
    let mut file = fs_err::File::create(&partial)?;
    file.write_all(format!("{}\n", serde_json::to_string_pretty(value)?).as_bytes())?;
    file.sync_data()?;
    Ok(fs_err::rename(partial, path)?)
}
