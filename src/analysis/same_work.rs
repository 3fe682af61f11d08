//! Whether an arm did the same work as the baseline, in steps that end with the same code.
//!
//! A test that skips itself still exits with 0. It shows in two signs: another result, and much less
//! effort. Each alone is common and harmless, so only both together count as other work.

use itertools::Itertools;
use serde::Serialize;

use super::output::{self, evidence, prints_otherwise};
use super::replay::{ShownStep, logged_step};
use super::{Comparison, DoubtKind, counts};
use crate::base::order::median;
use crate::base::units::Unit;
use crate::model::{Evidence, Labels, Likeness, Metric, Sample, StepResult, TraceStep};
use crate::protocol::Workload;
use crate::store::Run;

/// A step is costly from this many seconds, or from this share of all steps' time.
const COSTLY_SECONDS: f64 = 1.0;
const COSTLY_SHARE: f64 = 0.05;
/// Shorter times are mostly the start of a process.
const LEAST_SECONDS: f64 = 0.05;
const MUCH_LESS: f64 = 0.5;
/// A sandbox may take several times the baseline's time for the same work, but seldom this many.
const BEYOND_ISOLATION: f64 = 10.0;
const COMMAND_WIDTH: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sign {
    /// The arm had another result with much less effort.
    OtherWork,
    /// The baseline had.
    OtherWorkInBaseline,
    OtherOutput,
    LessEffort,
}

/// One step in one arm, beside the baseline. Times are medians.
#[derive(Clone, Debug, Serialize)]
pub struct StepDifference {
    #[serde(flatten)]
    pub step: ShownStep,
    pub runtime: String,
    pub sign: Sign,
    pub seconds: f64,
    pub baseline_seconds: f64,
    pub output: String,
    pub baseline_output: String,
}

/// An entry of `differing_steps` in JSON: a step of a workload whose steps are compared together.
#[derive(Clone, Debug, Serialize)]
pub struct WorkloadDifference {
    pub workload: String,
    pub labels: Labels,
    /// The protocol's name for the step, or `TRACE#N`.
    pub name: String,
    #[serde(flatten)]
    pub difference: StepDifference,
}

/// One step's results in the valid rounds of an arm and of the baseline.
pub(super) struct StepRounds<'a> {
    /// What the agent's log says of it, if it is of a trace.
    pub logged: Option<&'a TraceStep>,
    pub own: Vec<&'a StepResult>,
    pub baseline: Vec<&'a StepResult>,
    /// Of all steps under the baseline.
    pub total_seconds: f64,
}

pub(super) fn is_costly(seconds: f64, total_seconds: f64) -> bool {
    seconds >= COSTLY_SECONDS || seconds >= LEAST_SECONDS.max(COSTLY_SHARE * total_seconds)
}

/// The median time of a sample's steps together.
pub(super) fn total_seconds<'a>(samples: impl Iterator<Item = &'a Sample>) -> f64 {
    let total = |sample: &Sample| sample.reading.steps.iter().map(|it| it.guest_seconds).sum();
    median(samples.map(total)).unwrap_or_default()
}

impl StepRounds<'_> {
    pub fn difference(
        &self,
        runtime: &str,
        step: impl FnOnce() -> ShownStep,
    ) -> Option<StepDifference> {
        let own = self.own.last()?;
        let baseline = self.baseline.last()?;
        let seconds = median(self.own.iter().map(|it| it.guest_seconds))?;
        let baseline_seconds = median(self.baseline.iter().map(|it| it.guest_seconds))?;
        let matters = is_costly(baseline_seconds, self.total_seconds)
            || seconds >= COSTLY_SECONDS
            || baseline.ending().failed();
        if !matters {
            return None;
        }
        let sign = if prints_otherwise(&self.own, &self.baseline) {
            let [own, baseline] = [own, baseline].map(|result| evidence(self.logged, result));
            let ran_fewer = seconds < baseline_seconds && ran_far_fewer_tests(&own, &baseline);
            if self.took_much_less()
                || (ran_fewer && is_costly(baseline_seconds, self.total_seconds))
            {
                Sign::OtherWork
            } else if baseline_did_less(&own, &baseline, seconds, baseline_seconds) {
                Sign::OtherWorkInBaseline
            } else if own.does_work || self.baseline.iter().any(|it| it.ending().failed()) {
                Sign::OtherOutput
            } else {
                // A listing shows each sandbox's own sizes and dates.
                return None;
            }
        } else if self.took_much_less() {
            Sign::LessEffort
        } else {
            return None;
        };
        Some(StepDifference {
            step: step(),
            runtime: runtime.to_owned(),
            sign,
            seconds,
            baseline_seconds,
            output: output::shown(own),
            baseline_output: output::shown(baseline),
        })
    }

    /// On the clock or in CPU. The baseline's least counts, since a busy host only adds to a time.
    fn took_much_less(&self) -> bool {
        let clocks: [fn(&StepResult) -> Option<f64>; 2] =
            [|result| Some(result.guest_seconds), |result| result.cpu_seconds];
        clocks.into_iter().any(|clock| {
            let own = median(self.own.iter().filter_map(|result| clock(result)));
            let baseline = self.baseline.iter().filter_map(|result| clock(result)).reduce(f64::min);
            own.zip(baseline).is_some_and(|(own, baseline)| {
                is_costly(baseline, self.total_seconds) && own < MUCH_LESS * baseline
            })
        })
    }
}

fn ran_far_fewer_tests(one: &Evidence, other: &Evidence) -> bool {
    let tests = one.tests.zip(other.tests);
    tests.is_some_and(|(one, other)| f64::from(one) < MUCH_LESS * f64::from(other))
}

/// The baseline is most often the quicker one, so its time alone must be far beyond the usual.
fn baseline_did_less(own: &Evidence, baseline: &Evidence, seconds: f64, its_seconds: f64) -> bool {
    let is_as_logged =
        |it: &Evidence| matches!(it.against_log, Likeness::Alike | Likeness::SameTests);
    if is_as_logged(baseline) || !own.does_work || its_seconds >= MUCH_LESS * seconds {
        return false;
    }
    (is_as_logged(own) && baseline.against_log == Likeness::Other)
        || ran_far_fewer_tests(baseline, own)
        || (seconds >= COSTLY_SECONDS && seconds >= BEYOND_ISOLATION * its_seconds)
}

impl StepDifference {
    /// The arm that left work undone, if one did.
    pub fn shirker<'a>(&'a self, baseline: &'a str) -> Option<&'a str> {
        match self.sign {
            Sign::OtherWork => Some(&self.runtime),
            Sign::OtherWorkInBaseline => Some(baseline),
            Sign::OtherOutput | Sign::LessEffort => None,
        }
    }

    /// What was seen, as the rest of a sentence whose subject is the step.
    pub fn in_words(&self, baseline: &str) -> String {
        let runtime = &self.runtime;
        let times = format!(
            "{} under {runtime} against {} under {baseline}",
            Unit::Seconds.of(self.seconds),
            Unit::Seconds.of(self.baseline_seconds)
        );
        match (self.shirker(baseline), self.sign) {
            (Some(arm), _) => {
                format!("did other work under {arm}: it gave another result, and took {times}")
            }
            (None, Sign::LessEffort) if self.seconds >= MUCH_LESS * self.baseline_seconds => {
                format!(
                    "used under half of the CPU, with no sign of another result, and took {times}"
                )
            }
            (None, Sign::LessEffort) => {
                format!("took much less effort, with no sign of another result: {times}")
            }
            (None, _) => format!("gave other output under {runtime} than under {baseline}"),
        }
    }
}

/// The valid samples of an arm. The baseline's include the control's.
pub(super) fn samples_of<'a>(run: &Run, samples: &[&'a Sample], arm: &str) -> Vec<&'a Sample> {
    let protocol = &run.manifest.protocol;
    let is_own = |sample: &Sample| {
        sample.arm == arm || (arm == protocol.baseline && protocol.is_control(&sample.arm))
    };
    samples.iter().copied().filter(|sample| counts(sample) && is_own(sample)).collect()
}

pub(super) fn results_at<'a>(samples: &[&'a Sample], index: usize) -> Vec<&'a StepResult> {
    samples.iter().filter_map(|sample| sample.reading.steps.get(index)).collect()
}

/// For one variant of a workload whose steps are compared together.
pub(super) fn differences(
    run: &Run,
    workload: &Workload,
    labels: &Labels,
    samples: &[&Sample],
) -> Vec<WorkloadDifference> {
    let protocol = &run.manifest.protocol;
    let baseline = samples_of(run, samples, &protocol.baseline);
    let Some(first) = baseline.first() else { return Vec::new() };
    let total_seconds = total_seconds(baseline.iter().copied());
    let arms = samples.iter().map(|sample| sample.arm.as_str()).unique().sorted();
    let mut found = Vec::new();
    for arm in arms.filter(|arm| *arm != protocol.baseline && !protocol.is_control(arm)) {
        let own = samples_of(run, samples, arm);
        for (index, result) in first.reading.steps.iter().enumerate() {
            let logged = logged_step(run, &result.name);
            let rounds = StepRounds {
                logged,
                own: results_at(&own, index),
                baseline: results_at(&baseline, index),
                total_seconds,
            };
            let shown = || ShownStep {
                step: index + 1,
                command: logged.map_or(result.name.clone(), |it| {
                    crate::transcript::shown_step(&it.action, COMMAND_WIDTH)
                }),
            };
            found.extend(rounds.difference(arm, shown).map(|difference| WorkloadDifference {
                workload: workload.name.clone(),
                labels: labels.clone(),
                name: result.name.clone(),
                difference,
            }));
        }
    }
    found
}

impl WorkloadDifference {
    /// The whole sentence.
    pub fn in_words(&self, baseline: &str) -> String {
        format!("Step {} {}.", self.name, self.difference.in_words(baseline))
    }

    /// Withholds each verdict that has this step's work in it.
    pub(super) fn qualify(&self, comparison: &mut Comparison) {
        let own_step = comparison.metric.strip_prefix(Metric::STEP_PREFIX);
        let holds_it = match own_step {
            Some(name) => name == self.name,
            None => comparison.metric != Metric::FixedTime,
        };
        let shirked = self.difference.shirker(&comparison.baseline).is_some();
        if shirked && holds_it && comparison.runtime == self.difference.runtime {
            comparison.doubt(DoubtKind::OtherWork.withholds(self.in_words(&comparison.baseline)));
        }
    }
}
