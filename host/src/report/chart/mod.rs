//! Charts as SVG. Colours are classes, which `chart.css` resolves for light and for dark.

pub mod axis;
pub mod bars;
pub mod heat;
pub mod plot;
mod shapes;

use maud::{Markup, PreEscaped, Render, html};

pub use shapes::Hue;
use shapes::{Key, text, text_width};

pub const STYLE: &str = include_str!("chart.css");

/// Narrow enough that its text stays legible on a phone.
const WIDTH: f64 = 520.0;
const MARGIN: f64 = 16.0;
const HEADING_HEIGHT: f64 = 52.0;
const LEGEND_ROW: f64 = 19.0;

/// The distinct names, in the order in which they first appear.
pub fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|&name| seen.insert(name)).collect()
}

/// The marks of a chart and their legend.
pub struct Drawing {
    width: f64,
    height: f64,
    legend: Vec<Key>,
    marks: Markup,
}

impl Drawing {
    /// `subtitle` says what was run, so that the chart can stand alone.
    pub fn titled(self, title: impl Into<String>, subtitle: impl Into<String>) -> Chart {
        Chart { title: title.into(), subtitle: subtitle.into(), drawing: self }
    }

    /// The keys, wrapped into rows, and the height that they take.
    fn legend(&self) -> (Markup, f64) {
        let (mut x, mut rows) = (MARGIN, f64::from(!self.legend.is_empty()));
        let mut place = |key: &Key| {
            let width = Key::SAMPLE_WIDTH + text_width(&key.name);
            if x > MARGIN && x + width > self.width - MARGIN {
                (x, rows) = (MARGIN, rows + 1.0);
            }
            let placed = key.draw(x, HEADING_HEIGHT + (rows - 0.5) * LEGEND_ROW);
            x += width + 15.0;
            placed
        };
        let keys = html! { @for key in &self.legend { (place(key)) } };
        (keys, rows * LEGEND_ROW)
    }
}

/// It renders as an element of a page that includes [`STYLE`].
pub struct Chart {
    title: String,
    subtitle: String,
    drawing: Drawing,
}

impl Chart {
    /// The chart as a standalone SVG file.
    pub fn to_svg(&self) -> String {
        // XML has no way to write these, and a user's names may hold them.
        let unwritable = |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{fffe}' | '\u{ffff}');
        self.element(html! { style { (PreEscaped(STYLE)) } }).0.replace('\r', "").replace(unwritable, "\u{fffd}") + "\n"
    }

    fn element(&self, style: Markup) -> Markup {
        let (legend, legend_height) = self.drawing.legend();
        let top = HEADING_HEIGHT + legend_height;
        let (width, height) = (self.drawing.width, (top + self.drawing.height).ceil());
        html! {
            svg.chart xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (width) " " (height) }
                width=(width) height=(height) role="img" aria-label={ (self.title) ": " (self.subtitle) } {
                (style)
                rect.paper width=(width) height=(height) rx="10" {}
                (text("title", MARGIN, 22.0, &self.title))
                (text("muted", MARGIN, 40.0, &shapes::shorten(&self.subtitle, width - MARGIN)))
                (legend)
                g transform={ "translate(0 " (top) ")" } { (self.drawing.marks) }
            }
        }
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        self.element(html! {})
    }
}
