//! A pod as JSON. Nothing here does I/O.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use serde_json::{Value, json};

use crate::backend::Settings;
use crate::model::Toleration;
use crate::model::runtime_class::NO_CLASS;
use crate::protocol::Limits;

pub const CONTAINER: &str = "sandbox";

/// The label of the pods that the NetworkPolicy selects. Its value is the session's name.
pub const CLOSED_LABEL: &str = "sandbox-bench/no-network";

/// The container's own process. It reaps orphans, and ends at once when the pod is deleted.
const WAIT: &str =
    "command -v sleep >/dev/null || exit 127; trap exit TERM; while :; do sleep 3600 & wait; done";

/// Copies what is in one folder to another. The folders themselves may not be ours to change.
const FILL: &str = r#"cd "$1" || exit; for name in * .[!.]* ..?*; do
    if [ -e "$name" ] || [ -h "$name" ]; then cp -a "./$name" "$2" || exit; fi; done"#;

/// Seconds after which the kubelet ends a pod, even if the control plane is out of reach.
const LONGEST_LIFE: u32 = 24 * 3600;

/// The most CPU that is reserved. A request as high as the limit would not fit on a small node.
pub const CPU_REQUEST: f64 = 0.25;

/// The limits of a pod that does next to nothing.
pub const SMALL_CPUS: f64 = 0.25;
pub const SMALL_MEMORY: ByteSize = ByteSize::mib(128);
pub const SMALL_DISK: ByteSize = ByteSize::mib(128);

/// A resource that no node has.
pub const NO_SUCH_RESOURCE: &str = "sandbox-bench.invalid/nothing";

/// What all the pods of a session have in common.
#[derive(Clone, Default)]
pub struct Common {
    pub session: String,
    pub labels: BTreeMap<String, String>,
    pub owner: Option<Value>,
    /// Whether pods keep to the `restricted` Pod Security level.
    pub is_restricted: bool,
    /// Whether pods reserve all of their limits, because a LimitRange refuses lower requests.
    pub reserves_limits: bool,
    /// The user's, and those of every arm's RuntimeClass, so that the baseline can run on the same nodes.
    pub tolerations: Vec<Value>,
}

/// An image as one node has it.
#[derive(Clone, Debug)]
pub struct PodImage {
    pub name: String,
    /// Whether the node may fetch it. No pod that is measured does.
    pub may_pull: bool,
    /// In place of the image's user, where the namespace does not allow that one.
    pub user: Option<u32>,
}

impl PodImage {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), may_pull: true, user: None }
    }
}

/// A folder that gets an `emptyDir`.
#[derive(Clone)]
pub struct Mount {
    pub folder: String,
    /// The image has files there, which the mount would hide.
    pub is_filled: bool,
}

#[derive(Clone)]
pub struct PodSpec {
    pub image: PodImage,
    pub class: Option<String>,
    pub limits: Limits,
    pub settings: Settings,
    pub mounts: Vec<Mount>,
    /// A `nodeAffinity`.
    pub affinity: Value,
    /// In place of the script that only waits.
    pub command: Option<Vec<String>>,
    pub role: PodRole,
    /// Besides those of `Common`.
    pub tolerations: Vec<Value>,
    pub hold: Option<Hold>,
    /// Whether its start and removal go into a figure, and so must not be held up.
    pub is_timed: bool,
}

/// What keeps a pod from ever running.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// The scheduler does not look at it, and quotas count it.
    Gated,
    /// It fits no node, so the scheduler tells how far it got with each.
    Unfit,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum PodRole {
    /// It reserves its memory and some CPU.
    #[default]
    Guest,
    /// It reserves nothing, so that a node holds as many as it can.
    Packed,
    /// It is privileged, and sees the node's processes.
    Agent,
}

impl PodSpec {
    /// Under the cluster's default runtime, on any node.
    pub fn new(image: PodImage, limits: &Limits) -> Self {
        Self {
            image,
            class: None,
            limits: limits.clone(),
            settings: Settings::default(),
            mounts: Vec::new(),
            affinity: Value::Null,
            command: None,
            role: PodRole::Guest,
            tolerations: Vec::new(),
            hold: None,
            is_timed: false,
        }
    }

    /// Under this RuntimeClass, which may be `NO_CLASS`.
    pub fn under(self, class: &str) -> Self {
        Self { class: (class != NO_CLASS).then(|| class.to_owned()), ..self }
    }

    pub fn small(mut self) -> Self {
        let limits = &mut self.limits;
        limits.cpus = Some(limits.cpus.map_or(SMALL_CPUS, |cpus| cpus.min(SMALL_CPUS)));
        limits.memory = Some(limits.memory.map_or(SMALL_MEMORY, |size| size.min(SMALL_MEMORY)));
        limits.disk = limits.disk.min(SMALL_DISK);
        self
    }

    /// Through the scheduler, whose time is part of a start and which knows what fits.
    pub fn on(self, node: &str) -> Self {
        let term = json!({"matchFields": [name_term("In", node)]});
        Self { affinity: requiring(term), ..self }
    }

    pub fn render(&self, name: &str, common: &Common) -> Value {
        let mut labels = common.labels.clone();
        labels.insert("sidecar.istio.io/inject".into(), "false".into());
        if self.limits.network == "none" {
            labels.insert(CLOSED_LABEL.into(), common.session.clone());
        }
        let mut volumes = vec![json!({"name": "bench", "emptyDir": {}})];
        let mut mounts = vec![json!({"name": "bench", "mountPath": "/.bench"})];
        let mut fillers = Vec::new();
        for (number, mount) in self.mounts.iter().enumerate() {
            let volume = format!("volume-{number}");
            volumes.push(json!({"name": volume, "emptyDir": {}}));
            mounts.push(json!({"name": volume, "mountPath": mount.folder}));
            if mount.is_filled {
                let command = ["sh", "-c", FILL, "sh", &mount.folder, "/.bench/fill"];
                let mounts = [json!({"name": volume, "mountPath": "/.bench/fill"})];
                fillers.push(self.container(&format!("fill-{number}"), &command, &mounts, common));
            }
        }
        let own = self.command.as_ref().map(|words| words.iter().map(String::as_str).collect());
        let command: Vec<&str> = own.unwrap_or(vec!["sh", "-c", WAIT]);
        let gates =
            (self.hold == Some(Hold::Gated)).then(|| [json!({"name": "sandbox-bench/held"})]);
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": name,
                "labels": labels,
                "annotations": {"linkerd.io/inject": "disabled", "karpenter.sh/do-not-disrupt": "true"},
                "ownerReferences": Vec::from_iter(&common.owner),
            },
            "spec": {
                "runtimeClassName": self.class,
                "hostPID": self.role == PodRole::Agent,
                // Kubernetes unmasks `/proc` only in a pod with a user namespace of its own.
                "hostUsers": self.settings.allows_user_namespaces().then_some(false),
                "restartPolicy": "Never",
                "activeDeadlineSeconds": LONGEST_LIFE,
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                // The runner is built for this machine's architecture.
                "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": crate::image::architecture()},
                "affinity": {"nodeAffinity": self.affinity},
                "tolerations": Vec::from_iter(common.tolerations.iter().chain(&self.tolerations)),
                "schedulingGates": gates,
                "volumes": volumes,
                "initContainers": fillers,
                "containers": [self.container(CONTAINER, &command, &mounts, common)],
            },
        })
    }

    fn container(&self, name: &str, command: &[&str], mounts: &[Value], common: &Common) -> Value {
        let mut variables = self.settings.env.clone();
        // An emptyDir is always root's, and git refuses a repository in another user's folder.
        if !self.mounts.is_empty() && !variables.contains_key("GIT_CONFIG_COUNT") {
            for (name, value) in [("COUNT", "1"), ("KEY_0", "safe.directory"), ("VALUE_0", "*")] {
                variables.insert(format!("GIT_CONFIG_{name}"), value.into());
            }
        }
        let variables =
            variables.iter().map(|(name, it)| json!({"name": name, "value": literal(it)}));
        json!({
            "name": name,
            "image": self.image.name,
            "imagePullPolicy": if self.image.may_pull { "IfNotPresent" } else { "Never" },
            "command": Vec::from_iter(command.iter().map(|word| literal(word))),
            "env": Vec::from_iter(variables),
            "volumeMounts": mounts,
            "resources": self.resources(common),
            "securityContext": self.security(common.is_restricted),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    }

    /// All of the memory is reserved, so that a sample never takes what another pod was counting on.
    fn resources(&self, common: &Common) -> Value {
        let Limits { cpus, memory, disk, .. } = self.limits;
        let millicores = |cpus: f64| Value::from(format!("{:.0}m", (cpus * 1000.0).ceil()));
        let mut limits = json!({"ephemeral-storage": disk.0.to_string()});
        let cpu_request = millicores(cpus.unwrap_or(CPU_REQUEST).min(CPU_REQUEST));
        let mut requests = json!({"ephemeral-storage": "0", "cpu": cpu_request});
        if let Some(cpus) = cpus {
            limits["cpu"] = millicores(cpus);
        }
        if let Some(memory) = memory {
            limits["memory"] = memory.0.to_string().into();
            requests["memory"] = limits["memory"].clone();
        }
        match self.role {
            PodRole::Agent if cpus.is_none() => return json!({"requests": {"cpu": "100m"}}),
            PodRole::Packed => {
                requests = json!({"cpu": "0", "memory": "0", "ephemeral-storage": "0"});
            }
            _ if common.reserves_limits => requests = limits.clone(),
            _ => {}
        }
        if self.hold == Some(Hold::Unfit) {
            limits[NO_SUCH_RESOURCE] = "1".into();
        }
        json!({"limits": limits, "requests": requests})
    }

    fn security(&self, is_restricted: bool) -> Value {
        if self.role == PodRole::Agent {
            return json!({"privileged": true, "runAsUser": 0});
        }
        let settings = &self.settings;
        let stand_in = self.image.user.map(|user| (user, Some(user)));
        let user = settings.user.as_deref().and_then(numeric_user).or(stand_in);
        // Docker filters system calls unless told not to, and Kubernetes only when told to.
        let seccomp = if settings.seccomp.is_some() { "Unconfined" } else { "RuntimeDefault" };
        let mut security = json!({
            "runAsUser": user.map(|(user, _)| user),
            "runAsGroup": user.and_then(|(_, group)| group),
            "seccompProfile": {"type": seccomp},
            "capabilities": {"add": settings.capabilities},
        });
        if settings.allows_user_namespaces() {
            security["procMount"] = "Unmasked".into();
            security["appArmorProfile"] = json!({"type": "Unconfined"});
            security["allowPrivilegeEscalation"] = false.into();
        }
        if is_restricted {
            security["runAsNonRoot"] = true.into();
            security["allowPrivilegeEscalation"] = false.into();
            security["capabilities"]["drop"] = json!(["ALL"]);
        }
        security
    }
}

/// `UID` or `UID:GID`. Kubernetes takes no names.
pub fn numeric_user(user: &str) -> Option<(u32, Option<u32>)> {
    match user.split_once(':') {
        Some((user, group)) => Some((user.parse().ok()?, Some(group.parse().ok()?))),
        None => Some((user.parse().ok()?, None)),
    }
}

pub fn toleration(toleration: &Toleration) -> Value {
    let Toleration { key, value, effect } = toleration;
    let operator = if value.is_some() { "Equal" } else { "Exists" };
    json!({"key": key, "operator": operator, "value": value, "effect": effect})
}

pub fn name_term(operator: &str, node: &str) -> Value {
    json!({"key": "metadata.name", "operator": operator, "values": [node]})
}

pub fn requiring(term: Value) -> Value {
    json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}})
}

/// The kubelet would expand `$(NAME)`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Protocol;

    fn spec() -> PodSpec {
        PodSpec::new(PodImage::named("image"), &Protocol::shipped_default().unwrap().limits)
    }

    #[test]
    fn only_a_pod_without_a_network_is_selected_by_the_policy() {
        let mut spec = spec();
        let common = Common { session: "s".into(), ..Common::default() };
        assert_eq!(spec.render("p", &common)["metadata"]["labels"][CLOSED_LABEL], "s");
        spec.limits.network = "bridge".into();
        assert!(spec.render("p", &common)["metadata"]["labels"][CLOSED_LABEL].is_null());
    }

    #[test]
    fn a_protocols_variables_stay_text_and_its_user_wins() {
        let mut spec = spec();
        spec.settings.env.insert("A".into(), "$(HOME) $$".into());
        spec.settings.user = Some("7:8".into());
        spec.image.user = Some(9);
        let container = &spec.render("p", &Common::default())["spec"]["containers"][0];
        assert_eq!(container["env"], json!([{"name": "A", "value": "$$(HOME) $$$$"}]));
        let security = &container["securityContext"];
        assert_eq!([&security["runAsUser"], &security["runAsGroup"]], [7, 8]);
    }
}
