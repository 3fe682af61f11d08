//! How a work's folder gets into its sandboxes, so that neither the copy nor its deletion is timed.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::archive::Archive;
use super::guest::Owner;
use super::trees::{Placed, Snapshot};
use super::work::Work;
use crate::backend::{SandboxSpec, Volumes};
use crate::measure::kinds::Context;
use crate::model::Fault;
use crate::protocol::{STAND_IN, Storage};
use crate::runner;

pub(super) struct Files {
    /// The id of the image that the sandboxes start from.
    pub image: String,
    place: Place,
}

enum Place {
    /// On a volume for each of these folders, filled before the first sandbox.
    Volumes { folders: Vec<String>, content: Arc<Placed> },
    /// In a layer of the image.
    Image,
    /// Copied into the sandbox with its job. Without a tree, only the folder is made.
    Upload { folder: String, tree: Option<Arc<Snapshot>> },
}

impl Files {
    /// `state` is a further folder that must outlive each sandbox.
    pub fn new(
        context: &Context,
        work: &Work,
        storage: Storage,
        state: Option<&str>,
        owner: Owner,
    ) -> Result<Self> {
        let image = image_to_work_in(context, &work.workdir)?;
        let source = work.source.as_deref();
        let mut folders = vec![work.workdir.clone()];
        if storage == Storage::Volume {
            ensure!(
                work.workdir != "/",
                "a volume cannot be mounted on the working folder /; add --storage rootfs, or \
                 give the trace another `cwd`"
            );
            folders.extend(state.map(str::to_owned));
            let content = context.trees.place(source, &folders, owner)?;
            return Ok(Self { image, place: Place::Volumes { folders, content } });
        }
        if source.is_some() {
            let content = context.trees.place(source, &folders, owner)?;
            let spec = carrier(context, &image, &content);
            if let Some(id) =
                context.backend.image_with_files(&spec, &work.workdir, &content.name)?
            {
                return Ok(Self { image: id, place: Place::Image });
            }
        }
        let tree = source.map(|source| context.trees.snapshot(source)).transpose()?;
        Ok(Self { image, place: Place::Upload { folder: work.workdir.clone(), tree } })
    }

    /// Whether they are deleted as a sandbox is removed, which is timed.
    pub fn go_with_the_sandbox(&self, context: &Context) -> bool {
        match self.place {
            Place::Volumes { .. } => !context.backend.capabilities().shares_volumes,
            Place::Image => false,
            Place::Upload { .. } => true,
        }
    }

    /// Adds what must come with the first job.
    pub fn add_to(&self, upload: &mut Archive) -> Result<()> {
        if let Place::Upload { folder, tree } = &self.place {
            upload.folder(folder)?;
            if let Some(tree) = tree {
                upload.tree(&tree.archive, folder)?;
            }
        }
        Ok(())
    }

    /// Fresh ones for each pass through the work, if it has any.
    pub fn create_volumes<'a>(
        &self,
        context: &Context<'a>,
    ) -> Result<Option<Box<dyn Volumes + 'a>>, Fault> {
        let Place::Volumes { folders, content } = &self.place else { return Ok(None) };
        context.backend.create_volumes(folders, &carrier(context, &self.image, content)).map(Some)
    }
}

/// For a sandbox that only takes the files in, and is never started.
fn carrier(context: &Context, image: &str, content: &Placed) -> SandboxSpec {
    let files = Some(content.archive.path());
    SandboxSpec { image: image.to_owned(), files, ..context.spec(runner::command(&[])) }
}

/// A stand-in for the image's user could not write to the checkout that the image has.
fn image_to_work_in(context: &Context, workdir: &str) -> Result<String> {
    let has_stand_in = context.settings.user == Some(format!("{STAND_IN}:{STAND_IN}"));
    match context.backend.image_store().filter(|_| has_stand_in) {
        Some(store) => crate::image::hand_over(store, context.image, STAND_IN, workdir),
        None => Ok(context.image.to_owned()),
    }
}
