//! Which steps exit alike in every arm and round. Only those did the same work.

use itertools::Itertools;
use serde::Serialize;

use super::rounds::{Rounds, last_output, usual};
use super::{DifferentOutput, ShownStep};
use crate::base::order::median;
use crate::model::{Ending, FailedPart, Metric, Reading, Sample, StepResult};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Agreement {
    pub incompatible: Vec<Incompatible>,
    pub flaky: Vec<Flaky>,
    /// Steps that are compared, although they fail and say something else than under the baseline.
    pub different_output: Vec<DifferentOutput>,
    /// Steps, from 1, in which a failure inside a pipeline may have gone unseen.
    pub pipelines_unknown: Vec<usize>,
    /// Steps, from 1: the incompatible, the flaky, and those that the baseline never finished.
    pub left_out: Vec<usize>,
    /// Their share of the baseline's host time.
    pub left_out_share: Option<f64>,
    /// Whether their CPU time is known, so that the other steps' can be given.
    #[serde(skip)]
    pub cpu_by_step: bool,
    /// The indices of the steps that agree.
    #[serde(skip)]
    pub(super) kept: Vec<usize>,
    /// The longest that any arm took over the steps which are left out because of the baseline.
    #[serde(skip)]
    pub(super) baseline_lost: Option<f64>,
}

/// A step that exits in one way under the baseline, and at times in another under a sandbox.
#[derive(Clone, Debug, Serialize)]
pub struct Incompatible {
    #[serde(flatten)]
    pub step: ShownStep,
    pub runtime: String,
    /// Null if it was killed at the limit.
    pub exit_code: Option<i32>,
    pub baseline_exit_code: Option<i32>,
    pub failed_parts: Vec<FailedPart>,
    pub baseline_failed_parts: Vec<FailedPart>,
    /// It was killed at the limit in some round.
    pub timed_out: bool,
    pub differing_rounds: usize,
    pub rounds: usize,
    pub output: String,
    /// Empty unless it failed there too.
    pub baseline_output: String,
}

/// A step that varies between the baseline's own rounds.
#[derive(Clone, Debug, Serialize)]
pub struct Flaky {
    #[serde(flatten)]
    pub step: ShownStep,
    pub exit_codes: Vec<Option<i32>>,
    #[serde(skip)]
    pub endings: Vec<Ending>,
}

impl Agreement {
    pub(super) fn of(rounds: &Rounds, arms: &[&str]) -> Self {
        let mut agreement = Self::default();
        for index in 0..rounds.trace.steps.len() {
            let endings = rounds.baseline_results(index).into_iter().map(StepResult::ending);
            let endings: Vec<_> = endings.sorted().dedup().collect();
            let agrees = if let [ending] = &endings[..] {
                let before = agreement.incompatible.len();
                let found = arms.iter().filter_map(|arm| incompatible(rounds, arm, index, ending));
                agreement.incompatible.extend(found);
                ending.exit_code.is_some() && agreement.incompatible.len() == before
            } else {
                let exit_codes = endings.iter().map(|ending| ending.exit_code).dedup().collect();
                agreement.flaky.push(Flaky { step: rounds.step(index), exit_codes, endings });
                false
            };
            if !agrees && baseline_failed_alone(rounds, arms, index) {
                let results = arms.iter().flat_map(|arm| rounds.results(arm, index));
                let seconds = results.flat_map(|it| {
                    [it.host_seconds, it.guest_seconds, it.cpu_seconds.unwrap_or_default()]
                });
                *agreement.baseline_lost.get_or_insert_default() += seconds.fold(0.0, f64::max);
            }
            if agrees {
                let found = arms.iter().filter_map(|arm| DifferentOutput::of(rounds, arm, index));
                agreement.different_output.extend(found);
                agreement.kept.push(index);
            } else {
                agreement.left_out.push(index + 1);
            }
            if arms.iter().flat_map(|arm| rounds.results(arm, index)).any(|it| it.pipelines_unknown)
            {
                agreement.pipelines_unknown.push(index + 1);
            }
        }
        let share = |sample: &Sample| {
            let all = sample.reading.value(Metric::HostTime).filter(|seconds| *seconds > 0.0)?;
            Some(agreement.seconds_left_out(&sample.reading, |step| step.host_seconds) / all)
        };
        agreement.left_out_share = median(rounds.of(rounds.baseline()).filter_map(share));
        agreement.cpu_by_step =
            rounds.of(rounds.baseline()).all(|it| agreement.cpu_left_out(&it.reading).is_some());
        agreement
    }

    /// Takes the time of the steps that are left out from a sample's metrics.
    pub(super) fn leave_out(&self, reading: &mut Reading) {
        if self.left_out.is_empty() {
            return;
        }
        let host = self.seconds_left_out(reading, |step| step.host_seconds);
        let guest = self.seconds_left_out(reading, |step| step.guest_seconds);
        let cpu = self.cpu_left_out(reading);
        for (metric, seconds) in [
            (Metric::HostTime, Some(host)),
            (Metric::GuestTime, Some(guest)),
            (Metric::CpuTime, cpu),
        ] {
            let Some(seconds) = seconds else {
                withdraw(reading, metric, "it is not known by step, and some steps are left out");
                continue;
            };
            if self.kept.is_empty() {
                withdraw(reading, metric, "no step has the same exit code in every arm");
            } else if let Some(quantity) = reading.metrics.get_mut(metric.name()) {
                quantity.value -= seconds;
            }
        }
    }

    fn cpu_left_out(&self, reading: &Reading) -> Option<f64> {
        self.left_out.iter().map(|number| reading.steps.get(number - 1)?.cpu_seconds).sum()
    }

    fn seconds_left_out(&self, reading: &Reading, seconds: fn(&StepResult) -> f64) -> f64 {
        let steps = self.left_out.iter().filter_map(|number| reading.steps.get(number - 1));
        steps.map(seconds).fold(0.0, |sum, seconds| sum + seconds)
    }
}

/// Whether the step failed under the baseline, unless it fails in the same way everywhere.
fn baseline_failed_alone(rounds: &Rounds, arms: &[&str], index: usize) -> bool {
    let all = arms.iter().flat_map(|arm| rounds.results(arm, index));
    rounds.baseline_results(index).iter().any(|result| result.ending().failed())
        && !all.map(StepResult::ending).all_equal()
}

fn withdraw(reading: &mut Reading, metric: Metric, reason: &str) {
    if reading.metrics.remove(metric.name()).is_some() {
        reading.unmeasured.insert(metric.name().to_owned(), reason.to_owned());
    }
}

fn incompatible(
    rounds: &Rounds,
    arm: &str,
    index: usize,
    baseline: &Ending,
) -> Option<Incompatible> {
    let differs = |result: &&StepResult| result.ending() != *baseline;
    let differing: Vec<_> = rounds.results(arm, index).filter(differs).collect();
    let result = usual(&differing)?;
    Some(Incompatible {
        step: rounds.step_in_full(index),
        runtime: arm.to_owned(),
        exit_code: result.exit_code,
        baseline_exit_code: baseline.exit_code,
        failed_parts: result.ending().failed_parts,
        baseline_failed_parts: baseline.failed_parts.clone(),
        timed_out: differing.iter().any(|result| result.exit_code.is_none()),
        differing_rounds: differing.len(),
        rounds: rounds.of(arm).count(),
        output: last_output(result),
        baseline_output: (rounds.baseline_results(index).pop())
            .filter(|_| baseline.failed())
            .map(last_output)
            .unwrap_or_default(),
    })
}
