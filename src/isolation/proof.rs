//! What a sandbox's file really gives a command: the witness's account from inside, held against
//! one from around the sandbox, and then against the file's `expect`.

use itertools::Itertools;

use crate::model::{Conformance, Forbidden, Isolation, Namespace, Obstacle, Proof, Write};
use crate::protocol::sandbox::SandboxFile;
use crate::runner::wire::{Confinement, Place, Testimony};

/// What witnesses saw of one sandbox.
pub struct Witnessed {
    /// Started as a user's command is. It left a file in each place where it could.
    pub first: Testimony,
    /// The next command, which looked for those files.
    pub second: Testimony,
    pub around: Around,
    /// A process that a command had left in the background still ran afterwards.
    pub background_survives: bool,
}

pub enum Around {
    /// A wrap's: from the same sandbox without the prefix, after the other two.
    Floor { arm: String, testimony: Testimony },
    /// A session's. `was_written_to` is about a folder of the host.
    Host { confinement: Confinement, was_written_to: bool },
}

/// Fails if a command in this session would be a command on the host itself.
pub fn refuse_host(
    seen: &Confinement,
    host: &Confinement,
    file: &SandboxFile,
) -> Result<(), Obstacle> {
    if is_other_kernel(seen, host) {
        return Ok(());
    }
    let mounts = id_of(seen, Namespace::Mnt);
    let shared = if seen.root.is_some() && seen.root == host.root {
        "root file system"
    } else if mounts.is_some() && mounts == id_of(host, Namespace::Mnt) {
        "mount namespace"
    } else {
        return Ok(());
    };
    Err(Obstacle::new(
        format!("its commands would run on the host's own {shared}"),
        format!(
            "change `create` at {} or `exec` at {}, so that commands run in the image and in a \
             mount namespace of their own",
            file.place("create"),
            file.place("exec")
        ),
    ))
}

/// The isolation that held. Fails if that is less than the file expects.
pub fn judge(witnessed: &Witnessed, file: &SandboxFile) -> Result<Proof, Obstacle> {
    let seen = &witnessed.first.confinement;
    let (around, floor, landlock_room, was_written_to) = match &witnessed.around {
        Around::Floor { arm, testimony } => {
            let was_written_to = was_there(testimony, Place::Outside);
            (&testimony.confinement, Some(arm.clone()), testimony.landlock_room, was_written_to)
        }
        Around::Host { confinement, was_written_to } => {
            refuse_host(seen, confinement, file)?;
            (confinement, None, Some(MOST_LANDLOCK_LAYERS), *was_written_to)
        }
    };
    // LXC makes up a boot id, so that alone does not show another kernel.
    let may_be_apart = file.session().is_some_and(|session| {
        session.remote || session.isolation.is_some_and(|it| it != Isolation::Namespaces)
    });
    let is_apart = may_be_apart && is_other_kernel(seen, around);
    let is_new = |kind: &Namespace| match (id_of(seen, *kind), id_of(around, *kind)) {
        (Some(own), Some(theirs)) => is_apart || own != theirs,
        _ => false,
    };
    let new_namespaces = Namespace::ALL.into_iter().filter(is_new).collect_vec();
    let outer_filters = if is_apart { Some(0) } else { around.seccomp_filters };
    let proof = Proof {
        own_proc: seen.proc_fits && new_namespaces.contains(&Namespace::Pid),
        seccomp_filters: excess(seen.seccomp_filters, outer_filters),
        landlock_layers: excess(landlock_room, witnessed.first.landlock_room),
        write_outside: if was_written_to { Write::Allowed } else { Write::Denied },
        forbids: forbidden(witnessed, &new_namespaces),
        passed: Conformance::ALL.to_vec(),
        new_namespaces,
        floor,
    };
    check_expected(&proof, seen, file)?;
    Ok(proof)
}

/// Since Linux 5.19.
const MOST_LANDLOCK_LAYERS: u32 = 16;

fn is_other_kernel(seen: &Confinement, host: &Confinement) -> bool {
    seen.boot.as_ref().zip(host.boot.as_ref()).is_some_and(|(own, hosts)| own != hosts)
}

fn id_of(confinement: &Confinement, kind: Namespace) -> Option<&String> {
    confinement.namespaces.iter().find(|(name, _)| *name == kind).map(|(_, id)| id)
}

/// What could not be counted proves nothing.
fn excess(more: Option<u32>, less: Option<u32>) -> u32 {
    more.zip(less).map_or(0, |(more, less)| more.saturating_sub(less))
}

pub fn was_there(testimony: &Testimony, place: Place) -> bool {
    testimony.marks.iter().any(|mark| mark.place == place && mark.was_there)
}

fn could_write(testimony: &Testimony, place: Place) -> bool {
    testimony.marks.iter().any(|mark| mark.place == place && mark.error.is_none())
}

fn forbidden(witnessed: &Witnessed, new_namespaces: &[Namespace]) -> Vec<Forbidden> {
    let Witnessed { first, second, around, background_survives } = witnessed;
    let is_wrap = matches!(around, Around::Floor { .. });
    let is_refused = |place| {
        let works_around = match around {
            Around::Floor { testimony, .. } => could_write(testimony, place),
            // The checks bring these folders with them.
            Around::Host { .. } => [Place::Git, Place::Temporary].contains(&place),
        };
        works_around && !could_write(first, place)
    };
    let loses_tmp = could_write(first, Place::Temporary) && !was_there(second, Place::Temporary);
    let holds = |what: &Forbidden| match what {
        Forbidden::WriteGit => is_refused(Place::Git),
        Forbidden::WriteHome => is_refused(Place::Home),
        Forbidden::WriteOutside => is_refused(Place::Outside),
        Forbidden::WriteTmp => is_refused(Place::Temporary),
        Forbidden::LastingTmp => loses_tmp,
        Forbidden::Background => !background_survives,
        Forbidden::SharedLoopback => is_wrap && new_namespaces.contains(&Namespace::Net),
    };
    Forbidden::ALL.into_iter().filter(holds).collect()
}

fn check_expected(proof: &Proof, seen: &Confinement, file: &SandboxFile) -> Result<(), Obstacle> {
    let expect = &file.common.expect;
    let mut shortfalls = Vec::new();
    let missing = expect.new_namespaces.iter().filter(|it| !proof.new_namespaces.contains(it));
    let missing = missing.map(|kind| kind.name()).join(", ");
    if !missing.is_empty() && seen.namespaces.is_empty() {
        shortfalls
            .push(("new_namespaces", "it has no /proc that would show its namespaces".into()));
    } else if !missing.is_empty() {
        shortfalls.push(("new_namespaces", format!("it lacks namespaces of its own ({missing})")));
    }
    if expect.write_outside == Some(Write::Denied) && proof.write_outside == Write::Allowed {
        shortfalls.push(("write_outside", "a write outside the working folder got through".into()));
    }
    if expect.own_proc == Some(true) && !proof.own_proc {
        shortfalls.push(("own_proc", "it has no /proc of its own".into()));
    }
    for (key, expected, found, what) in [
        ("seccomp_filters", expect.seccomp_filters, proof.seccomp_filters, "seccomp filters"),
        ("landlock_layers", expect.landlock_layers, proof.landlock_layers, "Landlock layers"),
    ] {
        if let Some(expected) = expected.filter(|expected| *expected > found) {
            shortfalls.push((key, format!("the {what} that it adds are {found}, not {expected}")));
        }
    }
    if shortfalls.is_empty() {
        return Ok(());
    }
    let found = shortfalls.iter().map(|(_, found)| found).join("; ");
    let claims = shortfalls.iter().map(|(key, _)| {
        let key = format!("expect.{key}");
        format!("`{key}` at {}", file.place(&key))
    });
    let cause = if file.wrap().is_some() { "prefix" } else { "create" };
    Err(Obstacle::new(
        format!("it has less isolation than its file expects: {found}"),
        format!(
            "change `{cause}` at {}, or take back {}",
            file.place(cause),
            claims.format(" and ")
        ),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::wire::Mark;

    const PLACES: [Place; 4] = [Place::Workspace, Place::Git, Place::Outside, Place::Temporary];

    fn wrap(expect: &str) -> SandboxFile {
        let text = format!("shape = 'wrap'\nprefix = ['env']\n[expect]\n{expect}");
        SandboxFile::parse("own.toml", &text).unwrap()
    }

    fn plain() -> Testimony {
        let ids = Namespace::ALL.map(|kind| (kind.name().to_owned(), "1".to_owned()));
        Testimony {
            marks: PLACES.map(|place| Mark { place, was_there: true, error: None }).into(),
            confinement: Confinement {
                boot: Some("a".into()),
                root: Some((1, 2)),
                namespaces: ids.into(),
                proc_fits: true,
                seccomp_filters: Some(1),
            },
            landlock_room: Some(16),
            ..Testimony::default()
        }
    }

    fn under_floor(first: Testimony, floor: Testimony) -> Witnessed {
        let around = Around::Floor { arm: "runc".into(), testimony: floor };
        Witnessed { first, second: plain(), around, background_survives: true }
    }

    #[test]
    fn a_wrap_gets_no_credit_for_what_its_floor_has() {
        let proof = judge(&under_floor(plain(), plain()), &wrap("")).unwrap();
        assert!(proof.isolates_nothing() && !proof.own_proc && proof.forbids.is_empty());
    }

    #[test]
    fn each_claim_that_does_not_hold_is_refused_with_its_line() {
        for claim in [
            "new_namespaces = ['pid']",
            "write_outside = 'denied'",
            "own_proc = true",
            "seccomp_filters = 1",
            "landlock_layers = 1",
        ] {
            let refusal = judge(&under_floor(plain(), plain()), &wrap(claim)).unwrap_err();
            let key = claim.split(' ').next().unwrap();
            let fix =
                format!("change `prefix` at own.toml:2, or take back `expect.{key}` at own.toml:4");
            assert_eq!(refusal.fix, fix);
        }
    }

    #[test]
    fn what_differs_from_the_floor_is_proved_and_what_it_refuses_is_listed() {
        let mut first = plain();
        first.confinement.namespaces[2].1 = "2".into();
        first.confinement.namespaces[3].1 = "2".into();
        first.confinement.seccomp_filters = Some(2);
        first.landlock_room = Some(15);
        first.marks[1].error = Some("read-only".into());
        let mut floor = plain();
        floor.marks[2].was_there = false;

        let claims = "new_namespaces = ['pid']\nown_proc = true\nwrite_outside = 'denied'\n\
                      seccomp_filters = 1\nlandlock_layers = 1";
        let proof = judge(&under_floor(first.clone(), floor.clone()), &wrap(claims)).unwrap();
        assert_eq!(proof.new_namespaces, [Namespace::Pid, Namespace::Net]);
        assert_eq!(proof.forbids, [Forbidden::WriteGit, Forbidden::SharedLoopback]);

        first.confinement.proc_fits = false;
        let refusal = judge(&under_floor(first, floor), &wrap(claims)).unwrap_err();
        assert!(refusal.reason.ends_with("it has no /proc of its own"), "{refusal}");
    }

    #[test]
    fn the_hosts_root_or_mounts_are_refused_unless_the_kernel_is_another() {
        let host = plain().confinement;
        let is_refused = |boot: Option<&str>, inode, mounts: &str| {
            let mut seen = Confinement { root: Some((1, inode)), ..host.clone() };
            seen.boot = boot.map(Into::into);
            seen.namespaces[1].1 = mounts.into();
            refuse_host(&seen, &host, &wrap("")).is_err()
        };
        assert!(is_refused(Some("a"), 2, "9") && is_refused(Some("a"), 9, "1"));
        assert!(is_refused(None, 2, "9"));
        assert!(!is_refused(Some("a"), 9, "9") && !is_refused(Some("b"), 2, "1"));
    }
}
