//! A section for each of a user's own traces: its cost in each way of running, and its fidelity.

mod costs;
mod trust;

use itertools::Itertools;

use crate::analysis::Analysis;
use crate::analysis::replay::Findings;
use crate::model::Label;
use crate::report::{Block, Section, words};
use crate::store::Run;

pub(super) fn sections(run: &Run, analysis: &Analysis) -> Vec<Section> {
    let traces =
        analysis.replay.chunk_by(|a, b| (&a.workload, &a.trace) == (&b.workload, &b.trace));
    let section = |ways: &[Findings]| {
        let mut blocks = by_way(ways, warnings).map(Block::Warning).collect_vec();
        blocks.extend(costs::blocks(run, analysis, ways));
        blocks.extend(trust::blocks(run, ways));
        Section::main(format!("What isolation costs {}", ways[0].trace), blocks)
    };
    traces.map(section).collect()
}

/// Those on the replay as a whole. A comparison's own stand beside its verdict.
fn warnings(way: &Findings) -> Vec<String> {
    way.warnings.iter().map(|warning| warning.message.clone()).collect()
}

/// The way of running, with whatever else tells it from the others.
fn way_name(way: &Findings, ways: &[Findings]) -> String {
    let mut labels = way.labels.clone();
    labels.retain(|key, value| {
        *key == Label::Way || ways.iter().any(|w| w.labels.get(key) != Some(value))
    });
    words::labels(&labels)
}

/// Each distinct sentence once, with another that names its ways unless it holds for them all.
fn by_way(
    ways: &[Findings],
    of: impl Fn(&Findings) -> Vec<String>,
) -> impl Iterator<Item = String> {
    let mut found: Vec<(String, Vec<String>)> = Vec::new();
    for way in ways {
        for sentence in of(way) {
            match found.iter_mut().find(|(known, _)| *known == sentence) {
                Some((_, names)) => names.push(way_name(way, ways)),
                None => found.push((sentence, vec![way_name(way, ways)])),
            }
        }
    }
    found.into_iter().map(|(sentence, names)| match names.len() == ways.len() {
        true => sentence,
        false => format!("{sentence} (With {}.)", words::list(names.iter().unique())),
    })
}

#[cfg(test)]
mod tests {
    use crate::analysis::analyse;
    use crate::analysis::replay::tests::{fail, piped, run};
    use crate::model::{Failure, FailureKind, Outcome};
    use crate::report::{Document, markdown};
    use crate::store::Run;

    fn report(run: &Run) -> String {
        let sections = super::sections(run, &analyse(run));
        markdown::render(&Document { title: "Made up".into(), sections }, None)
    }

    #[test]
    fn the_answer_names_what_differs_and_what_is_left_out() {
        let run = run(|arm, round, step, result| match (arm, round, step) {
            ("runsc", _, 2) => fail(result, 1, "TOKEN=abcd1234\nOperation not supported\n"),
            ("runc", 2, 1) => fail(result, 128, ""),
            _ => {}
        });
        insta::assert_snapshot!("answer", report(&run));
    }

    #[test]
    fn an_unfaithful_replay_opens_with_a_warning_and_gives_no_ratio() {
        let run = run(|_, _, step, result| {
            if step <= 3 {
                fail(result, 127, "bash: line 1: git: command not found\n");
            }
        });
        insta::assert_snapshot!("unfaithful", report(&run));
    }

    #[test]
    fn a_step_that_fails_in_both_arms_shows_both_outputs() {
        for status in [1, 2] {
            let run = piped(|arm, _| if arm == "runsc" { (status, "one") } else { (1, "two") });
            let both = "Under runsc:\n\n```text\none\n```\n\nUnder runc:\n\n```text\ntwo\n```";
            assert!(report(&run).contains(both), "{}", report(&run));
        }
    }

    #[test]
    fn pipelines_that_were_not_watched_are_said_to_be_unknown() {
        let report = report(&run(|_, _, step, result| result.pipelines_unknown = step > 3));
        assert!(report.contains("In 2 steps, from step 4 on, it is not known"), "{report}");
    }

    #[test]
    fn an_arm_whose_samples_all_failed_is_not_called_compatible() {
        let mut run = run(|_, _, _, _| {});
        for sample in run.samples.iter_mut().filter(|sample| sample.arm == "runsc") {
            sample.reading.outcome = Outcome::Failed(Failure::new(FailureKind::OutOfMemory, ""));
        }
        let report = report(&run);
        assert!(report.contains("runsc has no valid sample"), "{report}");
        assert!(report.contains("no samples are left"), "{report}");
    }
}
