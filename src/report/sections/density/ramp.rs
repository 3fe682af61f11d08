//! The sections on the ramps: what one more sandbox costs, where the host runs out, why the guard
//! stopped, how a burst went, and each step.

use super::bounded;
use crate::analysis::density::{Bounded, Exhaustion, Findings, Ramp, RampStep, Resource};
use crate::base::units::Unit::{self, Bytes, Cores, Count, Fraction, Seconds};
use crate::protocol::Statistics;
use crate::report::{Block, Figure, Plot, Table, words};

/// The arm, and the round where there are several.
fn title(findings: &Findings, ramp: &Ramp) -> String {
    if findings.ramps.iter().all(|ramp| ramp.round == 1) {
        return ramp.runtime.clone();
    }
    format!("{}, round {}", ramp.runtime, ramp.round)
}

/// As in `Under runc, the host runs out of memory at 409 (projected).`
pub(super) fn sentence(findings: &Findings, ramp: &Ramp) -> String {
    let name = title(findings, ramp);
    match ramp.runs_out {
        Some(end) => format!("Under {name}, the host runs out {}.", capacity(end)),
        None => format!("Under {name}, it is not known where the host runs out."),
    }
}

/// A row for each ramp.
pub(super) fn table(findings: &Findings) -> Table {
    let mut table = Table::new(&[
        "Runtime",
        ">Ran",
        ">Memory of one more",
        ">CPU of one more",
        "The host runs out",
    ]);
    for ramp in &findings.ramps {
        table.rows.push(vec![
            title(findings, ramp),
            ramp.sandboxes.to_string(),
            cost(ramp.marginal_memory, Bytes),
            cost(ramp.marginal_cpu, Cores),
            ramp.runs_out.map_or("not known".to_owned(), capacity),
        ]);
    }
    table
}

/// That table, followed by the ramps' stops and bursts.
pub(super) fn summary(findings: &Findings, rules: &Statistics) -> Vec<Block> {
    let mut stops = Vec::new();
    let mut doubts = Vec::new();
    for ramp in &findings.ramps {
        let name = title(findings, ramp);
        for doubt in ramp.standing.doubts() {
            doubts.push(Block::Warning(format!("{name}: {}", doubt.message)));
        }
        let Some(stop) = &ramp.stopped else { continue };
        stops.push(format!("The guard stopped {name} at {}: {}.", ramp.sandboxes, stop.reason));
    }
    let method = format!(
        "The cost of one more idle sandbox is the slope of the host's MemAvailable and CPU over the \
         steps of one ramp, the engine's share included, with its {} interval. A projection follows \
         that line until nothing is left; sandboxes that do work reach the end sooner.",
        words::confidence(rules)
    );
    let mut blocks = vec![Block::Table(table(findings))];
    blocks.extend(doubts);
    blocks.extend(Block::list(stops));
    blocks.push(Block::Paragraph(method));
    blocks.extend(bursts(findings));
    blocks
}

/// The cost of one more sandbox, or why it cannot be stated.
fn cost(slope: Option<Bounded>, unit: Unit) -> String {
    if let Some(slope) = slope
        && slope.is_above_zero()
    {
        return bounded(slope, unit);
    }
    match slope.and_then(|slope| slope.ci_high) {
        Some(high) if high > 0.0 => format!("within noise, under {}", unit.of(high)),
        Some(_) => "within noise".to_owned(),
        None => "too few usable steps".to_owned(),
    }
}

fn capacity(Exhaustion { sandboxes, resource, reached }: Exhaustion) -> String {
    let of = match resource {
        Resource::Memory => "of memory",
        Resource::SharedMemory => "of /dev/shm",
        Resource::Cpu => "of CPU",
        Resource::Tasks => "of process ids",
        Resource::Starts => "of timely starts",
    };
    format!("{of} at {sandboxes} ({})", if reached { "reached" } else { "projected" })
}

fn bursts(findings: &Findings) -> Vec<Block> {
    let mut table = Table::new(&[
        "Runtime",
        ">At once",
        ">Running before",
        ">Start, p50",
        ">Start, p95",
        ">Failures",
    ]);
    let mut refusals = Vec::new();
    for ramp in &findings.ramps {
        let Some(burst) = &ramp.burst else { continue };
        let name = title(findings, ramp);
        match &burst.refused {
            Some(stop) => refusals.push(format!(
                "The guard did not let {name} start a burst of {}: {}.",
                burst.size, stop.reason
            )),
            None => table.rows.push(vec![
                name,
                burst.size.to_string(),
                burst.sandboxes.to_string(),
                words::value(burst.start_p50, Seconds),
                words::value(burst.start_p95, Seconds),
                words::value(burst.failures, Count),
            ]),
        }
    }
    let mut blocks = Vec::from_iter(table.block());
    blocks.extend(Block::list(refusals));
    if !blocks.is_empty() {
        blocks.insert(0, Block::Heading("A burst of starts".to_owned()));
    }
    blocks
}

/// A line for each ramp. `name` tells the workload's plots apart.
pub(super) fn plot(
    findings: &Findings,
    name: &str,
    caption: &str,
    unit: Unit,
    value: fn(&RampStep) -> Option<f64>,
) -> Block {
    let mut series = Vec::new();
    for ramp in &findings.ramps {
        let mut points = Vec::new();
        for step in &ramp.steps {
            if let Some(value) = value(step) {
                points.push((f64::from(step.sandboxes), value));
            }
        }
        series.push((title(findings, ramp), points));
    }
    let figure = Figure::Curves { x_title: "idle sandboxes", unit, series, joined: true };
    let name = format!("{}-{name}", findings.workload);
    Block::Plot(Plot { name, caption: caption.to_owned(), figure })
}

/// Plots and a table of every step of every ramp.
pub(super) fn steps(findings: &Findings) -> Vec<Block> {
    let plot = |name, caption, unit, value| plot(findings, name, caption, unit, value);
    let mut table = Table::new(&[
        "Runtime",
        ">Sandboxes",
        ">Start, p50",
        ">Start, p95",
        ">Fall in memory",
        ">Idle node CPU",
        ">Tasks",
    ]);
    let start = |time: Option<f64>| time.map_or(String::new(), |it| Seconds.of(it).to_string());
    for ramp in &findings.ramps {
        for step in &ramp.steps {
            table.rows.push(vec![
                if step.sandboxes == 0 { title(findings, ramp) } else { String::new() },
                step.sandboxes.to_string(),
                start(step.start_p50),
                start(step.start_p95),
                Bytes.of(step.memory_fall).to_string(),
                Fraction.of(step.node_cpu).to_string(),
                format!("{:.0}", step.tasks),
            ]);
        }
    }
    vec![
        plot("memory", "The fall in the host's MemAvailable.", Bytes, |it| Some(it.memory_fall)),
        plot("cpu", "The host's CPU while every sandbox sleeps.", Fraction, |it| Some(it.node_cpu)),
        plot("start", "The median time to create and start one more.", Seconds, |it| it.start_p50),
        Block::Table(table),
    ]
}
