//! Images: the name under which the cluster gets each, and pulling one before anything is measured.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::cluster::Cluster;
use super::pod::{Pod, in_words};
use super::seen::Stuck;
use super::spec::{PodImage, PodSpec};
use crate::backend::docker::{self, Choice, DockerSession};
use crate::backend::{Note, PLAIN_IMAGE, State};
use crate::base::interrupt::Interrupted;
use crate::base::parallel::lock;
use crate::model::Obstacle;
use crate::protocol::{Image, Protocol, Workload};

pub const LONGEST_PULL: Duration = Duration::from_secs(1800);
/// Runs an image whose own user the `restricted` level refuses.
const STAND_IN_USER: u32 = 65532;

pub struct Sources {
    registry: Option<String>,
    state: State,
    deadline: Duration,
    /// The names of the recipes that were pushed, by the protocol's name for each.
    pushed: Mutex<HashMap<String, String>>,
}

impl Sources {
    pub fn new(registry: Option<&str>, state: &State, deadline: Duration) -> Result<Self> {
        let registry = registry.map(|prefix| prefix.trim_end_matches('/').to_owned());
        if let Some(prefix) = &registry {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/:".contains(c);
            ensure!(
                prefix.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && prefix.chars().all(is_plain)
                    && !prefix.contains("//"),
                "--registry: {prefix:?} cannot start an image's name; write it as HOST/FOLDER"
            );
        }
        Ok(Self { registry, state: state.clone(), deadline, pushed: Mutex::default() })
    }

    /// Fails if the cluster cannot get this workload's image.
    pub fn check_reachable(
        &self,
        protocol: &Protocol,
        workload: &Workload,
    ) -> Result<(), Obstacle> {
        let image = protocol.images.get(&workload.image);
        if image.is_some_and(|image| image.recipe.is_some()) && self.registry.is_none() {
            return Err(Obstacle::new(
                "its image is built from a recipe, which the nodes can get only from a registry",
                "add --registry with a place that you can push to and they can pull from",
            ));
        }
        Ok(())
    }

    /// The name of an image with a shell, in which the nodes and the arms can be tried.
    pub fn for_probes(
        &self,
        protocol: &Protocol,
        root: &Path,
        agent_image: Option<&str>,
        note: Note,
    ) -> Result<String> {
        let usable =
            protocol.workloads.iter().filter(|it| self.check_reachable(protocol, it).is_ok());
        let images = usable.filter_map(|workload| protocol.images.get_key_value(&workload.image));
        match images.min_by_key(|(_, image)| image.recipe.is_some()) {
            Some((key, image)) => self.name(key, image, root, note),
            None => {
                let plain = agent_image.unwrap_or(PLAIN_IMAGE);
                if !protocol.workloads.is_empty() {
                    note(&format!(
                        "The protocol's images need --registry, so the probes use {plain}. If the \
                         nodes cannot pull that, add --registry."
                    ));
                }
                Ok(plain.into())
            }
        }
    }

    /// A recipe is built and pushed when the first node asks for it.
    pub fn name(&self, key: &str, image: &Image, root: &Path, note: Note) -> Result<String> {
        if let Some(reference) = &image.reference {
            return Ok(reference.clone());
        }
        let mut pushed = lock(&self.pushed);
        if let Some(name) = pushed.get(key) {
            return Ok(name.clone());
        }
        let registry = self.registry.as_ref().context("a recipe needs --registry")?;
        let session = DockerSession::open(Choice::System, &[], &self.state, self.deadline)
            .context("a recipe is built by your Docker")?;
        let id = crate::image::ensure(&session.docker, key, image, root, note)?;
        let name =
            format!("{registry}/sandbox-bench:{}", digest(&id).trim_start_matches("sha256:"));
        note(&format!("Image {key}: pushing it to {registry}/sandbox-bench"));
        docker::images::push(&id, &name)?;
        pushed.insert(key.to_owned(), name.clone());
        Ok(name)
    }
}

pub struct Pulled<'a> {
    /// It runs the image, under the default runtime.
    pub pod: Pod<'a>,
    pub digest: String,
    /// Pinned to that digest.
    pub image: PodImage,
}

pub fn pull<'a>(cluster: &'a Cluster, node: &str, name: &str) -> Result<Pulled<'a>> {
    let mut pulled = start(cluster, node, PodImage::named(name));
    let is_refused =
        |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Stuck::Configuration(_)));
    if cluster.common.is_restricted && pulled.as_ref().is_err_and(is_refused) {
        pulled =
            start(cluster, node, PodImage { user: Some(STAND_IN_USER), ..PodImage::named(name) });
    }
    pulled.map_err(|error| match error.is::<Interrupted>() {
        true => error,
        false => anyhow!(
            "cannot run the image {name} on {node}: {}. The nodes must have it or be able to pull \
             it, which CRI-O does only by a name with its registry, and it needs sh, sleep, cat, \
             head and chmod",
            in_words(&error)
        ),
    })
}

fn start<'a>(cluster: &'a Cluster, node: &str, image: PodImage) -> Result<Pulled<'a>> {
    let pod = Pod::requested(cluster, &PodSpec::new(image.clone(), &cluster.limits).on(node))?;
    pod.wait_until(cluster.api.deadline, |seen| seen.node.is_some())?;
    let seen = pod.wait_until(LONGEST_PULL, |it| it.started.is_some() && it.image_id.is_some())?;
    let id = seen.image_id.unwrap_or_default();
    let image = PodImage { name: pinned(&image.name, &id), may_pull: false, ..image };
    Ok(Pulled { pod, digest: digest(&id).to_owned(), image })
}

/// The digest alone, which unlike a name says nothing of the user's registry.
fn digest(id: &str) -> &str {
    id.rsplit(['@', '/']).next().unwrap_or(id)
}

/// The name by which a node finds exactly the image whose `imageID` this is.
fn pinned(name: &str, id: &str) -> String {
    let id = id.split_once("://").map_or(id, |(_, rest)| rest);
    let last_part = |name: &str| {
        name.split('@').next()?.rsplit('/').next()?.split(':').next().map(str::to_owned)
    };
    // An image that was imported can have a digest under a name that the node does not resolve.
    let is_usable = !id.contains('@') || last_part(id) == last_part(name);
    if is_usable { id } else { name }.to_owned()
}

pub fn check_pin(image: &Image, digest: &str) -> Result<()> {
    let (Some(pin), Some(name)) = (&image.id, &image.reference) else { return Ok(()) };
    ensure!(
        crate::image::is_pinned_by(digest, pin),
        "the cluster has {name} as {digest}, but the protocol pins {pin}. A cluster knows an image \
         by its digest in the registry, so if it is the same image, set `id` to that"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_pinned_by_whichever_id_its_node_gives() {
        for (id, expected) in [
            ("example.test/a/tools@sha256:1", "example.test/a/tools@sha256:1"),
            ("docker-pullable://tools@sha256:1", "tools@sha256:1"),
            ("sha256:1", "sha256:1"),
            ("example.test/import-2025@sha256:1", "a/tools:3"),
        ] {
            assert_eq!((pinned("a/tools:3", id).as_str(), digest(id)), (expected, "sha256:1"));
        }
    }
}
