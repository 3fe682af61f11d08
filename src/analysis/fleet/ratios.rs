//! Each arm's totals against the baseline's, as comparisons with their standing.

use itertools::Itertools;

use super::tally::{Tally, compared_arms};
use super::{METRICS, SessionOutcome, Totals};
use crate::analysis::{Comparison, DoubtKind, Estimate, Series, Subject, disturbance};
use crate::base::text::count;
use crate::model::Labels;
use crate::protocol::Statistics;
use crate::store::{Fleet, Run};

/// With a larger share of the tried sessions missing from a ratio, it is not the folder's.
pub const MOST_MISSING: f64 = 0.1;

/// For each arm but the baseline, one for each of `METRICS`.
pub(super) fn comparisons(run: &Run, fleet: &Fleet, tally: &Tally) -> Vec<Comparison> {
    let manifest = &run.manifest;
    let protocol = &manifest.protocol;
    let mut comparisons = Vec::new();
    for arm in compared_arms(run) {
        for index in 0..METRICS.len() {
            comparisons.push(compare(run, fleet, tally, arm, index));
        }
    }
    if let Some(control) = &protocol.control {
        disturbance::name_control(&mut comparisons, control);
    }
    let failed_controls = disturbance::failed_controls(&comparisons);
    // A total is of all sessions, so their samples count as one variant's.
    let mut samples = tally.samples.clone();
    for sample in &mut samples {
        sample.reading.labels.clear();
    }
    disturbance::mark(&mut comparisons, &samples, &failed_controls, manifest);
    comparisons
}

/// `index` is the metric's in `METRICS`.
fn compare(run: &Run, fleet: &Fleet, tally: &Tally, arm: &str, index: usize) -> Comparison {
    let protocol = &run.manifest.protocol;
    let rules = &protocol.statistics;
    let outcomes = tally.outcomes_of(arm);
    let figures = outcomes.iter().filter_map(|outcome| outcome.figures()[index]).collect_vec();
    let totals = Totals::of(&figures);
    let estimate = totals.estimate(tally.share_tried(), rules);

    let metric = METRICS[index];
    let subject = Subject::new(&fleet.workload, metric, Labels::new(), metric.unit());
    let own = Series::new(arm, figures.iter().map(|figure| figure.value));
    let baseline = Series::new(&protocol.baseline, figures.iter().map(|it| it.baseline_value));
    let mut comparison = Comparison::of_totals(&subject, &own, &baseline, estimate, rules);

    doubt_losses(&mut comparison, outcomes);
    if figures.is_empty() {
        return comparison;
    }
    doubt_missing(&mut comparison, tally.places.len());
    let lost = outcomes.iter().filter_map(|outcome| outcome.baseline_lost[index]).collect_vec();
    doubt_baseline(&mut comparison, &lost, totals.baseline, rules);
    let partial = outcomes.iter().filter(|it| it.is_partial && it.figures()[index].is_some());
    doubt_partial(&mut comparison, partial.count());
    for warning in outcomes.iter().flat_map(|outcome| &outcome.warnings) {
        comparison.warn_once(warning);
    }
    comparison
}

fn doubt_losses(comparison: &mut Comparison, outcomes: &[SessionOutcome]) {
    let lost = outcomes.iter().filter(|outcome| outcome.loss.is_some()).count();
    if lost > 0 {
        let why = format!(
            "This leaves out {} that {} lost, and so may understate its cost.",
            count(lost, "session"),
            comparison.runtime
        );
        comparison.doubt(DoubtKind::LostWork.flatters_arm(why));
    }
}

fn doubt_missing(comparison: &mut Comparison, tried: usize) {
    let compared = comparison.n;
    if (tried - compared) as f64 > MOST_MISSING * tried as f64 {
        comparison.doubt(DoubtKind::PartOfFolder.shown(format!(
            "This is not for the whole folder: it has only {compared} of the {tried} sessions that \
             were tried, and the others may differ."
        )));
    }
}

/// Among many sessions, some have a flaky step. That takes nothing from a verdict which would hold
/// even had the baseline spent the most on that work, and the arm nothing.
fn doubt_baseline(comparison: &mut Comparison, lost: &[f64], total: f64, rules: &Statistics) {
    if lost.is_empty() {
        return;
    }
    let fact = format!(
        "Work that failed or varied under {} is left out, in {}",
        comparison.baseline,
        count(lost.len(), "session")
    );
    let rule = comparison.rule(rules);
    let judged = |share: f64| {
        let (low, high) = comparison.interval()?;
        let value = comparison.ratio? * share;
        Some(rule.judge(Estimate { value, low: low * share, high: high * share }))
    };
    let holds = judged(1.0) == judged(total / (total + lost.iter().sum::<f64>()));
    comparison.doubt(match holds {
        true => DoubtKind::LostWork.shown(format!("{fact}.")),
        false => DoubtKind::LostWork.flatters_baseline(format!("{fact}, and could change this.")),
    });
}

fn doubt_partial(comparison: &mut Comparison, sessions: usize) {
    if sessions > 0 {
        comparison.doubt(DoubtKind::LostWork.shown(format!(
            "In {}, a costly step did not run to its end in any arm, so its work is missing.",
            count(sessions, "session")
        )));
    }
}
