//! What a probe found out about an arm, or why the arm is not measured.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Obstacle, Program, Proof};
use crate::base::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    /// Namespaces and cgroups on the host's kernel: runc, crun.
    Namespaces,
    Gvisor,
    Kata,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ArmFacts {
    pub name: String,
    /// The name of the backend that runs its sandboxes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub backend: String,
    /// Its name in that backend.
    pub runtime: String,
    pub path: Option<String>,
    /// Of the program that the engine calls, where it is on this host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// Every file that runs its sandboxes. Empty where they cannot be seen, and in older runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<Program>,
    /// Of the values in Kata's configuration, where it is known which one the engine uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub configuration_sha256: Option<String>,
    pub args: Vec<String>,
    pub version: Option<String>,
    /// Where the version tells.
    pub released: Option<jiff::civil::Date>,
    pub identity: Identity,
    pub guest: GuestFacts,
    /// Set where the runtime is known to wait before each start: a sentence for the report.
    pub start_delay: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared_overhead: Option<Overhead>,
    /// Only on a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<super::PodFacts>,
    /// Of an arm that has a sandbox's file. A wrap's other facts are those of its floor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
    /// The keys of the protocol that its backend cannot hold it to, such as `limits.cpus`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unenforced: Vec<String>,
}

/// What a RuntimeClass has the scheduler reserve for each pod, beyond its containers' requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overhead {
    pub cpus: Option<f64>,
    pub memory_bytes: Option<f64>,
}

crate::base::named! {
    /// The values of gVisor's `--network`.
    GvisorNetwork { Sandbox = "sandbox", Host = "host", None = "none" }
}

impl ArmFacts {
    /// For keeping what has been learned of its runtime. Two backends may each have a `runc`.
    pub fn runtime_key(&self) -> String {
        format!("{}/{}", self.backend, self.runtime)
    }

    /// Unknown for a shim, whose flags no engine tells. Of several flags, the last counts.
    pub fn gvisor_network(&self) -> Option<GvisorNetwork> {
        if self.path.is_none() || self.identity.isolation != Some(Isolation::Gvisor) {
            return None;
        }
        let words: Vec<&str> = self.args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
        let flag = words.windows(2).rfind(|pair| ["--network", "-network"].contains(&pair[0]));
        flag.map_or(Some(GvisorNetwork::Sandbox), |pair| GvisorNetwork::named(pair[1]))
    }
}

/// No `isolation` means unverified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub isolation: Option<Isolation>,
    /// gVisor's platform or Kata's hypervisor.
    pub variant: Option<String>,
    /// What shows it, or why nothing could.
    pub evidence: String,
}

/// What the probe container saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GuestFacts {
    pub kernel: Option<String>,
    pub nproc: Option<u32>,
    pub memory_bytes: Option<u64>,
    /// How many network interfaces have an address or a route, the loopback aside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interfaces: Option<u32>,
    /// Where the protocol gives a seccomp profile: whether the probe ran under a filter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applies_profile: Option<bool>,
}

/// An arm, a workload, or an arm in one workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotMeasured {
    pub runtime: Option<String>,
    pub workload: Option<String>,
    pub reason: String,
    pub fix: Option<String>,
}

impl std::fmt::Display for NotMeasured {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.what(), self.why())
    }
}

impl NotMeasured {
    pub fn arm(name: &str, reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            runtime: Some(name.to_owned()),
            workload: None,
            reason: reason.into(),
            fix: Some(fix.into()),
        }
    }

    /// A workload that no arm can do, or with `arm`, that this one cannot.
    pub fn workload(name: &str, arm: Option<&str>, obstacle: Obstacle) -> Self {
        Self {
            runtime: arm.map(str::to_owned),
            workload: Some(name.to_owned()),
            reason: obstacle.reason,
            fix: Some(obstacle.fix),
        }
    }

    /// `runsc in density`, or either alone.
    pub fn what(&self) -> String {
        self.runtime.iter().chain(&self.workload).join(" in ")
    }

    /// The reason as a sentence, and then the fix.
    pub fn why(&self) -> String {
        let fix = self.fix.as_ref().map(|fix| format!(" Fix: {fix}"));
        text::sentence(&self.reason) + &fix.unwrap_or_default()
    }
}

/// As Kata's configuration, and the names of its runtimes, spell it.
pub fn hypervisor_in_configuration(name: &str) -> &str {
    if name == "cloud-hypervisor" { "clh" } else { name }
}

/// From the configuration's spelling.
pub fn hypervisor_in_protocol(name: &str) -> &str {
    if name == "clh" { "cloud-hypervisor" } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gvisors_network_is_its_last_flag_or_its_default_and_unknown_for_a_shim() {
        let identity = Identity { isolation: Some(Isolation::Gvisor), ..Identity::default() };
        let mut arm = ArmFacts { path: Some("runsc".into()), identity, ..ArmFacts::default() };
        for (args, network) in [
            ("--platform=kvm", GvisorNetwork::Sandbox),
            ("-network host", GvisorNetwork::Host),
            ("--network=host --debug --network=none", GvisorNetwork::None),
        ] {
            arm.args = args.split(' ').map(Into::into).collect();
            assert_eq!(arm.gvisor_network(), Some(network));
        }
        assert_eq!(ArmFacts { path: None, ..arm }.gvisor_network(), None);
    }
}
