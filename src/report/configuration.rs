//! The lines for Docker's and containerd's files, and the RuntimeClass, that put a tuned runtime to use.
//!
//! They are made from the winning arm as it ran, and both the report's last section and its JSON
//! show them. Nothing here writes to those files.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use toml_edit::{Key, Value as Toml};

use super::runtime_class::{label, new_class};
use crate::analysis::Analysis;
use crate::analysis::tuning::Outcome;
use crate::model::{KataFiles, Tuning, hypervisor_in_configuration};
use crate::protocol::Arm;
use crate::store::Run;

const DAEMON_JSON: &str = "/etc/docker/daemon.json";
const CONTAINERD: &str = "/etc/containerd/config.toml";

/// What to put into one file. It is an entry of `tuning.configuration` in JSON.
#[derive(Serialize)]
pub struct Lines {
    pub file: String,
    /// What to do with the content, as a sentence.
    pub instruction: String,
    pub content: String,
}

/// The name of a runtime with the new settings, which leaves the old one as it is.
pub fn runtime_name(run: &Run, tuning: &Tuning) -> String {
    let variant = |name: &str| {
        run.manifest.arms.iter().find(|arm| arm.name == name)?.identity.variant.as_deref()
    };
    let now = tuning.winner().and_then(|winner| variant(&winner.name));
    tuned_name(&tuning.start, variant(&tuning.start), now)
}

/// A name chooses no hypervisor or platform, and so must not promise the one that has lost.
fn tuned_name(start: &str, before: Option<&str>, now: Option<&str>) -> String {
    let Some((before, now)) = before.zip(now) else { return format!("{start}-tuned") };
    let [before, now] = [before, now].map(hypervisor_in_configuration);
    let mut words = start.split('-').map(|word| if word == before { now } else { word });
    format!("{}-tuned", words.join("-"))
}

/// Empty without a confirmed gain, and in a redacted run, which has lost its paths and flags.
pub fn lines(run: &Run, analysis: &Analysis) -> Vec<Lines> {
    let gained = analysis.tuning.as_ref().is_some_and(|found| found.outcome == Outcome::Gain);
    if !gained || run.manifest.redacted {
        return Vec::new();
    }
    of_winner(run).unwrap_or_default()
}

fn of_winner(run: &Run) -> Option<Vec<Lines>> {
    let manifest = &run.manifest;
    let tuning = manifest.tuning.as_ref()?;
    let winner = tuning.winner()?;
    let name = runtime_name(run, tuning);
    let arm = manifest.protocol.arm(&winner.name)?;
    if let Some(files) = &winner.kata {
        return Some(kata(&name, arm, files));
    }
    let facts = manifest.arms.iter().find(|facts| facts.name == arm.name)?;
    gvisor(&name, arm, facts.path.as_ref()?)
}

fn gvisor(name: &str, arm: &Arm, path: &str) -> Option<Vec<Lines>> {
    let file = format!("/etc/containerd/{name}.toml");
    let mut content = format!("binary_name = {}\n[runsc_config]\n", Toml::from(path));
    for flag in arm.flags().ok()? {
        content += &format!("  {} = {}\n", Key::new(flag.name), Toml::from(flag.value));
    }
    let options = [("TypeUrl", "io.containerd.runsc.v1.options"), ("ConfigPath", &file)];
    let runtime = [("runtime_type", "io.containerd.runsc.v1".into())];
    let [older, newer] = containerd(name, &runtime, &options);
    let instruction = format!("That needs containerd-shim-runsc-v1, and this in {file}:");
    Some(vec![
        docker(name, &json!({"path": path, "runtimeArgs": arm.args})),
        older,
        Lines { file, instruction, content },
        newer,
        runtime_class(name),
    ])
}

fn kata(name: &str, arm: &Arm, files: &KataFiles) -> Vec<Lines> {
    let folder = format!("/etc/kata-containers/{name}");
    let copy = format!("{folder}/configuration.toml");
    let file = format!("{folder}/config.d/99-tuned.toml");
    let mut content = String::new();
    if let Some(mode) = &arm.virtio_fs_cache {
        let table = Key::new(&files.hypervisor);
        content += &format!("[hypervisor.{table}]\nvirtio_fs_cache = {}\n", Toml::from(mode));
    }
    if let Some(model) = &arm.internetworking_model {
        content += &format!("[runtime]\ninternetworking_model = {}\n", Toml::from(model));
    }
    let mut instruction =
        format!("Copy {} to {copy}, along with any config.d beside it.", files.configuration);
    if !content.is_empty() {
        instruction += &format!(" Then put this in {file}:");
    }
    let runtime = [
        ("runtime_type", "io.containerd.kata.v2".into()),
        ("runtime_path", files.shim.as_str().into()),
        // Or a privileged pod would be given the node's devices, through its virtual machine.
        ("privileged_without_host_devices", true.into()),
    ];
    let [older, newer] = containerd(name, &runtime, &[("ConfigPath", &copy)]);
    vec![
        Lines { file, instruction, content },
        docker(name, &json!({"runtimeType": files.shim, "options": {"ConfigPath": copy}})),
        older,
        newer,
        runtime_class(name),
    ]
}

fn docker(name: &str, entry: &Value) -> Lines {
    Lines {
        file: DAEMON_JSON.into(),
        instruction: format!("For Docker, merge this into {DAEMON_JSON}, and reload Docker:"),
        content: format!("{:#}\n", json!({"runtimes": {name: entry}})),
    }
}

/// For version 2 of containerd's file, and for the later ones, which ignore that version's table.
/// `runtime` and `options` are the keys and values of the runtime's table and of its `options`.
fn containerd(name: &str, runtime: &[(&str, Toml)], options: &[(&str, &str)]) -> [Lines; 2] {
    let lines = |plugin: &str, instruction: String| {
        let table = format!("plugins.\"{plugin}\".containerd.runtimes.{}", label(name));
        let mut content = format!("[{table}]\n");
        for (key, value) in runtime {
            content += &format!("  {key} = {value}\n");
        }
        content += &format!("[{table}.options]\n");
        for (key, value) in options {
            content += &format!("  {key} = {}\n", Toml::from(*value));
        }
        Lines { file: CONTAINERD.into(), instruction, content }
    };
    let older = format!(
        "For containerd, add this to {CONTAINERD} if that has version = 2, and restart it:"
    );
    let newer = format!("If {CONTAINERD} has version = 3 or 4, add this to it instead:");
    [lines("io.containerd.grpc.v1.cri", older), lines("io.containerd.cri.v1.runtime", newer)]
}

fn runtime_class(name: &str) -> Lines {
    let name = label(name);
    let instruction = "For Kubernetes, apply this too, with a `scheduling` if only some nodes have \
                       the runtime:";
    let content = new_class(&name, &name);
    Lines { file: format!("{name}.yaml"), instruction: instruction.into(), content }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(lines: &Lines) -> Value {
        match lines.file.ends_with(".json") {
            true => serde_json::from_str(&lines.content).unwrap(),
            false => toml::from_str(&lines.content).unwrap(),
        }
    }

    fn runtime(containerd: &Lines, name: &str) -> Value {
        parsed(containerd)["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"][name]
            .clone()
    }

    #[test]
    fn gvisors_flags_reach_both_engines_whatever_they_hold() {
        let args = ["--debug", "--log", "/a \"b\"\n[c]"];
        let arm = serde_json::from_value(json!({"name": "r", "isolation": "gvisor", "args": args}));
        let all = gvisor("r.1", &arm.unwrap(), "/bin/runsc").unwrap();
        let entry = json!({"path": "/bin/runsc", "runtimeArgs": args});
        assert_eq!(parsed(&all[0]), json!({"runtimes": {"r.1": entry}}));
        assert_eq!(runtime(&all[1], "r-1")["options"]["ConfigPath"], all[2].file);
        let newer = &parsed(&all[3])["plugins"]["io.containerd.cri.v1.runtime"]["containerd"];
        assert_eq!(newer["runtimes"]["r-1"], runtime(&all[1], "r-1"));
        assert!(all[4].content.ends_with("handler: \"r-1\"\n"));
        assert_eq!(
            parsed(&all[2]),
            json!({"binary_name": "/bin/runsc", "runsc_config": {"debug": "true", "log": args[2]}})
        );
    }

    #[test]
    fn the_new_name_has_the_hypervisor_or_platform_that_won() {
        for (start, before, now, name) in [
            ("kata-qemu", "qemu", "cloud-hypervisor", "kata-clh-tuned"),
            ("kata-clh-no-net", "cloud-hypervisor", "qemu", "kata-qemu-no-net-tuned"),
            ("kata-qemu", "qemu", "qemu", "kata-qemu-tuned"),
            ("runsc-ptrace", "ptrace", "systrap", "runsc-systrap-tuned"),
            ("runsc", "systrap", "kvm", "runsc-tuned"),
        ] {
            assert_eq!(tuned_name(start, Some(before), Some(now)), name);
        }
    }

    #[test]
    fn kata_gets_a_drop_in_beside_a_copy_of_its_configuration() {
        let arm = json!({"name": "k", "isolation": "kata", "virtio_fs_cache": "always"});
        let shim = "/opt/shim".into();
        let configuration = "/opt/clh.toml".into();
        let files = KataFiles { shim, configuration, hypervisor: "clh".into() };
        let all = kata("k", &serde_json::from_value(arm).unwrap(), &files);
        assert_eq!(all[0].file, "/etc/kata-containers/k/config.d/99-tuned.toml");
        assert_eq!(parsed(&all[0]), json!({"hypervisor": {"clh": {"virtio_fs_cache": "always"}}}));
        let options = json!({"ConfigPath": "/etc/kata-containers/k/configuration.toml"});
        let entry = json!({"runtimeType": "/opt/shim", "options": options});
        assert_eq!(parsed(&all[1])["runtimes"]["k"], entry);
        assert_eq!(
            runtime(&all[2], "k"),
            json!({"runtime_type": "io.containerd.kata.v2", "runtime_path": "/opt/shim",
                   "privileged_without_host_devices": true, "options": options})
        );
    }
}
