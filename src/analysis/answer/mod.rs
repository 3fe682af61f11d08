//! The answer that opens a report, decided once and as data.
//!
//! It picks from an [`Analysis`] what a decision needs. `report json` has it under `answer`, and the
//! other formats only put it into words, so they cannot show a figure that is not here. A figure
//! whose standing withholds its verdict is not here: see [`Contrast`].

mod cause;
mod checks;
mod contrast;
mod next_step;
mod node;
mod sessions;
mod study;
#[cfg(test)]
pub(crate) mod tests;
mod unfinished;

use itertools::Itertools;
use serde::Serialize;

pub use cause::{MainCause, Origin};
pub use checks::CheckTally;
pub use contrast::Contrast;
pub use next_step::NextStep;
pub use node::{ArmCount, NodeAnswer};
pub use sessions::{ArmSessions, LimitToRaise, SessionsAnswer};
pub use study::{StudyResult, uses_much_more_cpu};
pub use unfinished::{Unfinished, not_reached};

use super::capacity::NodeSize;
use super::{Analysis, Comparison, DoubtKind, WarningKind};
use crate::store::Run;

/// The key `answer` in JSON. What is not known is null.
#[derive(Serialize)]
pub struct Answer {
    pub baseline: String,
    /// Set if the run replayed the user's own sessions.
    pub sessions: Option<SessionsAnswer>,
    /// The main results of any other run. That of `bench tune` has its own, under `tuning`.
    pub results: Vec<StudyResult>,
    /// The general checks, for each arm that had its turn at them.
    pub checks: Vec<CheckTally>,
    /// Set if a node's size was given.
    pub node: Option<NodeAnswer>,
    /// The arms that were asked for and could not run.
    pub not_measured: Vec<String>,
    pub unfinished: Option<Unfinished>,
    /// What disturbed the host, each as a clause.
    pub disturbances: Vec<String>,
    /// The lowest and the highest bound of the control's ratios, for the same figures.
    pub noise: Option<(f64, f64)>,
    /// Null if the run compares no figure.
    pub certainty: Option<Certainty>,
    /// The one thing that would most improve the answer.
    pub next_step: Option<NextStep>,
}

/// How many of the answer's figures have a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Certainty {
    Decided,
    PartlyDecided,
    Undecided,
}

impl Answer {
    /// With a `node`, it also says how many sessions fit on one, as `bench capacity` would.
    pub fn of(run: &Run, analysis: &Analysis, node: Option<NodeSize>) -> Self {
        let is_tuning = analysis.tuning.is_some();
        let sessions = if is_tuning { None } else { SessionsAnswer::of(run, analysis) };
        let is_study = !is_tuning && sessions.is_none();
        let missing = run.manifest.not_measured.iter().filter(|entry| entry.workload.is_none());
        let missing = missing.filter_map(|entry| entry.runtime.clone());
        let mut answer = Self {
            baseline: run.manifest.protocol.baseline.clone(),
            sessions,
            results: if is_study { study::results(run, analysis) } else { Vec::new() },
            checks: checks::tallies(run, analysis),
            node: node.map(|size| NodeAnswer::of(run, analysis, size)),
            not_measured: missing.filter(|arm| !is_a_yardstick(run, arm)).unique().collect(),
            unfinished: Unfinished::of(run),
            disturbances: Vec::new(),
            noise: None,
            certainty: None,
            next_step: None,
        };
        answer.disturbances = answer.find_disturbances(analysis);
        answer.noise = answer.find_noise(analysis);
        answer.certainty = answer.find_certainty();
        if !is_tuning {
            answer.next_step = NextStep::of(run, analysis, &answer);
        }
        answer
    }

    /// Every figure that sets an arm against the baseline.
    pub fn contrasts(&self) -> impl Iterator<Item = &Contrast> {
        let of_sessions = self.sessions.iter().flat_map(|sessions| &sessions.arms);
        let of_study = self.results.iter().flat_map(|result| &result.arms);
        of_sessions.flat_map(ArmSessions::contrasts).chain(of_study)
    }

    fn find_disturbances(&self, analysis: &Analysis) -> Vec<String> {
        let tuned = analysis.tuning.iter().flat_map(|tuning| &tuning.variants);
        let of_tuning = tuned.flat_map(|variant| &variant.disturbance.causes);
        let causes = self.contrasts().flat_map(|contrast| &contrast.causes).chain(of_tuning);
        let mut found = causes.map(|cause| (cause.kind, cause.fact.as_str())).collect_vec();
        // The run's warnings also cover what has no comparison, such as a density ramp.
        for warning in &analysis.warnings {
            match warning.kind {
                WarningKind::Busy => found.push((DoubtKind::BusyHost, "other work used its CPU")),
                WarningKind::Steal => found.push((DoubtKind::Steal, "it lost CPU to steal time")),
                _ => {}
            }
        }
        let first_of_each = found.into_iter().unique_by(|(kind, _)| *kind);
        first_of_each.map(|(_, fact)| fact.to_owned()).collect()
    }

    fn find_noise(&self, analysis: &Analysis) -> Option<(f64, f64)> {
        let subjects = self.contrasts().flat_map(|contrast| &contrast.subjects).collect_vec();
        let of_folder = analysis.fleet.iter().flat_map(|fleet| &fleet.arms);
        let all = analysis.comparisons.iter().chain(of_folder.flat_map(|arm| &arm.comparisons));
        let is_wanted = |it: &&Comparison| {
            it.control
                && it.ratio.is_some()
                && it.standing.withheld_by().is_none()
                && subjects.iter().any(|subject| it.is_about(subject))
        };
        let intervals = all.filter(is_wanted).filter_map(Comparison::interval);
        intervals.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    fn find_certainty(&self) -> Option<Certainty> {
        let judged = self.contrasts().filter(|it| it.was_attempted() && !it.lacks_baseline());
        let (open, decided): (Vec<_>, Vec<_>) = judged.partition(|it| it.verdict.is_open());
        match (decided.len(), open.len()) {
            (0, 0) if self.sessions.is_none() => None,
            (0, _) => Some(Certainty::Undecided),
            (_, 0) => Some(Certainty::Decided),
            _ => Some(Certainty::PartlyDecided),
        }
    }
}

/// The arms that ran, and that somebody might choose in place of the baseline.
fn sandboxes(run: &Run) -> impl Iterator<Item = &str> {
    let names = run.manifest.arms.iter().map(|arm| arm.name.as_str());
    names.filter(|arm| *arm != run.manifest.protocol.baseline && !is_a_yardstick(run, arm))
}

/// Whether the arm is there only to measure others by: the control, or a floor added for a wrap.
fn is_a_yardstick(run: &Run, arm: &str) -> bool {
    let protocol = &run.manifest.protocol;
    let is_wrap = protocol.arm(arm).is_some_and(|arm| arm.wrap().is_some());
    protocol.is_control(arm) || (protocol.is_for_wraps(arm) && !is_wrap)
}
