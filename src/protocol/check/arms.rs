//! Checks the arms, the baseline and the control.

use super::Checker;
use crate::model::Isolation;
use crate::protocol::{Arm, Protocol, sandbox};

pub const PLATFORMS: [&str; 3] = ["systrap", "ptrace", "kvm"];
pub(super) const HYPERVISORS: [&str; 4] = ["qemu", "cloud-hypervisor", "dragonball", "firecracker"];
pub(super) const VIRTIO_FS_CACHES: [&str; 4] = ["auto", "always", "never", "metadata"];
const INTERNETWORKING_MODELS: [&str; 4] = ["none", "tcfilter", "macvtap", "l3forwarding"];

pub fn arms(check: &mut Checker, protocol: &Protocol) {
    let names: Vec<_> = protocol.arms.iter().map(|arm| arm.name.as_str()).collect();
    check.list("arms", names.iter(), 1..=100);
    check.one_of("baseline", "arm", &protocol.baseline, &names);
    if let Some(control) = &protocol.control {
        check.name("control", control);
        check.require(
            !names.contains(&control.as_str()),
            "control",
            "is the name of an arm; the control is the baseline again, so give it a name of its own",
        );
    }
    for (index, arm) in protocol.arms.iter().enumerate().take(100) {
        let mut check = check.at(&format!("arms/{index}"));
        own_fields(&mut check, arm);
        sandbox::check_arm(&mut check, arm, protocol);
        check.require(
            !(arm.optional && arm.name == protocol.baseline),
            "optional",
            "the baseline always runs; remove this",
        );
        let differs = |other: &&Arm| {
            other.name != arm.name
                && other.runtime() == arm.runtime()
                && configuration(other) != configuration(arm)
        };
        if let Some(other) = protocol.arms[..index].iter().find(differs) {
            let runtime = arm.runtime();
            let other = &other.name;
            let message = format!(
                "`{other}` sets up the runtime `{runtime}` differently, and an engine can have \
                 only one runtime with that name; give one of them another `runtime`"
            );
            check.fail("runtime", message);
        }
    }
}

/// All that an engine registers under the name of a runtime.
fn configuration(arm: &Arm) -> impl PartialEq {
    let kata =
        (&arm.hypervisor, &arm.kata_config, &arm.internetworking_model, &arm.virtio_fs_cache);
    (&arm.path, &arm.args, kata)
}

fn own_fields(check: &mut Checker, arm: &Arm) {
    check.name("name", &arm.name);
    super::container::container(&mut check.at("container"), &arm.container);
    if let Some(runtime) = &arm.runtime {
        check.name("runtime", runtime);
    }
    if let Some(path) = &arm.path {
        check.require(
            !path.trim().is_empty() && (path.starts_with('/') || !path.contains('/')),
            "path",
            "must be an absolute path, or a program's name on PATH",
        );
    }
    for (key, written, owner, name) in [
        ("platform", arm.platform.is_some(), Isolation::Gvisor, "gvisor"),
        ("hypervisor", arm.hypervisor.is_some(), Isolation::Kata, "kata"),
        ("kata_config", arm.kata_config.is_some(), Isolation::Kata, "kata"),
        ("internetworking_model", arm.internetworking_model.is_some(), Isolation::Kata, "kata"),
        ("virtio_fs_cache", arm.virtio_fs_cache.is_some(), Isolation::Kata, "kata"),
    ] {
        let message = format!("is only for `isolation = \"{name}\"`; remove it");
        check.require(!written || arm.isolation == owner, key, message);
    }
    for (key, written, known) in [
        ("platform", &arm.platform, &PLATFORMS[..]),
        ("hypervisor", &arm.hypervisor, &HYPERVISORS),
        ("internetworking_model", &arm.internetworking_model, &INTERNETWORKING_MODELS),
        ("virtio_fs_cache", &arm.virtio_fs_cache, &VIRTIO_FS_CACHES),
    ] {
        if let Some(word) = written {
            check.one_of(key, "value", word, known);
        }
    }
    check.require(
        arm.isolation != Isolation::Kata || arm.args.is_empty(),
        "args",
        "Kata takes its settings from a file; use `kata_config`",
    );
}
