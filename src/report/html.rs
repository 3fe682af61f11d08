//! The report as one page: not built yet.

use super::Document;

pub fn render(_document: &Document) -> String {
    "not built yet".to_owned()
}
