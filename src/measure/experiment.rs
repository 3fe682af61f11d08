//! The protocol with the command line applied, and a record of how that departs from it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use itertools::Itertools;

use super::choice::{choose, choose_arms, choose_limits};
use super::fleet;
use super::logged_image::LoggedImage;
use crate::model::Trace;
use crate::protocol::{self, Arm, Kind, Protocol, Registration, Source, Storage, Way, Workload};
use crate::sessions;
use crate::store::Fleet;

/// The rounds after which `--until-decided` looks.
pub(super) const LOOKS: [u32; 8] = [5, 7, 10, 15, 20, 30, 50, 100];

/// What the command line changes in a protocol. Each field is the flag of the same name, which
/// `cli/overrides.rs` describes.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub runtimes: Vec<String>,
    pub workloads: Vec<String>,
    pub rounds: Option<u32>,
    pub until_decided: bool,
    /// Keeps `--trace` from implying `--until-decided`.
    pub fixed_rounds: bool,
    pub no_control: bool,
    pub cpus: Option<f64>,
    pub memory: Option<ByteSize>,
    pub trace: Vec<PathBuf>,
    pub sessions: Option<PathBuf>,
    pub sample: Option<usize>,
    pub repo: Option<PathBuf>,
    pub image: Option<String>,
    pub ways: Vec<Way>,
    pub storage: Option<Storage>,
    pub paced: bool,
    pub allow_installs: bool,
    pub allow_unfaithful: bool,
}

pub struct Experiment {
    pub source: Source,
    /// With only the workloads to run.
    pub protocol: Protocol,
    /// The arms to probe. The control is not one of them.
    pub arms: Vec<Arm>,
    pub registration: Registration,
    pub deviations: Vec<String>,
    pub leaves_out_workloads: bool,
    pub allow_unfaithful: bool,
    pub traces: BTreeMap<String, Trace>,
    /// As the manifest keeps them.
    pub repos: BTreeMap<String, String>,
    /// What importing the traces had to say.
    pub warnings: Vec<String>,
    /// What was chosen for the user, such as a session's commit.
    pub notes: Vec<String>,
    /// Set if `--trace` holds many sessions. Their traces are not read yet.
    pub fleet: Option<Fleet>,
    pub(super) logged_image: Option<LoggedImage>,
}

impl Experiment {
    pub fn new(source: Source, overrides: &Overrides) -> Result<Self> {
        let mut experiment = Self {
            protocol: source.protocol.clone(),
            registration: source.registration()?,
            source,
            arms: Vec::new(),
            deviations: Vec::new(),
            leaves_out_workloads: false,
            allow_unfaithful: overrides.allow_unfaithful,
            traces: BTreeMap::new(),
            repos: BTreeMap::new(),
            warnings: Vec::new(),
            notes: Vec::new(),
            fleet: None,
            logged_image: None,
        };
        for (workload, repo) in experiment.source.protocol.repos() {
            experiment
                .repos
                .insert(workload.into(), protocol::tree_hash(&experiment.source.root.join(repo))?);
        }
        experiment.choose_arms(overrides)?;
        let limits = &mut experiment.protocol.limits;
        experiment.deviations.extend(choose_limits(limits, overrides.cpus, overrides.memory));
        let mut own_replay = None;
        if !overrides.trace.is_empty() {
            experiment.replay_own(overrides)?;
            let mut workloads = experiment.protocol.workloads.iter();
            let replay = workloads.find(|workload| matches!(workload.kind, Kind::Replay(_)));
            own_replay = replay.map(|workload| workload.name.clone());
        }
        experiment.choose_workloads(overrides)?;
        experiment.choose_image(overrides)?;
        experiment.choose_ways(overrides)?;
        experiment.choose_storage(overrides)?;
        experiment.choose_looks(overrides);
        if overrides.allow_installs {
            experiment.allow_installs();
        }
        // --workloads may have left it out.
        let own_replay = own_replay.filter(|name| experiment.protocol.workload(name).is_some());
        if let Some(name) = &own_replay
            && let Some(found) = fleet::find(overrides)?
        {
            experiment.replay_many(name, found, overrides)?;
        } else {
            experiment.read_replay_inputs()?;
            if let Some(name) = &own_replay {
                experiment.use_logged_surroundings(name, overrides)?;
            }
            experiment.pace(overrides.paced)?;
        }
        experiment.protocol.validate()?;
        let arms = experiment.arm_names().len();
        experiment.protocol.check_scale(arms, |name| experiment.traces.get(name))?;
        Ok(experiment)
    }

    /// For single files, once they are read.
    fn use_logged_surroundings(&mut self, workload: &str, overrides: &Overrides) -> Result<()> {
        // A pipe has been read by now.
        if let ([log], None) = (&overrides.trace[..], &overrides.repo)
            && (log.is_file() || log.is_dir())
            && let [session] = &sessions::find(&overrides.trace, None)?.sessions[..]
        {
            self.use_checkout(session)?;
        }
        self.allow_logged_timeouts();
        self.note_logged_image(workload, overrides);
        Ok(())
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
        let runtimes = protocol.add_sandboxes(&overrides.runtimes)?;
        let (arms, deviation) = choose_arms(protocol, &self.source.root, &runtimes)?;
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
        self.leaves_out_workloads = all.iter().any(|it| !it.optional && !workloads.contains(it));
        if let Some(rounds) = overrides.rounds {
            // Beside workloads that are timed, more rounds are meant for those.
            let only_checks = workloads.iter().all(Workload::is_checks);
            let mut changed = Vec::new();
            for workload in workloads.iter_mut().filter(|it| only_checks || !it.is_checks()) {
                let before = std::mem::replace(&mut workload.rounds, rounds);
                changed
                    .extend((before != rounds).then(|| format!("{before} for {}", workload.name)));
            }
            if !changed.is_empty() {
                self.deviations
                    .push(format!("--rounds {rounds} in place of {}", changed.join(", ")));
            }
        }
        self.protocol.workloads = workloads;
        Ok(())
    }

    /// Gives looks to each workload that has verdicts and registers none of its own.
    fn choose_looks(&mut self, overrides: &Overrides) {
        let implied =
            !overrides.trace.is_empty() && overrides.rounds.is_none() && self.source.is_shipped();
        let least = self.protocol.statistics.min_samples;
        let usable = LOOKS.into_iter().filter(|look| *look as usize >= least).collect_vec();
        let mut workloads = self.protocol.workloads.iter();
        let can_stop = workloads.any(|it| usable.first().is_some_and(|first| *first < it.rounds));
        let flag = match overrides.until_decided {
            true => "--until-decided",
            false if implied && can_stop && !overrides.fixed_rounds => "--trace",
            false => return,
        };
        if !can_stop {
            self.warnings.push(
                "--until-decided: no workload has enough rounds to stop early; raise the limit \
                 with --rounds"
                    .into(),
            );
        }
        let mut changed = Vec::new();
        for workload in &mut self.protocol.workloads {
            if workload.is_compared() && workload.looks.is_none() {
                let looks = usable.iter().copied().filter(|look| *look < workload.rounds);
                workload.looks = Some(looks.collect());
                changed.push(workload.name.as_str());
            }
        }
        if !changed.is_empty() {
            let names = changed.join(", ");
            self.deviations.push(format!("{flag} let {names} stop early, with the paired method"));
        }
    }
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
    fn other_limits_are_deviations_and_the_protocols_own_are_none() {
        let limited = |cpus, memory| {
            let overrides = Overrides { cpus, memory, ..Default::default() };
            Experiment::new(Source::shipped("default").unwrap(), &overrides).unwrap()
        };
        let small = limited(Some(0.5), Some(ByteSize::gib(1)));
        let limits = &small.protocol.limits;
        assert_eq!((limits.cpus, limits.memory), (Some(0.5), Some(ByteSize::gib(1))));
        assert_eq!(
            small.deviations,
            ["--cpus 0.5 in place of 2", "--memory 1.0 GiB in place of 2.0 GiB"]
        );
        assert_eq!(limited(Some(2.0), Some(ByteSize::gib(2))).deviations, [""; 0]);
    }

    #[test]
    fn an_experiment_knows_that_workloads_were_left_out() {
        let leaves_out = |workloads: &str| {
            let workloads = workloads.split(',').map(Into::into).collect();
            let overrides = Overrides { workloads, ..Default::default() };
            let experiment =
                Experiment::new(Source::shipped("quick").unwrap(), &overrides).unwrap();
            experiment.leaves_out_workloads
        };
        assert_eq!([leaves_out("startup"), leaves_out("")], [true, false]);
    }

    #[test]
    fn until_decided_is_a_deviation_and_a_trace_implies_it_unless_rounds_are_given() {
        let looks = |overrides: Overrides| {
            let experiment = Experiment::new(Source::shipped("default").unwrap(), &overrides);
            let Experiment { protocol, deviations, .. } = experiment.unwrap();
            let listed = deviations.iter().any(|deviation| deviation.contains("stop early"));
            (protocol.workloads[0].looks.clone(), listed)
        };
        let plain = Overrides::default();
        assert_eq!(looks(plain.clone()), (None, false));
        let asked = Overrides { until_decided: true, ..plain.clone() };
        assert_eq!(looks(asked), (Some(vec![5, 7, 10, 15, 20]), true));
        let trace = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/replay/add-csv-export.json");
        let own = Overrides { trace: vec![trace.into()], ..plain };
        assert_eq!(looks(own.clone()), (Some(vec![5, 7]), true));
        assert_eq!(looks(Overrides { rounds: Some(8), ..own }), (None, false));
    }

    #[test]
    fn a_logs_longer_timeout_raises_a_shipped_protocols_up_to_an_hour() {
        let folder = tempfile::tempdir().unwrap();
        let limit_with = |seconds: u64| {
            let path = folder.path().join("log.json");
            let steps = serde_json::json!([{"kind": "command", "command": "make"}]);
            let trace = serde_json::json!({"format": 3, "timeout": seconds, "steps": steps});
            std::fs::write(&path, trace.to_string()).unwrap();
            let overrides = Overrides { trace: vec![path], ..Default::default() };
            let experiment = Experiment::new(Source::shipped("quick").unwrap(), &overrides);
            let workloads = experiment.unwrap().protocol.workloads;
            workloads.iter().find(|it| it.name == "agent-replay").unwrap().timeout.as_secs()
        };
        assert_eq!([60, 600, 86_400].map(limit_with), [120, 600, 3600]);
    }

    #[test]
    fn the_root_file_system_leaves_out_a_container_for_each_command_unless_that_is_asked_for() {
        let trace = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/replay/add-csv-export.json");
        let with = |ways: &[Way]| {
            let overrides = Overrides {
                trace: vec![trace.into()],
                ways: ways.to_vec(),
                storage: Some(Storage::Rootfs),
                ..Default::default()
            };
            Experiment::new(Source::shipped("quick").unwrap(), &overrides)
        };
        let experiment = with(&[]).unwrap();
        let variants =
            experiment.protocol.workload("agent-replay").unwrap().kind.describe().variants();
        assert_eq!(
            variants.iter().map(|labels| labels.values().join(" ")).collect_vec(),
            ["rootfs add-csv-export one-container", "rootfs add-csv-export exec-per-command"]
        );
        let error = with(&[Way::ContainerPerCommand]).err().unwrap().to_string();
        assert!(error.contains("--storage volume"), "{error}");
    }

    #[test]
    fn an_unknown_arm_names_the_nearest() {
        let error = with("runc,kata-qmeu", None).err().unwrap().to_string();
        assert!(error.contains("did you mean kata-qemu?"), "{error}");
    }
}
