//! How large a pull is, from Docker's reports on its layers.
//!
//! The API tells nothing of that beforehand: `/distribution` gives only the manifest's own size. A
//! layer's size comes when its download begins, and Docker begins only a few at a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bollard::models::CreateImageInfo;
use bytesize::ByteSize;

use crate::base::text::count;

const BETWEEN_LINES: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct PullProgress {
    /// Those that must be downloaded, by their ids.
    layers: BTreeMap<String, Download>,
    last_line: Option<Instant>,
}

#[derive(Default)]
struct Download {
    size: Option<u64>,
    downloaded: u64,
    is_done: bool,
}

impl PullProgress {
    /// Gives a line as soon as some size is known, and then one from time to time.
    pub fn hear(&mut self, reply: &CreateImageInfo, now: Instant) -> Option<String> {
        let status = reply.status.as_deref()?;
        if !["Pulling fs layer", "Downloading", "Download complete"].contains(&status) {
            return None;
        }
        let layer = self.layers.entry(reply.id.clone()?).or_default();
        layer.is_done |= status == "Download complete";
        let detail = reply.progress_detail.as_ref().filter(|_| status == "Downloading")?;
        layer.size = Some(detail.total.filter(|total| *total > 0)?.unsigned_abs());
        layer.downloaded = detail.current.unwrap_or_default().unsigned_abs();
        if self.last_line.is_some_and(|last| now - last < BETWEEN_LINES) {
            return None;
        }
        self.last_line = Some(now);
        Some(self.in_words())
    }

    fn in_words(&self) -> String {
        let layers = || self.layers.values();
        let size = layers().filter_map(|layer| layer.size).sum();
        let so_far = |it: &Download| if it.is_done { it.size.unwrap_or(0) } else { it.downloaded };
        // One that came in a moment is small, and Docker never gave its size.
        let is_known = layers().all(|layer| layer.size.is_some() || layer.is_done);
        format!(
            "The download is {} {} in {}, of which {} is here.",
            if is_known { "about" } else { "at least" },
            ByteSize(size),
            count(self.layers.len(), "layer"),
            ByteSize(layers().map(so_far).sum()),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_size_is_a_least_one_until_every_new_layer_has_begun() {
        let began = Instant::now();
        let mut progress = PullProgress::default();
        let mut lines = Vec::new();
        for (second, id, status, current, total) in [
            (0, "old", "Already exists", 0, 0),
            (0, "a", "Pulling fs layer", 0, 0),
            (0, "b", "Pulling fs layer", 0, 0),
            (1, "a", "Downloading", 100, 300),
            (2, "a", "Downloading", 200, 300),
            (3, "a", "Download complete", 0, 0),
            (4, "a", "Extracting", 5, 9000),
            (12, "b", "Downloading", 50, 400),
        ] {
            let detail = json!({"current": current, "total": total});
            let reply = json!({"id": id, "status": status, "progressDetail": detail});
            let now = began + Duration::from_secs(second);
            lines.extend(progress.hear(&serde_json::from_value(reply).unwrap(), now));
        }
        let expected = [
            "The download is at least 300 B in 2 layers, of which 100 B is here.",
            "The download is about 700 B in 2 layers, of which 350 B is here.",
        ];
        assert_eq!(lines, expected);
    }
}
