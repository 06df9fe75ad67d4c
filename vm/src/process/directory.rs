//! Finding processes by pid and by name.
//!
//! A process is listed from its spawn until its heap is gone, by when its outcome is remembered.
//! The lock of the names is taken before that of a task.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashMap;

use super::MAIN_PROCESS;
use super::settings::settings;
use super::task::{Pid, Task};

static NEXT_ID: AtomicU64 = AtomicU64::new(MAIN_PROCESS + 1);
static TASKS: LazyLock<RwLock<HashMap<Pid, Arc<Task>>>> = LazyLock::new(RwLock::default);
static NAMES: LazyLock<RwLock<Names>> = LazyLock::new(RwLock::default);

type Names = HashMap<Box<[u8]>, Pid>;

fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

pub fn new_id() -> Pid {
    NEXT_ID.fetch_add(1, Ordering::Relaxed)
}

pub fn was_issued(id: Pid) -> bool {
    (MAIN_PROCESS..NEXT_ID.load(Ordering::Relaxed)).contains(&id)
}

/// Tells whether there was room.
pub fn add(task: &Arc<Task>) -> bool {
    let mut tasks = write(&TASKS);
    let limit = settings().max_processes;
    // Those that have ended and only tidy up do not count, as a program may have joined them.
    let alive = || tasks.values().filter(|task| task.lock().outcome.is_none()).count();
    let has_room = tasks.len() < limit || alive() < limit;
    if has_room {
        tasks.insert(task.id, Arc::clone(task));
    }
    has_room
}

pub fn remove(id: Pid) {
    let _task = write(&TASKS).remove(&id);
}

pub fn find(id: Pid) -> Option<Arc<Task>> {
    read(&TASKS).get(&id).cloned()
}

/// In order of pid.
pub fn all() -> Vec<Arc<Task>> {
    let mut tasks: Vec<_> = read(&TASKS).values().cloned().collect();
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
    match (&shared.ties.name, names.get(name)) {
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
            shared.ties.name = Some(name.into());
            names.insert(name.into(), task.id);
            task.trace.named(name);
            Ok(())
        }
    }
}

/// Frees the name of a process that has started to end. The process keeps it as a label.
pub fn unregister(task: &Task) {
    let Some(name) = task.lock().ties.name.clone() else { return };
    let mut names = write(&NAMES);
    if names.get(&name) == Some(&task.id) {
        names.remove(&name);
    }
}
