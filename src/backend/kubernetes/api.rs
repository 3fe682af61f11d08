//! The connection to the API server. Calls block, and each has a deadline.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::{batch, core, networking, node};
use kube::api::{Api, ApiResource, DynamicObject, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::base::interrupt::unless_interrupted;

/// Objects are plain JSON here: few of their fields are read, and a new cluster may have more.
pub type Objects = Api<DynamicObject>;

const THROTTLED: u16 = 429;

/// The API server's answer, where that was not a success.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl Refusal {
    pub fn has(error: &anyhow::Error, codes: &[u16]) -> bool {
        error.downcast_ref::<Self>().is_some_and(|refusal| codes.contains(&refusal.code))
    }
}

pub struct Connection {
    /// `None` inside the cluster, with a service account.
    pub context: Option<String>,
    pub namespace: String,
    pub server: String,
    pub deadline: Duration,
    pub pods: Objects,
    pub execs: Api<core::v1::Pod>,
    pub events: Objects,
    pub jobs: Objects,
    pub policies: Objects,
    /// These two need rights beyond the namespace.
    pub nodes: Objects,
    pub all_pods: Objects,
    client: Client,
    pub runtime: Arc<Runtime>,
}

impl Connection {
    pub fn open(
        context: Option<&str>,
        namespace: Option<&str>,
        deadline: Duration,
    ) -> Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = Arc::new(runtime.worker_threads(2).enable_all().build()?);
        let (mut config, context) = runtime.block_on(configuration(context))?;
        // A call that is quietly repeated would put the wait into a sample.
        config.default_retry = false;
        let namespace = namespace.unwrap_or(&config.default_namespace).to_owned();
        // The name goes into a URL as it is.
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        ensure!(
            !namespace.is_empty() && namespace.chars().all(is_plain),
            "{namespace:?} is not the name of a namespace; correct --namespace"
        );
        let server = config.cluster_url.to_string();
        let client = runtime
            .block_on(async { Client::try_from(config) })
            .context("cannot use the kubeconfig's credentials; check that kubectl works")?;
        let objects = |kind: ApiResource| Api::namespaced_with(client.clone(), &namespace, &kind);
        Ok(Self {
            pods: objects(ApiResource::erase::<core::v1::Pod>(&())),
            events: objects(ApiResource::erase::<core::v1::Event>(&())),
            jobs: objects(ApiResource::erase::<batch::v1::Job>(&())),
            policies: objects(ApiResource::erase::<networking::v1::NetworkPolicy>(&())),
            nodes: Api::all_with(client.clone(), &ApiResource::erase::<core::v1::Node>(&())),
            all_pods: Api::all_with(client.clone(), &ApiResource::erase::<core::v1::Pod>(&())),
            execs: Api::namespaced(client.clone(), &namespace),
            context,
            namespace,
            server,
            deadline,
            client,
            runtime,
        })
    }

    pub fn version(&self) -> Result<String> {
        let what = format!("reach Kubernetes at {}", self.server);
        Ok(self.call(&what, self.client.apiserver_version())?.git_version)
    }

    /// Ends early on Ctrl-C.
    pub fn call<T>(&self, what: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        self.runtime.block_on(unless_interrupted(within(self.deadline, what, call)))?
    }

    /// For clean-up, which goes on after Ctrl-C.
    pub fn call_to_end<T>(
        &self,
        what: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        self.runtime.block_on(within(self.deadline.min(Duration::from_secs(15)), what, call))
    }

    pub fn create(&self, what: &str, objects: &Objects, object: Value) -> Result<DynamicObject> {
        let object: DynamicObject = serde_json::from_value(object)?;
        self.call(what, objects.create(&PostParams::default(), &object))
    }

    /// `None` without the right to read RuntimeClasses, which reaches beyond the namespace.
    pub fn handler_of(&self, class: &str) -> Option<String> {
        let classes: Api<node::v1::RuntimeClass> = Api::all(self.client.clone());
        Some(self.call("read a RuntimeClass", classes.get(class)).ok()?.handler)
    }

    /// The pod as admission would leave it. Nothing is made.
    pub fn try_pod(&self, pod: Value) -> Result<Value> {
        let pod: DynamicObject = serde_json::from_value(pod)?;
        let dry = PostParams { dry_run: true, ..PostParams::default() };
        Ok(self.call("create a pod", self.pods.create(&dry, &pod))?.data)
    }
}

/// As kubectl chooses: the kubeconfig, or else the service account of the pod that `bench` is in.
async fn configuration(context: Option<&str>) -> Result<(Config, Option<String>)> {
    let file = match Kubeconfig::read() {
        Ok(file) => file,
        Err(error) => {
            let inside = Config::incluster().ok().filter(|_| context.is_none());
            let fix = "set KUBECONFIG to the file that kubectl uses";
            return inside.map(|config| (config, None)).ok_or_else(|| anyhow!("{error}; {fix}"));
        }
    };
    let context = context.map(str::to_owned).or_else(|| file.current_context.clone());
    let options = KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(file, &options).await.map_err(|error| {
        anyhow!("{error}; give --context one that `kubectl config get-contexts` lists")
    })?;
    Ok((config, context))
}

pub async fn within<T>(
    limit: Duration,
    what: &str,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T> {
    let error = match tokio::time::timeout(limit, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            let opening = if status.code == THROTTLED { "the API server throttles: " } else { "" };
            Refusal { code: status.code, message: format!("{opening}{}", status.message) }.into()
        }
        Ok(Err(error)) => anyhow!("{}", anyhow!(error).root_cause()),
        Err(_) => anyhow!("no answer within {}", humantime::format_duration(limit)),
    };
    Err(error.context(format!("cannot {what}")))
}
