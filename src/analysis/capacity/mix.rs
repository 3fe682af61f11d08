//! One arm's traces as a mix: what its average session needs, in the run and in each resample.

use itertools::Itertools;

use super::fit::{NodeSize, Resource, Spread, whole};
use crate::analysis::session::{Demand, Round};
use crate::base::order::median;

pub(super) struct Mix<'a> {
    traces: Vec<Part<'a>>,
    idle_cores: Vec<f64>,
    /// The highest peak of any round.
    pub highest: Option<f64>,
}

struct Part<'a> {
    demand: &'a Demand,
    /// Of the sessions that are started.
    share: f64,
    /// For each round.
    spreads: Vec<Spread>,
}

/// Means, since those add up over the sessions of a node.
pub(super) struct Need {
    pub seconds: f64,
    /// How short it might have been on an undisturbed host.
    shortest: f64,
    pub cpu_seconds: Option<f64>,
    /// What the engine's daemons spend on it besides. Not every run has that.
    pub engine_cpu_seconds: Option<f64>,
    /// Of the trace with the highest, like `tasks`.
    pub peak: Option<f64>,
    pub tasks: Option<f64>,
    spread: Spread,
    highest: Option<f64>,
}

/// How many sessions each resource allows.
pub(super) struct Room {
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
    pub pids: Option<u32>,
    pub pods: Option<u32>,
}

impl<'a> Mix<'a> {
    /// `None` if a trace has no round.
    pub fn new(demands: &[(&'a Demand, f64)], idle_cores: Vec<f64>) -> Option<Self> {
        if demands.is_empty() || demands.iter().any(|(demand, _)| demand.rounds.is_empty()) {
            return None;
        }
        let rounds = demands.iter().flat_map(|(demand, _)| &demand.rounds);
        let peaks: Option<Vec<f64>> = rounds.map(|round| round.peak).collect();
        let highest = peaks.and_then(|peaks| peaks.into_iter().reduce(f64::max));
        let mut traces = Vec::new();
        for &(demand, share) in demands {
            let spread = |round: &Round| Spread::of(&round.levels, highest.unwrap_or(f64::MAX));
            let spreads = demand.rounds.iter().map(spread).collect();
            traces.push(Part { demand, share, spreads });
        }
        Some(Self { traces, idle_cores, highest })
    }

    pub fn fewest_rounds(&self) -> usize {
        self.traces.iter().map(|part| part.spreads.len()).min().unwrap_or_default()
    }

    /// `pick` gives the places to take from a list of the given length.
    pub fn need(&self, mut pick: impl FnMut(usize) -> Vec<usize>) -> Need {
        let idle = median(pick(self.idle_cores.len()).into_iter().map(|at| self.idle_cores[at]));
        let mut need = Need {
            seconds: 0.0,
            shortest: 0.0,
            cpu_seconds: Some(0.0),
            engine_cpu_seconds: Some(0.0),
            peak: Some(0.0),
            tasks: Some(0.0),
            spread: Spread::default(),
            highest: self.highest,
        };
        for Part { demand, share, spreads } in &self.traces {
            let places = pick(spreads.len());
            let rounds = places.iter().map(|&at| &demand.rounds[at]).collect_vec();
            let pauses = match demand.idle_seconds {
                0.0 => Some(0.0),
                seconds => idle.map(|cores| cores * seconds),
            };
            let cpu = mean(&rounds, |round| round.cpu_seconds).zip(pauses).map(|(a, b)| a + b);
            need.seconds += share * mean(&rounds, |round| Some(round.seconds)).unwrap_or_default();
            need.shortest +=
                share * mean(&rounds, |round| Some(round.shortest)).unwrap_or_default();
            let add_share = |sum: Option<f64>, own: Option<f64>| Some(sum? + share * own?);
            need.cpu_seconds = add_share(need.cpu_seconds, cpu);
            let of_engine = mean(&rounds, |round| round.engine_cpu_seconds);
            need.engine_cpu_seconds = add_share(need.engine_cpu_seconds, of_engine);
            need.peak = higher(need.peak, mean(&rounds, |round| round.peak));
            need.tasks = higher(need.tasks, mean(&rounds, |round| round.tasks.map(f64::from)));
            for &at in &places {
                need.spread.add(&spreads[at], share / places.len() as f64);
            }
        }
        need
    }
}

fn mean(rounds: &[&Round], of: fn(&Round) -> Option<f64>) -> Option<f64> {
    Some(rounds.iter().map(|round| of(round)).sum::<Option<f64>>()? / rounds.len() as f64)
}

fn higher(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    Some(a?.max(b?))
}

impl Need {
    /// With the engine's share where that is known. The plan says where it is not.
    pub fn cpu_on_node(&self) -> Option<f64> {
        Some(self.cpu_seconds? + self.engine_cpu_seconds.unwrap_or_default())
    }

    pub fn cores(&self) -> Option<f64> {
        Some(self.cpu_on_node()? / self.seconds)
    }

    /// How many sessions the CPUs allow if the measured host's disturbance did its worst.
    pub fn fewest_by_cpu(&self, node: &NodeSize) -> Option<u32> {
        let cores = self.cpu_on_node()? / self.shortest;
        (self.shortest < self.seconds).then(|| whole(node.cpus * node.cpu_share / cores))
    }

    pub fn mean_footprint(&self) -> Option<f64> {
        self.peak.map(|_| self.spread.byte_seconds / self.spread.seconds)
    }

    /// With every session at its peak. A lack of CPU only delays, so that goes by the mean.
    pub fn safe(&self, node: &NodeSize) -> Room {
        Room {
            cpu: self.cores().map(|cores| whole(node.cpus * node.cpu_share / cores)),
            memory: self.peak.map(|peak| whole(node.memory as f64 / peak)),
            pids: self.tasks.map(|tasks| whole(f64::from(node.pids) / tasks)),
            pods: node.pods,
        }
    }

    /// With peaks of memory that fall at random.
    pub fn likely(&self, node: &NodeSize) -> Room {
        let safe = self.safe(node);
        let memory = safe.memory.zip(self.highest).map(|(safe, highest)| match safe {
            // However short its peak, a session that does not fit alone can never finish.
            0 => 0,
            _ => safe.max(whole(self.spread.likely_count(highest, node.memory as f64, node.risk))),
        });
        Room { memory, ..safe }
    }
}

impl Room {
    /// Not every host has a cgroup that counts processes, and they are rarely the limit.
    pub fn tightest(&self) -> Option<(u32, Resource)> {
        let known = (self.cpu?, Resource::Cpu).min((self.memory?, Resource::Memory));
        let known = self.pids.map_or(known, |pids| known.min((pids, Resource::Pids)));
        Some(self.pods.map_or(known, |pods| known.min((pods, Resource::Pods))))
    }
}
