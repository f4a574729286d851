//! The fields of a tool's output that mean something to the daemon itself.
//!
//! They are a convention in the JSON, and no part of the `Tool` trait, because a reply is stored as
//! JSON for a retry, and because embedded and bridged tools may give them too.
//!
//! | Field of the output | Meaning |
//! |---|---|
//! | `running: true` | The work has not ended. |
//! | `background: true` | With `running`: the caller asked for a job, and is not waiting for it. |
//! | `media: [..]` | Files to show. The list does not count towards the cap on a reply. |
//! | `media[].data_url` | The image itself, which a model must not be given as text. |
//!
//! A field with a value of another type is ordinary data.

use serde_json::Value;

const RUNNING: &str = "running";
const BACKGROUND: &str = "background";
pub(super) const MEDIA: &str = "media";
const DATA_URL: &str = "data_url";

/// How far a call's work had come when its output was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WorkState {
    Ended,
    /// The work outlasted the caller's wait.
    Running,
    /// The work goes on as a job, as the caller asked.
    Background,
}

impl WorkState {
    pub(crate) fn of(output: &Value) -> Self {
        if output[RUNNING] != true {
            Self::Ended
        } else if output[BACKGROUND] == true {
            Self::Background
        } else {
            Self::Running
        }
    }
}

/// An output's list of media, set aside while the rest is measured and cut.
pub(crate) struct DetachedMedia(Value);

impl DetachedMedia {
    /// Leaves `null` behind, so that the field keeps its place among the others.
    pub(crate) fn take_from(output: &mut Value) -> Option<Self> {
        let media = output.get_mut(MEDIA).filter(|media| media.is_array())?;
        Some(Self(media.take()))
    }

    pub(crate) fn put_back(self, output: &mut Value) {
        output[MEDIA] = self.0;
    }
}

/// An image that an output held inline.
pub(crate) struct Image {
    pub mime_type: String,
    pub base64: String,
}

impl Image {
    /// Removes the `data_url` of each media entry, and gives those that are in base64.
    pub(crate) fn take_all_from(output: &mut Value) -> Vec<Self> {
        let Some(Value::Array(media)) = output.get_mut(MEDIA) else {
            return Vec::new();
        };
        media.iter_mut().filter_map(Self::take_from_entry).collect()
    }

    fn take_from_entry(entry: &mut Value) -> Option<Self> {
        let url = entry.as_object_mut()?.shift_remove(DATA_URL)?;
        let data = url.as_str()?.strip_prefix("data:")?;
        let (mime_type, base64) = data.split_once(";base64,")?;
        Some(Self {
            mime_type: mime_type.to_owned(),
            base64: base64.to_owned(),
        })
    }
}
