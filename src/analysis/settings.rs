//! Where the protocol's `[container]` tables make two arms unequal.

use itertools::Itertools;

use crate::model::{ArmFacts, Isolation};
use crate::protocol::{Container, Protocol};

pub(super) fn differences(arm: &str, baseline: &str, protocol: &Protocol) -> Option<String> {
    let own = protocol.container_of(arm);
    let other = protocol.container_of(baseline);
    let mut sides = Vec::new();
    for (name, only) in [(arm, beyond(&own, &other)), (baseline, beyond(&other, &own))] {
        if !only.is_empty() {
            sides.push(format!("{name} has {}", only.phrases().join(", ")));
        }
    }
    let changed = own.env.iter().filter(|(name, value)| {
        other.env.get(*name).is_some_and(|other_value| other_value != *value)
    });
    sides.extend(changed.map(|(name, _)| format!("the variable {name} has another value in each")));
    (!sides.is_empty()).then(|| {
        format!(
            "The containers' settings differ: {}. The figures include what that changes.",
            sides.iter().join("; ")
        )
    })
}

/// What `own` has and `other` has not.
fn beyond(own: &Container, other: &Container) -> Container {
    let mut only = own.clone();
    only.user.take_if(|_| own.user == other.user);
    only.env.retain(|name, _| !other.env.contains_key(name));
    only.capabilities.retain(|name| !other.capabilities.contains(name));
    only.seccomp.take_if(|_| own.seccomp == other.seccomp);
    only.user_namespaces &= !other.user_namespaces;
    only
}

/// From what the probe saw, since the runtimes' defaults change from release to release.
pub(super) fn ignored_profile(arm: &ArmFacts, protocol: &Protocol) -> Option<String> {
    if arm.guest.applies_profile? {
        return None;
    }
    let fix = match protocol.arm(&arm.name)?.isolation {
        Isolation::Gvisor => " gVisor applies one with --oci-seccomp among the arm's `args`.",
        Isolation::Kata => " Kata applies one with `disable_guest_seccomp = false`.",
        Isolation::Namespaces => "",
    };
    Some(format!(
        "The seccomp profile is ignored in {}: its commands run without the filter, and without \
         its cost.{fix}",
        arm.name
    ))
}
