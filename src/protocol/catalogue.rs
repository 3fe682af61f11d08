//! The settings that `bench tune` can try: the shipped ones, and those of a user's file.
//!
//! `candidates` turns them into arms, for the arm that is being tuned.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::document::WrittenProtocol;
use super::source::MAX_SIZE;
use super::{Flag, check, load};
use crate::base::text;
use crate::model::{Cause, Isolation, Risk};

/// The keys of a Kata arm that a setting can change.
pub(super) const HYPERVISOR: &str = "hypervisor";
pub(super) const VIRTIO_FS_CACHE: &str = "virtio_fs_cache";

/// Settings, and the combinations in which they are also tried.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Catalogue {
    /// Each is a list of settings' names.
    pub combinations: Vec<Vec<String>>,
    pub settings: Vec<Setting>,
}

/// One change to a runtime's configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub name: String,
    pub isolation: Isolation,
    /// gVisor only.
    #[serde(default)]
    pub args: Vec<String>,
    /// Kata only.
    pub hypervisor: Option<String>,
    /// Kata only.
    pub virtio_fs_cache: Option<String>,
    /// What the setting costs, as a sentence for the report.
    pub gives_up: String,
    /// The causes of added time that it acts on. They decide what is tried first.
    pub helps: Option<Vec<Cause>>,
    /// It changes nothing for work that has no volume.
    #[serde(default)]
    pub needs_volume: bool,
    /// The least hard limit on open files under which it is safe.
    pub needs_open_files: Option<u64>,
    /// With a risk, the setting is tried only on request.
    pub risk: Option<Risk>,
    /// An arm that has one of these flags runs the risk already.
    #[serde(default)]
    pub same_risk_as: Vec<String>,
}

impl Catalogue {
    /// The built-in settings.
    pub fn shipped() -> Result<Self> {
        Self::default().with("settings.toml", include_str!("../../protocol/tune/settings.toml"))
    }

    /// Adds a file's settings and combinations. A setting takes the place of one with its name.
    pub fn with_file(self, path: &Path) -> Result<Self> {
        self.with(&path.display().to_string(), &text::read(path, MAX_SIZE)?)
    }

    pub(crate) fn with(mut self, file: &str, text: &str) -> Result<Self> {
        let document = WrittenProtocol::parse(file, text)?;
        let added: Self = load::read(&document.written, "", &[])
            .map_err(|problem| document.error(vec![problem]))?;
        self.settings.retain(|old| added.setting(&old.name).is_none());
        // The user's come first, so that a short budget reaches them.
        self.settings.splice(..0, added.settings.iter().cloned());
        let problems = check::catalogue(&added, &self);
        // A heading for several problems would call the file a protocol.
        if let Some(first) = problems.into_iter().next() {
            return Err(document.error(vec![first]));
        }
        self.combinations.splice(..0, added.combinations);
        Ok(self)
    }

    pub fn setting(&self, name: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.name == name)
    }
}

impl Setting {
    /// gVisor's flags, or Kata's keys.
    pub(super) fn changes(&self) -> Vec<Flag> {
        let mut changes = Flag::parse_all(&self.args).unwrap_or_default();
        changes.extend(kata_keys(&self.hypervisor, &self.virtio_fs_cache));
        changes
    }
}

/// Those of Kata's two keys that are set, in the form of gVisor's flags.
pub(super) fn kata_keys(hypervisor: &Option<String>, cache: &Option<String>) -> Vec<Flag> {
    let mut keys = Vec::new();
    for (name, value) in [(HYPERVISOR, hypervisor), (VIRTIO_FS_CACHE, cache)] {
        if let Some(value) = value {
            keys.push(Flag { name: name.into(), value: value.clone() });
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: &str = "[[settings]]\nname = 'dcache'\nisolation = 'gvisor'\n\
                       args = ['--dcache=7']\ngives_up = 'Nothing.'\n";

    fn with(text: &str) -> Result<Catalogue> {
        Catalogue::shipped()?.with("own.toml", text)
    }

    #[test]
    fn a_users_setting_replaces_the_shipped_one_and_can_be_combined_with_the_others() {
        let shipped = Catalogue::shipped().unwrap();
        let all = with(&format!("combinations = [['dcache', 'kvm']]\n{OWN}")).unwrap();
        assert_eq!(all.setting("dcache").unwrap().args, ["--dcache=7"]);
        assert_eq!(all.settings.len(), shipped.settings.len());
        assert_eq!(all.combinations.len(), shipped.combinations.len() + 1);
    }

    #[test]
    fn a_mistake_is_refused_with_its_line_and_its_fix() {
        for (text, expected) in [
            (
                OWN.replace("gives_up", "give_up"),
                "own.toml:5: settings.dcache.give_up: unknown key",
            ),
            (OWN.replace("--dcache=7", "dcache=7"), "own.toml:4: settings.dcache.args: `dcache=7`"),
            (OWN.replace("'--dcache=7'", ""), "changes nothing"),
            (OWN.replace("gvisor", "kata"), "is only for `isolation = \"gvisor\"`"),
            (OWN.replace("gvisor", "namespaces"), "only gVisor and Kata"),
            (OWN.replace("'dcache'", "'a.b'"), "has a `.`"),
            (OWN.replace("Nothing.", " "), "is blank"),
            (format!("{OWN}risk = 'none'"), "loses-writes"),
            (format!("{OWN}helps = ['files']"), "file-metadata"),
            (OWN.repeat(2), "is there twice"),
            ("combinations = [['kvm', 'dcach']]".into(), "the nearest valid one is `dcache`"),
            ("combinations = [['kvm', 'ptrace']]".into(), "sets `platform` twice"),
            ("combinations = [['kvm', 'clh']]".into(), "mixes"),
            ("# empty".into(), "has no setting"),
        ] {
            let error = with(&text).unwrap_err().to_string();
            assert!(error.contains(expected), "no {expected:?} in {error:?}");
        }
    }
}
