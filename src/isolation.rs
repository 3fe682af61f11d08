//! Which isolation an arm really has. This is the one place that decides it.
//!
//! The evidence comes from the arm's probe: what its command saw from inside (`GuestFacts`), and
//! what the node saw of its processes (`Sighting`). Neither a backend nor a node draws a
//! conclusion of its own. Nothing here does I/O.
//!
//! A sandbox that a file describes may add to that, or claim to. `proof` judges what it adds.

pub mod proof;

use serde::{Deserialize, Serialize};

use crate::model::{GuestFacts, HostFacts, Identity, Isolation};
use crate::protocol::Arm;

/// The made-up build that gVisor's `uname` gives, whichever release it claims.
const GVISOR_BUILD: &str = "#1 SMP Sun Jan 10 15:06:54 PST 2016";

pub struct ProbeEvidence<'a> {
    pub guest: &'a GuestFacts,
    pub host: &'a HostFacts,
    pub sighting: &'a Sighting,
}

/// What a node saw of a running sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub processes: Processes,
    /// The release of the kernel on which they were seen.
    pub kernel: Option<String>,
    /// Kubernetes gives every pod namespaces, so its processes need not be seen to know that.
    pub is_pod: bool,
}

impl Sighting {
    /// Of a pod on a node that cannot be looked into.
    pub const UNSEEN_POD: Self = Self { processes: Processes::Unseen, kernel: None, is_pod: true };
    pub const OTHER_HOST: Self =
        Self { processes: Processes::OnAnotherHost, kernel: None, is_pod: false };
}

/// What runs a sandbox's command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Processes {
    OnAnotherHost,
    Unseen,
    /// gVisor's kernel. `platform` is the flag on its command line.
    Sentry {
        program: String,
        platform: Option<String>,
        stubs: Stubs,
    },
    /// `name` is Kata's for it.
    Hypervisor {
        program: String,
        name: Option<String>,
    },
    /// Kata's shim, without a hypervisor beside it.
    KataShim {
        is_init: bool,
    },
    /// The command is a process of the host, in a PID or mount namespace of its own.
    InOwnNamespaces,
    /// The command is a process of the host like any other.
    InHostsNamespaces,
}

/// The processes in which gVisor runs the guest's code.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stubs {
    None,
    AllTraced,
    SomeUntraced,
}

/// The evidence shows other isolation than the protocol gives the arm.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Contradiction(pub String);

/// What the evidence shows. An identity without isolation is unverified, and contradicts nothing.
pub fn judge(evidence: &ProbeEvidence, arm: &Arm) -> Result<Identity, Contradiction> {
    let ProbeEvidence { guest, host, sighting } = *evidence;
    let mut identity = by_processes(sighting, guest.kernel.as_deref());
    if sighting.processes == Processes::InHostsNamespaces {
        return Err(Contradiction(format!(
            "the protocol says {}, but nothing isolates the command ({})",
            describe(arm.isolation, None),
            identity.evidence
        )));
    }
    if identity.isolation.is_none() && sighting.is_pod {
        identity = by_pods_kernel(guest, host);
    }
    // Its file claims no kernel, and another machine's need not be ours.
    if arm.session().is_some_and(|session| session.remote && session.isolation.is_none()) {
        return Ok(identity);
    }
    match contradiction(&identity, arm).or_else(|| wrong_kernel(&identity, arm, guest, host)) {
        Some(reason) => Err(Contradiction(reason)),
        None => Ok(identity),
    }
}

/// What the processes show, with the kernel inside as further evidence where it is known.
pub fn by_processes(sighting: &Sighting, guest_kernel: Option<&str>) -> Identity {
    let kernels = guest_kernel.map(str::trim).zip(sighting.kernel.as_deref());
    let Some((guest, host)) = kernels else { return read(&sighting.processes) };

    let is_hosts_kernel = guest.split(' ').any(|word| word == host);
    let mut identity = read(&sighting.processes);
    if identity.isolation == Some(Isolation::Namespaces) && !is_hosts_kernel {
        identity = unverified("no known runtime runs it");
    }
    if is_hosts_kernel {
        identity.evidence += "; the kernel inside has the host's release";
    } else {
        identity.evidence += &format!("; the kernel inside is {guest}");
    }
    identity
}

fn read(processes: &Processes) -> Identity {
    match processes {
        Processes::OnAnotherHost => unverified("the engine's processes are on another host"),
        Processes::Unseen => unverified("the container's processes cannot be seen from here"),
        Processes::Sentry { program, platform, stubs } => {
            // `runsc` passes on only flags that differ from its defaults, which have changed.
            let (platform, sign) = match (platform.as_deref(), stubs) {
                (Some(name), _) => (Some(name), format!("with --platform={name}")),
                (None, Stubs::None) => (None, "with no sign of its platform".into()),
                (None, Stubs::AllTraced) => (Some("ptrace"), "tracing every stub".into()),
                (None, Stubs::SomeUntraced) => {
                    (Some("systrap"), "with stubs that run untraced".into())
                }
            };
            shown(Isolation::Gvisor, platform, &format!("{program} runs it, {sign}"))
        }
        Processes::Hypervisor { program, name } => {
            shown(Isolation::Kata, name.as_deref(), &format!("{program} runs it"))
        }
        Processes::KataShim { is_init: true } => {
            shown(Isolation::Kata, Some("dragonball"), "a thread of Kata's shim runs it")
        }
        Processes::KataShim { is_init: false } => {
            shown(Isolation::Kata, None, "Kata's shim has no hypervisor")
        }
        Processes::InOwnNamespaces => {
            shown(Isolation::Namespaces, None, "its command is a process of the host")
        }
        Processes::InHostsNamespaces => {
            unverified("it is a process of the host, with no PID or mount namespace of its own")
        }
    }
}

/// Where no process can be seen. A kernel of its own shows a VM, but not that it is Kata's.
fn by_pods_kernel(guest: &GuestFacts, node: &HostFacts) -> Identity {
    let kernel = guest.kernel.as_deref().unwrap_or_default();
    let is_nodes = kernel.split(' ').next() == node.kernel.as_deref();
    if is_gvisors_kernel(kernel) {
        shown(Isolation::Gvisor, None, "the kernel inside is gVisor's")
    } else if is_nodes && !has_own_memory(guest, node) {
        shown(Isolation::Namespaces, None, "it has the kernel and memory of the node's other pods")
    } else {
        unverified("its kernel or memory is its own, as in a VM, whose processes cannot be seen")
    }
}

fn shown(isolation: Isolation, variant: Option<&str>, evidence: &str) -> Identity {
    Identity {
        isolation: Some(isolation),
        variant: variant.map(String::from),
        evidence: evidence.into(),
    }
}

fn unverified(evidence: &str) -> Identity {
    Identity { isolation: None, variant: None, evidence: evidence.into() }
}

/// Why an identity is not what the arm claims to be.
pub fn contradiction(identity: &Identity, arm: &Arm) -> Option<String> {
    let isolation = identity.isolation?;
    let wanted = arm.platform.as_deref().or(arm.hypervisor.as_deref());
    let found = identity.variant.as_deref();
    let is_other_variant = wanted.zip(found).is_some_and(|(wanted, found)| wanted != found);
    if isolation == arm.isolation && !is_other_variant {
        return None;
    }
    Some(format!(
        "the protocol says {}, but the container ran on {} ({})",
        describe(arm.isolation, wanted),
        describe(isolation, found),
        identity.evidence
    ))
}

/// Why the kernel inside is not one that the arm can have. This needs no sight of processes.
fn wrong_kernel(
    identity: &Identity,
    arm: &Arm,
    guest: &GuestFacts,
    host: &HostFacts,
) -> Option<String> {
    let kernel = guest.kernel.as_deref()?;
    let is_hosts = host.kernel.as_deref().map(|host| kernel.split(' ').next() == Some(host));
    let is_gvisors = is_gvisors_kernel(kernel);
    let is_unverified = identity.isolation.is_none();
    let found = match (arm.isolation, is_hosts) {
        (Isolation::Namespaces, Some(true)) => return None,
        (Isolation::Gvisor, _) if is_gvisors => return None,
        _ if is_gvisors => "gVisor's",
        (Isolation::Gvisor, Some(true)) => "the host's",
        // A VM may boot the host's release, but does not get all of its memory.
        (Isolation::Kata, Some(true)) if is_unverified && !has_own_memory(guest, host) => {
            "the host's"
        }
        (Isolation::Namespaces, Some(false)) => "not the host's",
        (Isolation::Gvisor, Some(false)) if is_unverified => "not gVisor's",
        _ => return None,
    };
    let claimed = describe(arm.isolation, None);
    Some(format!("the protocol says {claimed}, but the kernel inside is {found}: {kernel}"))
}

pub fn is_gvisors_kernel(kernel: &str) -> bool {
    kernel.contains(GVISOR_BUILD) || kernel.contains("-gvisor ")
}

fn has_own_memory(guest: &GuestFacts, host: &HostFacts) -> bool {
    let both = guest.memory_bytes.zip(host.memory_bytes);
    both.is_some_and(|(guest, host)| guest.abs_diff(host) > host / 100)
}

fn describe(isolation: Isolation, variant: Option<&str>) -> String {
    let name = match isolation {
        Isolation::Namespaces => "the host's kernel, as with runc",
        Isolation::Gvisor => "gVisor",
        Isolation::Kata => "Kata",
    };
    variant.map_or(name.into(), |variant| format!("{name} with {variant}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLAIMS: [&str; 3] = ["namespaces", "gvisor", "kata"];

    fn judged(
        claim: &str,
        kernel: &str,
        memory: u64,
        sighting: &Sighting,
    ) -> Result<Identity, Contradiction> {
        let arm = toml::from_str(&format!("name = 'a'\nisolation = '{claim}'")).unwrap();
        let host = HostFacts {
            kernel: Some("6.1.0".into()),
            memory_bytes: Some(8000),
            ..HostFacts::default()
        };
        let guest = GuestFacts {
            kernel: Some(kernel.into()),
            memory_bytes: Some(memory),
            ..GuestFacts::default()
        };
        judge(&ProbeEvidence { guest: &guest, host: &host, sighting }, &arm)
    }

    #[test]
    fn the_kernel_alone_can_contradict_each_isolation() {
        for (kernel, memory, fitting) in [
            ("6.1.0 #1 SMP", 8000, &["namespaces"][..]),
            ("6.1.0 #1 SMP", 2000, &["namespaces", "kata"]),
            ("6.18.3 #1 SMP", 2000, &["kata"]),
            (&format!("4.4.0 {GVISOR_BUILD}"), 2000, &["gvisor"]),
            ("4.19.0-gvisor #2", 8000, &["gvisor"]),
        ] {
            for claim in CLAIMS {
                let judged = judged(claim, kernel, memory, &Sighting::OTHER_HOST);
                assert_eq!(judged.is_ok(), fitting.contains(&claim), "{kernel} {claim}");
            }
        }
    }

    #[test]
    fn the_hosts_kernel_shows_namespaces_only_in_a_pod_or_where_they_were_seen() {
        let on_host =
            |processes| Sighting { processes, kernel: Some("6.1.0".into()), is_pod: false };
        let isolation =
            |sighting| judged("namespaces", "6.1.0 #1", 8000, &sighting).unwrap().isolation;
        assert_eq!(isolation(on_host(Processes::InOwnNamespaces)), Some(Isolation::Namespaces));
        assert_eq!(isolation(Sighting::UNSEEN_POD), Some(Isolation::Namespaces));
        assert_eq!(isolation(on_host(Processes::Unseen)), None);
        assert_eq!(isolation(Sighting::OTHER_HOST), None);

        for claim in CLAIMS {
            let bare = on_host(Processes::InHostsNamespaces);
            let Contradiction(why) = judged(claim, "6.1.0 #1", 8000, &bare).unwrap_err();
            assert!(why.contains("nothing isolates the command"), "{why}");
        }
    }
}
