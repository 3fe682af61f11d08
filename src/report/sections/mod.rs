//! What a report says, a file per part.

mod comparisons;
mod density;
mod plots;
mod replay;

pub use comparisons::{Notes, comparison_blocks};

use super::{Document, Section};
use crate::analysis::Analysis;
use crate::store::Run;

pub fn document(run: &Run, analysis: &Analysis) -> Document {
    let protocol = &run.manifest.protocol;
    let mut sections = replay::sections(run, analysis);
    sections.push(Section::detail("Summary", plots::overview(run, analysis)));
    for workload in &protocol.workloads {
        let own = analysis.comparisons.iter().filter(|c| c.workload == workload.name);
        let mut blocks = comparison_blocks(&own.collect::<Vec<_>>(), &protocol.statistics);
        blocks.extend(plots::workload(run, analysis, workload));
        sections.push(Section::main(&workload.name, blocks));
    }
    sections.extend(density::sections(run, analysis));
    sections.retain(|section| !section.blocks.is_empty());
    Document { title: protocol.question.clone(), sections }
}
