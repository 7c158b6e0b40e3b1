//! Plots as inline SVG. They stretch to any width, so their labels are HTML around them.

use std::collections::BTreeSet;

use maud::{Markup, html};

const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 100.0;

/// Both axes start at zero.
pub(super) struct Plot {
    right: f64,
    pub(super) top: f64,
    /// Each with its classes.
    paths: Vec<(&'static str, String)>,
}

impl Plot {
    pub(super) fn reaching(right: f64, top: f64) -> Self {
        Self {
            right: right.max(f64::MIN_POSITIVE),
            top: top.max(f64::MIN_POSITIVE),
            paths: Vec::new(),
        }
    }

    fn place(&self, (x, y): (f64, f64)) -> (u32, u32) {
        (
            (4.0 + x / self.right * (WIDTH - 8.0)).round() as u32,
            (HEIGHT - y / self.top * (HEIGHT - 6.0)).round() as u32,
        )
    }

    /// Those that fall on one spot are drawn once.
    pub(super) fn dots(&mut self, class: &'static str, points: impl Iterator<Item = (f64, f64)>) {
        let spots: BTreeSet<_> = points.map(|point| self.place(point)).collect();
        self.paths.push((
            class,
            spots.iter().map(|(x, y)| format!("M{x} {y}h.01")).collect(),
        ));
    }

    pub(super) fn line(
        &mut self,
        class: &'static str,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) {
        let mut spots: Vec<_> = points.into_iter().map(|point| self.place(point)).collect();
        spots.dedup();
        let spots: Vec<_> = spots.iter().map(|(x, y)| format!("{x} {y}")).collect();
        self.paths.push((
            class,
            if spots.is_empty() {
                String::new()
            } else {
                format!("M{}", spots.join(" "))
            },
        ));
    }

    pub(super) fn level(&mut self, class: &'static str, level: Option<f64>) {
        self.line(
            class,
            level
                .into_iter()
                .flat_map(|y| [(0.0, y), (self.right, y)])
                .collect::<Vec<_>>(),
        );
    }

    pub(super) fn figure(&self, title: &str, legend: &Markup, ends: [&str; 2]) -> Markup {
        html! {
            figure {
                figcaption { b { (title) } " " (legend) }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(title) {
                    @for (class, path) in self.paths.iter().filter(|(_, path)| !path.is_empty()) { path class=(class) d=(path) {} }
                }
                .axis { span { (ends[0]) } span { (ends[1]) } }
            }
        }
    }
}

/// A block for each task, with what it asks for and what it uses as shares of the whole.
pub(super) fn filled_bar(tasks: u32, asked: f64, used: f64) -> Markup {
    const MOST_BLOCKS: u32 = 64;
    let (blocks, each) = if tasks > MOST_BLOCKS {
        (1, f64::from(tasks))
    } else {
        (tasks, 1.0)
    };
    let width = |share: f64| (share * each).min(1.0 / f64::from(blocks)) * WIDTH;
    html! {
        svg.bar viewBox={ "0 0 " (WIDTH) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for x in (0..blocks).map(|block| format!("{:.1}", f64::from(block) * width(asked))) {
                rect.asked x=(x) width=(format!("{:.1}", (width(asked) - 1.0).max(0.5))) height="1" opacity=".45" {}
                rect.used x=(x) width=(format!("{:.1}", width(used.min(asked)))) height="1" {}
            }
        }
    }
}
