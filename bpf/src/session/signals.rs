//! Which signals end a trace, and which belong to the command.

use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::launch::Launch;

const ENDING: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
/// The signals that are passed on to a command while the trace goes on.
const FORWARDED: [i32; 3] = [SIGQUIT, SIGUSR1, SIGUSR2];

pub struct Signals {
    arrivals: SignalsInfo<WithRawSiginfo>,
    /// The signals that this process was started ignoring, which its command must ignore too.
    pub ignored: Vec<i32>,
}

impl Signals {
    pub fn catch(has_command: bool) -> io::Result<Self> {
        let all = ENDING.into_iter().chain(FORWARDED.into_iter().filter(|_| has_command));
        let ignored: Vec<_> = all.clone().filter(|signal| is_ignored(*signal)).collect();
        // `nohup` is obeyed. An ignored SIGINT is caught all the same: a shell starts every
        // background job so, and scripts end a trace with `kill -INT`.
        let caught = all.filter(|signal| *signal != SIGHUP || !ignored.contains(signal));
        Ok(Self { arrivals: SignalsInfo::new(caught)?, ignored })
    }

    /// Whether a signal that ends the trace has come since the last call.
    ///
    /// A terminal sends its signals to the command too. Any other signal is passed on to it.
    pub fn is_interrupted(&mut self, launch: Option<&Launch>) -> bool {
        let mut is_interrupted = false;
        for signal in self.arrivals.pending() {
            is_interrupted |= ENDING.contains(&signal.si_signo);
            if let Some(launch) = launch.filter(|_| signal.si_code != libc::SI_KERNEL) {
                launch.signal(signal.si_signo);
            }
        }
        is_interrupted
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
