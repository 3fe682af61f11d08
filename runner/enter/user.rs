//! A user of the image, looked up in its own files as Docker does it.

use std::{fs, io};

use crate::sys::process;

pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

impl User {
    pub fn current() -> Self {
        let known = Self::listed(&process::user().to_string());
        let home = known.map_or("/".into(), |user| user.home);
        Self { uid: process::user(), gid: process::group(), home }
    }

    /// `USER` or `USER:GROUP`, by name or by number.
    pub fn named(name: &str) -> io::Result<Self> {
        let (user, group) = name.split_once(':').map_or((name, None), |(u, g)| (u, Some(g)));
        let unlisted = || Some(Self { uid: user.parse().ok()?, gid: 0, home: "/".into() });
        let mut found = Self::listed(user).or_else(unlisted).ok_or_else(|| lacks("user", user))?;
        if let Some(group) = group {
            let listed = || row("/etc/group", group)?.get(2)?.parse().ok();
            found.gid = group.parse().ok().or_else(listed).ok_or_else(|| lacks("group", group))?;
        }
        Ok(found)
    }

    fn listed(name: &str) -> Option<Self> {
        let [_, _, uid, gid, _, home, ..] = &row("/etc/passwd", name)?[..] else { return None };
        Some(Self { uid: uid.parse().ok()?, gid: gid.parse().ok()?, home: home.clone() })
    }
}

/// The fields of the first line with this name or number.
fn row(file: &str, name: &str) -> Option<Vec<String>> {
    let text = fs::read_to_string(file).ok()?;
    let mut rows = text.lines().map(|line| Vec::from_iter(line.split(':').map(String::from)));
    rows.find(|row| row[0] == name || row.get(2).is_some_and(|number| number == name))
}

fn lacks(what: &str, name: &str) -> io::Error {
    io::Error::other(format!("the image has no {what} {name}"))
}
