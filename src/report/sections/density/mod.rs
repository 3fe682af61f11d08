//! The sections on a density workload: each arm's ramp, and then the cost of collecting statistics.
//!
//! `analysis::density` has worked out the figures, and these files only word them.

mod collection;
mod ramp;

use itertools::Itertools;

use crate::analysis::Analysis;
use crate::analysis::density::{Bounded, Findings};
use crate::base::units::Unit;
use crate::protocol::Kind;
use crate::report::{Block, Section};
use crate::store::Run;

pub(super) fn sections(run: &Run, analysis: &Analysis) -> Vec<Section> {
    let protocol = &run.manifest.protocol;
    let mut sections = Vec::new();
    for findings in analysis.density.iter().filter(|findings| !findings.ramps.is_empty()) {
        let name = &findings.workload;
        let Some(Kind::Density(settings)) = protocol.workload(name).map(|workload| &workload.kind)
        else {
            continue;
        };
        let rules = &protocol.statistics;
        let summary = ramp::summary(findings, rules);
        sections.push(Section::main(format!("{name}: idle sandboxes"), summary));
        sections.push(Section::detail(format!("{name}: step by step"), ramp::steps(findings)));
        if let Some(settings) = &settings.collection {
            let blocks = collection::blocks(findings, settings, rules);
            sections.push(Section::main(format!("{name}: collecting statistics"), blocks));
        }
    }
    sections
}

/// For the answer: where the host runs out in each arm.
pub(super) fn answer_sentences(analysis: &Analysis) -> Option<String> {
    let findings = first_ramps(analysis)?;
    let each = findings.ramps.iter().map(|it| ramp::sentence(&findings, it)).join(" ");
    Some(format!("This is how many idle sandboxes fit. {each}"))
}

/// For the answer: its table and its picture.
pub(super) fn answer_figures(analysis: &Analysis) -> Vec<Block> {
    let Some(findings) = first_ramps(analysis) else { return Vec::new() };
    let caption = "The memory that the sandboxes take from the host.";
    let plot = ramp::plot(&findings, "answer", caption, Unit::Bytes, |it| Some(it.memory_fall));
    vec![Block::Table(ramp::table(&findings)), plot]
}

/// Each arm's first, in the first workload that has any.
fn first_ramps(analysis: &Analysis) -> Option<Findings> {
    let findings = analysis.density.iter().find(|findings| !findings.ramps.is_empty())?;
    let ramps = findings.ramps.iter().unique_by(|ramp| &ramp.runtime).cloned().collect();
    Some(Findings { workload: findings.workload.clone(), ramps, collections: Vec::new() })
}

/// A figure and its interval, as in `17.0 MiB [16.8, 17.2]`. A bound in another unit than the
/// figure keeps that unit.
fn bounded(figure: Bounded, unit: Unit) -> String {
    let value = unit.of(figure.value).to_string();
    let Some((low, high)) = figure.ci_low.zip(figure.ci_high) else { return value };
    let suffix = value.find(' ').map_or("", |space| &value[space..]);
    let [low, high] = [low, high].map(|bound| unit.of(bound).to_string());
    format!("{value} [{}, {}]", low.trim_end_matches(suffix), high.trim_end_matches(suffix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{analyse, density};
    use crate::report::{Document, Rank, terminal};

    fn report(run: &Run) -> String {
        let sections = sections(run, &analyse(run));
        let sections = sections.into_iter().map(|section| Section { rank: Rank::Main, ..section });
        terminal::render(&Document { title: "Made up".into(), sections: sections.collect() })
    }

    #[test]
    fn a_density_report_reads_like_this() {
        insta::assert_snapshot!(report(&density::tests::run()));
    }

    #[test]
    fn full_cpus_give_no_marginal_cpu_no_projection_and_no_verdict_on_cpu() {
        let mut run = density::tests::run();
        for sample in &mut run.samples {
            sample.reading.set("node_cpu", Unit::Fraction.of(0.99));
        }
        let text = report(&run);
        for said in
            ["too few usable steps", "CPUs were full in the windows of direct", "(call latency"]
        {
            assert!(text.contains(said), "{text}");
        }
        assert!(!text.contains("(node CPU") && !text.contains("(projected)"), "{text}");
    }

    #[test]
    fn a_disturbed_host_is_said_beside_the_ramps_and_the_windows() {
        let mut run = density::tests::run();
        run.samples.iter_mut().for_each(|sample| sample.host.steal = Some(0.7));
        let text = crate::base::text::shorten(&report(&run), usize::MAX);
        assert!(text.contains("runc: While this was measured, the host lost about 70%"), "{text}");
        assert!(text.contains("too disturbed to judge pacing"), "{text}");
    }

    #[test]
    fn missed_calls_and_long_windows_are_warned_of() {
        let mut run = density::tests::run();
        for sample in &mut run.samples {
            if sample.reading.labels.get("collector").is_some_and(|mode| mode == "subprocess-paced")
            {
                sample.reading.set("missed", Unit::Count.of(2.0));
                sample.reading.set("duration", Unit::Seconds.of(240.0));
            }
        }
        let text = crate::base::text::shorten(&report(&run), usize::MAX);
        assert!(text.contains("subprocess-paced missed 10 calls"), "{text}");
        assert!(text.contains("windows of subprocess-paced ran for 240 s"), "{text}");
    }
}
