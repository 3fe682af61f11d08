//! `bench run`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::overrides::OverridesArg;
use super::privileges::{self, PrivilegesArg};
use super::progress::{self, Display};
use super::source::SourceArg;
use super::target::{NetworkArg, Subject, TargetArg, flags_to_resume};
use super::{busy, output};
use crate::analysis::{self, Analysis, analyse};
use crate::backend::{Lock, State, unfinished};
use crate::base::interrupt::Interrupted;
use crate::base::text::{count, printable, quoted};
use crate::measure::{self, Experiment, Testbed};
use crate::model::Study;
use crate::plan;
use crate::report::{self, Format};
use crate::store::{EventKind, Fleet, Folder, Manifest, RESULTS, Run};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub source: SourceArg,
    #[command(flatten)]
    pub overrides: OverridesArg,
    /// Save the results in this new or empty folder [default: results/ID]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    pub engine: TargetArg,
    #[command(flatten)]
    pub network: NetworkArg,
    #[command(flatten)]
    pub privileges: PrivilegesArg,
    /// Exit with 1 if a runtime or workload is not measured, is given up or has no valid sample
    #[arg(long)]
    pub strict: bool,
    /// After the last sample, find out why each arm is slower and which system calls it lacks
    #[arg(long)]
    pub explain: bool,
    /// Pull the images that the replayed sessions need and your engine lacks
    #[arg(long)]
    pub pull: bool,
    /// Print the plan, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Continue the unfinished run in this folder, with its original settings
    #[arg(long, value_name = "DIR", conflicts_with_all = ["SourceArg", "OverridesArg", "out", "dry_run"])]
    pub resume: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let folder = match &args.resume {
        Some(folder) => resume(folder, &args)?,
        None => {
            args.engine.check()?;
            busy::with("reading the protocol, its traces and its files");
            let experiment = Experiment::new(args.source.open()?, &args.overrides.to_overrides())?;
            experiment.notes.iter().for_each(|note| output::note(note));
            experiment.warnings.iter().for_each(|warning| output::warn(warning));
            check_arms(&experiment)?;
            if args.dry_run {
                return output::result(printable(&describe_plan(&experiment)?), None);
            }
            busy::end();
            start(experiment, &args)?
        }
    };
    conclude(&folder, args.strict)
}

/// Prints the report of a run that has ended.
pub fn conclude(folder: &Path, strict: bool) -> Result<()> {
    busy::with("resampling for the intervals");
    let run = Run::open(folder)?;
    let analysis = analyse(&run);
    let text = match analysis.tuning {
        Some(_) => report::terminal::render(&report::sections::tuning_summary(&run, &analysis)),
        None => report::render_analysis(Format::Table, &run, &analysis)?,
    };
    output::result(text, None)?;
    let bench = crate::base::caller::program();
    let folder = shell_path(folder);
    output::note(&format!(
        "\nOne page to hand on: {bench} report html {folder} --brief -o answer.html\n\
         The whole study: {bench} report html {folder} -o report.html"
    ));
    check_outcome(&run, &analysis, strict)
}

/// A finished run can still have failed.
fn check_outcome(run: &Run, analysis: &Analysis, strict: bool) -> Result<()> {
    ensure!(analysis::has_valid_sample(analysis), "the run has no valid sample");
    if !strict {
        return Ok(());
    }
    let missing = run.manifest.not_measured.iter().map(|not| not.what()).join(", ");
    ensure!(missing.is_empty(), "--strict: not measured: {missing}");
    let empty = analysis::empty_series(run, analysis).join(", ");
    ensure!(empty.is_empty(), "--strict: there is no valid sample of {empty}");
    let not_replayed = run.sessions.iter().filter(|session| !session.is_replayed()).count();
    ensure!(
        not_replayed == 0,
        "--strict: {} could not be replayed",
        count(not_replayed, "session")
    );
    let gave_up = run.events.iter().any(|event| matches!(event.kind, EventKind::GaveUp { .. }));
    ensure!(!gave_up, "--strict: an arm was given up");
    ensure!(run.studies.iter().all(Study::is_whole), "--strict: a pass of --explain failed");
    Ok(())
}

fn check_arms(experiment: &Experiment) -> Result<()> {
    let baseline = &experiment.protocol.baseline;
    let arms = &experiment.arms;
    ensure!(
        arms.iter().any(|arm| arm.name == *baseline),
        "everything is compared with the baseline; add {baseline} to --runtimes"
    );
    ensure!(
        arms.len() > 1,
        "there is nothing to compare with the baseline, {baseline}; add another arm to --runtimes"
    );
    Ok(())
}

/// Where a new run goes, and the lock that keeps other runs off the host meanwhile.
pub fn claim_folder(args: &Args, id: &str, state: &State) -> Result<(PathBuf, Lock)> {
    let out = args.out.clone().unwrap_or_else(|| Path::new(RESULTS).join(id));
    let lock = state.lock(&format!("run {id} in {}", std::path::absolute(&out)?.display()))?;
    Folder::check_unused(&out)?;
    if args.out.is_none() {
        crate::base::links::refuse(Path::new(RESULTS))
            .context("give the run's folder with --out")?;
    }
    Ok((out, lock))
}

fn start(mut experiment: Experiment, args: &Args) -> Result<PathBuf> {
    let id = measure::new_id();
    let state = State::open()?;
    let (out, _lock) = claim_folder(args, &id, &state)?;
    let display = Display::new();
    if args.pull && args.engine.docker().is_none() {
        experiment.assume_logged_image(&display);
    }
    let protocol = &experiment.protocol;
    let subject =
        Subject { protocol, root: &experiment.source.root, arms: &experiment.arms, run: &id };
    let mut testbed = args.engine.probe(&subject, args.privileges, &state, &display)?;
    testbed.allow_pulls(args.pull);
    args.network.check(&testbed, protocol, &experiment.traces)?;
    display.not_measured(&testbed.not_measured);
    let (run, folder) = measure::start(experiment, &testbed, id, &out, args.strict, &display)?;
    if args.explain {
        measure::ask_to_explain(&run, &folder, &display)?;
    }
    measure(testbed, &run, &folder, 1, &state, args.privileges, display)?;
    Ok(out)
}

fn resume(path: &Path, args: &Args) -> Result<PathBuf> {
    let Args { privileges, explain, .. } = *args;
    let state = State::open()?;
    // Before the folder is read: until then, the run itself may still be adding to it.
    let _lock =
        state.lock(&format!("the resumed run in {}", std::path::absolute(path)?.display()))?;
    busy::with("reading the run");
    let run = Run::open(path)?;
    busy::end();
    let manifest = &run.manifest;
    let is_explained = !run.studies.is_empty() && run.studies.iter().all(Study::is_whole);
    let explain = explain && !is_explained;
    if run.is_finished() && !explain && !run.has_pending_studies() {
        output::note(&format!("{} is finished; there is nothing to resume.", path.display()));
        return Ok(path.to_owned());
    }
    ensure!(!manifest.redacted, "{} is a redacted copy; resume the original", path.display());
    Folder::check_resumable(path)?;
    let engine = args.engine.clone().resuming(&manifest.engine)?;
    engine.check()?;

    let measured = manifest.arms.iter().map(|arm| arm.name.clone()).collect_vec();
    let protocol = &manifest.protocol;
    let root = &Folder::protocol_in(path);
    let (arms, _) = measure::choose_arms(protocol, root, &measured)?;
    let display = Display::new();
    let prepare = || {
        let subject = Subject { protocol, root, arms: &arms, run: &manifest.id };
        let mut testbed = engine.probe(&subject, privileges, &state, &display)?;
        testbed.allow_pulls(args.pull);
        args.network.check(&testbed, protocol, &run.traces)?;
        display.not_measured(&testbed.not_measured);
        anyhow::Ok((measure::resume(&run, path, &testbed, &display)?, testbed))
    };
    let ((folder, attempt), testbed) = prepare().inspect_err(|error| {
        if error.is::<Interrupted>() {
            say_how_to_resume(path, privileges);
        }
    })?;
    if explain {
        measure::ask_to_explain(&run, &folder, &display)?;
    }
    measure(testbed, &run, &folder, attempt, &state, privileges, display)?;
    Ok(path.to_owned())
}

pub fn measure(
    testbed: Testbed,
    run: &Run,
    folder: &Folder,
    attempt: u32,
    state: &State,
    privileges: PrivilegesArg,
    display: Display,
) -> Result<()> {
    output::note(&format!("Measuring into {}.", folder.path().display()));
    unfinished::add(state, &run.manifest.id, folder.path())?;
    let mut measured = Ok(());
    if !run.is_finished() {
        measured = measure::measure(&testbed, run, folder, attempt, &display);
    }
    let measured = measured.and_then(|()| measure::explain(&testbed, folder, &display));
    drop(display);
    drop(testbed);
    if measured.is_err() {
        if run.manifest.tuning.is_some()
            && let Ok(so_far) = Run::open(folder.path())
            && let Some(answer) = report::sections::tuning_headline(&so_far, &analyse(&so_far))
        {
            output::note(&answer);
        }
        say_how_to_resume(folder.path(), privileges);
    }
    measured.and_then(|()| unfinished::remove(state, &run.manifest.id))
}

fn say_how_to_resume(folder: &Path, privileges: PrivilegesArg) {
    let mut flags = String::new();
    if let Ok(manifest) = Manifest::open(folder) {
        flags = flags_to_resume(&manifest);
        if manifest.fleet.is_some_and(|fleet| fleet.pull) {
            flags += " --pull";
        }
    }
    let bench = crate::base::caller::bench_command();
    let folder = shell_path(folder);
    output::note(&format!(
        "The run is unfinished. Continue it with:\n  {bench} run --resume {folder}{}{flags}",
        privileges.as_typed()
    ));
}

fn shell_path(path: &Path) -> String {
    quoted(&path.to_string_lossy())
}

fn describe_draw(fleet: &Fleet) -> Result<String> {
    let mut text = match fleet.sample {
        Some(sample) => format!("Sessions are drawn until {sample} are replayed"),
        None => "Sessions are drawn until the ratio is known within 10%".into(),
    };
    writeln!(text, ", in this order:\n")?;
    for session in &fleet.sessions {
        match &session.image {
            Some(image) => writeln!(text, "{}, in {image}", session.name)?,
            None => writeln!(text, "{}", session.name)?,
        }
    }
    Ok(text + "\n")
}

fn describe_plan(experiment: &Experiment) -> Result<String> {
    let protocol = &experiment.protocol;
    let arms = experiment.arm_names();
    let fleet = experiment.fleet.as_ref();
    let planned =
        protocol.workloads.iter().filter(|it| fleet.is_none_or(|f| f.workload != it.name));
    let blocks = plan::blocks(protocol, planned, &arms);
    let standing =
        if experiment.registration.entries.is_empty() { "exploratory" } else { "registered" };
    let mut text = format!("Protocol {} ({standing}): {}\n", protocol.name, protocol.question);
    writeln!(
        text,
        "Arms: {} (baseline {}). Those that fail their probe will be left out.",
        arms.join(", "),
        protocol.baseline
    )?;
    if let Some(asked) = privileges::describe(&experiment.arms) {
        writeln!(text, "{asked}")?;
    }
    for deviation in &experiment.deviations {
        writeln!(text, "Deviation: {deviation}")?;
    }
    if let Some(fleet) = fleet {
        text += &describe_draw(fleet)?;
    }
    for workload in protocol.workloads.iter().filter(|it| it.early_looks().next().is_some()) {
        let looks = workload.early_looks().join(", ");
        writeln!(text, "{} may stop after round {looks}.", workload.name)?;
    }
    let warmups = blocks.iter().filter(|block| block.warmup).count();
    writeln!(
        text,
        "{}, and {warmups} to warm up, in this order:\n",
        count(blocks.len() - warmups, "block")
    )?;
    for round in blocks.chunks(arms.len()) {
        let order = round.iter().map(|block| block.arm).join(", ");
        writeln!(
            text,
            "{}, {}: {order}",
            progress::variant(&round[0]),
            progress::round(&round[0])
        )?;
    }
    Ok(text)
}
