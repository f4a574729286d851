//! An image file, and making one small enough for a model.

use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageError, ImageReader};

use crate::contract::{ErrorCode, Result, WorkspacePath};

/// Models see no more detail than this, and some providers refuse more bytes.
const MAX_SIDE: u32 = 2048;
const MAX_SENT_BYTES: usize = 3 << 20;
/// A small file can claim any size, so that is checked before anything is decoded.
const MAX_PIXELS: u64 = 120_000_000;
/// Decoding takes hundreds of megabytes, so one image is decoded at a time.
static DECODING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

pub(crate) struct Picture {
    pub path: WorkspacePath,
    pub bytes: Vec<u8>,
    mime_type: &'static str,
}

/// The type of an image that models can look at, from its first bytes.
pub(crate) fn image_type(head: &[u8]) -> Option<&'static str> {
    infer::get(head)
        .map(|kind| kind.mime_type())
        .filter(|mime_type| is_for_models(mime_type))
}

pub(crate) fn is_for_models(mime_type: &str) -> bool {
    matches!(
        mime_type,
        "image/png" | "image/jpeg" | "image/gif" | "image/webp"
    )
}

pub(super) fn data_url(mime_type: &str, bytes: &[u8]) -> String {
    format!("data:{mime_type};base64,{}", BASE64_STANDARD.encode(bytes))
}

impl Picture {
    pub(super) fn of(bytes: Vec<u8>, path: WorkspacePath) -> Result<Self> {
        let Some(mime_type) = image_type(&bytes) else {
            return Err(ErrorCode::InvalidArguments.with(format!(
                "{} is not a PNG, JPEG, GIF or WebP image. Convert it with a command.",
                path.quoted()
            )));
        };
        Ok(Self {
            mime_type,
            path,
            bytes,
        })
    }

    /// Scaled down if it is large. This blocks.
    pub(super) fn data_url(&self) -> Result<String> {
        let scaled = self.scaled().map_err(|error| match error {
            ImageError::Limits(_) => ErrorCode::TooLarge.with(format!(
                "{} has over 120 million pixels. Scale it down with a command.",
                self.path.quoted()
            )),
            error => ErrorCode::InvalidArguments.with(format!(
                "{} is a damaged image ({error}). Use another.",
                self.path.quoted()
            )),
        })?;
        Ok(match scaled {
            Some(jpeg) => data_url("image/jpeg", &jpeg),
            None => data_url(self.mime_type, &self.bytes),
        })
    }

    /// A JPEG that a model can take. `None` if the image will do as it is.
    fn scaled(&self) -> Result<Option<Vec<u8>>, ImageError> {
        let mut decoder = ImageReader::new(Cursor::new(&self.bytes))
            .with_guessed_format()?
            .into_decoder()?;
        let (width, height) = decoder.dimensions();
        let orientation = decoder.orientation()?;
        let rgba_bytes = u64::from(width) * u64::from(height) * 4;
        let mut limits = image::Limits::default();
        limits.max_alloc = Some(MAX_PIXELS * 4);
        limits.reserve(decoder.total_bytes().max(rgba_bytes))?;
        // Model servers ignore a photo's orientation, and some cannot read WebP.
        let is_plain = orientation == image::metadata::Orientation::NoTransforms
            && self.mime_type != "image/webp";
        if is_plain && width.max(height) <= MAX_SIDE && self.bytes.len() <= MAX_SENT_BYTES {
            return Ok(None);
        }
        let _decoding = DECODING.lock();
        let mut image = DynamicImage::from_decoder(decoder)?
            .thumbnail(MAX_SIDE.min(width), MAX_SIDE.min(height));
        image.apply_orientation(orientation);
        // JPEG has no transparency, and black text on nothing must not become black on black.
        let mut on_white =
            image::RgbaImage::from_pixel(image.width(), image.height(), [255; 4].into());
        image::imageops::overlay(&mut on_white, &image, 0, 0);
        let mut jpeg = Vec::new();
        DynamicImage::from(on_white)
            .into_rgb8()
            .write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, 85))?;
        Ok(Some(jpeg))
    }
}
