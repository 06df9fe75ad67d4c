//! `vmtrace serve`: histograms for Prometheus, and profiles for those that scrape pprof.
//!
//! One thread follows the VMs and owns every count. The threads of [`http`] ask it for pages.

mod errors;
mod fleet;
mod heap_profile;
mod heaps;
mod http;
mod labels;
mod metrics;
mod pages;
mod profiles;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use vmtrace_provider::layout::{RecordKind, Slot};
use vmtrace_provider::points::{Inquiry, Order};

use super::keys::MOST_KEYS;
use crate::collect::{Aggregator, check_answer};
use crate::model::{Clock, Edge};
use crate::os::Glob;
use crate::runtime::Runtime;
use crate::runtime::provider::Request;
use crate::session::{self, Signals, Targets, usage_error};
use fleet::Fleet;
use metrics::{Metrics, Of};
use pages::{Page, Response};
use profiles::Profiles;

const TICK: Duration = Duration::from_millis(10);
/// Rows are folded into the series this often, or as soon as [`COLLECT_AT_ROWS`] wait, so
/// memory does not depend on when the next scrape comes.
const COLLECT_INTERVAL: Duration = Duration::from_secs(1);
const COLLECT_AT_ROWS: usize = 1024;
/// Room for the subjects that appear between two collections.
const MOST_ROWS: u32 = 32_768;

#[derive(clap::Args)]
#[command(mut_group("target", |target| target.required(true).multiple(true)))]
pub struct Options {
    /// Where to serve /metrics: IP:PORT, or a port of the loopback address
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9754", value_parser = address)]
    listen: SocketAddr,

    #[command(flatten)]
    targets: Targets,

    /// Follow every VM that runs this executable, now or later. May be repeated
    #[arg(long = "exe", value_name = "FILE", group = "target")]
    executables: Vec<PathBuf>,

    /// What to time or count, separated by commas
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "calls,gc,messages,sched,errors"
    )]
    of: Vec<Of>,

    /// Time only the functions whose name, file or FILE:LINE matches; * and ? are wildcards
    #[arg(short = 'f', long = "function", value_name = "GLOB")]
    #[arg(value_parser = Glob::parser())]
    globs: Vec<Glob>,

    /// Time every call, and not only a sample of the calls of hot, short functions
    #[arg(long)]
    exact: bool,

    /// How many functions, processes or lines each metric names; the rest share the series "other"
    #[arg(long, value_name = "N", default_value_t = 200)]
    max_series: u32,

    /// Also serve profiles under /debug/pprof/, as a Go program does
    #[arg(long)]
    profiles: bool,

    /// Stop after this long, and not only at Ctrl-C
    #[arg(short, long, value_name = "SECONDS", value_parser = session::seconds)]
    duration: Option<Duration>,
}

/// Parses an address. Names are not looked up, so what is exposed never depends on a resolver.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    let on_loopback = port.parse::<u16>().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "give a port or IP:PORT, such as 9754, 127.0.0.1:9754 or [::1]:9754")
}

impl Options {
    pub fn run(&self) -> Result<ExitCode> {
        if !self.globs.is_empty() && !self.of.contains(&Of::Calls) {
            usage_error("-f selects functions, so --of must include calls");
        }
        let mut signals = Signals::catch(false)?;
        crate::os::allow_many_files();
        let mut fleet = Fleet::new(&self.targets, &self.executables, self.profiles)?;
        let mut profiles = self.profiles.then(Profiles::new).transpose()?;
        let server = http::Server::start(self.listen, self.profiles)?;
        let mut aggregator =
            Aggregator::with_edge(self.request(), Clock::Wall, MOST_ROWS, Edge::Upper)?;
        let mut metrics = Metrics::new(&self.of, &self.globs, self.max_series as usize);
        fleet.start(&mut aggregator)?;
        profiles.iter_mut().try_for_each(|profiles| profiles.tick(&fleet))?;
        self.announce(server.address());

        let (started, mut collected_at) = (Instant::now(), Instant::now());
        while !signals.is_interrupted(None)
            && self.duration.is_none_or(|duration| started.elapsed() < duration)
        {
            let was_waiting = fleet.admit_descendants(&mut aggregator, TICK)?;
            let scrape = server.next_scrape(if was_waiting { Duration::ZERO } else { TICK });
            fleet.update(&mut aggregator)?;
            aggregator.tick()?;
            report_refusals(&mut aggregator);
            if scrape.is_some()
                || aggregator.pending_rows() >= COLLECT_AT_ROWS
                || collected_at.elapsed() >= COLLECT_INTERVAL
            {
                metrics.add(aggregator.collect()?);
                collected_at = Instant::now();
            }
            if let Some(scrape) = scrape {
                match (scrape.page, &mut profiles) {
                    (Page::Profile(length), Some(profiles)) => profiles.begin(scrape, length),
                    (Page::Heap(kind), Some(profiles)) => profiles.answer_with_heap(scrape, kind),
                    // Without --profiles, the server has refused the other pages itself.
                    (Page::Metrics, _) | (_, None) => {
                        metrics.heaps.update(fleet.with_probes().iter().map(|vm| &**vm));
                        scrape.answer(Response::metrics(metrics.page(&fleet.counts())));
                    }
                }
            }
            profiles.iter_mut().try_for_each(|profiles| profiles.tick(&fleet))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The request to each VM. It does not ask for a wait at exit, as nothing is read then.
    fn request(&self) -> Request {
        let mut kinds: Vec<_> = self.of.iter().map(|of| of.kind()).collect();
        kinds.extend(self.of.contains(&Of::Messages).then_some(RecordKind::Undelivered));
        let flags = if self.exact { 0 } else { Slot::SAMPLE };
        let most_keys = i64::from(self.max_series).min(MOST_KEYS) as u16;
        let inquiry = Some(Inquiry::Errors { most_keys, wants_samples: false });
        let order = self.of.contains(&Of::Errors).then(|| Order { inquiry, ..Order::default() });
        let payload = order.as_ref().map(Order::encode).unwrap_or_default();
        Request { kinds, flags, globs: self.globs.clone(), payload }
    }

    fn announce(&self, address: SocketAddr) {
        if self.exact && self.of.contains(&Of::Calls) && self.globs.is_empty() {
            say!("Every call is timed, which slows small functions; -f GLOB avoids that.");
        }
        if !address.ip().is_loopback() {
            say!("Anyone who reaches {address} can read the names of functions and files.");
        }
        if self.profiles {
            say!("Profiles are under http://{address}/debug/pprof/.");
        }
        say!("Tracing for http://{address}/metrics until Ctrl-C.");
    }
}

/// Says which VMs will not count their errors. Their other metrics go on.
fn report_refusals(aggregator: &mut Aggregator) {
    for (number, message) in aggregator.take_messages() {
        let lease = aggregator.leases().find(|lease| lease.vm.number() == number);
        if let Some(Err(refusal)) = lease.map(|lease| check_answer(lease.vm.pid(), &message)) {
            say!("Errors are not counted: {refusal}.");
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Arguments {
        #[command(flatten)]
        options: Options,
    }

    #[test]
    fn only_an_explicit_address_leaves_loopback() {
        assert!(Arguments::parse_from(["serve", "-p", "1"]).options.listen.ip().is_loopback());
        for text in ["80", "localhost:80", "127.0.0.1:80"] {
            assert_eq!(address(text), Ok((Ipv4Addr::LOCALHOST, 80).into()));
        }
        assert_eq!(address("0.0.0.0:80"), Ok((Ipv4Addr::UNSPECIFIED, 80).into()));
        for text in ["", ":80", "65536", "localhost", "host:80", "127.0.0.1"] {
            assert!(address(text).is_err(), "{text}");
        }
    }
}
