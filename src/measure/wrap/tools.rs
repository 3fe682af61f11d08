//! What a wrap brings into each sandbox: its tools, the libraries of those, and its prefix.
//!
//! The tools are copied once, so a run measures the builds that it has hashed, whatever happens to
//! the host's afterwards.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use lddtree::DependencyAnalyzer;

use super::WrapProber;
use crate::backend::{Sandbox, SandboxSpec};
use crate::base::clock::Clock;
use crate::base::temporary::{self, NO_ROOM};
use crate::measure::captured::Captured;
use crate::measure::conformance::Rejection;
use crate::measure::kinds::steps::archive::{Archive, Packed};
use crate::measure::kinds::steps::guest::Owner;
use crate::model::{Fault, Obstacle, Program, ProgramRole};
use crate::protocol::sandbox::{SandboxFile, Values, Wrap};
use crate::protocol::{Image, file_sha256};
use crate::runner;
use crate::runner::wire::{self, Prefix, TOOLS, Variable};

pub struct Kit {
    /// Of the folder `TOOLS`.
    pub archive: Packed,
    pub programs: Vec<Program>,
}

/// Where the tools are taken from.
enum Origin<'a> {
    Host,
    Image { name: &'a str, sandbox: &'a dyn Sandbox, clock: &'a dyn Clock, limit: Duration },
}

/// The files without which a dynamic program does not start.
#[derive(Debug, Default, PartialEq)]
struct Libraries {
    loader: Option<String>,
    /// The name by which it asks for each, and the path.
    shared: Vec<(String, String)>,
}

impl Kit {
    pub fn gather(prober: &WrapProber, created: &mut Vec<String>) -> Result<Self, Rejection> {
        let file = prober.file;
        let wrap = file.wrap().context("the arm is no wrap")?;
        let Some(name) = &wrap.tools_from else {
            return Self::pack(file, wrap, &Origin::Host);
        };
        let backend = &prober.floors_rig.backend;
        let error = match Self::from_image(prober, wrap, name, created) {
            Err(Rejection::Fault(fault)) => anyhow::Error::from(fault),
            packed => return packed,
        };
        backend.clock().check_interrupt()?;
        backend.check_health()?;
        Err(Rejection::Unfit(Obstacle::new(
            format!("its tools cannot be taken from {name}: {error:#}"),
            format!(
                "change `tools_from` at {}, or remove it to take the host's",
                file.place("tools_from")
            ),
        )))
    }

    fn from_image(
        prober: &WrapProber,
        wrap: &Wrap,
        name: &str,
        created: &mut Vec<String>,
    ) -> Result<Self, Rejection> {
        let WrapProber { protocol, floor, run, .. } = *prober;
        let backend = &prober.floors_rig.backend;
        let image = prepare_image(prober, name)?;
        let command = runner::command(&["sleep", "600"]);
        let spec = SandboxSpec::new(run, &image, &floor.runtime, &protocol.limits, command);
        let spec = SandboxSpec { cgroup_parent: prober.floors_rig.cpu.cgroup_parent(), ..spec };
        let sandbox = backend.create_probe(&spec)?;
        created.push(sandbox.id().to_owned());
        sandbox.start()?;
        let limit = protocol.schedule.engine_timeout;
        let origin = Origin::Image { name, sandbox: &*sandbox, clock: backend.clock(), limit };
        let packed = Self::pack(prober.file, wrap, &origin)?;
        sandbox.remove()?;
        Ok(packed)
    }

    fn pack(file: &SandboxFile, wrap: &Wrap, origin: &Origin) -> Result<Self, Rejection> {
        let mut archive = Archive::new(Owner::default())?;
        archive.folder(TOOLS)?;
        let mut programs = Vec::new();
        let mut add = |path: &str, place: &str| -> Result<(), Fault> {
            let content = origin.open(path)?;
            let sha256 = file_sha256(&temporary::path(&content))?;
            archive.program(place, File::open(temporary::path(&content)).context(NO_ROOM)?)?;
            let program = Program { role: ProgramRole::Tool, path: origin.name_of(path), sha256 };
            if !programs.contains(&program) {
                programs.push(program);
            }
            Ok(())
        };
        let mut words = values().expand(&wrap.prefix);
        let mut paths = Vec::new();
        for tool in &file.common.tools {
            let Some(path) = origin.locate(tool)? else {
                return Err(Rejection::Unfit(missing(tool, "tools", file, origin)));
            };
            paths.push(path);
        }
        for companion in &wrap.companions {
            let found = paths.first().map(|tool| origin.locate_companion(tool, companion));
            let Some(path) = found.transpose()?.flatten() else {
                return Err(Rejection::Unfit(missing(companion, "companions", file, origin)));
            };
            let place = match companion.strip_prefix("../") {
                Some(path) => format!("{TOOLS}/{path}"),
                None => format!("{}/{companion}", tools_folder()),
            };
            add(&path, &place)?;
        }
        for path in paths {
            let name = path.rsplit('/').next().unwrap_or_default();
            let place = format!("{}/{name}", tools_folder());
            add(&path, &place)?;

            // The image may have other libraries or none, so the tool is started by its own loader.
            let Libraries { loader: Some(loader), shared } = origin.libraries(&path)? else {
                continue;
            };
            let folder = format!("{TOOLS}/.{name}");
            let own_loader = format!("{folder}/loader");
            add(&loader, &own_loader)?;
            for (library, path) in shared {
                add(&path, &format!("{folder}/{library}"))?;
            }
            let start = [own_loader, "--library-path".into(), folder, place.clone()];
            let with_loader =
                |word: String| if word == place { start.to_vec() } else { vec![word] };
            words = words.into_iter().flat_map(with_loader).collect();
        }
        let prefix = wire::encode(&prefix(wrap, words));
        archive.file(&format!("{TOOLS}/{}", wire::PREFIX_FILE), &prefix)?;
        Ok(Self { archive: archive.finish()?, programs })
    }
}

/// A recipe's base can be pulled or made from packages, where a reference must be there already.
fn prepare_image(prober: &WrapProber, name: &str) -> Result<String> {
    let backend = &prober.floors_rig.backend;
    let folder = tempfile::tempdir().context(NO_ROOM)?;
    fs_err::write(folder.path().join("Dockerfile"), format!("FROM {name}\n"))?;
    let image = match backend.capabilities().pooled {
        true => Image { reference: Some(name.into()), ..Image::default() },
        false => Image { recipe: Some(folder.path().into()), ..Image::default() },
    };
    backend.prepare_image(name, &image, Path::new(""), &|line| prober.observer.note(line))
}

/// What `{tools}` stands for. As in a package, there is room above it.
fn tools_folder() -> String {
    format!("{TOOLS}/bin")
}

/// The runner fills in all but the first.
fn values() -> Values {
    Values::default()
        .with("tools", tools_folder())
        .with("workspace", wire::WORKSPACE_MARK)
        .with("state", wire::STATE_MARK)
        .with("rules", wire::RULES_MARK)
        .with("path", wire::TARGET_MARK)
        .with("pattern", wire::TARGET_MARK)
}

fn prefix(wrap: &Wrap, words: Vec<String>) -> Prefix {
    let values = values();
    let variable = |(name, value): (&String, &String)| {
        Some(Variable { name: name.clone(), value: values.expand_word(value)? })
    };
    Prefix {
        words,
        variables: wrap.env.iter().filter_map(variable).collect(),
        path_rule: values.expand(&wrap.path_rule),
        pattern_rule: values.expand(&wrap.pattern_rule),
    }
}

fn missing(tool: &str, key: &str, file: &SandboxFile, origin: &Origin) -> Obstacle {
    let reason = match origin {
        Origin::Host => format!("{tool} is not installed"),
        Origin::Image { name, .. } => format!("{name} has no {tool}"),
    };
    let install = file.common.install.as_deref().unwrap_or("install it");
    Obstacle::new(reason, format!("{install}, or give its path in `{key}` at {}", file.place(key)))
}

impl Origin<'_> {
    /// What a command prints, if it succeeds.
    fn ask(&self, command: &[&str]) -> Result<Option<Vec<u8>>, Fault> {
        let Self::Image { sandbox, clock, limit, .. } = *self else {
            let ran = Command::new(command[0]).args(&command[1..]).output().ok();
            return Ok(ran.filter(|ran| ran.status.success()).map(|ran| ran.stdout));
        };
        // An exec of a program that is missing is the sandbox's failure. Behind a shell it is not.
        let words = ["sh", "-c", r#""$@""#, "sh"].iter().chain(command);
        let words: Vec<String> = words.map(|&word| word.into()).collect();
        let captured = Captured::run(clock, sandbox, &words, limit)?;
        Ok((captured.exit_code == Some(0)).then_some(captured.output))
    }

    fn locate(&self, tool: &str) -> Result<Option<String>, Fault> {
        if let Self::Host = self {
            return Ok(which::which(tool).ok().map(|path| path.to_string_lossy().into_owned()));
        }
        let found = self.ask(&["command", "-v", tool])?;
        Ok(found.map(|path| String::from_utf8_lossy(&path).trim_end().to_owned()))
    }

    fn locate_companion(&self, tool: &str, companion: &str) -> Result<Option<String>, Fault> {
        // A tool on `PATH` is often a link into its package.
        let real = self.ask(&["readlink", "-f", tool])?.unwrap_or_default();
        let path = Path::new(String::from_utf8_lossy(&real).trim_end()).with_file_name(companion);
        let path = path.to_string_lossy();
        Ok(self.is_public(&path)?.then(|| path.into_owned()))
    }

    /// Whether anyone may read this file. A stranger's wrap must not get the host's secrets.
    fn is_public(&self, path: &str) -> Result<bool, Fault> {
        if !path.starts_with('/') {
            return Ok(false);
        }
        let find = ["find", "-L", path, "-maxdepth", "0", "-type", "f", "-perm", "-004"];
        Ok(self.ask(&find)?.is_some_and(|found| !found.is_empty()))
    }

    /// A script and a static program need none. On the host the file is only read, since `ldd` can
    /// be made to run its code.
    fn libraries(&self, path: &str) -> Result<Libraries, Fault> {
        if let Self::Host = self {
            let mut libraries = Libraries::of_file(Path::new(path)).unwrap_or_default();
            libraries.loader.take_if(|loader| !self.is_public(loader).unwrap_or_default());
            return Ok(libraries);
        }
        let listed = self.ask(&["ldd", path])?.unwrap_or_default();
        Ok(Libraries::read(&String::from_utf8_lossy(&listed)))
    }

    fn open(&self, path: &str) -> Result<File, Fault> {
        if let Self::Host = self {
            return Ok(fs_err::File::open(path).map_err(anyhow::Error::from)?.into_file());
        }
        let content = self.ask(&["cat", path])?.with_context(|| format!("cannot read {path}"))?;
        let mut file = temporary::file()?;
        file.write_all(&content).context(NO_ROOM)?;
        Ok(file)
    }

    fn name_of(&self, path: &str) -> String {
        match self {
            Self::Host => path.to_owned(),
            Self::Image { name, .. } => format!("{name}:{path}"),
        }
    }
}

impl Libraries {
    fn of_file(program: &Path) -> Option<Self> {
        let tree = DependencyAnalyzer::default().analyze(program.canonicalize().ok()?).ok()?;
        let loader = Path::new(tree.interpreter.as_ref()?).canonicalize().ok();
        let mut shared = Vec::new();
        for (name, library) in tree.libraries {
            if library.found() && library.realpath != loader && !name.contains('/') {
                shared.push((name, library.path.to_string_lossy().into_owned()));
            }
        }
        shared.sort();
        Some(Self { loader: tree.interpreter, shared })
    }

    /// From the output of glibc's `ldd`, or of musl's.
    fn read(listed: &str) -> Self {
        let mut libraries = Self::default();
        for (line, _address) in listed.lines().filter_map(|line| line.trim().rsplit_once(" (")) {
            let (name, path) = line.split_once(" => ").unwrap_or((line, line));
            if name.starts_with('/') {
                libraries.loader = Some(path.to_owned());
            } else if path.starts_with('/') && !name.contains('/') {
                libraries.shared.push((name.to_owned(), path.to_owned()));
            }
        }
        libraries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_and_the_libraries_are_read_from_either_ldd() {
        let glibc =
            "\tlinux-vdso.so.1 (0x1)\n\tlibc.so.6 => /my lib/libc.so.6 (0x2)\n\t/lib64/ld.so (0x3)";
        let shared = vec![("libc.so.6".to_owned(), "/my lib/libc.so.6".to_owned())];
        assert_eq!(
            Libraries::read(glibc),
            Libraries { loader: Some("/lib64/ld.so".into()), shared }
        );

        let musl = Libraries::read(
            "\t/lib/ld-musl.so.1 (0x1)\n\tlibc.musl.so.1 => /lib/ld-musl.so.1 (0x1)",
        );
        assert_eq!((musl.loader.as_deref(), musl.shared.len()), (Some("/lib/ld-musl.so.1"), 1));
        assert_eq!(Libraries::read("\tstatically linked\n"), Libraries::default());
    }
}
