//! What a program must offer so that images can be made and kept in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Note, Recipe};

/// The deadline of what downloads or compiles, which a protocol's `engine_timeout` is not meant for.
pub const LONG_CALL: Duration = Duration::from_secs(3600);

pub type ImageLabels = BTreeMap<String, String>;

/// A place where images are built and kept. Each call that makes an image gives its id.
pub trait Store {
    /// The labels that mark an image as ours.
    fn own_labels(&self) -> ImageLabels;

    /// The user's own store, if this is another one and that one answers.
    fn users_store(&self) -> Option<Box<dyn Store>>;

    /// Whether an image's id is the digest of its configuration, which survives every copy.
    fn has_portable_ids(&self) -> bool;

    /// Takes a name or an id.
    fn find(&self, name: &str) -> Result<Option<StoredImage>>;

    /// Tells `note` how large the download is, as far as the registry has said so yet.
    fn pull(&self, name: &str, note: Note) -> Result<()>;

    /// Makes an image of a root file system, given as a tar file.
    fn import(&self, root: File, tag: &str, labels: &ImageLabels) -> Result<String>;

    fn build(&self, recipe: &Recipe, tag: &str, note: Note) -> Result<String>;

    /// The whole image, as `docker save` writes it. This is how it gets to any other program.
    fn export(&self, id: &str) -> Box<dyn Read + '_>;

    /// Copies an image from the user's store, without any of its names.
    fn copy_from_user(&self, id: &str, tag: &str) -> Result<String>;

    /// Takes a name away. The layers stay.
    fn untag(&self, name: &str) -> Result<()>;

    /// Removes one of our images, and all that we have built on it.
    fn remove_with_layers_above(&self, id: &str) -> Result<()>;

    /// Removes our layers that no tag leads to: earlier stages, and what a failed build left.
    fn sweep_layers(&self) -> Result<()>;

    /// Creates a container, which is removed when it is dropped.
    fn container(&self, errand: &Errand) -> Result<Box<dyn Container + '_>>;
}

/// What a container is to do on the way to an image. It is never timed.
pub struct Errand {
    pub image: String,
    pub command: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// Otherwise it keeps the image's user.
    pub as_root: bool,
    /// The host's own. Never for an image or a command that a log has chosen.
    pub has_network: bool,
}

impl Errand {
    /// One that does nothing, and has no network.
    pub fn of(image: &str) -> Self {
        Self {
            image: image.to_owned(),
            command: vec!["true".into()],
            variables: BTreeMap::new(),
            as_root: false,
            has_network: false,
        }
    }
}

pub trait Container {
    /// Unpacks a tar file at `/`.
    fn upload(&self, tar: &File) -> Result<()>;

    /// Runs its command to the end.
    fn run(&self) -> Result<Ended>;

    /// A tar file of a file or a folder, whose names start with that one's. It may not have run.
    fn download(&self, path: &Path) -> Box<dyn Read + '_>;

    /// Its whole root file system, as a tar file.
    fn export(&self) -> Box<dyn Read + '_>;

    /// Makes an image of it, with its variables, and gives the id.
    fn commit(&self, tag: &str) -> Result<String>;
}

pub struct Ended {
    pub succeeded: bool,
    pub output: String,
    pub errors: String,
}

pub struct StoredImage {
    pub id: String,
    /// Under which registries know it. containerd's store takes one of them as its id.
    pub digests: Vec<String>,
    pub has_triggers: bool,
    pub architecture: String,
    /// In bytes. Layers that images share count in each.
    pub size: u64,
    pub defaults: Defaults,
}

/// What an image says of the commands that run in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Defaults {
    pub user: Option<String>,
    pub folder: Option<String>,
    pub env: Vec<(String, String)>,
}

impl StoredImage {
    /// An emulated image would run, many times slower, and the runner is built for this machine.
    pub fn check_architecture(&self) -> Result<()> {
        let ours = super::architecture();
        ensure!(
            self.architecture == ours,
            "the image is for {}, and this machine is {ours}; build or pull it with \
             `--platform linux/{ours}`",
            self.architecture
        );
        Ok(())
    }
}
