//! Reads one ramp's samples: what one more idle sandbox costs, and at how many the host runs out.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Bounded, Stop, is_saturated, phase, sandboxes, standing_of};
use crate::analysis::Standing;
use crate::model::Sample;
use crate::protocol::{DensityMetric, GuardLimit, Phase, Statistics};
use crate::store::Manifest;

/// One arm's ramp in one round. Each `marginal_` figure is what one more sandbox adds.
#[derive(Clone, Debug, Serialize)]
pub struct Ramp {
    pub runtime: String,
    pub round: u32,
    /// How many were running at its end.
    pub sandboxes: u32,
    /// `None` where it reached the protocol's count.
    pub stopped: Option<Stop>,
    pub steps: Vec<RampStep>,
    /// Bytes of `MemAvailable`.
    pub marginal_memory: Option<Bounded>,
    /// Cores, from the steps at which the CPUs were not full.
    pub marginal_cpu: Option<Bounded>,
    /// Processes and threads.
    pub marginal_tasks: Option<Bounded>,
    /// Bytes of `/dev/shm`.
    pub marginal_shm: Option<Bounded>,
    /// `None` where no cost rose above the noise.
    pub runs_out: Option<Exhaustion>,
    pub burst: Option<Burst>,
    /// Why no statistics were collected from a gVisor arm.
    pub no_collection: Option<String>,
    pub standing: Standing,
}

/// The host, as it was once this many sandboxes were running.
#[derive(Clone, Debug, Serialize)]
pub struct RampStep {
    pub sandboxes: u32,
    /// Seconds, over the starts since the step before.
    pub start_p50: Option<f64>,
    pub start_p95: Option<f64>,
    /// Bytes, since the empty host.
    pub memory_fall: f64,
    pub mem_available: f64,
    pub shm_available: Option<f64>,
    /// The share of all CPUs in use.
    pub node_cpu: f64,
    pub tasks: f64,
}

/// At how many sandboxes the host runs out, and of what.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Exhaustion {
    pub sandboxes: f64,
    pub resource: Resource,
    /// True if the ramp got there, and false if the count is projected.
    pub reached: bool,
}

/// What a host can run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Memory,
    /// `/dev/shm`.
    SharedMemory,
    Cpu,
    Tasks,
    /// The host no longer started sandboxes in time, for an unknown reason.
    Starts,
}

/// Many sandboxes that were started at once, early in a ramp.
#[derive(Clone, Debug, Serialize)]
pub struct Burst {
    pub size: f64,
    /// How many were running already.
    pub sandboxes: u32,
    pub start_p50: Option<f64>,
    pub start_p95: Option<f64>,
    pub failures: Option<f64>,
    /// Why the guard did not let the burst begin.
    pub refused: Option<Stop>,
}

/// How much of one resource is left after a ramp's last step.
#[derive(Clone, Copy)]
struct Headroom {
    resource: Resource,
    left: f64,
    per_sandbox: Option<Bounded>,
}

impl Headroom {
    /// How many more sandboxes fit, if their cost stands clear of the noise.
    fn room(self) -> Option<f64> {
        let cost = self.per_sandbox.filter(|cost| cost.is_above_zero())?;
        Some((self.left / cost.value).floor())
    }

    /// Whether a cost that is unknown, or lost in the noise, may use it up within `more` sandboxes.
    fn may_end_unseen(self, more: f64) -> bool {
        match self.per_sandbox {
            Some(cost) => !cost.is_above_zero() && cost.value * more > self.left,
            None => true,
        }
    }
}

impl Ramp {
    /// Reads the samples of one arm and round. It gives `None` if the ramp failed before it
    /// recorded its end.
    pub(super) fn of(samples: &[&Sample], manifest: &Manifest) -> Option<Self> {
        let rules = &manifest.protocol.statistics;
        let end = phase(samples, Phase::End).next()?;
        let cpus = end.reading.value(DensityMetric::Cpus)?;
        let task_limit = end.reading.value(DensityMetric::TaskLimit)?;
        let steps: Vec<_> = phase(samples, Phase::Ramp).filter_map(RampStep::of).collect();
        let cores =
            |step: &RampStep| (!is_saturated(step.node_cpu, rules)).then_some(step.node_cpu * cpus);
        let skipped = phase(samples, Phase::NoCollection).next();
        let mut ramp = Self {
            runtime: end.arm.clone(),
            round: end.round,
            sandboxes: sandboxes(end)?,
            stopped: Stop::of(end),
            marginal_memory: marginal(&steps, rules, |step| Some(step.memory_fall)),
            marginal_cpu: marginal(&steps, rules, cores),
            marginal_tasks: marginal(&steps, rules, |step| Some(step.tasks)),
            marginal_shm: marginal(&steps, rules, |step| Some(-step.shm_available?)),
            runs_out: None,
            burst: phase(samples, Phase::Burst).find_map(Burst::of),
            no_collection: skipped.and_then(|sample| sample.reading.notes.get("reason").cloned()),
            standing: standing_of(samples, manifest),
            steps,
        };
        ramp.runs_out = ramp.reached().or_else(|| ramp.projected(cpus, task_limit));
        Some(ramp)
    }

    fn reached(&self) -> Option<Exhaustion> {
        if self.sandboxes == 0 {
            return None;
        }
        let resource = match self.stopped.as_ref()?.limit {
            GuardLimit::Load => Resource::Cpu,
            GuardLimit::Memory => Resource::Memory,
            GuardLimit::SharedMemory => Resource::SharedMemory,
            GuardLimit::Tasks => Resource::Tasks,
            GuardLimit::Starts => Resource::Starts,
            // These stop a ramp long before the host runs out of anything.
            GuardLimit::IdleCpu | GuardLimit::Pods | GuardLimit::Lost | GuardLimit::Life => {
                return None;
            }
        };
        Some(Exhaustion { sandboxes: self.sandboxes.into(), resource, reached: true })
    }

    /// In a straight line from the last step, until nothing of one resource is left.
    fn projected(&self, cpus: f64, task_limit: f64) -> Option<Exhaustion> {
        let last = self.steps.last()?;
        let headroom = |resource, left, per_sandbox| Headroom { resource, left, per_sandbox };
        let always_used = [
            headroom(Resource::Memory, last.mem_available, self.marginal_memory),
            headroom(Resource::Cpu, (1.0 - last.node_cpu) * cpus, self.marginal_cpu),
            headroom(Resource::Tasks, task_limit - last.tasks, self.marginal_tasks),
        ];
        // Most arms put nothing in `/dev/shm`, and runs of 0.2 did not record it, so an unknown
        // cost there does not stand in the way of a projection.
        let shm = last
            .shm_available
            .map(|left| headroom(Resource::SharedMemory, left, self.marginal_shm));
        let mut ends = Vec::new();
        for headroom in always_used.into_iter().chain(shm) {
            if let Some(more) = headroom.room() {
                ends.push((headroom.resource, more));
            }
        }
        let (resource, more) = ends.into_iter().min_by(|(_, a), (_, b)| a.total_cmp(b))?;
        if always_used.iter().any(|headroom| headroom.may_end_unseen(more)) {
            return None;
        }
        Some(Exhaustion { sandboxes: f64::from(last.sandboxes) + more, resource, reached: false })
    }
}

impl RampStep {
    fn of(sample: &Sample) -> Option<Self> {
        let value = |metric| sample.reading.value(metric);
        Some(Self {
            sandboxes: sandboxes(sample)?,
            start_p50: value(DensityMetric::StartP50),
            start_p95: value(DensityMetric::StartP95),
            memory_fall: value(DensityMetric::MemoryFall)?,
            mem_available: value(DensityMetric::MemAvailable)?,
            shm_available: value(DensityMetric::ShmAvailable),
            node_cpu: value(DensityMetric::NodeCpu)?,
            tasks: value(DensityMetric::Tasks)?,
        })
    }
}

impl Burst {
    fn of(sample: &Sample) -> Option<Self> {
        let value = |metric| sample.reading.value(metric);
        Some(Self {
            size: value(DensityMetric::Size)?,
            sandboxes: sandboxes(sample)?,
            start_p50: value(DensityMetric::StartP50),
            start_p95: value(DensityMetric::StartP95),
            failures: value(DensityMetric::Failures),
            refused: Stop::of(sample),
        })
    }
}

/// What one more sandbox adds to `cost`.
fn marginal(
    steps: &[RampStep],
    rules: &Statistics,
    cost: impl Fn(&RampStep) -> Option<f64>,
) -> Option<Bounded> {
    let points = steps.iter().filter_map(|step| Some((step.sandboxes.into(), cost(step)?)));
    slope(&points.collect::<Vec<_>>(), rules.confidence)
}

/// The least-squares slope through `(x, y)` points. From three points on it has Student's interval.
pub(super) fn slope(points: &[(f64, f64)], confidence: f64) -> Option<Bounded> {
    let n = points.len() as f64;
    let mean_x: f64 = points.iter().map(|(x, _)| x / n).sum();
    let mean_y: f64 = points.iter().map(|(_, y)| y / n).sum();
    let centred: Vec<_> = points.iter().map(|(x, y)| (x - mean_x, y - mean_y)).collect();

    let spread: f64 = centred.iter().map(|(x, _)| x * x).sum();
    if spread.is_nan() || spread <= 0.0 {
        return None;
    }
    let value = centred.iter().map(|(x, y)| x * y).sum::<f64>() / spread;

    let freedom = n - 2.0;
    let Ok(student) = StudentsT::new(0.0, 1.0, freedom) else {
        return Some(Bounded::new(value, None));
    };
    let residuals: f64 = centred.iter().map(|(x, y)| (y - value * x).powi(2)).sum();
    let standard_error = (residuals / freedom / spread).sqrt();
    let half = student.inverse_cdf(0.5 + confidence / 2.0) * standard_error;
    Some(Bounded::new(value, Some((value - half, value + half))))
}
