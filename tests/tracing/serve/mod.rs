//! `vmtrace serve`. Every server here is on loopback, and follows only its own test's VMs.

mod fleet;
mod page;
mod profiles;
mod prometheus;
mod service;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use harness::{Child, Run, TIMEOUT, vmtrace};

const CALLS: &str = "vmtrace_call_duration_seconds";
/// Calls `f` 1,009 times between one gate and the next.
const COUNTED: &str =
    "local function f() end for _ = 1, 3 do gate() for _ = 1, 1009 do f() end end";
const CALLS_OF_F: &str = r#"vmtrace_call_duration_seconds_count{name="f","#;

struct Server {
    child: Child,
    address: String,
}

impl Server {
    #[track_caller]
    fn start(arguments: &[&str]) -> Self {
        Self::start_with(vmtrace(), arguments)
    }

    /// `command` ends with the path of `vmtrace`.
    #[track_caller]
    fn start_with(mut command: Command, arguments: &[&str]) -> Self {
        let mut child = command.args(["serve", "--listen", "0"]).args(arguments).start();
        child.wait_for_stderr("/metrics until");
        let address = loopback_address_after(&child.stderr(), "Tracing for http://");
        Self { child, address }
    }

    #[track_caller]
    fn scrape(&self) -> Page {
        Page(get(&self.address, "/metrics").expect("a page"))
    }

    /// Scrapes until [`Page::sum`] of `start` is `expected`.
    #[track_caller]
    fn wait_for(&mut self, start: &str, expected: u64) -> Page {
        let (address, mut page) = (&self.address, Page(String::new()));
        self.child.wait_until(&format!("{start} to be {expected}"), |_| {
            page = Page(get(address, "/metrics").expect("a page"));
            page.sum(start) == expected
        });
        page
    }
}

struct Page(String);

impl Page {
    /// The values of the samples whose lines begin with `start`.
    fn values(&self, start: &str) -> Vec<f64> {
        let lines = self.0.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }

    fn sum(&self, start: &str) -> u64 {
        self.values(start).iter().sum::<f64>() as u64
    }

    #[track_caller]
    fn expect(&self, start: &str, expected: u64) -> &Self {
        assert_eq!(self.values(start), [expected as f64], "{start} in\n{}", self.0);
        self
    }
}

#[track_caller]
fn loopback_address_after(log: &str, marker: &str) -> String {
    let (_, rest) = log.split_once(&format!("{marker}127.0.0.1:")).expect(log);
    format!("127.0.0.1:{}", rest.split(|digit: char| !digit.is_ascii_digit()).next().unwrap())
}

/// The whole response to a raw request.
fn exchange(address: &str, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(*TIMEOUT)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// The body, if the status is 200.
fn get(address: &str, path: &str) -> Option<String> {
    let response = exchange(address, &format!("GET {path} HTTP/1.0\r\n\r\n"));
    let (head, body) = response.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}

/// The page that a server of one VM shows after `work`.
pub fn page_after(pid: u32, work: impl FnOnce()) -> String {
    let server = Server::start(&["-p", &pid.to_string()]);
    work();
    server.scrape().0
}
