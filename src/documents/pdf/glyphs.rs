//! Where a page's glyphs are drawn, gathered into runs of text.

use std::collections::VecDeque;

use hayro::hayro_interpret::font::{Glyph, GlyphRun};
use hayro::hayro_interpret::hayro_cmap::BfString;
use hayro::hayro_interpret::util::TransformExt;
use hayro::hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, RenderContent, SoftMask, interpret_page,
};
use hayro::hayro_syntax::page::Page;
use hayro::kurbo::{Affine, BezPath, Point, Rect, Vec2};
use unicode_normalization::UnicodeNormalization;

use super::annotations::{Annotations, Entry};

/// A font's size, in the units of its glyphs.
const EM: f64 = 1000.0;
/// The gaps are in font sizes. A space is 0.25 to 0.6.
pub(super) const GAP_BETWEEN_CELLS: f32 = 0.8;
pub(super) const GAP_BETWEEN_WORDS: f32 = 0.15;
/// Where no space is drawn. It is wider than any gap that groups the digits of one number.
const GAP_BETWEEN_NUMBERS: f32 = 0.4;
/// More segments than a frame or a few rules have.
const SEGMENTS_OF_A_DRAWING: usize = 200;

/// Text on one baseline with no wide gap in it. Places are in points, as if the text were level.
pub(super) struct Run {
    pub text: String,
    pub left: f32,
    pub right: f32,
    /// From the bottom.
    pub baseline: f32,
    pub font_size: f32,
    quarter_turns: usize,
    is_invisible: bool,
}

#[derive(Default)]
pub(super) struct Drawn {
    /// Only the runs in the page's main direction.
    pub runs: Vec<Run>,
    /// How many glyphs stand for no known character.
    pub unknown_glyphs: usize,
    pub annotations: Annotations,
    area: Rect,
    has_images: bool,
    path_segments: usize,
    follows_space: bool,
    last_glyphs: VecDeque<PlacedGlyph>,
}

struct PlacedGlyph {
    character: char,
    left: f32,
    baseline: f32,
}

impl Drawn {
    pub(super) fn on<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> Self {
        let (width, height) = page.render_dimensions();
        let area = Rect::new(0.0, 0.0, width.into(), height.into());
        let to_page = page.initial_transform(false).to_kurbo();
        let draw = |render_content| {
            let settings = InterpreterSettings {
                render_content,
                ..InterpreterSettings::default()
            };
            let mut context = Context::new(to_page, area, cache, page.xref(), settings);
            let mut drawn = Self {
                area,
                ..Self::default()
            };
            interpret_page(page, &mut context, &mut drawn);
            drawn
        };
        let mut drawn = draw(RenderContent::PAGE);
        drawn.add_annotations(Annotations::on(page), draw(RenderContent::ANNOTATIONS));

        // Scanners lay their reading of the picture over it, unseen.
        let has_images = drawn.has_images;
        drawn.runs.retain(|run| has_images || !run.is_invisible);
        drawn.keep_main_direction();
        drawn
    }

    fn keep_main_direction(&mut self) {
        let length_at = |turns: &usize| -> usize {
            let runs = self.runs.iter().filter(|run| run.quarter_turns == *turns);
            runs.map(|run| run.text.len()).sum()
        };
        let main_direction = (0..4).rev().max_by_key(length_at);
        self.runs
            .retain(|run| Some(run.quarter_turns) == main_direction);
        // Entries are taken as level, so they are not among the runs of a page that is not.
        if main_direction != Some(0) {
            self.annotations.entries.clear();
        }
    }

    /// A field's value replaces its picture, which can be missing, cut off or out of date.
    fn add_annotations(&mut self, annotations: Annotations, as_drawn: Self) {
        let is_replaced = |run: &Run| {
            let start = Point::new(run.left.into(), run.baseline.into());
            let mut entries = annotations.entries.iter();
            entries.any(|entry| entry.area.inflate(1.0, 1.0).contains(start))
        };
        let kept = as_drawn.runs.into_iter().filter(|run| !is_replaced(run));
        self.runs.extend(kept);
        self.runs.extend(annotations.entries.iter().map(Run::of));
        self.has_images |= as_drawn.has_images;
        self.annotations = annotations;
    }

    /// The letters of a header, a footer or a stamp at the page's edge.
    pub(super) fn letters_at_edges(&self) -> usize {
        let height = self.area.height() as f32;
        let middle = 0.1 * height..0.9 * height;
        let is_at_edge = |run: &&Run| run.quarter_turns == 0 && !middle.contains(&run.baseline);
        let runs = self.runs.iter().filter(is_at_edge);
        runs.map(|run| super::letters(&run.text)).sum()
    }

    pub(super) fn has_pictures(&self) -> bool {
        self.has_images || self.path_segments > SEGMENTS_OF_A_DRAWING
    }

    pub(super) fn has_right_to_left_text(&self) -> bool {
        let mut characters = self.runs.iter().flat_map(|run| run.text.chars());
        characters.any(|it| matches!(it, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fefc}'))
    }

    fn add(&mut self, glyph: &Glyph<'_>, to_page: Affine, is_invisible: bool) {
        let origin = to_page * Point::ZERO;
        if !self.area.contains(origin) {
            return;
        }
        let text = match glyph.as_unicode() {
            Some(BfString::Char(ligature @ 'ﬀ'..='ﬆ')) => ligature.nfkc().collect(),
            Some(BfString::Char(character)) => character.to_string(),
            Some(BfString::String(text)) => text,
            None => String::new(),
        };
        if text.chars().all(|it| it.is_control() || it == '\u{fffd}') {
            self.unknown_glyphs += 1;
            return;
        }
        if text.trim().is_empty() {
            self.follows_space = true;
            return;
        }
        let advance = match glyph {
            Glyph::Outline(glyph) => glyph.advance_width(),
            Glyph::Type3(glyph) => glyph.advance_width(),
        };
        let [right_x, right_y, up_x, up_y, ..] = to_page.as_coeffs();
        let forward = Vec2::new(right_x, right_y);
        let quarter_turns = (forward.atan2() / std::f64::consts::FRAC_PI_2).round();
        let level = Affine::rotate(-quarter_turns * std::f64::consts::FRAC_PI_2) * origin;
        let width = forward.hypot() * advance.map_or(EM / 2.0, f64::from);
        self.append(Run {
            text,
            left: level.x as f32,
            right: (level.x + width) as f32,
            baseline: level.y as f32,
            font_size: (up_x.hypot(up_y) * EM) as f32,
            quarter_turns: quarter_turns.rem_euclid(4.0) as usize,
            is_invisible,
        });
    }

    /// Bold is sometimes faked by drawing each glyph or word again, a little aside.
    fn is_overprinted(&mut self, glyph: &Run) -> bool {
        const REMEMBERED: usize = 48;
        let first = glyph.text.chars().next().unwrap_or_default();
        let slack = (glyph.right - glyph.left) / 3.0;
        let is_same = |earlier: &PlacedGlyph| {
            earlier.character == first
                && (earlier.left - glyph.left).abs() < slack
                && (earlier.baseline - glyph.baseline).abs() < slack
        };
        if self.last_glyphs.iter().any(is_same) {
            return true;
        }
        self.last_glyphs.truncate(REMEMBERED);
        self.last_glyphs.push_front(PlacedGlyph {
            character: first,
            left: glyph.left,
            baseline: glyph.baseline,
        });
        false
    }

    fn append(&mut self, glyph: Run) {
        let follows_space = std::mem::take(&mut self.follows_space);
        if self.is_overprinted(&glyph) {
            return;
        }
        let Some(run) = self.runs.last_mut().filter(|run| run.is_level_with(&glyph)) else {
            self.runs.push(glyph);
            return;
        };
        let gap = (glyph.left - run.right) / glyph.font_size;
        let is_between_numbers = !follows_space
            && run.text.ends_with(|it: char| it.is_ascii_digit())
            && glyph.text.starts_with(|it: char| it.is_ascii_digit());
        let widest = if is_between_numbers {
            GAP_BETWEEN_NUMBERS
        } else {
            GAP_BETWEEN_CELLS
        };
        if !(-0.5..widest).contains(&gap) {
            self.runs.push(glyph);
            return;
        }
        if follows_space || gap > GAP_BETWEEN_WORDS {
            run.text.push(' ');
        }
        run.text += &glyph.text;
        run.right = glyph.right;
    }
}

impl Run {
    /// The run stands where the first line in the entry's box would.
    fn of(entry: &Entry) -> Self {
        const FONT_SIZE: f64 = 10.0;
        let area = entry.area;
        let width = entry.text.chars().count() as f64 * FONT_SIZE / 2.0;
        let line_height = area.height().min(2.0 * FONT_SIZE);
        Self {
            text: entry.text.clone(),
            left: area.x0 as f32,
            right: (area.x0 + width.min(area.width())) as f32,
            baseline: (area.y1 - line_height / 2.0 - FONT_SIZE / 3.0) as f32,
            font_size: FONT_SIZE as f32,
            quarter_turns: 0,
            is_invisible: false,
        }
    }

    fn is_level_with(&self, next: &Self) -> bool {
        self.quarter_turns == next.quarter_turns
            && self.is_invisible == next.is_invisible
            && (self.baseline - next.baseline).abs() < 0.15 * self.font_size
    }
}

impl<'a> Device<'a> for Drawn {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let is_invisible = matches!(mode, DrawMode::Invisible);
        for glyph in run.glyphs() {
            self.add(glyph, props.transform * glyph.transform(), is_invisible);
        }
    }

    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {
        self.has_images = true;
    }

    fn draw_path(&mut self, path: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        self.path_segments += path.elements().len();
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn pop_clip(&mut self) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'a>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_transparency_group(&mut self) {}
}
