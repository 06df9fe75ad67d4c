//! Reads through the private memory that a process has written to, to search it.
//!
//! Pages that were never touched are skipped, as reading them would make the kernel map them.
//! Allocators grow a mapping from one end or the other, so all the ends are read first: what a
//! process made early is then found early.

use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;

use anyhow::Result;
use procfs::process::MMPermissions;

use super::{Candidate, Memory, OsProcess, ReadError, Unreachable};

/// How much is read at once. It fits in a processor's second cache.
const PIECE: usize = 256 << 10;
/// What it counts as to find that a piece is empty.
const EMPTY_PIECE_COST: usize = 4 << 10;

/// The bits of an entry of `/proc/PID/pagemap`.
const PRESENT_OR_SWAPPED: u64 = 3 << 62;
const FILE_PAGE: u64 = 1 << 61;

/// Calls `visit` with the address and the bytes of each stretch, until it breaks or `limit` bytes
/// have been read. Stretches that adjoin overlap by a page. Returns whether all were visited.
pub fn visit_private_memory(
    process: &OsProcess,
    mut limit: usize,
    mut visit: impl FnMut(usize, &[u8]) -> ControlFlow<()>,
) -> Result<bool> {
    let (pid, page) = (process.pid, procfs::page_size() as usize);
    let pagemap = File::open(format!("/proc/{pid}/pagemap"));
    let pagemap = pagemap.map_err(|error| Unreachable::explain(pid, error))?;
    let mut mappings = private_mappings(process)?;
    let (mut entries, mut bytes) = (vec![0u64; PIECE / page + 1], vec![0; PIECE + page]);
    let is_written = |entry: &u64| entry & PRESENT_OR_SWAPPED != 0 && entry & FILE_PAGE == 0;
    for round in 0.. {
        mappings.retain(|mapping| round < mapping.len().div_ceil(PIECE));
        if mappings.is_empty() {
            break;
        }
        for mapping in &mappings {
            let mut address = nth_piece(mapping, round);
            let entries = &mut entries[..((mapping.end - address) / page).min(PIECE / page + 1)];
            let place = bytemuck::cast_slice_mut(entries);
            pagemap
                .read_exact_at(place, (address / page * 8) as u64)
                .map_err(|_| ReadError::Gone)?;
            let mut cost = EMPTY_PIECE_COST;
            for run in entries.chunk_by(|left, right| is_written(left) == is_written(right)) {
                let bytes = &mut bytes[..run.len() * page];
                // A stretch that has been unmapped meanwhile has nothing to find.
                if is_written(&run[0]) && process.memory.read_into(address, bytes).is_ok() {
                    cost += bytes.len();
                    if visit(address, bytes).is_break() {
                        return Ok(false);
                    }
                }
                address += bytes.len();
            }
            let Some(left) = limit.checked_sub(cost) else { return Ok(false) };
            limit = left;
        }
    }
    Ok(true)
}

/// The mappings that a heap or a C stack can be in.
pub fn private_mappings(process: &OsProcess) -> Result<Vec<Range<usize>>> {
    // If the process is still alive afterwards, the pid meant it.
    let candidate = Candidate::new(process.pid, false)?.filter(|_| process.is_alive());
    let wanted = MMPermissions::READ | MMPermissions::WRITE | MMPermissions::PRIVATE;
    let maps = candidate.ok_or(ReadError::Gone)?.maps.into_iter();
    let private = maps.filter(|map| map.perms.contains(wanted));
    Ok(private.map(|map| map.address.0 as usize..map.address.1 as usize).collect())
}

/// The address of a piece, counting from the two ends of a mapping in turn.
fn nth_piece(mapping: &Range<usize>, turn: usize) -> usize {
    let last = mapping.len().div_ceil(PIECE) - 1;
    mapping.start + PIECE * if turn.is_multiple_of(2) { turn / 2 } else { last - turn / 2 }
}
