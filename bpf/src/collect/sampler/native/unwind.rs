//! Walks a copy of a C stack by the unwind tables of a process's files, so without frame pointers.

use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Module, Unwinder};
use procfs::process::{MMPermissions, MMapPath};

use super::object::{Function, Mapped, Object, Role};
use crate::kernel::decode;
use crate::model::MAX_DEPTH;
use crate::os::{Candidate, FileCache, ReadError};
use crate::wire::sampler::{C_STACK_BYTES, C_STACK_PAGE, CFrame, NativeMessage, PageMessage};

/// The mappings are read again after this long, in case a library has replaced another.
const MAPS_LIFETIME: Duration = Duration::from_secs(1);
/// An address that is in no file makes them be read again, but not more often than this.
const MAPS_PAUSE: Duration = Duration::from_millis(5);

/// The copy of one stack.
#[derive(Default)]
pub struct Pages(HashMap<u64, Box<[u8]>>);

impl Pages {
    pub fn add(&mut self, page: &PageMessage) {
        // The sample that the earlier pages were for has been lost.
        if self.0.len() >= C_STACK_BYTES / C_STACK_PAGE
            || self.0.keys().any(|at| *at >= page.address)
        {
            self.0.clear();
        }
        self.0.insert(page.address, page.bytes.into());
    }

    fn word(&self, address: u64) -> Option<u64> {
        let offset = address % C_STACK_PAGE as u64;
        decode(&self.0.get(&(address - offset))?[offset as usize..])
    }
}

#[derive(PartialEq, Eq, Hash)]
pub struct CStack {
    /// Innermost first.
    pub functions: Vec<Function>,
    /// Whether the outer frames are missing.
    pub is_cut: bool,
}

struct Mapping {
    addresses: Range<u64>,
    /// What is added to an address of the file's tables in this process.
    bias: u64,
    /// It is `None` for code that a JIT compiler has made.
    file: Option<Rc<Mapped>>,
}

/// The code that one process has mapped.
pub struct AddressSpace {
    pid: i32,
    /// In order of address.
    mappings: Vec<Mapping>,
    read_at: Instant,
    /// It is `None` once the process is no longer sampled.
    unwinder: Option<(UnwinderX86_64<Rc<[u8]>>, CacheX86_64)>,
}

impl AddressSpace {
    pub fn new(pid: i32, files: &mut FileCache<Object>) -> Result<Self> {
        let mut space = Self { pid, mappings: Vec::new(), read_at: Instant::now(), unwinder: None };
        space.read_mappings(files)?;
        Ok(space)
    }

    fn read_mappings(&mut self, files: &mut FileCache<Object>) -> Result<()> {
        self.read_at = Instant::now();
        let candidate = Candidate::new(self.pid, false)?.filter(|it| !it.maps.0.is_empty());
        let candidate = candidate.ok_or(ReadError::Gone)?;
        let (mut mappings, mut unwinder) = (Vec::new(), UnwinderX86_64::new());
        for map in candidate.maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
            let addresses = map.address.0..map.address.1;
            let object = files.get(&candidate, map, Object::parse)?;
            let offsets = map.offset..map.offset.saturating_add(addresses.end - addresses.start);
            let start = object.as_ref().and_then(|object| object.address_of(offsets));
            let bias = addresses.start.wrapping_sub(start.unwrap_or(0));
            if let Some(object) = &object {
                unwinder.add_module(Module::new(
                    String::new(),
                    addresses.clone(),
                    bias,
                    object.tables.clone(),
                ));
            }
            let file = match &map.pathname {
                MMapPath::Path(path) => {
                    let name = path.file_name().unwrap_or_default().to_string_lossy();
                    let role = object.as_ref().map_or(Role::Other, |object| object.role(&name));
                    Some(Mapped { path: path.as_os_str().as_bytes().into(), object, role })
                }
                MMapPath::Vdso => Some(Mapped { path: "[vdso]".into(), object, role: Role::Other }),
                _ => None,
            };
            mappings.push(Mapping { addresses, bias, file: file.map(Rc::new) });
        }
        // A file that has no object is known by its `Mapped`, which must therefore stay the same.
        for mapping in
            mappings.iter_mut().filter(|it| it.file.as_ref().is_some_and(|it| it.object.is_none()))
        {
            let old = self
                .mapping(mapping.addresses.start)
                .filter(|old| old.addresses == mapping.addresses);
            mapping.file = old.and_then(|old| old.file.clone()).or(mapping.file.take());
        }
        (self.mappings, self.unwinder) = (mappings, Some((unwinder, CacheX86_64::new())));
        Ok(())
    }

    pub fn close(&mut self) {
        self.unwinder = None;
    }

    pub fn objects(&self) -> impl Iterator<Item = &Mapped> {
        self.mappings.iter().filter_map(|mapping| mapping.file.as_deref())
    }

    fn mapping(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.addresses.contains(&address))
    }

    pub fn function(&self, address: u64) -> Option<Function> {
        let Mapping { bias, file, .. } = self.mapping(address)?;
        let file = file.clone()?;
        let start = file.object.as_ref().map(|it| it.function_start(address.wrapping_sub(*bias)));
        Some(Function { file, start: start.unwrap_or(0) })
    }

    pub fn unwind(
        &mut self,
        sample: &NativeMessage,
        pages: &Pages,
        files: &mut FileCache<Object>,
    ) -> CStack {
        let stack = self.walk(sample, pages);
        let lifetime = if stack.is_cut { MAPS_PAUSE } else { MAPS_LIFETIME };
        // If the process has just ended, its last mappings serve its last samples.
        let is_due = self.unwinder.is_some() && self.read_at.elapsed() > lifetime;
        if is_due && self.read_mappings(files).is_ok() { self.walk(sample, pages) } else { stack }
    }

    fn walk(&mut self, sample: &NativeMessage, pages: &Pages) -> CStack {
        let mut stack = CStack { functions: Vec::new(), is_cut: true };
        let Some((unwinder, mut cache)) = self.unwinder.take() else { return stack };
        let registers_of = |frame: CFrame| UnwindRegsX86_64::new(frame.ip, frame.sp, frame.bp);
        let mut registers = registers_of(sample.innermost);
        let mut next = Some(FrameAddress::from_instruction_pointer(sample.innermost.ip));
        while let Some(address) = next.filter(|_| stack.functions.len() < MAX_DEPTH as usize) {
            let Some(function) = self.function(address.address_for_lookup()) else {
                let caller = sample.interpreter_caller;
                let is_compiled = self.mapping(address.address_for_lookup()).is_some();
                next = FrameAddress::from_return_address(caller.ip)
                    .filter(|_| is_compiled && caller.sp > registers.sp());
                registers = registers_of(caller);
                // The interpreter's frame parts the code that a trace calls from the code that entered it.
                let interpreter = self
                    .mappings
                    .iter()
                    .filter_map(|it| it.file.clone())
                    .find(|it| it.role != Role::Other);
                stack.functions.extend(
                    interpreter.filter(|_| next.is_some()).map(|file| Function { file, start: 0 }),
                );
                continue;
            };
            stack.functions.push(function);
            let mut read = |address| pages.word(address).ok_or(());
            let caller = unwinder.unwind_frame(address, &mut registers, &mut cache, &mut read);
            stack.is_cut = caller != Ok(None);
            next = caller.ok().flatten().and_then(FrameAddress::from_return_address);
        }
        self.unwinder = Some((unwinder, cache));
        stack
    }
}
