//! Kata Containers: what it needs of a host, how it is registered, and how it behaves.
//!
//! All of this follows the source of Kata 4.1.0. Only its runtime-rs has been run.

mod configuration;
mod configured;
mod guest;
mod machine;
mod message;
mod release;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use self::configuration::Configuration;
pub use self::configured::Configured;
pub use self::guest::booted_guest_files;
use self::machine::Machine;
pub use self::message::readable;
use self::release::{Release, Shim, Version};
use crate::host;
use crate::model::{ContainerState, KataFiles, hypervisor_in_configuration};
use crate::protocol::{Arm, Limits};

/// How long runtime-rs polls for a network interface before it starts the workload.
const NETWORK_WAIT: Duration = Duration::from_secs(5);

/// The first thing that keeps an arm from running.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}")]
pub struct Missing {
    pub reason: String,
    pub fix: String,
}

impl Missing {
    fn new(reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { reason: reason.into(), fix: fix.into() }
    }
}

/// The arm's entry under `runtimes` in `daemon.json`. A changed configuration goes into `scratch`.
pub fn register(arm: &Arm, docker_version: &str, scratch: &Path) -> Result<Value, Missing> {
    register_on(&Machine::this(), arm, docker_version, scratch)
}

fn register_on(
    machine: &Machine,
    arm: &Arm,
    docker: &str,
    scratch: &Path,
) -> Result<Value, Missing> {
    machine.check(hypervisor(arm))?;
    let docker_version = Version::parse(docker);
    if docker_version.is_some_and(|version| version < Version::new(26, 0)) {
        let reason = format!("Kata needs Docker 26 or newer, and this is {docker}");
        return Err(Missing::new(
            reason,
            "upgrade Docker; Debian 13 and Docker's own packages have one",
        ));
    }
    let release = Release::find(machine, arm)?;
    release.shim.check(docker_version)?;
    let configuration = Configuration::read(&release.configuration)?;
    configuration.check(machine, hypervisor(arm))?;
    let has_own_settings = arm.internetworking_model.is_some() || arm.virtio_fs_cache.is_some();
    let path = if has_own_settings {
        configuration.copy_for(arm, &scratch.join(&arm.name))?
    } else {
        release.configuration
    };
    Ok(json!({"runtimeType": text(release.shim.path), "options": {"ConfigPath": text(path)}}))
}

fn text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}

/// The files that `register` would start from, and the cache mode of virtio-fs in them.
pub fn files(arm: &Arm) -> Result<(KataFiles, Option<String>), Missing> {
    files_on(&Machine::this(), arm)
}

fn files_on(machine: &Machine, arm: &Arm) -> Result<(KataFiles, Option<String>), Missing> {
    let release = Release::find(machine, arm)?;
    let configuration = Configuration::read(&release.configuration)?;
    configuration.check(machine, hypervisor(arm))?;
    let (name, cache) = configuration.hypervisor_and_cache().unzip();
    let files = KataFiles {
        shim: text(release.shim.path),
        configuration: text(release.configuration),
        hypervisor: name.cloned().unwrap_or_default(),
    };
    Ok((files, cache.flatten().map(String::from)))
}

/// Whether this machine has KVM on hardware virtualisation, which gVisor's KVM platform needs too.
pub fn host_has_kvm() -> bool {
    Machine::this().check(None).is_ok()
}

/// What this machine lacks for the arm, whichever engine runs it.
pub fn diagnose_host(arm: &Arm) -> Option<Missing> {
    Machine::this().check(hypervisor(arm)).err()
}

/// Of the release that `register` would use, such as `4.1.0 (runtime-rs)`.
pub fn version(arm: &Arm) -> Option<String> {
    Release::find(&Machine::this(), arm).ok()?.shim.describe()
}

/// Of the shim that runs a container. The user's engine may use another release than `register`.
pub fn running_version(container: &ContainerState) -> Option<String> {
    let (pid, _) = host::kata_shim(container)?;
    Shim::at(format!("/proc/{pid}/exe").into()).describe()
}

/// A sentence for the report if the running probe container, whose start took `start`, was held up.
pub fn start_delay(
    arm: &Arm,
    limits: &Limits,
    probe: &ContainerState,
    start: Duration,
) -> Option<String> {
    let (_, shim_cmdline) = host::kata_shim(probe)?;
    waited(arm, &limits.network, &shim_cmdline, start)
}

fn waited(arm: &Arm, network: &str, shim: &[String], start: Duration) -> Option<String> {
    // Both shims have one name. runtime-rs gives itself `-id` first, and the Go runtime last.
    let runtime_rs = shim.get(1).is_some_and(|word| word == "-id")
        || shim.first().is_some_and(|path| path.contains("/runtime-rs/"));
    // Docker does not show the configuration in use, but a quicker start rules the wait out.
    let may_wait = arm.internetworking_model.as_deref() != Some("none") && start >= NETWORK_WAIT;
    (runtime_rs && network == "none" && may_wait).then(|| {
        format!(
            "With no network, Kata's runtime-rs waits {} s for an interface before each start; \
             an arm with internetworking_model = \"none\" does not.",
            NETWORK_WAIT.as_secs()
        )
    })
}

fn hypervisor(arm: &Arm) -> Option<&str> {
    arm.hypervisor.as_deref().map(hypervisor_in_configuration)
}
