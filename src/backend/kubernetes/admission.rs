//! What the namespace admits, found out by dry runs: they need no right to read RuntimeClasses.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;

use super::api::{Connection, Refusal};
use super::quantity;
use super::spec::{Common, PodSpec, numeric_user};
use crate::backend::Settings;
use crate::model::{Isolation, NotMeasured, Overhead};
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
    let mut baseline = try_pod(api, common, plain)?;
    if baseline.is_err() {
        common.is_restricted = true;
        baseline = try_pod(api, common, plain)?;
    }
    let baseline = baseline.map_err(anyhow::Error::msg).with_context(|| {
        format!("the namespace {} takes no pod of ours, even a restricted one", api.namespace)
    })?;
    let usual = baseline["spec"]["tolerations"].as_array().cloned().unwrap_or_default();

    let (mut admitted, mut tolerations) = (Admitted::default(), Vec::new());
    for arm in arms {
        let found = find_class(api, common, plain, arm, arm.name == protocol.baseline)?;
        if let Ok((class, pod)) = &found {
            let [cpus, memory_bytes] =
                ["cpu", "memory"].map(|it| quantity::parse(&pod["spec"]["overhead"][it]));
            admitted.overheads.insert(class.clone(), Overhead { cpus, memory_bytes });
            for toleration in pod["spec"]["tolerations"].as_array().into_iter().flatten() {
                if !usual.contains(toleration) && !tolerations.contains(toleration) {
                    tolerations.push(toleration.clone());
                }
            }
            let labels = pod["spec"]["nodeSelector"].as_object().cloned();
            admitted.node_labels.extend(labels.unwrap_or_default());
        }
        admitted.classes.insert(arm.name.clone(), found.map(|(class, _)| class));
    }
    common.tolerations = tolerations;
    Ok(admitted)
}

/// The pod as it would be made, or the refusal.
pub fn try_pod(api: &Connection, common: &Common, spec: &PodSpec) -> Result<Result<Value, String>> {
    match api.try_pod(spec.render(&common.session, common)) {
        Err(error) if Refusal::has(&error, &REFUSED) => Ok(Err(error.root_cause().to_string())),
        answer => answer.map(Ok),
    }
}

fn find_class(
    api: &Connection,
    common: &Common,
    plain: &PodSpec,
    arm: &Arm,
    is_baseline: bool,
) -> Result<Result<(String, Value), NotMeasured>> {
    if let Some((reason, fix)) = obstacle(arm) {
        return Ok(Err(NotMeasured::arm(&arm.name, reason, fix)));
    }
    let (settings, mut refusals) = (Settings::read(&arm.container)?, Vec::new());
    for name in candidates(arm, is_baseline) {
        let class = (name != NO_CLASS).then(|| name.to_owned());
        let spec = PodSpec { class, settings: settings.clone(), ..plain.clone() };
        match try_pod(api, common, &spec)? {
            Ok(pod) => return Ok(Ok((name.to_owned(), pod))),
            Err(refusal) => {
                refusals.push(
                    refusal.replace(&format!("pods {:?} is forbidden: ", common.session), ""),
                );
            }
        }
    }
    let reason = format!("the cluster refuses its pod: {}", refusals.join("; "));
    let fix = "set the arm's `runtime` to a name that `kubectl get runtimeclass` lists, or ask for \
               no more than the namespace allows";
    Ok(Err(NotMeasured::arm(&arm.name, reason, fix)))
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

/// What a pod cannot ask for, and the fix.
fn obstacle(arm: &Arm) -> Option<(&'static str, &'static str)> {
    // These two choose between no network and the usual one, which the pod's policy decides here.
    let is_neutral =
        |flag: &String| matches!(flag.as_str(), "--network=none" | "--network=sandbox");
    let has_settings = !arm.args.iter().all(is_neutral)
        || arm.kata_config.is_some()
        || arm.virtio_fs_cache.is_some()
        || arm.internetworking_model.is_some();
    if has_settings && (arm.runtime() != arm.name || matches!(arm.name.as_str(), "runsc" | "runc"))
    {
        return Some((
            "a pod cannot give its runtime flags or a configuration",
            "make a RuntimeClass whose handler has these settings, and name the arm after it",
        ));
    }
    if arm.container.user.as_deref().is_some_and(|user| numeric_user(user).is_none()) {
        return Some(("Kubernetes takes a user only by number", "write `user` as UID or UID:GID"));
    }
    let fix = "leave out `seccomp`, or measure with Docker";
    arm.container.profile().map(|_| ("a pod cannot bring its own seccomp profile", fix))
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
        let is_refused = |rest| obstacle(&arm(&format!("isolation = 'gvisor'\n{rest}"))).is_some();
        assert!(is_refused("name = 'b'\nruntime = 'runsc'\nargs = ['--overlay2=none']"));
        assert!(is_refused("name = 'runsc'\nargs = ['--overlay2=none']"));
        assert!(is_refused("name = 'b'\nruntime = 'runsc'\nargs = ['--network=host']"));
        assert!(is_refused("name = 'runc'\nargs = ['--systemd-cgroup']"));
        assert!(!is_refused("name = 'b'\nargs = ['--overlay2=none']"));
        assert!(!is_refused("name = 'runsc'\nargs = ['--network=none']"));
    }
}
