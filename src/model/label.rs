//! The labels that tell the variants of one workload apart, such as `storage=volume`.

use std::collections::BTreeMap;

/// Values by the name of their [`Label`]. Other people's data may have any key.
pub type Labels = BTreeMap<String, String>;

crate::base::named! {
    Label {
        Storage = "storage", Way = "way", Trace = "trace", Concurrency = "concurrency",
        Fill = "fill", Phase = "phase", Sandboxes = "sandboxes", Collector = "collector",
        Size = "size",
    }
}

impl Label {
    /// This label's value among `labels`.
    pub fn of(self, labels: &Labels) -> Option<&str> {
        labels.get(self.name()).map(String::as_str)
    }

    /// This label alone, with a value.
    pub fn with(self, value: impl AsRef<str>) -> Labels {
        Labels::from([(self.name().to_owned(), value.as_ref().to_owned())])
    }
}
