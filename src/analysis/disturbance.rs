//! How far the host may have moved a figure, and whether that could account for its verdict.
//!
//! An interval covers noise that falls on the arms at random. It does not cover a host that is
//! short of CPU throughout, because sandboxes suffer unequally from that: gVisor against runc was
//! 3.1x with little steal time and 5.1x with much. So each disturbance gets a [`Reach`], and a
//! verdict stands only if it is the same at both ends of that reach.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Comparison, Doubt, DoubtKind, counts};
use crate::base::order::median;
use crate::base::units::{Measure, Unit};
use crate::model::{Conditions, Labels, Metric, Sample};
use crate::protocol::{Statistics, Warnings};
use crate::store::Manifest;

/// The counters do not tell a full host from an overloaded one. This share stretches a time
/// fourfold, so a disturbance that falls on both arms alike reaches at most a factor of two.
const MOST_TAKEN: f64 = 0.75;

/// What disturbed one comparison.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Disturbance {
    pub causes: Vec<Cause>,
    pub reach: Reach,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cause {
    pub kind: DoubtKind,
    /// What happened, as a clause.
    pub fact: String,
    /// A lack of CPU, for one, cannot move a figure of memory.
    pub moves_figure: bool,
}

/// How far a disturbance could have moved the arm's cost against the baseline's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    /// The factor by which the arm may look too costly.
    too_costly: f64,
    /// The factor by which it may look too cheap.
    too_cheap: f64,
    /// For a comparison without a ratio: how far its difference may be off, either way.
    amount: f64,
}

/// What else wanted the host's CPUs in the median sample of an arm, as shares of all of them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct HostLoad {
    steal: f64,
    busy: f64,
    cpus: f64,
}

impl Default for Reach {
    fn default() -> Self {
        Self { too_costly: 1.0, too_cheap: 1.0, amount: 0.0 }
    }
}

impl Reach {
    /// The lowest and the highest that a ratio might have been on an undisturbed host.
    pub fn around_ratio(self, ratio: f64, more_is_better: bool) -> [f64; 2] {
        if more_is_better {
            [ratio / self.too_cheap, ratio * self.too_costly]
        } else {
            [ratio / self.too_costly, ratio * self.too_cheap]
        }
    }

    pub fn around_difference(self, difference: f64) -> [f64; 2] {
        [difference - self.amount, difference + self.amount]
    }

    /// Of the change from one run's comparison to another's.
    pub fn of_change(old: Self, new: Self) -> Self {
        Self {
            too_costly: new.too_costly * old.too_cheap,
            too_cheap: new.too_cheap * old.too_costly,
            amount: new.amount + old.amount,
        }
    }

    /// The arms take turns, so half of what slowed the other side, as a factor, is taken to cancel.
    fn of_host(comparison: &Comparison, arm: HostLoad, baseline: HostLoad) -> Self {
        let too_costly = (arm.stretch() / baseline.stretch().sqrt()).max(1.0);
        let too_cheap = (baseline.stretch() / arm.stretch().sqrt()).max(1.0);
        let excess = |median: Option<f64>, factor: f64| {
            median.unwrap_or_default().abs() * (1.0 - factor.recip())
        };
        let of_arm = excess(comparison.median, too_costly);
        let of_baseline = excess(comparison.baseline_median, too_cheap);
        Self { too_costly, too_cheap, amount: of_arm.max(of_baseline) }
    }

    /// Any arm may be off by as much as the baseline was from itself.
    fn of_control(control: &Comparison) -> Self {
        let factor = control.ratio.map_or(1.0, |ratio| ratio.max(ratio.recip()));
        let amount = control.difference.unwrap_or_default().abs();
        Self { too_costly: factor, too_cheap: factor, amount }
    }

    /// The host's counters and the control are two views of the same noise, so they do not add up.
    fn widest(self, other: Self) -> Self {
        Self {
            too_costly: self.too_costly.max(other.too_costly),
            too_cheap: self.too_cheap.max(other.too_cheap),
            amount: self.amount.max(other.amount),
        }
    }
}

impl HostLoad {
    pub fn of(samples: &[&Sample], manifest: &Manifest) -> Self {
        Self::under(&samples.iter().map(|sample| &sample.host).collect_vec(), manifest)
    }

    pub fn under(conditions: &[&Conditions], manifest: &Manifest) -> Self {
        let typical = |share: fn(&Conditions) -> Option<f64>| {
            let shares = conditions.iter().filter_map(|host| share(host));
            median(shares).unwrap_or_default().clamp(0.0, 1.0)
        };
        Self {
            steal: typical(|host| host.steal),
            busy: typical(|host| host.busy_before),
            cpus: manifest.host.cpus.unwrap_or(1).into(),
        }
    }

    /// Empty if it is within the protocol's limits.
    pub fn causes(self, limits: &Warnings) -> Vec<Cause> {
        // The shares are rounded so that neighbouring figures can share a note.
        let percent = |share: f64, step: f64| (share * 100.0 / step).round().max(1.0) * step;
        let mut causes = Vec::new();
        if self.steal > limits.steal_share {
            let share = percent(self.steal, 5.0);
            let fact = format!("the host lost about {share}% of its CPU to steal time");
            causes.push(Cause { kind: DoubtKind::Steal, fact, moves_figure: true });
        }
        if self.busy > limits.busy_share {
            let share = percent(self.busy, 10.0);
            let fact = format!("other work kept about {share}% of the host's CPU busy");
            causes.push(Cause { kind: DoubtKind::BusyHost, fact, moves_figure: true });
        }
        causes
    }

    /// For a figure that has no verdict to withhold. `when` opens each sentence.
    pub fn doubts(self, when: &str, limits: &Warnings) -> Vec<Doubt> {
        self.causes(limits).iter().map(|cause| cause.doubt(when, true)).collect()
    }

    /// The share of its time for which the sandbox may have waited for a CPU.
    pub fn share_taken(self) -> f64 {
        // Only a CPU that has work can be stolen from: those of other programs, and one of ours.
        let working = (self.busy + self.cpus.max(1.0).recip()).min(1.0);
        let stolen = (self.steal / working).min(1.0);
        1.0 - (1.0 - stolen) * (1.0 - self.busy)
    }

    /// The factor by which that may have lengthened a time.
    fn stretch(self) -> f64 {
        (1.0 - self.share_taken().min(MOST_TAKEN)).recip()
    }

    fn worst(self, other: Self) -> Self {
        Self { steal: self.steal.max(other.steal), busy: self.busy.max(other.busy), ..self }
    }
}

impl Disturbance {
    pub(super) fn of_host(
        comparison: &Comparison,
        arm: HostLoad,
        baseline: HostLoad,
        limits: &Warnings,
    ) -> Self {
        let mut causes = arm.worst(baseline).causes(limits);
        let needs_cpu = matches!(comparison.measure, Measure::Time | Measure::Rate | Measure::Cpu);
        for cause in &mut causes {
            cause.moves_figure = needs_cpu;
        }
        if causes.is_empty() || !needs_cpu {
            return Self { causes, reach: Reach::default() };
        }
        Self { causes, reach: Reach::of_host(comparison, arm, baseline) }
    }

    /// Of the geometric mean of several comparisons.
    pub(super) fn of_mean(parts: &[Comparison]) -> Self {
        let weight = (parts.len() as f64).recip();
        let mut mean = Self::default();
        for Self { causes, reach } in parts.iter().map(|part| &part.disturbance) {
            mean.reach.too_costly *= reach.too_costly.powf(weight);
            mean.reach.too_cheap *= reach.too_cheap.powf(weight);
            mean.causes.extend(causes.iter().cloned());
        }
        mean.causes = mean.causes.into_iter().unique().collect();
        mean
    }

    /// Adds the failed control, if there is one, of the comparison's workload and metric.
    fn with_control(mut self, comparison: &Comparison, failed: &[Comparison]) -> Self {
        let alike = failed.iter().filter(|control| {
            control.workload == comparison.workload && control.metric == comparison.metric
        });
        // Of several variants, the comparison's own says most.
        let Some(control) = alike.min_by_key(|control| control.labels != comparison.labels) else {
            return self;
        };
        let extra = control.extra_decimals;
        let size = match control.ratio {
            Some(ratio) => format!("{}x", Unit::Unknown.of(ratio).text(extra)),
            None => control.unit.of(control.difference.unwrap_or_default()).text(extra),
        };
        let fact = format!(
            "the control failed: in {} of {}, {} was measured at {size} against itself",
            Metric::title(&control.metric),
            control.workload,
            control.baseline,
        );
        self.causes.push(Cause { kind: DoubtKind::FailedControl, fact, moves_figure: true });
        self.reach = self.reach.widest(Reach::of_control(control));
        self
    }

    pub fn moves_figure(&self) -> bool {
        self.causes.iter().any(|cause| cause.moves_figure)
    }
}

impl Cause {
    /// When it happened, for a figure of one run.
    pub(super) const MEANWHILE: &str = "While this was measured";

    /// `when` opens the sentence. `verdict_holds` says that it is the same throughout the reach.
    pub(super) fn doubt(&self, when: &str, verdict_holds: bool) -> Doubt {
        let sentence = format!("{when}, {}.", self.fact);
        if verdict_holds || !self.moves_figure {
            return self.kind.shown(sentence);
        }
        let message =
            format!("{sentence} That could account for the result, so it has no verdict.");
        self.kind.withholds(message)
    }
}

/// Marks the comparisons of the control, which is the baseline under another name.
pub(super) fn name_control(comparisons: &mut [Comparison], control: &str) {
    for comparison in comparisons {
        comparison.control = comparison.runtime == control;
    }
}

/// Those in which the control came out slower or faster.
pub(super) fn failed_controls(comparisons: &[Comparison]) -> Vec<Comparison> {
    comparisons.iter().filter(|it| it.control && it.verdict.differs()).cloned().collect()
}

/// For measurements that say nothing of their host, so that only a control can show its noise.
pub fn mark_control(comparisons: &mut [Comparison], control: &str, rules: &Statistics) {
    name_control(comparisons, control);
    let failed = failed_controls(comparisons);
    for comparison in comparisons {
        comparison.disturb(Disturbance::default().with_control(comparison, &failed), rules);
    }
}

/// Gives each comparison of a run the doubts that its samples' conditions and the control raise.
pub(super) fn mark(
    comparisons: &mut [Comparison],
    samples: &[Sample],
    failed_controls: &[Comparison],
    manifest: &Manifest,
) {
    let valid = samples.iter().filter(|sample| counts(sample));
    let series = valid.into_group_map_by(|it| (&*it.workload, &it.reading.labels, &*it.arm));
    let loads: HashMap<(&str, &Labels, &str), HostLoad> =
        series.into_iter().map(|(key, own)| (key, HostLoad::of(&own, manifest))).collect();
    let protocol = &manifest.protocol;
    for comparison in comparisons {
        let [arm, baseline] = [&comparison.runtime, &comparison.baseline].map(|arm| {
            let key = (comparison.workload.as_str(), &comparison.labels, arm.as_str());
            loads.get(&key).copied().unwrap_or_default()
        });
        let of_host = Disturbance::of_host(comparison, arm, baseline, &protocol.warnings);
        let disturbance = of_host.with_control(comparison, failed_controls);
        comparison.disturb(disturbance, &protocol.statistics);
    }
}
