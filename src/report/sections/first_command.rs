//! The percentiles of the time to first command.

use crate::analysis::{Analysis, FirstCommands};
use crate::base::units::Unit;
use crate::report::{Block, Section, Table, words};
use crate::store::Run;

pub(super) fn section(run: &Run, analysis: &Analysis) -> Option<Section> {
    let mut table = Table::new(&[
        "Workload", "Runtime", ">At once", ">Starts", ">Failed", ">p50", ">p95", ">p99",
    ]);
    for row in &analysis.first_commands {
        let failed = match row.failed {
            0 => "0".to_owned(),
            failed => format!("{failed} ({})", Unit::Fraction.of(row.failed_share)),
        };
        let mut cells = vec![row.workload.clone(), row.runtime.clone()];
        cells.extend([row.at_once.to_string(), row.starts.to_string(), failed]);
        cells.extend([row.p50, row.p95, row.p99].map(|time| words::value(time, Unit::Seconds)));
        table.rows.push(cells);
    }
    let [p95, p99] = FirstCommands::least_starts(&run.manifest.protocol.statistics);
    let note = format!(
        "The percentiles are of all starts that succeeded, so they look too good where some \
         failed. A p95 needs {p95} such starts, and a p99 needs {p99}."
    );
    Some(Section::main("Time to first command", [table.block()?, Block::Paragraph(note)]))
}
