//! Every process and coroutine of a VM, at about one moment.
//!
//! What cannot be read in one process is noted there, and costs the others nothing.

use std::collections::HashSet;
use std::rc::Rc;

use super::stack::{COROUTINE_LIST, TRIES};
use super::{Call, Error, Identity, Memory, Reader, Result, Visited};
use crate::layout::{Coroutine, CoroutineStatus, Process, ProcessState};

/// Every process of a VM. Its `Display` is the text report, in which identical stacks are grouped.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub processes: Vec<ProcessView>,
}

#[derive(Clone, Debug)]
pub struct ProcessView {
    pub id: u64,
    /// The registered name or else the entry function, if it has either.
    pub identity: Option<Identity>,
    /// The name of a [`ProcessState`], or [`Process::IN_HOST`].
    pub state: String,
    /// False for a process that can get no messages, as in a program that does not use processes.
    pub has_mailbox: bool,
    pub mailbox: usize,
    pub heap_bytes: usize,
    /// The current one, those that wait for it, and then the others by id. Dead ones are left out.
    pub coroutines: Vec<CoroutineView>,
    /// Why something is missing.
    pub incomplete: Option<String>,
}

#[derive(Clone, Debug)]
pub struct CoroutineView {
    pub id: u64,
    pub status: CoroutineStatus,
    /// Innermost first.
    pub calls: Vec<Rc<Call>>,
}

impl CoroutineView {
    fn new(id: u64, status: CoroutineStatus, mut calls: Vec<Rc<Call>>) -> Self {
        calls.reverse();
        Self { id, status, calls }
    }
}

impl<M: Memory> Reader<'_, M> {
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let mut processes = Vec::new();
        for (address, process) in self.processes()? {
            processes.extend(self.process_view(address, &process)?);
        }
        Ok(Snapshot { processes })
    }

    /// A process [with its state](Self::with_state), and without its coroutines.
    pub fn process_summary(&mut self, process: &Process) -> ProcessView {
        let state = match ProcessState::from_code(process.state) {
            _ if process.is_in_host() => Process::IN_HOST.into(),
            state => state.map_or_else(|| "unknown".into(), ProcessState::name),
        };
        ProcessView {
            id: process.id,
            identity: (process.name | process.entry != 0).then(|| self.process_identity(process)),
            state,
            has_mailbox: process.mailbox_at != 0,
            mailbox: self.word_at(process.mailbox_at).unwrap_or(0),
            heap_bytes: self.heap_bytes(process).unwrap_or(0),
            coroutines: Vec::new(),
            incomplete: None,
        }
    }

    /// The size of a process's heap. The VM moves both of its words when it plans a collection, so
    /// they are read until the first stays the same.
    pub fn heap_bytes(&mut self, process: &Process) -> Result<usize> {
        const TRIES: usize = 4;
        let (mut threshold, mut size) = (self.word_at(process.heap_bytes_at)?, 0);
        for _ in 0..TRIES {
            size = threshold.wrapping_sub(self.word_at(process.heap_credit_at)?);
            let again = self.word_at(process.heap_bytes_at)?;
            if std::mem::replace(&mut threshold, again) == again {
                break;
            }
        }
        Ok((size as isize).max(0) as usize)
    }

    /// A process with its coroutines, or `None` if it has ended.
    pub fn process_view(
        &mut self,
        address: usize,
        process: &Process,
    ) -> Result<Option<ProcessView>> {
        let process = &self.with_state(address, process);
        let mut view = self.process_summary(process);
        let current = self.add_current(process, &mut view);
        let others = self.add_others(process, &mut view);
        match current.and(others) {
            Err(Error::Gone) => return Err(Error::Gone),
            Err(error) => view.incomplete = Some(error.to_string()),
            Ok(()) => {}
        }
        // Between two calls from its host, a process has no running coroutine.
        if process.is_in_host() {
            view.coroutines.retain(|it| it.status != CoroutineStatus::Running);
        }
        // If the process ended meanwhile, the memory that was read may belong to another.
        let is_alive = self.memory.read::<u64>(address)? == process.id;
        Ok((is_alive && process.state != ProcessState::Exited as u32).then_some(view))
    }

    fn add_current(&mut self, process: &Process, view: &mut ProcessView) -> Result<()> {
        let chain = self.chain(process)?;
        if chain.is_cut {
            view.incomplete = Some("deeper calls came and went too fast to be read".into());
        }
        // The stored statuses were read at different moments, so the chain decides them.
        let mut status = CoroutineStatus::Running;
        for (coroutine, calls) in chain.coroutines.into_iter().rev() {
            view.coroutines.push(CoroutineView::new(coroutine.id, status, calls));
            status = CoroutineStatus::Normal;
        }
        Ok(())
    }

    fn add_others(&mut self, process: &Process, view: &mut ProcessView) -> Result<()> {
        let current = view.coroutines.len();
        let mut seen = view.coroutines.iter().map(|coroutine| coroutine.id).collect();
        let mut outcome = Ok(());
        for _ in 0..TRIES {
            outcome = self.follow_list(process, view, &mut seen);
            if !matches!(outcome, Err(Error::Changing(_) | Error::Unmapped(_))) {
                break;
            }
        }
        view.coroutines[current..].sort_by_key(|coroutine| coroutine.id);
        outcome
    }

    /// Adds the coroutines that are not yet `seen`. It fails if a coroutine does not point back at
    /// the one before it, which means that one was freed during the walk.
    fn follow_list(
        &mut self,
        process: &Process,
        view: &mut ProcessView,
        seen: &mut HashSet<u64>,
    ) -> Result<()> {
        let (mut previous, mut next) = (0, self.word_at(process.coroutines_at)?);
        let mut visited = Visited::of(COROUTINE_LIST);
        while next != 0 {
            visited.add(next)?;
            let coroutine: Coroutine = self.read(next)?;
            let status = CoroutineStatus::from_code(coroutine.status)
                .filter(|_| coroutine.id != 0 && (previous == 0 || coroutine.previous == previous))
                .ok_or(Error::Changing(COROUTINE_LIST))?;
            if status != CoroutineStatus::Dead && !seen.contains(&coroutine.id) {
                // Another coroutine was running when the chain was read.
                let status = match status {
                    CoroutineStatus::Running if coroutine.resumer != 0 => {
                        CoroutineStatus::Suspended
                    }
                    CoroutineStatus::Running if !seen.is_empty() => CoroutineStatus::Normal,
                    status => status,
                };
                let frames = self.frames(next)?;
                view.coroutines.push(CoroutineView::new(
                    coroutine.id,
                    status,
                    self.calls(&frames)?,
                ));
                seen.insert(coroutine.id);
            }
            (previous, next) = (next, coroutine.next);
        }
        Ok(())
    }
}
