//! The attach gate, which lets a tracer attach to a command that it launched before the first call.

use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use crate::layout::GATE_VARIABLE;

/// The longest that a stopped tracer can delay the start of a VM that it launched.
const GATE_TIMEOUT: Duration = Duration::from_secs(10);

/// Waits until every tracer that launched this OS process has attached.
pub fn wait_for_tracers() {
    for gate in std::env::var(GATE_VARIABLE).unwrap_or_default().split_terminator(':') {
        // A gate that cannot be reached belongs to a tracer that has finished.
        let _ = wait_at(gate);
    }
}

fn wait_at(gate: &str) -> io::Result<usize> {
    let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(gate)?)?;
    stream.set_read_timeout(Some(GATE_TIMEOUT))?;
    stream.read(&mut [0])
}
