//! An image of the user's own. It is only ever read.

use anyhow::{Context, Result, ensure};

use super::export::{self, Ids};
use super::tag::Layer;
use super::{Note, Store, StoredImage, is_pinned_by};
use crate::base::text::quoted;

pub struct Located {
    name: String,
    image: StoredImage,
    /// The user's engine, where that is not the one that measures.
    elsewhere: Option<Box<dyn Store>>,
}

/// A name becomes part of a URL's path, or an argument of a session's commands.
pub fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(allowed)
            && !name.contains(".."),
        "{name:?} is not the name of an image"
    );
    Ok(())
}

/// Looks in the user's Docker, and then in the private one.
pub fn locate(store: &dyn Store, name: &str) -> Result<Option<Located>> {
    check_name(name)?;
    let located = |image, elsewhere| Located { name: name.into(), image, elsewhere };
    if let Some(users) = store.users_store()
        && let Some(image) = users.find(name)?
    {
        return Ok(Some(located(image, Some(users))));
    }
    Ok(store.find(name)?.map(|image| located(image, None)))
}

/// A protocol's `reference`, held to its `id`.
pub fn require(store: &dyn Store, name: &str, id: Option<&str>) -> Result<Located> {
    let located = locate(store, name)?.with_context(|| {
        format!(
            "your Docker has no image {name}, or does not answer; build it, or run \
             `docker pull {}`",
            quoted(name)
        )
    })?;
    if let Some(pin) = id {
        located.check_pin(store, pin)?;
    }
    Ok(located)
}

impl Located {
    /// The pin may have been taken under the other image store.
    fn check_pin(&self, store: &dyn Store, pin: &str) -> Result<()> {
        let StoredImage { id, digests, .. } = &self.image;
        if digests.iter().chain([id]).any(|id| is_pinned_by(id, pin)) {
            return Ok(());
        }
        let holder = match &self.elsewhere {
            Some(users) => &**users,
            None => store,
        };
        let Ids { config, manifests } = export::ids(holder, id)?;
        ensure!(
            manifests.iter().chain([&config]).any(|id| is_pinned_by(id, pin)),
            "{} is now {id}, but the protocol pins {pin}; restore that image, or change `id` to \
             {config}, which works with both of Docker's image stores",
            self.name
        );
        Ok(())
    }

    pub fn id(&self) -> &str {
        &self.image.id
    }

    /// Its id in the engine that measures. Two image stores give one image different ids.
    pub fn bring(&self, store: &dyn Store, note: Note) -> Result<String> {
        self.image.check_architecture().with_context(|| self.name.clone())?;
        if self.elsewhere.is_none() {
            return Ok(self.id().into());
        }
        let tag = Layer::Copy.tag_in(store, &[self.id().as_bytes()]);
        if let Some(cached) = store.find(&tag)? {
            return Ok(cached.id);
        }
        note(&format!("copying {} from your Docker to the private engine", self.name));
        store.copy_from_user(self.id(), &tag)
    }
}
