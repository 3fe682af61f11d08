//! Images that a run pulls for its sessions, and may remove again.

use anyhow::Result;

use super::{Store, ready_tag, reference};

/// Whether a sandbox can have this image without a pull.
pub fn is_present(store: &dyn Store, name: &str) -> Result<bool> {
    Ok(reference::locate(store, name)?.is_some())
}

/// The registry that Docker would ask for an image of this name.
pub fn registry_of(name: &str) -> &str {
    match name.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => "Docker Hub",
    }
}

/// Removes an image that we pulled, and our layers on it: the runner, installs and files.
pub fn remove_pulled(store: &dyn Store, name: &str) -> Result<()> {
    let Some(image) = store.find(name)? else { return Ok(()) };
    if let Some(ready) = store.find(&ready_tag(store, &image.id))? {
        store.remove_with_layers_above(&ready.id)?;
    }
    store.sweep_layers()?;
    store.untag(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_part_is_a_registry_only_if_it_looks_like_a_host() {
        let names = ["app:1.0", "team/app", "localhost/app", "a.test/team/app", "host:5000/app"];
        let registries = ["Docker Hub", "Docker Hub", "localhost", "a.test", "host:5000"];
        assert_eq!(names.map(registry_of), registries);
    }
}
