//! Kata's configuration file, as Kata reads it: with the drop-ins in `config.d` beside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use itertools::Itertools;
use toml::{Table, Value};

use super::guest::Boot;
use super::release::INSTALL;
use super::{Machine, Missing};
use crate::model::ProgramRole;
use crate::protocol::{Arm, sha256};

pub struct Configuration {
    path: PathBuf,
    table: Table,
}

impl Configuration {
    pub fn read(path: &Path) -> Result<Self, Missing> {
        let unreadable = |error| {
            let fix = format!("{INSTALL}, or set the arm's `kata_config` to a valid file");
            Missing::new(format!("Kata's configuration cannot be read: {error:#}"), fix)
        };
        Ok(Self { path: path.to_owned(), table: with_drop_ins(path).map_err(unreadable)? })
    }

    pub fn is_for_runtime_rs(&self) -> bool {
        self.chosen_hypervisor().is_some()
    }

    /// Only runtime-rs has this key. The Go runtime takes the one hypervisor that has a table.
    fn chosen_hypervisor(&self) -> Option<&str> {
        self.table.get("runtime")?.get("hypervisor_name")?.as_str()
    }

    fn hypervisor(&self) -> Option<(&String, &Value)> {
        let mut tables = self.table.get("hypervisor")?.as_table()?.iter();
        tables.find(|(name, _)| self.chosen_hypervisor().is_none_or(|chosen| chosen == *name))
    }

    /// Whether it selects the hypervisor wanted, and all that this needs is installed.
    pub fn check(&self, machine: &Machine, wanted: Option<&str>) -> Result<(), Missing> {
        let file = self.path.display();
        let fix = "set the arm's `kata_config` to a configuration for its hypervisor";
        let Some((name, settings)) = self.hypervisor() else {
            return Err(Missing::new(format!("{file} configures no hypervisor"), fix));
        };
        if let Some(wanted) = wanted.filter(|wanted| wanted != name) {
            return Err(Missing::new(format!("{file} selects {name}, not {wanted}"), fix));
        }
        let text = |key| text(settings, key);
        // Dragonball is built into the shim.
        let program = text("path").filter(|_| name != "dragonball");
        let daemon = text("virtio_fs_daemon").filter(|_| text("shared_fs") == Some("virtio-fs"));
        for (what, path) in [
            ("hypervisor", program),
            ("guest kernel", text("kernel")),
            ("guest image", text("image").or(text("initrd"))),
            ("virtiofsd", daemon),
        ] {
            if let Some(path) = path.filter(|path| !machine.path(path).exists()) {
                let reason = format!("Kata's {what} {path} is not installed");
                return Err(Missing::new(reason, format!("{INSTALL}, or correct {file}")));
            }
        }
        Ok(())
    }

    /// What its VM boots from.
    pub fn guest_files(&self) -> Vec<(ProgramRole, PathBuf)> {
        let boot = self.hypervisor().and_then(|(_, settings)| settings.clone().try_into().ok());
        boot.map(Boot::files).unwrap_or_default()
    }

    /// Of its values, so that a comment, or moving a key into a drop-in, changes nothing.
    pub fn sha256(&self) -> String {
        let mut values = serde_json::json!(self.table);
        values.sort_all_objects();
        sha256(values.to_string())
    }

    /// The name of its hypervisor's table, and the cache mode of virtio-fs there.
    pub fn hypervisor_and_cache(&self) -> Option<(&String, Option<&str>)> {
        let (name, settings) = self.hypervisor()?;
        Some((name, settings.get("virtio_fs_cache").and_then(Value::as_str)))
    }

    /// Writes a copy with the arm's own settings into `folder`, and gives its path.
    pub fn copy_for(mut self, arm: &Arm, folder: &Path) -> Result<PathBuf, Missing> {
        if let Some(model) = arm.internetworking_model.as_deref() {
            merge(&mut self.table, toml::toml! { [runtime] internetworking_model = model });
        }
        if let (Some(mode), Some((name, _))) = (arm.virtio_fs_cache.as_deref(), self.hypervisor()) {
            let own =
                Table::from_iter([(name.clone(), toml::toml! { virtio_fs_cache = mode }.into())]);
            merge(&mut self.table, Table::from_iter([("hypervisor".to_owned(), own.into())]));
        }
        let write = || -> Result<PathBuf> {
            fs_err::create_dir_all(folder)?;
            let copy = std::path::absolute(folder.join("configuration.toml"))?;
            fs_err::write(&copy, toml::to_string(&self.table)?)?;
            Ok(copy)
        };
        write().map_err(|error| {
            let reason = format!("Kata's configuration cannot be copied: {error:#}");
            Missing::new(reason, format!("make {} writable", folder.display()))
        })
    }
}

/// Kata takes an empty text for a key that is not set.
fn text<'a>(settings: &'a Value, key: &str) -> Option<&'a str> {
    settings.get(key).and_then(Value::as_str).filter(|text| !text.is_empty())
}

fn with_drop_ins(path: &Path) -> Result<Table> {
    let read = |path: &Path| -> Result<Table> {
        let text = crate::base::text::read(path, ByteSize::mib(1))?;
        text.parse().with_context(|| path.display().to_string())
    };
    let mut table = read(path)?;
    let folder = fs_err::canonicalize(path)?.with_file_name("config.d");
    if folder.is_dir() {
        let files: Vec<_> = fs_err::read_dir(folder)?.map_ok(|file| file.path()).try_collect()?;
        for file in files.iter().sorted() {
            merge(&mut table, read(file)?);
        }
    }
    Ok(table)
}

fn merge(base: &mut Table, changes: Table) {
    for (key, change) in changes {
        match (base.get_mut(&key), change) {
            (Some(Value::Table(inner)), Value::Table(changes)) => merge(inner, changes),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}
