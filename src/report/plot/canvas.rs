//! Axes, lines and a legend. This is the only code that knows about plotters.

use crate::base::prelude::*;
use crate::base::{ErrorKind, require};
use core::ops::Range;
use plotters::prelude::*;

pub(super) type Point = (f64, f64);

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// The largest size on an axis, and one over the least width.
const REACH: f64 = 1e300;

pub(super) struct Axis {
    title: String,
    pub range: Range<f64>,
    /// Whether the coordinates are powers of ten.
    logarithmic: bool,
}

fn least_width(range: &Range<f64>) -> f64 {
    (1e-11 * range.start.abs().max(range.end.abs())).max(1.0 / REACH)
}

fn extent(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (low, high) = values
        .filter(|value| value.abs() < REACH / 4.0)
        .fold((REACH, -REACH), |(low, high), value| (value.min(low), value.max(high)));
    if low <= high { low..high } else { 0.0..1.0 }
}

impl Axis {
    pub fn exactly(title: &str, range: Range<f64>) -> Result<Self, Error> {
        require!(
            -REACH <= range.start
                && range.end <= REACH
                && range.end - range.start >= least_width(&range),
            "the range {range:?} cannot be drawn; it must be finite, and end clearly above its start"
        );
        Ok(Self { title: title.into(), range, logarithmic: false })
    }

    /// An axis that holds the finite `values`, with a margin.
    pub fn around(title: &str, values: impl Iterator<Item = f64>) -> Self {
        let range = extent(values);
        let width = range.end - range.start;
        let margin = if width > 0.0 {
            (0.05 * width).max(least_width(&range))
        } else {
            0.5 * range.end.abs().max(1.0)
        };
        Self {
            title: title.into(),
            range: range.start - margin..range.end + margin,
            logarithmic: false,
        }
    }

    /// A log axis that holds these powers of ten, with a floor below them all.
    pub fn of_decades(title: &str, powers: impl Iterator<Item = f64>) -> Self {
        let range = extent(powers);
        Self {
            title: title.into(),
            range: (range.start - 0.1).floor()..(range.end + 0.1).ceil(),
            logarithmic: true,
        }
    }

    /// The power of ten that is drawn as 1, since plotters finds no ticks on a very narrow range.
    fn unit(&self) -> f64 {
        10_f64.powf((self.range.end - self.range.start).log10().floor())
    }

    fn in_units(&self) -> Range<f64> {
        self.range.start / self.unit()..self.range.end / self.unit()
    }

    pub fn samples(&self, intervals: usize) -> impl Iterator<Item = f64> + use<> {
        let Range { start, end } = self.range;
        (0..=intervals).map(move |k| start + (end - start) * (k as f64 / intervals as f64))
    }

    fn label(&self, at: f64) -> String {
        let width = self.range.end - self.range.start;
        let size = self.range.start.abs().max(self.range.end.abs());
        // Ticks are round numbers, at least a tenth of the width apart.
        let decimals = |unit: f64| (unit / width * 10.0).log10().ceil().max(0.0) as usize;
        match self.logarithmic {
            true if (at - at.round()).abs() < 1e-6 => format!("1e{}", at.round() as i32),
            true => format!("{:.1e}", 10_f64.powf(at)),
            false if at.abs() < 1e-6 * width => "0".into(),
            false if (1e-3..1e6).contains(&size) => format!("{at:.*}", decimals(1.0)),
            false => format!("{at:.*e}", decimals(at.abs())),
        }
    }
}

pub(super) struct Canvas {
    pub x: Axis,
    pub y: Axis,
    /// Grey lines and dots, behind the runs.
    pub backdrop: Vec<Vec<Point>>,
    pub dots: Vec<Point>,
    runs: Vec<(String, Vec<Point>)>,
}

impl Canvas {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, backdrop: Vec::new(), dots: Vec::new(), runs: Vec::new() }
    }

    pub fn add_run(&mut self, label: &str, points: Vec<Point>) {
        // Plotters escapes markup, but XML has no way at all to write these characters.
        let label =
            label.replace(|c: char| c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}'), " ");
        self.runs.push((label, points));
    }

    pub fn draw(&self) -> Result<String, Error> {
        let mut svg = String::new();
        let describe = |cause| ErrorKind::BadInput(format!("the picture cannot be drawn: {cause}"));
        self.draw_on(&mut svg).map_err(|error| Error::caused_by(describe, error.into()))?;
        Ok(svg)
    }

    fn draw_on(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        // Plotters rounds to whole pixels, so the picture is drawn large for its lines to be smooth.
        let area = SVGBackend::with_string(svg, (1600, 1000)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .margin(40)
            .x_label_area_size(90)
            .y_label_area_size(160)
            .build_cartesian_2d(self.x.in_units(), self.y.in_units())?;
        let (font, grey) = (("sans-serif", 34), RGBColor(150, 150, 150));
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(RGBColor(235, 235, 235))
            .label_style(font)
            .x_labels(9)
            .y_labels(9)
            .x_desc(&self.x.title)
            .y_desc(&self.y.title)
            .x_label_formatter(&|&at| self.x.label(at * self.x.unit()))
            .y_label_formatter(&|&at| self.y.label(at * self.y.unit()))
            .draw()?;

        let in_units = |(x, y): Point| (x / self.x.unit(), y / self.y.unit());
        let lines = |points: &[Point], style: ShapeStyle| {
            self.visible_parts(points).into_iter().map(move |part| {
                PathElement::new(Vec::from_iter(part.into_iter().map(in_units)), style)
            })
        };
        let dots = |points: &[Point], radius: i32, colour: RGBColor| {
            let visible = points.iter().filter(|&&point| self.clip(point, point).is_some());
            visible
                .map(|&point| Circle::new(in_units(point), radius, colour.filled()))
                .collect::<Vec<_>>()
        };
        chart
            .draw_series(self.backdrop.iter().flat_map(|line| lines(line, grey.stroke_width(2))))?;
        chart.draw_series(dots(&self.dots, if self.dots.len() > 50 { 5 } else { 10 }, grey))?;
        for ((label, points), &colour) in self.runs.iter().zip(COLOURS.iter().cycle()) {
            let style = colour.stroke_width(4);
            chart
                .draw_series(lines(points, style))?
                .label(label)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 40, y)], style));
            // Only a short run has steps that can be told apart.
            chart.draw_series(dots(if points.len() <= 100 { points } else { &[] }, 7, colour))?;
        }
        if !self.runs.is_empty() {
            let mut legend = chart.configure_series_labels();
            let corner = if self.y.logarithmic {
                SeriesLabelPosition::UpperRight
            } else {
                SeriesLabelPosition::UpperMiddle
            };
            legend.position(corner).label_font(font).legend_area_size(55).margin(24);
            legend.background_style(WHITE.mix(0.85)).border_style(grey).draw()?;
        }
        area.present()
    }

    /// The stretches of a line that lie within the axes.
    fn visible_parts(&self, points: &[Point]) -> Vec<Vec<Point>> {
        let mut parts: Vec<Vec<Point>> = Vec::new();
        for (from, to) in points.array_windows().filter_map(|&[a, b]| self.clip(a, b)) {
            match parts.last_mut().filter(|part| part.last() == Some(&from)) {
                Some(part) => part.push(to),
                None => parts.push(vec![from, to]),
            }
        }
        parts
    }

    /// The part of a segment within the axes (Liang and Barsky, 1984).
    fn clip(&self, from: Point, to: Point) -> Option<(Point, Point)> {
        let (mut enter, mut leave) = (0.0_f64, 1.0_f64);
        for (a, b, Range { start, end }) in
            [(from.0, to.0, &self.x.range), (from.1, to.1, &self.y.range)]
        {
            if !(b - a).is_finite() || a.max(b) < *start || a.min(b) > *end {
                return None;
            } else if a != b {
                let (first, second) = ((start - a) / (b - a), (end - a) / (b - a));
                (enter, leave) = (enter.max(first.min(second)), leave.min(first.max(second)));
            }
        }
        let at = |t: f64| {
            if t == 1.0 { to } else { (from.0 + t * (to.0 - from.0), from.1 + t * (to.1 - from.1)) }
        };
        (enter <= leave).then(|| (at(enter), at(leave)))
    }
}
