//! What the readers of XML share.

use quick_xml::XmlVersion;
use quick_xml::events::BytesStart;

use super::Failure;

impl From<quick_xml::Error> for Failure {
    fn from(error: quick_xml::Error) -> Self {
        Self::damaged(error)
    }
}

/// The value of the last attribute with this name, whatever its prefix.
pub(super) fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let named = element
        .attributes()
        .flatten()
        .filter(|attribute| attribute.key.local_name().as_ref() == name);
    let value = named.last()?.normalized_value(XmlVersion::Implicit1_0);
    value.ok().map(String::from)
}
