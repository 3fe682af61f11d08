//! The images that sandboxes start from: built once, found again by their content.
//!
//! An image is made in three steps, each cached under a tag of its own: the base, the recipe (or
//! the user's image), and the runner on top. So a new `bench` adds a layer and rebuilds nothing.
//!
//! Any backend can ask for an image here. The work is done in a `Store`, which Docker provides.

pub mod archive;
mod base;
mod bootstrap;
mod dockerfile;
mod export;
mod hand_over;
pub mod installs;
mod mirrors;
mod pulled;
mod recipe;
mod reference;
mod store;
mod tag;
mod tail;

use std::collections::BTreeMap;
use std::io::Seek;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};

use self::dockerfile::Dockerfile;
pub use self::hand_over::hand_over;
use self::mirrors::Mirrors;
pub use self::pulled::{is_present, registry_of, remove_pulled};
pub use self::recipe::Recipe;
use self::recipe::RecipeFile;
pub use self::reference::check_name;
pub use self::store::{
    Container, Defaults, Ended, Errand, ImageLabels, LONG_CALL, Store, StoredImage,
};
use self::tag::labels_with;
pub use self::tag::{BASE_LABEL, KEY_LABEL, Layer};
pub use self::tail::Tail;
use crate::base::parallel::lock;
use crate::base::temporary;
use crate::{protocol, runner};

/// Takes a line of progress.
pub type Note<'a> = &'a dyn Fn(&str);

/// One build's sweep would take another's unfinished layers. The state lock parts processes.
static BUILDING: Mutex<()> = Mutex::new(());

/// The id of a protocol's image with the runner in it, built if the store does not have it yet.
pub fn ensure(
    store: &dyn Store,
    key: &str,
    image: &protocol::Image,
    root: &Path,
    note: Note,
) -> Result<String> {
    let note = |line: &str| note(&format!("Image {key}: {line}"));
    Origin::read(store, image, root)
        .and_then(|origin| origin.ready(store, key, &note))
        .with_context(|| format!("cannot prepare image {key:?}"))
}

/// The id by which a protocol pins one of the user's images. It holds under both image stores.
pub fn pin(store: &dyn Store, name: &str) -> Result<String> {
    let located = reference::require(store, name, None)?;
    if store.has_portable_ids() {
        return Ok(located.id().into());
    }
    Ok(export::ids(store, located.id())?.config)
}

/// This machine's, as images and nodes name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    }
}

/// Whether `pin` is this id, or the start of it.
pub fn is_pinned_by(id: &str, pin: &str) -> bool {
    let digits = |id: &str| id.trim_start_matches("sha256:").to_lowercase();
    let pin = digits(pin);
    !pin.is_empty() && digits(id).starts_with(&pin)
}

/// The runner and nothing else: enough to try a runtime, and made at once without a network.
pub fn probe(store: &dyn Store) -> Result<String> {
    import_runner(store).context("cannot make the probe's image")
}

/// Imported, not built, so that `doctor` works on a Docker without the classic builder.
fn import_runner(store: &dyn Store) -> Result<String> {
    let _alone = lock(&BUILDING);
    let tag = ready_tag(store, "");
    if let Some(cached) = store.find(&tag)? {
        return Ok(cached.id);
    }
    let mut file = archive::of_runner(temporary::file()?).context(temporary::NO_ROOM)?;
    file.rewind()?;
    store.import(file, &tag, &labels_with(store, KEY_LABEL, "probe"))
}

fn ready_tag(store: &dyn Store, content: &str) -> String {
    Layer::Ready.tag_in(store, &[content.as_bytes(), runner::PATH.as_bytes(), runner::BINARY])
}

/// An image before it has the runner.
enum Origin {
    Recipe(Recipe),
    Reference(reference::Located),
}

impl Origin {
    fn read(store: &dyn Store, image: &protocol::Image, root: &Path) -> Result<Self> {
        Ok(match (&image.recipe, &image.reference) {
            (Some(folder), None) => Self::Recipe(Recipe::read(&root.join(folder), &image.args)?),
            (None, Some(name)) => {
                Self::Reference(reference::require(store, name, image.id.as_deref())?)
            }
            _ => bail!("give it either `recipe` or `reference`"),
        })
    }

    fn ready(&self, store: &dyn Store, key: &str, note: Note) -> Result<String> {
        let _alone = lock(&BUILDING);
        let content = match self {
            Self::Recipe(recipe) => recipe.hash(),
            Self::Reference(located) => located.id().to_owned(),
        };
        let tag = ready_tag(store, &content);
        if let Some(cached) = store.find(&tag)? {
            return Ok(cached.id);
        }
        let built = self.provide(store, note).and_then(|id| add_runner(store, &id, &tag, key));
        let swept = store.sweep_layers();
        built.and_then(|id| swept.map(|()| id))
    }

    /// What the runner's layer names in its `FROM`.
    fn provide(&self, store: &dyn Store, note: Note) -> Result<String> {
        let id = match self {
            Self::Recipe(recipe) => build(store, recipe, note)?,
            Self::Reference(located) => located.bring(store, note)?,
        };
        let image = store.find(&id)?.with_context(|| format!("{id} was removed meanwhile"))?;
        image.check_architecture()?;
        ensure!(
            !image.has_triggers,
            "it has ONBUILD instructions, which would run when bench adds its own layer; use an \
             image built from it instead"
        );
        Ok(id)
    }
}

fn build(store: &dyn Store, recipe: &Recipe, note: Note) -> Result<String> {
    let tag = Layer::Recipe.tag_in(store, &[recipe.hash().as_bytes()]);
    if let Some(cached) = store.find(&tag)? {
        return Ok(cached.id);
    }
    note("building it; later runs will find it ready");
    let mirrors = Mirrors::of_host();
    let mut bases = BTreeMap::new();
    for name in recipe.dockerfile.bases() {
        bases.insert(name, base::provide(store, name, &mirrors, note)?);
    }
    let mut recipe = recipe.clone();
    recipe.dockerfile = recipe.dockerfile.pinned(&bases, &store.own_labels());
    mirrors.lend_to(&mut recipe)?;
    store.build(&recipe, &tag, note)
}

fn add_runner(store: &dyn Store, id: &str, tag: &str, key: &str) -> Result<String> {
    let labels = labels_with(store, KEY_LABEL, key);
    let text = format!("FROM {id}\nCOPY runner {}\n", runner::PATH);
    let recipe = Recipe {
        dockerfile: Dockerfile::new(&text).pinned(&BTreeMap::new(), &labels),
        files: BTreeMap::from([("runner".into(), RecipeFile::Program(runner::BINARY.to_vec()))]),
        args: BTreeMap::new(),
    };
    store.build(&recipe, tag, &|_| {})
}
