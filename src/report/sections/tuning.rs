//! What `bench tune` tried, what the fresh samples say of its winner, and how to use that.

use itertools::Itertools;

use super::Notes;
use crate::analysis::tuning::{Confirmation, Outcome};
use crate::analysis::{Analysis, Comparison, Method, Verdict, WarningKind};
use crate::base::text::count;
use crate::model::{Candidate, CandidateStatus, Metric, Risk, Tuning};
use crate::protocol::Statistics;
use crate::report::{Block, Document, Section, Table, configuration, words};
use crate::store::Run;

/// The answer, the lines to use and the screening, in this order. Empty unless `tune` made the run.
pub(super) fn sections(run: &Run, analysis: &Analysis) -> Vec<Section> {
    let Some(tuning) = &run.manifest.tuning else { return Vec::new() };
    let answer = analysis.tuning.as_ref().map(|found| answer(run, tuning, found, analysis));
    vec![
        Section::answer("What tuning gained", answer.unwrap_or_default()),
        Section::main("How to use these settings", how_to_use(run, tuning, analysis)),
        Section::main("Settings that were tried", screening(tuning)),
    ]
}

/// What `bench tune` prints when it ends.
pub fn summary(run: &Run, analysis: &Analysis) -> Document {
    // As in every report, nobody gets to a figure of an emulated host without having been told.
    let (first, others): (Vec<_>, Vec<_>) =
        analysis.warnings.iter().partition(|warning| warning.kind == WarningKind::Emulated);
    let first = first.iter().map(|warning| Block::Warning(warning.message.clone()));
    let mut sections = vec![Section::answer("", first.collect_vec())];
    sections.extend(self::sections(run, analysis));
    sections.push(super::explain::section(analysis, false));
    let warnings = others.iter().map(|warning| warning.message.clone());
    sections.push(Section::main("Warnings", Block::list(warnings)));
    Document::new(&run.manifest.protocol.question, sections)
}

/// Which settings to use or why none, what puts that in doubt, and what they give up.
fn answer(run: &Run, tuning: &Tuning, found: &Confirmation, analysis: &Analysis) -> Vec<Block> {
    let mut blocks = Vec::from_iter(headline(run, analysis).map(Block::Paragraph));
    blocks.extend(doubts(tuning, found, analysis).into_iter().map(Block::Warning));
    blocks.extend(by_variant(found, analysis, &run.manifest.protocol.statistics));
    if let Some(winner) = tuning.winner().filter(|_| found.outcome == Outcome::Gain) {
        blocks.extend(price(winner));
    }
    blocks
}

fn screening(tuning: &Tuning) -> Vec<Block> {
    let mut table = Table::new(&["Settings", ">Rounds", ">Rough ratio", "Result"]);
    let mut reasons = Vec::new();
    for candidate in &tuning.candidates {
        let name = named(candidate);
        let result = result(candidate.status);
        if !matches!(candidate.status, CandidateStatus::Unavailable | CandidateStatus::OnRequest) {
            let ratio = candidate.screening_ratio.map(|ratio| format!("{ratio:.1}x"));
            let rounds = candidate.rounds.to_string();
            table.rows.push(vec![name.clone(), rounds, ratio.unwrap_or_default(), result.into()]);
            if candidate.reason.is_none() {
                continue;
            }
        }
        let reason = candidate.reason.as_ref().map(|reason| format!(": {reason}"));
        reasons.push(words::sentence(&format!("{name} {result}{}", reason.unwrap_or_default())));
    }
    table.drop_empty_columns();
    let steps = tuning.excerpt().map(|steps| format!(", on {steps}")).unwrap_or_default();
    let caveat = format!(
        "Each row is {} with those settings{steps}. These few samples only chose which to confirm, so do \
         not quote their ratios. No other figure in this report comes from them.",
        tuning.start
    );
    [Block::Table(table), Block::Paragraph(caveat)]
        .into_iter()
        .chain(Block::list(reasons))
        .collect()
}

/// Each setting of a combination is also listed alone, with what it changes.
fn named(candidate: &Candidate) -> String {
    match &candidate.settings[..] {
        [alone] => format!("{} ({})", alone.name, described(candidate)),
        several => several.iter().map(|setting| &setting.name).join(" + "),
    }
}

fn described(candidate: &Candidate) -> String {
    candidate.changes().join(" ")
}

fn result(status: CandidateStatus) -> &'static str {
    match status {
        CandidateStatus::Chosen => "chosen",
        CandidateStatus::Dropped => "dropped",
        CandidateStatus::Failed => "failed",
        CandidateStatus::ChangesResult => "changes a result",
        CandidateStatus::NotTried => "not tried",
        CandidateStatus::Unavailable | CandidateStatus::OnRequest => "was left out",
    }
}

/// The answer in a few sentences. `None` unless `tune` made the run.
pub fn headline(run: &Run, analysis: &Analysis) -> Option<String> {
    let tuning = run.manifest.tuning.as_ref()?;
    let found = analysis.tuning.as_ref()?;
    if found.outcome != Outcome::Unfinished {
        return Some(finding(tuning, found, &run.manifest.protocol.statistics));
    }
    let rounds = run.manifest.plan.stages.iter().map(|stage| run.rounds_taken(&stage.workload));
    let when = match rounds.max().unwrap_or(0) {
        0 => "before its first sample".into(),
        round => format!("in round {round}"),
    };
    Some(format!(
        "No setting is recommended yet. {} looked best in the screening, but its confirmation \
         stopped {when}. `bench run --resume` finishes it.",
        tuning.winner().map(described).unwrap_or_default()
    ))
}

fn finding(tuning: &Tuning, found: &Confirmation, rules: &Statistics) -> String {
    let start = &tuning.start;
    let change = tuning.winner().map(described).unwrap_or_default();
    let Some(overall) = &found.overall else {
        let reason = words::sentence(found.reason.as_deref().unwrap_or_default());
        return match found.outcome {
            Outcome::Rejected => format!(
                "No gain was confirmed. The best candidate, {change}, is out after all: {reason}"
            ),
            Outcome::NoGain => format!("No setting helped: {reason}"),
            _ => format!("No gain can be stated for the best candidate, {change}: {reason}"),
        };
    };
    let mean =
        if found.variants.len() > 1 { ", as a geometric mean of the rows below" } else { "" };
    let figures = format!(
        "the work took {} its time under {start}{mean}. The {} interval is {}, from {} taken after \
         the choice.",
        words::effect(overall),
        words::confidence(rules),
        words::interval(overall),
        count(overall.n, "round"),
    );
    let threshold = words::ratio(rules.slower_above.recip());
    let rule = match overall.method {
        Method::Paired => format!("A gain needs the whole interval below {threshold}."),
        _ => format!("A gain needs a ratio below {threshold} and an interval below 1."),
    };
    match found.outcome {
        Outcome::Gain => format!("Use {change}. With that, {figures}"),
        Outcome::NoGain => {
            format!("No setting helped. With the best candidate, {change}, {figures} {rule}")
        }
        _ if overall.standing.withheld_by().is_some() => format!(
            "No gain was confirmed. With the best candidate, {change}, {figures} Tune again on a \
             quieter host."
        ),
        _ => format!(
            "No gain was confirmed. With the best candidate, {change}, {figures} {rule} More \
             rounds, from a larger --budget or from --rounds, may show one."
        ),
    }
}

fn doubts(tuning: &Tuning, found: &Confirmation, analysis: &Analysis) -> Vec<String> {
    let mut doubts = found.warnings.iter().map(|warning| warning.message.clone()).collect_vec();
    let untried = tuning.with_status(CandidateStatus::NotTried).count();
    if untried > 0 {
        let untried = count(untried, "candidate");
        doubts.push(format!(
            "The screening had no time for {untried}, so a better one may remain. --thorough tries \
             all that --budget allows."
        ));
    }
    let slower = found.variants.iter().filter(|variant| variant.verdict == Verdict::Slower);
    let slower = words::list(slower.map(|it| analysis.variant(&it.workload, &it.labels)));
    if found.outcome == Outcome::Gain && !slower.is_empty() {
        doubts.push(format!("These settings make {slower} slower."));
    }
    doubts
}

fn by_variant(found: &Confirmation, analysis: &Analysis, rules: &Statistics) -> Vec<Block> {
    let interval = format!(">{} interval", words::confidence(rules));
    let effect = words::effect_title(&found.variants);
    let mut table = Table::new(&["Workload", ">Before", ">After", effect, &interval, "Verdict"]);
    let mut notes = Notes::default();
    for variant in &found.variants {
        let Comparison { workload, labels, metric, unit, warnings, .. } = variant;
        let own = warnings.iter().filter(|warning| !found.warnings.contains(warning));
        table.rows.push(vec![
            format!("{}, {}", analysis.variant(workload, labels), Metric::title(metric)),
            words::value(variant.baseline_median, *unit),
            words::value(variant.median, *unit),
            words::effect(variant),
            words::interval(variant),
            format!("{}{}", words::verdict(variant), notes.marks(own)),
        ]);
    }
    notes.under(table)
}

fn price(winner: &Candidate) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut items = Vec::new();
    for setting in &winner.settings {
        let change = setting.changes.join(" ");
        items.push(format!("{change}: {}", words::sentence(&setting.gives_up)));
        blocks.extend(setting.risk.map(|risk| {
            Block::Warning(match risk {
                Risk::LosesWrites => format!("{change} loses writes."),
                Risk::IsolatesLess => format!("{change} isolates less than the runtime's default."),
            })
        }));
    }
    blocks.extend([Block::Paragraph("What you give up:".into()), Block::List(items)]);
    blocks
}

fn how_to_use(run: &Run, tuning: &Tuning, analysis: &Analysis) -> Vec<Block> {
    let all = configuration::lines(run, analysis);
    if all.is_empty() {
        return Vec::new();
    }
    let name = configuration::runtime_name(run, tuning);
    let mut blocks = vec![Block::Paragraph(format!(
        "These lines add a runtime called {name}, with the settings that were measured."
    ))];
    let arm = tuning.winner().and_then(|winner| run.manifest.protocol.arm(&winner.name));
    let flags = arm.and_then(|arm| arm.flags().ok()).unwrap_or_default();
    if flags.iter().any(|flag| flag.name == "network" && flag.value == "none") {
        let message =
            "--network=none leaves containers with no network. Remove it if yours need one.";
        blocks.push(Block::Warning(message.into()));
    }
    for lines in all {
        blocks.push(Block::Paragraph(lines.instruction));
        blocks.extend((!lines.content.is_empty()).then_some(Block::Output(lines.content)));
    }
    blocks
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::analysis::analyse;
    use crate::analysis::tuning::tests::run;
    use crate::redact;
    use crate::report::{Format, render};

    fn text(run: &Run) -> String {
        itertools::join(render(Format::Table, run).unwrap().split_whitespace(), " ")
    }

    #[test]
    fn a_gain_comes_with_its_price_and_the_lines_before_the_screening() {
        let text = text(&run(&[(4.0, 1.0), (2.0, 4.0)], 0.0));
        for part in [
            "Use --fast=true. With that, the work took 0.71x its time under runsc, as a geometric mean",
            "These settings make work-3 slower.",
            "--fast=true: Some care.",
            "--network=none leaves containers with no network",
        ] {
            assert!(text.contains(part), "no {part:?} in {text}");
        }
        let (before, _) = text.split_once("Settings that were tried").unwrap();
        assert!(before.contains("[runsc_config] network = \"none\" fast = \"true\""), "{text}");
    }

    #[test]
    fn a_redacted_copy_keeps_the_gain_and_loses_the_users_flags_and_the_lines() {
        let mut original = run(&[(4.0, 2.0)], 0.02);
        let candidates = &mut original.manifest.tuning.as_mut().unwrap().candidates;
        candidates.push(Candidate { name: "other".into(), ..candidates[0].clone() });
        candidates[1].rule_out(CandidateStatus::Failed, "cannot run secret-tool".into());
        assert!(text(&original).contains("fast (--fast=true) failed: cannot run secret-tool."));

        let copy = redact::run(original.clone(), redact::Programs::NumberAll).unwrap();
        let [before, after] = [&original, &copy].map(|run| render(Format::Json, run).unwrap());
        let stored = serde_json::to_string(&copy.manifest).unwrap() + &after;
        assert!(!stored.contains("secret-tool") && !stored.contains("--fast"), "{stored}");
        let [before, after] = [before, after]
            .map(|json| serde_json::from_str::<Value>(&json).unwrap()["tuning"].take());
        assert_eq!(before["outcome"], "gain");
        for key in ["outcome", "ratio", "ci_low", "ci_high", "winner"] {
            assert_eq!(before[key], after[key]);
        }
        assert_eq!(before["configuration"][0]["file"], "/etc/docker/daemon.json");
        assert_eq!(after["configuration"], Value::Array(Vec::new()));
    }

    #[test]
    fn an_emulated_host_is_named_before_the_setting_that_won_on_it() {
        let mut run = run(&[(4.0, 2.0)], 0.0);
        run.manifest.host.emulated = Some(true);
        let first = &summary(&run, &analyse(&run)).sections[0].blocks[0];
        assert!(matches!(first, Block::Warning(text) if text.starts_with("The host is emulated")));
    }

    #[test]
    fn without_a_confirmed_gain_the_answer_still_leads_and_no_lines_are_offered() {
        let mut unfinished = run(&[(4.0, 2.0)], 0.0);
        unfinished.events.clear();
        for (run, headline) in [
            (run(&[(4.0, 4.0)], 0.0), "No setting helped."),
            (run(&[(4.0, 3.8)], 0.5), "No gain was confirmed."),
            (unfinished, "No setting is recommended yet. --fast=true looked best"),
        ] {
            let summary = summary(&run, &analyse(&run));
            let first = &summary.sections[0].blocks[0];
            assert!(matches!(first, Block::Paragraph(text) if text.starts_with(headline)));
            let text = text(&run);
            assert!(text.contains(headline) && !text.contains("daemon.json"), "{text}");
        }
    }
}
