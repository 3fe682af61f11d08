//! Where an arm that a session's file runs is not like one of the engine's.

use itertools::Itertools;

use crate::model::{ArmFacts, Label, Labels};
use crate::protocol::sandbox::{ImageForm, Session};
use crate::protocol::{Kind, Protocol, Storage};

/// The session that makes an arm's sandboxes, also under a wrap.
fn session_of<'a>(arm: &ArmFacts, protocol: &'a Protocol) -> Option<&'a Session> {
    let arm = protocol.arm(&arm.name)?;
    protocol.outer_of(arm).unwrap_or(arm).session()
}

/// The sessions whose commands may reach a network that the protocol has not given them. On another
/// machine, no network is one that the protocol gave.
pub fn with_open_network<'a>(arms: &'a [ArmFacts], protocol: &Protocol) -> Vec<&'a str> {
    let is_open = |arm: &&ArmFacts| {
        let is_unasked = |session: &Session| session.remote || protocol.limits.network == "none";
        arm.guest.interfaces != Some(0) && session_of(arm, protocol).is_some_and(is_unasked)
    };
    arms.iter().filter(is_open).map(|arm| arm.name.as_str()).collect()
}

/// What holds for all of an arm's work.
pub fn unequal(arm: &ArmFacts, protocol: &Protocol) -> Vec<String> {
    let name = &arm.name;
    let mut messages = Vec::new();
    if !arm.unenforced.is_empty() {
        messages.push(format!(
            "{name} is not held to {}: neither bench nor its file can apply that, so its work may \
             differ.",
            arm.unenforced.iter().join(", ")
        ));
    }
    let Some(session) = session_of(arm, protocol) else { return messages };
    if session.remote {
        messages.push(format!(
            "{name} runs on another machine, so its times include that machine's speed and the way \
             there."
        ));
    }
    if session.image == ImageForm::Reference {
        messages.push(format!(
            "{name} gets its images by their names, so they are not known to be the baseline's."
        ));
    }
    messages
}

/// What holds for one variant of a workload, where only one of two arms is such a session.
pub(super) fn unequal_in(
    kind: &Kind,
    labels: &Labels,
    pair: [&ArmFacts; 2],
    protocol: &Protocol,
) -> Option<String> {
    let only = |is_so: fn(&Session) -> bool| {
        let found = pair.iter().filter(|arm| session_of(arm, protocol).is_some_and(is_so));
        found.exactly_one().ok().map(|arm| &arm.name)
    };
    if matches!(kind, Kind::Startup(_)) {
        return only(|_| true).map(|name| {
            format!(
                "{name} starts a sandbox and then runs the command in it, where a container starts \
                 with its command. `--protocol lifecycle` times both in the first way."
            )
        });
    }
    let is_on_volume = Label::Storage.of(labels) == Some(Storage::Volume.name());
    let without = only(|session| session.mount.is_empty()).filter(|_| is_on_volume)?;
    Some(format!(
        "The storage differs: the file of {without} has no `mount`, so its working folder is in its \
         root file system, and not on a volume."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::GuestFacts;
    use crate::protocol::sandbox::Shape;

    fn with_podman(change: impl Fn(&mut Session)) -> Protocol {
        let mut protocol = Protocol::shipped_default().unwrap();
        protocol.add_sandboxes(&["podman".into()]).unwrap();
        let file = protocol.arms.last_mut().unwrap().sandbox.as_mut().unwrap();
        let Shape::Session(session) = &mut file.shape else { panic!("podman is a session") };
        change(session);
        protocol
    }

    fn arm(name: &str, interfaces: Option<u32>) -> ArmFacts {
        let guest = GuestFacts { interfaces, ..GuestFacts::default() };
        ArmFacts { name: name.into(), guest, ..ArmFacts::default() }
    }

    #[test]
    fn a_network_is_closed_only_if_the_probe_saw_none() {
        let is_open = |interfaces, remote, network: &str| {
            let mut protocol = with_podman(|session| session.remote = remote);
            protocol.limits.network = network.into();
            let arms = [arm("runc", Some(1)), arm("podman", interfaces)];
            with_open_network(&arms, &protocol) == ["podman"]
        };
        assert!(!is_open(Some(0), true, "none"));
        assert!(is_open(Some(1), false, "none") && is_open(None, true, "none"));
        assert!(!is_open(Some(1), false, "bridge") && is_open(Some(1), true, "bridge"));
    }

    #[test]
    fn a_volume_that_is_only_a_folder_is_named_where_a_volume_was_asked_for() {
        let said = |has_mount: bool, storage: &str| {
            let protocol = with_podman(|session| session.mount.retain(|_| has_mount));
            let labels = Labels::from([("storage".into(), storage.into())]);
            let kind = &protocol.workload("agent-replay").unwrap().kind;
            unequal_in(kind, &labels, [&arm("podman", None), &arm("runc", None)], &protocol)
        };
        assert!(said(false, "volume").unwrap().contains("the file of podman has no `mount`"));
        assert_eq!([said(false, "rootfs"), said(true, "volume")], [None, None]);
    }
}
