//! What a pod's status and events have told of it, and when. Nothing here does I/O.
//!
//! Kubernetes gives each cause a fixed `reason`. Its messages are passed on.

use std::time::Instant;

use serde_json::Value;

use super::spec::CONTAINER;

/// Why a container that waits will not start by itself.
const HOPELESS: [&str; 9] = [
    // CRI-O gives this for a name without a registry.
    "ImageInspectError",
    "SignatureValidationFailed",
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerError",
    "RunContainerError",
    CONFIGURATION,
];
const CONFIGURATION: &str = "CreateContainerConfigError";

/// The kubelet tries a sandbox again, and that often works: a new node's network may be late.
const SANDBOX_TRIES: u32 = 3;
/// How containerd and CRI-O say that they lack a class's handler, which no further try mends.
const NO_HANDLER: [&str; 2] = ["no runtime for", "failed to find runtime handler"];

#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// As its spec has it.
    pub is_timed: bool,
    pub node: Option<String>,
    pub scheduled: Option<Instant>,
    /// When the kubelet turned to the first container, which it does once the sandbox is up.
    pub sandbox_up: Option<Instant>,
    /// When it turned to ours. An init container may come before.
    pub container_due: Option<Instant>,
    pub started: Option<Instant>,
    pub address: Option<String>,
    pub image_id: Option<String>,
    pub stuck: Option<Stuck>,
    /// An autoscaler's last word on it.
    pub scale_up: Option<ScaleUp>,
    /// The container has ended, and not by the cluster's doing.
    pub exit: Option<Exit>,
    /// What the cluster did to it. No sample of it can be trusted.
    pub trouble: Option<String>,
    /// The last warning about it.
    pub remark: Option<String>,
    pub is_node_lost: bool,
    /// We have asked for its removal.
    pub is_leaving: bool,
    pub is_gone: bool,
    was_ready: bool,
    failed_sandboxes: u32,
}

/// With the autoscaler's message.
#[derive(Clone, Debug, PartialEq)]
pub enum ScaleUp {
    Coming(String),
    Refused(String),
}

/// Why a pod stays Pending.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Stuck {
    #[error("the pod stays Pending, because no node takes it: {0}")]
    Unschedulable(String),
    #[error("the pod stays Pending, because its sandbox does not start: {0}")]
    Sandbox(String),
    #[error("the pod stays Pending, because of its container's settings: {0}")]
    Configuration(String),
    #[error("the pod stays Pending, because its container cannot be made: {0}")]
    Container(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    pub code: i64,
    pub is_out_of_memory: bool,
    pub message: String,
}

impl Seen {
    pub fn new(is_timed: bool) -> Self {
        Self { is_timed, ..Self::default() }
    }

    /// Takes the pod's `spec` and `status`.
    pub fn update(&mut self, pod: &Value, is_deleted: bool, now: Instant) {
        let status = &pod["status"];
        if let Some(node) = pod["spec"]["nodeName"].as_str() {
            self.node = Some(node.to_owned());
            self.scheduled.get_or_insert(now);
            self.stuck.take_if(|stuck| matches!(stuck, Stuck::Unschedulable(_)));
        }
        self.address = status["podIP"].as_str().map(str::to_owned).or(self.address.take());
        let scheduling = named(&status["conditions"], "type", "PodScheduled");
        if scheduling["status"] == "False" && scheduling["reason"] == "Unschedulable" {
            self.stuck = Some(Stuck::Unschedulable(text(&scheduling["message"])));
        }
        let disruption = named(&status["conditions"], "type", "DisruptionTarget");
        if disruption["status"] == "True" {
            self.suffer(format!("the cluster evicted the pod: {}", cause(disruption)));
        }
        let container = named(&status["containerStatuses"], "name", CONTAINER);
        let is_ready = named(&status["conditions"], "type", "Ready")["status"] == "True";
        // Only the control plane calls a pod unready whose container last said that it is ready.
        if self.was_ready && !is_ready && container["ready"] == true {
            self.is_node_lost = true;
            self.suffer("the pod's node has stopped answering".into());
        }
        self.was_ready |= is_ready;
        if self.is_leaving {
            return;
        }
        if status["phase"] == "Failed" && status["reason"].is_string() {
            self.suffer(format!("the node ended the pod: {}", cause(status)));
        }
        if is_deleted {
            self.suffer("the pod was deleted, and not by bench".into());
        }
        for init in status["initContainerStatuses"].as_array().into_iter().flatten() {
            if init["state"]["terminated"]["exitCode"] != 0 {
                self.note_halt(&init["state"]);
            }
        }
        let image_id = container["imageID"].as_str().filter(|id| !id.is_empty());
        self.image_id = image_id.map(str::to_owned).or(self.image_id.take());
        if container["state"]["running"].is_object() {
            self.started.get_or_insert(now);
        }
        self.note_halt(&container["state"]);
    }

    /// Takes an event about the pod. They come at once, where its status is up to a second late.
    pub fn hear(&mut self, event: &Value, now: Instant) {
        let part = event["involvedObject"]["fieldPath"].as_str().unwrap_or_default();
        let is_ours = part == format!("spec.containers{{{CONTAINER}}}");
        match event["reason"].as_str().unwrap_or_default() {
            "Pulled" if self.started.is_none() => {
                self.sandbox_up.get_or_insert(now);
                self.container_due = self.container_due.or(is_ours.then_some(now));
            }
            "Started" if is_ours => self.started = self.started.or(Some(now)),
            "FailedCreatePodSandBox" => self.note_failed_sandbox(event),
            // From the Cluster Autoscaler, and from Karpenter.
            "TriggeredScaleUp" | "Nominated" => {
                self.scale_up = Some(ScaleUp::Coming(text(&event["message"])));
            }
            "NotTriggerScaleUp" | "FailedScaleUp" => {
                self.scale_up = Some(ScaleUp::Refused(text(&event["message"])));
            }
            _ if event["type"] == "Warning" => self.remark = Some(cause(event)),
            _ => {}
        }
    }

    /// The first cause is kept: the later ones follow from it.
    pub fn suffer(&mut self, trouble: String) {
        self.trouble.get_or_insert(trouble);
    }

    pub fn has_ended(&self) -> bool {
        self.exit.is_some() || self.trouble.is_some()
    }

    /// A timed pod is given up at once, since the wait for the next try would be in its figure.
    fn note_failed_sandbox(&mut self, event: &Value) {
        let message = text(&event["message"]);
        self.failed_sandboxes += 1;
        self.remark = Some(cause(event));
        let lacks_handler = NO_HANDLER.iter().any(|words| message.contains(words));
        if self.is_timed || lacks_handler || self.failed_sandboxes >= SANDBOX_TRIES {
            self.stuck = Some(Stuck::Sandbox(message));
        }
    }

    fn note_halt(&mut self, state: &Value) {
        let waiting = &state["waiting"];
        let ended = &state["terminated"];
        match waiting["reason"].as_str() {
            Some(CONFIGURATION) => self.stuck = Some(Stuck::Configuration(cause(waiting))),
            Some(reason) if HOPELESS.contains(&reason) => {
                self.stuck = Some(Stuck::Container(cause(waiting)));
            }
            _ => {}
        }
        let Some(code) = ended["exitCode"].as_i64() else { return };
        if ended["reason"] == "Unknown" || ended["reason"] == "ContainerStatusUnknown" {
            self.suffer("the node lost the container, as it does when it restarts".into());
        } else if self.trouble.is_none() {
            let is_out_of_memory = ended["reason"] == "OOMKilled";
            self.exit = Some(Exit { code, is_out_of_memory, message: text(&ended["message"]) });
        }
    }
}

fn named<'a>(list: &'a Value, key: &str, name: &str) -> &'a Value {
    list.as_array().into_iter().flatten().find(|item| item[key] == name).unwrap_or(&Value::Null)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().trim().to_owned()
}

fn cause(about: &Value) -> String {
    format!("{} ({})", text(&about["message"]), text(&about["reason"]))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    fn after(statuses: &[Value]) -> Seen {
        let mut seen = Seen::default();
        for status in statuses {
            seen.update(&json!({"status": status}), false, Instant::now());
        }
        seen
    }

    fn ended(reason: &str) -> Value {
        json!([{"name": CONTAINER, "state": {"terminated": {"exitCode": 137, "reason": reason}}}])
    }

    #[test]
    fn a_kill_for_memory_is_the_arms_and_a_kill_by_the_cluster_is_not() {
        let seen = after(&[json!({"phase": "Failed", "containerStatuses": ended("OOMKilled")})]);
        assert!(seen.exit.unwrap().is_out_of_memory && seen.trouble.is_none());
        let preempted = json!([{"type": "DisruptionTarget", "status": "True"}]);
        for status in [
            json!({"phase": "Failed", "reason": "Evicted", "containerStatuses": ended("Error")}),
            json!({"phase": "Failed", "reason": "OutOfmemory"}),
            json!({"conditions": preempted, "containerStatuses": ended("Error")}),
            json!({"containerStatuses": ended("ContainerStatusUnknown")}),
        ] {
            let seen = after(std::slice::from_ref(&status));
            assert!(seen.exit.is_none() && seen.trouble.is_some(), "{status}");
        }
    }

    #[test]
    fn a_node_is_lost_when_the_pod_turns_unready_and_its_container_does_not() {
        let status = |pod: &str, container: bool| {
            json!({"conditions": [{"type": "Ready", "status": pod}],
                   "containerStatuses": [{"name": CONTAINER, "ready": container}]})
        };
        assert!(after(&[status("True", true), status("False", true)]).is_node_lost);
        assert!(!after(&[status("True", true), status("False", false)]).is_node_lost);
        assert!(!after(&[status("False", true)]).is_node_lost);
    }

    #[test]
    fn only_a_deletion_that_is_not_ours_is_trouble() {
        for is_leaving in [true, false] {
            let mut seen = Seen { is_leaving, ..Seen::default() };
            seen.update(&json!({}), true, Instant::now());
            assert_eq!(seen.trouble.is_none(), is_leaving);
        }
    }

    #[test]
    fn a_failed_sandbox_gets_more_tries_unless_it_is_timed_or_has_no_handler() {
        let tries = |is_timed, message| {
            let mut seen = Seen::new(is_timed);
            let event = json!({"reason": "FailedCreatePodSandBox", "message": message});
            (1..10).find(|_| {
                seen.hear(&event, Instant::now());
                seen.stuck.is_some()
            })
        };
        assert_eq!(tries(false, "failed to assign an IP address"), Some(3));
        assert_eq!(tries(true, "failed to assign an IP address"), Some(1));
        assert_eq!(tries(false, r#"no runtime for "x" is configured"#), Some(1));
    }

    #[test]
    fn an_image_that_cannot_be_inspected_is_not_waited_for() {
        let state = json!({"waiting": {"reason": "ImageInspectError"}});
        let seen = after(&[json!({"containerStatuses": [{"name": CONTAINER, "state": state}]})]);
        assert!(matches!(seen.stuck, Some(Stuck::Container(_))));
    }

    #[test]
    fn a_pod_that_gets_a_node_is_no_longer_stuck() {
        let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        let mut seen = after(&[json!({"conditions": [refused]})]);
        assert!(seen.stuck.is_some());
        seen.update(&json!({"spec": {"nodeName": "new"}}), false, Instant::now());
        assert_eq!(seen.stuck, None);
    }

    #[test]
    fn an_init_container_marks_the_sandbox_and_not_the_start() {
        let mut seen = Seen::default();
        let zero = Instant::now();
        let init = "spec.initContainers{fill}";
        let ours = "spec.containers{sandbox}";
        let events = [("Pulled", init), ("Started", init), ("Pulled", ours), ("Started", ours)];
        for (second, (reason, part)) in (0..).zip(events) {
            let event = json!({"reason": reason, "involvedObject": {"fieldPath": part}});
            seen.hear(&event, zero + Duration::from_secs(second));
        }
        let marks = [seen.sandbox_up, seen.container_due, seen.started];
        assert_eq!(marks.map(|at| (at.unwrap() - zero).as_secs()), [0, 2, 3]);
    }
}
