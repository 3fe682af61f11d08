//! Takes a run's missing blocks: all nodes at once, and one sample at a time on each.
//!
//! A host is a pool of one. This module deals the rounds out and stops at the looks, `node_loop`
//! takes one node's share, and `progress` is what the nodes keep together. A run of many
//! sessions first takes those, in `sessions`.

mod estimate;
mod node_loop;
mod progress;
mod sessions;

use std::collections::HashMap;

use anyhow::{Result, bail};

use self::node_loop::{LostNode, NodeLoop};
use self::progress::SharedProgress;
use super::looks::Looks;
use super::sampler::Sampler;
use super::{Observer, Testbed};
use crate::base::parallel;
use crate::plan::Block;
use crate::store::{EventKind, Folder, Run};

/// The blocks of one variant in one round: one for each arm.
type RoundBlocks<'a> = &'a [Block<'a>];

/// An error is a fault of the host or an interrupt. The block that it hit stays missing.
pub fn measure(
    testbed: &Testbed,
    run: &Run,
    folder: &Folder,
    attempt: u32,
    observer: &dyn Observer,
) -> Result<()> {
    if let Err(error) = take_all(testbed, run, folder, attempt, observer) {
        // On a full disk this fails too, and the first error is the one to tell.
        let _ = folder.record(EventKind::Stopped { reason: format!("{error:#}") });
        return Err(error);
    }
    folder.record(EventKind::Finished)
}

fn take_all(
    testbed: &Testbed,
    run: &Run,
    folder: &Folder,
    attempt: u32,
    observer: &dyn Observer,
) -> Result<()> {
    let after_sessions;
    let mut run = run;
    if run.manifest.fleet.is_some() {
        after_sessions = sessions::take_all(testbed, run, folder, attempt, observer)?;
        run = &after_sessions;
    }
    let root = &Folder::protocol_in(folder.path());
    let mut remaining = run.remaining_blocks();
    if run.manifest.tuning.is_some() && attempt == 1 {
        // Every arm has just done the work in the screening.
        remaining.retain(|block| !block.warmup);
    }
    let progress = SharedProgress::new(run, &remaining, testbed.nodes().count(), folder, observer);
    let (warmups, timed): (Vec<_>, Vec<_>) = remaining.into_iter().partition(|it| it.warmup);

    let mut dealer = Dealer { nodes: Vec::new(), run, turn: 0 };
    for testbed in testbed.nodes() {
        let last = testbed.probes.clone();
        let sampler = Sampler { testbed, run, root, attempt, observer, last };
        dealer.nodes.push(NodeLoop::new(sampler, &progress, &warmups)?);
    }
    let mut looks = Looks::default();
    for stretch in timed.chunk_by(|before, next| !is_pause_between(before, next)) {
        // A workload that has stopped gets no further look.
        let Some(first) = stretch.iter().position(|it| progress.is_wanted(it)) else { continue };
        let stretch = &stretch[first..];
        for workload in looks.stop_before(stretch, folder, observer)? {
            progress.stop_workload(&workload);
        }
        let rounds = stretch.chunk_by(is_same_round);
        let wanted = rounds.filter(|round| round.iter().any(|block| progress.is_wanted(block)));
        dealer.take(wanted.collect())?;
    }
    Ok(())
}

/// A look needs every round before it, so all nodes wait there.
fn is_pause_between(before: &Block, next: &Block) -> bool {
    let begins_round = before.workload.name != next.workload.name || before.round != next.round;
    begins_round && next.workload.early_looks().any(|look| look + 1 == next.round)
}

fn is_same_round(a: &Block, b: &Block) -> bool {
    a.workload.name == b.workload.name && a.labels == b.labels && a.round == b.round
}

/// Shares rounds out among the nodes that still take samples.
struct Dealer<'a> {
    nodes: Vec<NodeLoop<'a>>,
    run: &'a Run,
    /// How many rounds have been dealt to whichever node was next.
    turn: usize,
}

impl<'a> Dealer<'a> {
    /// What a lost node leaves goes to the others, once they have done their own.
    fn take(&mut self, mut rounds: Vec<RoundBlocks<'a>>) -> Result<()> {
        while !rounds.is_empty() {
            let shares = self.deal(std::mem::take(&mut rounds));
            let work = self.nodes.drain(..).zip(shares);
            let ended = parallel::map(work, usize::MAX, |(mut node, share)| {
                node.take_share(&share).map(|lost| (node, lost))
            });
            let mut last_reason = String::new();
            for ended in ended {
                match ended? {
                    (node, None) => self.nodes.push(node),
                    (_, Some(LostNode { left, reason })) => {
                        rounds.extend(left);
                        last_reason = reason;
                    }
                }
            }
            if self.nodes.is_empty() {
                bail!("no node is left to take samples: {last_reason}");
            }
            rounds.sort_by_key(|round| round[0].index);
        }
        Ok(())
    }

    /// In turn, so that each node has the same weight. A round that has samples stays on their
    /// node.
    fn deal(&mut self, rounds: Vec<RoundBlocks<'a>>) -> Vec<Vec<RoundBlocks<'a>>> {
        let mut homes = HashMap::new();
        for sample in self.run.samples.iter().filter(|sample| !sample.warmup) {
            if let Some(home) = self.nodes.iter().position(|node| node.place == sample.node) {
                homes.insert((sample.workload.as_str(), sample.round), home);
            }
        }
        let mut shares = vec![Vec::new(); self.nodes.len()];
        for round in rounds {
            let key = (round[0].workload.name.as_str(), round[0].round);
            let home = homes.entry(key).or_insert_with(|| {
                let next = self.turn % self.nodes.len();
                self.turn += 1;
                next
            });
            shares[*home].push(round);
        }
        shares
    }
}
