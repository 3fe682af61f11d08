//! An image for a stand-in user, who must be able to do the work of the image's own.

use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::{Errand, Layer, Store};
use crate::base::parallel::lock;
use crate::base::text::said;
use crate::runner;
use crate::runner::wire::{self, Event};

/// One of these, by the image that it was made from.
struct Made {
    base: String,
    tag: String,
}

static MADE: Mutex<Vec<Made>> = Mutex::new(Vec::new());

/// The id of `image` with an account for `user`, who owns `workspace` and the home folder there.
///
/// It lasts until the run ends, or until another image's turn: each holds a copy of those folders,
/// and a run may have hundreds of images.
pub fn hand_over(store: &dyn Store, image: &str, user: u32, workspace: &str) -> Result<String> {
    let mut made = lock(&MADE);
    let user = user.to_string();
    let tag = Layer::Files.tag_in(store, &[image, &user, workspace].map(str::as_bytes));
    if let Some(cached) = store.find(&tag)? {
        return Ok(cached.id);
    }
    for earlier in made.extract_if(.., |earlier| earlier.base != image) {
        if store.find(&earlier.tag)?.is_some() {
            store.untag(&earlier.tag)?;
        }
    }
    let owner = owner_of(store, image)?.to_string();
    let command = runner::command(&["hand-over", &owner, &user, workspace]);
    let container = store.container(&Errand { command, as_root: true, ..Errand::of(image) })?;
    let ended = container.run()?;
    ensure!(
        ended.succeeded,
        "cannot give the image's folders to user {user}{}",
        said(&ended.errors)
    );
    let id = container.commit(&tag)?;
    made.push(Made { base: image.to_owned(), tag });
    Ok(id)
}

fn owner_of(store: &dyn Store, image: &str) -> Result<u32> {
    let errand = Errand { command: runner::command(&["owner"]), ..Errand::of(image) };
    let ended = store.container(&errand)?.run()?;
    let owner = ended.output.lines().find_map(|line| match wire::decode(line)? {
        Event::Owner(owner) => Some(owner.uid),
        _ => None,
    });
    owner.with_context(|| format!("cannot tell whom the image runs as{}", said(&ended.errors)))
}
