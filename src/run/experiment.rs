//! The protocol with the command line applied, and a record of how that departs from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::protocol::{
    self, Arm, Compare, Image, Kind, Protocol, Registration, Replay, Source, Storage, Way,
};
use crate::text;
use crate::transcript::{self, Trace};

/// The key under which `--image` joins the protocol's images.
const OWN_IMAGE: &str = "own-image";

/// The key of `--repo` among the manifest's hashes. No workload can have this name.
pub(super) const OWN_REPO: &str = "--repo";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Overrides {
    /// The protocol's arms to measure, the baseline among them [default: all but the optional]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub runtimes: Vec<String>,
    /// The protocol's workloads to run [default: all but the optional]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub workloads: Vec<String>,
    /// Rounds of every workload, in place of the protocol's
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: Option<u32>,
    /// Leave out the control arm, and with it the noise floor
    #[arg(long)]
    pub no_control: bool,
    /// Replay this trace or transcript, in place of the protocol's workloads; may be repeated
    #[arg(long, value_name = "FILE")]
    pub trace: Vec<PathBuf>,
    /// The checkout that the trace works on; it is copied, and never changed
    #[arg(long, value_name = "DIR", requires = "trace")]
    pub repo: Option<PathBuf>,
    /// An image in your Docker that has the trace's tools [default: the protocol's]
    #[arg(long, value_name = "IMAGE", requires = "trace")]
    pub image: Option<String>,
}

/// A name on the command line that the protocol does not have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownName(String);

pub struct Experiment {
    pub source: Source,
    /// With only the workloads to run.
    pub protocol: Protocol,
    /// The arms to probe. The control is not one of them.
    pub arms: Vec<Arm>,
    pub registration: Registration,
    pub deviations: Vec<String>,
    pub traces: BTreeMap<String, Trace>,
    /// As the manifest keeps them.
    pub repos: BTreeMap<String, String>,
    /// What importing the traces had to say.
    pub warnings: Vec<String>,
}

impl Experiment {
    pub fn new(source: Source, overrides: &Overrides) -> Result<Self> {
        let mut experiment = Self {
            protocol: source.protocol.clone(),
            registration: source.registration()?,
            source,
            arms: Vec::new(),
            deviations: Vec::new(),
            traces: BTreeMap::new(),
            repos: BTreeMap::new(),
            warnings: Vec::new(),
        };
        for (workload, repo) in repos(&experiment.source.protocol) {
            experiment
                .repos
                .insert(workload.into(), protocol::tree_hash(&experiment.source.root.join(repo))?);
        }
        experiment.choose_arms(overrides)?;
        if !overrides.trace.is_empty() {
            experiment.replay_own(overrides)?;
        }
        experiment.choose_workloads(overrides)?;
        experiment.read_replay_inputs()?;
        experiment.protocol.validate()?;
        Ok(experiment)
    }

    /// The arms in the plan, if every probe succeeds.
    pub fn arm_names(&self) -> Vec<&str> {
        self.arms
            .iter()
            .map(|arm| arm.name.as_str())
            .chain(self.protocol.control.as_deref())
            .collect()
    }

    fn choose_arms(&mut self, overrides: &Overrides) -> Result<()> {
        let protocol = &mut self.protocol;
        let (arms, deviation) = choose_arms(protocol, &self.source.root, &overrides.runtimes)?;
        self.arms = arms;
        self.deviations.extend(deviation);
        if overrides.no_control
            && let Some(control) = protocol.control.take()
        {
            self.deviations.push(format!("--no-control left out {control}"));
        }
        Ok(())
    }

    fn choose_workloads(&mut self, overrides: &Overrides) -> Result<()> {
        let all = &self.protocol.workloads;
        let (mut workloads, deviation) =
            choose("--workloads", &overrides.workloads, all, |it| (&it.name, it.optional))?;
        ensure!(
            !workloads.is_empty(),
            "every workload of the protocol is optional; name some with --workloads"
        );
        self.deviations.extend(deviation);
        if let Some(rounds) = overrides.rounds {
            let changed = workloads.iter().filter(|workload| workload.rounds != rounds);
            let changed = changed
                .map(|workload| format!("{} for {}", workload.rounds, workload.name))
                .join(", ");
            if !changed.is_empty() {
                self.deviations.push(format!("--rounds {rounds} in place of {changed}"));
            }
            workloads.iter_mut().for_each(|workload| workload.rounds = rounds);
        }
        self.protocol.workloads = workloads;
        Ok(())
    }

    /// Turns the protocol's replay into one of the user's traces, and keeps idle memory beside it.
    fn replay_own(&mut self, overrides: &Overrides) -> Result<()> {
        let protocol = &mut self.protocol;
        let (workload, replay) = (protocol.workloads.iter_mut())
            .find_map(|workload| match &workload.kind {
                Kind::Replay(replay) => Some((replay.clone(), workload)),
                _ => None,
            })
            .map(|(replay, workload)| (workload, replay))
            .context("--trace takes its rounds and time-out from the protocol's replay workload, and this one has none")?;
        let repo = overrides
            .repo
            .as_ref()
            .map(fs_err::canonicalize)
            .transpose()
            .context("cannot use --repo")?;
        ensure!(repo.as_ref().is_none_or(|repo| repo.is_dir()), "--repo must be a folder");
        workload.description = Some("The commands and edits of your own agent.".into());
        workload.kind = Kind::Replay(Replay {
            traces: overrides.trace.iter().map(std::path::absolute).try_collect()?,
            compare: Compare::Each,
            storage: vec![Storage::Volume],
            ways: vec![Way::OneContainer, Way::ExecPerCommand, Way::ContainerPerCommand],
            files: None,
            repo,
            setup: Vec::new(),
            concurrency: Vec::new(),
            ..replay
        });
        let name = workload.name.clone();
        let traces = text::count(overrides.trace.len(), "trace");
        self.deviations.push(format!(
            "--trace put {traces} of the user's in place of the protocol's workloads and hypotheses"
        ));
        if let Some(repo) = &overrides.repo {
            self.repos.insert(OWN_REPO.into(), protocol::tree_hash(repo)?);
            self.deviations.push("--repo gave the repository".into());
        }
        if let Some(reference) = &overrides.image {
            workload.image = OWN_IMAGE.into();
            protocol.images.insert(
                OWN_IMAGE.into(),
                Image { reference: Some(reference.clone()), ..Image::default() },
            );
            self.deviations.push("--image gave the image".into());
        }
        for workload in &mut protocol.workloads {
            workload.optional = workload.name != name
                && (workload.optional || !matches!(workload.kind, Kind::Idle(_)));
        }
        protocol.hypotheses.clear();
        Ok(())
    }

    /// Reads the traces, and makes each path one that holds wherever the run folder goes.
    fn read_replay_inputs(&mut self) -> Result<()> {
        let mut origins: BTreeMap<String, PathBuf> = BTreeMap::new();
        for workload in &mut self.protocol.workloads {
            let Kind::Replay(replay) = &mut workload.kind else { continue };
            if let Some(repo) = &mut replay.repo {
                *repo = fs_err::canonicalize(self.source.root.join(&repo))?;
            }
            for path in &mut replay.traces {
                let origin = self.source.root.join(&path);
                let name = unused_name(&origin, &origins);
                if !self.traces.contains_key(&name) {
                    let imported = transcript::open(&origin)?;
                    ensure!(
                        !imported.trace.steps.is_empty(),
                        "{} has no step to replay; `bench replay import` says what was left out",
                        origin.display()
                    );
                    self.warnings.extend(imported.warnings);
                    self.traces.insert(name.clone(), imported.trace);
                }
                *path = format!("{name}.json").into();
                origins.insert(name, origin);
            }
            replay.traces = replay.traces.iter().unique().cloned().collect();
        }
        Ok(())
    }
}

/// The arms to probe, with their paths starting from `root`, and how the choice deviates.
pub fn choose_arms(
    protocol: &Protocol,
    root: &Path,
    asked: &[String],
) -> Result<(Vec<Arm>, Option<String>)> {
    let asked = asked.iter().filter(|name| !protocol.is_control(name)).cloned().collect_vec();
    let (mut arms, deviation) =
        choose("--runtimes", &asked, &protocol.arms, |arm| (&arm.name, arm.optional))?;
    for arm in &mut arms {
        arm.kata_config = arm
            .kata_config
            .as_ref()
            .map(|path| std::path::absolute(root.join(path)))
            .transpose()?;
    }
    Ok((arms, deviation))
}

/// The workloads that have a `repo`, by name.
pub(super) fn repos(protocol: &Protocol) -> impl Iterator<Item = (&str, &Path)> {
    protocol.workloads.iter().filter_map(|workload| match &workload.kind {
        Kind::Replay(replay) => Some((workload.name.as_str(), replay.repo.as_deref()?)),
        _ => None,
    })
}

/// Two files called `session.jsonl` are two traces, and are never pooled.
fn unused_name(origin: &Path, taken: &BTreeMap<String, PathBuf>) -> String {
    let stem = transcript::name(origin);
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let mut names = std::iter::once(stem.clone()).chain(numbered);
    names.find(|name| taken.get(name).is_none_or(|other| other == origin)).unwrap_or_default()
}

/// The items asked for, in the protocol's order, and how that differs from its own choice.
fn choose<T: Clone>(
    flag: &str,
    asked: &[String],
    all: &[T],
    describe: impl Fn(&T) -> (&String, bool),
) -> Result<(Vec<T>, Option<String>), UnknownName> {
    let names = || all.iter().map(|item| describe(item).0.as_str());
    let asked = asked.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect_vec();
    if let Some(unknown) = asked.iter().find(|name| !names().contains(*name)) {
        let nearest = text::nearest(unknown, names()).unwrap_or_default();
        return Err(UnknownName(format!(
            "{flag}: the protocol has no {unknown:?}; did you mean {nearest}? It has {}. To add one, edit a copy from `bench protocol init`",
            names().join(", ")
        )));
    }
    let usual = |item: &T| !describe(item).1;
    let chosen = |item: &T| {
        if asked.is_empty() { usual(item) } else { asked.contains(&describe(item).0.as_str()) }
    };
    let differences =
        [("left out", false), ("added", true)].into_iter().filter_map(|(verb, is_chosen)| {
            let items =
                all.iter().filter(|item| chosen(item) == is_chosen && usual(item) != is_chosen);
            let names = items.map(|item| describe(item).0).join(", ");
            (!names.is_empty()).then(|| format!("{verb} {names}"))
        });
    let differences = { differences }.join(", and ");
    let deviation = (!differences.is_empty()).then(|| format!("{flag} {differences}"));
    Ok((all.iter().filter(|item| chosen(item)).cloned().collect(), deviation))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(runtimes: &str, rounds: Option<u32>) -> Result<Experiment> {
        let runtimes = runtimes.split(',').map(Into::into).collect();
        let overrides = Overrides { runtimes, rounds, ..Default::default() };
        Experiment::new(Source::shipped("default").unwrap(), &overrides)
    }

    #[test]
    fn naming_the_protocols_own_arms_in_any_order_is_no_deviation() {
        let experiment = with("kata-clh,runsc,runc,kata-qemu", None).unwrap();
        assert_eq!(experiment.deviations, [""; 0]);
        assert_eq!(
            experiment.arm_names(),
            ["runc", "runsc", "kata-qemu", "kata-clh", "runc-control"]
        );
    }

    #[test]
    fn other_arms_and_rounds_are_deviations_and_the_control_stays() {
        let experiment = with("runc,runsc-ptrace", Some(10)).unwrap();
        assert_eq!(experiment.arm_names(), ["runc", "runsc-ptrace", "runc-control"]);
        assert_eq!(
            experiment.deviations[0],
            "--runtimes left out runsc, kata-qemu, kata-clh, and added runsc-ptrace"
        );
        assert!(experiment.deviations[1].starts_with("--rounds 10 in place of 30 for startup"));
    }

    #[test]
    fn an_unknown_arm_names_the_nearest() {
        let error = with("runc,kata-qmeu", None).err().unwrap().to_string();
        assert!(error.contains("did you mean kata-qemu?"), "{error}");
    }

    #[test]
    fn traces_that_share_a_file_name_get_names_of_their_own() {
        let taken = BTreeMap::from([("log".to_owned(), PathBuf::from("/a/log.json"))]);
        assert_eq!(unused_name(Path::new("/a/log.json"), &taken), "log");
        assert_eq!(unused_name(Path::new("/b/log.jsonl"), &taken), "log-2");
    }
}
