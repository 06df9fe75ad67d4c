//! Chains of tail calls.
//!
//! A call that makes a tail call loses its frame, but stays open until the frame's last function
//! returns. A chain that goes on and on through the same functions is a loop, and its calls are the
//! turns of that loop. So a call ends at its own tail call if its function is called again and
//! [`LONGEST_WAIT`] more tail calls follow. That rule looks only forward from a call, so a sample,
//! which knows nothing of the calls before it, is timed exactly as any other call would be.

use super::Timeline;
use super::call::{Call, Tail, flag};
use super::clocks::Clocks;
use crate::writer::function::Function;
use crate::writer::tracers::subscribers;

/// How many tail calls a turn of a loop waits through, and how many calls may wait for longer.
pub(super) const LONGEST_WAIT: u32 = 32;
/// The `how` of `function-return`.
pub(super) const ENDED_IN_TAIL_CALL: u64 = 2;

/// What a frame's further tail calls mean to the provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chain {
    /// No call waits on the frame, so neither they nor its end need be reported.
    Ended,
    /// They must be reported, and so must the end of the frame.
    Open,
    /// Only the end of the frame must be reported, until a timed call begins in it.
    Settled,
}

impl Timeline {
    /// The frame at `depth` passes to another function. Returns whether calls still wait on it.
    pub fn tail_call(&mut self, depth: u32, clocks: &mut Clocks) -> bool {
        self.check_generation();
        self.uncount(depth);
        let Some(top) = self.top_at(depth) else { return false };
        if top.has(flag::TAIL_CALLED) {
            return true;
        }
        let now = clocks.read();
        self.charge(now);
        let (left_at, coroutine) = (self.instant(now), self.coroutine);
        let Some(call) = self.calls.last_mut() else { return false };
        call.fire_return(coroutine, ENDED_IN_TAIL_CALL);
        call.open.audience |= flag::TAIL_CALLED;
        let function = call.descriptor().upgrade();
        let tail = call.tail.get_or_insert_default();
        (tail.left_at, tail.left_at_wall, tail._function) = (left_at, now.wall, function);
        self.pop_if(|call| !call.has(subscribers::TIMED) && call.counter.is_none());
        self.top_at(depth).is_some()
    }

    fn top_at(&self, depth: u32) -> Option<&Call> {
        self.calls.last().filter(|call| call.open.depth == depth)
    }

    /// A traced function takes over the frame at `depth`, on which calls wait.
    pub fn follow_chain(&mut self, function: &Function, depth: u32, clocks: &mut Clocks) -> Chain {
        let top = self.calls.last_mut().filter(|call| call.open.depth == depth);
        let Some(tail) = top.and_then(|call| call.tail.as_mut()) else { return Chain::Ended };
        tail.last_hop = tail.last_hop.saturating_add(1);
        let (hops, is_settled) = (tail.last_hop, tail.last_hop - tail.first_hop >= LONGEST_WAIT);

        let chain = self.calls.iter().enumerate().rev();
        let mut chain = chain.take_while(|(_, call)| call.open.depth == depth);
        let earlier = chain.find(|(_, call)| call.open.function == function.address());
        if let Some((index, _)) = earlier.filter(|(_, call)| !call.has(flag::RECURS)) {
            let now = self.instant(clocks.read());
            let call = &mut self.calls[index];
            call.open.audience |= flag::RECURS;
            call.report_turn(call.times(now), clocks);
        }
        if is_settled || hops.is_multiple_of(LONGEST_WAIT) {
            self.end_loop_turns(clocks);
        }
        match self.top_at(depth) {
            None => Chain::Ended,
            Some(_) if is_settled => Chain::Settled,
            Some(_) => Chain::Open,
        }
    }

    /// Returns the place of a call that begins in a frame on which others wait.
    #[cold]
    pub(super) fn join_chain(
        &mut self,
        function: &Function,
        subscribers: u32,
        depth: u32,
        clocks: &mut Clocks,
    ) -> Option<Box<Tail>> {
        // The VM has told of a sampled function already, before it knew that the call is timed.
        if subscribers & subscribers::SAMPLED == 0 {
            self.follow_chain(function, depth, clocks);
        }
        self.next_in_chain(depth)
    }

    pub(super) fn next_in_chain(&self, depth: u32) -> Option<Box<Tail>> {
        let hop = self.top_at(depth)?.tail.as_ref()?.last_hop;
        Some(Box::new(Tail { first_hop: hop, last_hop: hop, ..Tail::default() }))
    }

    /// Ends those calls of the innermost chain that have waited too long, at their own tail calls.
    pub(super) fn end_loop_turns(&mut self, clocks: &mut Clocks) {
        let Some(top) = self.calls.last() else { return };
        let (depth, hops) = (top.open.depth, top.tail.as_ref().map_or(0, |tail| tail.last_hop));
        if hops < LONGEST_WAIT {
            return;
        }
        let mut kept = 0;
        for mut call in self.pop_while(|call| call.open.depth == depth) {
            let tail = call.tail.as_ref().filter(|tail| hops - tail.first_hop >= LONGEST_WAIT);
            match tail.map(|tail| (tail.left_at, tail.left_at_wall)) {
                Some((end, wall)) if call.has(flag::RECURS) || kept >= LONGEST_WAIT => {
                    let unclaimed = !self.outermost_of(call.open.function);
                    call.open.outermost |=
                        call.open.audience & subscribers::TIME_PROBES & unclaimed;
                    call.report(call.times(end), self.coroutine, self.process, clocks);
                    call.log(wall, ENDED_IN_TAIL_CALL, self.coroutine, self.process);
                }
                _ => {
                    kept += 1;
                    self.push_again(call);
                }
            }
        }
        // The chain's count of hops goes on in whichever call is now its latest.
        let top = self.calls.last_mut().filter(|call| call.open.depth == depth);
        if let Some(tail) = top.and_then(|call| call.tail.as_mut()) {
            tail.last_hop = hops;
        }
    }
}
