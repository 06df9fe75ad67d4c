//! Allocation sites: what a table constructor learns from the tables that it has made.
//!
//! Programs add fields after the constructor, often in other functions. So now and then a site keeps
//! the address of a new table, and later counts its keys. The keys that most of these samples have
//! get nodes in the site's [`Template`], and lose them when that stops being so. A site whose
//! template stays the same is sampled less and less often.
//!
//! Nodes in a template cannot be freed apart from their table. So a site stops using its template if
//! its tables outgrow large parts, and stops learning if those that stay alive are the sparse ones.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::ptr::NonNull;

use super::Code;
use crate::core::heap::{Heap, OutOfMemory};
use crate::core::object::{Gc, Header, Str, Table, Template};
use crate::front::bytecode::{Instruction, Source};

/// A key gets a node if it is in `QUORUM` of `SAMPLES` tables.
const SAMPLES: u8 = 8;
const QUORUM: u8 = 6;

/// The most keys that a template can have, and that are counted.
const MOST_KEYS: usize = 16;
const MOST_CANDIDATES: usize = 2 * MOST_KEYS;

/// The largest inline part whose loss does not matter, when it is outgrown.
const SMALL_PART: usize = 8;

/// The most tables between two samples.
const LONGEST_GAP: u16 = 256;

/// How far past a constructor's first instruction its fields are looked for.
const LOOKAHEAD: usize = 160;

pub struct Site {
    /// It is replaced only in [`Site::allocate`], when no handler is using it.
    template: UnsafeCell<Template>,
    array: usize,
    hash: usize,
    /// The template's keys. The first `declared` are the constructor's own.
    keys: RefCell<Vec<Str>>,
    declared: usize,
    /// A table that the site does not keep alive, and the heap's epoch in which it was made.
    sample: Cell<Option<(Gc<Table>, u32)>>,
    /// Each other key of the samples so far, and how many had it.
    votes: RefCell<Vec<(Str, u8)>>,
    samples: Cell<u8>,
    /// How many of the samples so far have outgrown a large inline part. It stays at [`QUORUM`].
    outgrown: Cell<u8>,
    /// Whether a sample has left most of the learnt keys unused.
    has_sparse_tables: Cell<bool>,
    may_learn: Cell<bool>,
    gap: Cell<u16>,
    /// The site of the same code that was made before this one.
    older: Option<NonNull<Site>>,
}

/// The sites of one function. They never move, as words point at them.
#[derive(Default)]
pub struct Sites(Cell<Option<NonNull<Site>>>);

impl Sites {
    pub fn add(&self, site: Site) -> *const Site {
        let site = NonNull::from(Box::leak(Box::new(Site { older: self.0.get(), ..site })));
        self.0.set(Some(site));
        site.as_ptr()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Site> {
        // SAFETY: listed sites are alive.
        let follow = |link: Option<NonNull<Site>>| link.map(|site| unsafe { site.as_ref() });
        std::iter::successors(follow(self.0.get()), move |site| follow(site.older))
    }

    /// # Safety
    /// Nothing refers to the sites.
    pub unsafe fn clear(&self) {
        while let Some(site) = self.0.get() {
            // SAFETY: the caller's promise, and each came from a box.
            self.0.set(unsafe { Box::from_raw(site.as_ptr()) }.older);
        }
    }
}

/// The constant keys that the constructor at `position` stores.
fn declared_keys(code: &Code, position: usize, table: u8, fields: usize) -> Vec<Str> {
    let following = code.prototype.code[position + 1..].iter().take(LOOKAHEAD);
    let stores = following.filter_map(|instruction| match *instruction {
        Instruction::Set { table: target, key, .. } if target == table => Some(key.source()),
        _ => None,
    });
    let mut keys = Vec::new();
    for source in stores.take(fields) {
        if let Source::Constant(index) = source
            && let Some(key) = code.constant(index as usize).as_short_string()
            && !keys.contains(&key)
        {
            keys.push(key);
        }
    }
    keys
}

impl Site {
    /// The site of the constructor at `position`; `None` if its tables are too large for a template.
    pub fn new(heap: &Heap, code: &Code, position: usize) -> Option<Self> {
        let Instruction::NewTable { to, array, hash } = code.prototype.code[position] else {
            return None;
        };
        let (array, hash) = (array as usize, hash as usize);
        if !Template::fits(array, hash) {
            return None;
        }
        let keys = declared_keys(code, position, to, hash);
        Some(Self {
            template: Template::new(heap, array, hash, &keys).ok()?.into(),
            array,
            hash,
            declared: keys.len(),
            keys: keys.into(),
            sample: Cell::new(None),
            votes: RefCell::default(),
            samples: Cell::new(0),
            outgrown: Cell::new(0),
            has_sparse_tables: Cell::new(false),
            may_learn: Cell::new(true),
            gap: Cell::new(2),
            older: None,
        })
    }

    #[inline(always)]
    pub fn template(&self) -> &Template {
        // SAFETY: see the field.
        unsafe { &*self.template.get() }
    }

    pub fn each_reference(&self, mut visit: impl FnMut(Gc<Header>)) {
        let (keys, votes) = (self.keys.borrow(), self.votes.borrow());
        keys.iter().chain(votes.iter().map(|(key, _)| key)).for_each(|key| visit(key.erase()));
    }

    /// Counts the last sample, and makes a table as the next. `countdown` gets the number of tables
    /// to make before this is called again. `code` owns the site.
    #[inline(never)]
    pub fn allocate(
        &self,
        heap: &Heap,
        code: Gc<Code>,
        countdown: &Cell<u16>,
    ) -> Result<Gc<Table>, OutOfMemory> {
        if self.outgrown.get() == QUORUM {
            return Table::with_blocks(heap, self.array, self.hash);
        }
        match self.sample.take() {
            Some((table, epoch)) if epoch == heap.epoch() => {
                heap.barrier_back(code);
                self.count_keys(table);
                if self.samples.get() == SAMPLES {
                    self.revise(heap)?;
                }
            }
            // The sample may have been freed. A shorter wait makes that less likely.
            Some(_) => self.gap.set(self.gap.get().div_ceil(2)),
            None => {}
        }
        let table = self.template().instantiate(heap)?;
        self.sample.set(Some((table, heap.epoch())));
        // A gap that varies cannot keep in step with a pattern in the program.
        countdown.set(self.gap.get() + u16::from(self.samples.get()) % self.gap.get() - 1);
        Ok(table)
    }

    fn count_keys(&self, table: Gc<Table>) {
        self.samples.set(self.samples.get() + 1);
        let has_outgrown = self.array > SMALL_PART && table.array().len() > self.array
            || self.hash > SMALL_PART && table.nodes().len() > MOST_KEYS;
        self.outgrown.update(|count| count + u8::from(has_outgrown));
        self.has_sparse_tables.update(|has| has || table.is_presized() && table.sparse_bytes() > 0);
        if table.nodes().len() > MOST_KEYS {
            return;
        }
        let (keys, mut votes) = (self.keys.borrow(), self.votes.borrow_mut());
        let present = table.nodes().iter().filter(|node| !node.slot().is_nil());
        for key in present.filter_map(|node| node.key().as_short_string()) {
            if let Some((_, count)) = votes.iter_mut().find(|(other, _)| *other == key) {
                *count += 1;
            } else if votes.len() < MOST_CANDIDATES && !keys[..self.declared].contains(&key) {
                votes.push((key, 1));
            }
        }
    }

    fn revise(&self, heap: &Heap) -> Result<(), OutOfMemory> {
        self.samples.set(0);
        self.outgrown.update(|count| if count == QUORUM { count } else { 0 });
        if self.has_sparse_tables.get() && heap.templates_waste_memory() {
            self.may_learn.set(false);
        }
        let mut keys = self.keys.borrow_mut();
        let votes = self.votes.take().into_iter().filter(|&(_, count)| count >= QUORUM);
        let mut chosen = keys[..self.declared].to_vec();
        chosen.extend(votes.map(|(key, _)| key));
        if !self.may_learn.get() || !Template::fits(self.array, chosen.len()) {
            chosen.truncate(self.declared);
        }
        if chosen.len() == keys.len() && chosen.iter().all(|key| keys.contains(key)) {
            self.gap.set((self.gap.get() * 4).min(LONGEST_GAP));
            return Ok(());
        }
        let template = Template::new(heap, self.array, self.hash, &chosen)?;
        // SAFETY: see the field.
        unsafe { *self.template.get() = template };
        *keys = chosen;
        self.gap.set((self.gap.get() * 2).min(LONGEST_GAP));
        Ok(())
    }
}
