//! Walks a heap from outside, breadth first, while its process runs on.
//!
//! A runtime tells what one object refers to, and this does the rest. Objects must not move.
//!
//! The walk goes a level at a time, in order of address, and reads each level afresh. So an object
//! is read after the reference that led to it, and what stays reachable during the walk is found
//! with its true contents. An object that dies meanwhile may be missed or not.

mod index;
mod pages;

use foldhash::{HashMap, HashSet};

pub use pages::{PAGE, Pages};

use crate::model::heap::{Edge, Graph, Id, Kind, Label, Losses, Name, Node, ROOT, Scalar};
use crate::os::{Memory, ReadError, ReadResult};
use index::Index;

/// The most references that are read of one heap.
const MOST_EDGES: usize = 1_000_000_000;
/// A level with fewer objects is narrow. One lost object there may lose much of the heap.
const NARROW: usize = 512;
/// Below this depth, narrow levels are the links of a list, and share what has been read.
const SHALLOW: usize = 32;
/// How many references to a string as a key are kept. Further ones tell nothing new.
const MOST_KEY_EDGES: u8 = 4;
/// The id of a part of an object, which is no node.
const PART: Id = Id::MAX;

/// A reference to an object.
#[derive(Clone, Copy)]
pub struct Object {
    pub kind: Kind,
    pub address: usize,
}

/// What a runtime has found out about one object, besides its references.
#[derive(Clone, Copy)]
pub struct Measure {
    pub bytes: usize,
    /// See [`Node::detail`].
    pub detail: u32,
}

/// The part of a walk that knows one runtime's objects.
pub trait Decoder<M> {
    /// Adds the references of [`ROOT`].
    fn roots(&mut self, walk: &mut Walk<'_, '_, M>) -> ReadResult<()>;

    /// Adds the references of an object. It fails if the object has been freed.
    fn expand(&mut self, walk: &mut Walk<'_, '_, M>, object: Object) -> ReadResult<Measure>;
}

pub struct Walk<'a, 'b, M> {
    pub pages: &'b mut Pages<'a, M>,
    pub graph: Graph,
    pub losses: &'b mut Losses,
    /// Whether the objects of this level are worth reading until two reads agree.
    pub is_careful: bool,
    /// The addresses that the caller asks about. Those that are reached are taken out.
    unreached: &'b mut HashSet<usize>,
    index: Index,
    names: HashMap<String, Name>,
    key_edges: Vec<u8>,
    /// The first edge that belongs to no node yet.
    open_edge: usize,
    next_level: Vec<(usize, Id)>,
    /// The values in weak-keyed tables whose keys have not been found, by the address of the key.
    waiting: HashMap<usize, Vec<Object>>,
    /// Pairs of a weak key and its value.
    ephemerons: Vec<(Id, Id)>,
    /// How many more bytes of objects can be believed.
    bytes_left: usize,
}

impl<'a, 'b, M: Memory> Walk<'a, 'b, M> {
    /// A walk of a heap whose objects cannot come to more than `most_bytes`.
    pub fn new(
        pages: &'b mut Pages<'a, M>,
        losses: &'b mut Losses,
        unreached: &'b mut HashSet<usize>,
        most_bytes: usize,
    ) -> Self {
        Self {
            pages,
            graph: Graph::new(),
            losses,
            is_careful: true,
            unreached,
            index: Index::default(),
            names: HashMap::default(),
            key_edges: vec![0],
            open_edge: 0,
            next_level: Vec::new(),
            waiting: HashMap::default(),
            ephemerons: Vec::new(),
            bytes_left: most_bytes,
        }
    }

    pub fn run(mut self, decoder: &mut impl Decoder<M>) -> ReadResult<Graph> {
        self.pages.forget();
        decoder.roots(&mut self)?;
        self.close(ROOT, Measure { bytes: 0, detail: 0 });
        let mut level = Vec::new();
        for depth in 0.. {
            std::mem::swap(&mut level, &mut self.next_level);
            if level.is_empty() {
                break;
            }
            level.sort_unstable();
            self.is_careful = depth < SHALLOW && level.len() < NARROW;
            if depth < SHALLOW || level.len() >= NARROW {
                self.pages.forget();
            }
            level.drain(..).try_for_each(|(address, id)| self.expand(decoder, address, id))?;
        }
        self.add_ephemerons();
        Ok(self.graph)
    }

    fn expand(&mut self, decoder: &mut impl Decoder<M>, address: usize, id: Id) -> ReadResult<()> {
        if self.graph.nodes.len() > Graph::MOST_OBJECTS || self.graph.edges.len() > MOST_EDGES {
            self.losses.is_cut = true;
            self.graph.nodes[id as usize].kind = Kind::Gone;
            return Ok(());
        }
        let object = Object { kind: self.graph.node(id).kind, address };
        let measure = decoder.expand(self, object);
        match measure.and_then(|measure| self.check_size(measure.bytes).map(|()| measure)) {
            Ok(measure) => {
                self.bytes_left -= measure.bytes;
                self.close(id, measure);
            }
            Err(ReadError::Gone) => return Err(ReadError::Gone),
            Err(_) => {
                self.start_over();
                self.graph.nodes[id as usize].kind = Kind::Gone;
                return Ok(());
            }
        }
        if !self.waiting.is_empty() {
            for value in self.waiting.remove(&address).unwrap_or_default() {
                let value = self.find(value);
                self.ephemerons.push((id, value));
            }
        }
        Ok(())
    }

    /// Fails if no object of the heap can have so many bytes.
    pub fn check_size(&self, bytes: usize) -> ReadResult<()> {
        if bytes <= self.bytes_left { Ok(()) } else { Err(ReadError::Corrupt("heap")) }
    }

    /// Gives a node the edges that have been added since the last one.
    fn close(&mut self, id: Id, measure: Measure) {
        let first = std::mem::replace(&mut self.open_edge, self.graph.edges.len());
        let node = &mut self.graph.nodes[id as usize];
        (node.first_edge, node.edge_count) = (first as u32, (self.open_edge - first) as u32);
        (node.bytes, node.detail) = (measure.bytes as u64, measure.detail);
    }

    /// Drops the edges of the object that is being read.
    pub fn start_over(&mut self) {
        for edge in self.graph.edges.drain(self.open_edge..) {
            self.key_edges[edge.to as usize] = 0;
        }
    }

    fn add_node(&mut self, kind: Kind, address: usize) -> Id {
        self.graph.nodes.push(Node::new(kind, address as u64));
        self.key_edges.push(0);
        self.graph.nodes.len() as Id - 1
    }

    /// Makes a node that is no object, with the edges that have been added since the last one.
    pub fn add_synthetic(&mut self, kind: Kind, measure: Measure) -> Id {
        let id = self.add_node(kind, 0);
        self.close(id, measure);
        id
    }

    /// The node of an object. A new one will be read with the next level.
    pub fn find(&mut self, object: Object) -> Id {
        let known = *self.index.entry(object.address);
        if known != 0 && known != PART {
            return known;
        }
        let id = self.add_node(object.kind, object.address);
        *self.index.entry(object.address) = id;
        self.next_level.push((object.address, id));
        self.reach(object.address);
        id
    }

    /// Notes that the memory at `address` is in use.
    fn reach(&mut self, address: usize) {
        if !self.unreached.is_empty() {
            self.unreached.remove(&address);
        }
    }

    /// Whether a part that objects share has not been met before. The first object pays for it.
    pub fn claim(&mut self, address: usize) -> bool {
        self.reach(address);
        let entry = self.index.entry(address);
        let is_new = *entry == 0;
        if is_new {
            *entry = PART;
        }
        is_new
    }

    pub fn link(&mut self, label: Label, to: Id) {
        self.graph.edges.push(Edge { label, to });
    }

    pub fn refer(&mut self, label: Label, object: Object) {
        let to = self.find(object);
        self.link(label, to);
    }

    /// Adds a table's strong reference to a key, and returns the label for the value at that key.
    pub fn refer_to_key(&mut self, key: Object) -> Label {
        let id = self.find(key);
        if key.kind != Kind::String {
            self.link(Label::Key, id);
            return Label::AtObject(id);
        }
        if self.key_edges[id as usize] < MOST_KEY_EDGES {
            self.key_edges[id as usize] += 1;
            self.link(Label::Key, id);
        }
        Label::Field(id)
    }

    /// The label for the value at a key that is no object.
    pub fn at_scalar(&mut self, key: Scalar) -> Label {
        if let Scalar::Integer(index @ 0..=0xffff_ffff) = key {
            return Label::Index(index as u32);
        }
        self.graph.scalars.push(key);
        Label::AtScalar(self.graph.scalars.len() as u32 - 1)
    }

    /// Adds an entry of a table with weak keys. Its value is reached if its key ever is.
    pub fn refer_through(&mut self, key: Object, value: Object) {
        match *self.index.entry(key.address) {
            0 | PART => self.waiting.entry(key.address).or_default().push(value),
            key => {
                let value = self.find(value);
                self.ephemerons.push((key, value));
            }
        }
    }

    /// Moves the edges of each weak key to the end, where there is room for more.
    fn add_ephemerons(&mut self) {
        let mut ephemerons = std::mem::take(&mut self.ephemerons);
        ephemerons.sort_unstable();
        for of_key in ephemerons.chunk_by(|left, right| left.0 == right.0) {
            let (key, node) = (of_key[0].0, *self.graph.node(of_key[0].0));
            if node.kind != Kind::Gone {
                self.graph.edges.extend_from_within(node.edge_range());
                of_key.iter().for_each(|(_, value)| self.link(Label::Ephemeron, *value));
                self.close(key, Measure { bytes: node.bytes as usize, detail: node.detail });
            }
        }
    }

    /// The number for some words, which must be safe to print.
    pub fn name(&mut self, words: &str) -> Name {
        if let Some(name) = self.names.get(words) {
            return *name;
        }
        self.graph.names.push(words.into());
        *self.names.entry(words.into()).or_insert(self.graph.names.len() as Name - 1)
    }
}
