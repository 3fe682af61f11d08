//! From sessions to a plan: how many fit on a node, what they cost, and how to size their pods.

mod fit;
mod folder;
mod mix;
mod pod;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Serialize;

pub use self::fit::{NodeSize, Resource};
use self::mix::{Mix, Need, Room};
pub use self::pod::{LIMIT_MARGIN, Resources};
use super::session::{self, Demand, Missing, Pauses};
use super::{Analysis, DoubtKind, Standing, emulation};
use crate::base::order::{median, percentile_interval};
use crate::base::random::Random;
use crate::model::{Label, Metric};
use crate::protocol::{Statistics, Way};
use crate::store::Run;

/// A count is a whole number, so more would not move its bounds.
const MOST_RESAMPLES: u32 = 2000;
/// A count is withheld if the host's disturbance could have raised it by more than this factor.
const MOST_INFLATION: f64 = 1.25;
/// Each pod needs an address, so a node runs no more than this unless its kubelet is told to.
pub const KUBELET_PODS: u32 = 110;
const SECONDS_PER_HOUR: f64 = 3600.0;

/// The JSON of `bench capacity`. What is not known is null.
#[derive(Clone, Debug, Serialize)]
pub struct Capacity {
    pub node: NodeSize,
    pub way: String,
    pub traces: Vec<Share>,
    pub confidence: f64,
    pub runtimes: Vec<Sizing>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Share {
    pub trace: String,
    /// Of the sessions that are started.
    pub share: f64,
    pub pauses: Pauses,
    /// Seconds for which the user was long away. The sandbox is taken to be stopped meanwhile.
    pub away: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Sizing {
    pub runtime: String,
    #[serde(flatten)]
    pub safe: Count,
    pub likely: Count,
    pub core_hours_per_1000: Option<f64>,
    pub core_hours_interval: Option<(f64, f64)>,
    pub session: Average,
    pub pod_overhead: Option<Resources>,
    pub requests: Option<Resources>,
    pub limits: Option<Resources>,
    /// The doubts of its sessions, and the reasons for any count that is withheld.
    pub standing: Standing,
    pub missing: Vec<Missing>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Count {
    pub sessions_per_node: Option<u32>,
    pub sessions_interval: Option<(u32, u32)>,
    pub limited_by: Option<Resource>,
    /// The count that each resource alone would allow.
    pub allowed_by: BTreeMap<Resource, Option<u32>>,
    pub cost_per_1000: Option<f64>,
    pub cost_interval: Option<(f64, f64)>,
    /// On average, at that count: cores and bytes.
    pub cpu_in_use: Option<f64>,
    pub memory_in_use: Option<f64>,
}

/// The mix's average session. The peaks are those of the trace that has the highest.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Average {
    pub rounds: usize,
    pub seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub engine_cpu_seconds: Option<f64>,
    pub mean_footprint: Option<f64>,
    pub peak_footprint: Option<f64>,
    pub peak_tasks: Option<f64>,
}

/// With no `way`, the run's that has the fewest containers. With no `weights`, all traces equally.
pub fn capacity(
    run: &Run,
    analysis: &Analysis,
    node: NodeSize,
    way: Option<Way>,
    weights: &[(String, f64)],
) -> Result<Capacity> {
    let manifest = &run.manifest;
    let usual_pods = (!manifest.pool.is_empty()).then_some(KUBELET_PODS);
    let node = NodeSize { pods: node.pods.or(usual_pods), ..node };
    let sessions = with_agent(&analysis.sessions, node.agent_memory as f64);
    let (way, demands) = match &analysis.fleet {
        Some(_) => folder::mix(&sessions, &manifest.protocol.baseline, way)?,
        None => in_way(&sessions, way)?,
    };
    let traces = shares(&demands, weights)?;
    let by_name: HashMap<_, _> = demands.iter().map(|it| ((&it.runtime, &it.trace), *it)).collect();
    let mut runtimes = Vec::new();
    let mut warnings = Vec::from_iter(emulation(&manifest.host).map(|warning| warning.message));
    warnings.extend((!run.is_finished()).then(|| "The run is unfinished.".to_owned()));
    if let Some(fleet) = analysis.fleet.as_ref().filter(|_| weights.is_empty()) {
        warnings.extend(folder::warning(fleet, traces.len()));
    }
    for arm in demands.iter().map(|demand| &demand.runtime).unique() {
        let mut own = Vec::new();
        for Share { trace, share, .. } in &traces {
            own.extend(by_name.get(&(arm, trace)).map(|demand| (*demand, *share)));
        }
        warnings.extend(own.iter().flat_map(|(demand, _)| demand.warnings.clone()));
        runtimes.push(match own.len() == traces.len() {
            true => Sizing::of(run, &own, &node),
            false => Sizing::absent(arm, format!("not every trace was replayed under {arm}")),
        });
    }
    for entry in manifest.not_measured.iter().filter(|entry| entry.workload.is_none()) {
        runtimes.extend(entry.runtime.as_ref().map(|arm| Sizing::absent(arm, entry.why())));
    }
    let confidence = manifest.protocol.statistics.confidence;
    let warnings = warnings.into_iter().unique().collect();
    Ok(Capacity { node, way, traces, confidence, runtimes, warnings })
}

/// The agent's process holds its memory from the first moment of a session to the last.
fn with_agent(sessions: &[Demand], bytes: f64) -> Vec<Demand> {
    let mut sessions = sessions.to_vec();
    for round in sessions.iter_mut().flat_map(|demand| &mut demand.rounds) {
        round.peak = round.peak.map(|peak| peak + bytes);
        for (level, _) in &mut round.levels {
            *level += bytes;
        }
    }
    sessions
}

fn way_of(demand: &Demand) -> Way {
    Label::Way.of(&demand.labels).and_then(Way::named).unwrap_or(Way::OneContainer)
}

/// A trace that ran on two kinds of storage, or in two workloads, counts in the first.
fn in_way(all: &[Demand], asked: Option<Way>) -> Result<(String, Vec<&Demand>)> {
    let ways = all.iter().map(way_of).sorted().dedup().collect_vec();
    let first = ways.first().context(
        "this run has no replay of a trace by itself, so it says nothing of a session; measure one \
         with `sudo bench run --trace FILE`",
    )?;
    let way = asked.unwrap_or(*first);
    ensure!(
        ways.contains(&way),
        "this run has no replay with {}, only with {}; measure it with `sudo bench run --trace FILE \
         --ways {0}`",
        way.name(),
        ways.iter().map(|way| way.name()).join(", ")
    );
    let demands = all.iter().filter(|demand| way_of(demand) == way);
    let demands = demands.unique_by(|demand| (&demand.trace, &demand.runtime));
    Ok((way.name().to_owned(), demands.collect()))
}

fn shares(demands: &[&Demand], weights: &[(String, f64)]) -> Result<Vec<Share>> {
    let traces = demands.iter().unique_by(|demand| &demand.trace).collect_vec();
    let equal = traces.iter().map(|demand| (demand.trace.clone(), 1.0)).collect_vec();
    let weights = if weights.is_empty() { &equal } else { weights };
    let all: f64 = weights.iter().map(|(_, weight)| weight).sum();
    let by_name: HashMap<_, _> = traces.iter().map(|demand| (&demand.trace, *demand)).collect();
    let mut shares = Vec::new();
    for (trace, weight) in weights {
        let demand = by_name.get(trace).with_context(|| {
            let known = traces.iter().map(|demand| &demand.trace).join(", ");
            format!("--mix names {trace}, and the traces of this run are {known}")
        })?;
        let Demand { pauses, away, .. } = ***demand;
        shares.push(Share { trace: trace.clone(), share: weight / all, pauses, away });
    }
    Ok(shares)
}

impl Sizing {
    fn absent(arm: &str, reason: String) -> Self {
        let missing = vec![Missing { reason, command: None }];
        Self { runtime: arm.to_owned(), missing, ..Self::default() }
    }

    /// `demands` are one arm's, each with its share.
    fn of(run: &Run, demands: &[(&Demand, f64)], node: &NodeSize) -> Self {
        let protocol = &run.manifest.protocol;
        let (first, _) = demands[0];
        let [idle_cores, idle_bytes] = [Metric::IdleCpu, Metric::Footprint]
            .map(|metric| session::idle(run, &first.runtime, metric));
        let missing = demands.iter().flat_map(|(demand, _)| demand.missing.clone());
        let mut sizing = Self {
            runtime: first.runtime.clone(),
            pod_overhead: Resources::new(median(idle_cores.clone()), median(idle_bytes.clone())),
            missing: missing.unique().collect(),
            ..Self::default()
        };
        for doubt in demands.iter().flat_map(|(demand, _)| demand.standing.doubts()) {
            sizing.standing.add(doubt.clone());
        }
        if idle_cores.is_empty() || idle_bytes.is_empty() {
            sizing.missing.push(Missing {
                reason: "an idle sandbox, which gives a pod's overhead, was not measured".into(),
                command: Some(session::command(run, &first.workload)),
            });
        }
        let Some(mix) = Mix::new(demands, idle_cores) else { return sizing };
        let need = mix.need(|length| (0..length).collect());
        let rules = &protocol.statistics;
        let draws = resample(&mix, rules);
        sizing.safe = Count::of(&need, &draws, Need::safe, node, rules);
        sizing.likely = Count::of(&need, &draws, Need::likely, node, rules);
        sizing.core_hours_per_1000 = core_hours(&need);
        sizing.core_hours_interval = interval(draws.iter().map(core_hours), rules);
        sizing.requests = pod::requests(&need, node, sizing.pod_overhead.unwrap_or_default());
        sizing.limits = pod::limits(
            mix.highest,
            run.manifest.cpu_limit(&first.runtime),
            sizing.requests.unwrap_or_default(),
        );
        sizing.session = Average {
            rounds: mix.fewest_rounds(),
            seconds: Some(need.seconds),
            cpu_seconds: need.cpu_seconds,
            engine_cpu_seconds: need.engine_cpu_seconds,
            mean_footprint: need.mean_footprint(),
            peak_footprint: need.peak,
            peak_tasks: need.tasks,
        };
        if let Some(fewest) = need.fewest_by_cpu(node) {
            sizing.withhold_counts_above(fewest);
        }
        sizing
    }

    /// `fewest` sessions might fill the CPUs, had the measured host left the commands alone.
    fn withhold_counts_above(&mut self, fewest: u32) {
        let most = f64::from(fewest) * MOST_INFLATION;
        let is_inflated =
            |count: &Count| count.sessions_per_node.is_some_and(|n| f64::from(n) > most);
        // The likely count is never the lower one.
        if !is_inflated(&self.likely) {
            return;
        }
        self.likely = Count::default();
        if is_inflated(&self.safe) {
            self.safe = Count::default();
            self.requests = None;
            self.limits = None;
        }
        let is_busy = self.standing.has(DoubtKind::BusyHost);
        let kind = if is_busy { DoubtKind::BusyHost } else { DoubtKind::Steal };
        let reason = format!(
            "Commands had to wait for the measured host's CPU, and so seem to need fewer cores than \
             they do: as few as {fewest} sessions might fill the node. Measure again on a quiet host."
        );
        self.standing.add(kind.withholds(&reason));
        self.missing.push(Missing { reason, command: None });
    }
}

/// None with too few rounds for an interval.
fn resample(mix: &Mix, rules: &Statistics) -> Vec<Need> {
    if mix.fewest_rounds() < rules.min_samples {
        return Vec::new();
    }
    let mut random = Random::new(rules.seed);
    let mut pick = |length: usize| (0..length).map(|_| random.below(length)).collect_vec();
    (0..rules.resamples.min(MOST_RESAMPLES)).map(|_| mix.need(&mut pick)).collect()
}

fn interval(draws: impl Iterator<Item = Option<f64>>, rules: &Statistics) -> Option<(f64, f64)> {
    percentile_interval(draws.collect::<Option<_>>()?, rules.confidence)
}

fn core_hours(need: &Need) -> Option<f64> {
    Some(need.cpu_on_node()? * 1000.0 / SECONDS_PER_HOUR)
}

/// On nodes that are kept full.
fn cost(need: &Need, sessions: Option<u32>, node: &NodeSize) -> Option<f64> {
    let sessions = sessions.filter(|sessions| *sessions > 0)?;
    Some(node.price? * 1000.0 * need.seconds / SECONDS_PER_HOUR / f64::from(sessions))
}

impl Count {
    fn of(
        need: &Need,
        draws: &[Need],
        room_for: fn(&Need, &NodeSize) -> Room,
        node: &NodeSize,
        rules: &Statistics,
    ) -> Self {
        let room = room_for(need, node);
        let (sessions, limited_by) = room.tightest().unzip();
        let drawn = draws.iter().map(|draw| Some(room_for(draw, node).tightest()?.0)).collect_vec();
        let bounds = interval(drawn.iter().map(|count| count.map(f64::from)), rules);
        let costs = draws.iter().zip(&drawn).map(|(draw, count)| cost(draw, *count, node));
        let in_use = |each: Option<f64>| Some(each? * f64::from(sessions?));
        Self {
            sessions_per_node: sessions,
            sessions_interval: bounds.map(|(low, high)| (fit::whole(low), fit::whole(high.ceil()))),
            limited_by,
            allowed_by: BTreeMap::from([
                (Resource::Cpu, room.cpu),
                (Resource::Memory, room.memory),
                (Resource::Pids, room.pids),
                (Resource::Pods, room.pods),
            ]),
            cost_per_1000: cost(need, sessions, node),
            cost_interval: interval(costs, rules),
            cpu_in_use: in_use(need.cores()),
            memory_in_use: in_use(need.mean_footprint()),
        }
    }
}
