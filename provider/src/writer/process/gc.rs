//! Pauses of the collector.

use super::Process;
use crate::layout::{Event, EventKind, GcKind, ProcessState, RecordKind};
use crate::writer::overhead::Hook;
use crate::writer::records::{self, Subject};
use crate::writer::tracers::{Interest, enabled};
use crate::writer::{event_log, probes};

impl Process {
    /// The collector pauses the process. No code may run until [`gc_done`](Self::gc_done).
    #[inline]
    pub fn gc_start(&mut self, kind: GcKind, heap_bytes: usize) {
        if enabled(Interest::GC) {
            self.metered(Hook::Pause, |process| process.time_gc_start(kind, heap_bytes));
        }
        self.status.set_state(ProcessState::Gc);
    }

    #[cold]
    fn time_gc_start(&mut self, kind: GcKind, heap_bytes: usize) {
        probes::gc_start(self.status.id(), kind as u64, heap_bytes as u64);
        let now = self.clocks.read();
        self.status.change_state(ProcessState::Running, ProcessState::Gc, now.wall);
        self.pause = Some((now, heap_bytes));
    }

    /// The pause is over.
    #[inline]
    pub fn gc_done(&mut self, kind: GcKind, heap_bytes: usize) {
        if self.pause.is_some() || enabled(Interest::PROCESSES) {
            self.metered(Hook::Pause, |process| process.time_gc_done(kind, heap_bytes));
        }
        self.status.set_state(ProcessState::Running);
    }

    #[cold]
    fn time_gc_done(&mut self, kind: GcKind, heap_bytes: usize) {
        let now = self.clocks.read();
        self.status.change_state(ProcessState::Gc, ProcessState::Running, now.wall);
        // Another thread may have found the tracer in the middle of this pause.
        let Some((started, heap_before)) = self.pause.take() else { return };
        let pause_ns = now.net.saturating_sub(started.net);
        let freed = heap_before.saturating_sub(heap_bytes) as u64;
        self.clocks.gc_ns += pause_ns;
        let subject = Subject { function: 0, id: kind as u64 };
        records::publish(RecordKind::Gc, subject, started.wall, [pause_ns, pause_ns, freed]);
        event_log::log(|| {
            let event = Event::at(now.wall, EventKind::Gc, self.status.id(), 0);
            Event { value: started.wall, subject: freed, detail: kind as u8, ..event }
        });
        probes::gc_done(self.status.id(), kind as u64, heap_bytes as u64, freed, pause_ns);
    }
}
