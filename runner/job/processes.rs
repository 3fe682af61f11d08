//! The sandbox's processes, as `/proc` shows them.

use std::fs;

pub struct Process {
    pub pid: i32,
    pub parent: u32,
    pub session: u32,
    /// The CPU time that it and its ended children have used.
    pub ticks: u64,
    state: char,
}

impl Process {
    /// Running, or waiting for a CPU or a disk.
    pub fn is_busy(&self) -> bool {
        matches!(self.state, 'R' | 'D')
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }
}

/// Those of a command's session, and all that descend from them: a wrap starts a session of its own.
pub fn started_by(session: u32) -> Vec<Process> {
    let (mut own, mut others): (Vec<_>, Vec<_>) = all().partition(|it| it.session == session);
    let mut next = 0;
    while let Some(parent) = own.get(next).map(|process| process.pid.unsigned_abs()) {
        own.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    own
}

pub fn all() -> impl Iterator<Item = Process> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in brackets, may hold anything. The other fields follow it.
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let fields: Vec<&str> = after_name.split_whitespace().collect();
        let times = fields.get(11..15)?.iter().filter_map(|ticks| ticks.parse::<u64>().ok());
        Some(Process {
            pid,
            parent: fields[1].parse().ok()?,
            session: fields[3].parse().ok()?,
            ticks: times.sum(),
            state: fields[0].chars().next()?,
        })
    })
}
