//! What a report says, a file per part.

mod cluster;
mod comparisons;
mod compat;
mod decision;
mod density;
mod differing_steps;
mod explain;
mod findings;
mod first_command;
mod fleet;
mod hypotheses;
mod looks;
mod losses;
mod memory;
mod method;
mod networks;
pub(crate) mod plots;
mod replay;
mod setting;
mod standing;
mod summary;
mod tuning;
mod workloads;

pub use comparisons::{Notes, comparison_blocks};
pub use tuning::{headline as tuning_headline, summary as tuning_summary};

use super::{Block, Document, Section};
use crate::analysis::{Analysis, WarningKind};
use crate::store::Run;

/// The whole study.
pub fn document(run: &Run, analysis: &Analysis) -> Document {
    let mut sections = first_sections(run, analysis, tuning::sections(run, analysis));
    sections.push(differing_steps::what_breaks(run, analysis));
    let summary = summary::by_runtime(run, analysis).into_iter();
    sections.extend([
        Section::main("Findings", findings::blocks(run, analysis)),
        Section::main("Summary", summary.chain(plots::overview(run, analysis))),
        Section::main("Hypotheses", hypotheses::blocks(analysis)),
        Section::main("Rounds", looks::blocks(run, analysis)),
        Section::main("Warnings", warnings(analysis)),
    ]);
    sections.extend(compat::sections(run, analysis, true));
    sections.push(explain::section(analysis, true));
    sections.extend(first_command::section(run, analysis));
    sections.extend(workloads::sections(run, analysis));
    sections.extend(density::sections(run, analysis));
    sections.extend([
        Section::main("Pod overhead", cluster::overhead(run, analysis)),
        Section::main("Nodes", cluster::nodes(run, analysis)),
        Section::main("Memory by process", memory::blocks(run, analysis)),
        differing_steps::single_signs(run, analysis),
        Section::main("Failures", losses::failures(run, analysis, true)),
        Section::main("Not measured", losses::not_measured(run, analysis)),
        Section::main("Amendments", standing::amendments(run, true)),
        Section::main("Host", setting::blocks(run)),
        Section::main("Method", method::blocks(run)),
    ]);
    Document::new(&run.manifest.protocol.question, sections)
}

/// What a terminal shows: the main figures, and all that puts them in doubt.
pub fn brief(run: &Run, analysis: &Analysis) -> Document {
    let mut sections = first_sections(run, analysis, []);
    sections.push(differing_steps::what_breaks(run, analysis));
    sections.push(Section::main("Results", summary::by_workload(run, analysis)));
    sections.extend(first_command::section(run, analysis));
    sections.push(Section::main("Pod overhead", cluster::overhead(run, analysis)));
    sections.extend(compat::sections(run, analysis, false));
    sections.push(explain::section(analysis, false));
    sections.extend(density::sections(run, analysis));
    sections.extend([
        Section::main("Hypotheses", hypotheses::blocks(analysis)),
        Section::main("Rounds", looks::blocks(run, analysis)),
        differing_steps::single_signs(run, analysis),
        Section::main("Failures", losses::failures(run, analysis, false)),
        Section::main("Not measured", losses::not_measured(run, analysis)),
        Section::main("Amendments", standing::amendments(run, false)),
        Section::main("Warnings", warnings(analysis)),
    ]);
    // Last, where it stays on the screen.
    sections.extend(tuning::sections(run, analysis));
    Document::new(&run.manifest.protocol.question, sections)
}

/// What a report opens with: how far the run can be trusted, and the answer for the user's sessions.
fn first_sections(
    run: &Run,
    analysis: &Analysis,
    tuning: impl IntoIterator<Item = Section>,
) -> Vec<Section> {
    let opening = standing::opening(run, analysis);
    let Some(answer) = &analysis.fleet else {
        let mut sections = vec![Section::main("", opening)];
        sections.extend(tuning);
        sections.push(decision::section(run, analysis));
        sections.extend(replay::sections(run, analysis));
        return sections;
    };
    let (warnings, provenance): (Vec<_>, Vec<_>) =
        opening.into_iter().partition(|block| matches!(block, Block::Warning(_)));
    let mut sections = vec![Section::main("", warnings)];
    sections.extend(tuning);
    sections.extend(fleet::sections(run, answer));
    sections.push(Section::main("This run", provenance));
    sections
}

fn warnings(analysis: &Analysis) -> Option<Block> {
    // The report opens with that one.
    let rest = analysis.warnings.iter().filter(|warning| warning.kind != WarningKind::Emulated);
    Block::list(rest.map(|warning| warning.message.clone()))
}
