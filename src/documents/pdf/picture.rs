//! A page as a picture.

use hayro::hayro_interpret::InterpreterSettings;
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings};
use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;

use crate::documents::Failure;
use crate::documents::job::Result;
use crate::documents::output::Output;

/// About 170 dots an inch on A4, and as much as models take in.
const LONG_SIDE: f32 = 2000.0;
const JPEG_QUALITY: u8 = 85;

/// `number` counts from 1.
pub(in crate::documents) fn draw(
    bytes: Vec<u8>,
    number: usize,
    output: &mut Output<'_>,
) -> Result<()> {
    let pdf = super::open(bytes)?;
    let Some(page) = pdf.pages().get(number.wrapping_sub(1)) else {
        return Err(Failure::damaged(format_args!(
            "page {number} cannot be found"
        )));
    };
    let (width, height) = page.render_dimensions();
    let scale = LONG_SIDE / width.max(height);
    let pixmap = hayro::render(
        page,
        &RenderCache::new(),
        &InterpreterSettings::default(),
        &RenderSettings::default(),
        &PixmapSettings {
            x_scale: scale,
            y_scale: scale,
            bg_color: WHITE,
        },
    );
    let pixels = pixmap.data().iter();
    let rgb: Vec<_> = pixels
        .flat_map(|pixel| [pixel.r, pixel.g, pixel.b])
        .collect();
    let mut jpeg = Vec::new();
    JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY)
        .encode(
            &rgb,
            pixmap.width().into(),
            pixmap.height().into(),
            ExtendedColorType::Rgb8,
        )
        .map_err(Failure::damaged)?;
    output.write(jpeg)
}
