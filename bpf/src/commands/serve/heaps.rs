//! The metrics of each VM's heaps. They are read at a scrape, and cost the VM nothing.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::metrics::write_header;
use crate::runtime::Runtime;
use crate::runtime::provider::{HeapTotals, Vm};

/// The last totals of the VMs that run now, by pid and by the VM's number.
#[derive(Default)]
pub struct Heaps(BTreeMap<(i32, u32), HeapTotals>);

impl Heaps {
    /// Reads the VMs, and forgets any other. One that does not describe its heap has no series.
    pub fn update<'a>(&mut self, vms: impl Iterator<Item = &'a Vm>) {
        let earlier = std::mem::take(&mut self.0);
        for vm in vms {
            let key = (vm.pid(), vm.number());
            let Ok(mut totals) = vm.heap_totals() else { continue };
            // Prometheus would take a counter that dips for one that has started again.
            let before = earlier.get(&key).map_or(0, |before| before.allocated_bytes);
            totals.allocated_bytes = totals.allocated_bytes.max(before);
            self.0.insert(key, totals);
        }
    }

    pub fn write(&self, page: &mut String) -> fmt::Result {
        let name = "vmtrace_heap_bytes";
        write_header(page, name, "gauge", "The size of a VM's heaps, garbage included.")?;
        for ((pid, _), totals) in &self.0 {
            writeln!(page, "{name}{{pid=\"{pid}\"}} {}", totals.bytes)?;
        }
        let name = "vmtrace_allocated_bytes_total";
        write_header(page, name, "counter", "The bytes that a VM has allocated since its start.")?;
        for ((pid, _), totals) in &self.0 {
            writeln!(page, "{name}{{pid=\"{pid}\"}} {}", totals.allocated_bytes)?;
        }
        Ok(())
    }
}
