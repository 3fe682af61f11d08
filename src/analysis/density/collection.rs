//! Compares the four modes of collecting statistics, from their timed windows.
//!
//! Intervals resample whole windows, and never the readings inside one, which are not independent.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Bounded, Stop, is_saturated, labelled, standing_of};
use crate::analysis::disturbance::{Disturbance, HostLoad};
use crate::analysis::{Comparison, Medians, Series, Standing, Subject, interval};
use crate::base::units::{Measure, Quantity, Unit};
use crate::model::{Label, Labels, Sample};
use crate::protocol::{CollectionMode, DensityMetric, Resample, Statistics};
use crate::store::Manifest;

/// What collecting statistics cost in one arm, with one number of sandboxes running.
#[derive(Clone, Debug, Serialize)]
pub struct CollectionCost {
    pub runtime: String,
    pub sandboxes: u32,
    pub modes: Vec<Mode>,
    /// Paced against bulk. In these comparisons `runtime` and `baseline` are modes.
    pub pacing: Vec<Comparison>,
    /// The caller's CPU per call, direct against the paced subprocess.
    pub direct: Comparison,
    /// Of the modes' own figures. Each comparison has its own.
    pub standing: Standing,
}

/// The windows of one mode, summed up.
#[derive(Clone, Debug, Serialize)]
pub struct Mode {
    pub collector: CollectionMode,
    /// How many windows were valid.
    pub windows: usize,
    pub failed: usize,
    /// Why the guard last stopped a window.
    pub stopped: Option<Stop>,
    /// Each metric over all windows: the sum of a count, the greatest of a peak, or else the median.
    pub figures: BTreeMap<String, Quantity>,
    /// Cores above the windows without collection.
    pub above_floor: Option<Bounded>,
    /// The CPUs were full, which hides what the mode costs.
    pub saturated: bool,
    pub first_error: Option<String>,
}

impl CollectionCost {
    /// `windows` are one arm's, and must not be empty.
    pub(super) fn of(sandboxes: u32, cpus: f64, windows: &[&Sample], manifest: &Manifest) -> Self {
        use CollectionMode::{Direct, SubprocessBulk, SubprocessPaced};
        let protocol = &manifest.protocol;
        let rules = &Statistics { resample: Resample::Samples, ..protocol.statistics.clone() };
        let load = HostLoad::of(windows, manifest);
        let compare = |metric: DensityMetric, unit, measure, mode, against| {
            let mut subject = Subject::new(&windows[0].workload, metric, Labels::new(), unit);
            subject.measure = measure;
            let mode = series(windows, mode, metric);
            let against = series(windows, against, metric);
            let mut comparison = Comparison::new(&subject, &mode, &against, rules);
            let disturbance = Disturbance::of_host(&comparison, load, load, &protocol.warnings);
            comparison.disturb(disturbance, rules);
            comparison
        };
        let paced_against_bulk =
            |metric, unit, measure| compare(metric, unit, measure, SubprocessPaced, SubprocessBulk);
        Self {
            runtime: windows[0].arm.clone(),
            sandboxes,
            standing: standing_of(windows, manifest),
            modes: CollectionMode::ALL.map(|mode| Mode::of(mode, cpus, windows, rules)).into(),
            pacing: vec![
                paced_against_bulk(DensityMetric::NodeCpu, Unit::Fraction, Measure::Cpu),
                paced_against_bulk(DensityMetric::NodeCpuP95, Unit::Fraction, Measure::Cpu),
                paced_against_bulk(DensityMetric::CallP95, Unit::Seconds, Measure::Time),
            ],
            direct: compare(
                DensityMetric::CallerCpu,
                Unit::Seconds,
                Measure::Cpu,
                Direct,
                SubprocessPaced,
            ),
        }
    }
}

impl Mode {
    fn of(mode: CollectionMode, cpus: f64, windows: &[&Sample], rules: &Statistics) -> Self {
        let own: Vec<_> = of_mode(windows, mode).collect();
        let valid = own.iter().filter(|window| window.reading.failure().is_none());
        let units: BTreeMap<_, _> = valid
            .flat_map(|window| &window.reading.metrics)
            .map(|(name, value)| (name, value.unit))
            .collect();
        let mut figures = BTreeMap::new();
        for (metric, unit) in units {
            if let Some(value) = over_windows(metric, &series(windows, mode, metric)) {
                figures.insert(metric.clone(), unit.of(value));
            }
        }
        let cpu = series(windows, mode, DensityMetric::NodeCpu);
        let floor = series(windows, CollectionMode::None, DensityMetric::NodeCpu);
        let above_floor = cores_above(&cpu, &floor, cpus, rules);
        Self {
            collector: mode,
            windows: cpu.points.len(),
            failed: cpu.failed,
            stopped: own.iter().rev().find_map(|window| Stop::of(window)),
            figures,
            above_floor: above_floor.filter(|_| mode != CollectionMode::None),
            saturated: cpu.median().is_some_and(|cpu| is_saturated(cpu, rules)),
            first_error: own.iter().find_map(|it| it.reading.notes.get("first_error").cloned()),
        }
    }

    /// One of the `figures`, without its unit.
    pub fn value(&self, metric: impl AsRef<str>) -> Option<f64> {
        self.figures.get(metric.as_ref()).map(|figure| figure.value)
    }
}

/// One figure for a metric's values in all windows. A window's own number has none.
fn over_windows(metric: &str, series: &Series) -> Option<f64> {
    use DensityMetric::*;
    match DensityMetric::named(metric) {
        Some(Window) => None,
        Some(Calls | Missed | Subprocesses | Fallbacks) => Some(series.values().sum()),
        Some(Overlap | Load1Max | RunnableMax) => series.values().reduce(f64::max),
        _ => series.median(),
    }
}

fn of_mode<'a>(windows: &[&'a Sample], mode: CollectionMode) -> impl Iterator<Item = &'a Sample> {
    labelled(windows, Label::Collector, mode.name())
}

fn series(windows: &[&Sample], mode: CollectionMode, metric: impl AsRef<str>) -> Series {
    let mut series = Series::of(&windows[0].arm, metric, of_mode(windows, mode));
    series.runtime = mode.name().to_owned();
    // A call that was missed is work that the mode did not do.
    let missed = |window: &&Sample| {
        window.reading.value(DensityMetric::Missed).is_some_and(|calls| calls > 0.0)
    };
    series.killed += of_mode(windows, mode).filter(missed).count();
    // One round holds many windows, so there are no pairs to keep.
    for point in &mut series.points {
        point.round = None;
    }
    series
}

fn cores_above(mode: &Series, floor: &Series, cpus: f64, rules: &Statistics) -> Option<Bounded> {
    let share = mode.median()? - floor.median()?;
    let bounds = interval(mode, floor, rules, Medians::difference);
    Some(Bounded::new(share * cpus, bounds.map(|(low, high)| (low * cpus, high * cpus))))
}
