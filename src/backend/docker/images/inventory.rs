//! Which of an engine's images are ours, and removing them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bollard::models::ImageSummary;
use serde::Serialize;

use crate::backend::docker::Docker;
use crate::image::{BASE_LABEL, KEY_LABEL, Layer};

#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    pub id: String,
    /// `base`, `copy`, `recipe`, `ready`, `installs` or, during a run, `files`.
    pub step: &'static str,
    /// The name under which a protocol first asked for it. Only a ready image has one.
    pub name: Option<String>,
    pub base: Option<String>,
    /// Layers that images share count in each.
    pub size: u64,
    pub created: jiff::Timestamp,
}

/// Our cached images, newest first.
pub fn list(docker: &Docker) -> Result<Vec<Listed>> {
    let mut listed = Vec::new();
    for image in docker.images()?.into_iter().filter(|image| is_ours(docker, image)) {
        let Some(step) = tags(&image).find_map(Layer::of) else { continue };
        listed.push(Listed {
            step: step.name(),
            name: image.labels.get(KEY_LABEL).cloned(),
            base: image.labels.get(BASE_LABEL).cloned(),
            size: image.size.try_into().unwrap_or(0),
            created: jiff::Timestamp::from_second(image.created)?,
            id: image.id,
        });
    }
    listed.sort_by_key(|image| std::cmp::Reverse(image.created));
    Ok(listed)
}

/// Removes our images, but for `keep` and what those are built on. Gives how many `list` has lost.
pub fn remove(docker: &Docker, keep: &[String]) -> Result<usize> {
    let before = list(docker)?.len();
    remove_unless(docker, |image| keep.contains(&image.id))?;
    Ok(before.saturating_sub(list(docker)?.len()))
}

/// Removes the layers that no tag leads to: earlier stages, and what a failed build left.
pub(super) fn sweep(docker: &Docker) -> Result<()> {
    remove_unless(docker, |image| tags(image).next().is_some())
}

/// Removes the image with this id and those above it, as far as they are ours.
pub(super) fn remove_from(docker: &Docker, id: &str) -> Result<()> {
    let images = docker.images()?;
    let parents: BTreeMap<_, _> = images.iter().map(|it| (&it.id, &it.parent_id)).collect();
    remove_unless(docker, |image| {
        let mut lineage = std::iter::successors(Some(&image.id), |it| parents.get(it).copied());
        !lineage.any(|ancestor| ancestor == id)
    })
}

fn remove_unless(docker: &Docker, keep: impl Fn(&ImageSummary) -> bool) -> Result<()> {
    let images = docker.images()?;
    for image in removable(&images, |image| keep(image) || !is_ours(docker, image)) {
        let mut names: Vec<_> = tags(image).collect();
        // Below a pulled base lies what was pulled. Below any other may lie an image of the user's.
        let with_parents = names.iter().any(|tag| Layer::of(tag) == Some(Layer::Base));
        if names.is_empty() {
            names.push(&image.id);
        }
        for name in names {
            docker.remove_image(name, with_parents)?;
        }
    }
    Ok(())
}

/// All that no kept image is built on, children before their parents.
fn removable(images: &[ImageSummary], keep: impl Fn(&ImageSummary) -> bool) -> Vec<&ImageSummary> {
    let by_id: BTreeMap<_, _> = images.iter().map(|image| (&image.id, image)).collect();
    let lineage = |image| {
        std::iter::successors(Some(image), |image: &&ImageSummary| {
            by_id.get(&image.parent_id).copied()
        })
    };
    let needed: BTreeSet<_> = images
        .iter()
        .filter(|image| keep(image))
        .flat_map(lineage)
        .map(|image| &image.id)
        .collect();
    let mut removable: Vec<_> = images.iter().filter(|image| !needed.contains(&image.id)).collect();
    removable.sort_by_cached_key(|image| std::cmp::Reverse(lineage(*image).count()));
    removable
}

/// Labels are inherited, so an image that the user built on ours is told apart by its tag.
pub(super) fn is_ours(docker: &Docker, image: &ImageSummary) -> bool {
    let labelled = docker.labels().iter().all(|(key, value)| image.labels.get(key) == Some(value));
    let copied =
        docker.facts().private && tags(image).any(|tag| Layer::of(tag) == Some(Layer::Copy));
    (labelled || copied) && tags(image).all(|tag| Layer::of(tag).is_some())
}

fn tags(image: &ImageSummary) -> impl Iterator<Item = &str> {
    image.repo_tags.iter().map(String::as_str).filter(|tag| *tag != "<none>:<none>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_go_first_and_what_a_kept_image_is_built_on_stays() {
        let images = [("base", ""), ("old", "base"), ("older", "old"), ("kept", "base")].map(
            |(id, parent)| ImageSummary {
                id: id.into(),
                parent_id: parent.into(),
                ..Default::default()
            },
        );
        let doomed = removable(&images, |image| image.id == "kept");
        assert_eq!(doomed.iter().map(|image| &image.id).collect::<Vec<_>>(), ["older", "old"]);
    }
}
