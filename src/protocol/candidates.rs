//! The arms that `bench tune` tries: the catalogue's settings, laid over a starting arm.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::catalogue::{HYPERVISOR, VIRTIO_FS_CACHE, kata_keys};
use super::check::{MAX_NAME, PLATFORMS};
use super::{Arm, Catalogue, Flag, Setting};
use crate::model::{Candidate, CandidateStatus, Cause, ChangedSetting, Isolation, Risk};

const PLATFORM: &str = "platform";

/// What this host's release of the runtime offers.
#[derive(Clone, Debug, Default)]
pub struct Installed {
    /// Every flag or key that it knows, with its default value where that is known.
    pub defaults: BTreeMap<String, Option<String>>,
    pub has_kvm: bool,
    /// The hard limit on open files that its sandboxes inherit, if there is one.
    pub open_files: Option<u64>,
}

impl Installed {
    /// What an installed Kata offers, given the two values in its configuration.
    pub fn kata(hypervisor: String, virtio_fs_cache: Option<String>) -> Self {
        let keys = [(HYPERVISOR, Some(hypervisor)), (VIRTIO_FS_CACHE, virtio_fs_cache)];
        let defaults = keys.map(|(key, value)| (key.to_owned(), value)).into();
        Self { defaults, has_kvm: true, open_files: None }
    }
}

/// Which settings the user asks for.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only these, whatever their risk. Empty for all.
    pub names: Vec<String>,
    pub risks: Vec<Risk>,
}

/// A candidate, and the arm that measures it.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub candidate: Candidate,
    pub arm: Arm,
    /// The causes that its settings act on. `None` if one of them does not say.
    pub helps: Option<Vec<Cause>>,
    /// One of its settings acts on volumes alone.
    pub needs_volume: bool,
}

impl Catalogue {
    /// Each setting alone, then each combination. A setting that `start` has already is not
    /// listed. One that is left out is listed with the reason, and combinations do without it.
    pub fn propose(
        &self,
        start: &Arm,
        installed: &Installed,
        selection: &Selection,
    ) -> Result<Vec<Proposal>> {
        let origin = StartingArm::new(start, installed)?;
        let mut proposals = Vec::new();
        let mut usable = Vec::new();
        for setting in self.settings.iter().filter(|it| it.isolation == start.isolation) {
            let is_named = selection.names.contains(&setting.name);
            let is_wanted = is_named || selection.names.is_empty();
            if !is_wanted || origin.changes(setting).is_empty() {
                continue;
            }
            let mut proposal = origin.with(&[setting], proposals.len())?;
            let risk = origin.risk(setting).filter(|it| !is_named && !selection.risks.contains(it));
            if let Some(reason) = origin.obstacle(setting) {
                proposal.candidate.rule_out(CandidateStatus::Unavailable, reason);
            } else if let Some(risk) = risk {
                let reason = format!("it needs --allow {}", risk.name());
                proposal.candidate.rule_out(CandidateStatus::OnRequest, reason);
            } else {
                usable.push(setting);
            }
            proposals.push(proposal);
        }
        for names in &self.combinations {
            let mut members = usable.clone();
            members.retain(|setting| names.contains(&setting.name));
            if members.len() < 2 {
                continue;
            }
            let proposal = origin.with(&members, proposals.len())?;
            if proposals.iter().all(|old| old.candidate.settings != proposal.candidate.settings) {
                proposals.push(proposal);
            }
        }
        Ok(proposals)
    }
}

/// The starting arm, and the value that it has for each flag or key.
struct StartingArm<'a> {
    arm: &'a Arm,
    installed: &'a Installed,
    values: BTreeMap<String, Option<String>>,
}

impl<'a> StartingArm<'a> {
    fn new(arm: &'a Arm, installed: &'a Installed) -> Result<Self> {
        let mut values = installed.defaults.clone();
        let own = arm.flags()?.into_iter().chain(kata_keys(&arm.hypervisor, &arm.virtio_fs_cache));
        values.extend(own.map(|flag| (flag.name, Some(flag.value))));
        Ok(Self { arm, installed, values })
    }

    fn has(&self, flag: &Flag) -> bool {
        self.values.get(&flag.name).is_some_and(|value| value.as_ref() == Some(&flag.value))
    }

    fn is_on_systrap(&self) -> bool {
        self.has(&Flag { name: PLATFORM.into(), value: "systrap".into() })
    }

    fn changes(&self, setting: &Setting) -> Vec<Flag> {
        setting.changes().into_iter().filter(|flag| !self.has(flag)).collect()
    }

    /// The setting's risk, unless the starting arm runs that risk already.
    fn risk(&self, setting: &Setting) -> Option<Risk> {
        let alike = Flag::parse_all(&setting.same_risk_as).unwrap_or_default();
        setting.risk.filter(|_| !alike.iter().any(|flag| self.has(flag)))
    }

    /// Why the setting cannot be tried on this host, if it cannot.
    fn obstacle(&self, setting: &Setting) -> Option<String> {
        self.unusable_flag(setting).or_else(|| self.lack_of_open_files(setting))
    }

    fn lack_of_open_files(&self, setting: &Setting) -> Option<String> {
        let needed = setting.needs_open_files?;
        let limit = self.installed.open_files.filter(|limit| *limit < needed)?;
        Some(format!("it needs {needed} open files, and `ulimit -Hn` is {limit} here"))
    }

    fn unusable_flag(&self, setting: &Setting) -> Option<String> {
        self.changes(setting).into_iter().find_map(|Flag { name, value }| {
            if !self.installed.defaults.contains_key(&name) {
                Some(format!("the installed release has no --{name}"))
            } else if name == PLATFORM && value == "kvm" && !self.installed.has_kvm {
                Some("this host has no KVM with hardware virtualisation".into())
            } else if name.starts_with("systrap-") && !self.is_on_systrap() {
                Some(format!("--{name} does nothing on another platform than systrap"))
            } else if name == HYPERVISOR && self.arm.kata_config.is_some() {
                Some("the arm's `kata_config` chooses the hypervisor".into())
            } else {
                None
            }
        })
    }

    /// The starting arm with `settings` laid over it. It is named after them, or by its `place`
    /// among the candidates if that name would be too long.
    fn with(&self, settings: &[&Setting], place: usize) -> Result<Proposal> {
        let names = settings.iter().map(|setting| &setting.name).join(".");
        let mut name = format!("{}.{names}", self.arm.name);
        if name.len() > MAX_NAME {
            name = format!("candidate.{}", place + 1);
        }
        let mut arm =
            Arm { name: name.clone(), runtime: None, optional: false, ..self.arm.clone() };
        if arm.isolation == Isolation::Gvisor {
            arm.path = Some(self.arm.program().to_owned());
        }
        let mut changed = Vec::new();
        for setting in settings {
            let changes = self.changes(setting);
            arm.set(&changes)?;
            changed.push(ChangedSetting {
                name: setting.name.clone(),
                changes: changes.iter().map(|flag| spelt(flag, arm.isolation)).collect(),
                gives_up: setting.gives_up.clone(),
                risk: self.risk(setting),
            });
        }
        let helps: Option<Vec<_>> = settings.iter().map(|setting| setting.helps.clone()).collect();
        Ok(Proposal {
            candidate: Candidate { name, settings: changed, ..Default::default() },
            arm,
            helps: helps.map(|each| each.concat()),
            needs_volume: settings.iter().any(|setting| setting.needs_volume),
        })
    }
}

fn spelt(flag: &Flag, isolation: Isolation) -> String {
    match isolation {
        Isolation::Kata => format!("{}={}", flag.name, flag.value),
        _ => flag.to_string(),
    }
}

impl Arm {
    /// What a private engine runs for it, unless it is Kata.
    pub fn program(&self) -> &str {
        self.path.as_deref().unwrap_or(self.runtime())
    }

    /// Its `args` as flags. It is an error if a word among them belongs to no flag.
    pub fn flags(&self) -> Result<Vec<Flag>> {
        Flag::parse_all(&self.args).map_err(|word| {
            anyhow!("{} has `{word}` in its `args`; write each as --name=value", self.name)
        })
    }

    /// Gives gVisor's flags, or Kata's keys, these values.
    pub fn set(&mut self, changes: &[Flag]) -> Result<()> {
        let mut flags = self.flags()?;
        for change in changes {
            let value = Some(change.value.clone());
            match (self.isolation, change.name.as_str()) {
                (Isolation::Kata, HYPERVISOR) => self.hypervisor = value,
                (Isolation::Kata, VIRTIO_FS_CACHE) => self.virtio_fs_cache = value,
                (_, name) => {
                    if name == PLATFORM {
                        self.platform = value.filter(|it| PLATFORMS.contains(&it.as_str()));
                    }
                    flags.retain(|flag| flag.name != name);
                    flags.push(change.clone());
                }
            }
        }
        self.args = flags.iter().map(Flag::to_string).collect();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use CandidateStatus::{NotTried, OnRequest, Unavailable};

    fn gvisor(without: &str) -> Installed {
        let defaults = [
            ("directfs", "true"),
            ("file-access-mounts", "shared"),
            ("dcache", "-1"),
            ("platform", "systrap"),
            ("overlay2", "root:self"),
            ("network", "sandbox"),
        ];
        let known = defaults.into_iter().filter(|(name, _)| *name != without);
        let defaults = known.map(|(name, value)| (name.into(), Some(value.into()))).collect();
        Installed { defaults, ..Installed::default() }
    }

    fn propose(keys: &str, installed: &Installed, selection: &Selection) -> Vec<Proposal> {
        let start = toml::from_str(&format!("name = 'r'\n{keys}")).unwrap();
        Catalogue::shipped().unwrap().propose(&start, installed, selection).unwrap()
    }

    fn from(args: &str, selection: &Selection) -> Vec<Proposal> {
        propose(&format!("isolation = 'gvisor'\nargs = [{args}]"), &gvisor(""), selection)
    }

    fn names(proposals: &[Proposal], status: CandidateStatus) -> String {
        let fitting = proposals.iter().filter(|it| it.candidate.status == status);
        fitting.map(|it| &it.arm.name[2..]).join(" ")
    }

    #[test]
    fn from_the_defaults_nothing_is_tried_twice_and_nothing_risky_unasked() {
        let all = from("", &Selection::default());
        assert_eq!(
            names(&all, NotTried),
            "exclusive dcache ptrace memory-overlay exclusive.dcache exclusive.dcache.memory-overlay \
             dcache.memory-overlay"
        );
        assert_eq!(names(&all, OnRequest), "no-overlay overlay-all host-network");
        assert_eq!(names(&all, Unavailable), "kvm no-fast-path no-patching");
    }

    #[test]
    fn a_candidate_replaces_the_starts_flag_and_keeps_its_others() {
        let all = from("'--directfs=false', '-network', 'none'", &Selection::default());
        let find = |name: &str| &all.iter().find(|it| it.arm.name == name).unwrap().arm;
        assert_eq!(
            find("r.directfs.exclusive").args,
            ["--network=none", "--directfs=true", "--file-access-mounts=exclusive"]
        );
        assert_eq!(find("r.ptrace").platform.as_deref(), Some("ptrace"));
        assert_eq!(find("r.ptrace").path.as_deref(), Some("r"));
    }

    #[test]
    fn a_combination_has_the_causes_and_the_needs_of_its_settings() {
        let all = from("", &Selection::default());
        let find = |name: &str| all.iter().find(|it| it.arm.name == name).unwrap();
        let on_any_storage = find("r.dcache.memory-overlay");
        assert_eq!(on_any_storage.helps, Some(vec![Cause::FileMetadata, Cause::FileData]));
        assert!(!on_any_storage.needs_volume && find("r.exclusive.dcache").needs_volume);
    }

    #[test]
    fn an_overlay_loses_writes_only_where_the_start_has_none() {
        let all = from("'--overlay2=none'", &Selection::default());
        assert!(names(&all, OnRequest).starts_with("root-overlay memory-overlay"));
        assert!(!names(&all, NotTried).contains("overlay"));
    }

    #[test]
    fn a_risk_is_taken_by_its_kind_or_by_the_settings_name() {
        let by_kind = from("", &Selection { risks: vec![Risk::LosesWrites], names: Vec::new() });
        assert_eq!(names(&by_kind, OnRequest), "no-overlay host-network");
        let named = Selection { names: vec!["overlay-all".into()], risks: Vec::new() };
        let by_name = from("", &named);
        assert_eq!((names(&by_name, NotTried).as_str(), by_name.len()), ("overlay-all", 1));
        assert_eq!(by_name[0].candidate.settings[0].risk, Some(Risk::LosesWrites));
    }

    #[test]
    fn a_flag_that_the_release_lacks_is_in_no_candidate() {
        let all = propose("isolation = 'gvisor'", &gvisor("dcache"), &Selection::default());
        assert_eq!(names(&all, Unavailable), "dcache kvm no-fast-path no-patching");
        assert!(names(&all, NotTried).ends_with("memory-overlay exclusive.memory-overlay"));
    }

    #[test]
    fn a_cache_that_could_use_up_the_hosts_open_files_is_in_no_candidate() {
        let under = |limit| {
            let installed = Installed { open_files: Some(limit), ..gvisor("") };
            propose("isolation = 'gvisor'", &installed, &Selection::default())
        };
        assert!(names(&under(65_536), NotTried).contains("dcache"));
        let short = under(20_000);
        assert!(!names(&short, NotTried).contains("dcache"));
        let reason = short[1].candidate.reason.as_deref();
        assert_eq!(reason, Some("it needs 65536 open files, and `ulimit -Hn` is 20000 here"));
    }

    #[test]
    fn systraps_own_flags_are_tried_where_the_release_has_them_and_the_arm_is_on_systrap() {
        let mut installed = gvisor("");
        for flag in ["systrap-disable-fast-path", "systrap-disable-syscall-patching"] {
            installed.defaults.insert(flag.into(), None);
        }
        let tried = |args: &str| {
            let keys = format!("isolation = 'gvisor'\nargs = [{args}]");
            names(&propose(&keys, &installed, &Selection::default()), NotTried)
        };
        assert!(tried("").contains("ptrace no-fast-path no-patching"));
        assert!(tried("").ends_with("no-fast-path.no-patching"));
        assert!(!tried("'--platform=ptrace'").contains("no-"));
    }

    #[test]
    fn kata_varies_its_hypervisor_and_its_cache_unless_a_file_fixes_the_hypervisor() {
        let (installed, all) =
            (Installed::kata("qemu".into(), Some("auto".into())), Selection::default());
        let free = propose("isolation = 'kata'\nhypervisor = 'qemu'", &installed, &all);
        assert_eq!(
            names(&free, NotTried),
            "clh dragonball cache-always cache-never clh.cache-always dragonball.cache-always"
        );
        let Arm { hypervisor, virtio_fs_cache, args, path, .. } = &free[4].arm;
        assert_eq!(hypervisor.as_deref(), Some("cloud-hypervisor"));
        assert_eq!((virtio_fs_cache.as_deref(), args.len(), path), (Some("always"), 0, &None));
        let fixed = propose("isolation = 'kata'\nkata_config = 'own.toml'", &installed, &all);
        assert_eq!(names(&fixed, NotTried), "cache-always cache-never");
    }
}
