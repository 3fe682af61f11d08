//! What was read from the host about one container, and the file that keeps it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::engine::ContainerState;

const FORMAT: u32 = 1;
const LARGEST_FILE: ByteSize = ByteSize::mib(64);
const MOST_PROCESSES: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub format: u32,
    /// Where it comes from, for whoever keeps it as a test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The full id.
    pub container: String,
    pub name: String,
    pub runtime: String,
    /// The host's.
    pub kernel: String,
    /// The process that the engine calls the container's, or that holds the thread which it does.
    pub init: i32,
    /// Those that belong to the container, and those that mention it.
    pub processes: Vec<Entry>,
    /// The container's memory cgroups, by path.
    pub cgroups: BTreeMap<String, Charges>,
    /// Failures that may hide a process.
    pub errors: Vec<String>,
}

/// A row of the process table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub pid: i32,
    pub parent: i32,
    /// In ticks since boot. It tells a process from an earlier one with its pid.
    pub started: u64,
    pub name: String,
    pub threads: u32,
    /// Whether another process holds it with `ptrace`.
    #[serde(default)]
    pub traced: bool,
    pub cmdline: Vec<String>,
    /// The lines of `/proc/PID/cgroup`.
    pub cgroups: Vec<String>,
    pub memory: Memory,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Memory {
    #[default]
    NotRead,
    Zombie,
    /// Between the listing and the reading.
    Exited,
    Unreadable(String),
    Read(Usage),
}

/// Sizes are bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub pss: u64,
    pub pss_anon: u64,
    pub page_tables: u64,
    #[serde(default)]
    pub private_hugetlb: u64,
    #[serde(default)]
    pub shared_hugetlb: u64,
    /// The first pid that was found with the same address space.
    pub address_space: i32,
    /// The open files that live in memory and have no name in any folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<MemoryFile>,
    /// What could not be read. `pss` needs none of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryFile {
    pub name: String,
    pub device: u64,
    pub inode: u64,
    pub allocated: u64,
}

/// A memory cgroup's counters under the kernel's names, those of its descendants included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Charges {
    V1(BTreeMap<String, u64>),
    V2(BTreeMap<String, u64>),
    Unreadable(String),
}

impl Snapshot {
    pub(super) fn empty(container: &ContainerState) -> Self {
        Self {
            format: FORMAT,
            note: None,
            container: container.id.clone(),
            name: container.name.clone(),
            runtime: container.runtime.clone(),
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
            init: 0,
            processes: Vec::new(),
            cgroups: BTreeMap::new(),
            errors: Vec::new(),
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let text = crate::text::read(path, LARGEST_FILE)?;
        Self::parse(&text).with_context(|| path.display().to_string())
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        const NO_SNAPSHOT: &str = "not a snapshot as `bench inspect --save` writes it";
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let Version { format } = serde_json::from_str(text).context(NO_SNAPSHOT)?;
        ensure!(
            format <= FORMAT,
            "the snapshot has format {format}, and this bench reads up to {FORMAT}; upgrade bench"
        );
        let mut json = serde_json::Deserializer::from_str(text);
        let snapshot: Self = serde_path_to_error::deserialize(&mut json).context(NO_SNAPSHOT)?;
        ensure!(!snapshot.container.is_empty(), "`container` is empty; it must be the full id");
        ensure!(
            snapshot.processes.len() <= MOST_PROCESSES,
            "it lists more than the limit of {MOST_PROCESSES} processes"
        );
        let mut seen = BTreeSet::new();
        for Entry { pid, .. } in &snapshot.processes {
            ensure!(seen.insert(pid), "`processes` lists pid {pid} twice; take the snapshot again");
        }
        Ok(snapshot)
    }

    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}

impl Entry {
    pub fn is_alive(&self) -> bool {
        !matches!(self.memory, Memory::Zombie | Memory::Exited)
    }
}
