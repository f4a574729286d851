//! The records that a binary `.ppt` file is made of.

use crate::documents::binary::u32_at;

pub(super) const HEADER_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// The version in its low four bits, and the instance above them.
    pub(super) options: u16,
    pub(super) kind: u16,
    pub(super) body: &'a [u8],
}

impl<'a> Record<'a> {
    pub(super) fn at(bytes: &'a [u8], offset: usize) -> Option<Self> {
        let header = u32_at(bytes, offset)?;
        let length = u32_at(bytes, offset + 4)? as usize;
        Some(Self {
            options: header as u16,
            kind: (header >> 16) as u16,
            body: bytes.get(offset + HEADER_BYTES..)?.get(..length)?,
        })
    }

    pub(super) fn atom(kind: u16, body: &'a [u8]) -> Self {
        Self {
            options: 0,
            kind,
            body,
        }
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let child = Self::at(self.body, offset)?;
            offset += HEADER_BYTES + child.body.len();
            Some(child)
        })
    }

    pub(super) fn child(self, kind: u16) -> Option<Self> {
        self.children().find(|child| child.kind == kind)
    }

    pub(super) fn is_container(self) -> bool {
        self.options & 0xf == 0xf
    }

    pub(super) fn append_to(self, bytes: &mut Vec<u8>) {
        bytes.extend(self.options.to_le_bytes());
        bytes.extend(self.kind.to_le_bytes());
        bytes.extend((self.body.len() as u32).to_le_bytes());
        bytes.extend(self.body);
    }
}
