//! An object file: where its functions are, how to unwind them, and what they are called.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};
use framehop::ExplicitModuleSectionInfo;
use gimli::{BaseAddresses, CieOrFde, EhFrame, NativeEndian, UnwindSection};
use object::read::elf::ElfFile64;
use object::{Endianness, Object as _, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache};
use vmtrace_provider::layout::ROOT_SECTION;

use crate::model::Text;
use crate::os::path_of;

/// The largest section of unwind tables that is read.
const LARGEST_TABLE: u64 = 256 << 20;
/// How much of a function is searched for tail calls, and how many of those are followed.
const LONGEST_CODE: u64 = 16 << 10;
const MOST_TAIL_CALLS: usize = 16;
/// The opcodes of x86-64's two jumps.
const NEAR_JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;

/// What a file has to do with Lua.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is an interpreter's own program, such as `vmlua`.
    Command,
    /// It is an interpreter's own library.
    Library,
    /// It is a host, with an interpreter linked into it.
    Host,
    Other,
}

/// Addresses here are those that the file's own tables use.
pub struct Object {
    file: File,
    pub tables: ExplicitModuleSectionInfo<Rc<[u8]>>,
    /// The offsets in the file of each segment, and its address.
    segments: Vec<(Range<u64>, u64)>,
    /// The addresses of each function, in order. Even a stripped file has these, for unwinding.
    functions: Vec<Range<u64>>,
    has_provider: bool,
    defines_lua: bool,
}

impl Object {
    pub fn parse(file: File) -> Option<Self> {
        let cache = ReadCache::new(file.try_clone().ok()?);
        let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
        let range = |name| {
            elf.section_by_name(name).map(|it| it.address()..it.address().saturating_add(it.size()))
        };
        let data = |name| {
            let section = elf.section_by_name(name).filter(|it| it.size() <= LARGEST_TABLE)?;
            section.data().ok().map(Rc::from)
        };
        let tables = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..ExplicitModuleSectionInfo::default()
        };
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        let mut symbols = elf.dynamic_symbols().chain(elf.symbols());
        Some(Self {
            segments: segments.collect(),
            functions: functions(&tables).unwrap_or_default(),
            has_provider: range(ROOT_SECTION).is_some(),
            defines_lua: symbols.any(|it| it.is_definition() && it.name() == Ok("lua_settop")),
            tables,
            file,
        })
    }

    /// The address that the start of a mapping of these offsets has in the file's tables.
    pub fn address_of(&self, offsets: Range<u64>) -> Option<u64> {
        // A mapping starts on a page, and so may also hold the end of the segment before.
        let overlap = |(segment, _): &&(Range<u64>, u64)| {
            segment.end.min(offsets.end).saturating_sub(segment.start.max(offsets.start))
        };
        let (segment, address) = self.segments.iter().max_by_key(overlap)?;
        Some(address.wrapping_add(offsets.start).wrapping_sub(segment.start))
    }

    /// The start of the function around an address, or that address if the tables have none.
    pub fn function_start(&self, address: u64) -> u64 {
        let before = &self.functions[..self.functions.partition_point(|it| it.start <= address)];
        before.last().filter(|it| it.contains(&address)).map_or(address, |it| it.start)
    }

    /// The functions that one may jump to. Its code is not decoded: where bytes look like a jump
    /// and lead exactly to the start of another function, they are one.
    fn jumps_from(&self, start: u64) -> Option<Vec<u64>> {
        let starting_at = |start| self.functions.binary_search_by_key(&start, |it| it.start).ok();
        let length = self.functions[starting_at(start)?].end.checked_sub(start)?;
        let offset = self.segments.iter().find_map(|(offsets, address)| {
            let offset = start.checked_sub(*address)?.checked_add(offsets.start)?;
            offsets.contains(&offset).then_some(offset)
        });
        let mut code = vec![0; length.min(LONGEST_CODE) as usize];
        self.file.read_exact_at(&mut code, offset?).ok()?;
        let targets = (0..code.len()).filter_map(|at| {
            let (size, distance) = match code[at..] {
                [NEAR_JUMP, a, b, c, d, ..] => (5, i32::from_le_bytes([a, b, c, d])),
                [SHORT_JUMP, distance] => (2, i32::from(distance as i8)),
                _ => return None,
            };
            start.checked_add_signed(at as i64 + size + i64::from(distance))
        });
        Some(targets.filter(|target| starting_at(*target).is_some()).collect())
    }

    /// `name` is the file's own, without its folders.
    pub fn role(&self, name: &str) -> Role {
        let is_named_for_lua = name.strip_prefix("lib").unwrap_or(name).starts_with("lua");
        match self.has_provider || (self.defines_lua && is_named_for_lua) {
            true if name.contains(".so") => Role::Library,
            true => Role::Command,
            false if self.defines_lua => Role::Host,
            false => Role::Other,
        }
    }
}

fn functions(tables: &ExplicitModuleSectionInfo<Rc<[u8]>>) -> Option<Vec<Range<u64>>> {
    let section = EhFrame::new(tables.eh_frame.as_ref()?, NativeEndian);
    let bases = BaseAddresses::default().set_eh_frame(tables.eh_frame_svma.as_ref()?.start);
    let (mut entries, mut functions) = (section.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(EhFrame::cie_from_offset)
        {
            functions.push(entry.initial_address()..entry.end_address());
        }
    }
    functions.sort_by_key(|function| function.start);
    Some(functions)
}

/// Code that a process has mapped.
pub struct Mapped {
    pub path: Text,
    /// It is `None` for the kernel's vDSO, and for a file that cannot be read.
    pub object: Option<Rc<Object>>,
    pub role: Role,
}

/// A function of the C stack.
#[derive(Clone)]
pub struct Function {
    pub file: Rc<Mapped>,
    pub start: u64,
}

/// What tells a function from all others: a number for its file, and its start.
pub type Place = (usize, u64);

impl Function {
    pub fn place(&self) -> Place {
        let own = Rc::as_ptr(&self.file).addr();
        (self.file.object.as_ref().map_or(own, |object| Rc::as_ptr(object).addr()), self.start)
    }

    /// The places of this function, and of those that may replace it on the stack by tail calls.
    pub fn with_tail_calls(&self) -> Vec<Place> {
        let (mut places, file) = (vec![self.place()], self.place().0);
        for next in 0..MOST_TAIL_CALLS {
            let Some((object, (_, start))) = self.file.object.as_ref().zip(places.get(next)) else {
                break;
            };
            for target in object.jumps_from(*start).unwrap_or_default() {
                if !places.contains(&(file, target)) {
                    places.push((file, target));
                }
            }
        }
        places
    }

    /// The function's name, from the file's debug file if one is installed and matches.
    pub fn symbol(&self, symbolizer: &Symbolizer) -> Option<String> {
        let Some(object) = &self.file.object else { return Some("?".into()) };
        [true, false].into_iter().find_map(|debug_syms| {
            let source = Source::Elf(Elf { debug_syms, ..Elf::new(path_of(&object.file)) });
            let found = symbolizer.symbolize_single(&source, Input::VirtOffset(self.start)).ok()?;
            // A symbol without a size would claim all the stripped functions that follow it.
            let symbol = found.into_sym().filter(|it| it.offset < it.size.unwrap_or(0).max(1))?;
            Some(symbol.name.into_owned())
        })
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.place() == other.place()
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.place().hash(state);
    }
}
