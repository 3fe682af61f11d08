//! How far single sessions lie from the folder's ratio, and those to which an arm adds the most.

use itertools::Itertools;

use crate::analysis::fleet::{ArmAnswer, FleetAnswer};
use crate::base::order::{median, sorted};
use crate::base::text::count;
use crate::base::units::Unit;
use crate::report::{Block, Figure, Plot, Strip, Table, words};
use crate::store::Run;

pub(super) fn blocks(run: &Run, fleet: &FleetAnswer) -> Vec<Block> {
    let baseline = &run.manifest.protocol.baseline;
    let mut blocks = Vec::new();
    for arm in fleet.sandboxes() {
        blocks.extend(range(arm).map(Block::Paragraph));
        blocks.extend(worst(arm, baseline));
    }
    if !blocks.is_empty() {
        blocks.insert(0, plot(fleet, baseline));
    }
    blocks
}

/// Each session's ratio of time, in rising order.
fn ratios(arm: &ArmAnswer) -> Vec<f64> {
    sorted(arm.by_session.iter().filter_map(|session| Some(session.time?.ratio())))
}

fn range(arm: &ArmAnswer) -> Option<String> {
    let ratios = ratios(arm);
    Some(format!(
        "Under {}, single sessions took from {} to {} the time, with a median of {}. Each has few \
         rounds, so its figures are rough.{}",
        arm.runtime,
        words::ratio(*ratios.first()?),
        words::ratio(*ratios.last()?),
        words::ratio(median(ratios.iter().copied())?),
        if arm.worst.is_empty() { "" } else { " It adds the most time to these:" }
    ))
}

fn worst(arm: &ArmAnswer, baseline: &str) -> Option<Block> {
    let baseline = format!(">{baseline}");
    let runtime = format!(">{}", arm.runtime);
    let mut table = Table::new(&["Session or step", &baseline, &runtime, ">Added"]).linked();
    let row = |name: String, before: f64, after: f64| {
        let [old, new] = [before, after].map(|seconds| Unit::Seconds.of(seconds).to_string());
        vec![name, old, new, words::signed(after - before, Unit::Seconds)]
    };
    for session in &arm.worst {
        let time = session.time;
        table.rows.push(row(session.trace.clone(), time.baseline_value, time.value));
        for step in &session.steps {
            let name = format!("  step {}: {}", step.steps.iter().join(", "), step.name);
            table.rows.push(row(name, step.baseline_median, step.median));
        }
    }
    table.block()
}

fn plot(fleet: &FleetAnswer, baseline: &str) -> Block {
    let mut rows = Vec::new();
    for arm in fleet.arms.iter().filter(|arm| arm.compared > 0) {
        let values = ratios(arm);
        rows.push(Strip {
            arm: arm.runtime.clone(),
            median: median(values.iter().copied()),
            words: format!(
                "{}, in all {}",
                count(values.len(), "session"),
                words::effect(arm.time())
            ),
            values,
        });
    }
    Block::Plot(Plot {
        name: "sessions".to_owned(),
        caption: format!("Each session's time, as a multiple of its time under {baseline}."),
        figure: Figure::Points { unit: Unit::Unknown, rows },
    })
}
