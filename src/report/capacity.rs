//! The report of `bench capacity`.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::sections::Notes;
use super::{Block, Document, Section, Table, words};
use crate::analysis::Effect;
use crate::analysis::capacity::{Capacity, Count, KUBELET_PODS, Resource, Sizing};
use crate::analysis::session::{Missing, Pauses};
use crate::base::text::count;
use crate::base::units::Quantity;
use crate::base::units::Unit::{Bytes, Cores, Fraction, Seconds, Unknown};
use crate::store::Run;

const FORMAT: u32 = 1;
const TRACES_NAMED: usize = 10;
/// An arm may have lost hundreds of sessions. The JSON has them all.
const REASONS_LISTED: usize = 5;

pub fn json(run: &Run, capacity: &Capacity) -> Result<String> {
    #[derive(Serialize)]
    struct Report<'a> {
        format: u32,
        run: &'a str,
        #[serde(flatten)]
        capacity: &'a Capacity,
        assumptions: Vec<String>,
    }
    let assumptions = assumptions(run, capacity);
    let report = Report { format: FORMAT, run: &run.manifest.id, capacity, assumptions };
    Ok(serde_json::to_string_pretty(&report)? + "\n")
}

pub fn document(run: &Run, capacity: &Capacity) -> Document {
    let node = &capacity.node;
    let arms = &capacity.runtimes;
    let missing = arms.iter().flat_map(|arm| &arm.missing).unique();
    let (withheld, missing): (Vec<_>, Vec<_>) = missing.partition(|it| is_doubt(&it.reason, arms));
    let more = withheld.len().checked_sub(REASONS_LISTED).filter(|more| *more > 0);
    let more = more.map(|more| format!("The JSON has {more} more such reasons."));
    let listed = withheld.iter().take(REASONS_LISTED);
    let withheld = listed.map(|it| format!("Withheld for {}", absence(it, arms))).chain(more);
    // The table's notes have the doubts that leave a count standing.
    let others = capacity.warnings.iter().filter(|warning| !is_doubt(warning, arms));
    let warnings = withheld.chain(others.cloned());
    let mut opening = Vec::from_iter(Block::list(arms.iter().map(headline)));
    opening.extend(warnings.map(Block::Warning));
    opening.extend(without_pauses(capacity).map(Block::Warning));
    opening.extend(counts(capacity));
    opening.push(Block::Paragraph(legend(run, capacity)));
    let missing = missing.iter().map(|it| absence(it, arms));
    let sections = [
        Section::answer("", opening),
        Section::main("Not measured", Block::list(missing)),
        Section::main("One session", vec![Block::Table(sessions(arms))]),
        Section::main("For Kubernetes", super::runtime_class::sizings(run, arms)),
        Section::main("Assumptions", vec![Block::List(assumptions(run, capacity))]),
    ];
    let memory = Quantity::bytes(node.memory);
    Document::new(format!("Sessions on a node with {} CPUs and {memory}", node.cpus), sections)
}

/// One arm's answer in a sentence or two. The table under it has the intervals.
fn headline(arm: &Sizing) -> String {
    let name = &arm.runtime;
    let Some(safe) = arm.safe.sessions_per_node else {
        return format!("There is no count for {name}; the reason is below.");
    };
    let resource = arm.safe.limited_by.map_or("", resource);
    if safe == 0 {
        return format!("Under {name}, not one session fits safely, for lack of {resource}.");
    }
    let sessions = count(safe as usize, "session");
    let mut text = format!("Under {name}, the node safely holds {sessions}, limited by {resource}");
    if let Some(cost) = arm.safe.cost_per_1000 {
        text += &format!(", and 1,000 cost {}", Unknown.of(cost));
    }
    text += ".";
    if let Some(likely) = arm.likely.sessions_per_node.filter(|likely| *likely > safe) {
        let cost =
            arm.likely.cost_per_1000.map(|it| format!(", and 1,000 cost {}", Unknown.of(it)));
        text += &format!(
            " If their peaks fall at random, it holds {likely}{}.",
            cost.unwrap_or_default()
        );
    }
    text
}

fn resource(resource: Resource) -> &'static str {
    match resource {
        Resource::Cpu => "CPU",
        Resource::Memory => "memory",
        Resource::Pids => "pids",
        Resource::Pods => "pods",
    }
}

fn counts(capacity: &Capacity) -> Vec<Block> {
    let mut table = Table::new(&[
        "Runtime",
        "Count",
        ">Sessions",
        "Limit",
        ">Mean CPU",
        ">Mean memory",
        ">Cost per 1,000",
    ]);
    let mut notes = Notes::default();
    for arm in &capacity.runtimes {
        let shown = arm.standing.doubts().iter().filter(|doubt| doubt.effect == Effect::Shown);
        let name = format!("{}{}", arm.runtime, notes.doubts(shown));
        let absent = if arm.standing.withheld_by().is_some() { "no count" } else { "not measured" };
        let rows =
            vec![count_row("safe", &arm.safe, absent), count_row("likely", &arm.likely, absent)];
        table.add_group(&[&name], rows);
    }
    table.drop_empty_columns();
    notes.under(table)
}

fn count_row(name: &str, found: &Count, absent: &str) -> Vec<String> {
    let Some(sessions) = found.sessions_per_node else {
        return [name, absent, "", "", "", ""].map(str::to_owned).into();
    };
    let bounds = found.sessions_interval.map(|(low, high)| format!(" [{low}, {high}]"));
    let limit = found.limited_by.map_or("", resource);
    vec![
        name.to_owned(),
        format!("{sessions}{}", bounds.unwrap_or_default()),
        limit.to_owned(),
        words::value(found.cpu_in_use, Cores),
        words::value(found.memory_in_use, Bytes),
        found.cost_per_1000.map(|cost| estimate(cost, found.cost_interval)).unwrap_or_default(),
    ]
}

fn estimate(value: f64, interval: Option<(f64, f64)>) -> String {
    let bounds =
        interval.map(|(low, high)| format!(" [{}, {}]", Unknown.of(low), Unknown.of(high)));
    format!("{}{}", Unknown.of(value), bounds.unwrap_or_default())
}

fn legend(run: &Run, capacity: &Capacity) -> String {
    let rules = &run.manifest.protocol.statistics;
    let mut text = format!(
        "The safe count has memory for every session to be at its peak at once. At the likely count \
         peaks fall at random, and memory is short for at most {} of the time. Both go by a session \
         that runs alone. On a full node its commands wait for CPU, and so need more CPU and hold \
         their memory for longer. Brackets hold {} intervals.",
        Fraction.of(capacity.node.risk),
        words::confidence(rules)
    );
    if capacity.runtimes.iter().any(|arm| (1..rules.min_samples).contains(&arm.session.rounds)) {
        text += &format!(" An interval needs {} valid rounds.", rules.min_samples);
    }
    text + &match capacity.node.price {
        Some(price) => format!(" Costs are for 1,000 sessions, at {price} for a node's hour."),
        None => " Add --node-price for the cost of 1,000 sessions.".to_owned(),
    }
}

fn without_pauses(capacity: &Capacity) -> Option<String> {
    let traces = capacity.traces.iter().filter(|it| it.pauses == Pauses::Unknown);
    let names = words::some_of(traces.map(|it| it.trace.clone()).collect(), TRACES_NAMED);
    (!names.is_empty()).then(|| {
        format!(
            "There are no time stamps in {names}, so the commands are taken to follow each other \
             without a pause. A real agent waits for its model, and its sessions are longer and \
             use fewer cores. Replay a transcript, or give the trace a `duration` in seconds."
        )
    })
}

fn is_doubt(text: &str, arms: &[Sizing]) -> bool {
    let mut doubts = arms.iter().flat_map(|arm| arm.standing.doubts());
    doubts.any(|doubt| doubt.message == text)
}

fn absence(missing: &Missing, arms: &[Sizing]) -> String {
    let names = arms.iter().filter(|arm| arm.missing.contains(missing)).map(|arm| &arm.runtime);
    let fix = missing.command.as_ref().map(|command| format!(" Measure it with: {command}"));
    format!(
        "{}: {}{}",
        words::list(names),
        words::sentence(&missing.reason),
        fix.unwrap_or_default()
    )
}

fn sessions(arms: &[Sizing]) -> Table {
    let mut table = Table::new(&[
        "Runtime",
        ">Length",
        ">CPU",
        ">Engine's CPU",
        ">Core-hours per 1,000",
        ">Mean memory",
        ">Peak memory",
        ">Peak threads",
    ]);
    for Sizing { runtime, session, core_hours_per_1000, core_hours_interval, .. } in arms {
        let hours = core_hours_per_1000.map(|hours| estimate(hours, *core_hours_interval));
        table.rows.push(vec![
            runtime.clone(),
            words::value(session.seconds, Seconds),
            words::value(session.cpu_seconds, Seconds),
            words::value(session.engine_cpu_seconds, Seconds),
            hours.unwrap_or(words::MISSING.to_owned()),
            words::value(session.mean_footprint, Bytes),
            words::value(session.peak_footprint, Bytes),
            session.peak_tasks.map_or(words::MISSING.to_owned(), |tasks| format!("{tasks:.0}")),
        ]);
    }
    table
}

fn agent(memory: u64) -> String {
    if memory == 0 {
        return "The agent's own process is not counted. If it runs inside the sandbox, give its \
                size with --agent-memory."
            .to_owned();
    }
    format!(
        "Each sandbox also holds {} for the agent's own process (--agent-memory). Its CPU is not \
         counted.",
        Quantity::bytes(memory)
    )
}

fn absences(capacity: &Capacity) -> Option<String> {
    let traces = capacity.traces.iter().filter(|it| it.away > 0.0);
    let absences = traces.map(|it| format!("{} in {}", Seconds.of(it.away), it.trace));
    let absences = words::some_of(absences.collect(), TRACES_NAMED);
    (!absences.is_empty()).then(|| {
        format!(
            "The user was away for {absences}. The sandbox is taken to be stopped for that time. \
             One that stays up keeps its place on the node, so a session then costs more."
        )
    })
}

fn assumptions(run: &Run, capacity: &Capacity) -> Vec<String> {
    let Capacity { node, traces, .. } = capacity;
    let shares = traces.iter().map(|it| format!("{} ({})", it.trace, Fraction.of(it.share)));
    let cpu = run.manifest.host.cpu.as_ref().map(|cpu| format!(" ({cpu})")).unwrap_or_default();
    let mut items = vec![
        format!(
            "The sessions are {}, run with {}.",
            words::some_of(shares.collect(), TRACES_NAMED),
            capacity.way
        ),
        format!(
            "Both counts fill the CPUs to at most {} on average (--cpu-share). Commands that meet \
             wait for each other, so sessions on a full node take longer than one alone.",
            Fraction.of(node.cpu_share)
        ),
        format!(
            "The node's CPUs are as fast as those that were measured{cpu}, and it allows {} \
             processes and threads (--node-pids). All of that is for sessions: leave out what the \
             system, an idle engine and the page cache need.",
            node.pids
        ),
        "Sessions start independently of each other, and a node is always full. A batch of the \
         same task that starts together needs the safe count."
            .to_owned(),
        agent(node.agent_memory),
    ];
    items.extend(absences(capacity));
    if traces.len() > 1 {
        items.push(
            "The safe count allows for every session to be the trace with the highest peak.".into(),
        );
    }
    if traces.iter().any(|it| it.pauses == Pauses::Derived) {
        items.push(
            "The agent's pauses are derived: they get the CPU of an idle sandbox and the memory \
             that stayed between steps. `bench run --paced` measures them."
                .into(),
        );
    }
    items.extend(
        without_pauses(capacity).map(|_| "A trace without time stamps has no pauses.".into()),
    );
    let mut counted = capacity.runtimes.iter().filter(|arm| arm.safe.sessions_per_node.is_some());
    if counted.clone().any(|arm| arm.session.peak_tasks.is_none()) {
        items.push(
            "Processes are no limit. The measured host had no cgroup that counts them.".into(),
        );
    }
    if counted.clone().any(|arm| arm.session.engine_cpu_seconds.is_none()) {
        items.push(
            "This run did not measure the CPU that the engine spends on each session, so leave \
             room for that too."
                .into(),
        );
    }
    if let Some(pods) = node.pods {
        items.push(format!(
            "The node takes {pods} pods for sessions (--node-pods). Leave out those of DaemonSets."
        ));
    } else if counted.any(|arm| arm.likely.sessions_per_node > Some(KUBELET_PODS)) {
        items.push(format!(
            "The node may run that many pods. A kubelet's `maxPods` is {KUBELET_PODS} by default: \
             give yours with --node-pods."
        ));
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::capacity::tests::{NODE, run, sized};

    #[test]
    fn a_plan_reads_like_this() {
        let run = run();
        insta::assert_snapshot!(crate::report::terminal::render(&document(
            &run,
            &sized(&run, NODE)
        )));
    }
}
