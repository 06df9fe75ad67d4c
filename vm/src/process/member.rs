//! A member: the part of a process that only the thread that runs it sees.

use std::any::Any;
use std::cell::{Cell, RefCell, RefMut};
use std::sync::Arc;

use super::mailbox::Mailbox;
use super::scheduler::Sleeper;
use super::spawned::Life;
use super::task::{Pid, Task, Wait};
use super::{directory, probes, scheduler};
use crate::core::{Global, Lua, Result, Scheduler, Unwind};

/// How many receivers a process remembers, so that most sends need no directory.
const PEERS: usize = 8;

/// What is done when the process's call is over. It may drop the process.
pub type Ending = Box<dyn FnOnce(Result<()>)>;

pub struct Member {
    pub task: Arc<Task>,
    pub mailbox: RefCell<Mailbox>,
    /// What the process asks for when it suspends.
    pub wait: Cell<Wait>,
    /// The thread that waits with the process on its stack, if one does.
    pub pinned_to: Cell<Option<Arc<Sleeper>>>,
    pub ending: Cell<Option<Ending>>,
    pub life: Life,
    /// The process that it waits to join, if any.
    pub joining: Cell<Option<Pid>>,
    peers: RefCell<[Option<Arc<Task>>; PEERS]>,
}

impl Member {
    /// Gives the process a task, which is not yet listed or scheduled.
    pub fn enrol(global: &Global) -> &Self {
        global.enrol(|| {
            Box::new(Self {
                task: Task::new(global),
                mailbox: RefCell::default(),
                wait: Cell::default(),
                pinned_to: Cell::new(None),
                ending: Cell::new(None),
                life: Life::default(),
                joining: Cell::new(None),
                peers: RefCell::default(),
            })
        });
        probes::look_for_tracers();
        Self::of(global)
    }

    /// Of a process that has the library, or was spawned.
    #[inline(always)]
    pub fn of(global: &Global) -> &Self {
        let scheduler: &dyn Any =
            global.scheduler().expect("only members have the library or a task");
        debug_assert!(scheduler.is::<Self>());
        // SAFETY: only `enrol` gives a process its scheduler. A checked cast would slow every message.
        unsafe { &*std::ptr::from_ref(scheduler).cast() }
    }

    /// The member of a process that may go on: a killed one must have no more effect on others.
    #[inline(always)]
    pub fn alive<'a>(lua: &Lua) -> Result<&'a Self> {
        let member = Self::of(lua.global());
        if member.task.is_doomed() { Err(Unwind::Kill) } else { Ok(member) }
    }

    #[inline(always)]
    pub fn peer(&self, id: Pid) -> Option<RefMut<'_, Arc<Task>>> {
        let mut peer = RefMut::map(self.peers.borrow_mut(), |it| &mut it[id as usize % PEERS]);
        if peer.as_ref().is_none_or(|peer| peer.id != id) {
            *peer = directory::find(id);
        }
        RefMut::filter_map(peer, Option::as_mut).ok()
    }
}

impl Scheduler for Member {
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
