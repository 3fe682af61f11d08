//! What has changed since a run began. Samples from before and after such a change do not mix.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;

use crate::base::units::Quantity;
use crate::model::{ArmFacts, Program};
use crate::store::Manifest;

/// Values, by the words for what each is the value of.
type Facts = BTreeMap<String, String>;

/// The kernel reserves a slightly different amount of memory at each boot.
const MEMORY_SLACK: f64 = 0.01;

/// All but the images, which may take minutes to build and are so compared last.
pub(super) fn changes(then: &Manifest, now: &Manifest) -> Vec<String> {
    let mut changes = differences(&pinned(then), &pinned(now));
    for old in &then.backends {
        // One that is gone shows in its arms.
        let Some(new) = now.backends.iter().find(|new| new.name == old.name) else { continue };
        let name = &old.name;
        changes.extend(changed("version", name, Some(&old.version), Some(&new.version)));
        // A setting that the run did not record has nothing to be held against.
        for (key, value) in &old.settings {
            changes.extend(changed(
                &key.replace('_', " "),
                name,
                Some(value),
                new.settings.get(key),
            ));
        }
    }
    if let (Some(old), Some(new)) = (then.host.memory_bytes, now.host.memory_bytes)
        && old.abs_diff(new) as f64 > old as f64 * MEMORY_SLACK
    {
        changes.push(format!(
            "the host's memory was {} and is {}",
            Quantity::bytes(old),
            Quantity::bytes(new)
        ));
    }
    // A run that did not record these has nothing to hold them against.
    for (old, new) in then.arms.iter().zip(&now.arms).filter(|(old, new)| old.name == new.name) {
        changes.extend(changed("SHA-256", &old.name, old.sha256.as_ref(), new.sha256.as_ref()));
        changes.extend(changed_programs(old, new));
        let configuration = |arm: &ArmFacts| arm.configuration_sha256.clone();
        let what = "SHA-256 of the configuration";
        changes.extend(changed(what, &old.name, configuration(old), configuration(new)));
        let what = "number of network interfaces";
        changes.extend(changed(what, &old.name, old.guest.interfaces, new.guest.interfaces));
        let limits = |arm: &ArmFacts| arm.pod.as_ref().map(|pod| pod.limits);
        changes.extend(changed("share of each pod", &old.name, limits(old), limits(new)));
        let user = |arm: &ArmFacts| arm.pod.as_ref()?.user;
        changes.extend(changed("user", &old.name, user(old), user(new)));
    }
    changes
}

pub(super) fn changed_images(then: &Manifest, now: &Manifest) -> Vec<String> {
    differences(&images(then), &images(now))
}

fn images(manifest: &Manifest) -> Facts {
    let mut facts = Facts::new();
    for (key, id) in &manifest.images {
        facts.insert(format!("image {key}"), id.clone());
    }
    for backend in &manifest.backends {
        for (key, id) in &backend.images {
            facts.insert(format!("image {key} in {}", backend.name), id.clone());
        }
    }
    facts
}

fn differences(old: &Facts, new: &Facts) -> Vec<String> {
    let mut changes = Vec::new();
    for name in old.keys().merge(new.keys()).dedup() {
        let before = old.get(name).map_or("unknown", String::as_str);
        let after = new.get(name).map_or("unknown", String::as_str);
        if before != after {
            changes.push(format!("{name} was {before} and is {after}"));
        }
    }
    changes
}

fn changed_programs(old: &ArmFacts, new: &ArmFacts) -> Vec<String> {
    if old.programs.is_empty() {
        return Vec::new();
    }
    let show = |program: Option<&Program>| program.map_or("absent".into(), Program::to_string);
    let mut changes = Vec::new();
    for change in Program::changes(&old.programs, &new.programs) {
        // The arm's own `sha256` tells of that one.
        if change.old.is_some_and(|program| Some(&program.sha256) == old.sha256.as_ref()) {
            continue;
        }
        let role = change.role.name();
        let before = show(change.old);
        let after = show(change.new);
        changes.push(format!("the {role} of {} was {before} and is {after}", old.name));
    }
    changes
}

fn changed<T: Display + PartialEq>(
    what: &str,
    owner: &str,
    old: Option<T>,
    new: Option<T>,
) -> Option<String> {
    let old = old.filter(|old| Some(old) != new.as_ref())?;
    let new = new.map_or("unknown".to_owned(), |new| new.to_string());
    Some(format!("the {what} of {owner} was {old} and is {new}"))
}

fn pinned(manifest: &Manifest) -> Facts {
    let host = &manifest.host;
    let mut facts = BTreeMap::new();
    let mut pin = |name: &str, value: Option<String>| {
        facts.extend(value.map(|value| (name.to_owned(), value)))
    };
    pin("the release of bench", Some(manifest.bench_version.clone()));
    pin("the run folder's format", Some(manifest.format.to_string()));
    pin("the host's name", host.name.clone());
    pin("the host's kernel", host.kernel.clone());
    pin("the host's CPU", host.cpu.clone());
    pin("the host's CPU count", host.cpus.map(|cpus| cpus.to_string()));
    pin("the host's CPU governor", host.governor.clone());
    pin("the cgroup version", host.cgroups.clone());
    pin("the file system", host.file_system.clone());
    pin("the protocol's hash", Some(manifest.protocol_hash.clone()));
    for arm in &manifest.arms {
        let of = |what| format!("the {what} of {}", arm.name);
        pin(&of("backend"), Some(arm.backend.clone()));
        // Without a program, the runtime's name is all that tells which it is.
        pin(&of("runtime"), arm.path.is_none().then(|| arm.runtime.clone()));
        pin(&of("version"), arm.version.clone());
        pin(&of("command"), Some(format!("`{}`", arm.path.iter().chain(&arm.args).join(" "))));
        pin(&of("platform or hypervisor"), arm.identity.variant.clone());
        pin(&of("guest kernel"), arm.guest.kernel.clone());
        pin(&of("CPU count"), arm.guest.nproc.map(|nproc| nproc.to_string()));
    }
    for (workload, hash) in &manifest.repos {
        pin(&format!("the repository of {workload}"), Some(hash.clone()));
    }
    facts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backends_own_setting_is_a_change_unless_the_run_never_knew_it() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run/format-2");
        let then = Manifest::open(folder.as_ref()).unwrap();
        let mut now = then.clone();
        now.backends[0].settings.insert("new_setting".into(), "on".into());
        assert_eq!(changes(&then, &now), [""; 0]);

        now.backends[0].settings.insert("storage_driver".into(), "btrfs".into());
        let driver = &then.engine.storage_driver;
        let expected = format!("the storage driver of docker was {driver} and is btrfs");
        assert_eq!(changes(&then, &now), [expected]);
    }

    #[test]
    fn another_release_is_a_change_even_where_the_images_are_the_same() {
        let now = crate::synthetic::run(&["runc"]).manifest;
        let then = Manifest { bench_version: "0.1.0".into(), ..now.clone() };
        let said = format!("the release of bench was 0.1.0 and is {}", now.bench_version);
        assert_eq!(changes(&then, &now), [said]);
    }

    #[test]
    fn another_configuration_of_kata_is_a_change() {
        let [first, second] = ["aa", "bb"].map(|sha256| {
            let mut manifest = crate::synthetic::run(&["kata-clh"]).manifest;
            manifest.arms[0].configuration_sha256 = Some(sha256.into());
            manifest
        });
        let said = "the SHA-256 of the configuration of kata-clh was aa and is bb";
        assert_eq!(changes(&first, &second), [said]);
    }

    #[test]
    fn another_build_is_a_change_unless_the_run_never_knew_its_own() {
        let [unknown, first, second] = [None, Some("aa"), Some("bb")].map(|sha256| {
            let mut manifest = crate::synthetic::run(&["runc"]).manifest;
            manifest.arms[0].sha256 = sha256.map(Into::into);
            manifest
        });
        assert_eq!(changes(&first, &second), ["the SHA-256 of runc was aa and is bb"]);
        assert_eq!(changes(&unknown, &second), [""; 0]);
    }
}
