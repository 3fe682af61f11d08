//! What `hyperfine --export-json` writes.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::{Dataset, Row, WORKLOAD};
use crate::analysis::Subject;
use crate::store::{FailureKind, Labels};
use crate::units::Unit;

#[derive(Deserialize)]
struct Export {
    results: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    /// What `--command-name` gave, or else the command.
    command: String,
    times: Vec<f64>,
    /// Null for a run that a signal ended. A file without the list has no failure on record.
    exit_codes: Option<Vec<Option<i64>>>,
    #[serde(default)]
    parameters: BTreeMap<String, String>,
}

pub fn read(content: &str) -> Result<Dataset> {
    let Export { results } =
        serde_json::from_str(content).context("it is not what hyperfine's --export-json writes")?;
    let subject = Subject {
        workload: WORKLOAD.to_owned(),
        metric: "host_time".to_owned(),
        labels: Labels::new(),
        unit: Unit::Seconds,
    };
    let mut dataset = Dataset::default();
    for (benchmark, runtime) in results.iter().zip(names(&results)) {
        let Benchmark { times, exit_codes, .. } = benchmark;
        let codes = exit_codes.clone().unwrap_or_else(|| vec![Some(0); times.len()]);
        ensure!(!times.is_empty(), "{runtime:?} has no times");
        ensure!(times.iter().all(|time| *time >= 0.0), "{runtime:?} has a negative time");
        ensure!(
            codes.len() == times.len(),
            "{runtime:?} has {} times and {} exit codes, so its failed runs cannot be told",
            times.len(),
            codes.len()
        );
        dataset.rows.extend(times.iter().zip(codes).map(|(time, code)| Row {
            subject: subject.clone(),
            runtime: runtime.clone(),
            round: None,
            value: if code == Some(0) { Ok(*time) } else { Err(FailureKind::Exit) },
        }));
    }
    Ok(dataset)
}

/// Benchmarks of one name are never pooled: their parameters tell them apart, or else a number.
fn names(results: &[Benchmark]) -> Vec<String> {
    let uses = results.iter().counts_by(|benchmark| &benchmark.command);
    let mut seen: HashMap<String, usize> = HashMap::new();
    let name = |Benchmark { command, parameters, .. }: &Benchmark| {
        let mut name = command.clone();
        if uses[command] > 1 && !parameters.is_empty() {
            let pairs = parameters.iter().map(|(key, value)| format!("{key}={value}")).join(", ");
            name = format!("{name} ({pairs})");
        }
        let times = seen.entry(name.clone()).or_default();
        *times += 1;
        if *times > 1 { format!("{name} #{times}") } else { name }
    };
    results.iter().map(name).collect()
}
