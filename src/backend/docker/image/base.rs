//! The image that a recipe starts from: the user's, a registry's, or one made from packages.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::dockerfile::Dockerfile;
use super::network::Network;
use super::recipe::Recipe;
use super::tag::{BASE_LABEL, Layer};
use super::{Note, bootstrap, reference};
use crate::backend::docker::Docker;
use crate::base::interrupt;

/// Gives its id.
pub fn provide(docker: &Docker, name: &str, network: &Network, note: Note) -> Result<String> {
    if let Some(located) = reference::locate(docker, name)? {
        return located.bring(docker, note);
    }
    let tag = docker.image_tag(Layer::Base, &[name.as_bytes()]);
    if let Some(cached) = docker.find_image(&tag)? {
        return Ok(cached.id);
    }
    let labels = |how: &str| docker.labels_with(BASE_LABEL, &format!("{name}, {how}"));
    note(&format!("pulling {name}"));
    let Err(refusal) = docker.pull_image(name) else {
        return adopt(docker, name, &tag, &labels("pulled"));
    };
    interrupt::check()?;
    let Some(suite) = bootstrap::suite_of(name) else {
        return Err(refusal.context(format!(
            "Docker does not have {name}; if it needs a login, run `docker pull` first"
        )));
    };
    note(&format!("{refusal:#}"));
    note(&format!("making Debian {suite} from its packages instead"));
    let archive = bootstrap::root_file_system(suite, network)
        .with_context(|| format!("cannot make {name} from packages, having failed to pull it"))?;
    docker.import_image(archive, &tag, &labels("bootstrapped"))
}

/// Moves a pulled image under our label and tag, so that the engine gains no name but ours.
fn adopt(
    docker: &Docker,
    name: &str,
    tag: &str,
    labels: &BTreeMap<String, String>,
) -> Result<String> {
    let dockerfile = Dockerfile::new(&format!("FROM {name}")).pinned(&BTreeMap::new(), labels);
    let recipe = Recipe { dockerfile, files: BTreeMap::new(), args: BTreeMap::new() };
    let adopted = docker.build_image(&recipe, tag, &|_| {});
    docker.remove_image(name, false)?;
    adopted
}
