//! Finding processes by pid and by name.
//!
//! A process is listed from its spawn until its heap is gone, by when its outcome is remembered.
//! Until it is listed its pid is nobody's, or those who guess it would take it for one long gone.
//! The lock of the names is taken before that of a task.

use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashMap;

use super::MAIN_PROCESS;
use super::settings::settings;
use super::task::{Pid, Task};

static LISTING: LazyLock<RwLock<Listing>> = LazyLock::new(RwLock::default);
static NAMES: LazyLock<RwLock<Names>> = LazyLock::new(RwLock::default);

type Names = HashMap<Box<[u8]>, Pid>;

#[derive(Default)]
struct Listing {
    tasks: HashMap<Pid, Arc<Task>>,
    /// How many pids after the main process's have been in a [`Claim`].
    drawn: Pid,
    /// Of those, the ones whose spawn is under way, and the ones whose spawn has failed.
    claimed: Vec<Pid>,
    spare: Vec<Pid>,
}

/// The pid for a process that is being made. If that fails, the next spawn gets it.
pub struct Claim(Pid);

impl Claim {
    pub fn new() -> Self {
        let mut listing = write(&LISTING);
        let id = listing.spare.pop().unwrap_or_else(|| {
            listing.drawn += 1;
            MAIN_PROCESS + listing.drawn
        });
        listing.claimed.push(id);
        Self(id)
    }

    pub fn id(&self) -> Pid {
        self.0
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut listing = write(&LISTING);
        if listing.claimed.contains(&self.0) {
            listing.claimed.retain(|&id| id != self.0);
            listing.spare.push(self.0);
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
    let Listing { drawn, claimed, spare, .. } = &*read(&LISTING);
    (MAIN_PROCESS..=MAIN_PROCESS + drawn).contains(&id)
        && !claimed.contains(&id)
        && !spare.contains(&id)
}

/// Tells whether there was room.
pub fn add(task: &Arc<Task>) -> bool {
    let Listing { tasks, claimed, .. } = &mut *write(&LISTING);
    let limit = settings().max_processes;
    // Those that have ended and only tidy up do not count, as a program may have joined them.
    let alive = || tasks.values().filter(|task| task.lock().outcome.is_none()).count();
    let has_room = tasks.len() < limit || alive() < limit;
    if has_room {
        tasks.insert(task.id, Arc::clone(task));
        claimed.retain(|&id| id != task.id);
    }
    has_room
}

pub fn remove(id: Pid) {
    let _task = write(&LISTING).tasks.remove(&id);
}

pub fn find(id: Pid) -> Option<Arc<Task>> {
    read(&LISTING).tasks.get(&id).cloned()
}

/// In order of pid.
pub fn all() -> Vec<Arc<Task>> {
    let mut tasks: Vec<_> = read(&LISTING).tasks.values().cloned().collect();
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
