//! What `top` shows. Processes are only read, so they show even where BPF is refused.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use vmtrace_provider::layout::{ProcessState, RecordKind, Slot};

use crate::commands::profile::{Row, Tally};
use crate::kernel::sampler::{DEEPEST, Sampler, Settings};
use crate::kernel::{Aggregator, Clock, Request};
use crate::reader::{self, Identity};
use crate::render::{SCHEMA, count};
use crate::target::Vm;

const MOST_ROWS: u32 = 50_000;
const SETTINGS: Settings = Settings {
    period: Duration::from_nanos(1_000_000_000 / 199),
    cpu_depth: DEEPEST,
    wait_depth: None,
    by_process: true,
    most_stacks: MOST_ROWS,
};

/// An OS process, and a process in it.
pub type ProcessId = (i32, u64);

/// One interval. The times are null where they cannot be measured.
#[derive(Default, Serialize)]
pub struct Page {
    pub schema: u32,
    pub duration_ns: u64,
    pub os_pids: Vec<i32>,
    pub rates: Option<Rates>,
    pub functions: Vec<Row>,
    pub processes: Vec<ProcessRow>,
    pub notes: Vec<String>,
}

/// Totals for the interval.
#[derive(Default, Serialize)]
pub struct Rates {
    pub cpu_ns: u64,
    pub gc_pauses: u64,
    pub gc_ns: u64,
    pub gc_max_ns: u64,
    pub messages: u64,
}

#[derive(Serialize)]
pub struct ProcessRow {
    pub os_pid: i32,
    pub process: u64,
    #[serde(flatten)]
    pub identity: Identity,
    pub state: String,
    pub cpu_ns: Option<u64>,
    pub heap_bytes: u64,
    pub mailbox: u64,
}

struct Probes {
    sampler: Sampler,
    aggregator: Aggregator,
}

impl Probes {
    fn new() -> Result<Self> {
        let kinds = vec![RecordKind::Gc, RecordKind::Message];
        let request = Request { kinds, flags: Slot::LINGER, ..Request::default() };
        Ok(Self {
            sampler: Sampler::new(SETTINGS)?,
            aggregator: Aggregator::new(request, Clock::Wall, MOST_ROWS)?,
        })
    }
}

pub struct Gatherer {
    /// Or why there are none.
    probes: Result<Probes>,
    /// By the VM's number.
    vms: BTreeMap<u32, Rc<Vm>>,
    /// The last look at the VMs that were detached in this interval.
    departed: BTreeMap<u32, (i32, reader::Result<Vec<ProcessRow>>)>,
    notes: Vec<String>,
}

impl Gatherer {
    pub fn new() -> Self {
        Self {
            probes: Probes::new(),
            vms: BTreeMap::new(),
            departed: BTreeMap::new(),
            notes: Vec::new(),
        }
    }

    pub fn has_vms(&self) -> bool {
        !self.vms.is_empty()
    }

    pub fn attach(&mut self, vm: &Rc<Vm>) {
        self.vms.insert(vm.number, vm.clone());
        let Ok(Probes { sampler, aggregator }) = &mut self.probes else { return };
        if let Err(error) = sampler.attach(vm).and_then(|()| aggregator.attach(vm).map(drop)) {
            self.notes.push(format!("The rates leave out pid {}: {error:#}.", vm.pid));
        }
    }

    pub fn tick(&mut self) -> Result<()> {
        let Ok(Probes { sampler, aggregator }) = &mut self.probes else { return Ok(()) };
        sampler.receive()?;
        aggregator.tick()
    }

    pub fn detach(&mut self, vm: &Vm) -> Result<()> {
        self.vms.remove(&vm.number);
        self.departed.insert(vm.number, (vm.pid, processes(vm)));
        let Ok(Probes { sampler, aggregator }) = &mut self.probes else { return Ok(()) };
        sampler.detach(vm)?;
        sampler.settle(vm, Vec::new(), Instant::now()..Instant::now())?;
        aggregator.detach(vm).map(drop)
    }

    /// What has happened since the last page, which was `period` ago.
    pub fn page(&mut self, period: Duration) -> Result<Page> {
        let duration_ns = period.as_nanos() as u64;
        let mut page =
            Page { schema: SCHEMA, duration_ns, notes: self.notes.clone(), ..Page::default() };
        let cpu = self.measure(&mut page)?;
        let mut looks = std::mem::take(&mut self.departed);
        looks.extend(self.vms.iter().map(|(number, vm)| (*number, (vm.pid, processes(vm)))));
        for (number, (pid, look)) in looks {
            page.os_pids.push(pid);
            let mut rows = look.unwrap_or_else(|error| {
                page.notes.push(format!("Pid {pid} cannot be read: {error}."));
                Vec::new()
            });
            for row in &mut rows {
                row.cpu_ns = page
                    .rates
                    .is_some()
                    .then(|| cpu.get(&(number, row.process)).copied().unwrap_or(0));
            }
            page.processes.append(&mut rows);
        }
        Ok(page)
    }

    /// Fills in the functions and the rates, and returns each process's time on a CPU.
    fn measure(&mut self, page: &mut Page) -> Result<HashMap<(u32, u64), u64>> {
        let mut cpu = HashMap::new();
        let Probes { sampler, aggregator } = match &mut self.probes {
            Ok(_) if page.duration_ns == 0 => return Ok(cpu),
            Ok(probes) => probes,
            Err(error) => {
                page.notes.push(format!("No functions or rates: {error:#}."));
                return Ok(cpu);
            }
        };
        let mut tally = Tally::new(usize::MAX);
        sampler.harvest()?;
        for slice in sampler.slices.drain(..) {
            tally.add_slice(&slice);
            *cpu.entry((slice.vm, slice.process)).or_default() += slice.ns;
        }
        // A view that is left open for weeks must still name new code.
        if sampler.is_full() {
            *sampler = Sampler::new(SETTINGS)?;
            self.vms.values().for_each(|vm| _ = sampler.attach(vm));
        }

        let (harvest, mut rates) =
            (aggregator.harvest()?, Rates { cpu_ns: tally.total_ns(), ..Rates::default() });
        for (key, statistics) in &harvest.rows {
            let events = statistics.histogram.count() + statistics.before_attach;
            if key.kind == RecordKind::Gc as u32 {
                rates.gc_pauses += events;
                rates.gc_ns = rates.gc_ns.saturating_add(statistics.sums[0]);
                rates.gc_max_ns = rates.gc_max_ns.max(statistics.histogram.max());
            } else {
                rates.messages += events;
            }
        }
        if harvest.lost > 0 {
            page.notes
                .push(format!("The rates lack {} events, which were lost.", count(harvest.lost)));
        }
        (page.functions, page.rates) = (tally.rows(), Some(rates));
        Ok(cpu)
    }

    /// The coroutines of a process as `stacks` shows them, or why they cannot be shown.
    pub fn stack(&self, (pid, id): ProcessId) -> String {
        let read = |vm: &Vm| -> reader::Result<Option<String>> {
            let mut reader = vm.reader()?;
            let found = reader.processes()?.into_iter().find(|(_, process)| process.id == id);
            let Some((address, process)) = found else { return Ok(None) };
            Ok(reader.process_view(address, &process)?.map(|view| view.to_string()))
        };
        match self.vms.values().find(|vm| vm.pid == pid).map_or(Ok(None), |vm| read(vm)) {
            Ok(stack) => stack.unwrap_or_else(|| format!("Process {id} has ended.")),
            Err(error) => format!("Process {id} cannot be read: {error}."),
        }
    }
}

fn processes(vm: &Vm) -> reader::Result<Vec<ProcessRow>> {
    let (mut reader, mut rows) = (vm.reader()?, Vec::new());
    for (address, process) in reader.processes()? {
        let process = reader.with_state(address, &process);
        let view = reader.process_summary(&process);
        // The sizes are another's if the process ended meanwhile.
        if process.state != ProcessState::Exited as u32
            && reader.read::<u64>(address)? == process.id
        {
            rows.push(ProcessRow {
                os_pid: vm.pid,
                process: view.id,
                identity: view.identity.unwrap_or_default(),
                state: view.state,
                cpu_ns: None,
                heap_bytes: view.heap_bytes as u64,
                mailbox: view.mailbox as u64,
            });
        }
    }
    Ok(rows)
}
