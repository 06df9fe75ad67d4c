//! What `top` shows. Processes are only read, so they show even where BPF is refused.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use vmtrace_provider::layout::{RecordKind, Slot};

use crate::collect::Aggregator;
use crate::collect::sampler::{Sampler, Settings};
use crate::model::profile::{Row, Tally};
use crate::model::{Clock, Identity, MAX_DEPTH, ProcessView, View};
use crate::os::{self, ReadResult};
use crate::render::{SCHEMA, count};
use crate::runtime::Runtime;
use crate::runtime::provider::Request;

const MOST_ROWS: u32 = 50_000;
const SETTINGS: Settings = Settings {
    period: Duration::from_nanos(1_000_000_000 / 199),
    cpu_depth: MAX_DEPTH,
    wait_depth: None,
    by_process: true,
    most_stacks: MOST_ROWS,
    view: View::FUNCTIONS,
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
    /// Whether any VM has the probes that count pauses and messages.
    #[serde(skip)]
    pub has_events: bool,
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
    /// Whether it has a mailbox, and is not the main process.
    #[serde(skip)]
    pub is_spawned: bool,
    /// Whether every thread of its VM sleeps in the kernel.
    #[serde(skip)]
    pub is_asleep: bool,
}

impl Page {
    pub fn has_messages(&self) -> bool {
        self.processes.iter().any(|row| row.is_spawned || row.mailbox > 0)
            || self.rates.as_ref().is_some_and(|rates| rates.messages > 0)
    }
}

impl ProcessRow {
    /// The state for people, to whom a process that waits in `epoll` is not running.
    pub fn shown_state(&self) -> &str {
        if self.is_asleep && self.state == "running" { "blocked" } else { &self.state }
    }
}

struct Collectors {
    sampler: Sampler,
    aggregator: Aggregator,
}

impl Collectors {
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
    /// The BPF collectors, or the reason why they could not be loaded.
    collectors: Result<Collectors>,
    /// Each VM by its number.
    vms: BTreeMap<u32, Rc<dyn Runtime>>,
    /// The pid and final processes of each VM that was detached in this interval.
    detached: BTreeMap<u32, (i32, ReadResult<Vec<ProcessRow>>)>,
    has_had_probes: bool,
    notes: Vec<String>,
}

impl Gatherer {
    pub fn new() -> Self {
        Self {
            collectors: Collectors::new(),
            vms: BTreeMap::new(),
            detached: BTreeMap::new(),
            has_had_probes: false,
            notes: Vec::new(),
        }
    }

    pub fn has_vms(&self) -> bool {
        !self.vms.is_empty()
    }

    pub fn attach(&mut self, vm: &Rc<dyn Runtime>) {
        self.vms.insert(vm.number(), vm.clone());
        let Ok(Collectors { sampler, aggregator }) = &mut self.collectors else { return };
        let with_probes = vm.clone().with_probes();
        self.has_had_probes |= with_probes.is_ok();
        let time_events = || with_probes.map_or(Ok(()), |vm| aggregator.attach(&vm).map(drop));
        if let Err(error) = sampler.attach(&**vm).and_then(|()| time_events()) {
            self.notes.push(format!("The rates leave out pid {}: {error:#}.", vm.pid()));
        }
    }

    pub fn tick(&mut self) -> Result<()> {
        let Ok(Collectors { sampler, aggregator }) = &mut self.collectors else { return Ok(()) };
        sampler.receive()?;
        aggregator.tick()
    }

    pub fn detach(&mut self, vm: &dyn Runtime) -> Result<()> {
        self.vms.remove(&vm.number());
        self.detached.insert(vm.number(), (vm.pid(), processes(vm)));
        let Ok(Collectors { sampler, aggregator }) = &mut self.collectors else { return Ok(()) };
        sampler.detach(vm.number(), Vec::new(), Instant::now()..Instant::now())?;
        let vm = aggregator
            .leases()
            .map(|lease| lease.vm.clone())
            .find(|other| other.number() == vm.number());
        vm.map_or(Ok(()), |vm| aggregator.detach(&vm).map(drop))
    }

    /// Makes the page for the `period` since the last one.
    pub fn page(&mut self, period: Duration) -> Result<Page> {
        let duration_ns = period.as_nanos() as u64;
        let mut page =
            Page { schema: SCHEMA, duration_ns, notes: self.notes.clone(), ..Page::default() };
        let cpu = self.measure(&mut page)?;
        let mut readings = std::mem::take(&mut self.detached);
        readings
            .extend(self.vms.iter().map(|(number, vm)| (*number, (vm.pid(), processes(&**vm)))));
        for (number, (pid, reading)) in readings {
            page.os_pids.push(pid);
            let mut rows = reading.unwrap_or_else(|error| {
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
        let Collectors { sampler, aggregator } = match &mut self.collectors {
            Ok(_) if page.duration_ns == 0 => return Ok(cpu),
            Ok(collectors) => collectors,
            Err(error) => {
                page.notes.push(format!("No functions or rates: {error:#}."));
                return Ok(cpu);
            }
        };
        let mut tally = Tally::new(usize::MAX, View::FUNCTIONS);
        sampler.collect()?;
        for sample in sampler.samples.drain(..) {
            tally.add_sample(&sample);
            *cpu.entry((sample.vm, sample.process)).or_default() += sample.ns;
        }
        // A view that is left open for weeks must still name new code.
        if sampler.is_full() {
            *sampler = Sampler::new(SETTINGS)?;
            self.vms.values().for_each(|vm| _ = sampler.attach(&**vm));
        }

        let (aggregates, mut rates) =
            (aggregator.collect()?, Rates { cpu_ns: tally.total_ns(), ..Rates::default() });
        rates.has_events = self.has_had_probes;
        for (key, statistics) in &aggregates.rows {
            let events = statistics.histogram.count() + statistics.before_attach;
            if key.kind == RecordKind::Gc as u32 {
                rates.gc_pauses += events;
                rates.gc_ns = rates.gc_ns.saturating_add(statistics.sums[0]);
                rates.gc_max_ns = rates.gc_max_ns.max(statistics.histogram.max());
            } else {
                rates.messages += events;
            }
        }
        if aggregates.lost > 0 {
            page.notes.push(format!(
                "The rates lack {} events, which were lost.",
                count(aggregates.lost)
            ));
        }
        (page.functions, page.rates) = (tally.rows(), Some(rates));
        Ok(cpu)
    }

    /// The coroutines of a process as `stacks` shows them, or why they cannot be shown.
    pub fn stack(&self, (pid, id): ProcessId) -> String {
        let vm = self.vms.values().find(|vm| vm.pid() == pid);
        match vm.map_or(Ok(None), |vm| vm.process_view(id)) {
            Ok(Some(view)) => view.to_string(),
            Ok(None) => format!("Process {id} has ended."),
            Err(error) => format!("Process {id} cannot be read: {error}."),
        }
    }
}

fn processes(vm: &dyn Runtime) -> ReadResult<Vec<ProcessRow>> {
    let is_asleep = os::is_asleep(vm.pid());
    let row = |view: ProcessView| ProcessRow {
        is_spawned: view.has_mailbox && view.id != 1,
        is_asleep,
        os_pid: vm.pid(),
        process: view.id,
        identity: view.identity.unwrap_or_default(),
        state: view.state,
        cpu_ns: None,
        heap_bytes: view.heap_bytes as u64,
        mailbox: view.mailbox as u64,
    };
    Ok(vm.summaries()?.into_iter().map(row).collect())
}
