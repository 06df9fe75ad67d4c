//! V8's `.heapsnapshot`, which the Memory panel of Chrome's DevTools opens.
//!
//! It is JSON with two flat arrays of numbers, for nodes and for edges, and a table of strings. It
//! is written as it is made, as it may be larger than the graph.

use std::io::{self, Write};

use foldhash::HashMap;
use serde_json::json;

use super::process_label;
use crate::model::Text;
use crate::model::heap::{Edge, Graph, Heap, Id, Kind, Label, Node, ROOT, Step};

const NODE_FIELDS: [&str; 7] =
    ["type", "name", "id", "self_size", "edge_count", "trace_node_id", "detachedness"];
const NODE_TYPES: [&str; 10] = [
    "hidden",
    "array",
    "string",
    "object",
    "code",
    "closure",
    "regexp",
    "number",
    "native",
    "synthetic",
];
const EDGE_TYPES: [&str; 7] =
    ["context", "element", "property", "internal", "hidden", "shortcut", "weak"];

fn code_of(name: &str, names: &[&str]) -> usize {
    names.iter().position(|known| *known == name).unwrap_or(0)
}

/// The table of strings. The contents of Lua's strings come first, one for each in order, and are
/// not kept here.
struct Strings {
    first: usize,
    places: HashMap<String, usize>,
}

impl Strings {
    fn of(&mut self, text: &str) -> usize {
        let next = self.first + self.places.len();
        self.places
            .get(text)
            .copied()
            .unwrap_or_else(|| *self.places.entry(text.into()).or_insert(next))
    }
}

/// One graph, and where it is in the whole.
struct Part<'a> {
    graph: &'a Graph,
    label: String,
    first_node: usize,
    /// For each node that is a string, its place in the table of strings.
    texts: Vec<u32>,
}

impl Part<'_> {
    fn ids(&self) -> impl Iterator<Item = Id> + use<> {
        0..self.graph.nodes.len() as Id
    }

    /// The string that names the class of a table or userdata: the `__name` in its metatable.
    fn class(&self, id: Id, classes: &mut HashMap<Id, Option<Id>>) -> Option<Id> {
        let graph = self.graph;
        let metatable = graph.edges_of(id).iter().find(|edge| edge.label == Label::Metatable)?.to;
        let is_name = |edge: &&Edge| {
            matches!(edge.label, Label::Field(key) if graph.text(key) == Some(b"__name"))
                && graph.text(edge.to).is_some()
        };
        let find = || graph.edges_of(metatable).iter().find(is_name).map(|edge| edge.to);
        *classes.entry(metatable).or_insert_with(find)
    }

    fn write_nodes(&self, output: &mut dyn Write, strings: &mut Strings) -> io::Result<()> {
        let mut classes = HashMap::default();
        for id in self.ids() {
            let node = self.graph.node(id);
            let mut named = || strings.of(self.graph.name(node.detail));
            let (kind, name) = match node.kind {
                _ if id == ROOT => ("object", strings.of(&self.label)),
                Kind::String => ("string", self.texts[id as usize] as usize),
                Kind::Function => ("closure", named()),
                Kind::Code => ("code", named()),
                Kind::Frame => ("synthetic", named()),
                Kind::Mailbox => ("native", strings.of("mailbox")),
                Kind::Gone => ("synthetic", strings.of("(freed)")),
                Kind::Table | Kind::Userdata | Kind::Thread => match self.class(id, &mut classes) {
                    Some(class) => ("object", self.texts[class as usize] as usize),
                    None => ("object", strings.of(node.kind.name())),
                },
            };
            let (kind, number) =
                (code_of(kind, &NODE_TYPES), (self.first_node + id as usize) * 2 + 1);
            write!(output, "\n,{kind},{name},{number},{},{},0,0", node.bytes, node.edge_count)?;
        }
        Ok(())
    }

    fn write_edges(&self, output: &mut dyn Write, strings: &mut Strings) -> io::Result<()> {
        let mut by_label = HashMap::default();
        for edge in self.ids().flat_map(|id| self.graph.edges_of(id)) {
            let mut words = || strings.of(&Step::join([&Step::of(self.graph, edge)]));
            let (kind, name) = match edge.label {
                Label::Index(index) => ("element", index as usize),
                Label::Field(key) => ("property", self.texts[key as usize] as usize),
                Label::AtScalar(_) | Label::AtObject(_) => ("property", words()),
                Label::Upvalue(name) | Label::Local(name) => {
                    ("context", strings.of(self.graph.name(name)))
                }
                Label::Frame | Label::Active => ("internal", words()),
                label => ("internal", *by_label.entry(label).or_insert_with(words)),
            };
            let to = (self.first_node + edge.to as usize) * NODE_FIELDS.len();
            write!(output, "\n,{},{name},{to}", code_of(kind, &EDGE_TYPES))?;
        }
        Ok(())
    }

    fn write_texts(&self, output: &mut dyn Write) -> io::Result<()> {
        for id in self.ids().filter(|id| self.graph.node(*id).kind == Kind::String) {
            write!(output, "\n,")?;
            match self.graph.text(id) {
                None => write!(output, "\"(withheld)\"")?,
                Some(text) if text.len() > Graph::LONGEST_TEXT => {
                    let start = Text::from(&text[..Graph::LONGEST_TEXT]).escaped(|_| false);
                    serde_json::to_writer(&mut *output, &(start + "..."))?
                }
                Some(text) => serde_json::to_writer(&mut *output, &Text::from(text))?,
            }
        }
        Ok(())
    }
}

/// Writes the heaps, each with the pid of its VM. There must be at least one.
pub fn write(output: &mut dyn Write, heaps: &[(i32, Heap)]) -> io::Result<()> {
    // The first node is the root of all, and the first string is its empty name.
    let (mut parts, mut nodes, mut edges, mut texts) = (Vec::new(), 1, heaps.len(), 1);
    for (pid, Heap { process, identity, graph, .. }) in heaps {
        let place = |node: &Node| {
            let is_string = node.kind == Kind::String;
            texts += u32::from(is_string);
            if is_string { texts - 1 } else { 0 }
        };
        let label = format!("{} of pid {pid}", process_label(*process, identity.as_ref()));
        let texts = graph.nodes.iter().map(place).collect();
        parts.push(Part { graph, label, first_node: nodes, texts });
        nodes += graph.nodes.len();
        edges += graph.nodes.iter().map(|node| node.edge_count as usize).sum::<usize>();
    }
    let meta = json!({
        "node_fields": NODE_FIELDS,
        "node_types": [NODE_TYPES, "string", "number", "number", "number", "number", "number"],
        "edge_fields": ["type", "name_or_index", "to_node"],
        "edge_types": [EDGE_TYPES, "string_or_number", "node"],
        "location_fields": ["object_index", "script_id", "line", "column"],
    });
    let header = json!({ "meta": meta, "node_count": nodes, "edge_count": edges, "trace_function_count": 0 });
    let mut strings = Strings { first: texts as usize, places: HashMap::default() };

    write!(output, "{{\"snapshot\":{header},\n\"nodes\":[")?;
    write!(output, "{},0,1,0,{},0,0", code_of("synthetic", &NODE_TYPES), parts.len())?;
    parts.iter().try_for_each(|part| part.write_nodes(output, &mut strings))?;
    write!(output, "],\n\"edges\":[")?;
    for (index, part) in parts.iter().enumerate() {
        let (comma, to) = (if index == 0 { "" } else { "," }, part.first_node * NODE_FIELDS.len());
        write!(output, "{comma}{},{},{to}", code_of("element", &EDGE_TYPES), index + 1)?;
    }
    parts.iter().try_for_each(|part| part.write_edges(output, &mut strings))?;
    write!(output, "],\n\"locations\":[],\n\"strings\":[\"\"")?;
    parts.iter().try_for_each(|part| part.write_texts(output))?;
    let mut others = Vec::from_iter(strings.places);
    others.sort_unstable_by_key(|(_, place)| *place);
    others.iter().try_for_each(|(text, _)| write!(output, "\n,{}", json!(text)))?;
    writeln!(output, "]}}")
}
