//! Paths in Lua's own words, such as `package.loaded.cart.add > upvalue cache`.

use vmtrace_provider::reader::steers_a_terminal;

use super::{Edge, Graph, Id, Kind, Label, Scalar};
use crate::model::Text;

const KEYWORDS: [&str; 22] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if", "in",
    "local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];

/// One step of a path. Its text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Globals,
    /// `.name`
    Field(String),
    /// `[key]`, with the key as Lua would write it.
    Index(String),
    /// `[*]`: any of many keys.
    Any,
    /// What Lua has no syntax for, such as `upvalue cache`.
    Words(String),
}

impl Step {
    pub fn of(graph: &Graph, edge: &Edge) -> Self {
        let words = |text: &str| Self::Words(text.into());
        match edge.label {
            Label::Globals => Self::Globals,
            Label::Modules => words("package.loaded"),
            Label::Root(name) | Label::Other(name) => words(graph.name(name)),
            Label::Field(key) => match graph.text(key).filter(|text| is_name(text)) {
                Some(name) => Self::Field(Text::from(name).to_string()),
                None => Self::Index(key_text(graph, key)),
            },
            Label::Index(index) => Self::Index(index.to_string()),
            Label::AtScalar(index) => Self::Index(match graph.scalars[index as usize] {
                Scalar::Boolean(truth) => truth.to_string(),
                Scalar::Integer(integer) => integer.to_string(),
                Scalar::Float(float) => format!("{float:?}"),
                Scalar::Address(address) => format!("userdata: {address:#x}"),
            }),
            Label::AtObject(key) => Self::Index(key_text(graph, key)),
            Label::Key => words("key"),
            Label::Ephemeron => words("value in a weak-keyed table"),
            Label::Metatable => words("metatable"),
            Label::Upvalue(name) => Self::Words(format!("upvalue {}", graph.name(name))),
            Label::Local(name) => Self::Words(format!("local {}", graph.name(name))),
            Label::Temporary => words("temporary"),
            Label::Callee => words("function"),
            Label::Code => words("code"),
            Label::Constant => words("constant"),
            Label::Frame | Label::Active => match graph.node(edge.to) {
                frame if frame.kind == Kind::Frame => words(graph.name(frame.detail)),
                _ => words("running coroutine"),
            },
        }
    }

    /// Whether it is the key of one entry of a table.
    pub fn is_entry(&self) -> bool {
        matches!(self, Self::Field(_) | Self::Index(_))
    }

    /// The steps as one path.
    pub fn join<'a>(steps: impl IntoIterator<Item = &'a Self>) -> String {
        let (mut path, mut is_at_globals) = (String::new(), false);
        for step in steps {
            match step {
                Self::Globals => path += "_G",
                Self::Field(name) if is_at_globals => path.clone_from(name),
                Self::Field(name) => path += &format!(".{name}"),
                Self::Index(key) => path += &format!("[{key}]"),
                Self::Any => path += "[*]",
                Self::Words(words) if path.is_empty() => path += words,
                Self::Words(words) => path += &format!(" > {words}"),
            }
            is_at_globals = *step == Self::Globals;
        }
        path
    }
}

/// Whether a string can follow a dot.
pub fn is_name(text: &[u8]) -> bool {
    text.len() <= Graph::LONGEST_TEXT
        && text.first().is_some_and(|first| !first.is_ascii_digit())
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        && !KEYWORDS.iter().any(|keyword| keyword.as_bytes() == text)
}

/// A string as a Lua literal, or another object as `tostring` shows it.
fn key_text(graph: &Graph, key: Id) -> String {
    let node = graph.node(key);
    let Some(text) = graph.text(key) else {
        return format!("{}: {:#x}", node.kind.name(), node.address);
    };
    let (kept, rest) = text.split_at(text.len().min(Graph::LONGEST_TEXT));
    let is_special = |letter: char| steers_a_terminal(letter) || matches!(letter, '"' | '\\');
    format!(
        "\"{}\"{}",
        Text::from(kept).escaped(is_special),
        if rest.is_empty() { "" } else { "..." }
    )
}
