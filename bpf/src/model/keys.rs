//! The groups into which a key splits the events of one subject.

use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};
use vmtrace_provider::points::Frame;

use super::{Identity, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    /// The events have no keys.
    #[default]
    All,
    /// A value of the expression of `--by`, as text.
    Value(Text),
    /// The line that raised an error, and its function.
    Site(Identity),
    /// The keys for which there was no room.
    Other,
    /// The events at which the expression failed.
    Failed,
}

/// The function of a frame in a VM's message, with the frame's line.
pub fn identity_of(frame: &Frame) -> Identity {
    let [name, file, path] = [&frame.name, &frame.file, &frame.path].map(Text::from);
    Identity { name, file, path, line: frame.line }
}

impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => Ok(()),
            Self::Value(text) if text.as_bytes().is_empty() => formatter.write_str("\"\""),
            Self::Value(text) => text.fmt(formatter),
            Self::Site(identity) => identity.fmt(formatter),
            Self::Other => formatter.write_str("(other)"),
            Self::Failed => formatter.write_str("(failed)"),
        }
    }
}

/// The fields that a key adds to a row. `key_kind` tells the row `other` from a value of that name.
impl Serialize for Group {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        let (key, kind) = match self {
            Self::All | Self::Site(_) => return fields.end(),
            Self::Value(text) => (text.clone(), "value"),
            Self::Other => ("other".into(), "other"),
            Self::Failed => ("failed".into(), "failed"),
        };
        fields.serialize_entry("key", &key)?;
        fields.serialize_entry("key_kind", kind)?;
        fields.end()
    }
}
