//! The images of sessions: pulled only with `--pull` and at a session's turn, and removed again when
//! the disk runs short.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use itertools::Itertools;

use super::FIRST_IMAGE;
use crate::analysis::fleet::FEWEST_TO_STOP;
use crate::base::parallel::lock;
use crate::base::text::count;
use crate::image::{self, Store};
use crate::measure::{Observer, Testbed, start};
use crate::protocol::{Image, Protocol};
use crate::store::{Fleet, Folder, FoundSession, Manifest, Run};

/// A pull needs room for the download and for the unpacked image, and the next may be larger.
const ROOM_IN_IMAGES: u64 = 3;

/// What this attempt has pulled.
#[derive(Default)]
pub struct Pulls {
    /// `--pull`.
    pub allowed: bool,
    record: Mutex<Pulled>,
}

#[derive(Default)]
struct Pulled {
    /// Those that are still there, oldest first.
    kept: VecDeque<String>,
    images: usize,
    bytes: u64,
    largest: u64,
    /// Known only for a folder of sessions.
    wanted: Option<Wanted>,
}

/// How many images a run of many sessions may have to pull.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Wanted {
    /// For the sessions that are drawn in any case.
    least: usize,
    /// If every session is drawn.
    most: usize,
}

impl Wanted {
    /// `absent` says which images the engine lacks. The sessions are in the order of their draw.
    fn of(sessions: &[&FoundSession], sample: Option<usize>, absent: &[&str]) -> Self {
        let drawn = sessions.iter().take(sample.unwrap_or(FEWEST_TO_STOP));
        let names = drawn.filter_map(|session| session.image.as_deref()).unique();
        Self { least: names.filter(|name| absent.contains(name)).count(), most: absent.len() }
    }

    /// What is still to come, at the mean size of those so far.
    fn forecast(self, images: usize, bytes: u64) -> Option<String> {
        let mean = bytes.checked_div(images as u64)?;
        let [least, most] = [self.least, self.most].map(|all| all.saturating_sub(images));
        let size = |more: usize| ByteSize(mean.saturating_mul(more as u64));
        let rest = format!("the {} left would take {}", count(most, "image"), size(most));
        match least {
            _ if most == 0 => None,
            0 => Some(format!("At that size {rest}, if all were drawn.")),
            _ if least == most => Some(format!("At that size {rest}.")),
            _ => Some(format!(
                "At that size the next {least} will take {}, and {rest}, if all were drawn.",
                size(least)
            )),
        }
    }
}

impl Testbed {
    /// Lets it pull the images that sessions need.
    pub fn allow_pulls(&mut self, allowed: bool) {
        self.pulls.allowed = allowed;
        for other in &mut self.others {
            other.allow_pulls(allowed);
        }
    }

    /// Whether the image is there, after pulling it if that is allowed. A cluster's nodes pull what
    /// they lack by themselves, and cannot be asked beforehand.
    pub(in crate::measure) fn obtain(
        &self,
        name: &str,
        protocol: &Protocol,
        observer: &dyn Observer,
    ) -> Result<bool> {
        let Some(store) = self.engine.image_store() else { return Ok(self.pulls.allowed) };
        if image::is_present(store, name)? {
            return Ok(true);
        }
        if self.pulls.allowed {
            self.pull(store, name, protocol.limits.disk_reserve, observer)?;
        }
        Ok(self.pulls.allowed)
    }

    fn pull(
        &self,
        store: &dyn Store,
        name: &str,
        reserve: ByteSize,
        observer: &dyn Observer,
    ) -> Result<()> {
        let mut pulled = lock(&self.pulls.record);
        let room = reserve + ByteSize(pulled.largest.saturating_mul(ROOM_IN_IMAGES));
        while self.node().disks().check_reserve(room).is_err()
            && let Some(oldest) = pulled.kept.pop_front()
        {
            observer.note(&format!("Removing {oldest}, which this run pulled, to make room."));
            image::remove_pulled(store, &oldest)?;
        }
        self.node().disks().check_reserve(reserve)?;

        observer.note(&format!("Pulling {name} from {}.", image::registry_of(name)));
        store.pull(name, &|line| observer.note(line))?;
        let size = store.find(name)?.with_context(|| format!("{name} was removed meanwhile"))?.size;
        pulled.kept.push_back(name.to_owned());
        pulled.images += 1;
        pulled.bytes += size;
        pulled.largest = pulled.largest.max(size);
        observer.note(&format!(
            "It takes {}. So far that is {} in {}, with shared layers counted in each.",
            ByteSize(size),
            ByteSize(pulled.bytes),
            count(pulled.images, "image")
        ));
        if let Some(forecast) =
            pulled.wanted.and_then(|it| it.forecast(pulled.images, pulled.bytes))
        {
            observer.note(&forecast);
        }
        Ok(())
    }

    /// Makes an image ready in the backend of each arm. Gives its ids, by the backend's name.
    pub(super) fn prepare_everywhere(
        &self,
        key: &str,
        image: &Image,
        root: &Path,
        observer: &dyn Observer,
    ) -> Result<BTreeMap<String, String>> {
        let mut ids = BTreeMap::new();
        for (arm, backend) in self.backends_of_arms().unique_by(|(arm, _)| arm.backend.clone()) {
            let id = backend.prepare_image(key, image, root, &|line| observer.note(line))?;
            ids.insert(arm.backend.clone(), id);
        }
        Ok(ids)
    }
}

/// A session's image, with the key that messages call it by.
pub(super) fn image_of(session: &FoundSession, manifest: &Manifest) -> Result<(String, Image)> {
    if let Some(name) = &session.image {
        return Ok((name.clone(), Image { reference: Some(name.clone()), ..Image::default() }));
    }
    let protocol = &manifest.protocol;
    let workload = manifest.fleet.as_ref().and_then(|fleet| protocol.workload(&fleet.workload));
    let key = &workload.context("the protocol lacks the sessions' workload")?.image;
    let image = protocol.images.get(key).context("the protocol lacks the sessions' image")?;
    Ok((key.clone(), image.clone()))
}

/// With `--pull`: the images that the workloads name and the engine lacks.
pub fn pull_named_images(
    protocol: &Protocol,
    testbed: &Testbed,
    observer: &dyn Observer,
) -> Result<()> {
    let keys = protocol.workloads.iter().map(|workload| &workload.image).unique();
    for key in keys.filter(|key| testbed.pulls.allowed && *key != FIRST_IMAGE) {
        if let Some(name) = protocol.images.get(key).and_then(|image| image.reference.as_ref()) {
            testbed.obtain(name, protocol, observer)?;
        }
    }
    Ok(())
}

/// Says what is absent and where it would come from. Fails if no session can have its image.
pub fn announce_images(
    manifest: &Manifest,
    root: &Path,
    testbed: &Testbed,
    observer: &dyn Observer,
) -> Result<()> {
    let Some(Fleet { sessions, sample, .. }) = &manifest.fleet else { return Ok(()) };
    let readable = sessions.iter().filter(|session| session.unreadable.is_none()).collect_vec();
    // If the workload's image cannot be had, no session is to blame.
    let plain = readable.iter().find(|session| session.image.is_none());
    if let Some(session) = plain {
        let (key, image) = image_of(session, manifest)?;
        testbed.prepare_everywhere(&key, &image, root, observer)?;
    }

    let names = readable.iter().filter_map(|session| session.image.as_deref()).unique();
    let names = names.collect_vec();
    let store = testbed.engine.image_store();
    let is_present =
        |name: &str| store.is_some_and(|it| image::is_present(it, name).unwrap_or(false));
    let absent = names.iter().copied().filter(|name| !is_present(name)).collect_vec();
    testbed.clock().check_interrupt()?;
    let Some(example) = absent.first() else { return Ok(()) };

    let registries =
        absent.iter().map(|name| image::registry_of(name)).unique().sorted().join(", ");
    let images = count(absent.len(), "image");
    let lack = match store {
        Some(_) => format!("the engine lacks {images} of the sessions, such as {example}"),
        None => format!("the nodes would pull {images} of the sessions, such as {example}"),
    };
    if testbed.pulls.allowed {
        let wanted = Wanted::of(&readable, *sample, &absent);
        lock(&testbed.pulls.record).wanted = Some(wanted);
        let sizes = match store {
            Some(_) => {
                " Docker tells an image's size only as it pulls, so an estimate follows the first."
            }
            None => "",
        };
        observer.note(&format!(
            "--pull: {lack}. Each is pulled from {registries} only when its session is drawn, which \
             makes at least {}.{sizes}",
            wanted.least
        ));
        return Ok(());
    }
    let fix = format!("add --pull to get them from {registries}, or name one image with --image");
    ensure!(plain.is_some() || absent.len() < names.len(), "{lack}; {fix}");
    observer.warn(&format!("{lack}, so those sessions are not replayed; {fix}"));
    Ok(())
}

/// Gives the idle reading and the checks the image of the first session that was replayed.
pub fn adopt_first_image(
    run: &Run,
    testbed: &Testbed,
    folder: &Folder,
    observer: &dyn Observer,
) -> Result<()> {
    let mut manifest = run.manifest.clone();
    let Some(fleet) = manifest.fleet.as_mut().filter(|it| it.awaits_image) else { return Ok(()) };
    let Some(first) = run.sessions.iter().find(|session| session.is_replayed()) else {
        return Ok(());
    };
    fleet.awaits_image = false;
    let (_, image) = image_of(&fleet.sessions[first.place], &run.manifest)?;
    let is_used = manifest.measurable_workloads().any(|workload| workload.image == FIRST_IMAGE);
    if let Some(name) = image.reference.as_ref().filter(|_| is_used) {
        testbed.obtain(name, &manifest.protocol, observer)?;
    }
    manifest.protocol.images.insert(FIRST_IMAGE.into(), image);
    let root = Folder::protocol_in(folder.path());
    start::prepare_images(&mut manifest, &run.traces, &root, testbed, observer)?;
    folder.replace_manifest(&manifest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_absent_images_of_the_first_sessions_are_sure_to_be_pulled() {
        let session = |name: &str| FoundSession { image: Some(name.into()), ..Default::default() };
        let sessions = ["a", "here", "a", "b", "c"].map(session);
        let wanted = Wanted::of(&sessions.each_ref(), Some(4), &["a", "b", "c"]);
        assert_eq!(wanted, Wanted { least: 2, most: 3 });
    }

    #[test]
    fn the_forecast_is_of_what_is_left() {
        let after =
            |images: usize| Wanted { least: 3, most: 5 }.forecast(images, 100 * images as u64);
        let expected = "At that size the next 2 will take 200 B, and the 4 images left would take \
                        400 B, if all were drawn.";
        assert_eq!(after(1).unwrap(), expected);
        assert_eq!(
            after(4).unwrap(),
            "At that size the 1 image left would take 100 B, if all were drawn."
        );
        assert_eq!([after(0), after(5)], [None, None]);
    }
}
