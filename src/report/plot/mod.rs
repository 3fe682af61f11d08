//! Plots, as data.

use crate::units::Unit;

#[derive(Clone, Debug, PartialEq)]
pub struct Plot {
    /// Unique in the document; names the file beside a Markdown report.
    pub name: String,
    pub caption: String,
    pub figure: Figure,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Figure {
    /// A line per arm, through its points `(x, y)`.
    Curves { x_title: String, unit: Unit, series: Vec<(String, Vec<(f64, f64)>)> },
}

impl Plot {
    /// A whole SVG file.
    pub fn svg(&self) -> String {
        "not built yet".to_owned()
    }
}
