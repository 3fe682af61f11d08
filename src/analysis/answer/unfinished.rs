//! How far an interrupted run got.

use itertools::Itertools;
use serde::Serialize;

use crate::store::{EventKind, Run};

#[derive(Clone, Debug, Serialize)]
pub struct Unfinished {
    /// Measurements, apart from those of a folder's sessions.
    pub taken: usize,
    pub planned: usize,
    /// The workloads that have no sample.
    pub not_reached: Vec<String>,
    /// Why it stopped, if it could say so.
    pub reason: Option<String>,
}

impl Unfinished {
    pub(super) fn of(run: &Run) -> Option<Self> {
        if run.is_finished() {
            return None;
        }
        let taken = run.samples.iter().filter(|sample| !sample.warmup);
        Some(Self {
            taken: taken.map(|sample| sample.block).unique().count(),
            planned: run.manifest.planned,
            not_reached: not_reached(run).into_iter().map(str::to_owned).collect(),
            reason: match run.events.last().map(|event| &event.kind) {
                Some(EventKind::Stopped { reason }) => Some(reason.clone()),
                _ => None,
            },
        })
    }
}

/// The workloads of an unfinished run that have no sample yet.
pub fn not_reached(run: &Run) -> Vec<&str> {
    if run.is_finished() {
        return Vec::new();
    }
    let names = run.manifest.measurable_workloads().map(|workload| workload.name.as_str());
    names.filter(|name| !run.samples.iter().any(|it| it.workload == *name && !it.warmup)).collect()
}
