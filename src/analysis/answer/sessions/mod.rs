//! The answer for the user's own sessions: whether they work in each arm, and what that costs.
//!
//! A folder is drawn from and judged by `fleet`. Sessions that were named one by one have many
//! rounds and comparisons of their own. Both end as the same [`SessionsAnswer`].

mod folder;
mod named;

use itertools::Itertools;
use serde::Serialize;

use super::Contrast;
use super::cause::{MainCause, main_program};
use crate::analysis::fleet::{LossKind, LostSession, METRICS, MissingSession};
use crate::analysis::replay::Findings;
use crate::analysis::session::{Demand, Pauses};
use crate::analysis::{Analysis, Verdict};
use crate::model::Label;
use crate::store::Run;

/// The key `answer.sessions` in JSON.
#[derive(Clone, Debug, Serialize)]
pub struct SessionsAnswer {
    /// They were drawn from a folder, and the intervals are for all that it holds.
    pub is_folder: bool,
    pub found: usize,
    /// Those that have had their turn.
    pub tried: usize,
    /// Those that were replayed faithfully. The arms are judged on these alone.
    pub replayed: usize,
    /// Of all those together.
    pub steps: usize,
    /// The ways of running that the figures are of.
    pub ways: Vec<String>,
    pub not_replayed: Vec<MissingSession>,
    /// Every arm but the baseline and the control. Empty if no session was replayed.
    pub arms: Vec<ArmSessions>,
}

/// What becomes of the sessions in one arm. Its figures are those of the mean session.
#[derive(Clone, Debug, Serialize)]
pub struct ArmSessions {
    pub runtime: String,
    /// The sessions in which no step broke or reached a limit.
    pub working: usize,
    pub broken: Vec<String>,
    pub timed_out: Vec<String>,
    pub out_of_memory: Vec<String>,
    /// Those that were lost in one round only.
    pub unconfirmed: Vec<String>,
    /// The first of the lost sessions, with those that a repeat confirmed before the others.
    pub example: Option<LostSession>,
    /// Steps that end alike and print something else than under the baseline.
    pub steps_with_other_output: usize,
    /// Steps that work here and fail under the baseline.
    pub steps_that_the_baseline_breaks: usize,
    /// Of the commands and their containers, like `cpu`.
    pub time: Contrast,
    pub cpu: Contrast,
    pub peak_memory: Contrast,
    /// The added time, as a share of what the agent really took. Null without time stamps.
    pub added_share: Option<f64>,
    /// Null unless the agent's pauses were left out of the replay, and their CPU can be derived.
    pub cpu_with_pauses: Option<CpuWithPauses>,
    /// Null if no session reached it.
    pub timeout: Option<LimitToRaise>,
    pub memory_limit: Option<LimitToRaise>,
    /// Null unless the arm is slower, like `main_program`.
    pub main_cause: Option<MainCause>,
    pub main_program: Option<String>,
}

/// The seconds of CPU that a whole session takes.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CpuWithPauses {
    pub value: f64,
    pub baseline_value: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct LimitToRaise {
    /// The limit with which every session that had reached it finished. Null if none was found.
    pub enough: Option<f64>,
}

/// What a folder and named sessions each know of one arm.
struct ArmFindings<'a> {
    losses: Vec<LostSession>,
    /// Of time, CPU and peak memory.
    contrasts: [Contrast; 3],
    /// The sessions in the figure of time.
    timed: Vec<&'a Findings>,
    timeout: Option<LimitToRaise>,
    memory_limit: Option<LimitToRaise>,
}

impl ArmFindings<'_> {
    /// For an arm that cannot do the replay.
    fn absent(arm: &str) -> Self {
        Self {
            losses: Vec::new(),
            contrasts: METRICS.map(|metric| Contrast::absent(arm, metric.unit())),
            timed: Vec::new(),
            timeout: None,
            memory_limit: None,
        }
    }
}

impl SessionsAnswer {
    /// `None` unless the run is of the user's own sessions.
    pub(super) fn of(run: &Run, analysis: &Analysis) -> Option<Self> {
        match &analysis.fleet {
            Some(fleet) => Some(folder::answer(run, analysis, fleet)),
            None => named::answer(run, analysis),
        }
    }

    /// One without arms, in which every session that was found has had its turn.
    fn of_replayed(replayed: &[&Findings], not_replayed: Vec<MissingSession>) -> Self {
        let ways = replayed.iter().filter_map(|session| Label::Way.of(&session.labels));
        let tried = replayed.len() + not_replayed.len();
        Self {
            is_folder: false,
            found: tried,
            tried,
            replayed: replayed.len(),
            steps: replayed.iter().map(|session| session.steps).sum(),
            ways: ways.unique().map(str::to_owned).collect(),
            not_replayed,
            arms: Vec::new(),
        }
    }

    /// The arm with the highest ratio of time.
    pub fn costliest(&self) -> Option<&ArmSessions> {
        let ratios = self.arms.iter().filter_map(|arm| Some((arm, arm.time.numbers.ratio?)));
        ratios.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(arm, _)| arm)
    }
}

impl ArmSessions {
    fn of(analysis: &Analysis, replayed: &[&Findings], found: ArmFindings) -> Self {
        let ArmFindings { losses, contrasts, timed, timeout, memory_limit } = found;
        let [time, cpu, peak_memory] = contrasts;
        let arm = time.runtime.clone();
        let confirmed = |kind: LossKind| {
            let alike = losses.iter().filter(|loss| loss.confirmed && loss.kind == kind);
            alike.map(|loss| loss.trace.clone()).collect()
        };
        let works = |session: &&&Findings| {
            session.costs.iter().any(|cost| cost.runtime == arm && cost.n > 0)
                && !losses.iter().any(|loss| loss.trace == session.trace)
        };
        let agreements = || replayed.iter().map(|session| &session.agreement);
        let other_output = agreements().flat_map(|it| &it.different_output);
        let baseline_breaks = agreements().flat_map(|it| &it.baseline_breaks);
        let unconfirmed = losses.iter().filter(|loss| !loss.confirmed);
        let slowed = if time.verdict == Verdict::Slower { &timed[..] } else { &[] };
        Self {
            working: replayed.iter().filter(works).count(),
            broken: confirmed(LossKind::Broken),
            timed_out: confirmed(LossKind::TimedOut),
            out_of_memory: confirmed(LossKind::OutOfMemory),
            unconfirmed: unconfirmed.map(|loss| loss.trace.clone()).collect(),
            example: losses.iter().min_by_key(|loss| !loss.confirmed).cloned(),
            steps_with_other_output: other_output.filter(|it| it.runtime == arm).count(),
            steps_that_the_baseline_breaks: baseline_breaks.filter(|it| it.runtime == arm).count(),
            added_share: added_share(&time, &timed),
            cpu_with_pauses: cpu
                .numbers
                .value
                .and_then(|_| cpu_with_pauses(analysis, &arm, &timed)),
            timeout,
            memory_limit,
            main_cause: MainCause::of(analysis, &arm, slowed),
            main_program: main_program(&arm, slowed),
            runtime: arm,
            time,
            cpu,
            peak_memory,
        }
    }

    pub fn contrasts(&self) -> [&Contrast; 3] {
        [&self.time, &self.cpu, &self.peak_memory]
    }
}

fn added_share(time: &Contrast, timed: &[&Findings]) -> Option<f64> {
    let durations = timed.iter().map(|session| session.duration.filter(|seconds| *seconds > 0.0));
    let total: f64 = durations.sum::<Option<f64>>().filter(|seconds| *seconds > 0.0)?;
    Some(time.numbers.difference? * timed.len() as f64 / total)
}

fn cpu_with_pauses(analysis: &Analysis, arm: &str, timed: &[&Findings]) -> Option<CpuWithPauses> {
    let baseline = &timed.first()?.costs.first()?.runtime;
    let mean = |arm: &str| {
        let mut total = 0.0;
        for session in timed {
            let demand = demand_of(analysis, session, arm)?;
            total += demand.cpu_seconds.filter(|_| demand.pauses == Pauses::Derived)?;
        }
        Some(total / timed.len() as f64)
    };
    Some(CpuWithPauses { value: mean(arm)?, baseline_value: mean(baseline)? })
}

fn demand_of<'a>(analysis: &'a Analysis, session: &Findings, arm: &str) -> Option<&'a Demand> {
    let mut own = analysis.sessions.iter().filter(|demand| demand.runtime == arm);
    own.find(|demand| demand.workload == session.workload && demand.labels == session.labels)
}
