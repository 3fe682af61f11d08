//! Where each workload with looks stopped, and why.

use itertools::Itertools;

use crate::analysis::Analysis;
use crate::base::text::count;
use crate::protocol::Workload;
use crate::report::{Block, words};
use crate::store::Run;

pub(super) fn blocks(run: &Run, analysis: &Analysis) -> Option<Block> {
    let workloads = run.manifest.measurable_workloads().filter(|it| it.looks.is_some());
    Block::list(workloads.filter_map(|workload| ending(run, analysis, workload)))
}

fn ending(run: &Run, analysis: &Analysis, workload: &Workload) -> Option<String> {
    let name = &workload.name;
    let limit = workload.rounds;
    let metric = workload.deciding_metric()?;
    if analysis.tuning.is_some() {
        let rounds = run.stopped_after(name)?;
        return Some(format!(
            "{name} stopped after {rounds} of {limit} rounds, with the gain decided."
        ));
    }
    if let Some(rounds) = run.stopped_after(name) {
        let against =
            analysis.rebased.as_ref().map(|it| format!(" against {}", it.protocol_baseline));
        return Some(format!(
            "{name} stopped after {rounds} of {limit} rounds, when {metric} had a verdict for every \
             runtime{}.",
            against.unwrap_or_default()
        ));
    }
    let taken = run.rounds_taken(name);
    if taken < limit {
        return (taken > 0)
            .then(|| format!("{name} has reached round {taken} of at most {limit}."));
    }
    let open =
        analysis.undecided(workload).into_iter().map(|it| &it.runtime).unique().collect_vec();
    let standing = match analysis.is_decided(workload) {
        true => "has a verdict for every runtime".to_owned(),
        false if open.is_empty() => "has no verdict".to_owned(),
        false => format!("still lacks a verdict for {}", words::list(open)),
    };
    let undecided = analysis.undecided(workload);
    let doubt = undecided.iter().find_map(|comparison| comparison.standing.withheld_by());
    let why = doubt.map(|doubt| format!(" {}", doubt.message)).unwrap_or_default();
    let rounds = count(limit as usize, "round");
    Some(format!("{name} took its limit of {rounds}; {metric} {standing}.{why}"))
}
