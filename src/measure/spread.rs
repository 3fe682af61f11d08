//! Takes a run's missing rounds on a cluster: all nodes at once, and one sample at a time on each.
//!
//! A round is stored only when all its arms are taken, so that it can go to another node whole.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use itertools::Itertools;

use super::Progress;
use super::looks::Looks;
use super::run_loop::{Streaks, give_up};
use super::sampler::Sampler;
use crate::base::parallel::{self, lock};
use crate::model::{Labels, Sample};
use crate::plan::{self, Block};
use crate::store::{EventKind, Folder, Run};

/// The pause before each further try of a block on the same node.
const PAUSES: [Duration; 3] =
    [Duration::from_secs(2), Duration::from_secs(5), Duration::from_secs(10)];

/// The blocks of one variant in one round.
type Round<'a> = &'a [Block<'a>];
type Series<'a> = (&'a str, &'a str, Labels);

/// Each node gets a sampler like that of the first.
pub(super) fn take_all(first: &Sampler, folder: &Folder) -> Result<()> {
    let Sampler { run, observer, .. } = *first;
    let (warmups, timed): (Vec<_>, Vec<_>) =
        plan::remaining(run).into_iter().partition(|block| block.warmup);
    let books = Mutex::new(Books {
        streaks: Streaks::so_far(run),
        left: timed.iter().map(Block::series).counts(),
        total: timed.len(),
        ..Books::default()
    });
    let mut nodes = Vec::new();
    for testbed in first.testbed.nodes() {
        nodes.push(NodeLoop {
            place: testbed.place_in(&run.manifest).context("a node is not one of the run's")?,
            sampler: Sampler { testbed, last: testbed.probes.clone(), ..*first },
            folder,
            books: &books,
            warmups: &warmups,
            warm: HashSet::new(),
        });
    }
    let (mut looks, mut decided, mut turn) = (Looks::default(), HashSet::new(), 0);
    for stretch in timed.chunk_by(|before, next| !is_look_between(before, next)) {
        let workload = &stretch[0].workload.name;
        if !decided.contains(workload) && looks.stops_before(stretch, folder, observer)? {
            decided.insert(workload);
        }
        let rounds = stretch.chunk_by(|a, b| is_same_variant(a, b) && a.round == b.round);
        let rounds = rounds.filter(|round| !decided.contains(&round[0].workload.name)).collect();
        take_rounds(&mut nodes, rounds, run, &mut turn)?;
    }
    Ok(())
}

/// A look needs every round before it, so all nodes wait there.
fn is_look_between(before: &Block, next: &Block) -> bool {
    (&before.workload.name, before.round) != (&next.workload.name, next.round)
        && next.workload.early_looks().any(|look| look + 1 == next.round)
}

/// What a lost node leaves goes to the others, once they have done their own.
fn take_rounds<'a>(
    nodes: &mut Vec<NodeLoop<'a>>,
    mut rounds: Vec<Round<'a>>,
    run: &Run,
    turn: &mut usize,
) -> Result<()> {
    while !rounds.is_empty() {
        let shares = deal(std::mem::take(&mut rounds), nodes, run, turn);
        let ended = parallel::map(nodes.drain(..).zip(shares), usize::MAX, |(mut node, share)| {
            node.take_share(&share).map(|loss| (node, loss))
        });
        let mut last_reason = String::new();
        for ended in ended {
            match ended? {
                (node, None) => nodes.push(node),
                (_, Some(Loss { left, reason })) => {
                    rounds.extend(left);
                    last_reason = reason;
                }
            }
        }
        if nodes.is_empty() {
            bail!("no node is left to take samples: {last_reason}");
        }
        rounds.sort_by_key(|round| round[0].index);
    }
    Ok(())
}

/// In turn, so that each node has the same weight. A round that has samples stays on their node.
fn deal<'a>(
    rounds: Vec<Round<'a>>,
    nodes: &[NodeLoop],
    run: &Run,
    turn: &mut usize,
) -> Vec<Vec<Round<'a>>> {
    let mut homes = HashMap::new();
    for sample in run.samples.iter().filter(|sample| !sample.warmup) {
        let home = nodes.iter().position(|node| Some(node.place) == sample.node);
        homes.extend(home.map(|home| ((sample.workload.as_str(), sample.round), home)));
    }
    let mut shares = vec![Vec::new(); nodes.len()];
    for round in rounds {
        let home =
            homes.entry((round[0].workload.name.as_str(), round[0].round)).or_insert_with(|| {
                *turn += 1;
                (*turn - 1) % nodes.len()
            });
        shares[*home].push(round);
    }
    shares
}

fn is_same_variant(a: &Block, b: &Block) -> bool {
    a.workload.name == b.workload.name && a.labels == b.labels
}

/// What the nodes keep together.
#[derive(Default)]
struct Books<'a> {
    streaks: Streaks<'a>,
    /// The blocks that each series has yet to store. One that was given up has none.
    left: HashMap<Series<'a>, usize>,
    /// Every node warms up, and the first to do so stores its samples.
    stored_warmups: HashSet<usize>,
    done: usize,
    total: usize,
}

/// A node that takes no more samples.
struct Loss<'a> {
    left: Vec<Round<'a>>,
    reason: String,
}

struct NodeLoop<'a> {
    /// Among the run's nodes.
    place: usize,
    sampler: Sampler<'a>,
    folder: &'a Folder,
    books: &'a Mutex<Books<'a>>,
    warmups: &'a [Block<'a>],
    /// The warm-up blocks that it has taken.
    warm: HashSet<usize>,
}

impl<'a> NodeLoop<'a> {
    fn books(&self) -> MutexGuard<'a, Books<'a>> {
        lock(self.books)
    }

    fn name(&self) -> &str {
        self.sampler.testbed.host.name.as_deref().unwrap_or_default()
    }

    /// An error is an interrupt, or a fault of the run folder.
    fn take_share(&mut self, share: &[Round<'a>]) -> Result<Option<Loss<'a>>> {
        for (done, round) in share.iter().enumerate() {
            if let Err(reason) = self.take_round(round)? {
                let name = self.name();
                self.sampler.observer.warn(&format!("{name} takes no more samples: {reason}"));
                let event = EventKind::NodeLost { node: self.place, reason: reason.clone() };
                record(self.books, self.folder, event)?;
                return Ok(Some(Loss { left: share[done..].to_vec(), reason }));
            }
        }
        Ok(None)
    }

    /// The inner error is why the node is given up.
    fn take_round(&mut self, round: Round<'a>) -> Result<Result<(), String>> {
        let warmups = self.warmups.iter().filter(|block| is_same_variant(block, &round[0]));
        let warmups = warmups.filter(|block| self.warm.insert(block.index)).collect_vec();
        let mut taken = Vec::new();
        for block in warmups.into_iter().chain(round) {
            if self.books().left.get(&block.series()).is_none_or(|left| *left == 0) {
                continue;
            }
            let Books { done, total, .. } = *self.books();
            let progress = Progress { done, total, time_left: None, later_workloads: 0 };
            self.sampler.observer.begin(block, progress);
            match self.take_block(block)? {
                Ok(samples) => taken.push((block, samples)),
                Err(reason) => return Ok(Err(reason)),
            }
            self.books().done += usize::from(!block.warmup && done + 1 < total);
        }
        self.store(taken).map(Ok)
    }

    /// Takes it again after a fault of the cluster. Gives the last cause if that keeps happening.
    fn take_block(&mut self, block: &Block) -> Result<Result<Vec<Sample>, String>> {
        let (testbed, mut pauses) = (self.sampler.testbed, PAUSES.into_iter());
        let (backend, books, folder) = (&testbed.backend, self.books, self.folder);
        let suspended =
            |seconds| record(books, folder, EventKind::Suspended { block: block.index, seconds });
        loop {
            let taken = self.sampler.take_undisturbed(block, &suspended);
            // What the backend knows explains an error best, and can spoil a sample that has none.
            let error = match backend.check_health().and(taken) {
                Ok((samples, _)) => return Ok(Ok(samples)),
                Err(error) => error,
            };
            backend.clock().check_interrupt()?;
            let reason = format!("{error:#}");
            let Some(pause) = pauses.next() else { return Ok(Err(reason)) };
            self.sampler.observer.warn(&format!(
                "this sample of {} in {} is dropped and taken again on {}: {reason}",
                block.arm,
                block.workload.name,
                self.name()
            ));
            record(
                books,
                folder,
                EventKind::Retaken { block: block.index, node: self.place, reason },
            )?;
            backend.clock().sleep(pause)?;
        }
    }

    fn store(&self, mut taken: Vec<(&'a Block<'a>, Vec<Sample>)>) -> Result<()> {
        let (mut books, Sampler { run, observer, .. }) = (self.books(), &self.sampler);
        taken.retain(|(block, _)| !block.warmup || books.stored_warmups.insert(block.index));
        let samples = taken.iter().flat_map(|(_, samples)| samples).cloned().collect_vec();
        self.folder.append(&samples).context("cannot store a sample")?;
        for (block, samples) in &taken {
            observer.end(block, samples);
            let failures = books.streaks.add(block, samples);
            let left = books.left.entry(block.series()).or_default();
            *left = left.saturating_sub(usize::from(!block.warmup));
            if failures >= run.manifest.protocol.schedule.give_up_after && *left > 0 {
                *left = 0;
                give_up(block, failures, samples, self.folder, *observer)?;
            }
        }
        Ok(())
    }
}

fn record(books: &Mutex<Books>, folder: &Folder, event: EventKind) -> Result<()> {
    let _one_writer = books.lock();
    folder.record(event)
}
