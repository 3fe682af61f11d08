//! What a run of many sessions asks while it measures: whether to repeat one, and whether to stop.

use itertools::Itertools;

use super::tally::{Tally, compared_arms};
use super::{FEWEST_TO_STOP, Totals};
use crate::analysis::analyse;
use crate::store::Run;

/// Tells when the answer is precise enough. Keep one for the whole run: it judges each session once.
#[derive(Default)]
pub struct StoppingRule(Tally);

impl StoppingRule {
    /// The sessions that the answer will rest on. One that passed its trial can still lose its place
    /// in its rounds. If unfaithful ones are allowed, all that were measured count.
    pub fn replayed(&mut self, run: &Run) -> usize {
        if run.manifest.fleet.as_ref().is_some_and(|fleet| fleet.allow_unfaithful) {
            return run.sessions.iter().filter(|session| session.is_replayed()).count();
        }
        self.0.update(run);
        self.0.replayed
    }

    /// Whether every arm but the control has its ratio of total time within `PRECISION`, or has had
    /// no session to compare in `FEWEST_TO_STOP`.
    pub fn is_met(&mut self, run: &Run) -> bool {
        let tally = &mut self.0;
        tally.update(run);
        let protocol = &run.manifest.protocol;
        let is_settled = |arm: &str| {
            let times = tally.outcomes_of(arm).iter().filter_map(|it| it.time).collect_vec();
            times.is_empty()
                || Totals::of(&times).is_precise(tally.share_tried(), &protocol.statistics)
        };
        let arms = compared_arms(run).into_iter();
        tally.replayed >= FEWEST_TO_STOP
            && arms.filter(|arm| !protocol.is_control(arm)).all(is_settled)
    }
}

/// Whether something went wrong in some arms only, so that another round must tell an accident from
/// a loss. `session` is what `Run::of_session` gives.
pub fn wants_repeat(session: &Run) -> bool {
    let analysis = analyse(session);
    let differs = analysis.replay.iter().any(|findings| {
        let agreement = &findings.agreement;
        !agreement.incompatible.is_empty()
            || !agreement.baseline_breaks.is_empty()
            || !agreement.other_work.is_empty()
    });
    differs || analysis.failures.iter().any(|failures| !failures.warmup)
}
