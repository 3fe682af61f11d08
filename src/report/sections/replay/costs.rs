//! What each arm adds to a trace, and where the time goes.

use super::way_name;
use crate::analysis::replay::{Cost, Findings, Loss, START_UP_SHARE};
use crate::analysis::{Analysis, Comparison};
use crate::base::text::count;
use crate::base::units::Unit::{Bytes, Fraction, Seconds};
use crate::model::Metric;
use crate::report::sections::Notes;
use crate::report::{Block, Table, words};
use crate::store::Run;

const PROGRAMS_LISTED: usize = 10;

pub fn blocks(run: &Run, analysis: &Analysis, ways: &[Findings]) -> Vec<Block> {
    let protocol = &run.manifest.protocol;
    let faithful = ways.iter().find(|way| way.fidelity.trusted);
    let sandboxes = faithful.iter().flat_map(|way| &way.costs[1..]);
    let sandboxes: Vec<&Cost> = sandboxes.filter(|c| !protocol.is_control(&c.runtime)).collect();
    let mut blocks = table(run, analysis, ways);
    blocks.push(Block::Paragraph(legend(run, &ways[0])));
    let Some(way) = faithful else { return blocks };
    for cost in sandboxes.into_iter().filter(|cost| !cost.worst_steps.is_empty()) {
        if is_void(analysis, way, cost) {
            continue;
        }
        blocks.extend(losses(&protocol.baseline, cost, &way_name(way, ways)));
    }
    blocks.extend(start_up(run, analysis, ways));
    blocks
}

/// Whether the arm's figures are not of the work that was asked for.
fn is_void(analysis: &Analysis, way: &Findings, cost: &Cost) -> bool {
    host_time(analysis, way, &cost.runtime).is_some_and(|time| time.standing.is_void())
}

/// The arm's time against the baseline's, in one way of running a trace.
fn host_time<'a>(analysis: &'a Analysis, way: &Findings, arm: &str) -> Option<&'a Comparison> {
    let mut own = analysis.comparisons.iter().filter(|comparison| way.covers(comparison));
    own.find(|comparison| comparison.metric == Metric::HostTime && comparison.runtime == arm)
}

fn table(run: &Run, analysis: &Analysis, ways: &[Findings]) -> Vec<Block> {
    let interval = format!(">{} interval", words::confidence(&run.manifest.protocol.statistics));
    let mut table = Table::new(&[
        "Way",
        "Runtime",
        ">Time",
        ">Added",
        &interval,
        ">Share",
        ">Idle memory",
        "Verdict",
    ]);
    let mut notes = Notes::default();
    for way in ways {
        for cost in &way.costs {
            let verdict = host_time(analysis, way, &cost.runtime).map(|comparison| {
                let word = match comparison.standing.is_void() {
                    true => "withheld",
                    false => words::verdict(comparison),
                };
                // Those on the whole replay stand above the table.
                let own = comparison.warnings.iter().filter(|own| !way.warnings.contains(own));
                format!("{word}{}", notes.marks(own))
            });
            let figures = [cost.added, cost.added_low, cost.added_high, cost.added_share];
            let is_known = !is_void(analysis, way, cost);
            let [added, low, high, share] = figures.map(|figure| figure.filter(|_| is_known));
            let [low, high] = [low, high].map(|bound| bound.map(signed));
            table.rows.push(vec![
                way_name(way, ways),
                cost.runtime.clone(),
                words::value(cost.host_time, Seconds),
                added.map(signed).unwrap_or_default(),
                low.zip(high).map(|(low, high)| words::bounds(&low, &high)).unwrap_or_default(),
                share.map(|share| words::signed(share, Fraction)).unwrap_or_default(),
                memory(cost),
                verdict.unwrap_or_default(),
            ]);
        }
    }
    table.drop_empty_columns();
    notes.under(table)
}

fn signed(seconds: f64) -> String {
    words::signed(seconds, Seconds)
}

fn memory(cost: &Cost) -> String {
    match cost.memory.as_ref().map(|memory| (memory.footprint, memory.pss)) {
        Some((Some(footprint), _)) => Bytes.of(footprint).to_string(),
        Some((None, Some(pss))) => format!("{} PSS", Bytes.of(pss)),
        _ => "not measured".to_owned(),
    }
}

fn legend(run: &Run, way: &Findings) -> String {
    let mut sentences = vec![format!(
        "Time is the median on the host's clock for the trace's {}, including start-up but not the \
         agent's pauses.",
        count(way.steps, "step")
    )];
    sentences.push(match way.duration {
        Some(_) if !way.fidelity.trusted => String::new(),
        Some(seconds) => format!(
            "Share is the time added as a share of the transcript's real duration, {}.",
            Seconds.of(seconds)
        ),
        None => "The transcript has no time stamps, so no share of its duration is given.".into(),
    });
    let away = run.traces.get(&way.trace).map_or(0.0, |trace| trace.away());
    if away > 0.0 {
        sentences.push(format!(
            "The user was away for {} more, which is not the agent's time and is in no share.",
            Seconds.of(away)
        ));
    }
    sentences.extend(way.costs.iter().find_map(|cost| cost.memory.as_ref()).map(|memory| {
        format!(
            "Idle memory is the footprint of one idle container (workload {}): what a sandbox holds \
             before the trace's programs add theirs.",
            memory.workload
        )
    }));
    let mut controls = way.costs.iter().filter(|c| run.manifest.protocol.is_control(&c.runtime));
    sentences.extend(controls.next().map(|control| {
        format!("The arm {} is the baseline run again: what it adds is noise.", control.runtime)
    }));
    sentences.retain(|sentence| !sentence.is_empty());
    sentences.join(" ")
}

fn losses(baseline: &str, cost: &Cost, way: &str) -> Vec<Block> {
    let [baseline, runtime] = [baseline, &cost.runtime].map(|arm| format!(">{arm}"));
    let row = |first: [String; 2], loss: &Loss| {
        let times = [loss.baseline_median, loss.median].map(|time| Seconds.of(time).to_string());
        first.into_iter().chain(times).chain([signed(loss.added)]).collect()
    };
    let mut steps = Table::new(&[">Step", "Command", &baseline, &runtime, ">Added"]);
    for loss in &cost.worst_steps {
        steps.rows.push(row([loss.steps[0].to_string(), loss.name.clone()], loss));
    }
    let mut programs = Table::new(&["Program", ">Steps", &baseline, &runtime, ">Added"]);
    let (named, others) = cost.programs.split_at(cost.programs.len().min(PROGRAMS_LISTED));
    let rest = others.iter().cloned().reduce(|sum, loss| Loss {
        name: format!("({} others)", others.len()),
        steps: [sum.steps, loss.steps].concat(),
        median: sum.median + loss.median,
        baseline_median: sum.baseline_median + loss.baseline_median,
        added: sum.added + loss.added,
    });
    for loss in named.iter().chain(&rest) {
        programs.rows.push(row([loss.name.clone(), loss.steps.len().to_string()], loss));
    }
    vec![
        Block::Heading(format!("Where {} adds the most time", cost.runtime)),
        Block::Paragraph(format!(
            "Medians inside the sandbox, with {way}. A command is timed as a whole, and its time \
             is counted for the programs in it that most likely spent it."
        )),
        Block::Table(steps),
        Block::Table(programs),
    ]
}

fn start_up(run: &Run, analysis: &Analysis, ways: &[Findings]) -> Vec<Block> {
    let share = format!("{}%", START_UP_SHARE * 100.0);
    let from = format!(">Under {share} from");
    let mut table = Table::new(&["Way", "Runtime", ">Fixed cost", ">Per step", &from]);
    for way in ways.iter().filter(|way| way.fidelity.trusted) {
        for cost in way.costs.iter().filter(|c| !run.manifest.protocol.is_control(&c.runtime)) {
            let commands = cost.break_even_commands.filter(|_| !is_void(analysis, way, cost));
            let Some(commands) = commands else { continue };
            table.rows.push(vec![
                way_name(way, ways),
                cost.runtime.clone(),
                words::value(cost.fixed_time, Seconds),
                words::value(cost.step_time, Seconds),
                count(usize::try_from(commands).unwrap_or(usize::MAX), "command"),
            ]);
        }
    }
    let Some(table) = table.block() else { return Vec::new() };
    vec![
        Block::Heading("When start-up stops mattering (derived)".to_owned()),
        Block::Paragraph(format!(
            "The number of commands from which starting and removing the container is under \
             {share} of the total. It is derived from the fixed cost and this trace's mean step, \
             not measured. With a container per command, more commands never lower that share."
        )),
        table,
    ]
}
