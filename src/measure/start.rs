//! From a probed engine to a run folder: a new one, or one that is taken up again.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;

use super::abilities::NO_SHARED_VOLUME;
use super::pool::SiteFacts;
use super::replay::OWN_REPO;
use super::{Experiment, Observer, Testbed, drift, fleet, installs, trial};
use crate::analysis;
use crate::base::build::Build;
use crate::base::parallel;
use crate::model::{ArmFacts, Trace};
use crate::protocol::{Arm, Kind, PageCache, Protocol, Source, Way};
use crate::store::{EventKind, FORMAT, Folder, Manifest, Run};

/// Sorts by time, and does not meet that of another run in the same second.
pub fn new_id() -> String {
    format!(
        "{}-{:04x}",
        Timestamp::now().strftime("%Y%m%d-%H%M%S"),
        crate::base::random::unique() >> 48
    )
}

/// Builds the images, tries the user's traces and writes the folder.
///
/// With `strict`, everything asked for must be measurable.
pub fn start(
    experiment: Experiment,
    testbed: &Testbed,
    id: String,
    out: &Path,
    strict: bool,
    observer: &dyn Observer,
) -> Result<(Run, Folder)> {
    for warning in analysis::unequal_arms(&testbed.arms, &experiment.protocol) {
        observer.warn(&warning.message);
    }
    let allow_unfaithful = experiment.allow_unfaithful;
    let (run, source) = draft(experiment, testbed, id, strict, observer)?;
    let tried = trial::replay_once(testbed, &run, &source.root, allow_unfaithful, observer)?;
    tried.forecast.iter().for_each(|forecast| observer.note(forecast));
    let folder = create_folder(out, &run, &source)?;
    Ok((run, folder))
}

/// A run that is planned and has its images, but no folder yet.
pub(super) fn draft(
    mut experiment: Experiment,
    testbed: &Testbed,
    id: String,
    strict: bool,
    observer: &dyn Observer,
) -> Result<(Run, Source)> {
    experiment.use_logged_image(testbed, observer)?;
    let leaves_out_workloads = experiment.leaves_out_workloads;
    let many = experiment.fleet.take();
    let Experiment {
        source, mut protocol, arms, registration, mut deviations, traces, repos, ..
    } = experiment;
    ensure!(
        !strict || testbed.not_measured.is_empty(),
        "--strict: not everything that was asked for can be measured"
    );
    check_comparable(&protocol, &testbed.arms)?;
    check_page_cache(&protocol, testbed, observer)?;
    deviations.extend(arms.iter().filter_map(|arm| other_flags(arm, &testbed.arms)));
    if testbed.backends_of_arms().any(|(_, backend)| !backend.capabilities().shares_volumes) {
        for deviation in keep_to_one_container(&mut protocol) {
            ensure!(!strict, "--strict: {deviation}");
            observer.warn(&deviation);
            deviations.push(deviation);
        }
    }

    let SiteFacts { host, pool, engine, backends } = testbed.facts();
    let mut manifest = Manifest {
        format: FORMAT,
        id,
        bench_version: env!("CARGO_PKG_VERSION").into(),
        build: Some(Build::current()),
        started: Timestamp::now(),
        protocol_hash: source.hash_with(&repos)?,
        registration,
        deviations,
        leaves_out_workloads,
        host,
        pool,
        engine,
        backends,
        arms: with_control(&protocol, &testbed.arms),
        not_measured: testbed.not_measured.clone(),
        images: BTreeMap::new(),
        repos,
        planned: 0,
        redacted: false,
        plan: Default::default(),
        tuning: None,
        fleet: None,
        protocol,
    };
    if let Some(many) = many {
        fleet::enter(many, &mut manifest, testbed)?;
    }
    manifest.plan = manifest.new_plan();
    manifest.planned = manifest.plan.blocks();
    ensure!(
        manifest.planned > 0 || manifest.fleet.is_some(),
        "none of the workloads can be measured"
    );
    ensure!(
        hold_repos(&manifest, testbed)? == manifest.repos,
        "the repository changed while bench was starting; stop what writes to it, and run again"
    );
    fleet::pull_named_images(&manifest.protocol, testbed, observer)?;
    fleet::announce_images(&manifest, &source.root, testbed, observer)?;
    prepare_images(&mut manifest, &traces, &source.root, testbed, observer)?;

    let run = Run {
        manifest,
        samples: Vec::new(),
        events: Vec::new(),
        traces,
        studies: Vec::new(),
        sessions: Vec::new(),
    };
    Ok((run, source))
}

pub(super) fn create_folder(out: &Path, run: &Run, source: &Source) -> Result<Folder> {
    Folder::create(out, run, |_| source.copy_to(&Folder::protocol_in(out), true))
}

/// Checks that nothing has changed, and marks the break. Gives the number of this attempt.
pub fn resume(
    run: &Run,
    path: &Path,
    testbed: &Testbed,
    observer: &dyn Observer,
) -> Result<(Folder, u32)> {
    let then = &run.manifest;
    if let Some(lost) = testbed.not_measured.iter().find(|lost| {
        !then
            .not_measured
            .iter()
            .any(|old| (&old.runtime, &old.workload) == (&lost.runtime, &lost.workload))
    }) {
        bail!("cannot resume: {} was measured before, and cannot be now", lost.what());
    }
    check_page_cache(&then.protocol, testbed, observer)?;
    let source = Source::open(&Folder::protocol_in(path))?;
    let SiteFacts { host, pool, engine, backends } = testbed.facts();
    let mut now = Manifest {
        format: FORMAT,
        bench_version: env!("CARGO_PKG_VERSION").into(),
        repos: hold_repos(then, testbed)?,
        host,
        pool,
        engine,
        backends,
        arms: with_control(&then.protocol, &testbed.arms),
        protocol_hash: source.hash_with(&then.repos)?,
        ..then.clone()
    };
    // Before the images too, which may take minutes to build.
    refuse_changes(&drift::changes(then, &now))?;
    fleet::pull_named_images(&now.protocol, testbed, observer)?;
    prepare_images(&mut now, &run.traces, &source.root, testbed, observer)?;
    refuse_changes(&drift::changed_images(then, &now))?;

    let resumes = run.events.iter().filter_map(|event| match event.kind {
        EventKind::Resumed { attempt, .. } => Some(attempt),
        _ => None,
    });
    let attempt =
        resumes.chain(run.samples.iter().map(|sample| sample.attempt)).max().unwrap_or(1) + 1;
    let done = run
        .samples
        .iter()
        .filter(|sample| !sample.warmup)
        .map(|sample| sample.block)
        .dedup()
        .count();
    let folder = Folder::reopen(path)?;
    // A finished run is opened again only to be explained, and its samples are still of one attempt.
    if !run.is_finished() {
        folder.record(EventKind::Resumed { attempt, done })?;
    }
    Ok((folder, attempt))
}

/// Takes the snapshots that all samples get. Gives the manifest's hashes as they are now.
pub(super) fn hold_repos(
    manifest: &Manifest,
    testbed: &Testbed,
) -> Result<BTreeMap<String, String>> {
    let mut hashes = manifest.repos.clone();
    for (workload, repo) in manifest.protocol.repos() {
        let key = if manifest.repos.contains_key(OWN_REPO) { OWN_REPO } else { workload };
        hashes.insert(key.into(), testbed.trees.hold(repo)?);
    }
    Ok(hashes)
}

fn refuse_changes(changes: &[String]) -> Result<()> {
    ensure!(
        changes.is_empty(),
        "cannot resume, because new samples would not be comparable with the old:\n  {}\nUndo that, or start a new run; this one can still be reported",
        changes.join("\n  ")
    );
    Ok(())
}

/// Takes the way with a container for each command out of the replays that have others.
fn keep_to_one_container(protocol: &mut Protocol) -> Vec<String> {
    let way = Way::ContainerPerCommand;
    let mut deviations = Vec::new();
    for workload in &mut protocol.workloads {
        if let Kind::Replay(replay) = &mut workload.kind
            && replay.ways.len() > 1
            && replay.ways.contains(&way)
        {
            replay.ways.retain(|other| *other != way);
            let way = way.name();
            let name = &workload.name;
            deviations.push(format!("--engine left {way} out of {name}: {NO_SHARED_VOLUME}"));
        }
    }
    deviations
}

fn check_comparable(protocol: &Protocol, arms: &[ArmFacts]) -> Result<()> {
    let baseline = &protocol.baseline;
    ensure!(
        arms.iter().any(|arm| arm.name == *baseline),
        "the baseline, {baseline}, cannot be measured, so nothing can be compared"
    );
    ensure!(
        arms.len() > 1,
        "only the baseline, {baseline}, can be measured, so there is nothing to compare with it"
    );
    Ok(())
}

fn check_page_cache(protocol: &Protocol, testbed: &Testbed, observer: &dyn Observer) -> Result<()> {
    if protocol.schedule.page_cache == PageCache::Cold {
        testbed.node().can_drop_page_cache()?;
        observer.warn("the protocol asks for a cold page cache: the whole host's will be emptied before every sample, which slows everything else on it");
    }
    Ok(())
}

/// The user's engine may run a runtime with other flags than the protocol registers.
fn other_flags(arm: &Arm, measured: &[ArmFacts]) -> Option<String> {
    let facts = measured.iter().find(|facts| facts.name == arm.name && facts.path.is_some())?;
    let show = |args: &[String]| if args.is_empty() { "no flags".into() } else { args.join(" ") };
    let same = arm.args.iter().sorted().eq(facts.args.iter().sorted());
    (!same).then(|| {
        format!(
            "Docker runs {} with {}, where the protocol has {}",
            arm.name,
            show(&facts.args),
            show(&arm.args)
        )
    })
}

fn with_control(protocol: &Protocol, arms: &[ArmFacts]) -> Vec<ArmFacts> {
    let baseline = arms.iter().find(|arm| arm.name == protocol.baseline);
    let control = protocol
        .control
        .clone()
        .zip(baseline)
        .map(|(name, baseline)| ArmFacts { name, ..baseline.clone() });
    arms.iter().cloned().chain(control).collect()
}

/// Has each backend make the images that its arms need, and records their ids.
pub(super) fn prepare_images(
    manifest: &mut Manifest,
    traces: &BTreeMap<String, Trace>,
    root: &Path,
    testbed: &Testbed,
    observer: &dyn Observer,
) -> Result<()> {
    // The baseline comes first, since its ids are the run's own.
    let arms = testbed.arms.iter().sorted_by_key(|arm| arm.name != manifest.protocol.baseline);
    let arms = arms.collect_vec();
    let mut needed = Vec::new();
    let awaits_image = manifest.fleet.as_ref().is_some_and(|fleet| fleet.awaits_image);
    for workload in manifest.measurable_workloads() {
        if awaits_image && workload.image == fleet::FIRST_IMAGE {
            continue;
        }
        let able = arms.iter().filter(|arm| !manifest.leaves_out(&arm.name, &workload.name));
        needed.extend(able.map(|arm| (workload.image.clone(), *arm)));
    }
    manifest.images.clear();
    for (key, arm) in needed.iter().unique_by(|(key, arm)| (key, &arm.backend)) {
        let mut id = prepare_image(&manifest.protocol, key, arm, root, testbed, observer)?;
        for workload in manifest.measurable_workloads().filter(|it| it.image == *key) {
            if let Kind::Replay(replay) = &workload.kind {
                let backend = &*testbed.rig(&arm.name, &manifest.protocol).backend;
                id = installs::image_for(
                    backend,
                    &id,
                    replay,
                    traces,
                    root,
                    &manifest.id,
                    observer,
                )?;
            }
        }
        let usual = manifest.images.entry(key.clone()).or_insert_with(|| id.clone());
        let backend = manifest.backends.iter_mut().find(|backend| backend.name == arm.backend);
        if let Some(backend) = backend.filter(|_| *usual != id) {
            backend.images.insert(key.clone(), id);
        }
    }
    Ok(())
}

/// The id of an image in an arm's backend, which must be the same on every node.
fn prepare_image(
    protocol: &Protocol,
    key: &str,
    arm: &ArmFacts,
    root: &Path,
    testbed: &Testbed,
    observer: &dyn Observer,
) -> Result<String> {
    let image = protocol.images.get(key);
    let image = image.with_context(|| format!("the protocol has no image {key}"))?;
    let ids = parallel::map(testbed.nodes(), usize::MAX, |node| {
        let backend = &node.rig(&arm.name, protocol).backend;
        backend.prepare_image(key, image, root, &|message| observer.note(message))
    });
    let mut ids: Vec<String> = ids.into_iter().try_collect()?;
    ensure!(
        ids.iter().all_equal(),
        "the nodes have different images under the name of image {key} ({}); name one by its digest",
        ids.iter().unique().join(", ")
    );
    Ok(ids.swap_remove(0))
}
