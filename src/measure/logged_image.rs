//! The image of a run of single files, where the user names none and the logs do.
//!
//! Whether it can be used shows only once there is an engine. Without it the run keeps the
//! protocol's image and all its ways.

use anyhow::Result;
use itertools::Itertools;

use super::fleet::agents_place;
use super::{Experiment, Observer, Overrides, Testbed};
use crate::base::interrupt::Interrupted;
use crate::protocol::{Image, Kind, Storage, Way};

/// The key under which it joins the protocol's images.
const LOGGED_IMAGE: &str = "logged-image";

/// What all the logs of a run agree on.
pub(super) struct LoggedImage {
    /// The replay of the user's traces.
    workload: String,
    name: String,
    /// Unless a flag chooses the way or the storage.
    place: Option<(Way, Storage)>,
}

impl Experiment {
    /// For after the traces are read. A protocol of the user's always names an image.
    pub(super) fn note_logged_image(&mut self, workload: &str, overrides: &Overrides) {
        if overrides.image.is_some() || !self.source.is_shipped() {
            return;
        }
        let images = self.traces.values().map(|trace| trace.image.as_ref()).unique().collect_vec();
        if images.len() > 1 {
            self.warnings.push(
                "the logs name different images, so all get the default; to give each its own, \
                 name their folder or add --sample"
                    .into(),
            );
        }
        let [Some(name)] = images[..] else { return };
        let is_chosen = !overrides.ways.is_empty() || overrides.storage.is_some();
        let place = self.traces.values().map(agents_place).all_equal_value().ok().flatten();
        self.logged_image = Some(LoggedImage {
            workload: workload.into(),
            name: name.clone(),
            place: place.filter(|_| !is_chosen),
        });
    }

    /// Moves the replay and the checks into the logs' image, if the engine has it or may pull it.
    pub(super) fn use_logged_image(
        &mut self,
        testbed: &Testbed,
        observer: &dyn Observer,
    ) -> Result<()> {
        let Some(LoggedImage { name, .. }) = &self.logged_image else { return Ok(()) };
        let is_there = match testbed.obtain(name, &self.protocol, observer) {
            Err(error) if !testbed.pulls.allowed && !error.is::<Interrupted>() => false,
            obtained => obtained?,
        };
        if !is_there {
            observer.note(&format!(
                "The log's image, {name}, is absent, so the default is used. --pull would get it."
            ));
            return Ok(());
        }
        self.assume_logged_image(observer);
        Ok(())
    }

    /// The same without asking. A cluster that may pull it must know before its probes, which
    /// would otherwise rule out the default's recipe.
    pub fn assume_logged_image(&mut self, observer: &dyn Observer) {
        let Some(LoggedImage { workload: replayed, name, place }) = self.logged_image.take() else {
            return;
        };
        observer.note(&format!("Using the log's image, {name}."));
        let image = Image { reference: Some(name), ..Image::default() };
        self.protocol.images.insert(LOGGED_IMAGE.into(), image);
        self.deviations.push("--trace took the image from the log".into());
        for workload in &mut self.protocol.workloads {
            if workload.name != replayed && !workload.is_checks() {
                continue;
            }
            workload.image = LOGGED_IMAGE.into();
            if let (Kind::Replay(replay), Some((way, storage))) = (&mut workload.kind, place) {
                replay.ways = vec![way];
                replay.storage = vec![storage];
            }
        }
    }
}
