//! Docker's calls for images.

use std::io::{self, Read};
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bollard::errors::Error;
use bollard::models::{ImageConfig, ImageSummary};
use bollard::query_parameters::{
    BuildImageOptions, CreateImageOptions, ImportImageOptions, ListImagesOptions,
    RemoveImageOptions, TagImageOptions,
};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio_util::io::ReaderStream;

use super::pull::PullProgress;
use crate::backend::State;
use crate::backend::docker::Docker;
use crate::backend::docker::connection::{CONFLICT, NOT_FOUND, unless};
use crate::base::text::shorten;
use crate::image::{
    Container, Defaults, Errand, ImageLabels, LONG_CALL, Note, Recipe, Store, StoredImage, Tail,
};
use crate::model::ImageStore;

/// Under containerd's store, a listing fails if anyone removes an image meanwhile.
const LIST_RETRIES: usize = 10;

impl Docker {
    /// The user's own engine, if this is another and that one answers.
    fn users_engine(&self) -> Option<Docker> {
        let connect = || Docker::system(&State::open()?, self.deadline());
        self.facts.private.then(connect)?.ok()
    }

    pub(super) fn image_id(&self, tag: &str) -> Result<String> {
        Ok(self.find(tag)?.with_context(|| format!("Docker made no image {tag}"))?.id)
    }

    /// Everybody's, with the layers that have no tag.
    pub(super) fn images(&self) -> Result<Vec<ImageSummary>> {
        let options = ListImagesOptions { all: true, ..Default::default() };
        let call = async {
            for _ in 0..LIST_RETRIES {
                match self.client().list_images(Some(options.clone())).await {
                    Err(Error::DockerResponseServerError { .. }) => {
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                    answer => return answer,
                }
            }
            self.client().list_images(Some(options.clone())).await
        };
        self.call_to_end("list images", self.deadline(), call)
    }

    /// Never by force: an image that a container uses stays.
    pub(super) fn remove_image(&self, name: &str, with_parents: bool) -> Result<()> {
        let options = RemoveImageOptions { noprune: !with_parents, ..Default::default() };
        let call =
            unless(&[NOT_FOUND, CONFLICT], self.client().remove_image(name, Some(options), None));
        self.call_to_end(&format!("remove {name}"), self.deadline(), call).map(drop)
    }
}

impl Store for Docker {
    fn own_labels(&self) -> ImageLabels {
        self.labels().into_iter().collect()
    }

    fn users_store(&self) -> Option<Box<dyn Store>> {
        Some(Box::new(self.users_engine()?))
    }

    fn has_portable_ids(&self) -> bool {
        self.facts.image_store != Some(ImageStore::Containerd)
    }

    fn find(&self, name: &str) -> Result<Option<StoredImage>> {
        let call = unless(&[NOT_FOUND], self.client().inspect_image(name));
        let image = self.call(&format!("look up {name}"), self.deadline(), call)?;
        Ok(image.map(|image| StoredImage {
            defaults: image.config.as_ref().map(defaults).unwrap_or_default(),
            id: image.id.unwrap_or_default(),
            digests: image
                .repo_digests
                .iter()
                .flatten()
                .filter_map(|name| digest_in(name))
                .collect(),
            has_triggers: image.config.and_then(|c| c.on_build).is_some_and(|t| !t.is_empty()),
            size: image.size.and_then(|size| size.try_into().ok()).unwrap_or_default(),
            architecture: image.architecture.unwrap_or_default(),
        }))
    }

    fn export(&self, id: &str) -> Box<dyn Read + '_> {
        let chunks = self.client().export_image(id).boxed();
        Box::new(Download::new(self, "export the image", chunks))
    }

    fn container(&self, errand: &Errand) -> Result<Box<dyn Container + '_>> {
        super::errand::create(self, errand)
    }

    fn untag(&self, name: &str) -> Result<()> {
        self.remove_image(name, false)
    }

    fn sweep_layers(&self) -> Result<()> {
        super::inventory::sweep(self)
    }

    fn remove_with_layers_above(&self, id: &str) -> Result<()> {
        super::inventory::remove_from(self, id)
    }

    fn pull(&self, name: &str, note: Note) -> Result<()> {
        // Without a tag, the API pulls every one that there is.
        let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
        let options = CreateImageOptions {
            from_image: Some(name.into()),
            tag: (!has_tag).then(|| "latest".into()),
            ..Default::default()
        };
        let pulled = self.client().create_image(Some(options), None, None);
        let mut progress = PullProgress::default();
        let call = pulled.try_for_each(|reply| {
            progress.hear(&reply, Instant::now()).iter().for_each(|line| note(line));
            async { Ok(()) }
        });
        self.call(&format!("pull {name}"), LONG_CALL, call)
    }

    fn import(&self, archive: std::fs::File, tag: &str, labels: &ImageLabels) -> Result<String> {
        let options = CreateImageOptions {
            from_src: Some("-".into()),
            repo: Some(tag.into()),
            changes: labels.iter().map(|(key, value)| format!("LABEL {key}={value:?}")).collect(),
            ..Default::default()
        };
        let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(archive), 1 << 20);
        let body = bollard::body_try_stream(chunks);
        let imported = self.client().create_image(Some(options), Some(body), None);
        self.call("import an image", LONG_CALL, imported.try_for_each(|_| async { Ok(()) }))?;
        self.image_id(tag)
    }

    /// By id, so that none of the user's tags comes along.
    fn copy_from_user(&self, id: &str, tag: &str) -> Result<String> {
        let other = self.users_engine().context("your Docker no longer answers")?;
        let client = self.client();
        let call = async {
            let exported = other.client().export_image(id);
            let options = ImportImageOptions { quiet: true, ..Default::default() };
            let replies: Vec<_> =
                client.import_image_stream(options, exported, None).try_collect().await?;
            let mut lines = replies.iter().filter_map(|reply| reply.stream.as_deref());
            let loaded = lines.find_map(|line| line.trim().strip_prefix("Loaded image ID: "));
            let options = TagImageOptions { repo: Some(tag.into()), tag: None };
            client.tag_image(loaded.unwrap_or(id), Some(options)).await
        };
        self.call("copy the image", LONG_CALL, call)?;
        self.image_id(tag)
    }

    /// Docker cancels a build whose connection closes, so an interrupt ends it.
    fn build(&self, recipe: &Recipe, tag: &str, note: Note) -> Result<String> {
        let options = BuildImageOptions {
            t: Some(tag.into()),
            buildargs: Some(recipe.args.clone().into_iter().collect()),
            // The private engine's bridge leads nowhere, and a proxy may listen on loopback.
            networkmode: Some("host".into()),
            forcerm: true,
            ..Default::default()
        };
        let context = bollard::body_full(recipe.archive()?.into());
        let mut tail = Tail::default();
        let call = async {
            let mut replies = pin!(self.client().build_image(options, None, Some(context)));
            loop {
                match replies.try_next().await {
                    Ok(Some(reply)) => {
                        let text = reply.stream.unwrap_or_default();
                        if text.starts_with("Step ") && text.contains(" : RUN ") {
                            note(&shorten(&text, 80));
                        }
                        tail.push(&text);
                    }
                    Ok(None) => return Ok(()),
                    Err(Error::DockerStreamError { error }) => {
                        return Err(anyhow!("{error}{tail}"));
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        };
        if let Err(error) = self.call("build it", LONG_CALL, call) {
            // The container of a cancelled step would keep its layers from being removed.
            let _ = self.sweep();
            return Err(error);
        }
        self.image_id(tag)
    }
}

fn defaults(config: &ImageConfig) -> Defaults {
    let set = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let variables = config.env.iter().flatten().filter_map(|variable| variable.split_once('='));
    Defaults {
        user: set(&config.user),
        folder: set(&config.working_dir),
        env: variables.map(|(name, value)| (name.into(), value.into())).collect(),
    }
}

fn digest_in(name: &str) -> Option<String> {
    Some(name.split_once('@')?.1.to_owned())
}

/// A tar file as it arrives.
pub(super) struct Download<'a> {
    docker: &'a Docker,
    /// Completes "Docker did not".
    what: &'static str,
    chunks: BoxStream<'a, Result<Bytes, Error>>,
    left: Bytes,
}

impl<'a> Download<'a> {
    pub(super) fn new(
        docker: &'a Docker,
        what: &'static str,
        chunks: BoxStream<'a, Result<Bytes, Error>>,
    ) -> Self {
        Self { docker, what, chunks, left: Bytes::new() }
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left.is_empty() {
            let next = self.docker.call(self.what, LONG_CALL, self.chunks.try_next());
            let Some(chunk) = next.map_err(io::Error::other)? else { return Ok(0) };
            self.left = chunk;
        }
        self.left.split_to(buffer.len().min(self.left.len())).as_ref().read(buffer)
    }
}
