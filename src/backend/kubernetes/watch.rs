//! Two watches, of our pods and of their events, that keep a `Seen` for each pod.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::StreamExt;
use kube::api::{DynamicObject, ListParams, WatchEvent, WatchParams};
use serde_json::Value;

use super::api::{Connection, Objects, Refusal, within};
use super::seen::Seen;
use crate::backend::{Chunk, Output};
use crate::base::interrupt::{self, Interrupted, POLL};
use crate::base::parallel::lock;

/// Seconds after which the server ends a watch. Load balancers cut one that is idle for a minute.
const WATCH_LIFE: u32 = 50;
const LATE: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// The server no longer has the changes since that version.
const GONE: u16 = 410;

#[derive(Default)]
pub struct PodBoard {
    pods: Mutex<HashMap<String, Seen>>,
    changed: Condvar,
}

impl PodBoard {
    /// Watches until the connection is dropped.
    pub fn watch(api: &Connection, our_pods: &str) -> Result<Arc<Self>> {
        let board = Arc::new(Self::default());
        let events = WatchParams::default().fields("involvedObject.kind=Pod");
        for (subject, objects, params) in [
            (WatchedKind::Pods, &api.pods, WatchParams::default().labels(our_pods)),
            (WatchedKind::Events, &api.events, events),
        ] {
            let objects = objects.clone();
            let params = params.timeout(WATCH_LIFE);
            let version = api.runtime.block_on(newest_version(&objects, subject))?;
            let watcher =
                WatchLoop { board: Arc::clone(&board), subject, objects, params, version };
            api.runtime.spawn(watcher.run());
        }
        Ok(board)
    }

    pub fn watching(self: &Arc<Self>, output: Box<dyn Output>, pod: &str) -> Box<dyn Output> {
        Box::new(Watched { output, board: Arc::clone(self), pod: pod.to_owned() })
    }

    /// Before the pod is made, so that nothing about it is missed.
    pub fn add(&self, name: &str, is_timed: bool) {
        lock(&self.pods).insert(name.to_owned(), Seen::new(is_timed));
    }

    pub fn forget(&self, name: &str) {
        lock(&self.pods).remove(name);
    }

    pub fn get(&self, name: &str) -> Seen {
        lock(&self.pods).get(name).cloned().unwrap_or_default()
    }

    pub fn change(&self, name: &str, change: impl FnOnce(&mut Seen)) {
        if let Some(seen) = lock(&self.pods).get_mut(name) {
            change(seen);
            self.changed.notify_all();
        }
    }

    /// Takes a whole list of our pods, in place of changes that were missed.
    fn catch_up(&self, listed: &[DynamicObject], now: Instant) {
        for (name, seen) in lock(&self.pods).iter_mut() {
            match listed.iter().find(|pod| pod.metadata.name.as_ref() == Some(name)) {
                Some(pod) => seen.update(&pod.data, pod.metadata.deletion_timestamp.is_some(), now),
                // One without a node may not have been made yet.
                None if seen.node.is_some() || seen.is_leaving => {
                    seen.update(&Value::Null, true, now);
                    seen.is_gone = true;
                }
                None => {}
            }
        }
        self.changed.notify_all();
    }

    /// What is seen once `is_done` holds, or at the limit.
    pub fn wait(
        &self,
        name: &str,
        limit: Duration,
        is_done: impl Fn(&Seen) -> bool,
    ) -> Result<Seen, Interrupted> {
        let start = Instant::now();
        let mut pods = lock(&self.pods);
        loop {
            let seen = pods.get(name).cloned().unwrap_or_default();
            let left = limit.saturating_sub(start.elapsed());
            if is_done(&seen) || left.is_zero() {
                return Ok(seen);
            }
            interrupt::check()?;
            let woken = self.changed.wait_timeout(pods, left.min(POLL));
            pods = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// Output that fails once its pod is in trouble. The stream of a lost node would only fall silent.
struct Watched {
    output: Box<dyn Output>,
    board: Arc<PodBoard>,
    pod: String,
}

impl Output for Watched {
    fn next(&mut self, limit: Duration) -> Result<Chunk> {
        let start = Instant::now();
        loop {
            let chunk = self.output.next(limit.saturating_sub(start.elapsed()).min(POLL))?;
            if !matches!(chunk, Chunk::Quiet) {
                return Ok(chunk);
            }
            if let Some(trouble) = self.board.get(&self.pod).trouble {
                bail!(trouble);
            }
            if start.elapsed() >= limit {
                return Ok(chunk);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum WatchedKind {
    Pods,
    Events,
}

impl WatchedKind {
    fn name(self) -> &'static str {
        if self == Self::Pods { "pods" } else { "events" }
    }
}

struct WatchLoop {
    board: Arc<PodBoard>,
    subject: WatchedKind,
    objects: Objects,
    params: WatchParams,
    version: String,
}

impl WatchLoop {
    async fn run(mut self) {
        let life = Duration::from_secs(WATCH_LIFE.into());
        loop {
            let error = match tokio::time::timeout(life + LATE, self.follow(life)).await {
                Ok(Ok(())) => continue,
                Ok(Err(error)) => error,
                Err(_) => anyhow::anyhow!("it fell silent"),
            };
            self.report_break(&error);
            if !Refusal::has(&error, &[GONE]) || self.begin_anew().await.is_err() {
                tokio::time::sleep(RETRY_AFTER).await;
            }
            // A pod may have been made meanwhile.
            self.report_break(&error);
        }
    }

    /// After the server has forgotten the changes since the last one that was seen.
    async fn begin_anew(&mut self) -> Result<()> {
        if self.subject == WatchedKind::Events {
            self.version = newest_version(&self.objects, self.subject).await?;
            return Ok(());
        }
        let label_selector = self.params.label_selector.clone();
        let ours = ListParams { label_selector, ..ListParams::default() };
        let list = within(LATE, "list pods", self.objects.list(&ours)).await?;
        self.board.catch_up(&list.items, Instant::now());
        self.version = list.metadata.resource_version.unwrap_or_default();
        Ok(())
    }

    /// One watch, from the last change that was seen.
    async fn follow(&mut self, life: Duration) -> Result<()> {
        let start = Instant::now();
        let changes = self.objects.watch(&self.params, &self.version);
        let mut changes = pin!(within(LATE, "watch", changes).await?);
        while let Some(change) = changes.next().await {
            match change? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    self.take(object, false)
                }
                WatchEvent::Deleted(object) => self.take(object, true),
                WatchEvent::Bookmark(mark) => self.version = mark.metadata.resource_version,
                WatchEvent::Error(status) => {
                    bail!(Refusal { code: status.code, message: status.message })
                }
            }
        }
        ensure!(start.elapsed() > life.mul_f64(0.9), "its connection was closed");
        Ok(())
    }

    fn take(&mut self, object: DynamicObject, is_gone: bool) {
        let now = Instant::now();
        let DynamicObject { metadata, data, .. } = object;
        self.version = metadata.resource_version.unwrap_or_default();
        if self.subject == WatchedKind::Pods {
            let is_deleted = is_gone || metadata.deletion_timestamp.is_some();
            self.board.change(&metadata.name.unwrap_or_default(), |seen| {
                seen.update(&data, is_deleted, now);
                seen.is_gone |= is_gone;
            });
        } else if let Some(name) = data["involvedObject"]["name"].as_str().filter(|_| !is_gone) {
            self.board.change(name, |seen| seen.hear(&data, now));
        }
    }

    /// News that comes late would be timed. A pod that just runs, or is not timed, loses nothing.
    fn report_break(&self, error: &anyhow::Error) {
        let of_pods = self.subject == WatchedKind::Pods;
        for seen in lock(&self.board.pods).values_mut() {
            if seen.is_timed && (seen.started.is_none() || of_pods && seen.is_leaving) {
                seen.suffer(format!("the watch of {} broke: {error:#}", self.subject.name()));
            }
        }
        self.board.changed.notify_all();
    }
}

async fn newest_version(objects: &Objects, subject: WatchedKind) -> Result<String> {
    let what = format!("list {}", subject.name());
    let one = ListParams::default().limit(1);
    let list = within(LATE, &what, objects.list(&one)).await?;
    Ok(list.metadata.resource_version.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn after_a_gap_a_list_tells_which_pods_run_and_which_were_lost() {
        let board = PodBoard::default();
        for name in ["running", "lost", "removed", "unmade"] {
            board.add(name, true);
            board.change(name, |seen| {
                seen.node = (name != "unmade").then(|| "node".into());
                seen.is_leaving = name == "removed";
            });
        }
        let running = serde_json::from_value(json!({"metadata": {"name": "running"}})).unwrap();
        board.catch_up(&[running], Instant::now());
        let fate = |name| (board.get(name).is_gone, board.get(name).trouble.is_some());
        assert_eq!(["running", "unmade"].map(fate), [(false, false); 2]);
        assert_eq!(["lost", "removed"].map(fate), [(true, true), (true, false)]);
    }
}
