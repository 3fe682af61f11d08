//! What a report says, a file per part.

mod answer;
mod cluster;
mod comparisons;
mod compat;
mod density;
mod differing_steps;
mod explain;
mod first_command;
mod fleet;
mod growth;
mod hypotheses;
mod looks;
mod losses;
mod memory;
mod method;
mod networks;
pub(crate) mod plots;
mod replay;
mod sandboxes;
mod setting;
mod standing;
mod steps;
mod summary;
mod tuning;
mod workloads;

pub use comparisons::{Notes, comparison_blocks};
pub use sandboxes::proof_sections;
pub use tuning::{headline as tuning_headline, summary as tuning_summary};

use super::{Block, Rank, Section};
use crate::analysis::answer::Answer;
use crate::analysis::{Analysis, WarningKind};
use crate::store::Run;

/// What opens every report, and is all that `--brief` shows.
pub fn answer(run: &Run, analysis: &Analysis, answer: &Answer) -> Vec<Section> {
    let mut sections = vec![answer::opening(run, analysis, answer)];
    match tuning::sections(run, analysis).into_iter().find(|it| it.rank == Rank::Answer) {
        Some(tuned) => sections.push(tuned),
        None => sections.push(answer::section(run, analysis, answer)),
    }
    sections
}

/// All that follows the answer in Markdown.
pub fn whole(run: &Run, analysis: &Analysis) -> Vec<Section> {
    with_steps(run, analysis, None)
}

/// The same for HTML, which can fold every session's steps away.
pub fn for_page(run: &Run, analysis: &Analysis) -> Vec<Section> {
    with_steps(run, analysis, Some(steps::section(run, analysis)))
}

fn with_steps(run: &Run, analysis: &Analysis, steps: Option<Section>) -> Vec<Section> {
    let mut sections = own_work(run, analysis, Rank::Detail);
    sections.extend([
        differing_steps::what_breaks(run, analysis),
        Section::main("Hypotheses", hypotheses::blocks(analysis)),
        Section::main("Warnings", warnings(analysis)),
        Section::main("Failures", losses::failures(run, analysis, true)),
        Section::main("Not measured", losses::not_measured(run, analysis)),
    ]);
    sections.extend(growth::sections(run, analysis));
    sections.extend(sandboxes::sections(run, analysis));
    let summary = summary::by_runtime(run, analysis).into_iter();
    let summary = Section::main("Summary", summary.chain(plots::overview(run, analysis)));
    // Beside the user's own sessions, the general workloads are detail.
    let is_study = analysis.fleet.is_none() && analysis.replay.is_empty();
    sections.push(if is_study { summary } else { summary.into_detail() });
    sections.extend(first_command::section(run, analysis));
    sections.extend(density::sections(run, analysis));
    sections.push(Section::main("Pod overhead", cluster::overhead(run, analysis)));
    sections.extend(steps);
    sections.push(explain::section(analysis, true).into_detail());
    sections.extend(compat::sections(run, analysis, true).into_iter().map(Section::into_detail));
    sections.extend(workloads::sections(run, analysis));
    sections.extend([
        Section::detail("Rounds", looks::blocks(run, analysis)),
        Section::detail("Nodes", cluster::nodes(run, analysis)),
        Section::detail("Memory by process", memory::blocks(run, analysis)),
        differing_steps::single_signs(run, analysis).into_detail(),
        Section::detail("Host", setting::blocks(run)),
        Section::detail("Method", method::blocks(run)),
        Section::detail("Amendments", standing::amendments(run, true)),
        Section::main("This run", standing::provenance(run)),
    ]);
    sections
}

/// What follows the answer in a terminal: the main figures, and all that puts them in doubt.
pub fn for_terminal(run: &Run, analysis: &Analysis) -> Vec<Section> {
    let mut sections = own_work(run, analysis, Rank::Main);
    sections.push(differing_steps::what_breaks(run, analysis));
    sections.push(Section::main("Results", summary::by_workload(run, analysis)));
    sections.extend(growth::sections(run, analysis));
    sections.extend(sandboxes::sections(run, analysis));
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
        Section::main("Warnings", warnings(analysis)),
        Section::main("Amendments", standing::amendments(run, false)),
        Section::main("This run", standing::provenance(run)),
    ]);
    sections
}

/// The rest of what tuning found, and the sections on the user's own sessions. Where several
/// traces have a section each, those get the rank `of_several`.
fn own_work(run: &Run, analysis: &Analysis, of_several: Rank) -> Vec<Section> {
    let mut sections = tuning::sections(run, analysis);
    sections.retain(|section| section.rank != Rank::Answer);
    match &analysis.fleet {
        Some(fleet) => sections.extend(fleet::sections(run, fleet)),
        None => {
            let traces = replay::sections(run, analysis);
            let rank = if traces.len() > 1 { of_several } else { Rank::Main };
            sections.extend(traces.into_iter().map(|section| Section { rank, ..section }));
        }
    }
    sections
}

fn warnings(analysis: &Analysis) -> Option<Block> {
    // The report opens with that one.
    let rest = analysis.warnings.iter().filter(|warning| warning.kind != WarningKind::Emulated);
    Block::list(rest.map(|warning| warning.message.clone()))
}
