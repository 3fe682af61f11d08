//! On how many nodes at once the namespace's quota lets us work.
//!
//! Quotas have scopes, and reading them is a right of its own. So admission is asked, with pods that
//! count against a quota and are never scheduled.

use anyhow::Result;

use super::api::Refusal;
use super::cluster::Cluster;
use super::pod::Pod;
use super::refusal::Barrier;
use super::spec::{Hold, PodSpec};
use crate::backend::Note;
use crate::base::text::count;

/// Leaves out the nodes for which there is no room. `pods` are those that each node has at once.
pub fn keep_within(
    cluster: &Cluster,
    pods: &[PodSpec],
    nodes: &mut Vec<String>,
    warn: Note,
) -> Result<()> {
    if nodes.len() < 2 {
        return Ok(());
    }
    let mut held = Vec::new();
    for spec in pods.iter().cycle().take(pods.len() * nodes.len()) {
        match Pod::requested(cluster, &PodSpec { hold: Some(Hold::Gated), ..spec.clone() }) {
            Ok(pod) => held.push(pod),
            Err(error) => {
                let refusal = error.downcast::<Refusal>()?;
                if Barrier::of(&refusal.message) == Barrier::Quota {
                    let room = (held.len() / pods.len()).max(1);
                    let unused = nodes.split_off(room).join(", ");
                    warn(&format!(
                        "the namespace's quota has room for the pods of {}, so the run does not \
                         use {unused}",
                        count(room, "node")
                    ));
                }
                break;
            }
        }
    }
    held.into_iter().try_for_each(Pod::strike_off)
}
