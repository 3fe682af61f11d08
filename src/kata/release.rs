//! An installed Kata release: its shim, and its configuration for a hypervisor.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Configuration, Machine, Missing};
use crate::protocol::Arm;

const RUST_SHIM: &str = "/opt/kata/runtime-rs/bin/containerd-shim-kata-v2";
const GO_SHIM: &str = "/opt/kata/bin/containerd-shim-kata-v2";
const DEFAULTS: &str = "/opt/kata/share/defaults/kata-containers";
pub const INSTALL: &str = "download kata-static from Kata's releases, and unpack it with \
    `sudo tar -xf kata-static-*.tar.zst -C /`";

/// Of Kata or of Docker. No rule here depends on a patch number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    major: u32,
    minor: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(|letter: char| !letter.is_ascii_digit()).map(str::parse);
        let major = numbers.next()?.ok()?;
        let minor = numbers.next()?.ok()?;
        Some(Self { major, minor })
    }
}

pub struct Shim {
    pub path: PathBuf,
    /// runtime-rs, and not the Go runtime.
    is_rust: bool,
    version: Option<String>,
}

impl Shim {
    /// Runs it, to learn its version and which of the two runtimes it is.
    pub fn at(path: PathBuf) -> Self {
        let output = Command::new(&path).arg("--version").stdin(Stdio::null()).output();
        let said = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
        let said = said.unwrap_or_default();
        let version = said.split_once("version: ").and_then(|(_, rest)| rest.split(',').next());
        let is_rust = said.contains("(Rust)") || path.ends_with(RUST_SHIM.trim_start_matches('/'));
        Self { is_rust, version: version.map(|version| version.trim().to_owned()), path }
    }

    pub fn describe(&self) -> Option<String> {
        let runtime = if self.is_rust { "runtime-rs" } else { "Go runtime" };
        Some(format!("{} ({runtime})", self.version.as_ref()?))
    }

    fn is_before(&self, other: Version) -> bool {
        self.version.as_deref().and_then(Version::parse).is_some_and(|version| version < other)
    }

    /// Fails if it is too old for this Docker.
    pub fn check(&self, docker: Option<Version>) -> Result<(), Missing> {
        let is_new_docker = docker >= Some(Version::new(29, 5));
        let needed = if is_new_docker { Version::new(3, 32) } else { Version::new(3, 29) };
        if !self.is_before(needed) {
            return Ok(());
        }
        let Version { major, minor } = needed;
        let found = self.describe().unwrap_or_default();
        let reason =
            format!("this Docker needs Kata {major}.{minor} or newer, and {found} is installed");
        Err(Missing::new(reason, INSTALL))
    }

    fn configuration(&self, machine: &Machine, hypervisor: &str) -> PathBuf {
        let name = match (self.is_rust, hypervisor) {
            (true, "dragonball") => "runtime-rs/configuration-dragonball.toml".into(),
            (true, "firecracker") => "runtime-rs/configuration-rs-fc.toml".into(),
            (true, name) => format!("runtime-rs/configuration-{name}-runtime-rs.toml"),
            (false, name) => format!("configuration-{name}.toml"),
        };
        machine.path(DEFAULTS).join(name)
    }
}

pub struct Release {
    pub shim: Shim,
    pub configuration: PathBuf,
}

impl Release {
    pub fn find(machine: &Machine, arm: &Arm) -> Result<Self, Missing> {
        let mut shims = shims(machine, arm)?;
        if let Some(path) = &arm.kata_config {
            // The two runtimes cannot read each other's files.
            let wants_rust = Configuration::read(path)?.is_for_runtime_rs();
            shims.sort_by_key(|shim| shim.is_rust != wants_rust);
            let configuration = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            return Ok(Self { shim: shims.remove(0), configuration });
        }
        let Some(hypervisor) = super::hypervisor(arm) else {
            let fix = "give the arm a `hypervisor` or a `kata_config`";
            return Err(Missing::new("the arm names no hypervisor", fix));
        };
        shims.sort_by_key(|shim| !shim.configuration(machine, hypervisor).is_file());
        let shim = shims.remove(0);
        Ok(Self { configuration: shim.configuration(machine, hypervisor), shim })
    }
}

/// At least one, the release's default first.
fn shims(machine: &Machine, arm: &Arm) -> Result<Vec<Shim>, Missing> {
    if let Some(path) = &arm.path {
        let fix = "correct the arm's `path`, or remove it to use the release in /opt/kata";
        let missing = |_| Missing::new(format!("Kata's shim {path} is not installed"), fix);
        return Ok(vec![Shim::at(which::which(Path::new(path)).map_err(missing)?)]);
    }
    let paths = [RUST_SHIM, GO_SHIM].map(|path| machine.path(path));
    let mut shims: Vec<_> = paths.into_iter().filter(|path| path.is_file()).map(Shim::at).collect();
    if shims.is_empty() {
        let reason = format!("Kata's shim is neither at {RUST_SHIM} nor at {GO_SHIM}");
        return Err(Missing::new(reason, INSTALL));
    }
    // runtime-rs is the default only from 4.0.
    shims.sort_by_key(|shim| shim.is_rust && shim.is_before(Version::new(4, 0)));
    Ok(shims)
}
