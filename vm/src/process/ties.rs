//! Links, monitors, joins and kills: what one process's end means to the others.
//!
//! A process ends in three steps. Its outcome is *settled*, after which it takes no messages and has
//! no name. It runs its `__close` handlers and finalizers. Then its end is *announced*. A killed
//! process that is stuck, in a C call or in those handlers, is announced by a timer instead.
//!
//! Each tie is recorded at both ends, and acts only if the end that it acts on still has it. So
//! nothing comes of a link or monitor once `unlink` or `demonitor` has returned.

use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};

use super::mailbox::Content;
use super::outcome::{self, Fate, Outcome};
use super::scheduler::{self, MILLISECOND, NEVER, Time, timers};
use super::task::{Pid, Reason, Shared, Task};
use super::{MAIN_PROCESS, directory, main_process};

/// How long a killed process has to notice that, and then to tidy up.
const TIME_TO_NOTICE: Time = 100 * MILLISECOND;
const TIME_TO_TIDY: Time = 1000 * MILLISECOND;

/// Runs `tie` on a process that has not been announced. Otherwise gives its outcome, if known.
fn tie_to(
    id: Pid,
    tie: impl FnOnce(&mut Shared),
    target: Option<&Arc<Task>>,
) -> Result<(), Option<Arc<Outcome>>> {
    let Some(target) = target else { return Err(outcome::recall(id)) };
    let mut shared = target.lock();
    if shared.ties.is_announced {
        return Err(shared.outcome.clone());
    }
    tie(&mut shared);
    Ok(())
}

impl Task {
    /// Settles how the process ends, unless that is settled. Returns the outcome that stands.
    pub fn settle(&self, outcome: Arc<Outcome>) -> Arc<Outcome> {
        let outcome = Arc::clone(self.lock().outcome.get_or_insert(outcome));
        directory::unregister(self);
        outcome
    }

    /// Tells whether the process was alive.
    pub fn kill(self: &Arc<Self>, outcome: Arc<Outcome>) -> bool {
        self.doom(self.lock(), outcome)
    }

    fn doom(self: &Arc<Self>, mut shared: MutexGuard<'_, Shared>, outcome: Arc<Outcome>) -> bool {
        if shared.outcome.is_some() {
            // It has ended by itself, but its finalizers must not be able to outlast a kill.
            if shared.ties.overdue_at.is_none() && !shared.ties.is_retired && !self.is_doomed() {
                self.set_overdue(&mut shared, scheduler::now() + TIME_TO_TIDY);
            }
            return false;
        }
        shared.outcome = Some(outcome);
        self.set_doomed(true);
        if !shared.is_parked() {
            self.set_overdue(&mut shared, scheduler::now() + TIME_TO_NOTICE);
        }
        let woken = self.unpark(&mut shared);
        drop(shared);
        directory::unregister(self);
        woken.into_iter().for_each(scheduler::enqueue);
        true
    }

    fn set_overdue(self: &Arc<Self>, shared: &mut Shared, time: Time) {
        timers::reset(self, timers::Kind::Overdue, &mut shared.ties.overdue_at, time);
    }

    /// The process has stopped running its own code, and will tidy up.
    pub fn begin_tidying(self: &Arc<Self>) {
        let mut shared = self.lock();
        if self.set_doomed(false) {
            self.set_overdue(&mut shared, scheduler::now() + TIME_TO_TIDY);
        }
    }

    /// The timer that was set for `time` has fired.
    pub fn on_overdue(self: &Arc<Self>, time: Time) {
        let mut shared = self.lock();
        if shared.ties.overdue_at.take_if(|overdue| *overdue == time).is_none() {
            return;
        }
        // It is not stuck: it has had no turn in which to notice.
        if self.is_doomed() && self.is_in_run_queue.load(Relaxed) {
            return self.set_overdue(&mut shared, scheduler::now() + TIME_TO_NOTICE);
        }
        if self.id == MAIN_PROCESS {
            drop(shared);
            main_process::abandon(self);
        }
        self.set_doomed(true);
        self.rouse(shared);
        self.announce();
    }

    /// The process's heap is about to go.
    pub fn retire(self: &Arc<Self>) {
        let mut shared = self.lock();
        shared.ties.is_retired = true;
        self.set_doomed(false);
        self.set_alarm(&mut shared, NEVER);
        self.set_overdue(&mut shared, NEVER);
        let _dropped_unlocked = (take(&mut shared.inbox), shared.joined.take());
        drop(shared);
        self.announce();
        directory::remove(self.id);
    }

    fn announce(&self) {
        let mut shared = self.lock();
        let Some(outcome) = shared.outcome.clone().filter(|_| !shared.ties.is_announced) else {
            return;
        };
        outcome::remember(self.id, &outcome);
        let ties = &mut shared.ties;
        ties.is_announced = true;
        let [links, watchers, watched, joiners] =
            [&mut ties.links, &mut ties.watchers, &mut ties.watched, &mut ties.joiners].map(take);
        drop(shared);

        for other in links.values() {
            let mut shared = other.lock();
            if shared.ties.links.remove(&self.id).is_some() && outcome.fate != Fate::Normal {
                other.doom(shared, outcome.passed_on(self.id));
            }
        }
        for other in watched.values() {
            other.lock().ties.watchers.remove(&self.id);
        }
        for watcher in watchers.values() {
            watcher.tell_of_end(self.id, &outcome);
        }
        for joiner in joiners.values() {
            let mut shared = joiner.lock();
            shared.joined = Some((self.id, Arc::clone(&outcome)));
            if shared.wait.reason == Reason::Join
                && let Some(task) = joiner.unpark(&mut shared)
            {
                drop(shared);
                scheduler::run_next(task);
            }
        }
    }

    fn tell_of_end(&self, id: Pid, outcome: &Arc<Outcome>) {
        let mut shared = self.lock();
        if shared.ties.watched.remove(&id).is_some() && shared.outcome.is_none() {
            self.deliver(shared, id, Content::Down(Arc::clone(outcome)), true);
        }
    }

    /// A link to a process that has ended acts at once. Tells whether the process was still there.
    pub fn link(self: &Arc<Self>, id: Pid) -> bool {
        let target = directory::find(id);
        if let Some(target) = target.as_ref().filter(|_| id != self.id) {
            self.lock().ties.links.insert(id, Arc::clone(target));
        }
        let tie = |shared: &mut Shared| {
            if id != self.id {
                shared.ties.links.insert(self.id, Arc::clone(self));
            }
        };
        let Err(outcome) = tie_to(id, tie, target.as_ref()) else { return true };
        self.lock().ties.links.remove(&id);
        let outcome = outcome.unwrap_or_else(Outcome::unknown);
        if outcome.fate != Fate::Normal {
            self.kill(outcome.passed_on(id));
        }
        false
    }

    /// Tells whether there was a link.
    pub fn unlink(&self, id: Pid) -> bool {
        let other = self.lock().ties.links.remove(&id);
        other.map(|other| other.lock().ties.links.remove(&self.id)).is_some()
    }

    /// A monitor of a process that has ended acts at once. Tells whether it was still there.
    pub fn monitor(self: &Arc<Self>, id: Pid) -> bool {
        let target = directory::find(id);
        let stand_in = Arc::clone(target.as_ref().unwrap_or(self));
        self.lock().ties.watched.insert(id, stand_in);
        let tie = |shared: &mut Shared| drop(shared.ties.watchers.insert(self.id, self.clone()));
        let Err(outcome) = tie_to(id, tie, target.as_ref()) else { return true };
        self.tell_of_end(id, &outcome.unwrap_or_else(Outcome::unknown));
        false
    }

    /// Tells whether there was a monitor that had not sent its message.
    pub fn demonitor(&self, id: Pid) -> bool {
        let other = self.lock().ties.watched.remove(&id);
        other.map(|other| other.lock().ties.watchers.remove(&self.id)).is_some()
    }

    /// Asks to be woken when process `id` ends. If it has, gives its outcome, if that is known.
    pub fn begin_join(self: &Arc<Self>, id: Pid) -> Result<(), Option<Arc<Outcome>>> {
        // It may be left from a join that timed out just too early.
        let joined = self.lock().joined.take();
        if let Some((_, outcome)) = joined.filter(|&(ended, _)| ended == id) {
            return Err(Some(outcome));
        }
        let tie = |shared: &mut Shared| drop(shared.ties.joiners.insert(self.id, self.clone()));
        tie_to(id, tie, directory::find(id).as_ref())
    }

    pub fn cancel_join(&self, id: Pid) {
        if let Some(target) = directory::find(id) {
            target.lock().ties.joiners.remove(&self.id);
        }
    }
}
