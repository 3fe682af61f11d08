//! Plots as data, and their drawing as SVG.

mod canvas;
mod curves;
mod forest;
mod palette;
mod points;
mod scale;
mod stacks;

use maud::Markup;

use self::canvas::{Canvas, Point};
pub(super) use self::palette::Palette;
use super::Document;
use crate::base::units::Unit;

#[derive(Clone)]
pub struct Plot {
    /// Unique in the document; names the file beside a Markdown report.
    pub name: String,
    pub caption: String,
    pub figure: Figure,
}

#[derive(Clone)]
pub enum Figure {
    /// Ratios and their intervals against the thresholds, on a log scale.
    Forest(Forest),
    /// A row of samples per arm.
    Points { unit: Unit, rows: Vec<Strip> },
    /// Bars that are split into named parts.
    Stacks { unit: Unit, bars: Vec<Bar> },
    /// Each arm's points `(x, y)`: as a line if `joined`, or else as samples in the order taken.
    Curves { x_title: &'static str, unit: Unit, series: Vec<(String, Vec<Point>)>, joined: bool },
}

#[derive(Clone)]
pub struct Forest {
    pub baseline: String,
    pub slower_above: f64,
    pub comparable_within: [f64; 2],
    /// Each under its title.
    pub groups: Vec<(String, Vec<Estimate>)>,
}

#[derive(Clone)]
pub struct Estimate {
    pub arm: String,
    /// The lower bound, the ratio and the upper bound. Without them the row has only its words.
    pub interval: Option<[f64; 3]>,
    pub words: String,
}

#[derive(Clone)]
pub struct Strip {
    pub arm: String,
    pub values: Vec<f64>,
    pub median: Option<f64>,
    pub words: String,
}

#[derive(Clone)]
pub struct Bar {
    pub arm: String,
    pub words: String,
    pub parts: Vec<(String, f64)>,
}

/// The width, in pixels, of a plot on a desk and on paper.
pub(super) const WIDE: f64 = 720.0;
/// The same on a phone, where a wide plot's text would shrink to half.
pub(super) const NARROW: f64 = 340.0;

/// The most points that a plot draws for one arm, however many samples there are.
pub(super) const MOST_POINTS: usize = 120;

pub(super) const PLOT_STYLE: &str = include_str!("plot.css");

/// Each plot of the document, with the text of an SVG file that stands alone.
pub fn drawings(document: &Document) -> Vec<(&Plot, String)> {
    let palette = Palette::of(document);
    let file = |plot: &Plot| plot.draw(&palette, WIDE).finish(&plot.caption, Some(PLOT_STYLE));
    document.plots().map(|plot| (plot, file(plot).into_string() + "\n")).collect()
}

impl Plot {
    /// For a page that carries `PLOT_STYLE` itself.
    pub(super) fn inline(&self, palette: &Palette, width: f64) -> Markup {
        self.draw(palette, width).finish(&self.caption, None)
    }

    fn draw<'a>(&self, palette: &'a Palette, width: f64) -> Canvas<'a> {
        let mut canvas = Canvas::new(palette, width);
        match &self.figure {
            Figure::Forest(forest) => forest::draw(&mut canvas, forest),
            Figure::Points { unit, rows } => points::draw(&mut canvas, *unit, rows),
            Figure::Stacks { unit, bars } => stacks::draw(&mut canvas, *unit, bars),
            Figure::Curves { x_title, unit, series, joined } => {
                curves::draw(&mut canvas, x_title, *unit, series, *joined);
            }
        }
        canvas
    }
}

impl Figure {
    fn arms(&self) -> Vec<&String> {
        match self {
            Self::Forest(forest) => {
                let rows = forest.groups.iter().flat_map(|(_, rows)| rows);
                [&forest.baseline].into_iter().chain(rows.map(|row| &row.arm)).collect()
            }
            Self::Points { rows, .. } => rows.iter().map(|row| &row.arm).collect(),
            Self::Stacks { bars, .. } => bars.iter().map(|bar| &bar.arm).collect(),
            Self::Curves { series, .. } => series.iter().map(|(arm, _)| arm).collect(),
        }
    }
}

#[cfg(test)]
mod tests;
