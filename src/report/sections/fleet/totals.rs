//! Each arm's totals over the folder's sessions, with the control's and with every doubt.

use crate::analysis::Verdict;
use crate::analysis::fleet::FleetAnswer;
use crate::report::sections::Notes;
use crate::report::{Block, Table, words};
use crate::store::Run;

/// In the order of `fleet::METRICS`.
const FIGURES: [&str; 3] = ["time", "CPU", "peak memory"];

pub(super) fn blocks(run: &Run, fleet: &FleetAnswer) -> Vec<Block> {
    if fleet.replayed == 0 {
        return Vec::new();
    }
    let interval = format!(">{} interval", words::confidence(&run.manifest.protocol.statistics));
    let mut table = Table::new(&["Runtime", "Total", ">Sessions", ">Ratio", &interval, "Verdict"]);
    let mut notes = Notes::default();
    for arm in &fleet.arms {
        let mut rows = Vec::new();
        for (title, comparison) in FIGURES.into_iter().zip(&arm.comparisons) {
            let verdict = match (comparison.n, comparison.verdict) {
                (0, _) => "not known".to_owned(),
                (_, Verdict::TooFewSamples) => "too few sessions".to_owned(),
                _ if arm.control => format!("noise: {}", words::verdict(comparison)),
                _ => words::verdict(comparison).to_owned(),
            };
            rows.push(vec![
                title.to_owned(),
                comparison.n.to_string(),
                words::effect(comparison),
                words::interval(comparison),
                verdict + &notes.marks(&comparison.warnings),
            ]);
        }
        table.add_group(&[&arm.runtime], rows);
    }
    table.drop_empty_columns();
    notes.under(table)
}
