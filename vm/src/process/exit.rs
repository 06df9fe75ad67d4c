//! Links, monitors, joins and kills: what one process's exit means to the others.
//!
//! A process exits in three steps. Its outcome is set, after which it takes no messages and has no
//! name. It cleans up, by running its `__close` handlers and finalizers. Then its exit signals go
//! to the processes that link to, monitor or join it. If a killed process is stuck, in a C call or
//! in its cleanup, a timer sends them instead.
//!
//! A link or monitor is recorded at both ends, and acts only if the end that it acts on still has
//! it. So nothing comes of one once `unlink` or `demonitor` has returned.

use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};

use super::mailbox::Content;
use super::outcome::{self, ExitStatus, Outcome};
use super::scheduler::{self, MILLISECOND, NEVER, Time, timers};
use super::task::{Pid, Reason, Shared, Task};
use super::{MAIN_PROCESS, directory, main_process};
use crate::core::room;

const SPARE_MESSAGES: usize = 64;

/// How long a killed process has to notice the kill, and then to clean up.
const KILL_TIMEOUT: Time = 100 * MILLISECOND;
const CLEANUP_TIMEOUT: Time = 1000 * MILLISECOND;

/// Runs `subscribe` on a process that has not sent its exit signals. Otherwise returns its outcome,
/// if that is known.
fn subscribe_to_exit(
    id: Pid,
    subscribe: impl FnOnce(&mut Shared),
    target: Option<&Arc<Task>>,
) -> Result<(), Option<Arc<Outcome>>> {
    let Some(target) = target else { return Err(outcome::find(id)) };
    let mut shared = target.lock();
    if shared.exit.has_signalled {
        return Err(shared.outcome.clone());
    }
    subscribe(&mut shared);
    Ok(())
}

impl Task {
    /// Sets the process's outcome, unless it has one. Returns the outcome that stands.
    pub fn set_outcome(&self, outcome: Arc<Outcome>) -> Arc<Outcome> {
        let outcome = Arc::clone(self.lock().outcome.get_or_insert(outcome));
        directory::unregister(self);
        outcome
    }

    /// Kills the process. Returns whether it was alive.
    pub fn kill(self: &Arc<Self>, outcome: Arc<Outcome>) -> bool {
        self.kill_locked(self.lock(), outcome)
    }

    fn kill_locked(
        self: &Arc<Self>,
        mut shared: MutexGuard<'_, Shared>,
        outcome: Arc<Outcome>,
    ) -> bool {
        if shared.outcome.is_some() {
            // The process has ended by itself, but its finalizers must not outlast a kill.
            if shared.exit.kill_deadline.is_none()
                && !shared.exit.is_retired
                && !self.has_pending_kill()
            {
                self.set_kill_deadline(&mut shared, scheduler::now() + CLEANUP_TIMEOUT);
            }
            return false;
        }
        shared.outcome = Some(outcome);
        self.set_pending_kill(true);
        if !shared.is_parked() {
            self.set_kill_deadline(&mut shared, scheduler::now() + KILL_TIMEOUT);
        }
        let woken = self.unpark(&mut shared);
        drop(shared);
        directory::unregister(self);
        woken.into_iter().for_each(scheduler::enqueue);
        true
    }

    fn set_kill_deadline(self: &Arc<Self>, shared: &mut Shared, time: Time) {
        timers::reset(self, timers::Kind::KillDeadline, &mut shared.exit.kill_deadline, time);
    }

    /// Called when the process has left its function, and is about to clean up.
    pub fn begin_cleanup(self: &Arc<Self>) {
        let mut shared = self.lock();
        if self.set_pending_kill(false) {
            self.set_kill_deadline(&mut shared, scheduler::now() + CLEANUP_TIMEOUT);
        }
    }

    /// Handles the kill timeout that was set for `time`.
    pub fn on_kill_deadline(self: &Arc<Self>, time: Time) {
        let mut shared = self.lock();
        if shared.exit.kill_deadline.take_if(|deadline| *deadline == time).is_none() {
            return;
        }
        // The process is not stuck: it has not run since the kill.
        if self.has_pending_kill() && self.is_in_run_queue.load(Relaxed) {
            return self.set_kill_deadline(&mut shared, scheduler::now() + KILL_TIMEOUT);
        }
        if self.id == MAIN_PROCESS {
            drop(shared);
            main_process::abandon(self);
        }
        self.set_pending_kill(true);
        self.wake(shared);
        self.send_exit_signals();
    }

    /// Completes the exit, just before the process's heap is freed.
    pub fn retire(self: &Arc<Self>) {
        let mut shared = self.lock();
        shared.exit.is_retired = true;
        self.set_pending_kill(false);
        self.set_wake_timer(&mut shared, NEVER);
        self.set_kill_deadline(&mut shared, NEVER);
        let _dropped_unlocked = (take(&mut shared.inbox), shared.joined.take());
        drop(shared);
        self.send_exit_signals();
        directory::remove(self.id);
    }

    fn send_exit_signals(&self) {
        let mut shared = self.lock();
        let Some(outcome) = shared.outcome.clone().filter(|_| !shared.exit.has_signalled) else {
            return;
        };
        outcome::store(self.id, &outcome);
        let exit = &mut shared.exit;
        exit.has_signalled = true;
        let [links, monitored_by, monitors, joiners] =
            [&mut exit.links, &mut exit.monitored_by, &mut exit.monitors, &mut exit.joiners]
                .map(take);
        drop(shared);

        for other in links.values() {
            let mut shared = other.lock();
            if shared.exit.links.remove(&self.id).is_some() && outcome.status != ExitStatus::Normal
            {
                other.kill_locked(shared, outcome.propagated(self.id));
            }
        }
        for other in monitors.values() {
            other.lock().exit.monitored_by.remove(&self.id);
        }
        for watcher in monitored_by.values() {
            watcher.send_down(self.id, &outcome);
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

    fn send_down(&self, id: Pid, outcome: &Arc<Outcome>) {
        let mut shared = self.lock();
        if shared.exit.monitors.remove(&id).is_some() && shared.outcome.is_none() {
            // This message must not be lost, so a queue that cannot double grows by a little.
            if room::reserve_in_queue(&mut shared.inbox, 1).is_err() {
                shared.inbox.reserve_exact(SPARE_MESSAGES);
            }
            self.deliver(shared, id, Content::Down(Arc::clone(outcome)), true);
        }
    }

    /// Links to process `id`. A link to one that has ended acts at once, and returns false.
    pub fn link(self: &Arc<Self>, id: Pid) -> bool {
        let target = directory::find(id);
        if let Some(target) = target.as_ref().filter(|_| id != self.id) {
            self.lock().exit.links.insert(id, Arc::clone(target));
        }
        let subscribe = |shared: &mut Shared| {
            if id != self.id {
                shared.exit.links.insert(self.id, Arc::clone(self));
            }
        };
        let Err(outcome) = subscribe_to_exit(id, subscribe, target.as_ref()) else { return true };
        self.lock().exit.links.remove(&id);
        let outcome = outcome.unwrap_or_else(Outcome::unknown);
        if outcome.status != ExitStatus::Normal {
            self.kill(outcome.propagated(id));
        }
        false
    }

    /// Removes the link to process `id`. Returns whether there was one.
    pub fn unlink(&self, id: Pid) -> bool {
        let other = self.lock().exit.links.remove(&id);
        other.map(|other| other.lock().exit.links.remove(&self.id)).is_some()
    }

    /// Monitors process `id`. A monitor of one that has ended acts at once, and returns false.
    pub fn monitor(self: &Arc<Self>, id: Pid) -> bool {
        let target = directory::find(id);
        let placeholder = Arc::clone(target.as_ref().unwrap_or(self));
        self.lock().exit.monitors.insert(id, placeholder);
        let subscribe =
            |shared: &mut Shared| drop(shared.exit.monitored_by.insert(self.id, self.clone()));
        let Err(outcome) = subscribe_to_exit(id, subscribe, target.as_ref()) else { return true };
        self.send_down(id, &outcome.unwrap_or_else(Outcome::unknown));
        false
    }

    /// Removes the monitor of process `id`. Returns whether there was one that had not fired.
    pub fn demonitor(&self, id: Pid) -> bool {
        let other = self.lock().exit.monitors.remove(&id);
        other.map(|other| other.lock().exit.monitored_by.remove(&self.id)).is_some()
    }

    /// Asks to be woken when process `id` ends. If it has, gives its outcome, if that is known.
    pub fn begin_join(self: &Arc<Self>, id: Pid) -> Result<(), Option<Arc<Outcome>>> {
        // An outcome may be left from a join that timed out just before it came.
        let joined = self.lock().joined.take();
        if let Some((_, outcome)) = joined.filter(|&(ended, _)| ended == id) {
            return Err(Some(outcome));
        }
        let subscribe =
            |shared: &mut Shared| drop(shared.exit.joiners.insert(self.id, self.clone()));
        subscribe_to_exit(id, subscribe, directory::find(id).as_ref())
    }

    pub fn cancel_join(&self, id: Pid) {
        if let Some(target) = directory::find(id) {
            target.lock().exit.joiners.remove(&self.id);
        }
    }
}
