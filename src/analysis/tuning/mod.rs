//! What tuning gained. Only the run's own samples count: they were taken after the winner was chosen.

mod round;
#[cfg(test)]
pub(crate) mod tests;

use itertools::Itertools;
use serde::Serialize;

pub use round::{KnownEndings, cost, tuned_metric};

use super::disturbance::{self, Disturbance};
use super::{Analysis, Comparison, Point, Series, Subject, Verdict, Warning, WarningKind};
use crate::base::units::{Measure, Unit};
use crate::model::{Labels, Sample, Tuning};
use crate::protocol::Statistics;
use crate::store::Run;

/// The kinds of warning on a variant that put the gain in doubt too.
const WARNINGS: [WarningKind; 2] = [WarningKind::PartialReplay, WarningKind::LeftOut];

/// The winner against the starting arm.
#[derive(Clone, Debug)]
pub struct Confirmation {
    pub outcome: Outcome,
    /// Whether the rounds so far settle the outcome, so that a look may end the run.
    pub is_decided: bool,
    /// Why there is no ratio.
    pub reason: Option<String>,
    /// Of each round's `cost`. Only where the samples can bear a ratio.
    pub overall: Option<Comparison>,
    /// The same for each variant by itself.
    pub variants: Vec<Comparison>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Gain,
    /// The interval leaves no room for a gain, or the screening left no candidate.
    NoGain,
    /// The samples neither show a gain nor rule one out.
    Inconclusive,
    /// In the confirmation, the winner failed or changed a step's result.
    Rejected,
    Unfinished,
}

/// With fewer, a bootstrap's interval is too narrow, whatever the protocol allows.
pub fn least_rounds(rules: &Statistics) -> usize {
    rules.min_samples.max(5)
}

/// `analysis` has judged the samples, and has compared each arm with the baseline.
pub fn confirm(run: &Run, tuning: &Tuning, analysis: &Analysis) -> Confirmation {
    let Some(winner) = tuning.winner().map(|winner| winner.name.as_str()) else {
        return without_ratio(Outcome::NoGain, "no candidate came through the screening");
    };
    let found = judge(run, tuning, winner, analysis);
    let is_decided = found.outcome != Outcome::Inconclusive;
    // Whoever stops a run when it looks good has chosen its samples.
    let unfinished = || without_ratio(Outcome::Unfinished, "the run is unfinished");
    Confirmation { is_decided, ..if run.is_finished() { found } else { unfinished() } }
}

fn judge(run: &Run, tuning: &Tuning, winner: &str, analysis: &Analysis) -> Confirmation {
    if let Some(difference) = changed_result(run, &tuning.start, winner) {
        return without_ratio(Outcome::Rejected, &difference);
    }
    let (start, start_failure) = costs(run, &analysis.samples, &tuning.start);
    let (arm, failure) = costs(run, &analysis.samples, winner);
    let rules = &run.manifest.protocol.statistics;
    if start.points.len() < least_rounds(rules) {
        let why = start_failure.map(|why| format!(": {why}")).unwrap_or_default();
        let reason = format!("{} has too few valid rounds{why}", tuning.start);
        return without_ratio(Outcome::Inconclusive, &reason);
    }
    if let Some(failure) = failure {
        return without_ratio(Outcome::Rejected, &failure);
    }
    let leading = analysis.leading_groups().flat_map(|it| analysis.comparisons_of(&it.subject));
    let pair = [winner, tuning.start.as_str()];
    let own = leading.filter(|comparison| pair.contains(&&*comparison.runtime)).collect_vec();
    if let Some(doubt) = own.iter().find_map(|comparison| comparison.standing.voided_by()) {
        return without_ratio(Outcome::Inconclusive, &doubt.message);
    }

    let variants = by_variant(run, analysis, &tuning.start, winner);
    let subject = Subject::new("", "cost", Labels::new(), Unit::Unknown);
    let mut overall = compare(run, &Subject { measure: Measure::Time, ..subject }, &arm, &start);
    overall.disturb(Disturbance::of_mean(&variants), rules);
    let remarks = own.iter().flat_map(|it| &it.warnings).filter(|it| WARNINGS.contains(&it.kind));
    Confirmation {
        outcome: outcome(&overall, rules),
        is_decided: false,
        reason: None,
        variants,
        warnings: overall.warnings.iter().chain(remarks).unique().cloned().collect(),
        overall: Some(overall),
    }
}

fn without_ratio(outcome: Outcome, reason: &str) -> Confirmation {
    Confirmation {
        outcome,
        is_decided: false,
        reason: Some(reason.to_owned()),
        overall: None,
        variants: Vec::new(),
        warnings: Vec::new(),
    }
}

/// All workloads of a confirmation have the same looks.
fn compare(run: &Run, subject: &Subject, winner: &Series, start: &Series) -> Comparison {
    let protocol = &run.manifest.protocol;
    let looks = protocol.workloads.iter().find_map(|workload| workload.looks_in_all());
    Comparison::with_looks(subject, winner, start, &protocol.statistics, looks)
}

fn outcome(overall: &Comparison, rules: &Statistics) -> Outcome {
    let is_no_gain = |ratio: f64| ratio >= rules.slower_above.recip();
    let no_room = overall.ci_low.is_some_and(is_no_gain)
        && overall.undisturbed_range().is_none_or(|[low, _]| is_no_gain(low));
    match overall.verdict {
        Verdict::Faster => Outcome::Gain,
        _ if overall.standing.lost().any() => Outcome::Inconclusive,
        _ if no_room => Outcome::NoGain,
        _ => Outcome::Inconclusive,
    }
}

/// Warm-up counts too: a step that broke once can break again.
fn changed_result(run: &Run, start: &str, winner: &str) -> Option<String> {
    let mut known = KnownEndings::default();
    run.samples.iter().filter(|sample| sample.arm == start).for_each(|sample| known.learn(sample));
    let mut own = run.samples.iter().filter(|sample| sample.arm == winner);
    own.find_map(|sample| known.difference(sample, start))
}

/// The arm's cost in each round, and why the first round that has none lacks it.
fn costs(run: &Run, samples: &[Sample], arm: &str) -> (Series, Option<String>) {
    let own = samples.iter().filter(|sample| sample.arm == arm && !sample.warmup);
    let rounds = own.into_group_map_by(|sample| sample.round);
    let mut series = Series::new(arm, []);
    let mut first_failure = None;
    for (round, samples) in rounds.into_iter().sorted_by_key(|(round, _)| *round) {
        match cost(&run.manifest, &samples) {
            Ok(value) => series.points.push(Point { round: Some(round), value }),
            Err(why) => {
                series.failed += 1;
                first_failure.get_or_insert(why);
            }
        }
    }
    (series, first_failure)
}

fn by_variant(run: &Run, analysis: &Analysis, start: &str, winner: &str) -> Vec<Comparison> {
    let mut comparisons = Vec::new();
    for group in analysis.leading_groups() {
        let pair = [winner, start].map(|name| group.series.iter().find(|it| it.runtime == name));
        if let [Some(winner), Some(start)] = pair {
            comparisons.push(compare(run, &group.subject, winner, start));
        }
    }
    let failed_controls = disturbance::failed_controls(&analysis.comparisons);
    disturbance::mark(&mut comparisons, &analysis.samples, &failed_controls, &run.manifest);
    comparisons
}
