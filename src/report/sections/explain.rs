//! What `--explain` found: each arm's added time by cause, and the calls that it lacks.

use itertools::Itertools;

use crate::analysis::Analysis;
use crate::analysis::explain::{Explanation, Part};
use crate::base::text::{count, sentence};
use crate::base::units::{Quantity, Unit};
use crate::model::Cause;
use crate::report::{Bar, Block, Figure, Plot, Section, Table, words};

const MOST_PROGRAMS: usize = 3;
const MOST_STEPS: usize = 5;
/// Outside these shares of the added time, the unexplained part gets a warning.
const CLOSE_ENOUGH: std::ops::RangeInclusive<f64> = -0.15..=0.30;

const METHOD: &str = "Each cause is a count from one traced pass, times what the runtime adds to \
    each such operation in probes on the same storage. Nothing is scaled to fit.";

/// Without `detail`, as a terminal shows it.
pub(super) fn section(analysis: &Analysis, detail: bool) -> Section {
    let mut blocks = Vec::new();
    let variants =
        analysis.explanations.chunk_by(|a, b| (&a.workload, &a.labels) == (&b.workload, &b.labels));
    for (number, arms) in (1..).zip(variants) {
        let variant = analysis.variant(&arms[0].workload, &arms[0].labels);
        for explanation in arms {
            blocks.push(Block::Heading(format!("{variant} under {}", explanation.runtime)));
            blocks.extend(split(explanation));
            blocks.extend(steps(explanation).filter(|_| detail));
            blocks.extend(doubts(explanation).into_iter().map(Block::Warning));
            blocks.extend(missing_calls(explanation));
        }
        blocks.extend(plot(number, &variant, arms));
    }
    if !blocks.is_empty() {
        blocks.insert(0, Block::Paragraph(METHOD.to_owned()));
    }
    Section::main("Where the added time goes", blocks)
}

fn split(explanation: &Explanation) -> Vec<Block> {
    let (Some(added), Some(unexplained)) = (explanation.added, explanation.unexplained) else {
        return Vec::new();
    };
    let mut table = Table::new(&["Cause", ">Count", ">Adds", ">Share", "Mostly in"]);
    for part in &explanation.causes {
        let time = words::value(part.seconds, Unit::Seconds);
        let share = part.seconds.map(|seconds| share(seconds, added)).unwrap_or_default();
        table.rows.push(vec![name(part.cause).into(), amount(part), time, share, programs(part)]);
    }
    table.rows.push(vec![
        "unexplained".into(),
        String::new(),
        seconds(unexplained),
        share(unexplained, added),
        String::new(),
    ]);
    table.drop_empty_columns();

    let mut text = format!(
        "The steps take {} {} than under the baseline (medians of {}).",
        seconds(added.abs()),
        if added < 0.0 { "less" } else { "longer" },
        count(explanation.samples, "sample"),
    );
    text += &format!(" The causes add up to {}", seconds(added - unexplained));
    if let Some([least, most]) = explanation.explained_range {
        text += &format!(
            ", and to between {} and {} in single rounds of probes",
            seconds(least),
            seconds(most)
        );
    }
    text += ".";
    if let Some(throttled) = explanation.throttled {
        text += &format!(
            " The CPU limit throttled the steps for {} under {}, and for {} under the baseline.",
            seconds(throttled.runtime),
            explanation.runtime,
            seconds(throttled.baseline),
        );
    }
    if let Some(outside) = explanation.added_outside_steps {
        let outside = words::signed(outside, Unit::Seconds);
        text += &format!(
            " Outside the steps, starting, entering and removing containers comes to {outside}."
        );
    }
    vec![Block::Paragraph(text), Block::Table(table)]
}

fn steps(explanation: &Explanation) -> Option<Block> {
    let mut table = Table::new(&["Step that loses most", ">Added", ">Explained", "Main cause"]);
    let costliest = explanation.steps.iter().sorted_by(|a, b| b.added.total_cmp(&a.added));
    for step in costliest.take(MOST_STEPS) {
        let added = seconds(step.added);
        let explained = seconds(step.explained);
        table.rows.push(vec![step.step.clone(), added, explained, name(step.main_cause).into()]);
    }
    (table.rows.len() > 1).then_some(Block::Table(table))
}

fn doubts(explanation: &Explanation) -> Vec<String> {
    let mut doubts = explanation.problems.iter().map(|problem| sentence(problem)).collect_vec();
    let standing = explanation.standing.doubts();
    doubts.extend(standing.iter().map(|doubt| doubt.message.clone()));
    if standing.iter().any(|doubt| doubt.kind.is_disturbance()) {
        doubts.push("Use the order of the causes, and do not quote their seconds.".into());
    }
    if let (Some(added), Some(unexplained)) = (explanation.added, explanation.unexplained)
        && added > 0.0
        && !CLOSE_ENOUGH.contains(&(unexplained / added))
    {
        doubts.push(if unexplained > 0.0 {
            "Much of the added time is unexplained, so the largest cause may not be the real one. \
             Calls often cost more amid real work than in the probes. A missing call that makes a \
             program take a slower path adds to it, and so does a busy host."
                .to_owned()
        } else {
            "The causes add up to more than was added, so take them only as a ranking. That happens \
             when a step's processes run side by side, or when the host was busy."
                .to_owned()
        });
    }
    if !explanation.left_out.is_empty() {
        doubts.push(format!(
            "These steps are left out, because their exit codes differ between samples or under \
             the tracer: {}.",
            some_of(&explanation.left_out)
        ));
    }
    if !explanation.unmeasured.is_empty() {
        doubts.push(format!(
            "These operations could not be counted or priced, so their time is unexplained: {}.",
            some_of(&explanation.unmeasured)
        ));
    }
    doubts
}

fn missing_calls(explanation: &Explanation) -> Vec<Block> {
    let Some(calls) = &explanation.missing_calls else { return Vec::new() };
    let arm = &explanation.runtime;
    if calls.is_empty() {
        return vec![Block::Paragraph(format!("No call was seen to be missing under {arm}."))];
    }
    let mut text = format!(
        "These calls succeed under the baseline and only ever fail under {arm}. What a program does \
         instead is not priced, so its time is unexplained."
    );
    if calls.iter().any(|call| call == "rseq") {
        text += " The C library tries rseq at every start, and does without it.";
    }
    let mut table = Table::new(&["Missing call", "Error", ">Times", "Steps"]);
    for missing in &explanation.missing_call_details {
        let call = missing.call.clone();
        let errno = missing.errno.clone();
        table.rows.push(vec![call, errno, missing.count.to_string(), some_of(&missing.steps)]);
    }
    vec![Block::Paragraph(text), Block::Table(table)]
}

fn plot(number: usize, variant: &str, arms: &[Explanation]) -> Option<Block> {
    let bars = arms.iter().filter_map(bar).collect_vec();
    bars.first()?;
    let caption = format!("{variant}: the added time by cause. A negative part has no width.");
    let figure = Figure::Stacks { unit: Unit::Seconds, bars };
    Some(Block::Plot(Plot { name: format!("causes-{number}"), caption, figure }))
}

fn bar(explanation: &Explanation) -> Option<Bar> {
    let added = explanation.added?;
    let unexplained = explanation.unexplained?;
    let mut parts = Vec::new();
    for part in &explanation.causes {
        let seconds = part.seconds.filter(|seconds| *seconds != 0.0);
        parts.extend(seconds.map(|seconds| (name(part.cause).to_owned(), seconds)));
    }
    parts.push(("unexplained".to_owned(), unexplained));
    Some(Bar {
        arm: explanation.runtime.clone(),
        words: words::signed(added, Unit::Seconds),
        parts,
    })
}

fn name(cause: Cause) -> &'static str {
    match cause {
        Cause::Processes => "processes",
        Cause::Memory => "memory",
        Cause::FileMetadata => "file metadata",
        Cause::FileData => "file data",
        Cause::Network => "network",
        Cause::Signalling => "signalling",
        Cause::OtherCalls => "other calls",
        Cause::Timers => "timers",
        Cause::Throttling => "throttling",
    }
}

fn amount(part: &Part) -> String {
    let counted = |noun| count(part.count.try_into().unwrap_or(usize::MAX), noun);
    match part.cause {
        Cause::Processes => format!("{} started", part.count),
        Cause::Memory => format!("{} faults and calls", part.count),
        Cause::FileData => Quantity::bytes(part.count).to_string(),
        Cause::Timers => counted("sleep"),
        Cause::Throttling if part.seconds.is_none() => String::new(),
        Cause::Throttling => counted("period"),
        _ => counted("call"),
    }
}

fn programs(part: &Part) -> String {
    let costly = part.programs.iter().filter(|program| program.seconds > 0.0).take(MOST_PROGRAMS);
    costly.map(|program| format!("{} {}", program.program, seconds(program.seconds))).join(", ")
}

/// Empty where nothing was added.
fn share(seconds: f64, added: f64) -> String {
    if added > 0.0 {
        format!("{:.0}%", (100.0 * seconds / added).round() + 0.0)
    } else {
        String::new()
    }
}

fn seconds(value: f64) -> String {
    Unit::Seconds.of(value).to_string()
}

fn some_of(names: &[String]) -> String {
    words::some_of(names.to_vec(), MOST_STEPS)
}
