//! A process's context: the state that only the thread that runs the process sees.

use std::any::Any;
use std::cell::{Cell, RefCell, RefMut};
use std::sync::Arc;

use super::mailbox::Mailbox;
use super::scheduler::ParkedThread;
use super::spawned::SpawnState;
use super::task::{Pid, Task, Wait};
use super::{directory, probes, scheduler};
use crate::core::{Global, Lua, Result, Scheduler, Unwind};

/// How many receivers a process caches, so that most sends need no look-up in the directory.
const PEERS: usize = 8;

/// What runs when the process's function has ended. It may drop the process.
pub type OnExit = Box<dyn FnOnce(Result<()>)>;

pub struct Context {
    pub task: Arc<Task>,
    pub mailbox: RefCell<Mailbox>,
    /// What the process waits for when it suspends.
    pub wait: Cell<Wait>,
    /// The thread that the process is pinned to while it waits.
    pub pinned_to: Cell<Option<Arc<ParkedThread>>>,
    pub on_exit: Cell<Option<OnExit>>,
    pub spawn_state: SpawnState,
    /// The process that this one waits to join.
    pub joining: Cell<Option<Pid>>,
    peers: RefCell<[Option<Arc<Task>>; PEERS]>,
}

impl Context {
    /// Gives the process a task, which is not yet listed or scheduled.
    pub fn attach(global: &Global) -> &Self {
        global.enrol(|| {
            Box::new(Self {
                task: Task::new(global),
                mailbox: RefCell::default(),
                wait: Cell::default(),
                pinned_to: Cell::new(None),
                on_exit: Cell::new(None),
                spawn_state: SpawnState::default(),
                joining: Cell::new(None),
                peers: RefCell::default(),
            })
        });
        probes::poll_tracers();
        Self::of(global)
    }

    /// The context of a process that was spawned, or has opened the library.
    #[inline(always)]
    pub fn of(global: &Global) -> &Self {
        let scheduler: &dyn Any =
            global.scheduler().expect("a process with the library or a task has a context");
        debug_assert!(scheduler.is::<Self>());
        // SAFETY: only `attach` gives a process its scheduler. A checked cast would slow every
        // message.
        unsafe { &*std::ptr::from_ref(scheduler).cast() }
    }

    /// The context, or else a kill: a killed process must have no more effect on others.
    #[inline(always)]
    pub fn alive<'a>(lua: &Lua) -> Result<&'a Self> {
        let context = Self::of(lua.global());
        if context.task.has_pending_kill() { Err(Unwind::Kill) } else { Ok(context) }
    }

    #[inline(always)]
    pub fn peer(&self, id: Pid) -> Option<RefMut<'_, Arc<Task>>> {
        let mut peer = RefMut::map(self.peers.borrow_mut(), |it| &mut it[id as usize % PEERS]);
        if peer.as_ref().is_none_or(|peer| peer.id != id) {
            *peer = directory::find(id);
        }
        RefMut::filter_map(peer, Option::as_mut).ok()
    }

    /// Empties the cache of receivers, which a fork has left behind.
    pub fn forget_peers(&self) {
        std::mem::forget(self.peers.take());
    }
}

impl Scheduler for Context {
    fn poll(&self, lua: &Lua) -> Result<()> {
        scheduler::poll(lua)
    }

    fn before_blocking(&self) {
        scheduler::before_blocking();
    }

    fn after_blocking(&self, lua: &Lua) {
        scheduler::after_blocking(lua, self);
    }

    fn tracers_changed(&self) {
        probes::update_alert();
    }
}
