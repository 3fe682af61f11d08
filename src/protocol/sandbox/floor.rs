//! A wrap's floor: the arm that has the same sandbox, and no prefix. Against it, the wrap's own cost
//! shows.
//!
//! That is the arm which the wrap is inside, unless the wrap needs other settings. Then it is a copy
//! of that arm with those settings.

use anyhow::Result;

use crate::protocol::{Arm, Protocol};

impl Protocol {
    /// `None` for an arm that is no wrap, or before `add_floors`.
    pub fn floor_of(&self, wrap: &Arm) -> Option<&Arm> {
        let outer = self.outer_of(wrap)?;
        let settings = self.container_of(&wrap.name);
        let copies = self.arms.iter().filter(|arm| is_floor_in(arm, outer));
        let mut candidates = std::iter::once(outer).chain(copies);
        candidates.find(|arm| self.container_of(&arm.name) == settings)
    }

    /// Whether this arm is a wrap, or was added for one.
    pub fn is_for_wraps(&self, name: &str) -> bool {
        self.arm(name).is_some_and(|arm| arm.wrap().is_some()) || self.is_added_floor(name)
    }

    /// Whether this arm exists only to be some wrap's floor.
    pub fn is_added_floor(&self, name: &str) -> bool {
        self.arms.iter().filter(|arm| arm.wrap().is_some()).any(|wrap| {
            let floor = self.floor_of(wrap).filter(|floor| floor.name == name);
            floor.is_some() && floor != self.outer_of(wrap)
        })
    }

    /// Adds an optional arm for each wrap that has no floor yet.
    pub(super) fn add_floors(&mut self) -> Result<()> {
        for wrap in self.arms.clone() {
            let Some(outer) = self.outer_of(&wrap).filter(|_| self.floor_of(&wrap).is_none())
            else {
                continue;
            };
            let first = first_name(outer);
            let numbered = (2..).map(|number| format!("{first}-{number}"));
            let mut names = std::iter::once(first.clone()).chain(numbered);
            let floor = Arm {
                name: names.find(|name| self.arm(name).is_none()).unwrap_or_default(),
                runtime: outer.sandbox.is_none().then(|| outer.runtime().to_owned()),
                container: self.own_container(&wrap),
                optional: true,
                ..outer.clone()
            };
            self.arms.push(floor);
            self.validate()?;
        }
        Ok(())
    }
}

fn first_name(outer: &Arm) -> String {
    format!("{}-floor", outer.name)
}

/// An arm of the user's that only has such a name is none.
fn is_floor_in(arm: &Arm, outer: &Arm) -> bool {
    arm.name.starts_with(&first_name(outer))
        && arm.sandbox == outer.sandbox
        && (arm.sandbox.is_some() || arm.runtime() == outer.runtime())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Container, Seccomp};

    fn with(words: &str, user: Option<&str>) -> Protocol {
        let mut protocol = Protocol::shipped_default().unwrap();
        protocol.container.user = user.map(Into::into);
        let words: Vec<String> = words.split(',').map(Into::into).collect();
        protocol.add_sandboxes(&words).unwrap();
        protocol
    }

    fn floor<'a>(protocol: &'a Protocol, wrap: &str) -> &'a str {
        &protocol.floor_of(protocol.arm(wrap).unwrap()).unwrap().name
    }

    #[test]
    fn wraps_that_need_the_same_share_a_floor_and_one_that_needs_nothing_gets_no_new_arm() {
        let mut protocol = with("landlock,bubblewrap,codex,bubblewrap@runsc", None);
        let floors = ["landlock", "bubblewrap", "codex", "bubblewrap-in-runsc"];
        assert_eq!(
            floors.map(|wrap| floor(&protocol, wrap)),
            ["runc", "runc-floor", "runc-floor", "runsc-floor"]
        );
        assert_eq!(["runc", "runc-floor"].map(|arm| protocol.is_for_wraps(arm)), [false, true]);
        assert_eq!(protocol.arm("runsc-floor").unwrap().runtime(), "runsc");
        assert_eq!(protocol.container_of("runc"), Container::default());
        assert_eq!(protocol.container_of("runc-floor").seccomp, Some(Seccomp::Unconfined));

        let before = protocol.clone();
        protocol.add_floors().unwrap();
        assert_eq!(protocol, before);
    }

    #[test]
    fn a_loosened_sandbox_never_has_a_user_who_may_be_root() {
        for user in [None, Some("0"), Some("00:5"), Some("root"), Some("agent"), Some("7:0")] {
            for arm in ["bubblewrap", "runc-floor"] {
                let given = with("bubblewrap", user).container_of(arm).user;
                assert_eq!(given.as_deref(), Some("61000:61000"), "{user:?}");
            }
        }
        let own = with("bubblewrap", Some("1000:1000")).container_of("bubblewrap").user;
        assert_eq!(own.as_deref(), Some("1000:1000"));
    }
}
