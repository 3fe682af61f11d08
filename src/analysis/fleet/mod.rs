//! The answer for a folder of sessions: what each arm costs them in all, and which ones it loses.
//!
//! Each session is judged as a run of its own, and the session is then the unit of every figure.

mod estimate;
mod limits;
mod lost;
mod outcome;
mod ratios;
mod stopping;
mod tally;
#[cfg(test)]
pub(crate) mod tests;

use itertools::Itertools;
use serde::Serialize;

pub use estimate::{FEWEST_FOR_INTERVAL, FEWEST_TO_STOP, PRECISION, SessionFigure, Totals};
pub use limits::LimitNeed;
pub use lost::{LossKind, LostSession};
pub use outcome::SessionOutcome;
pub use ratios::MOST_MISSING;
pub use stopping::{StoppingRule, wants_repeat};
pub use tally::session_runs;

use super::{Analysis, Comparison, DoubtKind, Standing, Verdict, replay};
use crate::model::{Metric, Sample};
use crate::store::{Hindrance, Run};
use limits::Limit;
use tally::Tally;

/// The metrics that are summed over the sessions. The first stands for the others.
pub const METRICS: [Metric; 3] = [Metric::HostTime, Metric::CpuTime, Metric::PeakFootprint];

const WORST_LISTED: usize = 5;

/// All that is known of the folder.
#[derive(Clone, Debug)]
pub struct FleetAnswer {
    pub found: usize,
    /// Those that have had their turn.
    pub tried: usize,
    /// Those that were replayed faithfully.
    pub replayed: usize,
    /// Every arm but the baseline.
    pub arms: Vec<ArmAnswer>,
    /// Those with the same kind of reason, and then the same fix, stand together.
    pub not_replayed: Vec<MissingSession>,
}

/// An entry of `fleet` in JSON. What is not known is null.
#[derive(Clone, Debug, Serialize)]
pub struct ArmAnswer {
    pub runtime: String,
    pub control: bool,
    /// Those that were found.
    pub sessions: usize,
    pub tried: usize,
    pub replayed: usize,
    /// Those in the ratio of time.
    pub compared: usize,
    /// Few enough are missing from that ratio for it to stand for the folder.
    pub whole_folder: bool,
    /// Of total time, like the next four.
    pub ratio: Option<f64>,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
    pub verdict: Verdict,
    pub standing: Standing,
    /// Sessions that broke, or were killed for memory, in a repeat too.
    pub broken: Vec<String>,
    pub timed_out: Vec<String>,
    /// Sessions that were lost only once.
    pub unconfirmed: Vec<String>,
    /// The limit at which every session that had run into it finished. Null if none did run into
    /// it, or if one never finished.
    pub timeout_needed: Option<f64>,
    pub memory_needed: Option<f64>,
    pub timeout_limit: LimitNeed,
    pub memory_limit: LimitNeed,
    pub losses: Vec<LostSession>,
    /// Those to which the arm adds the most time, worst first.
    pub worst: Vec<CostlySession>,
    /// One for each of `METRICS`.
    pub comparisons: Vec<Comparison>,
    /// Each that was replayed, in the order of the draw.
    pub by_session: Vec<SessionOutcome>,
}

/// A session that an arm makes much longer.
#[derive(Clone, Debug, Serialize)]
pub struct CostlySession {
    pub trace: String,
    /// In `Fleet::sessions`.
    #[serde(skip)]
    pub place: usize,
    pub time: SessionFigure,
    pub steps: Vec<replay::Loss>,
}

/// An entry of `not_replayed` in JSON.
#[derive(Clone, Debug, Serialize)]
pub struct MissingSession {
    pub trace: String,
    pub kind: Hindrance,
    pub reason: String,
    pub fix: String,
}

/// Adds the answer, and each session's own findings under its name. Gives the sessions' samples,
/// without their steps.
pub(super) fn add(run: &Run, analysis: &mut Analysis) -> Vec<Sample> {
    let Some(fleet) = &run.manifest.fleet else { return Vec::new() };
    let mut tally = Tally::default();
    tally.update(run);

    let comparisons = ratios::comparisons(run, fleet, &tally);
    let mut arms = Vec::new();
    for arm in tally::compared_arms(run) {
        let own = comparisons.iter().filter(|it| it.runtime == arm).cloned().collect();
        arms.push(ArmAnswer::of(run, &tally, arm, own));
    }
    let mut not_replayed = tally.not_replayed;
    not_replayed.sort_by(|a, b| (a.kind, &a.fix).cmp(&(b.kind, &b.fix)));
    analysis.fleet = Some(FleetAnswer {
        found: tally.found,
        tried: tally.places.len(),
        replayed: tally.replayed,
        arms,
        not_replayed,
    });
    analysis.replay.extend(tally.findings);
    analysis.sessions.extend(tally.demands);
    analysis.explanations.extend(tally.explanations);
    tally.samples
}

impl FleetAnswer {
    /// Every arm but the baseline and its control.
    pub fn sandboxes(&self) -> impl Iterator<Item = &ArmAnswer> {
        self.arms.iter().filter(|arm| !arm.control)
    }
}

impl ArmAnswer {
    fn of(run: &Run, tally: &Tally, arm: &str, comparisons: Vec<Comparison>) -> Self {
        let outcomes = tally.outcomes_of(arm);
        let losses = outcomes.iter().filter_map(|it| it.loss.clone()).collect_vec();
        let names = |is_wanted: fn(&LostSession) -> bool| -> Vec<String> {
            losses.iter().filter(|loss| is_wanted(loss)).map(|loss| loss.trace.clone()).collect()
        };
        let confidence = run.manifest.protocol.statistics.confidence;
        let need = |limit| LimitNeed::of(limit, outcomes, tally.share_tried(), confidence);
        let timeout_limit = need(Limit::Timeout);
        let memory_limit = need(Limit::Memory);
        let time = &comparisons[0];
        Self {
            runtime: arm.to_owned(),
            control: time.control,
            sessions: tally.found,
            tried: tally.places.len(),
            replayed: tally.replayed,
            compared: time.n,
            whole_folder: time.interval().is_some() && !time.standing.has(DoubtKind::PartOfFolder),
            ratio: time.ratio,
            ci_low: time.ci_low,
            ci_high: time.ci_high,
            verdict: time.verdict,
            standing: time.standing.clone(),
            broken: names(|loss| loss.confirmed && loss.kind != LossKind::TimedOut),
            timed_out: names(|loss| loss.confirmed && loss.kind == LossKind::TimedOut),
            unconfirmed: names(|loss| !loss.confirmed),
            timeout_needed: timeout_limit.needed(),
            memory_needed: memory_limit.needed(),
            timeout_limit,
            memory_limit,
            losses,
            worst: worst(outcomes),
            comparisons,
            by_session: outcomes.to_vec(),
        }
    }

    /// The comparison of total time.
    pub fn time(&self) -> &Comparison {
        &self.comparisons[0]
    }
}

fn worst(outcomes: &[SessionOutcome]) -> Vec<CostlySession> {
    let timed = outcomes.iter().filter_map(|outcome| Some((outcome, outcome.time?)));
    let slowed = timed.filter(|(_, time)| time.added() > 0.0);
    let worst_first = slowed.sorted_by(|(_, a), (_, b)| b.added().total_cmp(&a.added()));
    let mut worst = Vec::new();
    for (outcome, time) in worst_first.take(WORST_LISTED) {
        worst.push(CostlySession {
            trace: outcome.trace.clone(),
            place: outcome.place,
            time,
            steps: outcome.costliest_steps.clone(),
        });
    }
    worst
}
