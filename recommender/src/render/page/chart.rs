//! This module draws charts as inline SVG. A chart stretches to the width of the page, which would
//! distort any text in it, so its labels are HTML around the SVG.

use std::collections::BTreeSet;

use maud::{Markup, html};

/// The width of every chart, in SVG units.
const WIDTH: f64 = 400.0;
/// The height of a plot, in SVG units.
const HEIGHT: f64 = 100.0;
/// This margin, in SVG units, keeps a dot at the end of the x axis inside the plot.
const SIDE_MARGIN: f64 = 4.0;
/// A bar with more tasks than this shows them as one block, since each would be too thin to see.
const MAX_BLOCKS: u32 = 64;

/// A plot of dots and lines, in which both axes start at zero.
pub(super) struct Plot {
    max_x: f64,
    pub(super) max_y: f64,
    paths: Vec<SvgPath>,
}

/// What the axes of a plot measure.
pub(super) struct Axes<'a> {
    /// The labels at the start, the middle and the end of the x axis. The middle one is its title.
    pub(super) x_labels: [&'a str; 3],
    /// The function that writes a value of the y axis with its unit.
    pub(super) y_label: fn(f64) -> String,
}

struct SvgPath {
    css_classes: &'static str,
    /// The drawing commands, which become the path's `d` attribute.
    commands: String,
}

impl Plot {
    /// Creates an empty plot whose axes end at `max_x` and `max_y`.
    pub(super) fn new(max_x: f64, max_y: f64) -> Self {
        // Coordinates are divided by these values, so they must not be zero.
        Self {
            max_x: max_x.max(f64::MIN_POSITIVE),
            max_y: max_y.max(f64::MIN_POSITIVE),
            paths: Vec::new(),
        }
    }

    /// Draws a dot at each point. Points that round to the same position share one dot.
    pub(super) fn add_dots(&mut self, css_classes: &'static str, points: &[(f64, f64)]) {
        let positions: BTreeSet<_> = points.iter().map(|&point| self.position(point)).collect();
        if positions.is_empty() {
            return;
        }
        let commands = positions
            .iter()
            .map(|(x, y)| format!("M{x} {y}h.01"))
            .collect();
        self.paths.push(SvgPath {
            css_classes,
            commands,
        });
    }

    /// Draws one line through the points.
    pub(super) fn add_line(&mut self, css_classes: &'static str, points: &[(f64, f64)]) {
        let mut positions: Vec<_> = points.iter().map(|&point| self.position(point)).collect();
        if positions.is_empty() {
            return;
        }
        positions.dedup();
        let pairs: Vec<_> = positions.iter().map(|(x, y)| format!("{x} {y}")).collect();
        let commands = format!("M{}", pairs.join(" "));
        self.paths.push(SvgPath {
            css_classes,
            commands,
        });
    }

    /// Draws a line across the whole plot at the height `y`.
    pub(super) fn add_horizontal_line(&mut self, css_classes: &'static str, y: f64) {
        self.add_line(css_classes, &[(0.0, y), (self.max_x, y)]);
    }

    /// Renders the plot with a caption above it, and labels beside its axes.
    pub(super) fn figure(&self, title: &str, legend: &Markup, axes: &Axes<'_>) -> Markup {
        html! {
            figure {
                figcaption { b { (title) } " " (legend) }
                .plot {
                    .ticks {
                        @for share in [1.0, 0.5] { span { ((axes.y_label)(self.max_y * share)) } }
                        span { "0" }
                    }
                    svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none"
                        role="img" aria-label=(title)
                    {
                        path.grid d={ "M0 " (HEIGHT / 2.0) "H" (WIDTH) } {}
                        @for path in &self.paths { path class=(path.css_classes) d=(path.commands) {} }
                    }
                    .axis { @for label in axes.x_labels { span { (label) } } }
                }
            }
        }
    }

    /// Converts a point to whole SVG units, in which y grows downwards.
    fn position(&self, (x, y): (f64, f64)) -> (u32, u32) {
        let from_left = SIDE_MARGIN + x / self.max_x * (WIDTH - 2.0 * SIDE_MARGIN);
        let from_top = HEIGHT - y / self.max_y * HEIGHT;
        (from_left.round() as u32, from_top.round() as u32)
    }
}

/// Draws a bar that stands for one resource of a machine, with a block for each task on it.
/// `requested` and `used` are the fractions of the machine that one task requests and uses.
pub(super) fn occupancy_bar(tasks: u32, requested: f64, used: f64) -> Markup {
    let (blocks, tasks_per_block) = if tasks > MAX_BLOCKS {
        (1, tasks)
    } else {
        (tasks, 1)
    };
    let width = |fraction: f64| {
        (fraction * f64::from(tasks_per_block)).min(1.0 / f64::from(blocks)) * WIDTH
    };
    let block_width = width(requested);
    // A block is drawn one unit too narrow, which leaves a gap between neighbours.
    let requested_width = format!("{:.1}", (block_width - 1.0).max(0.5));
    let used_width = format!("{:.1}", width(used.min(requested)));
    html! {
        svg.bar viewBox={ "0 0 " (WIDTH) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for block in 0..blocks {
                @let x = format!("{:.1}", f64::from(block) * block_width);
                rect.asked x=(x) width=(requested_width) height="1" opacity=".45" {}
                rect.used x=(x) width=(used_width) height="1" {}
            }
        }
    }
}
