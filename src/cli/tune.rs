//! `bench tune`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use rustix::process::{Resource, getrlimit};

use super::engine::EngineArg;
use super::progress::Display;
use super::{WrongUsage, busy, output, privileges, run};
use crate::backend::State;
use crate::base::interrupt::Interrupted;
use crate::base::text::{nearest, printable};
use crate::measure::{self, Experiment, Overrides, Search};
use crate::model::{Isolation, Risk, hypervisor_in_protocol};
use crate::protocol::{Arm, Catalogue, Flag, Installed, Selection};
use crate::report::{Block, Document, Section, Table, terminal};
use crate::{gvisor, kata};

const LONGEST_BUDGET: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(clap::Args)]
#[group(skip)]
#[command(
    mut_arg("rounds", |it| it.help("Confirm the winner in this many rounds [default: until the gain is decided, from 5 to 20]")),
    mut_arg("sample", |it| it.help("Of many sessions, tune on this many of those with the most commands [default: 3]")),
    mut_arg("runtimes", |it| it.help("The arms from which --runtime takes its default")),
    mut_arg("until_decided", |it| it.help("Stop confirming once the gain has a verdict, and take --rounds as a limit [default without --rounds]")),
    mut_arg("ways", |it| it.help("How to run a trace's commands [default: the protocol's; with --trace, the agent's own, or else one-container]")),
    mut_arg("node_agent", |it| it.hide(true)),
    mut_arg("agent_image", |it| it.hide(true)),
    mut_arg("context", |it| it.hide(true)),
    mut_arg("namespace", |it| it.hide(true)),
    mut_arg("nodes", |it| it.hide(true)),
    mut_arg("registry", |it| it.hide(true)),
    mut_arg("allow_network", |it| it.hide(true)),
    mut_arg("dry_run", |it| it.help("List the candidates, and start nothing")),
)]
pub struct Args {
    /// The arm to start from [default: the protocol's first of gVisor or Kata]
    #[arg(long, value_name = "NAME", conflicts_with = "resume")]
    runtime: Option<String>,
    /// Give that arm a gVisor flag that you use today, as in --from=--directfs=false; may be
    /// repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, conflicts_with = "resume")]
    from: Vec<String>,
    /// The time for trying settings and confirming the best, such as 10m; building images is extra
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = budget, conflicts_with = "resume")]
    budget: Duration,
    /// Screen every candidate on whole sessions, within half of the budget [default: choose in
    /// about two minutes, on their costliest steps]
    #[arg(long, conflicts_with = "resume")]
    thorough: bool,
    /// Try only these settings, whatever their risk [default: all that have none]
    #[arg(long, value_delimiter = ',', value_name = "A,B", conflicts_with = "resume")]
    settings: Vec<String>,
    /// Also try the settings that have this risk
    #[arg(long, value_parser = risk_parser(), value_delimiter = ',', value_name = "RISK", conflicts_with = "resume")]
    allow: Vec<Risk>,
    /// Add the settings and combinations in this file to the built-in ones
    #[arg(long, value_name = "FILE", conflicts_with = "resume")]
    candidates: Option<PathBuf>,
    #[command(flatten)]
    run: run::Args,
}

fn budget(text: &str) -> Result<Duration> {
    let budget = humantime::parse_duration(text)?;
    ensure!(
        !budget.is_zero() && budget <= LONGEST_BUDGET,
        "it must be above 0, and at most 7 days"
    );
    Ok(budget)
}

fn risk_parser() -> impl TypedValueParser<Value = Risk> {
    PossibleValuesParser::new(Risk::ALL.map(Risk::name))
        .try_map(|name| Risk::named(&name).ok_or("it is not a risk"))
}

pub fn run(args: Args) -> Result<()> {
    // What is left to do is the confirmation, which is a run like any other.
    if args.run.resume.is_some() {
        return run::run(args.run);
    }
    args.run.engine.check()?;
    let refusal = "tune's candidates cannot be measured on Kubernetes, because a pod cannot give \
                   its runtime flags; tune with Docker on a machine of the same kind";
    let engine = args.run.engine.docker().ok_or_else(|| WrongUsage(refusal.into()))?;
    busy::with("reading the protocol, its traces and its files");
    let search = plan(&args)?;
    if args.run.dry_run {
        return output::result(printable(&describe(&search)), None);
    }
    busy::end();
    let folder = start(search, engine, &args.run)?;
    run::conclude(&folder, args.run.strict)
}

fn plan(args: &Args) -> Result<Search> {
    let mut catalogue = Catalogue::shipped()?;
    if let Some(file) = &args.candidates {
        catalogue = catalogue.with_file(file)?;
    }
    let overrides =
        Overrides { fixed_rounds: true, until_decided: false, ..args.run.overrides.to_overrides() };
    let mut experiment = Experiment::new(args.run.source.open()?, &overrides)?;
    experiment.notes.iter().for_each(|note| output::note(note));
    experiment.warnings.iter().for_each(|warning| output::warn(warning));
    if !overrides.trace.is_empty() && overrides.ways.is_empty() {
        experiment.keep_to_one_way();
    }
    let mut start = experiment.arm_to_tune(args.runtime.as_deref())?;
    if !args.from.is_empty() {
        start.set(&starting_flags(&args.from, &start)?)?;
        experiment.deviations.push(format!("--from gave {} {}", start.name, args.from.join(" ")));
    }
    let selection = selection(args, &catalogue, &start)?;
    let root = experiment.source.root.clone();
    let placed = |arm: &Arm| Arm {
        kata_config: arm.kata_config.as_ref().map(|path| root.join(path)),
        ..arm.clone()
    };
    let installed =
        installed(&placed(&start)).with_context(|| format!("cannot tune {}", start.name))?;
    let mut proposals = catalogue.propose(&start, &installed, &selection)?;
    for proposal in proposals.iter_mut().filter(|it| it.arm.isolation == Isolation::Kata) {
        // Where the files are missing, the candidate's probe says so.
        proposal.candidate.kata = kata::files(&placed(&proposal.arm)).ok().map(|(files, _)| files);
    }
    let Overrides { rounds, until_decided, .. } = args.run.overrides.to_overrides();
    let mut search = Search::new(experiment, start, proposals, args.budget, rounds)?;
    if until_decided || rounds.is_none() {
        search.stop_when_decided()?;
    }
    if args.thorough {
        search.be_thorough();
    }
    Ok(search)
}

fn starting_flags(from: &[String], start: &Arm) -> Result<Vec<Flag>, WrongUsage> {
    if start.isolation != Isolation::Gvisor {
        let name = &start.name;
        return Err(WrongUsage(format!(
            "--from takes gVisor's flags; set up {name} in a protocol"
        )));
    }
    Flag::parse_all(from).map_err(|word| {
        WrongUsage(format!("--from: {word:?} is not a flag; write it as --from=--name=value"))
    })
}

fn selection(args: &Args, catalogue: &Catalogue, start: &Arm) -> Result<Selection> {
    let own = catalogue.settings.iter().filter(|setting| setting.isolation == start.isolation);
    let known = own.map(|setting| setting.name.as_str()).collect_vec();
    let names = args.settings.iter().map(|name| name.trim().to_owned()).collect_vec();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!(WrongUsage(format!(
            "--settings: {} has no {unknown:?}; did you mean {}? It has {}. --candidates adds more",
            start.name,
            nearest(unknown, known.iter().copied()).unwrap_or_default(),
            known.join(", ")
        )));
    }
    Ok(Selection { names, risks: args.allow.clone() })
}

fn installed(arm: &Arm) -> Result<Installed> {
    if arm.isolation == Isolation::Kata {
        let (files, cache) =
            kata::files(arm).map_err(|missing| anyhow!("{missing}. Fix: {}", missing.fix))?;
        return Ok(Installed::kata(hypervisor_in_protocol(&files.hypervisor).into(), cache));
    }
    let program = arm.program();
    let defaults = gvisor::flags(arm.program())?;
    if let Some(flag) = arm.flags()?.iter().find(|flag| !defaults.contains_key(&flag.name)) {
        let nearest = nearest(&flag.name, defaults.keys().map(String::as_str)).unwrap_or_default();
        bail!("{program} has no --{}; did you mean --{nearest}?", flag.name);
    }
    let open_files = getrlimit(Resource::Nofile).maximum;
    Ok(Installed { defaults, has_kvm: kata::host_has_kvm(), open_files })
}

fn start(search: Search, engine: EngineArg, args: &run::Args) -> Result<PathBuf> {
    let id = measure::new_id();
    let state = State::open()?;
    let (out, _lock) = run::claim_folder(args, &id, &state)?;
    let display = Display::new();
    let Experiment { protocol, arms, .. } = &search.experiment;
    let mut testbed =
        engine.probe_private(protocol, arms, args.privileges, &state, &id, &display)?;
    testbed.allow_pulls(args.pull);
    display.not_measured(&testbed.not_measured);
    let started = search.start(&testbed, id, &out, args.strict, &display);
    let (run, folder) = started.inspect_err(|error| {
        if error.is::<Interrupted>() {
            output::note(
                "The screening was interrupted, so nothing is saved and nothing can be resumed.",
            );
        }
    })?;
    if args.explain {
        measure::ask_to_explain(&run, &folder, &display)?;
    }
    run::measure(testbed, &run, &folder, 1, &state, args.privileges, display)?;
    Ok(out)
}

fn describe(search: &Search) -> String {
    let Experiment { protocol, arms, .. } = &search.experiment;
    let tuning = &search.tuning;
    let flags =
        protocol.arm(&tuning.start).map(|arm| arm.args.join(" ")).filter(|it| !it.is_empty());
    let (least, most) = search.rounds();
    let title = format!(
        "Tuning {}{} on {}, for up to {}. The best candidate is then confirmed in {} rounds.",
        tuning.start,
        flags.map(|flags| format!(" ({flags})")).unwrap_or_default(),
        protocol.workloads.iter().map(|workload| &workload.name).join(", "),
        humantime::format_duration(Duration::from_secs_f64(tuning.budget)),
        [least, most].iter().dedup().join(" to "),
    );
    let mut table = Table::new(&["Settings", "Change", "Left out because"]);
    let mut prices = Vec::new();
    for candidate in &tuning.candidates {
        let names = candidate.settings.iter().map(|setting| &setting.name).join(", ");
        if let [alone] = &candidate.settings[..] {
            prices.push(format!("{names}: {}", alone.gives_up));
        }
        let reason = candidate.reason.clone().unwrap_or_default();
        table.rows.push(vec![names, candidate.changes().join(" "), reason]);
    }
    table.drop_empty_columns();
    let mut blocks = vec![Block::Table(table)];
    blocks.extend(privileges::describe(arms).map(Block::Output));
    let sections = vec![
        Section::main("", blocks),
        Section::main("What each gives up", vec![Block::List(prices)]),
    ];
    terminal::render(&Document { title, sections })
}
