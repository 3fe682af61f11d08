//! The samples that count, by arm.

use super::{median, quantile};
use crate::store::{FailureKind, Labels, Sample};
use crate::units::Unit;

/// What is compared: one metric of one variant of a workload.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Subject {
    pub workload: String,
    pub metric: String,
    pub labels: Labels,
    pub unit: Unit,
}

impl Subject {
    /// Whether a higher figure is the cheaper one.
    pub fn more_is_better(&self) -> bool {
        self.unit == Unit::PerHour || self.metric == "returned"
    }
}

/// Every arm's series of one subject: the baseline first, the control last.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub subject: Subject,
    pub series: Vec<Series>,
}

/// One arm's valid values, in the order taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    pub runtime: String,
    pub points: Vec<Point>,
    /// Samples that failed, for any cause.
    pub failed: usize,
    /// Samples that were killed at a limit. They were the costliest, so the rest flatter the arm.
    pub killed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// Unknown in some data of other people's, which then cannot be resampled by round.
    pub round: Option<u32>,
    pub value: f64,
}

impl Series {
    /// Values whose rounds are not known.
    pub fn new(runtime: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let points = values.into_iter().map(|value| Point { round: None, value }).collect();
        Self { runtime: runtime.to_owned(), points, ..Self::default() }
    }

    /// A value for each round, from round 1.
    pub fn by_round(runtime: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let points = values.into_iter().zip(1..).map(|(value, n)| Point { round: Some(n), value });
        Self { runtime: runtime.to_owned(), points: points.collect(), ..Self::default() }
    }

    /// `metric` in those of `samples` that are the arm's and not warm-up.
    pub fn of<'a>(arm: &str, metric: &str, samples: impl IntoIterator<Item = &'a Sample>) -> Self {
        let mut series = Self::new(arm, []);
        for sample in samples.into_iter().filter(|sample| sample.arm == arm && !sample.warmup) {
            if let Some(failure) = sample.reading.failure() {
                series.add_failure(failure.kind);
            } else if let Some(value) = sample.reading.value(metric) {
                series.points.push(Point { round: Some(sample.round), value });
            }
        }
        series
    }

    pub fn add_failure(&mut self, kind: FailureKind) {
        use FailureKind::{Disk, OutOfMemory, Timeout};
        self.failed += 1;
        self.killed += usize::from(matches!(kind, Timeout | OutOfMemory | Disk));
    }

    pub fn values(&self) -> impl Iterator<Item = f64> + '_ {
        self.points.iter().map(|point| point.value)
    }

    pub fn median(&self) -> Option<f64> {
        median(self.values())
    }

    /// Only from `min_samples` values up.
    pub fn p95(&self, min_samples: usize) -> Option<f64> {
        quantile(self.values(), 0.95).filter(|_| self.points.len() >= min_samples)
    }

    pub fn has_rounds(&self) -> bool {
        self.points.iter().all(|point| point.round.is_some())
    }
}
