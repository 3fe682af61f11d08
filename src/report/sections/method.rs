//! The section "Method": how the run was measured and judged, in words.
//!
//! It is written from the protocol as it ran, and leaves out what none of its workloads needed.

use itertools::{Itertools, chain};

use crate::base::text::count;
use crate::base::units::{Measure, Quantity, Unit};
use crate::model::Metric;
use crate::protocol::{Compare, Kind, PageCache, Protocol, Resample, Statistics, Topic};
use crate::report::{Block, words};
use crate::store::Run;

pub(super) fn blocks(run: &Run) -> Vec<Block> {
    let manifest = &run.manifest;
    let protocol = &manifest.protocol;
    let rules = &protocol.statistics;
    let workloads = &protocol.workloads;
    let metrics = workloads
        .iter()
        .flat_map(|workload| workload.kind.describe().metrics)
        .copied()
        .collect_vec();
    let has_figures = workloads.iter().any(|workload| !workload.is_checks());
    let has_fixed_rounds =
        workloads.iter().any(|workload| workload.looks.is_none() && !workload.is_checks());

    let mut paragraphs = vec![design(&super::cluster::as_admitted(run))];
    paragraphs.extend(super::cluster::method(run));
    if workloads.iter().any(|workload| times_whole_containers(&workload.kind)) {
        paragraphs.push(CLOCKS.to_owned());
    }
    if metrics.contains(&Metric::Pss) {
        paragraphs.push(MEMORY.to_owned());
    }
    paragraphs.extend(replay(run));
    paragraphs.extend(super::fleet::method(run));
    if has_figures {
        paragraphs.push(statistics(rules, has_fixed_rounds));
    }
    paragraphs.extend(paired(run, has_fixed_rounds));
    if has_figures {
        let mut text = verdicts(rules, has_fixed_rounds);
        if metrics.iter().any(is_rate) {
            text += RATES;
        }
        paragraphs.push(text);
    }
    paragraphs.push(format!(
        "Scope. The figures hold for this host, these releases and these settings. Security is not \
         measured. Measured with bench {}{}; the protocol's hash starts with {}.",
        manifest.bench_version,
        manifest.build.as_ref().map(|build| format!(" ({build})")).unwrap_or_default(),
        words::hash(&manifest.protocol_hash)
    ));
    if manifest.build.as_ref().is_some_and(|build| !build.is_optimised()) {
        paragraphs.push(UNOPTIMISED.to_owned());
    }
    vec![Block::List(paragraphs)]
}

/// Whether [`CLOCKS`] describes this kind's times.
fn times_whole_containers(kind: &Kind) -> bool {
    let facts = kind.facts();
    facts.times_a_start && facts.topic != Topic::Lifecycle
}

fn is_rate(metric: &Metric) -> bool {
    Metric::measure(metric.name(), metric.unit()) == Measure::Rate
}

const UNOPTIMISED: &str = "Build. This bench was not optimised, so its own work beside timed steps \
    cost more. Use a release build for figures that you publish.";

const CLOCKS: &str = "Time. Host time is a container's creation, start, timed steps and teardown, \
    on the host's clock; fixed time is the part outside the steps. Time inside is the steps alone, \
    on the guest's clock. CPU time is what all of the container's processes used on the host. \
    Set-up and checks are not timed.";

const RATES: &str =
    " For a throughput or a rate, more is better, so slower and faster change places.";

const MEMORY: &str = "Memory. PSS is the plain sum over the container's processes on the host. The \
    footprint is the memory that the host gives up. It counts each address space once, adds kernel \
    memory and memory that no process maps, and leaves out the reclaimable page cache.";

fn design(protocol: &Protocol) -> String {
    let Protocol { limits, schedule, baseline, .. } = protocol;
    let cpus = limits.cpus.map_or("no CPU limit".into(), |cpus| format!("a CPU limit of {cpus}"));
    let memory = match limits.memory {
        Some(size) => format!("{} of memory", Quantity::bytes(size.0)),
        None => "no memory limit".to_owned(),
    };
    let swap = words::swap(limits.swap.0);
    let network = match limits.network.as_str() {
        "none" if protocol.has_peer() => "no network but that to its peer".to_owned(),
        "none" => "no network".to_owned(),
        mode => format!("the network {mode}"),
    };
    let given = words::list(chain([cpus, memory, swap, network], protocol.container.phrases()));
    let cache = match schedule.page_cache {
        PageCache::Warm => "warm",
        PageCache::Cold => "cold, dropped before each sample",
    };
    let control = protocol.control.as_ref().map_or(String::new(), |control| {
        format!(" The arm \"{control}\" is {baseline} again, and shows how noisy the host is.")
    });
    format!(
        "Design. Each container has {given}, and all runtimes use the same images. Each round runs \
         every runtime once, in a balanced order (seed {}). Warm-up rounds are not analysed. The \
         page cache is {cache}.{control}",
        schedule.seed
    )
}

fn replay(run: &Run) -> Option<String> {
    let mut paths = Vec::new();
    for workload in &run.manifest.protocol.workloads {
        if let Kind::Replay(replay) = &workload.kind
            && replay.compare == Compare::Sum
        {
            paths.extend(&replay.traces);
        }
    }
    let names = paths.into_iter().map(|path| crate::transcript::name(path)).unique().collect_vec();
    if names.is_empty() {
        return None;
    }
    let traces = names.iter().filter_map(|name| run.traces.get(name));
    let written = traces.filter(|trace| trace.model_written == Some(true));
    let origin = match written.count() {
        0 => String::new(),
        all if all == names.len() => {
            " The logs are model-written, not recorded from an agent.".into()
        }
        some => format!(" {some} of the logs are model-written, not recorded from an agent."),
    };
    Some(format!(
        "Replay. A sample is the sum of {}, each in a fresh container, and counts only if \
         every step exits as it most often does under the baseline.{origin} The sum departs \
         from the study that this method follows, which spread its logs over the rounds: with \
         logs of unequal length, the spread between them hides the runtime's cost.",
        count(names.len(), "command log")
    ))
}

/// Only a workload with fixed rounds uses the bootstrap, so without one it is not described.
fn statistics(rules: &Statistics, has_fixed_rounds: bool) -> String {
    let drawn = match rules.resample {
        Resample::Samples => "each runtime's samples",
        Resample::Rounds => "whole rounds",
    };
    let bootstrap = format!(
        " A ratio is a runtime's median over the baseline's, with a {} percentile bootstrap \
         interval from {} of {drawn} (seed {}).",
        words::confidence(rules),
        count(rules.resamples as usize, "resample"),
        rules.seed,
    );
    format!(
        "Statistics.{} A verdict needs {} on each side, and a p95 needs {}. Failed samples never \
         enter a figure, and none is dropped as an outlier. A baseline within {}, {} or {} of zero \
         gives a difference instead, judged against that margin.",
        if has_fixed_rounds { &bootstrap } else { "" },
        count(rules.min_samples, "valid sample"),
        rules.p95_min_samples,
        Quantity::from(rules.margins.time),
        Quantity::bytes(rules.margins.memory.0),
        Unit::Cores.of(rules.margins.cores),
    )
}

fn paired(run: &Run, has_fixed_rounds: bool) -> Option<String> {
    let protocol = &run.manifest.protocol;
    let looking = protocol.workloads.iter().filter(|workload| workload.looks.is_some());
    let looking = looking.filter(|workload| !super::fleet::is_replay_of(run, workload));
    let names = looking.map(|workload| &workload.name).collect_vec();
    let verdicts =
        " There, a verdict of slower or faster needs the whole interval beyond its threshold.";
    (!names.is_empty()).then(|| {
        format!(
            "Stopping early. {} used the paired method. A ratio is the geometric mean of the ratios \
             within each round, so it need not equal the ratio of the medians. Its interval is \
             Student's, widened so that it holds with at least {} confidence wherever the workload \
             stopped.{}",
            if has_fixed_rounds { words::list(&names) } else { "Every workload".to_owned() },
            words::confidence(&protocol.statistics),
            if has_fixed_rounds { verdicts } else { "" },
        )
    })
}

fn verdicts(rules: &Statistics, has_fixed_rounds: bool) -> String {
    let above = rules.slower_above;
    let [floor, ceiling] = rules.comparable_within;
    let test = if has_fixed_rounds {
        "the interval excludes 1 and the ratio is"
    } else {
        "the whole interval is"
    };
    format!(
        "Verdicts. A runtime is slower, or uses more memory, if {test} above {above}. It is faster, \
         or uses less memory, if {test} below 1/{above}. It is comparable if the interval lies \
         within {floor} to {ceiling}. Anything else is inconclusive. If any of a runtime's work \
         failed, the rest may look too good, so it is never called comparable or faster. If any of \
         the baseline's failed, no runtime is called comparable or slower."
    )
}
