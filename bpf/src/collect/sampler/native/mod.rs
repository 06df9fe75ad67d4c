//! The C frames of samples, from what `programs/c_stack.h` sends.
//!
//! | Module | Job |
//! |---|---|
//! | [`object`] | One object file: its unwind tables, and whether Lua is in it |
//! | [`unwind`] | The object files of a process, and the walk of a copied stack |
//! | [`merge`] | Leaves out the interpreter's frames, and puts the others among those of Lua |
//!
//! A sample is unwound at once, so that its copy need not be kept. Its frames are named only at the
//! end, as reading debug files would hold up the ring.

mod merge;
mod object;
mod unwind;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use anyhow::{Result, ensure};
use blazesym::symbolize::Symbolizer;

use crate::model::units::percent;
use crate::model::{Identity, Location, Sample, Stack, StackFrame, Text, pseudo_frame};
use crate::os::FileCache;
use crate::runtime::{Runtime, Unsupported};
use crate::wire::sampler::{C_STACK_BYTES, Key, NativeMessage, PageMessage};
use merge::{CFrame, LuaFrame};
use object::{Function, Object, Place, Role};
use unwind::{AddressSpace, CStack, Pages};

/// A fault gets a note if it affects more than one part in this many of the time.
const NOTABLE_PART: u64 = 10;

pub struct Native {
    files: FileCache<Object>,
    /// The address space of each VM, by its number.
    spaces: HashMap<u32, AddressSpace>,
    /// The pages that have come for the next sample of each thread, by its VM and its id.
    pages: HashMap<(u32, u64), Pages>,
    counts: HashMap<(Key, CStack), u64>,
    most: usize,
    symbolizer: Symbolizer,
    frames: HashMap<Function, Rc<StackFrame>>,
    entries: HashMap<Function, Vec<Place>>,
    total_ns: u64,
    cut_ns: u64,
    /// The time in functions that have no symbol, by their file.
    unnamed_ns: BTreeMap<Text, u64>,
    /// How many samples came when there were `most` different stacks.
    surplus: u64,
}

impl Native {
    pub fn new(most: usize) -> Self {
        Self {
            files: FileCache::default(),
            spaces: HashMap::new(),
            pages: HashMap::new(),
            counts: HashMap::new(),
            most,
            symbolizer: Symbolizer::builder()
                .enable_code_info(false)
                .enable_inlined_fns(false)
                .build(),
            frames: HashMap::new(),
            entries: HashMap::new(),
            total_ns: 0,
            cut_ns: 0,
            unnamed_ns: BTreeMap::new(),
            surplus: 0,
        }
    }

    pub fn attach(&mut self, runtime: &dyn Runtime, finds_native_entries: bool) -> Result<()> {
        let (pid, name) = (runtime.pid(), runtime.name());
        let refusal = |cause: &str| {
            Unsupported(format!(
                "--native cannot trace pid {pid} ({name}): {cause}, or leave out --native"
            ))
        };
        ensure!(cfg!(target_arch = "x86_64"), refusal("it unwinds only x86-64. Use `perf record`"));
        ensure!(
            finds_native_entries,
            refusal("the VM does not show the addresses of its C functions. Upgrade it")
        );
        let space = AddressSpace::new(pid, &mut self.files)?;
        ensure!(
            space.objects().any(|object| object.role != Role::Other),
            refusal(
                "its Lua is linked into a file without symbols, so the interpreter's frames cannot \
                 be told from the host's. Run a build that is not stripped"
            )
        );
        self.spaces.insert(runtime.number(), space);
        Ok(())
    }

    /// Frees all of a VM but what [`merge`](Self::merge) needs.
    pub fn detach(&mut self, vm: u32) {
        self.pages.retain(|(owner, _), _| *owner != vm);
        self.spaces.get_mut(&vm).into_iter().for_each(AddressSpace::close);
    }

    pub fn add_page(&mut self, page: &PageMessage) {
        self.pages.entry((page.header.vm, page.thread)).or_default().add(page);
    }

    /// Unwinds and counts a sample. Returns false if the caller must count it, without C frames.
    pub fn add_sample(&mut self, message: &NativeMessage) -> bool {
        let pages = self.pages.remove(&(message.header.vm, message.thread)).unwrap_or_default();
        let Some(space) = self.spaces.get_mut(&message.header.vm) else { return false };
        let key = (message.key, space.unwind(message, &pages, &mut self.files));
        if self.counts.len() >= self.most && !self.counts.contains_key(&key) {
            self.surplus += 1;
            return false;
        }
        *self.counts.entry(key).or_default() += 1;
        true
    }

    /// Takes the samples that have been counted.
    pub fn take(&mut self) -> Vec<(Key, CStack, u64)> {
        self.counts.drain().map(|((key, c_stack), count)| (key, c_stack, count)).collect()
    }

    /// Makes the whole stack of a sample. `lua` has its frames, with the addresses of C functions.
    pub fn merge(
        &mut self,
        sample: &Sample,
        lua: Vec<(Rc<StackFrame>, u64)>,
        c_stack: &CStack,
    ) -> Stack {
        let space = self.spaces.get(&sample.vm);
        let lua_frame = |(frame, address)| {
            let entries = space.and_then(|space| space.function(address)).map(|function| {
                self.entries.entry(function).or_insert_with_key(Function::with_tail_calls).clone()
            });
            LuaFrame { frame, entries: entries.unwrap_or_default() }
        };
        let mut lua = Vec::from_iter(lua.into_iter().map(lua_frame));
        let mut roots = Vec::from_iter(c_stack.is_cut.then(|| pseudo_frame("C stack cut")));
        // The C frames must end the stack, to have the self time.
        match sample.location {
            Location::Host | Location::OtherThread => roots.extend(sample.location.frame()),
            location => {
                lua.extend(location.frame().map(|frame| LuaFrame { frame, entries: Vec::new() }))
            }
        }
        let c_frames = c_stack.functions.iter().rev().map(|function| self.c_frame(function));
        let merged = merge::merge(&lua, &Vec::from_iter(c_frames), c_stack.is_cut);
        let stack: Stack = roots.into_iter().chain(merged).collect();

        self.total_ns += sample.ns;
        self.cut_ns += if c_stack.is_cut { sample.ns } else { 0 };
        if let Some(last) =
            stack.last().filter(|last| last.is_c && last.function.name.as_bytes().starts_with(b"+"))
        {
            *self.unnamed_ns.entry(last.function.file.clone()).or_default() += sample.ns;
        }
        stack
    }

    fn c_frame(&mut self, function: &Function) -> CFrame {
        let frame = self.frames.entry(function.clone()).or_insert_with(|| {
            let name = function
                .symbol(&self.symbolizer)
                .unwrap_or_else(|| format!("+{:#x}", function.start));
            let function = Identity { file: function.file.path.clone(), ..Identity::named(&name) };
            Rc::new(StackFrame { function, is_c: true, ..StackFrame::default() })
        });
        CFrame { frame: frame.clone(), function: function.place(), role: function.file.role }
    }

    pub fn notes(&self) -> Vec<String> {
        let is_notable = |ns: &u64| *ns > self.total_ns / NOTABLE_PART;
        let unnamed = self.unnamed_ns.iter().filter(|(_, ns)| is_notable(ns)).map(|(file, ns)| {
            format!(
                "{} of the time is in functions of {file} that have no symbol, and are shown by their \
                 address. Install its debug file, which Debian has in a -dbgsym package.",
                percent(*ns, self.total_ns)
            )
        });
        let cut = is_notable(&self.cut_ns).then(|| {
            format!(
                "{} of the samples lack their outer C frames, as some code has no unwind tables or \
                 the C stack is deeper than {} KB.",
                percent(self.cut_ns, self.total_ns),
                C_STACK_BYTES >> 10
            )
        });
        let surplus = (self.surplus > 0).then(|| {
            format!(
                "{} samples have no C frames, for lack of room: raise --max-stacks.",
                self.surplus
            )
        });
        unnamed.chain(cut).chain(surplus).collect()
    }
}
