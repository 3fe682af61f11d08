//! Why an arm is slower: its added time, split by cause.

mod missing;
mod prices;
mod split;
#[cfg(test)]
mod tests;
mod throttling;

use itertools::Itertools;
use serde::Serialize;

pub use missing::MissingCall;
pub use split::Part;
pub use throttling::ThrottledTime;

use self::prices::Prices;
use self::throttling::Throttling;
use super::disturbance::HostLoad;
use super::{Comparison, Standing, counts};
use crate::base::order::median;
use crate::model::{Cause, Labels, Metric, Sample, Study, TracedPass, TracedStep};
use crate::store::Manifest;

/// An entry of `explanations` in JSON: one arm in one variant of a workload. Times are seconds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Explanation {
    pub workload: String,
    pub labels: Labels,
    pub runtime: String,
    /// The valid ones of the arm or of the baseline, whichever has fewer.
    pub samples: usize,
    /// The median time inside the steps, less the baseline's.
    pub added: Option<f64>,
    /// The same for the rest of the host's time: starting, entering and removing containers.
    pub added_outside_steps: Option<f64>,
    /// Negative where the causes add up to more than was added.
    pub unexplained: Option<f64>,
    /// The least and the most that the causes add up to, at the prices of a single round of probes.
    pub explained_range: Option<[f64; 2]>,
    /// Largest first. Empty if there is no split, and `problems` then says why.
    pub causes: Vec<Part>,
    /// Null where the CPU limit cannot be reached, or its counters were not read.
    pub throttled: Option<ThrottledTime>,
    pub steps: Vec<Step>,
    /// Null unless both passes reached their end.
    pub missing_calls: Option<Vec<String>>,
    pub missing_call_details: Vec<MissingCall>,
    /// Steps that are in none of these times, since they did not exit alike in every sample and pass.
    pub left_out: Vec<String>,
    /// Operations that could not be counted or priced, whose time is therefore unexplained.
    pub unmeasured: Vec<String>,
    pub problems: Vec<String>,
    /// That of the time which is split, and any doubt about the host during the probes.
    pub standing: Standing,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub step: String,
    pub added: f64,
    pub explained: f64,
    pub main_cause: Cause,
}

/// One for each arm of the study but the baseline. `samples` are as they were judged.
pub(super) fn explain(study: &Study, baseline: &str, samples: &[Sample]) -> Vec<Explanation> {
    let arms = study.arms.iter().filter(|arm| *arm != baseline);
    arms.map(|arm| Explanation::of(study, arm, baseline, samples)).collect()
}

impl Explanation {
    /// `comparisons` have their own standing by now.
    pub(super) fn weigh(&mut self, study: &Study, comparisons: &[Comparison], manifest: &Manifest) {
        let of_the_time = comparisons.iter().filter(|it| {
            (&it.workload, &it.labels, &it.runtime) == (&self.workload, &self.labels, &self.runtime)
                && it.metric == Metric::GuestTime
        });
        let mut doubts = of_the_time.flat_map(|it| it.standing.doubts()).cloned().collect_vec();
        let load = HostLoad::under(&study.probes.host.iter().collect_vec(), manifest);
        doubts.extend(load.doubts("While the causes were priced", &manifest.protocol.warnings));
        doubts.into_iter().for_each(|doubt| self.standing.add(doubt));
    }

    fn of(study: &Study, arm: &str, baseline: &str, samples: &[Sample]) -> Self {
        let mut explanation = Self {
            workload: study.workload.clone(),
            labels: study.labels.clone(),
            runtime: arm.to_owned(),
            problems: failures(study, arm, baseline),
            ..Self::default()
        };
        if let (Some(ours), Some(theirs)) = (whole_pass(study, arm), whole_pass(study, baseline)) {
            explanation.missing_call_details = missing::between(ours, theirs);
            let calls = explanation.missing_call_details.iter().map(|missing| missing.call.clone());
            explanation.missing_calls = Some(calls.dedup().collect());
        }
        let timed =
            Timed { ours: valid(study, arm, samples), theirs: valid(study, baseline, samples) };
        explanation.samples = timed.ours.len().min(timed.theirs.len());
        explanation.added = timed.added(|sample| sample.reading.value(Metric::GuestTime));
        explanation.added_outside_steps = timed.added(outside_steps);
        if explanation.added.is_none() {
            explanation.problems.push(format!(
                "There is no time to explain without a valid sample in both {arm} and {baseline}"
            ));
        } else if let Some(pass) = whole_pass(study, &study.counted_in) {
            let throttling = Throttling::of(study, arm, baseline);
            match Prices::of(&study.probes, arm, baseline) {
                Some(prices) => explanation.split(pass, &prices, throttling.as_ref(), &timed),
                None => explanation.problems.push("No operation has a price".to_owned()),
            }
            explanation.unmeasured.extend(prices::uncounted(&study.probes));
        }
        explanation
    }

    fn split(
        &mut self,
        pass: &TracedPass,
        prices: &Prices,
        throttling: Option<&Throttling>,
        timed: &Timed,
    ) {
        let (kept, left_out): (Vec<_>, Vec<_>) =
            (0..pass.steps.len()).partition(|&index| timed.agrees(index, &pass.steps[index]));
        self.left_out = left_out.iter().map(|&index| pass.steps[index].name.clone()).collect();
        if kept.is_empty() {
            self.problems.push(
                "No step has the same exit code when it is timed and when it is traced".into(),
            );
            return;
        }
        let causes = |indices: &[usize], prices| {
            let steps = indices.iter().map(|&index| &pass.steps[index]).collect_vec();
            split::by_cause(&steps, prices, throttling.map(|throttling| throttling.part(indices)))
        };
        self.added = timed.added_in(&kept);
        self.causes = causes(&kept, &prices.typical);
        self.unexplained = self.added.map(|added| added - split::total(&self.causes));
        let totals = prices.by_round.iter().map(|round| split::total(&causes(&kept, round)));
        self.explained_range = totals.minmax().into_option().map(<[f64; 2]>::from);

        let steps = kept.iter().map(|&index| &pass.steps[index]).collect_vec();
        self.unmeasured = split::unpriced(&steps, &prices.typical);
        self.throttled = throttling.and_then(|throttling| throttling.time(&kept));
        if throttling.is_some() && self.throttled.is_none() {
            self.unmeasured.push(Cause::Throttling.name().to_owned());
        }

        for (&index, step) in kept.iter().zip(steps) {
            let parts = causes(&[index], &prices.typical);
            self.steps.extend(timed.added_in(&[index]).map(|added| Step {
                step: step.name.clone(),
                added,
                explained: split::total(&parts),
                main_cause: parts[0].cause,
            }));
        }
    }
}

fn whole_pass<'a>(study: &'a Study, arm: &str) -> Option<&'a TracedPass> {
    study.passes.get(arm).filter(|pass| pass.failure.is_none())
}

fn failures(study: &Study, arm: &str, baseline: &str) -> Vec<String> {
    if study.is_pending() {
        return vec!["It has not been traced yet; `bench run --resume` does that".to_owned()];
    }
    let mut problems = Vec::new();
    for name in [study.counted_in.as_str(), baseline, arm].into_iter().unique() {
        let Some(pass) = study.passes.get(name) else {
            problems.push(format!("There is no traced pass under {name}"));
            continue;
        };
        if let Some(failure) = &pass.failure {
            problems.push(format!("Tracing failed under {name}: {failure}"));
        }
        let killed = pass.steps.iter().filter(|step| step.exit_code.is_none());
        let killed = killed.map(|step| &step.name).join(", ");
        if !killed.is_empty() {
            problems.push(format!(
                "Some calls were not seen under {name}, where these traced steps reached the time limit: {killed}"
            ));
        }
        if let Some(failure) = study.probes.failures.get(name) {
            problems.push(format!("The probes failed under {name}: {failure}"));
        }
    }
    problems
}

fn valid<'a>(study: &Study, arm: &str, samples: &'a [Sample]) -> Vec<&'a Sample> {
    let of_arm = samples.iter().filter(|sample| sample.arm == arm && counts(sample));
    of_arm.filter(|sample| study.covers(sample)).collect()
}

fn outside_steps(sample: &Sample) -> Option<f64> {
    Some(sample.reading.value(Metric::HostTime)? - sample.reading.value(Metric::GuestTime)?)
}

/// The valid samples of an arm and of the baseline.
struct Timed<'a> {
    ours: Vec<&'a Sample>,
    theirs: Vec<&'a Sample>,
}

impl Timed<'_> {
    /// Whether the traced step did the same work as every timed one, as far as exit codes tell.
    fn agrees(&self, index: usize, traced: &TracedStep) -> bool {
        let mut timed = self.ours.iter().chain(&self.theirs).map(|s| s.reading.steps.get(index));
        traced.exit_code.is_some()
            && timed.all(|step| step.is_some_and(|step| step.exit_code == traced.exit_code))
    }

    fn added_in(&self, indices: &[usize]) -> Option<f64> {
        self.added(|sample| {
            indices.iter().map(|&index| Some(sample.reading.steps.get(index)?.guest_seconds)).sum()
        })
    }

    fn added(&self, seconds: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        let [ours, theirs] = [&self.ours, &self.theirs]
            .map(|samples| median(samples.iter().filter_map(|sample| seconds(sample))));
        Some(ours? - theirs?)
    }
}
