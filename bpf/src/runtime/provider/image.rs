//! The ELF file that holds the provider: where its root is, and its probes.

use std::cell::RefCell;
use std::fs::File;
use std::rc::Rc;

use object::elf::FileHeader64;
use object::read::elf::{ElfFile64, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSegment, ReadCache};
use vmtrace_provider::layout::ROOT_SECTION;

use super::channel::Channel;
use crate::model::Text;

const LARGEST_NOTES: u64 = 1 << 20;

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<&'a File>>;

/// An executable or shared library, kept open so that deleting or replacing it changes nothing.
pub struct Image {
    pub file: File,
    pub root_offset: u64,
    pub probes: Vec<Probe>,
    /// It is there while this tracer follows the forks of the image's VMs.
    channel: RefCell<Option<Rc<Channel>>>,
}

/// A USDT probe with a semaphore.
pub struct Probe {
    pub provider: Text,
    pub name: Text,
    /// Where the arguments are, such as `-8@%rdi`.
    pub arguments: Text,
    pub site_offset: u64,
    pub semaphore_offset: u64,
    /// How far the semaphore is from the root in memory, modulo the address space.
    pub semaphore_distance: usize,
}

impl Image {
    /// Returns `None` unless this is an ELF file with the provider in it.
    pub fn parse(file: File) -> Option<Self> {
        let cache = ReadCache::new(&file);
        let elf = Elf::parse(&cache).ok()?;
        let root = elf.section_by_name(ROOT_SECTION)?.address();
        let (root_offset, probes) =
            (file_offset(&elf, root)?, probes(&elf, root).unwrap_or_default());
        drop(elf);
        Some(Self { file, root_offset, probes, channel: RefCell::default() })
    }

    pub(super) fn channel(&self) -> Option<Rc<Channel>> {
        self.channel.borrow().clone()
    }

    pub(super) fn set_channel(&self, channel: Option<Rc<Channel>>) {
        self.channel.replace(channel);
    }

    pub fn probe(&self, provider: &str, name: &str) -> Option<&Probe> {
        let is = |text: &Text, wanted: &str| text.as_bytes() == wanted.as_bytes();
        self.probes.iter().find(|probe| is(&probe.provider, provider) && is(&probe.name, name))
    }
}

fn file_offset(elf: &Elf<'_>, address: u64) -> Option<u64> {
    elf.segments().find_map(|segment| {
        let (start, size) = segment.file_range();
        address.checked_sub(segment.address()).filter(|inside| *inside < size)?.checked_add(start)
    })
}

fn probes(elf: &Elf<'_>, root: u64) -> Option<Vec<Probe>> {
    let section =
        elf.section_by_name(".note.stapsdt").filter(|notes| notes.size() <= LARGEST_NOTES)?;
    let mut notes: object::read::elf::NoteIterator<'_, FileHeader64<Endianness>> =
        section.elf_section_header().notes(elf.endian(), elf.data()).ok()??;
    let mut probes = Vec::new();
    while let Ok(Some(note)) = notes.next() {
        probes.extend(probe(elf, root, note.desc()));
    }
    Some(probes)
}

/// A note holds the addresses of the site, of a base and of the semaphore, then three C strings.
fn probe(elf: &Elf<'_>, root: u64, note: &[u8]) -> Option<Probe> {
    let (addresses, texts) = note.split_at_checked(size_of::<[u64; 3]>())?;
    let [site, _, semaphore]: [u64; 3] = bytemuck::pod_read_unaligned(addresses);
    let mut texts = texts.split(|byte| *byte == 0).map(Text::from);
    Some(Probe {
        provider: texts.next()?,
        name: texts.next()?,
        arguments: texts.next()?,
        site_offset: file_offset(elf, site)?,
        semaphore_offset: file_offset(elf, semaphore).filter(|_| semaphore != 0)?,
        semaphore_distance: semaphore.wrapping_sub(root) as usize,
    })
}
