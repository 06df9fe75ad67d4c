//! The objects of one heap, and the strong references between them.

use std::ops::Range;

use crate::model::Identity;

/// The index of a node.
pub type Id = u32;
/// An index into [`Graph::names`].
pub type Name = u32;

/// The node that refers to the roots.
pub const ROOT: Id = 0;

/// The heap of one process.
pub struct Heap {
    pub process: u64,
    pub identity: Option<Identity>,
    /// Its size by the VM's own count, which includes garbage and leaves out messages.
    pub counted_bytes: u64,
    pub graph: Graph,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Table,
    String,
    /// A closure, with the upvalues that it was the first to be found with.
    Function,
    Userdata,
    Thread,
    /// A compiled function.
    Code,
    /// The messages that wait for a process.
    Mailbox,
    /// A call under way, or the root. It has no memory of its own.
    Frame,
    /// An object that was freed before it could be read.
    Gone,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::String => "string",
            Self::Function => "function",
            Self::Userdata => "userdata",
            Self::Thread => "thread",
            Self::Code => "code",
            Self::Mailbox => "message",
            Self::Frame => "frame",
            Self::Gone => "gone",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Node {
    /// 0 if it is no object.
    pub address: u64,
    pub bytes: u64,
    pub first_edge: u32,
    pub edge_count: u32,
    /// The number of entries in a table or a mailbox. The place of a string in [`Graph::texts`], or
    /// 0. The [`Name`] of a function, of code or of a frame.
    pub detail: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub label: Label,
    pub to: Id,
}

/// How one node refers to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Label {
    /// The roots: the table of globals, `package.loaded`, and the others.
    Globals,
    Modules,
    Root(Name),
    /// The value of a table at a key: a string, a small integer, one of [`Graph::scalars`], or
    /// another object.
    Field(Id),
    Index(u32),
    AtScalar(u32),
    AtObject(Id),
    /// A key of a table. Of the many references to the name of a field, a graph keeps only a few.
    Key,
    /// From a weak key to its value, which lives only as long as that key does.
    Ephemeron,
    Metatable,
    Upvalue(Name),
    Local(Name),
    /// A register of a call that is no local at the moment.
    Temporary,
    /// The function that a call runs.
    Callee,
    /// The code of a closure, or of a function that other code defines.
    Code,
    /// A constant of code.
    Constant,
    /// A call that lasts: one in a suspended coroutine, or the outermost of the program.
    Frame,
    /// A call that may return at any moment, or a coroutine that is running.
    Active,
    /// Anything else, in words.
    Other(Name),
}

/// A key that is no object.
#[derive(Clone, Copy)]
pub enum Scalar {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// A light userdata or a builtin function.
    Address(u64),
}

pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// Words that are safe to print.
    pub names: Vec<String>,
    pub scalars: Vec<Scalar>,
    /// For each string, a byte for the length of its start, and then that start.
    texts: Vec<u8>,
}

impl Node {
    pub fn new(kind: Kind, address: u64) -> Self {
        Self { address, bytes: 0, first_edge: 0, edge_count: 0, detail: 0, kind }
    }

    pub fn edge_range(&self) -> Range<usize> {
        self.first_edge as usize..self.first_edge as usize + self.edge_count as usize
    }

    pub fn entries(&self) -> u64 {
        if matches!(self.kind, Kind::Table | Kind::Mailbox) { self.detail.into() } else { 0 }
    }
}

impl Graph {
    /// The most objects that are read of one heap.
    pub const MOST_OBJECTS: usize = 200_000_000;
    /// How many bytes of a string are kept. A longer one keeps one more, to show that it is cut.
    pub const LONGEST_TEXT: usize = 48;

    /// A graph of nothing but its [`ROOT`].
    pub fn new() -> Self {
        Self {
            nodes: vec![Node::new(Kind::Frame, 0)],
            edges: Vec::new(),
            names: vec![String::new()],
            scalars: Vec::new(),
            texts: vec![0],
        }
    }

    pub fn node(&self, id: Id) -> &Node {
        &self.nodes[id as usize]
    }

    pub fn edges_of(&self, id: Id) -> &[Edge] {
        &self.edges[self.node(id).edge_range()]
    }

    pub fn name(&self, name: Name) -> &str {
        &self.names[name as usize]
    }

    /// Keeps the start of a string, and returns the [`detail`](Node::detail) for its node.
    pub fn keep_text(&mut self, bytes: &[u8]) -> u32 {
        let Ok(place) = u32::try_from(self.texts.len()) else { return 0 };
        let kept = &bytes[..bytes.len().min(Self::LONGEST_TEXT + 1)];
        self.texts.push(kept.len() as u8);
        self.texts.extend_from_slice(kept);
        place
    }

    /// The start of a string, unless it is withheld.
    pub fn text(&self, id: Id) -> Option<&[u8]> {
        let node = self.node(id);
        let place = node.detail as usize;
        (node.kind == Kind::String && place != 0)
            .then(|| &self.texts[place + 1..][..self.texts[place].into()])
    }

    /// For each node, whether it is a string that the program's source has, or a module's name.
    pub fn source_words(&self) -> Vec<bool> {
        let mut words = vec![false; self.nodes.len()];
        let constants = self.edges.iter().filter(|edge| edge.label == Label::Constant);
        constants.for_each(|edge| words[edge.to as usize] = true);
        for modules in self.edges_of(ROOT).iter().filter(|edge| edge.label == Label::Modules) {
            for edge in self.edges_of(modules.to) {
                if let Label::Field(key) = edge.label {
                    words[key as usize] = true;
                }
            }
        }
        words
    }

    /// Forgets the contents of strings, except for the names of fields that the source spells out.
    pub fn withhold_text(&mut self) {
        let (words, mut is_kept) = (self.source_words(), vec![false; self.nodes.len()]);
        for edge in &self.edges {
            if let Label::Field(key) = edge.label {
                is_kept[key as usize] = words[key as usize];
            }
        }
        for (node, is_kept) in self.nodes.iter_mut().zip(is_kept) {
            if node.kind == Kind::String && !is_kept {
                node.detail = 0;
            }
        }
    }
}
