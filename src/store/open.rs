//! Reading a run folder: the migration from an older format, and then the checks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::check::{self, Coverage};
use super::folder::{EVENTS, MANIFEST, SAMPLES, TRACES};
use super::{Event, EventKind, FORMAT, Folder, Manifest, RESULTS, Run};
use super::{fleet, format1, format2, lines, studies};
use crate::base::text;
use crate::model::{Sample, Trace};
use crate::protocol::{Protocol, Source};
use crate::transcript;

const MANIFEST_LIMIT: ByteSize = ByteSize::mib(64);

const RESTORE: &str = "restore the file from a copy";

impl Run {
    pub fn open(folder: &Path) -> Result<Self> {
        let manifest = Manifest::open(folder)?;
        check_own_protocol(&manifest, folder)?;
        let records = finished_blocks(lines::read(&folder.join(SAMPLES))?.records);
        let events = lines::read(&folder.join(EVENTS))?.records;
        let mut events: Vec<Event> = events.into_iter().map(|(_, event)| event).collect();

        let mut coverage = Coverage::new(&manifest);
        for block in records.chunk_by(same_block) {
            coverage.add(block).map_err(|error| {
                let path = folder.join(SAMPLES);
                anyhow!("{}, {error:#}; {RESTORE}, or delete the line", path.display())
            })?;
        }
        // The samples decide: a run that has lost some since it ended is unfinished again.
        if !coverage.is_complete(&events) {
            events.retain(|event| event.kind != EventKind::Finished);
        }
        let samples = records.into_iter().map(|(_, sample)| sample).collect();
        let traces = read_traces(&folder.join(TRACES))?;
        let studies = studies::read(folder)?;
        let sessions = fleet::read(folder, &manifest)?;
        Ok(Self { manifest, samples, events, traces, studies, sessions })
    }
}

impl Manifest {
    pub fn open(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = folder.join(MANIFEST);
        ensure!(path.is_file(), "{} is not a run folder: it has no {MANIFEST}", folder.display());
        let text = text::read(&path, MANIFEST_LIMIT)?;
        let damaged = || format!("{} is damaged; restore it from a copy", path.display());
        let Versioned { format } = serde_json::from_str(&text).with_context(damaged)?;
        ensure!(
            (1..=FORMAT).contains(&format),
            "{} has format {format}, and this bench reads formats 1 to {FORMAT}; upgrade bench",
            path.display()
        );
        let mut manifest: Self = serde_json::from_str(&text).with_context(damaged)?;
        manifest.protocol.validate_recorded().with_context(damaged)?;
        if format == 1 {
            format1::migrate(&mut manifest, &text).with_context(damaged)?;
        }
        if format <= 2 {
            format2::migrate(&mut manifest);
        }
        check::manifest(&manifest).with_context(damaged)?;
        Ok(manifest)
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
        if path.is_file() {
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

/// Holds the manifest against the folder's copy of the protocol. A redacted run has none.
fn check_own_protocol(manifest: &Manifest, folder: &Path) -> Result<()> {
    let file = Folder::protocol_in(folder).join(Source::FILE_NAME);
    if !file.is_file() {
        return Ok(());
    }
    let defaults = if manifest.format == 1 {
        format1::default_thresholds()
    } else if manifest.bench_version == env!("CARGO_PKG_VERSION") {
        Protocol::shipped_default()?.thresholds()
    } else {
        // What another release took for a field that is not written, only the manifest tells.
        Value::Null
    };
    let Manifest { protocol, deviations, registration, .. } = manifest;
    protocol.check_against(&file, &defaults, deviations, registration).with_context(|| {
        let path = folder.join(MANIFEST);
        format!("{} does not match the run's own protocol; undo the change", path.display())
    })
}

fn same_block((_, a): &(usize, Sample), (_, b): &(usize, Sample)) -> bool {
    (a.attempt, a.block) == (b.attempt, b.block)
}

/// Drops what was written of a block that a kill cut short; its resume took it again.
fn finished_blocks(mut records: Vec<(usize, Sample)>) -> Vec<(usize, Sample)> {
    let mut finished = Vec::with_capacity(records.len());
    for block in records.chunk_by(same_block) {
        finished.extend(std::iter::repeat_n(block.len() >= block[0].1.block_size, block.len()));
    }
    let mut finished = finished.into_iter();
    records.retain(|_| finished.next() == Some(true));
    records
}

fn read_traces(folder: &Path) -> Result<BTreeMap<String, Trace>> {
    let mut traces = BTreeMap::new();
    if folder.exists() {
        for entry in fs_err::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                ensure!(path.is_file(), "{} is not a file; {RESTORE}", path.display());
                traces.insert(transcript::name(&path), transcript::open_stored(&path)?);
            }
        }
    }
    Ok(traces)
}
