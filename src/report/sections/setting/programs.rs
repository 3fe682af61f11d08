//! Which files ran each arm, so that two installations of one runtime can be told apart.

use itertools::Itertools;

use crate::model::{ArmFacts, Program, ProgramRole};
use crate::report::{Block, Table, words};
use crate::store::Manifest;

/// Every program of every arm. `None` for a run that recorded none.
pub(super) fn table(manifest: &Manifest) -> Option<Block> {
    let mut table = Table::new(&["Runtime", "Program", "File", "SHA-256"]);
    for arm in measured_arms(manifest) {
        for Program { role, path, sha256 } in &arm.programs {
            let row = vec![arm.name.clone(), role.name().into(), path.clone(), words::hash(sha256)];
            table.rows.push(row);
        }
    }
    (!table.rows.is_empty()).then_some(Block::Table(table))
}

/// Says how arms of one kind of isolation differ in their builds, which their names need not show.
pub(in crate::report) fn note(manifest: &Manifest) -> Option<Block> {
    let known = |arm: &&ArmFacts| !arm.programs.is_empty() && arm.identity.isolation.is_some();
    // A sandbox's file is there to have other programs.
    let arms =
        measured_arms(manifest).filter(known).filter(|arm| arm.proof.is_none()).collect_vec();
    let mut clauses = Vec::new();
    for arm in &arms {
        let alike = arms.iter().filter(|other| other.identity.isolation == arm.identity.isolation);
        clauses.extend(tell_apart(arm, &alike.copied().collect_vec()));
    }
    let note = format!("These arms run different installations: {}.", clauses.join("; "));
    (!clauses.is_empty()).then_some(Block::Paragraph(note))
}

fn measured_arms(manifest: &Manifest) -> impl Iterator<Item = &ArmFacts> {
    manifest.arms.iter().filter(|arm| !manifest.protocol.is_control(&arm.name))
}

/// By its version, and by the builds in which it differs from an arm with the same version.
fn tell_apart(arm: &ArmFacts, alike: &[&ArmFacts]) -> Option<String> {
    let mut differs = false;
    let mut roles: Vec<ProgramRole> = Vec::new();
    for other in alike {
        let changes = Program::changes(&arm.programs, &other.programs);
        differs |= !changes.is_empty();
        if other.version == arm.version {
            roles.extend(changes.iter().map(|change| change.role));
        }
    }
    let builds =
        roles.into_iter().sorted().dedup().map(|role| match Program::find(&arm.programs, role) {
            Some(program) => format!("{} {}", role.name(), words::hash(&program.sha256)),
            None => format!("no {}", role.name()),
        });
    let facts = arm.version.iter().cloned().chain(builds).join(", ");
    differs.then(|| format!("{} has {facts}", arm.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(second_version: &str, second_sentry: &str) -> Option<String> {
        let mut manifest = crate::synthetic::run(&["runc", "runsc", "runsc"]).manifest;
        manifest.arms[2].name = "other".into();
        let installations = [("v1", "aa"), (second_version, second_sentry)];
        for (arm, (version, sentry)) in manifest.arms[1..].iter_mut().zip(installations) {
            let role = ProgramRole::Sentry;
            arm.version = Some(version.into());
            arm.programs = vec![Program { role, path: arm.name.clone(), sha256: sentry.into() }];
        }
        let Block::Paragraph(text) = note(&manifest)? else { panic!("not a paragraph") };
        Some(text)
    }

    #[test]
    fn installations_are_told_apart_by_their_versions_or_else_by_their_builds() {
        assert_eq!(said("v1", "aa"), None);
        assert!(said("v2", "bb").unwrap().ends_with(": runsc has v1; other has v2."));
        let by_build = ": runsc has v1, sentry aa; other has v1, sentry bb.";
        assert!(said("v1", "bb").unwrap().ends_with(by_build));
    }
}
