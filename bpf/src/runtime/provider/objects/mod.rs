//! The heaps of a `vmlua`, read by its own description of its objects.

mod functions;
mod stacks;
mod tables;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use vmtrace_provider::layout::{Coroutine, Heaps, Process};
use vmtrace_provider::objects::{self, Layout};

use super::{Reader, Vm};
use crate::model::heap::{Graph, Heap, Kind, Label, Losses, Scalar};
use crate::os::{Memory, ProcessMemory, ReadError, ReadResult};
use crate::runtime::walk::{self, Decoder, Measure, Object, PAGE, Pages};
use crate::runtime::{Runtime, Unsupported};

type Walk<'a, 'b> = walk::Walk<'a, 'b, ProcessMemory>;

/// The names of types, in the order of the C API.
const TYPES: [&str; 9] =
    ["nil", "booleans", "light userdata", "numbers", "strings", "", "functions", "", "threads"];
/// The registry's keys for the main coroutine and the globals.
const MAIN_KEY: usize = 1;
const GLOBALS_KEY: usize = 2;
/// No mailbox is believed to have more bytes, so that sums cannot overflow.
const LARGEST_MAILBOX: usize = 1 << 44;
/// The error for an object that is not what its reference says. It has been freed since.
const FREED: ReadError = ReadError::Changing("heap");

#[derive(Clone, Copy)]
enum Value {
    Nil,
    Scalar(Scalar),
    Object(Object),
}

impl Value {
    fn object(self) -> Option<Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    fn table(self) -> Option<Object> {
        self.object().filter(|object| object.kind == Kind::Table)
    }
}

/// The sums over all the heaps of a VM.
pub struct HeapTotals {
    pub bytes: u64,
    /// The bytes that the VM has ever allocated. It is too low during a collection, and while a
    /// process ends.
    pub allocated_bytes: u64,
}

impl Vm {
    /// The VM's [`Heaps`], and the layout that they point at.
    pub(super) fn heap_layout(&self) -> Result<(Heaps, Layout)> {
        let (address, pid, name) = (self.reader()?.root.heaps, self.pid(), self.name());
        ensure!(
            address != 0,
            Unsupported(format!(
                "pid {pid} ({name}) does not describe its heap: run the program with the vmlua \
                 that was released with this vmtrace"
            ))
        );
        let heaps: Heaps = self.process.memory.read(address)?;
        ensure!(
            heaps.version == objects::VERSION,
            Unsupported(format!(
                "pid {pid} ({name}) describes its heap in version {}, and this vmtrace knows only \
                 version {}: use the vmtrace that was released with that VM",
                heaps.version,
                objects::VERSION
            ))
        );
        let layout: Layout = self.process.memory.read(heaps.layout)?;
        ensure!(is_plausible(&layout), ReadError::Corrupt("description of its objects"));
        Ok((heaps, layout))
    }

    /// As [`Runtime::each_heap`]. The addresses of the objects that the roots reach
    /// leave `unreached`.
    pub fn walk_heaps(
        &self,
        only: Option<u64>,
        unreached: &mut HashSet<usize>,
        visit: &mut dyn FnMut(Heap),
    ) -> Result<Losses> {
        let (shared, layout) = self.heap_layout()?;
        let (mut reader, mut pages) = (self.reader()?, Pages::new(&self.process.memory));
        let (mut processes, mut losses) = (reader.processes()?, Losses::default());
        processes.retain(|(_, it)| it.current_at != 0 && only.is_none_or(|id| id == it.id));
        for (index, &(address, process)) in processes.iter().enumerate() {
            let summary = reader.process_summary(&process);
            // The heap may grow while it is read.
            let most_bytes = summary.heap_bytes.saturating_mul(4).saturating_add(256 << 20);
            let mut decoder = Objects::new(&layout, &shared, &mut reader, process);
            let mut with_these = losses;
            let graph =
                Walk::new(&mut pages, &mut with_these, unreached, most_bytes).run(&mut decoder);
            // The memory of a process that has ended meanwhile may belong to another.
            let now: Process = self.process.memory.read(address)?;
            if (now.id, now.current_at) != (process.id, process.current_at) {
                continue;
            }
            let mut graph = graph?;
            if shared.withholds_text != 0 {
                graph.withhold_text();
            }
            losses = with_these;
            if index + 1 == processes.len() {
                // The analysis of a large heap needs the room.
                pages = Pages::new(&self.process.memory);
            }
            let (identity, counted_bytes) = (summary.identity, summary.heap_bytes as u64);
            visit(Heap { process: process.id, identity, counted_bytes, graph });
        }
        Ok(losses)
    }

    pub fn heap_totals(&self) -> Result<HeapTotals> {
        let (shared, Layout { global, .. }) = self.heap_layout()?;
        let (mut reader, mut size, mut freed) = (self.reader()?, 0u64, shared.allocated_by_ended);
        for (address, process) in reader.processes()? {
            let start = process.current_at.wrapping_sub(global.current);
            if let Ok(collected) = reader.read::<u64>(start.wrapping_add(global.collected_bytes))
                && let Ok(own_size) = reader.heap_bytes(&process)
                && reader.read::<Process>(address)?.current_at == process.current_at
            {
                size = size.saturating_add(own_size as u64);
                freed = freed.saturating_add(collected);
            }
        }
        Ok(HeapTotals { bytes: size, allocated_bytes: size.saturating_add(freed) })
    }
}

/// Whether the decoder can use a layout with no overflow, and no field outside its type.
fn is_plausible(layout: &Layout) -> bool {
    let Layout { value, node, page, prototype, .. } = *layout;
    let word = size_of::<u64>();
    bytemuck::cast_slice::<_, usize>(std::slice::from_ref(layout))
        .iter()
        .all(|word| *word < 1 << 20)
        && (word..value.size).contains(&value.tag)
        && value.size <= node.size
        && node.key + word <= node.size
        && node.key_tag < node.size
        && node.size <= PAGE
        && [page.granule, page.usual_length, prototype.local_size].iter().all(|size| *size > 0)
}

/// Decodes the objects of one process.
struct Objects<'a, 'b> {
    layout: &'b Layout,
    shared: &'b Heaps,
    reader: &'b mut Reader<'a>,
    process: Process,
    /// What has been read of code and of metatables, by address.
    functions: HashMap<usize, std::rc::Rc<functions::Function>>,
    weaknesses: HashMap<usize, tables::Weakness>,
    /// The address of the main coroutine.
    main: usize,
    /// The addresses in the page that was last found, and the size of its cells.
    last_page: (std::ops::Range<usize>, usize),
    /// Room for the values that are being decoded.
    buffer: Vec<u8>,
    /// The time spent waiting for tables to become steady.
    waited: std::time::Duration,
}

impl<'a, 'b> Objects<'a, 'b> {
    fn new(
        layout: &'b Layout,
        shared: &'b Heaps,
        reader: &'b mut Reader<'a>,
        process: Process,
    ) -> Self {
        let (functions, weaknesses) = Default::default();
        Self {
            layout,
            shared,
            reader,
            process,
            functions,
            weaknesses,
            main: 0,
            last_page: (0..0, 0),
            buffer: Vec::new(),
            waited: Default::default(),
        }
    }

    fn decode(&self, tag: u8, bits: u64) -> Value {
        let (tags, address) = (&self.layout.tags, bits as usize);
        let object = |kind| Value::Object(Object { kind, address });
        match usize::from(tag) {
            tag if tag == tags.nil => Value::Nil,
            tag if tag == tags.short_string || tag == tags.long_string => object(Kind::String),
            tag if tag == tags.table => object(Kind::Table),
            tag if tag == tags.integer => Value::Scalar(Scalar::Integer(bits as i64)),
            tag if tag == tags.float => Value::Scalar(Scalar::Float(f64::from_bits(bits))),
            tag if tag == tags.no || tag == tags.yes => {
                Value::Scalar(Scalar::Boolean(tag == tags.yes))
            }
            tag if tag == tags.closure || tag == tags.native_closure => object(Kind::Function),
            tag if tag == tags.userdata => object(Kind::Userdata),
            tag if tag == tags.coroutine => object(Kind::Thread),
            tag if tag == tags.light_userdata || tag == tags.native => {
                Value::Scalar(Scalar::Address(bits))
            }
            _ => Value::Nil,
        }
    }

    /// The value that `bytes` start with.
    fn value_in(&self, bytes: &[u8]) -> Value {
        self.decode(bytes[self.layout.value.tag], bytemuck::pod_read_unaligned(&bytes[..8]))
    }

    fn value_at(&self, walk: &mut Walk<'_, '_>, address: usize) -> ReadResult<Value> {
        Ok(self
            .decode(walk.pages.field(address, self.layout.value.tag)?, walk.pages.read(address)?))
    }

    /// Adds a reference to each object among `count` values. `label` gets a value's index.
    fn refer_to_values(
        &self,
        walk: &mut Walk<'_, '_>,
        (address, count): (usize, usize),
        mut label: impl FnMut(&mut Walk<'_, '_>, usize) -> Label,
    ) -> ReadResult<()> {
        walk.check_size(count.saturating_mul(self.layout.value.size))?;
        for index in 0..count {
            let place = address.wrapping_add(index * self.layout.value.size);
            if let Value::Object(object) = self.value_at(walk, place)? {
                let label = label(walk, index);
                walk.refer(label, object);
            }
        }
        Ok(())
    }

    /// The bytes that an object of this size takes.
    fn rounded(&self, size: usize) -> usize {
        let page = &self.layout.page;
        if size <= page.largest_cell { size.next_multiple_of(page.granule) } else { size }
    }

    /// The length of the string at `address`, and its start in `buffer`.
    fn string_start<'c>(
        &self,
        walk: &mut Walk<'_, '_>,
        address: usize,
        buffer: &'c mut [u8],
    ) -> ReadResult<(usize, &'c [u8])> {
        let length: usize = walk.pages.field(address, self.layout.string.length)?;
        let kept = length.min(buffer.len());
        walk.pages.read_into(address.wrapping_add(self.layout.string.size), &mut buffer[..kept])?;
        Ok((length, &buffer[..kept]))
    }

    fn string(&self, walk: &mut Walk<'_, '_>, address: usize) -> ReadResult<Measure> {
        let mut buffer = [0; Graph::LONGEST_TEXT + 1];
        let (length, start) = self.string_start(walk, address, &mut buffer)?;
        let bytes = self.rounded(length.saturating_add(self.layout.string.size + 1));
        Ok(Measure { bytes, detail: walk.graph.keep_text(start) })
    }

    fn userdata(&self, walk: &mut Walk<'_, '_>, address: usize) -> ReadResult<Measure> {
        let layout = &self.layout.userdata;
        let count = walk.pages.field::<u32>(address, layout.count)? as usize;
        let length: usize = walk.pages.field(address, layout.length)?;
        self.refer_to_values(walk, (address.wrapping_add(layout.size), count), |walk, index| {
            Label::Other(walk.name(&format!("user value #{}", index + 1)))
        })?;
        match walk.pages.field(address, layout.metatable)? {
            0 => {}
            address => walk.refer(Label::Metatable, Object { kind: Kind::Table, address }),
        }
        let size = length.saturating_add(layout.size + count * self.layout.value.size);
        Ok(Measure { bytes: self.rounded(size), detail: 0 })
    }

    /// Adds the node of the mailbox, if it has any message. `unpacked` holds those that a selective
    /// receive has passed over.
    fn mailbox(&self, walk: &mut Walk<'_, '_>, unpacked: Value) -> ReadResult<()> {
        let length_at = self.process.mailbox_at;
        let count: usize = if length_at == 0 { 0 } else { walk.pages.read(length_at)? };
        if count == 0 {
            return Ok(());
        }
        let [sent, taken]: [usize; 2] =
            walk.pages.field(length_at, self.shared.mailbox_bytes_distance)?;
        if let Some(unpacked) = unpacked.table() {
            let label = Label::Other(walk.name("passed over"));
            walk.refer(label, unpacked);
        }
        let detail = count.try_into().unwrap_or(u32::MAX);
        let bytes = sent
            .saturating_sub(taken)
            .saturating_add(count.saturating_mul(self.shared.message_size))
            .min(LARGEST_MAILBOX);
        let mailbox = walk.add_synthetic(Kind::Mailbox, Measure { bytes, detail });
        let label = Label::Root(walk.name("mailbox"));
        walk.link(label, mailbox);
        Ok(())
    }
}

impl Decoder<ProcessMemory> for Objects<'_, '_> {
    fn roots(&mut self, walk: &mut Walk<'_, '_>) -> ReadResult<()> {
        let layout = self.layout;
        let global = self.process.current_at.wrapping_sub(layout.global.current);
        let registry: usize = walk.pages.field(global, layout.global.registry)?;
        let [modules, unpacked] = self.fields(walk, registry, ["_LOADED", "_PASSED_OVER"])?;
        self.mailbox(walk, unpacked)?;
        for (label, root) in [
            (Label::Globals, self.item(walk, registry, GLOBALS_KEY)?.table()),
            (Label::Modules, modules.table()),
            (
                Label::Root(walk.name("main coroutine")),
                self.item(walk, registry, MAIN_KEY)?.object(),
            ),
            (
                Label::Root(walk.name("registry")),
                Some(Object { kind: Kind::Table, address: registry }),
            ),
        ] {
            root.into_iter().for_each(|root| walk.refer(label, root));
            self.main =
                root.filter(|root| root.kind == Kind::Thread).map_or(self.main, |it| it.address);
        }
        let metatables: [usize; TYPES.len()] =
            walk.pages.field(global, layout.global.metatables)?;
        for (name, address) in TYPES.into_iter().zip(metatables).filter(|(_, it)| *it != 0) {
            let label = Label::Root(walk.name(&format!("metatable of {name}")));
            walk.refer(label, Object { kind: Kind::Table, address });
        }
        // The chain of resumers can change at any moment, and so may be read as a cycle.
        let mut address: usize = walk.pages.read(self.process.current_at)?;
        for _ in 0..u8::MAX {
            let Ok(coroutine) = walk.pages.read::<Coroutine>(address) else { break };
            if address != self.main {
                walk.refer(Label::Active, Object { kind: Kind::Thread, address });
            }
            address = coroutine.resumer;
        }
        Ok(())
    }

    fn expand(&mut self, walk: &mut Walk<'_, '_>, object: Object) -> ReadResult<Measure> {
        let (kinds, address) = (&self.layout.kinds, object.address);
        let found = usize::from(walk.pages.read::<u8>(address)?);
        match object.kind {
            Kind::Table if found == kinds.table => self.table(walk, address),
            Kind::String if found == kinds.short_string || found == kinds.long_string => {
                self.string(walk, address)
            }
            Kind::Function if found == kinds.closure => self.closure(walk, address),
            Kind::Function if found == kinds.native_closure => self.native_closure(walk, address),
            Kind::Userdata if found == kinds.userdata => self.userdata(walk, address),
            Kind::Code if found == kinds.code => self.code(walk, address),
            Kind::Thread if found == kinds.coroutine => self.coroutine(walk, address),
            _ => Err(FREED),
        }
    }
}
