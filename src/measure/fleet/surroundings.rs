//! Makes a session ready for its turn: reads its log, and provides its checkout, image and packages.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;

use super::images::image_of;
use super::logs::{self, agents_place};
use super::turn::{Setback, Turns, hindered};
use crate::base::text::quoted;
use crate::measure::installs;
use crate::measure::kinds::steps;
use crate::measure::replay::{MAX_PAUSES, longest_timeout};
use crate::measure::sampler::Sampler;
use crate::model::Trace;
use crate::protocol::{Kind, Replay, Storage, Way};
use crate::store::{FoundSession, Hindrance, Run, SessionSetting, TakenSession};

impl Turns<'_> {
    /// Gives the session its trace and its setting.
    pub(super) fn prepare(&self, session: &mut TakenSession) -> Result<(), Setback> {
        let found = &self.fleet.sessions[session.place];
        if let Some(why) = &found.unreadable {
            return Err(Setback::Hindered(why.clone()));
        }
        let (workload, replay) = self.pattern()?;
        let (trace, repo) = self.read(found, replay)?;

        let (logged_way, logged_storage) = agents_place(&trace).unzip();
        let way = self.fleet.way.or(logged_way).unwrap_or(Way::OneContainer);
        let fix = "Give it another `cwd`, or leave its log out.";
        let workdir = steps::workdir_of(&trace, replay);
        let workdir = workdir.map_err(|error| self.blame(Hindrance::Log, error, fix))?;
        let storage = match self.fleet.storage {
            Some(storage) => storage,
            None if way == Way::ContainerPerCommand => Storage::Volume,
            None if workdir == "/" => Storage::Rootfs,
            None => logged_storage.unwrap_or(Storage::Volume),
        };
        if storage == Storage::Volume && workdir == "/" {
            let reason = "A volume cannot be mounted on its working folder, /.";
            return Err(hindered(Hindrance::Log, reason, "Add --storage rootfs."));
        }
        let mut timeout = workload.timeout;
        if !self.fleet.fixed_timeout {
            timeout = timeout.max(longest_timeout(&trace));
        }

        let images = Default::default();
        let mut ready = session.clone();
        ready.setting = Some(SessionSetting { images, way, storage, timeout, repo });
        ready.trace = Some(trace);
        self.provide_image(&mut ready)?;
        *session = ready;
        Ok(())
    }

    /// Its trace, and its own checkout if it has one and `--repo` gives none.
    fn read(
        &self,
        found: &FoundSession,
        replay: &Replay,
    ) -> Result<(Trace, Option<PathBuf>), Setback> {
        let fix = "`bench replay import` shows what the log holds.";
        let opened = logs::open(found).map_err(|error| self.blame(Hindrance::Log, error, fix));
        let mut log = opened?;
        if replay.paced && log.opened.trace.paused() > MAX_PAUSES {
            let reason = "Its pauses add up to over 12 hours, the limit for a paced replay.";
            return Err(hindered(Hindrance::Log, reason, "Leave out --paced."));
        }
        let mut repo = None;
        if replay.repo.is_none() {
            let fix = "Give its repository and commit with --sessions, or a checkout with --repo.";
            repo = log
                .check_out(self.sampler.observer)
                .map_err(|error| self.blame(Hindrance::Repository, error, fix))?;
        }
        for warning in &log.opened.warnings {
            self.sampler.observer.warn(warning);
        }
        Ok((log.opened.trace, repo))
    }

    /// Makes its image ready on this node, and writes the ids into its setting.
    fn provide_image(&self, session: &mut TakenSession) -> Result<(), Setback> {
        let Sampler { testbed, run, root, observer, .. } = self.sampler;
        let found = &self.fleet.sessions[session.place];
        if let Some(name) = &found.image {
            let fix = format!("Check its name, or log in and run `docker pull {}`.", quoted(name));
            let obtained = testbed.obtain(name, &run.manifest.protocol, observer);
            if !obtained.map_err(|error| self.blame(Hindrance::Image, error, &fix))? {
                let fix = "Add --pull, or name an image with --image or --sessions.";
                return Err(hindered(
                    Hindrance::Image,
                    format!("Its image, {name}, is absent."),
                    fix,
                ));
            }
        }
        let (key, image) = image_of(found, &run.manifest)?;
        let fix = "Name an image that works here with --image or --sessions.";
        let ids = testbed.prepare_everywhere(&key, &image, root, observer);
        let ids = ids.map_err(|error| self.blame(Hindrance::Image, error, fix))?;
        if let Some(setting) = &mut session.setting {
            setting.images = ids;
        }
        if self.pattern()?.1.installs {
            let fix = "Put its packages in an image, and leave out --allow-installs.";
            self.add_packages(session).map_err(|error| self.blame(Hindrance::Image, error, fix))?;
        }
        Ok(())
    }

    /// Replaces each image of its setting by one with the packages that it installs.
    fn add_packages(&self, session: &mut TakenSession) -> Result<()> {
        let Sampler { testbed, run, root, observer, .. } = self.sampler;
        let own = self.as_run(session, 1)?;
        let Some(Kind::Replay(replay)) = own.manifest.protocol.workloads.first().map(|it| &it.kind)
        else {
            return Err(anyhow!("a session has no replay"));
        };
        let setting = session.setting.as_mut().context("a session has no setting")?;
        for (arm, backend) in testbed.backends_of_arms().unique_by(|(arm, _)| arm.backend.clone()) {
            if let Some(id) = setting.images.get_mut(&arm.backend) {
                let run = &run.manifest.id;
                *id = installs::image_for(backend, id, replay, &own.traces, root, run, observer)?;
            }
        }
        Ok(())
    }

    /// Makes a session that has had its turn ready to run again, on the very same image.
    pub(super) fn restore(&self, session: &TakenSession) -> Result<Run> {
        let name = &self.fleet.sessions[session.place].name;
        let mut again = session.clone();
        match self.provide_image(&mut again) {
            Ok(()) => {}
            Err(Setback::Hindered(why)) => anyhow::bail!("{name}: {} {}", why.reason, why.fix),
            Err(Setback::Halted(halt)) => return Err(halt.into_error()),
        }
        anyhow::ensure!(
            again.setting == session.setting,
            "the image of {name} has changed since it was measured; restore it"
        );
        self.as_run(session, session.rounds().max(1))
    }
}
