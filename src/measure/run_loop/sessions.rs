//! Deals the sessions of a run out: each node takes the next of the draw as soon as it is free.
//!
//! A session that has begun is always finished, so the sessions that count are the first of the
//! draw, and not the quickest.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use crate::analysis::fleet::StoppingRule;
use crate::base::parallel::{self, lock};
use crate::base::text::count;
use crate::measure::fleet::{self, Turn, Turns};
use crate::measure::sampler::{Halt, Sampler};
use crate::measure::{Observer, Progress, Testbed};
use crate::store::{EventKind, Fleet, Folder, Run, TakenSession};

/// So many of the first sessions get a second round, to show how much rounds differ.
const SESSIONS_WITH_NOISE: usize = 5;
/// In a folder of up to so many, the rounds' noise is all the doubt there is, and every session does.
const SMALL_FLEET: usize = 20;

/// Takes the sessions that are still wanted. Gives the run as it then is, ready for its plan.
pub(super) fn take_all(
    testbed: &Testbed,
    run: &Run,
    folder: &Folder,
    attempt: u32,
    observer: &dyn Observer,
) -> Result<Run> {
    let fleet = run.manifest.fleet.as_ref().context("the run has no sessions")?;
    let root = &Folder::protocol_in(folder.path());
    let queue = Mutex::new(Queue::new(run, fleet, folder));
    let record = |event: EventKind| lock(&queue).folder.record(event);
    let mut nodes = Vec::new();
    for testbed in testbed.nodes() {
        let last = testbed.probes.clone();
        let sampler = Sampler { testbed, run, root, attempt, observer, last };
        nodes.push(Turns { sampler, fleet, record: &record });
    }

    // A lost node hands its session back, perhaps after the others have found nothing left to do.
    while lock(&queue).has_next() {
        let ended = parallel::map(std::mem::take(&mut nodes), usize::MAX, |mut node| {
            take_turns(&mut node, &queue).map(|()| node)
        });
        let mut last_reason = String::new();
        for ended in ended {
            match ended {
                Ok(node) => nodes.push(node),
                Err(Halt::NodeLost(reason)) => last_reason = reason,
                Err(Halt::RunStopped(error)) => return Err(error),
            }
        }
        if nodes.is_empty() {
            bail!("no node is left to take samples: {last_reason}");
        }
    }
    for Turns { sampler, .. } in &nodes {
        let patience = run.manifest.protocol.schedule.settle_timeout;
        sampler.testbed.node().settle(&sampler.last, patience)?;
    }

    let run = Run::open(folder.path())?;
    let replayed = lock(&queue).replayed;
    if !run.sessions.iter().any(TakenSession::is_replayed) {
        let hindered = run.sessions.iter().filter_map(|session| session.not_replayed.as_ref());
        let fixes = hindered.unique_by(|why| why.kind).map(|why| &why.fix).join(" ");
        bail!("no session could be replayed, for the reasons above. {fixes}");
    }
    let found = count(fleet.sessions.len(), "session");
    observer.note(&format!("Replayed {replayed} of {found}."));
    if let Some(sample) = fleet.sample.filter(|sample| replayed < *sample) {
        observer.warn(&format!("--sample asks for {sample}, and no more can be replayed"));
    }
    fleet::adopt_first_image(&run, testbed, folder, observer)?;

    let run = Run::open(folder.path())?;
    if run.manifest.fleet.as_ref().is_some_and(|fleet| fleet.explain) {
        fleet::ask_to_explain(&run, folder, observer)?;
    }
    Ok(run)
}

/// Until the queue has nothing more for this node.
fn take_turns(node: &mut Turns, queue: &Mutex<Queue>) -> Result<(), Halt> {
    let Sampler { testbed, run, observer, .. } = node.sampler;
    loop {
        let Some(turn) = lock(queue).next() else { return Ok(()) };
        let name = &node.fleet.sessions[turn.place].name;
        observer.note(&format!("Session {}: {name}", turn.place + 1));
        let stored = node.take(turn).and_then(|session| Ok(lock(queue).store(session)?));
        let Err(halt) = stored else { continue };
        let mut queue = lock(queue);
        queue.hand_back(turn);
        match &halt {
            Halt::RunStopped(_) => queue.waiting.clear(),
            Halt::NodeLost(reason) => {
                let name = testbed.host.name.as_deref().unwrap_or_default();
                observer.warn(&format!("{name} takes no more samples: {reason}"));
                let node = testbed.place_in(&run.manifest).unwrap_or_default();
                queue.folder.record(EventKind::NodeLost { node, reason: reason.clone() })?;
            }
        }
        return Err(halt);
    }
}

/// What the nodes keep together. They also write through it, so the folder has one writer at a time.
struct Queue<'a> {
    fleet: &'a Fleet,
    folder: &'a Folder,
    /// With every session that is stored.
    run: Run,
    /// Places in the draw.
    waiting: BTreeSet<usize>,
    /// How many nodes are in a turn.
    busy: usize,
    /// The draw has got this far. What waits before it was cut short, and is taken in any case.
    drawn: usize,
    rule: StoppingRule,
    replayed: usize,
    is_precise: bool,
}

impl<'a> Queue<'a> {
    fn new(run: &Run, fleet: &'a Fleet, folder: &'a Folder) -> Self {
        let mut run = run.clone();
        let drawn = run.sessions.last().map_or(0, |session| session.place + 1);
        // It costs little to try these again, and the user may have brought what they lacked.
        run.sessions.retain(|session| session.setting.is_some());
        let mut waiting: BTreeSet<_> = (0..fleet.sessions.len()).collect();
        for session in &run.sessions {
            waiting.remove(&session.place);
        }
        let rule = StoppingRule::default();
        let mut queue = Self {
            fleet,
            folder,
            run,
            waiting,
            busy: 0,
            drawn,
            rule,
            replayed: 0,
            is_precise: false,
        };
        queue.look();
        queue
    }

    fn look(&mut self) {
        self.replayed = self.rule.replayed(&self.run);
        self.is_precise = self.fleet.sample.is_none() && self.rule.is_met(&self.run);
    }

    /// Those that are replayed, or may turn out to be.
    fn begun(&self) -> usize {
        self.busy + self.replayed
    }

    fn has_next(&self) -> bool {
        let Some(&place) = self.waiting.first() else { return false };
        match self.fleet.sample {
            Some(sample) => self.begun() < sample,
            None => place < self.drawn || !self.is_precise,
        }
    }

    fn next(&mut self) -> Option<Turn> {
        if !self.has_next() {
            return None;
        }
        let done = self.begun();
        let total = self.fleet.sample.unwrap_or(done + self.waiting.len());
        let place = self.waiting.pop_first()?;
        self.busy += 1;
        self.drawn = self.drawn.max(place + 1);
        Some(Turn {
            place,
            shows_noise: done < SESSIONS_WITH_NOISE || self.fleet.sessions.len() <= SMALL_FLEET,
            progress: Progress { done, total, time_left: None, later_workloads: 0 },
        })
    }

    fn store(&mut self, session: TakenSession) -> Result<()> {
        self.folder.add_session(&session).context("cannot store a session")?;
        self.busy -= 1;
        let before = self.run.sessions.partition_point(|other| other.place < session.place);
        self.run.sessions.insert(before, session);
        self.look();
        Ok(())
    }

    fn hand_back(&mut self, turn: Turn) {
        self.busy -= 1;
        self.waiting.insert(turn.place);
    }
}
