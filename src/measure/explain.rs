//! `--explain`: once every sample is stored, traces each workload's steps and prices what they do.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, Result};
use itertools::Itertools;

use super::kinds::Context;
use super::kinds::steps::untimed;
use super::{Observer, Testbed, fleet};
use crate::analysis::variant_name;
use crate::base::text::last_line;
use crate::model::{ByOperation, Conditions, Failure, Fault, Label, Probes, Study};
use crate::protocol::{Topic, Workload};
use crate::store::{Folder, Run};

/// Each in a new sandbox, with the arms taking turns.
const PROBE_ROUNDS: usize = 5;
/// A traced step gets this many times as long as the slowest timed one, if its own limit is less.
const TRACING_SLOWDOWN: f64 = 20.0;

/// Stores an empty study for each variant that has no whole one. A resume then knows what is
/// wanted, and a report that it is missing.
pub fn ask_to_explain(run: &Run, folder: &Folder, observer: &dyn Observer) -> Result<()> {
    let manifest = &run.manifest;
    if manifest.fleet.is_some() {
        return fleet::ask_to_explain(run, folder, observer);
    }
    let mut wanted = Vec::<Study>::new();
    for block in manifest.blocks() {
        let has_steps = block.workload.kind.facts().topic == Topic::Work;
        // What several sandboxes at once lose is mostly waiting for each other.
        if !has_steps
            || Label::Concurrency.of(&block.labels).is_some()
            || manifest.protocol.is_control(block.arm)
            || manifest.protocol.is_for_wraps(block.arm)
        {
            continue;
        }
        let asked = Study::asked(&block.workload.name, block.labels, &manifest.protocol.baseline);
        let place =
            wanted.iter().position(|study| study.same_variant(&asked)).unwrap_or_else(|| {
                wanted.push(asked);
                wanted.len() - 1
            });
        if !wanted[place].arms.iter().any(|arm| arm == block.arm) {
            wanted[place].arms.push(block.arm.to_owned());
        }
    }
    let wraps = manifest.arms.iter().filter(|arm| manifest.protocol.is_for_wraps(&arm.name));
    let wraps = wraps.map(|arm| &arm.name).join(", ");
    if !wraps.is_empty() {
        observer.note(&format!(
            "--explain leaves out {wraps}. It prices what commands do, and a wrap's cost is its own \
             start before each of them, which --protocol growth measures."
        ));
        wanted.retain(|study| study.arms.len() > 1);
    } else if wanted.is_empty() {
        observer.warn(
            "--explain has nothing to do: it needs a `steps` or `replay` workload without `concurrency`",
        );
    }
    wanted.retain(|asked| !run.studies.iter().any(|old| old.same_variant(asked) && old.is_whole()));
    wanted.iter_mut().for_each(|study| study.arms.sort());
    folder.add_studies(&wanted)
}

/// Takes the studies that were asked for. An error is a fault of the host or an interrupt.
pub fn explain(testbed: &Testbed, folder: &Folder, observer: &dyn Observer) -> Result<()> {
    if !folder.has_studies() {
        return Ok(());
    }
    // With the samples that were just taken.
    let whole = Run::open(folder.path())?;
    let root = Folder::protocol_in(folder.path());
    let mut last = Vec::new();
    // Prices depend on the image and the storage, and on nothing else of a workload.
    let mut priced = BTreeMap::new();
    for asked in whole.studies.iter().filter(|study| study.is_pending()) {
        let of_session = fleet::restore(asked, &whole, &root, testbed, observer)?;
        let run = of_session.as_ref().unwrap_or(&whole);
        let mut explainer = Explainer { testbed, run, folder, observer, last };
        let mut workloads = run.manifest.protocol.workloads.iter();
        let workload = workloads.find(|workload| workload.name == asked.workload);
        let workload = workload.with_context(|| format!("no workload {}", asked.workload))?;
        observer.note(&format!("Explaining {}.", variant_name(&asked.workload, &asked.labels)));
        let mut study = asked.clone();
        explainer.trace(&mut study, workload)?;
        explainer.count_throttling(&mut study, workload)?;
        let image = run.manifest.images.get(&workload.image).cloned();
        let key = (image, Label::Storage.of(&asked.labels), &asked.arms);
        study.probes = match priced.get(&key) {
            Some(probes) => Probes::clone(probes),
            None => explainer.probe(&study, workload)?,
        };
        last = explainer.last;
        priced.insert(key, study.probes.clone());
        folder.add_studies(&[study]).context("cannot store what was counted")?;
    }
    Ok(())
}

/// With what else the host did meanwhile, as a sample has it.
fn watched_probe_times(context: &Context) -> Result<(ByOperation<f64>, Conditions), Fault> {
    let conditions = context.node.watch_conditions(context.protocol.schedule.pause)?;
    Ok((untimed::probe_times(context)?, conditions()))
}

struct Explainer<'a> {
    testbed: &'a Testbed,
    run: &'a Run,
    folder: &'a Folder,
    observer: &'a dyn Observer,
    /// The sandboxes that were made last.
    last: Vec<String>,
}

impl Explainer<'_> {
    fn trace(&mut self, study: &mut Study, workload: &Workload) -> Result<()> {
        let patient = Workload { timeout: self.limit(study, workload), ..workload.clone() };
        for arm in study.arms.clone() {
            self.observer.status(&format!("tracing its steps under {arm}"));
            let counts = arm == study.counted_in;
            let pass =
                self.in_arm(study, &patient, &arm, |context| untimed::pass(context, counts))?;
            if let Some(failure) = &pass.failure {
                self.failed("tracing", &arm, failure)?;
            }
            study.passes.insert(arm, pass);
        }
        Ok(())
    }

    fn count_throttling(&mut self, study: &mut Study, workload: &Workload) -> Result<()> {
        let Some(limit) = self.run.manifest.protocol.limits.cpus else { return Ok(()) };
        if self.run.manifest.host.cpus.is_some_and(|cpus| limit >= f64::from(cpus)) {
            return Ok(());
        }
        for arm in study.arms.clone() {
            self.observer.status(&format!("counting how long it is throttled under {arm}"));
            let steps = match self.in_arm(study, workload, &arm, untimed::throttling) {
                Ok(Ok(steps)) => Some(steps),
                Ok(Err(reason)) => {
                    self.observer.note(&format!("Throttling is unknown under {arm}: {reason:#}."));
                    None
                }
                Err(fault) => {
                    let failure = fault.of_arm()?;
                    self.failed("counting throttling", &arm, &failure)?;
                    None
                }
            };
            study.throttled.insert(arm, steps);
        }
        Ok(())
    }

    /// A step that never ended when it was timed does not raise the limit: it would only be waited
    /// for longer.
    fn limit(&self, study: &Study, workload: &Workload) -> Duration {
        let samples = self.run.samples.iter().filter(|sample| study.covers(sample));
        let ended = samples.flat_map(|s| &s.reading.steps).filter(|step| step.exit_code.is_some());
        let slowest = ended.map(|step| step.guest_seconds).fold(0.0, f64::max);
        let needed = Duration::try_from_secs_f64(slowest * TRACING_SLOWDOWN).unwrap_or_default();
        workload.timeout.max(needed)
    }

    fn probe(&mut self, study: &Study, workload: &Workload) -> Result<Probes> {
        let mut probes = Probes::default();
        let counter = &study.counted_in;
        match self.in_arm(study, workload, counter, untimed::probe_contents) {
            Ok(contents) => probes.contents = contents,
            Err(fault) => {
                let failure = fault.of_arm()?;
                self.failed("the probes", counter, &failure)?;
                probes.failures.insert(counter.clone(), failure);
                return Ok(probes);
            }
        }
        let mut order = study.arms.iter().collect_vec();
        for round in 1..=PROBE_ROUNDS {
            self.observer.status(&format!("pricing each operation, round {round}/{PROBE_ROUNDS}"));
            for &arm in &order {
                match self.in_arm(study, workload, arm, watched_probe_times) {
                    Ok((times, conditions)) => {
                        probes.seconds.entry(arm.clone()).or_default().push(times);
                        probes.host.push(conditions);
                    }
                    Err(fault) => {
                        let failure = fault.of_arm()?;
                        self.failed("the probes", arm, &failure)?;
                        probes.failures.insert(arm.clone(), failure);
                    }
                }
            }
            order.retain(|arm| !probes.failures.contains_key(*arm));
            order.reverse();
        }
        Ok(probes)
    }

    fn in_arm<T>(
        &mut self,
        study: &Study,
        workload: &Workload,
        arm: &str,
        work: impl FnOnce(&Context) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let protocol = &self.run.manifest.protocol;
        let node = self.testbed.node();
        node.disks().check_reserve(protocol.limits.disk_reserve)?;
        node.settle(&self.last, protocol.schedule.settle_timeout)?;
        let root = Folder::protocol_in(self.folder.path());
        let status = |message: &str| self.observer.status(message);
        let context =
            self.testbed.context(self.run, &root, workload, &study.labels, arm, &status)?;
        let result = work(&context);
        self.last = context.created.into_inner().map_err(anyhow::Error::from)?;
        result
    }

    /// A dying engine or an interrupt looks like a failing sandbox, and is not held against the arm.
    fn failed(&self, what: &str, arm: &str, failure: &Failure) -> Result<()> {
        let backend = &self.testbed.rig(arm, &self.run.manifest.protocol).backend;
        backend.clock().check_interrupt()?;
        backend.check_health()?;
        backend.node().end_strays(&self.last);
        let words = [failure.cause.clone(), last_line(&failure.output)];
        let said = words.iter().filter(|words| !words.is_empty()).join(": ");
        self.observer.warn(&format!("{what} failed under {arm}: {said}"));
        Ok(())
    }
}
