//! The engine's images in the form that a file asks for, kept from one run to the next.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::call::{AFTER_INTERRUPT, Call};
use super::home::{Home, make_open_folder, short_hash};
use super::mounts;
use crate::base::interrupt;
use crate::base::parallel::lock;
use crate::image::{self, Defaults, Errand, LONG_CALL, Store};
use crate::model::Fault;
use crate::protocol::sandbox::{ImageForm, Values, mentions};

/// Each is a whole root file system, and a folder of sessions may have hundreds.
const MOST_KEPT: usize = 6;

/// Written last. Its time is that of the image's latest use.
const READY: &str = "ready.json";
/// The image's id in the engine, or its reference.
const NAME: &str = "name";
const FOR_ONE_RUN: &str = "for-one-run";

/// An engine writes this for each container, so its export has an empty one.
const HOSTS: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost\n";

static PREPARING: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Life {
    Lasting,
    /// It holds the user's files.
    OneRun,
}

fn tag_of(id: &str) -> String {
    format!("bench-{}", short_hash(id, 12))
}

impl Home {
    fn image_folder(&self, tag: &str) -> PathBuf {
        self.folder().join("images").join(tag)
    }

    /// Of the tar file or the folder.
    pub fn image_path(&self, id: &str) -> PathBuf {
        let name = if self.session.image == ImageForm::Tar { "root.tar" } else { "root" };
        self.image_folder(&tag_of(id)).join(name)
    }

    /// `values` with `{image}` and `{tag}`. `id` has been through `ready_image`.
    pub fn with_image(&self, values: Values, id: &str) -> Values {
        let image = match self.session.image {
            ImageForm::Reference => id.to_owned(),
            ImageForm::Tar | ImageForm::Directory => self.image_path(id).display().to_string(),
        };
        values.with("image", image).with("tag", tag_of(id))
    }

    pub fn has_image(&self, id: &str) -> bool {
        self.image_folder(&tag_of(id)).join(READY).exists()
    }

    /// What the image says of its commands, which its root file system alone does not.
    pub fn defaults_of(&self, id: &str) -> Result<Defaults> {
        Ok(serde_json::from_slice(&fs_err::read(self.image_folder(&tag_of(id)).join(READY))?)?)
    }

    pub fn ready_image(&self, store: &dyn Store, id: &str, life: Life) -> Result<(), Fault> {
        let _alone = lock(&PREPARING);
        let tag = tag_of(id);
        if let Ok(ready) = std::fs::File::open(self.image_folder(&tag).join(READY)) {
            return Ok(ready.set_modified(SystemTime::now()).context("cannot mark an image")?);
        }
        if self.session.image == ImageForm::Reference {
            image::check_name(id)?;
        }
        self.forget_image(&tag)?;
        let by_age = self.list("images").into_iter().sorted_by_cached_key(|tag| {
            self.image_folder(tag).join(READY).metadata().and_then(|it| it.modified()).ok()
        });
        for old in by_age.rev().skip(MOST_KEPT - 1) {
            self.forget_image(&old)?;
        }

        let defaults = self.export(store, id, life)?;
        let values = &self.with_image(self.values(), id);
        let call = Call { key: "prepare", values, cgroup: None, limit: LONG_CALL };
        self.run_all(&self.session.prepare, &call)?;
        Ok(self.finish(id, &defaults)?)
    }

    fn export(&self, store: &dyn Store, id: &str, life: Life) -> Result<Defaults> {
        let folder = self.image_folder(&tag_of(id));
        make_open_folder(&folder)?;
        fs_err::write(folder.join(NAME), id)?;
        if life == Life::OneRun {
            fs_err::write(folder.join(FOR_ONE_RUN), "")?;
        }
        if self.session.image == ImageForm::Reference {
            return Ok(Defaults::default());
        }
        let stored = store.find(id)?.with_context(|| format!("the engine has no image {id}"))?;
        let container = store.container(&Errand::of(id))?;
        let path = self.image_path(id);
        let written = match self.session.image {
            ImageForm::Directory => unpack(container.export(), &path),
            _ => io::copy(&mut container.export(), &mut fs_err::File::create(&path)?).map(drop),
        };
        interrupt::check()?;
        written.with_context(|| format!("cannot write {}", path.display()))?;
        self.give(&path)?;
        Ok(stored.defaults)
    }

    fn finish(&self, id: &str, defaults: &Defaults) -> Result<()> {
        let Home { session, .. } = self;
        let is_needed = mentions(session.create.iter().chain(&session.forget).flatten(), "image");
        if !is_needed {
            mounts::remove_tree(&self.image_path(id))?;
        }
        let folder = self.image_folder(&tag_of(id));
        // Otherwise its writes would go on under the next sample, and a crash could tear it.
        rustix::fs::syncfs(fs_err::File::open(&folder)?.file())?;
        let draft = folder.join("draft");
        fs_err::write(&draft, serde_json::to_vec(defaults)?)?;
        Ok(fs_err::rename(draft, folder.join(READY))?)
    }

    pub fn forget_image_with_id(&self, id: &str) -> Result<()> {
        self.forget_image(&tag_of(id))
    }

    fn forget_image(&self, tag: &str) -> Result<()> {
        let folder = self.image_folder(tag);
        if let Ok(id) = std::fs::read_to_string(folder.join(NAME)) {
            // First, so that an image which is half gone is never taken for ready.
            mounts::remove_tree(&folder.join(READY))?;
            let values = &self.with_image(self.values(), &id);
            let limit = self.deadline.max(AFTER_INTERRUPT);
            let call = Call { key: "forget", values, cgroup: None, limit };
            // It fails for an image whose `prepare` did, and there is nothing else to try.
            let _ = self.run_all(&self.session.forget, &call);
        }
        mounts::remove_tree(&folder)
    }

    /// Removes those that are unfinished or hold a user's files, or else `all`. Gives their number.
    pub fn forget_images(&self, all: bool) -> Result<usize> {
        let mut tags = self.list("images");
        tags.retain(|tag| {
            let folder = self.image_folder(tag);
            all || folder.join(FOR_ONE_RUN).exists() || !folder.join(READY).exists()
        });
        tags.iter().try_for_each(|tag| self.forget_image(tag))?;
        Ok(tags.len())
    }
}

/// The `tar` crate writes nothing outside `root`, whatever names and links the image has.
fn unpack(export: impl Read, root: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(export);
    archive.set_preserve_permissions(true);
    archive.set_preserve_ownerships(crate::base::caller::is_root());
    archive.unpack(root)?;

    let mut hosts = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o644);
    header.set_size(HOSTS.len() as u64);
    hosts.append_data(&mut header, "etc/hosts", HOSTS.as_bytes())?;
    tar::Archive::new(&hosts.into_inner()?[..]).unpack(root)
}
