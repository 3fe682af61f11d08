//! Ratios and their intervals against the thresholds.

use super::canvas::{Anchor, Canvas, KEY, LINE, fit, text_width};
use super::scale::Scale;
use super::{Estimate, Forest};

const ROW: f64 = 20.0;

pub fn draw(canvas: &mut Canvas, forest: &Forest) {
    let rows = || forest.groups.iter().flat_map(|(_, rows)| rows);
    let widest = |text: fn(&Estimate) -> &str, share: f64| {
        let widest = rows().map(|row| text_width(text(row))).fold(0.0, f64::max);
        widest.min(canvas.width() * share) + 8.0
    };
    // On a phone the words stand above the interval, and elsewhere on both sides of it.
    let [left, right] = if canvas.is_narrow() {
        [canvas.left, canvas.right]
    } else {
        let names = KEY + widest(|row| &row.arm, 0.25);
        [canvas.left + names, canvas.right - widest(|row| &row.words, 0.38)]
    };
    let limits = [1.0 / forest.slower_above, forest.slower_above];
    let bounds = rows().filter_map(|row| row.interval).flatten().filter(|bound| *bound > 0.0);
    let scale =
        Scale::for_ratios(bounds.chain(limits).chain(forest.comparable_within), [left, right]);

    canvas.axis(&scale);
    for (title, rows) in &forest.groups {
        let y = canvas.row(ROW + 2.0);
        canvas.text("title", Anchor::Start, (canvas.left, y), &fit(title, canvas.width()));
        for row in rows {
            if canvas.is_narrow() {
                canvas.caption(&row.arm, &row.words);
            }
            let y = canvas.row(ROW);
            if !canvas.is_narrow() {
                canvas.key(&row.arm, (canvas.left, y), left - canvas.left);
                let words = fit(&row.words, canvas.right - right - 8.0);
                canvas.text("quiet", Anchor::Start, (right + 8.0, y), &words);
            }
            thresholds(canvas, forest, &scale, y);
            interval(canvas, row, &scale, y);
        }
    }
    canvas.axis(&scale);
    let [low, high] = forest.comparable_within;
    canvas.phrases(&[
        format!("Ratio to {}, log scale.", forest.baseline),
        format!("Shaded: comparable, {low}x to {high}x."),
        format!("Dashed: {:.2}x and {:.2}x.", limits[0], limits[1]),
    ]);
}

fn thresholds(canvas: &mut Canvas, forest: &Forest, scale: &Scale, y: f64) {
    let (top, bottom) = (y - ROW / 2.0, y + ROW / 2.0);
    let [low, high] = forest.comparable_within.map(|bound| scale.at(bound));
    canvas.rectangle("band", 1.0, (low, top), (high, bottom));
    canvas.grid(scale, y, ROW / 2.0);
    let limit = forest.slower_above;
    for (class, ratio) in [("quiet", 1.0), ("quiet dashed", limit), ("quiet dashed", 1.0 / limit)] {
        canvas.line(class, &[(scale.at(ratio), top), (scale.at(ratio), bottom)]);
    }
}

fn interval(canvas: &mut Canvas, row: &Estimate, scale: &Scale, y: f64) {
    let Some([low, ratio, high]) = row.interval.map(|all| all.map(|value| scale.at(value))) else {
        return;
    };
    let class = canvas.palette.colour(&row.arm);
    canvas.line(&format!("{class} thick"), &[(low, y), (high, y)]);
    for x in [low, high] {
        canvas.line(&class, &[(x, y - LINE / 3.0), (x, y + LINE / 3.0)]);
    }
    canvas.markers(&row.arm, &[(ratio, y)]);
}
