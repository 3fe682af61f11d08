//! The sections on a folder of sessions. However many sessions there are, only a few are named: the
//! JSON report has them all.

mod losses;
mod missing;
mod spread;
#[cfg(test)]
mod tests;
mod totals;

use crate::analysis::fleet::{FEWEST_TO_STOP, FleetAnswer, PRECISION};
use crate::base::text::count;
use crate::protocol::Workload;
use crate::report::{Section, words};
use crate::store::Run;

pub(super) fn sections(run: &Run, fleet: &FleetAnswer) -> Vec<Section> {
    vec![
        Section::main("Sessions that break or time out", losses::sessions(fleet)),
        Section::main("Limits", losses::limits(run, fleet)),
        Section::main("Totals", totals::blocks(run, fleet)),
        Section::main("How the sessions differ", spread::blocks(run, fleet)),
        Section::main("Sessions that were not replayed", missing::blocks(fleet)),
    ]
}

/// Whether this is the workload that only lends its settings to a folder's sessions.
pub(super) fn is_replay_of(run: &Run, workload: &Workload) -> bool {
    run.manifest.fleet.as_ref().is_some_and(|fleet| fleet.workload == workload.name)
}

/// The paragraph for the section "Method".
pub(super) fn method(run: &Run) -> Option<String> {
    let fleet = run.manifest.fleet.as_ref()?;
    let end = match fleet.sample {
        Some(sample) => format!("for a sample of {}", count(sample, "session")),
        None => format!(
            "until the ratio of time was known to within {}%, from at least {FEWEST_TO_STOP} \
             sessions, or none was left",
            PRECISION * 100.0
        ),
    };
    Some(format!(
        "Sessions. They were drawn at random (seed {}), {end}. Their ratios are of totals over the \
         sessions, so a long session weighs more than a short one. The {} interval is for the whole \
         folder. It covers the spread between sessions, the noise between rounds, and a long \
         session that the draw missed. A single session has too few rounds for a verdict.",
        fleet.seed,
        words::confidence(&run.manifest.protocol.statistics)
    ))
}
