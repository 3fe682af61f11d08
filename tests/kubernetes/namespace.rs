//! A namespace for one test, in which `bench` has the shipped Role and no other right.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use sandbox_bench::store::{EventKind, Run};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const SERVER: &str = "10.99.0.1:6443";
pub const ONE_NODE: &str = "--nodes kubernetes.io/hostname=node-1";
pub const AGENT: &str = "--node-agent --agent-image bench.test/busybox:1";
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const HEAD: &str = r#"
    baseline = "runc"
    limits = { cpus = 1, memory = "256 MiB" }
    schedule = { warmup_rounds = 0, engine_timeout = "1m" }
    images.tiny.reference = "bench.test/busybox:1"
"#;

pub const ARMS: &str = r#"arms = [{ name = "runc", isolation = "namespaces" }, { name = "runsc", isolation = "gvisor" }]"#;

pub fn workload(name: &str, rounds: u32, rest: &str) -> String {
    format!(
        "\n[[workloads]]\nname = '{name}'\nimage = 'tiny'\nrounds = {rounds}\ntimeout = '1m'\n{rest}\n"
    )
}

/// One step.
pub fn steps(name: &str, rounds: u32, command: &str) -> String {
    let steps = format!("steps = [{{ name = 'step', run = '{command}' }}]");
    workload(
        name,
        rounds,
        &format!("kind = 'steps'\nworkdir = '/work'\nstorage = ['rootfs']\n{steps}"),
    )
}

/// As the cluster's administrator.
pub fn kubectl(args: &[&str], input: &str) -> String {
    let mut command = Command::new("kubectl");
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success(), "kubectl {args:?}: {}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8(ended.stdout).unwrap()
}

pub fn create(objects: &[Value]) {
    let objects = Vec::from_iter(objects.iter().map(Value::to_string));
    kubectl(&["create", "--filename", "-"], &objects.join("\n"));
}

/// For gVisor's handler, on the nodes of a pool, whose taint it tolerates.
pub fn class_for_pool(name: &str, pool: &str) -> Value {
    json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name},
           "handler": "runsc", "scheduling": {
        "nodeSelector": {"pool": pool}, "tolerations": [{"key": "pool", "value": pool}],
    }})
}

/// A file of a node's, such as `node-1/containerd.toml`.
pub fn cluster_file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("BENCH_CLUSTER_DIR").unwrap()).join(name)
}

/// Puts the cluster back as other tests expect it, however this one ends.
pub struct Undo<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Undo<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

pub fn cluster(args: &[&str]) {
    assert!(Command::new(format!("{ROOT}/scripts/cluster")).args(args).status().unwrap().success());
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(300));
    }
}

pub struct Namespace {
    pub name: &'static str,
    folder: TempDir,
}

impl Namespace {
    pub fn new(name: &'static str, protocol: &str) -> Self {
        Self::through(SERVER, name, protocol)
    }

    /// `bench` reaches the API server at this address.
    pub fn through(address: &str, name: &'static str, protocol: &str) -> Self {
        // Never the cluster of whoever runs the tests.
        let cluster = std::env::var("BENCH_CLUSTER_DIR").expect("run scripts/test --kubernetes");
        assert_eq!(std::env::var("KUBECONFIG").unwrap(), format!("{cluster}/control/kubeconfig"));
        let own = Self { name, folder: tempfile::tempdir().unwrap() };
        kubectl(&["create", "namespace", name], "");
        own.kubectl(&["create", "--filename", &format!("{ROOT}/deploy/role.yaml")]);
        own.kubectl(&["create", "serviceaccount", "bench"]);
        let account = format!("--serviceaccount={name}:bench");
        own.kubectl(&["create", "rolebinding", "bench", "--role=sandbox-bench", &account]);
        let config = json!({
            "current-context": "guest",
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://{address}"),
                "certificate-authority": format!("{cluster}/control/authority"),
            }}],
            "users": [{"name": "bench", "user": {"token": own.kubectl(&["create", "token", "bench"]).trim()}}],
            "contexts": [{"name": "guest", "context": {"cluster": "test", "user": "bench", "namespace": name}}],
        });
        own.write("kubeconfig", &config.to_string());
        own.write("protocol/protocol.toml", &[HEAD, protocol].concat());
        own
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn kubectl(&self, args: &[&str]) -> String {
        kubectl(&[&["--namespace", self.name], args].concat(), "")
    }

    pub fn set_level(&self, level: &str) {
        let label = format!("pod-security.kubernetes.io/enforce={level}");
        self.kubectl(&["label", "--overwrite", "namespace", self.name, &label]);
    }

    pub fn allow_density(&self) {
        self.kubectl(&["apply", "--filename", &format!("{ROOT}/deploy/density.yaml")]);
        let account = format!("--serviceaccount={}:bench", self.name);
        let role = "--clusterrole=sandbox-bench-density";
        self.kubectl(&["create", "clusterrolebinding", self.name, role, &account]);
    }

    /// Somebody else's, on node-1.
    pub fn start_pod(&self, name: &str, class: Option<&str>) {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
            "nodeName": "node-1", "runtimeClassName": class, "serviceAccountName": "bench",
            "containers": [{"name": "main", "image": "bench.test/busybox:1"}],
        }});
        kubectl(&["--namespace", self.name, "create", "--filename", "-"], &pod.to_string());
        self.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "pod", name]);
    }

    pub fn pods(&self) -> Vec<Value> {
        let list: Value =
            serde_json::from_str(&self.kubectl(&["get", "pods", "-o", "json"])).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    /// Waits until a step that made `/tmp/busy` runs in a pod, and gives that pod.
    pub fn busy_pod(&self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        eventually("a pod in its step", || {
            found = self.pods().into_iter().filter(&is_wanted).find(|pod| {
                let name = pod["metadata"]["name"].as_str().unwrap();
                let mut ask = Command::new("kubectl");
                ask.args(["--namespace", self.name, "exec", name, "--", "test", "-e", "/tmp/busy"]);
                pod["status"]["phase"] == "Running"
                    && pod["metadata"]["deletionTimestamp"].is_null()
                    && ask.output().unwrap().status.success()
            });
            found.is_some()
        });
        found.unwrap()
    }

    /// Says what the Cluster Autoscaler would of the pod with which `bench` waits for a node.
    pub fn answer_as_autoscaler(&self, reason: &str, message: &str, bench: &mut Child) -> Value {
        self.await_log("Asking for one", bench);
        eventually("the pod that asks for a node", || !self.pods().is_empty());
        let pod = self.pods().remove(0);
        create(&[json!({
            "apiVersion": "v1", "kind": "Event", "type": "Normal", "reason": reason, "message": message,
            "metadata": {"generateName": "scaling-", "namespace": self.name},
            "involvedObject": {"kind": "Pod", "namespace": self.name, "name": pod["metadata"]["name"]},
        })]);
        pod
    }

    pub fn spawn_doctor(&self, more: &str) -> Child {
        self.spawn(format!("doctor --engine kubernetes --protocol protocol {more}").trim())
    }

    pub fn leftovers(&self) -> String {
        self.kubectl(&["get", "pods,jobs,networkpolicies", "--output", "name"])
    }

    /// With both streams in the log.
    pub fn spawn(&self, args: &str) -> Child {
        let log = File::create(self.path("log")).unwrap();
        let mut bench = Command::new(env!("CARGO_BIN_EXE_bench"));
        bench.args(args.split(' ')).current_dir(self.folder.path());
        bench.env("KUBECONFIG", self.path("kubeconfig")).env("BENCH_STATE_DIR", self.path("state"));
        bench.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
    }

    pub fn spawn_run(&self, more: &str) -> Child {
        let run = "run --engine kubernetes --protocol protocol --no-control --out out";
        self.spawn(format!("{run} {more}").trim())
    }

    /// On one line, however it was wrapped.
    pub fn log(&self) -> String {
        Vec::from_iter(fs::read_to_string(self.path("log")).unwrap().split_whitespace()).join(" ")
    }

    pub fn await_log(&self, words: &str, bench: &mut Child) {
        eventually(words, || {
            let has_ended = bench.try_wait().unwrap().is_some();
            let is_there = self.log().contains(words);
            assert!(is_there || !has_ended, "no {words:?} in: {}", self.log());
            is_there
        });
    }

    /// Gives the log. However `bench` ends by itself, nothing may be left.
    pub fn finish(&self, mut bench: Child, code: i32) -> String {
        assert_eq!(bench.wait().unwrap().code(), Some(code), "{}", self.log());
        assert_eq!(self.leftovers(), "");
        self.log()
    }

    pub fn stored(&self) -> Run {
        Run::open(&self.path("out")).unwrap()
    }

    /// The run, which must have each planned sample once, none failed, and each round on one node.
    pub fn whole_run(&self) -> Run {
        let run = self.stored();
        assert!(run.is_finished() && run.samples.len() == run.manifest.planned, "{}", self.log());
        for sample in &run.samples {
            assert_eq!(sample.reading.failure(), None);
            let mut round = run.samples.iter().filter(|other| {
                (&other.workload, &other.reading.labels, other.round)
                    == (&sample.workload, &sample.reading.labels, sample.round)
            });
            assert!(sample.node.is_some() && round.all(|other| other.node == sample.node));
        }
        run
    }
}

pub fn retaken(run: &Run) -> Vec<&str> {
    let reasons = run.events.iter().filter_map(|event| match &event.kind {
        EventKind::Retaken { reason, .. } => Some(reason.as_str()),
        _ => None,
    });
    reasons.collect()
}
