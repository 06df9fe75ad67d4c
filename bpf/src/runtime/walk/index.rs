//! The objects that a walk has found, by address.
//!
//! Objects that are near in the heap are near here too, which a hash of each address would undo.

use foldhash::HashMap;

use super::pages::PAGE;
use crate::model::heap::Id;

/// No two objects start within this many bytes.
const SPACING: usize = 16;

#[derive(Default)]
pub struct Index {
    /// For each page that has objects, the index of its row.
    places: HashMap<usize, usize>,
    rows: Vec<[Id; PAGE / SPACING]>,
    /// The page that was last asked for, and the index of its row.
    last: Option<(usize, usize)>,
}

impl Index {
    /// The id that is kept for the object at `address`. It is 0 until one is stored.
    pub fn entry(&mut self, address: usize) -> &mut Id {
        let page = address / PAGE;
        let row = match self.last {
            Some((last, row)) if last == page => row,
            _ => *self.places.entry(page).or_insert_with(|| {
                self.rows.push([0; _]);
                self.rows.len() - 1
            }),
        };
        self.last = Some((page, row));
        &mut self.rows[row][address % PAGE / SPACING]
    }
}
