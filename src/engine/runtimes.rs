//! How an arm's runtime is registered with Docker.

use std::path::Path;

use bollard::models::SystemInfo;
use serde_json::{Value, json};

use crate::protocol::{Arm, Isolation};
use crate::store::NotMeasured;

/// What an engine says of a runtime. It says nothing of one that is registered as a shim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registered {
    pub path: Option<String>,
    pub args: Vec<String>,
}

pub(super) fn registered(info: &SystemInfo, arm: &Arm) -> Option<Registered> {
    match info.runtimes.as_ref().and_then(|runtimes| runtimes.get(arm.runtime())) {
        Some(runtime) => Some(Registered {
            path: runtime.path.clone().filter(|path| !path.is_empty()),
            args: runtime.runtime_args.clone().unwrap_or_default(),
        }),
        None => needs_no_entry(arm).then(Registered::default),
    }
}

/// Docker has runc built in, and from version 23 takes a shim's own name.
pub(super) fn needs_no_entry(arm: &Arm) -> bool {
    arm.runtime() == "runc" || arm.runtime().starts_with("io.containerd.")
}

/// The arm's entry under `runtimes` in `daemon.json`, from what is installed on this host.
pub(super) fn entry(
    arm: &Arm,
    user: Option<&SystemInfo>,
    version: &str,
    scratch: &Path,
) -> Result<Value, NotMeasured> {
    if arm.isolation == Isolation::Kata {
        let entry = crate::kata::register(arm, version, &scratch.join("kata"));
        return entry.map_err(|missing| NotMeasured::arm(&arm.name, missing.reason, missing.fix));
    }
    let program = arm.path.as_deref().unwrap_or(arm.runtime());
    if let Ok(path) = which::which(program) {
        return Ok(json!({"path": path, "runtimeArgs": arm.args}));
    }
    if let Some(Registered { path: Some(path), args }) = user.and_then(|info| registered(info, arm))
    {
        return Ok(json!({"path": path, "runtimeArgs": args}));
    }
    let fix = match arm.isolation {
        Isolation::Gvisor => "install gVisor (`scripts/quickstart` does), or set the arm's `path`",
        _ => "install it, or set the arm's `path`",
    };
    Err(NotMeasured::arm(&arm.name, format!("{program} is not installed"), fix))
}

/// For an arm that is installed, but which the user's engine does not know.
pub(super) fn unregistered(arm: &Arm, entry: Option<Value>) -> NotMeasured {
    let reason = format!("Docker has no runtime named {}", arm.runtime());
    let fix = match entry {
        Some(entry) => format!(
            "run as root with `--engine private`, or add this to /etc/docker/daemon.json and reload Docker: {}",
            json!({"runtimes": {arm.runtime(): entry}})
        ),
        None => "register it in the daemon.json of the engine's host".to_owned(),
    };
    NotMeasured::arm(&arm.name, reason, fix)
}
