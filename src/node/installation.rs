//! Every file that runs an arm's sandbox: found while its probe runs, and checked after each sample.
//!
//! The processes that really ran decide. What a runtime's folder holds fills in only those programs
//! that have ended by then, or whose processes cannot be looked into without root.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{program, release};
use crate::host::Executable;
use crate::model::ProgramRole::{Gofer, Runtime, Sentry, Shim, Tool};
use crate::model::{ArmFacts, Isolation, Program, ProgramRole};
use crate::protocol::Arm;
use crate::{gvisor, kata};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Installation {
    /// In the order of their roles.
    programs: Vec<Program>,
    /// The file that the engine calls, by the name that it uses.
    runtime: Option<PathBuf>,
    /// Those that were at their paths during the probe, and must stay there.
    watched: Vec<Program>,
    /// A `runsc` that looks for sidecars at each start, and so would take up one that is added.
    runsc: Option<PathBuf>,
    /// What was installed beside it during the probe.
    sidecars: Vec<Program>,
    /// Kata's configuration, where it is known which one the engine gives to Kata.
    kata: Option<kata::Configured>,
}

impl Installation {
    /// `runtime` is the file that the engine calls, if that is known.
    pub fn find(runtime: Option<&Path>, running: &[Executable]) -> Self {
        Self::seen(runtime, running).finish()
    }

    /// The same for Kata. `booted` are the files that the probe's VM was seen to boot from.
    pub fn find_kata(
        runtime: Option<&Path>,
        running: &[Executable],
        booted: Vec<(ProgramRole, PathBuf)>,
        configured: Option<kata::Configured>,
    ) -> Self {
        let named = hashed(configured.iter().flat_map(|it| it.guest_files.clone()).collect());
        let mut found = Self { kata: configured, ..Self::seen(runtime, running) };
        for file in hashed(booted).into_iter().chain(named.clone()) {
            found.add(Some(file));
        }
        let mut found = found.finish();
        // A release boots through links such as `vmlinux.container`, which an upgrade makes lead
        // to new files while the old ones stay.
        let links = found.watched.iter().flat_map(program::links_beside).collect_vec();
        found.watched.extend(links.into_iter().chain(named));
        found
    }

    /// The same for gVisor, whose helpers may be `runsc` itself or its sidecars.
    pub fn find_gvisor(runtime: Option<&Path>, running: &[Executable]) -> Self {
        let gofer = running.iter().find(|helper| helper.role == Gofer);
        let gofer = gofer.map(|gofer| gofer.path.as_path()).filter(|path| path.is_file());
        let mut found = Self::seen(runtime.or(gofer), running);
        // Behind a script, only the gofer shows which `runsc` runs.
        let runsc = runtime.filter(|file| !is_script(file)).or(gofer);
        if let Some(runsc) = runsc.filter(|runsc| may_have_sidecars(runsc)) {
            found.runsc = Some(runsc.to_owned());
            found.sidecars = sidecars(runsc);
        }
        found.add_sidecars();
        found.drop_if_same(Sentry, Gofer);
        found.drop_if_same(Sentry, Runtime);
        found.drop_if_same(Gofer, Runtime);
        found.finish()
    }

    fn seen(runtime: Option<&Path>, running: &[Executable]) -> Self {
        let mut found = Self { runtime: runtime.map(Into::into), ..Self::default() };
        if let Some(runtime) = runtime {
            // The name may be a link, which can be made to lead elsewhere.
            found.watched.extend(program::at(Runtime, runtime));
            found.add(runtime.canonicalize().ok().and_then(|file| program::at(Runtime, &file)));
        }
        for helper in running {
            found.add(of_process(helper));
        }
        found
    }

    /// With the programs of the host that an arm's file names.
    pub fn with_tools_of(mut self, arm: &Arm) -> Self {
        let found = arm.sandbox.as_ref().and_then(|file| file.find_programs().ok());
        let tools = hashed(found.into_iter().flatten().map(|(_, path)| (Tool, path)).collect());
        self.watched.extend(tools.clone());
        self.programs.extend(tools);
        self
    }

    /// Fills in the arm's programs, and the release that they say they are.
    pub fn describe(&self, facts: &mut ArmFacts) {
        facts.programs.clone_from(&self.programs);
        let is_kata = facts.identity.isolation == Some(Isolation::Kata);
        let called = self.program(if is_kata { Shim } else { Runtime });
        facts.sha256 = called.map(|program| program.sha256.clone());
        facts.configuration_sha256 = self.kata.as_ref().map(|it| it.sha256.clone());

        let runtime = self.runtime.as_deref().and_then(release::version);
        let sentry = self.program(Sentry).filter(|sentry| program::is_in_place(sentry));
        let kernel = sentry.and_then(|sentry| release::version(Path::new(&sentry.path)));
        // What gVisor costs and can do is up to its kernel.
        facts.released = kernel.as_deref().or(runtime.as_deref()).and_then(release::date);
        facts.version = match (runtime, kernel) {
            (Some(runtime), Some(kernel)) if runtime != kernel => {
                Some(format!("{runtime}, with the kernel of {kernel}"))
            }
            (runtime, kernel) => runtime.or(kernel),
        };
    }

    fn program(&self, role: ProgramRole) -> Option<&Program> {
        Program::find(&self.programs, role)
    }

    /// Fails if another build has taken a program's place, as after `make install` or an upgrade.
    pub fn check_unchanged(&self) -> Result<()> {
        if let Some(old) = self.watched.iter().find(|old| !program::is_in_place(old)) {
            bail!(
                "{} was replaced during the run; put back the build with SHA-256 {}, or start a new run",
                old.path,
                old.sha256
            );
        }
        if let Some(configured) = &self.kata {
            configured.check_unchanged()?;
        }
        let Some(runsc) = &self.runsc else { return Ok(()) };
        let now = sidecars(runsc);
        if let Some(change) = Program::changes(&self.sidecars, &now).first() {
            bail!(
                "the {} of {} was replaced during the run; undo that, or start a new run",
                change.role.name(),
                runsc.display()
            );
        }
        Ok(())
    }

    fn add(&mut self, program: Option<Program>) {
        if let Some(program) = program.filter(|new| self.program(new.role).is_none()) {
            self.programs.push(program);
        }
    }

    /// The prewarmer becomes the sentry, so it is never seen. It comes from the sentry's folder.
    fn add_sidecars(&mut self) {
        let mut sidecars = self.sidecars.clone();
        if let Some(ran) = self.program(Sentry).cloned() {
            if sidecars.iter().any(|own| own.sha256 == ran.sha256) {
                // The installed name is whole, which that of the process may not be.
                self.remove(Sentry);
            } else if !self.has_same(Sentry, Gofer) {
                sidecars = hashed(gvisor::sidecars_in(&Path::new(&ran.path).with_file_name("")));
            }
        }
        for sidecar in sidecars {
            self.add(Some(sidecar));
        }
    }

    fn remove(&mut self, role: ProgramRole) {
        self.programs.retain(|program| program.role != role);
    }

    fn has_same(&self, one: ProgramRole, other: ProgramRole) -> bool {
        let both = self.program(one).zip(self.program(other));
        both.is_some_and(|(one, other)| one.sha256 == other.sha256)
    }

    fn drop_if_same(&mut self, dropped: ProgramRole, kept: ProgramRole) {
        if self.has_same(dropped, kept) {
            self.remove(dropped);
        }
    }

    fn finish(mut self) -> Self {
        self.programs.sort_by_key(|program| program.role);
        self.watched.extend(self.programs.iter().filter(|it| program::is_in_place(it)).cloned());
        self
    }
}

/// Whether two runtimes are one build, with the same sidecars.
pub fn is_same_installation(one: &Path, other: &Path) -> bool {
    let both = program::at(Runtime, one).zip(program::at(Runtime, other));
    both.is_some_and(|(one, other)| one.sha256 == other.sha256)
        && Program::changes(&sidecars(one), &sidecars(other)).is_empty()
}

fn of_process(helper: &Executable) -> Option<Program> {
    let path = helper.path.to_string_lossy().into_owned();
    Some(Program { path, ..program::at(helper.role, &helper.content)? })
}

fn sidecars(runsc: &Path) -> Vec<Program> {
    hashed(gvisor::sidecars(runsc))
}

fn hashed(files: Vec<(ProgramRole, PathBuf)>) -> Vec<Program> {
    files.iter().filter_map(|(role, path)| program::at(*role, path)).collect()
}

/// An older `runsc` ignores the sidecars that a newer one has left beside it.
fn may_have_sidecars(runsc: &Path) -> bool {
    let released = release::version(runsc).as_deref().and_then(release::date);
    released.is_none_or(|released| released >= gvisor::FIRST_WITH_SIDECARS)
}

fn is_script(file: &Path) -> bool {
    let mut start = [0; 2];
    let read = std::fs::File::open(file).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && &start == b"#!"
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const KERNEL: &str = "vmlinux-6.12";
    const LINK: &str = "vmlinux.container";

    /// Kata's files, laid out as in a release.
    struct Release(tempfile::TempDir);

    impl Release {
        fn new() -> Self {
            let release = Self(tempfile::tempdir().unwrap());
            release.write(KERNEL, "old");
            symlink(KERNEL, release.path(LINK)).unwrap();
            release.write("kata.toml", &release.configuration());
            release
        }

        fn configuration(&self) -> String {
            format!("[hypervisor.clh]\nkernel = {:?}\ndefault_vcpus = 1\n", self.path(LINK))
        }

        fn path(&self, name: &str) -> PathBuf {
            self.0.path().join(name)
        }

        fn write(&self, name: &str, text: &str) {
            std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
            std::fs::write(self.path(name), text).unwrap();
        }

        fn probed(&self, is_seen_to_boot: bool, is_private: bool) -> Installation {
            let booted = is_seen_to_boot.then(|| (ProgramRole::GuestKernel, self.path(KERNEL)));
            let configured = kata::Configured::at(self.path("kata.toml")).filter(|_| is_private);
            let found = Installation::find_kata(None, &[], Vec::from_iter(booted), configured);
            found.check_unchanged().unwrap();
            found
        }
    }

    fn complaint(installation: &Installation) -> String {
        installation.check_unchanged().unwrap_err().to_string()
    }

    #[test]
    fn a_link_that_leads_to_another_kernel_stops_the_run_although_the_old_kernel_stays() {
        for (is_seen_to_boot, is_private) in [(true, true), (true, false), (false, true)] {
            let release = Release::new();
            let installation = release.probed(is_seen_to_boot, is_private);
            release.write("vmlinux-6.18", "newer");
            installation.check_unchanged().unwrap();

            std::fs::remove_file(release.path(LINK)).unwrap();
            symlink("vmlinux-6.18", release.path(LINK)).unwrap();
            assert!(complaint(&installation).contains("vmlinux.container was replaced"));
        }
    }

    #[test]
    fn a_changed_value_in_katas_configuration_stops_the_run_and_a_comment_does_not() {
        let release = Release::new();
        let installation = release.probed(true, true);
        let reordered =
            format!("[hypervisor.clh]\ndefault_vcpus = 1 # one\nkernel = {:?}", release.path(LINK));
        release.write("kata.toml", &reordered);
        installation.check_unchanged().unwrap();

        release.write("config.d/more.toml", "[hypervisor.clh]\ndefault_vcpus = 2");
        assert!(complaint(&installation).contains("kata.toml, or a file in config.d"));
        release.write("config.d/more.toml", "[hypervisor");
        assert!(complaint(&installation).contains("was changed during the run"));
    }

    #[test]
    fn the_arm_records_the_kernel_that_booted_and_its_configuration_if_that_is_known() {
        let release = Release::new();
        let facts = |is_private| {
            let mut facts = ArmFacts::default();
            release.probed(true, is_private).describe(&mut facts);
            facts
        };
        let before = facts(true);
        let paths = before.programs.iter().map(|it| PathBuf::from(&it.path)).collect_vec();
        assert_eq!(paths, [release.path(KERNEL)]);
        assert_eq!(facts(false).configuration_sha256, None);

        release.write("kata.toml", &(release.configuration() + "virtio_fs_cache = 'never'"));
        assert_ne!(facts(true).configuration_sha256, before.configuration_sha256);
    }
}
