//! The process table and the registry of names.
//!
//! A process is listed from its spawn until its heap is gone, by when its outcome is stored. A pid
//! counts as issued only once it is listed, or a program that guessed it would take it for one that
//! has ended. The lock of the names is taken before that of a task.

use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashMap;

use super::MAIN_PROCESS;
use super::fork::Held;
use super::outcome::{self, ExitStatus, Outcome};
use super::settings::settings;
use super::task::{Pid, Task};

static PROCESSES: LazyLock<RwLock<ProcessTable>> = LazyLock::new(RwLock::default);
static NAMES: LazyLock<RwLock<Names>> = LazyLock::new(RwLock::default);

type Names = HashMap<Box<[u8]>, Pid>;

#[derive(Default)]
struct ProcessTable {
    tasks: HashMap<Pid, Arc<Task>>,
    /// How many pids after the main process's have been reserved.
    issued: Pid,
    /// The reserved pids whose spawn is under way, and those whose spawn has failed.
    reserved: Vec<Pid>,
    spare: Vec<Pid>,
}

/// A pid that is reserved for a spawn. If the spawn fails, the next one reuses the pid.
pub struct Reservation(Pid);

impl Reservation {
    pub fn new() -> Self {
        let mut table = write(&PROCESSES);
        let id = table.spare.pop().unwrap_or_else(|| {
            table.issued += 1;
            MAIN_PROCESS + table.issued
        });
        table.reserved.push(id);
        Self(id)
    }

    pub fn id(&self) -> Pid {
        self.0
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut table = write(&PROCESSES);
        if table.reserved.contains(&self.0) {
            table.reserved.retain(|&id| id != self.0);
            table.spare.push(self.0);
        }
    }
}

fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

/// Whether a process has this pid, or had it.
pub fn was_issued(id: Pid) -> bool {
    let ProcessTable { issued, reserved, spare, .. } = &*read(&PROCESSES);
    (MAIN_PROCESS..=MAIN_PROCESS + issued).contains(&id)
        && !reserved.contains(&id)
        && !spare.contains(&id)
}

/// Lists a task. Returns false if the limit on processes is reached.
pub fn add(task: &Arc<Task>) -> bool {
    let ProcessTable { tasks, reserved, .. } = &mut *write(&PROCESSES);
    let limit = settings().max_processes;
    // Processes that are only cleaning up do not count, as a program may have joined them.
    let alive = || tasks.values().filter(|task| task.lock().outcome.is_none()).count();
    let has_room = tasks.len() < limit || alive() < limit;
    if has_room {
        tasks.insert(task.id, Arc::clone(task));
        reserved.retain(|&id| id != task.id);
    }
    has_room
}

pub fn remove(id: Pid) {
    let _task = write(&PROCESSES).tasks.remove(&id);
}

pub fn count() -> usize {
    read(&PROCESSES).tasks.len()
}

pub fn find(id: Pid) -> Option<Arc<Task>> {
    read(&PROCESSES).tasks.get(&id).cloned()
}

/// Every listed task, in order of pid.
pub fn all() -> Vec<Arc<Task>> {
    let mut tasks: Vec<_> = read(&PROCESSES).tasks.values().cloned().collect();
    tasks.sort_unstable_by_key(|task| task.id);
    tasks
}

pub fn find_named(name: &[u8]) -> Option<Pid> {
    read(&NAMES).get(name).copied()
}

pub fn register(task: &Task, name: &[u8]) -> Result<(), String> {
    let mut names = write(&NAMES);
    let mut shared = task.lock();
    let shown = String::from_utf8_lossy;
    match (&shared.exit.name, names.get(name)) {
        (Some(own), _) if **own == *name => Ok(()),
        (Some(own), _) => Err(format!(
            "this process is already registered as '{}', and can have only one name",
            shown(own)
        )),
        (_, Some(other)) => Err(format!(
            "the name '{}' belongs to process {} until that ends; choose another",
            shown(name),
            other
        )),
        _ if shared.outcome.is_some() => Err("a process that is ending cannot take a name".into()),
        (None, None) => {
            shared.exit.name = Some(name.into());
            names.insert(name.into(), task.id);
            task.trace.named(name);
            Ok(())
        }
    }
}

/// Frees the name of a process that has started to end. The process keeps it as a label.
pub fn unregister(task: &Task) {
    let Some(name) = task.lock().exit.name.clone() else { return };
    let mut names = write(&NAMES);
    if names.get(&name) == Some(&task.id) {
        names.remove(&name);
    }
}

/// Locks the directory for a fork, in whose child all but the survivor count as killed.
pub fn hold() -> Held {
    let (mut names, mut table) = (write(&NAMES), write(&PROCESSES));
    Box::new(move |survivor| {
        names.retain(|_, id| *id == survivor);
        let lost = Arc::new(Outcome::new(ExitStatus::Killed, Default::default(), b"forked"));
        for (id, task) in table.tasks.extract_if(|id, _| *id != survivor) {
            outcome::store(id, &lost);
            task.trace.lost();
            std::mem::forget(task);
        }
    })
}
