//! What the namespace admits, found out by dry runs: they need no right to read RuntimeClasses.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::Value;

use super::api::{Connection, Refusal};
use super::quantity;
use super::spec::{Common, PodSpec, numeric_user};
use crate::backend::Settings;
use crate::model::{Isolation, NotMeasured, Obstacle, Overhead};
use crate::protocol::{Arm, Protocol};

/// Stands for the runtime of a pod that names no RuntimeClass. No class can have this name.
pub const NO_CLASS: &str = "(default)";

/// How admission says no.
const REFUSED: [u16; 3] = [400, 403, 422];

#[derive(Default)]
pub struct Admitted {
    /// By arm, its RuntimeClass.
    pub classes: BTreeMap<String, Result<String, NotMeasured>>,
    /// By class.
    pub overheads: BTreeMap<String, Overhead>,
    /// The labels that the classes ask of a node.
    pub node_labels: BTreeMap<String, Value>,
}

/// Also fills in what `common` needs to be admitted and to reach the classes' nodes.
pub fn try_arms(
    api: &Connection,
    common: &mut Common,
    plain: &PodSpec,
    protocol: &Protocol,
    arms: &[Arm],
) -> Result<Admitted> {
    let mut answer = try_pod(api, common, plain)?;
    if let Admission::Refused(_) = answer {
        common.is_restricted = true;
        answer = try_pod(api, common, plain)?;
    }
    let baseline = match answer {
        Admission::Granted(pod) => pod,
        Admission::Refused(refusal) => bail!(
            "the namespace {} takes no pod of ours, even a restricted one: {refusal}",
            api.namespace
        ),
    };
    let usual = baseline["spec"]["tolerations"].as_array().cloned().unwrap_or_default();

    let mut admitted = Admitted::default();
    let mut tolerations = Vec::new();
    for arm in arms {
        let (class, pod) = match find_class(api, common, plain, arm, arm.name == protocol.baseline)?
        {
            ClassSearch::Found { class, pod } => (class, pod),
            ClassSearch::Failed(Obstacle { reason, fix }) => {
                let why = NotMeasured::arm(&arm.name, reason, fix);
                admitted.classes.insert(arm.name.clone(), Err(why));
                continue;
            }
        };
        let spec = &pod["spec"];
        let overhead = Overhead {
            cpus: quantity::parse(&spec["overhead"]["cpu"]),
            memory_bytes: quantity::parse(&spec["overhead"]["memory"]),
        };
        admitted.overheads.insert(class.clone(), overhead);
        for toleration in spec["tolerations"].as_array().into_iter().flatten() {
            if !usual.contains(toleration) && !tolerations.contains(toleration) {
                tolerations.push(toleration.clone());
            }
        }
        let labels = spec["nodeSelector"].as_object().cloned();
        admitted.node_labels.extend(labels.unwrap_or_default());
        admitted.classes.insert(arm.name.clone(), Ok(class));
    }
    common.tolerations.extend(tolerations);
    Ok(admitted)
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
    let mut refusals = Vec::new();
    for name in candidates(arm, is_baseline) {
        let class = (name != NO_CLASS).then(|| name.to_owned());
        let spec = PodSpec { class, settings: settings.clone(), ..plain.clone() };
        match try_pod(api, common, &spec)? {
            Admission::Granted(pod) => return Ok(ClassSearch::Found { class: name.into(), pod }),
            Admission::Refused(refusal) => {
                refusals.push(
                    refusal.replace(&format!("pods {:?} is forbidden: ", common.session), ""),
                );
            }
        }
    }
    let reason = format!("the cluster refuses its pod: {}", refusals.join("; "));
    let fix = "set the arm's `runtime` to a name that `kubectl get runtimeclass` lists, or ask for \
               no more than the namespace allows";
    Ok(ClassSearch::Failed(Obstacle::new(reason, fix)))
}

fn candidates(arm: &Arm, is_baseline: bool) -> Vec<&str> {
    let is_plain = is_baseline && arm.isolation == Isolation::Namespaces && arm.runtime.is_none();
    match arm.runtime() {
        "runc" => vec![NO_CLASS],
        _ if is_plain => vec![NO_CLASS],
        "runsc" => vec!["runsc", "gvisor"],
        own => vec![own],
    }
}

/// Fails if the arm has a setting that a pod cannot ask for.
fn check_settings(arm: &Arm) -> Result<(), Obstacle> {
    // These two choose between no network and the usual one, which the pod's policy decides here.
    let is_neutral =
        |flag: &String| matches!(flag.as_str(), "--network=none" | "--network=sandbox");
    let has_settings = !arm.args.iter().all(is_neutral)
        || arm.kata_config.is_some()
        || arm.virtio_fs_cache.is_some()
        || arm.internetworking_model.is_some();
    if has_settings && (arm.runtime() != arm.name || matches!(arm.name.as_str(), "runsc" | "runc"))
    {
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
