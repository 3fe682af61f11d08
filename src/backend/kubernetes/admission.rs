//! What the namespace admits, found out by dry runs: they need no right to read RuntimeClasses.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::Value;

use super::api::{Connection, Refusal};
use super::quantity;
use super::refusal::{self, Barrier};
use super::spec::{CONTAINER, Common, PodSpec, numeric_user};
use crate::backend::Settings;
use crate::model::runtime_class::{self, NO_CLASS};
use crate::model::{Isolation, NotMeasured, Obstacle, Overhead, PodFacts, PodLimits};
use crate::protocol::{Arm, Limits, Protocol};

/// How admission says no.
pub const REFUSED: [u16; 3] = [400, 403, 422];

pub struct Admitted {
    /// In the protocol's order.
    pub arms: Vec<AdmittedArm>,
    pub refused: Vec<NotMeasured>,
    /// For pods that do next to nothing: low ones, if the namespace allows them.
    pub small: Limits,
}

pub struct AdmittedArm {
    pub name: String,
    pub class: String,
    pub overhead: Overhead,
    /// All but what only a running pod shows.
    pub pod: PodFacts,
}

impl Admitted {
    pub fn arm(&self, name: &str) -> Option<&AdmittedArm> {
        self.arms.iter().find(|arm| arm.name == name)
    }

    /// Each RuntimeClass once.
    pub fn classes(&self) -> Vec<&str> {
        let classes = self.arms.iter().map(|arm| arm.class.as_str());
        classes.filter(|class| *class != NO_CLASS).unique().collect()
    }

    /// The labels that the classes ask of a node.
    pub fn node_labels(&self) -> BTreeMap<&String, &String> {
        self.arms.iter().flat_map(|arm| &arm.pod.node_selector).collect()
    }

    /// Leaves out the arms of a class.
    pub fn refuse(&mut self, class: &str, obstacle: &Obstacle) {
        for arm in self.arms.extract_if(.., |arm| arm.class == class) {
            self.refused.push(NotMeasured::arm(&arm.name, &obstacle.reason, &obstacle.fix));
        }
    }
}

/// Also fills in what `common` needs to be admitted and to reach the classes' nodes.
pub fn try_arms(
    api: &Connection,
    common: &mut Common,
    plain: &PodSpec,
    protocol: &Protocol,
    arms: &[Arm],
) -> Result<Admitted> {
    let classless = conform(api, common, plain)?;
    let small = match try_pod(api, common, &plain.clone().small())? {
        Admission::Granted(_) => plain.clone().small().limits,
        Admission::Refused(_) => plain.limits.clone(),
    };
    let mut admitted = Admitted { arms: Vec::new(), refused: Vec::new(), small };
    // A sandbox that comes from a file needs no class of its own.
    for arm in arms.iter().filter(|arm| arm.sandbox.is_none()) {
        match find_class(api, common, plain, arm, arm.name == protocol.baseline)? {
            ClassSearch::Found { class, pod } => {
                let overhead = Overhead {
                    cpus: quantity::parse(&pod["spec"]["overhead"]["cpu"]),
                    memory_bytes: quantity::parse(&pod["spec"]["overhead"]["memory"]),
                };
                let handler = if class == NO_CLASS { None } else { api.handler_of(&class) };
                let pod = PodFacts { handler, ..facts_of(&pod, &classless) };
                admitted.arms.push(AdmittedArm { name: arm.name.clone(), class, overhead, pod });
            }
            ClassSearch::Failed(Obstacle { reason, fix }) => {
                admitted.refused.push(NotMeasured::arm(&arm.name, reason, fix));
            }
        }
    }
    for toleration in admitted.arms.iter().flat_map(|arm| &arm.pod.tolerations) {
        if !common.tolerations.contains(toleration) {
            common.tolerations.push(toleration.clone());
        }
    }
    Ok(admitted)
}

/// Makes our pods as modest as the namespace demands. Gives one as it would be admitted.
fn conform(api: &Connection, common: &mut Common, plain: &PodSpec) -> Result<Value> {
    loop {
        let message = match try_pod(api, common, plain)? {
            Admission::Granted(pod) => return Ok(pod),
            Admission::Refused(message) => message,
        };
        // A webhook may enforce the same level in words of its own.
        let may_be_security =
            matches!(Barrier::of(&message), Barrier::PodSecurity | Barrier::Other);
        if refusal::wants_higher_requests(&message) && !common.reserves_limits {
            common.reserves_limits = true;
        } else if may_be_security && !common.is_restricted {
            common.is_restricted = true;
        } else {
            let Obstacle { reason, fix } = refusal::explain(&message, &plain.limits);
            bail!("no pod of ours can run in {}, because {reason}. Fix: {fix}", api.namespace);
        }
    }
}

fn container_of(pod: &Value) -> &Value {
    let mut containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    containers.find(|container| container["name"] == CONTAINER).unwrap_or(&Value::Null)
}

/// Of a pod that has passed admission.
pub fn limits_of(pod: &Value) -> PodLimits {
    let limits = &container_of(pod)["resources"]["limits"];
    PodLimits {
        cpus: quantity::parse(&limits["cpu"]),
        memory_bytes: quantity::parse(&limits["memory"]),
        disk_bytes: quantity::parse(&limits["ephemeral-storage"]),
    }
}

/// What `pod` has beyond `classless`, which names no RuntimeClass, is its class's scheduling.
fn facts_of(pod: &Value, classless: &Value) -> PodFacts {
    let spec = &pod["spec"];
    let usual = &classless["spec"];
    let list = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut tolerations = list(&spec["tolerations"]);
    tolerations.retain(|toleration| !list(&usual["tolerations"]).contains(toleration));
    let mut node_selector = BTreeMap::new();
    for (key, value) in spec["nodeSelector"].as_object().into_iter().flatten() {
        if usual["nodeSelector"][key] != *value {
            node_selector.insert(key.clone(), value.as_str().unwrap_or_default().to_owned());
        }
    }
    let user_in = |part: &Value| part["securityContext"]["runAsUser"].as_u64();
    let containers = list(&spec["containers"]).len() + list(&spec["initContainers"]).len();
    PodFacts {
        limits: limits_of(pod),
        user: user_in(container_of(pod)).or(user_in(spec)),
        added_containers: containers.saturating_sub(1),
        node_selector,
        tolerations,
        ..PodFacts::default()
    }
}

/// What the namespace says to a dry run.
pub enum Admission {
    /// With the pod as it would be made.
    Granted(Value),
    Refused(String),
}

pub fn try_pod(api: &Connection, common: &Common, spec: &PodSpec) -> Result<Admission> {
    match api.try_pod(spec.render(&common.session, common)) {
        Ok(pod) => Ok(Admission::Granted(pod)),
        Err(error) if Refusal::has(&error, &REFUSED) => {
            Ok(Admission::Refused(error.root_cause().to_string()))
        }
        Err(error) => Err(error),
    }
}

enum ClassSearch {
    Found { class: String, pod: Value },
    Failed(Obstacle),
}

fn find_class(
    api: &Connection,
    common: &Common,
    plain: &PodSpec,
    arm: &Arm,
    is_baseline: bool,
) -> Result<ClassSearch> {
    if let Err(obstacle) = check_settings(arm) {
        return Ok(ClassSearch::Failed(obstacle));
    }
    let settings = Settings::read(&arm.container)?;
    let names = candidates(arm, is_baseline);
    let mut obstacle = None;
    for name in &names {
        let spec = PodSpec { settings: settings.clone(), ..plain.clone().under(name) };
        match try_pod(api, common, &spec)? {
            Admission::Granted(pod) => {
                return Ok(ClassSearch::Found { class: (*name).into(), pod });
            }
            Admission::Refused(message) if Barrier::of(&message) == Barrier::NoSuchClass => {}
            Admission::Refused(message) => {
                obstacle.get_or_insert(refusal::explain(&message, &spec.limits));
            }
        }
    }
    Ok(ClassSearch::Failed(obstacle.unwrap_or_else(|| {
        let reason = format!("the cluster has no RuntimeClass called {}", names.join(" or "));
        Obstacle::new(reason, refusal::NAME_A_CLASS)
    })))
}

/// The RuntimeClasses to try, in order.
fn candidates(arm: &Arm, is_baseline: bool) -> Vec<&str> {
    let is_plain = is_baseline && arm.isolation == Isolation::Namespaces && arm.runtime.is_none();
    let own = arm.runtime();
    if is_plain || own == "runc" {
        return vec![NO_CLASS];
    }
    let usual = runtime_class::usual_for(own);
    // Kata's usual classes are different runtimes, so one that is asked for has no stand-in.
    let is_exact = own != "runsc" && (arm.runtime.is_some() || has_settings(arm));
    if is_exact || usual.is_empty() { vec![own] } else { usual }
}

fn has_settings(arm: &Arm) -> bool {
    // These two choose between no network and the usual one, which the pod's policy decides here.
    let is_neutral =
        |flag: &String| matches!(flag.as_str(), "--network=none" | "--network=sandbox");
    !arm.args.iter().all(is_neutral)
        || arm.kata_config.is_some()
        || arm.virtio_fs_cache.is_some()
        || arm.internetworking_model.is_some()
}

/// Fails if the arm has a setting that a pod cannot ask for.
fn check_settings(arm: &Arm) -> Result<(), Obstacle> {
    let shares_class = arm.runtime() != arm.name || matches!(arm.name.as_str(), "runsc" | "runc");
    if shares_class && has_settings(arm) {
        return Err(Obstacle::new(
            "a pod cannot give its runtime flags or a configuration",
            "make a RuntimeClass whose handler has these settings, and name the arm after it",
        ));
    }
    if arm.container.user.as_deref().is_some_and(|user| numeric_user(user).is_none()) {
        return Err(Obstacle::new(
            "Kubernetes takes a user only by number",
            "write `user` as UID or UID:GID",
        ));
    }
    if arm.container.profile().is_some() {
        return Err(Obstacle::new(
            "a pod cannot bring its own seccomp profile",
            "leave out `seccomp`, or measure with Docker",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn arm(text: &str) -> Arm {
        toml::from_str(text).unwrap()
    }

    #[test]
    fn an_arm_names_its_own_class_and_a_plain_baseline_none() {
        let crun = arm("name = 'crun'\nisolation = 'namespaces'");
        assert_eq!([candidates(&crun, true), candidates(&crun, false)], [[NO_CLASS], ["crun"]]);
        let runsc = arm("name = 'runsc'\nisolation = 'gvisor'");
        assert_eq!(candidates(&runsc, true), ["runsc", "gvisor"]);
    }

    #[test]
    fn kata_is_looked_for_under_its_usual_names_unless_one_is_asked_for() {
        let kata = |rest| arm(&format!("name = 'kata-clh'\nisolation = 'kata'\n{rest}"));
        assert_eq!(
            candidates(&kata(""), false)[..3],
            ["kata-clh-runtime-rs", "kata-clh", "kata-vm-isolation"]
        );
        for rest in ["runtime = 'kata-clh'", "virtio_fs_cache = 'always'"] {
            assert_eq!(candidates(&kata(rest), false), ["kata-clh"]);
        }
    }

    #[test]
    fn a_pod_is_read_as_admission_left_it() {
        let usual = json!({"key": "node.kubernetes.io/not-ready"});
        let classless = json!({"spec": {"nodeSelector": {"os": "linux"}, "tolerations": [usual]}});
        let limits = json!({"cpu": "500m", "ephemeral-storage": "1Gi"});
        let pod = json!({"spec": {
            "nodeSelector": {"os": "linux", "pool": "sandboxes"},
            "tolerations": [usual, {"key": "pool"}],
            "securityContext": {"runAsUser": 1_000_680_000},
            "containers": [{"name": "proxy"}, {"name": CONTAINER, "resources": {"limits": limits}}],
        }});
        let expected = PodFacts {
            limits: PodLimits {
                cpus: Some(0.5),
                memory_bytes: None,
                disk_bytes: Some(2_f64.powi(30)),
            },
            user: Some(1_000_680_000),
            added_containers: 1,
            node_selector: [("pool".into(), "sandboxes".into())].into(),
            tolerations: vec![json!({"key": "pool"})],
            ..PodFacts::default()
        };
        assert_eq!(facts_of(&pod, &classless), expected);
    }

    #[test]
    fn flags_are_never_passed_off_as_those_of_a_shared_class() {
        let is_refused =
            |rest| check_settings(&arm(&format!("isolation = 'gvisor'\n{rest}"))).is_err();
        assert!(is_refused("name = 'b'\nruntime = 'runsc'\nargs = ['--overlay2=none']"));
        assert!(is_refused("name = 'runsc'\nargs = ['--overlay2=none']"));
        assert!(is_refused("name = 'b'\nruntime = 'runsc'\nargs = ['--network=host']"));
        assert!(is_refused("name = 'runc'\nargs = ['--systemd-cgroup']"));
        assert!(!is_refused("name = 'b'\nargs = ['--overlay2=none']"));
        assert!(!is_refused("name = 'runsc'\nargs = ['--network=none']"));
    }
}
