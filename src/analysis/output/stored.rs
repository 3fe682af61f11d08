//! Writes down what the outputs of a run show, before a redacted copy drops them.

use std::collections::HashMap;

use itertools::Itertools;

use super::{evidence, prints_otherwise};
use crate::analysis::replay::logged_step;
use crate::analysis::same_work::{results_at, samples_of};
use crate::model::{Evidence, Labels, Sample};
use crate::store::Run;

/// Gives every step of every sample its `evidence`.
pub fn store_evidence(run: &mut Run) {
    let unlike = unlike_baseline(run);
    let mut found = Vec::new();
    for sample in &run.samples {
        found.push(of_sample(run, sample, &unlike[&series_of(sample)]));
    }
    for (sample, evidence) in run.samples.iter_mut().zip(found) {
        for (step, evidence) in sample.reading.steps.iter_mut().zip(evidence) {
            step.evidence = Some(evidence);
        }
    }
}

/// A workload, a variant and an arm.
type SeriesKey<'a> = (&'a str, &'a Labels, &'a str);

fn series_of(sample: &Sample) -> SeriesKey<'_> {
    (&sample.workload, &sample.reading.labels, &sample.arm)
}

/// For each series, whether each step prints otherwise than under the baseline. That is judged on
/// all of its rounds, and so only once.
fn unlike_baseline(run: &Run) -> HashMap<SeriesKey<'_>, Vec<bool>> {
    let baseline_arm = &run.manifest.protocol.baseline;
    let variants = run.samples.iter().into_group_map_by(|it| (&it.workload, &it.reading.labels));
    let mut unlike = HashMap::new();
    for variant in variants.values() {
        let baseline = samples_of(run, variant, baseline_arm);
        let steps = variant.iter().map(|sample| sample.reading.steps.len()).max().unwrap_or(0);
        for first in variant.iter().copied().unique_by(|sample| &sample.arm) {
            let own = samples_of(run, variant, &first.arm);
            let differs = |index| {
                first.arm != *baseline_arm
                    && prints_otherwise(&results_at(&own, index), &results_at(&baseline, index))
            };
            unlike.insert(series_of(first), (0..steps).map(differs).collect());
        }
    }
    unlike
}

fn of_sample(run: &Run, sample: &Sample, unlike_baseline: &[bool]) -> Vec<Evidence> {
    let mut found = Vec::new();
    for (result, &unlike_baseline) in sample.reading.steps.iter().zip(unlike_baseline) {
        found
            .push(Evidence { unlike_baseline, ..evidence(logged_step(run, &result.name), result) });
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::replay;

    /// With a judgement for each sample, these rounds would take minutes.
    #[test]
    fn in_thousands_of_rounds_each_sample_gets_the_judgement_of_its_series() {
        let mut run = replay::tests::run(|_, _, _, _| {});
        run.samples.retain(|sample| !sample.reading.steps.is_empty());
        let arms = run.samples.iter().unique_by(|sample| &sample.arm).cloned().collect_vec();
        run.samples.clear();
        for (round, sample) in (1..=1500).cartesian_product(&arms) {
            let mut sample = Sample { round, warmup: false, ..sample.clone() };
            sample.reading.steps.truncate(2);
            sample.reading.steps[0].output = format!("the same in round {round}");
            sample.reading.steps[1].output = format!("{} in round {round}", sample.arm == "runsc");
            run.samples.push(sample);
        }
        store_evidence(&mut run);
        for sample in &run.samples {
            let steps = sample.reading.steps.iter();
            let unlike = steps.map(|step| step.evidence.as_ref().unwrap().unlike_baseline);
            assert_eq!(unlike.collect_vec(), [false, sample.arm == "runsc"]);
        }
    }
}
