//! The image that a recipe starts from: the user's, a registry's, or one made from packages.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::dockerfile::Dockerfile;
use super::mirrors::Mirrors;
use super::recipe::Recipe;
use super::tag::{BASE_LABEL, Layer, labels_with};
use super::{Note, Store, bootstrap, reference};
use crate::base::interrupt;

/// Gives its id.
pub fn provide(store: &dyn Store, name: &str, mirrors: &Mirrors, note: Note) -> Result<String> {
    if let Some(located) = reference::locate(store, name)? {
        return located.bring(store, note);
    }
    let tag = Layer::Base.tag_in(store, &[name.as_bytes()]);
    if let Some(cached) = store.find(&tag)? {
        return Ok(cached.id);
    }
    let labels = |how: &str| labels_with(store, BASE_LABEL, &format!("{name}, {how}"));
    note(&format!("pulling {name}"));
    let Err(refusal) = store.pull(name, note) else {
        return adopt(store, name, &tag, &labels("pulled"));
    };
    interrupt::check()?;
    let Some(suite) = bootstrap::suite_of(name) else {
        return Err(refusal.context(format!(
            "Docker does not have {name}; if it needs a login, run `docker pull` first"
        )));
    };
    note(&format!("{refusal:#}"));
    note(&format!("making Debian {suite} from its packages instead"));
    let archive = bootstrap::root_file_system(suite, mirrors)
        .with_context(|| format!("cannot make {name} from packages, having failed to pull it"))?;
    store.import(archive, &tag, &labels("bootstrapped"))
}

/// Moves a pulled image under our label and tag, so that the engine gains no name but ours.
fn adopt(
    store: &dyn Store,
    name: &str,
    tag: &str,
    labels: &BTreeMap<String, String>,
) -> Result<String> {
    let dockerfile = Dockerfile::new(&format!("FROM {name}")).pinned(&BTreeMap::new(), labels);
    let recipe = Recipe { dockerfile, files: BTreeMap::new(), args: BTreeMap::new() };
    let adopted = store.build(&recipe, tag, &|_| {});
    store.untag(name)?;
    adopted
}
