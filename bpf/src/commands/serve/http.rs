//! The HTTP server, whose threads pass each request for a page to the main one.
//!
//! It runs with the tracer's privilege, so a client gets a bounded share of everything: one of a
//! fixed number of threads, one small buffer, and a deadline.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::pages::{Page, Response};

pub const THREADS: usize = 8;
const LONGEST_REQUEST: usize = 16 * 1024;
const MOST_HEADERS: usize = 100;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait after a failed `accept`, which would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    address: SocketAddr,
    scrapes: Receiver<Scrape>,
}

/// A client that waits for a page.
pub struct Scrape {
    pub page: Page,
    stream: TcpStream,
    reply: Sender<Response>,
}

impl Scrape {
    pub fn answer(self, response: Response) {
        let _ = self.reply.send(response);
    }

    /// Whether the client has hung up.
    pub fn is_abandoned(&self) -> bool {
        let mut watched = [PollFd::new(&self.stream, PollFlags::RDHUP)];
        poll(&mut watched, Some(&Timespec::default())) == Ok(1)
    }
}

impl Server {
    pub fn start(address: SocketAddr, has_profiles: bool) -> Result<Self> {
        let listener = Arc::new(TcpListener::bind(address).map_err(|error| {
            anyhow!("cannot listen on {address}: {error}; choose another address with --listen")
        })?);
        let (sender, scrapes) = mpsc::channel();
        for _ in 0..THREADS {
            let (listener, sender) = (listener.clone(), sender.clone());
            thread::Builder::new().name("http".into()).spawn(move || {
                for client in listener.incoming() {
                    match client {
                        // A client that fails or stalls affects nothing else, so it is not logged.
                        Ok(stream) => _ = serve(stream, &sender, has_profiles),
                        Err(_) => thread::sleep(ACCEPT_PAUSE),
                    }
                }
            })?;
        }
        Ok(Self { address: listener.local_addr()?, scrapes })
    }

    /// The address that is served, with the kernel's choice in place of port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn next_scrape(&self, timeout: Duration) -> Option<Scrape> {
        self.scrapes.recv_timeout(timeout).ok()
    }
}

fn serve(stream: TcpStream, scrapes: &Sender<Scrape>, has_profiles: bool) -> io::Result<()> {
    let mut client = Client { stream, deadline: Instant::now() + REQUEST_TIMEOUT };
    let request = read_request(&mut client)?;
    let page = request.as_ref().map(|(method, target)| (&**method, Page::at(target, has_profiles)));
    let Response { status, content_type, body } = match page {
        None => {
            Response::refusal("400 Bad Request", "This is not an HTTP request, or it is too long.")
        }
        Some((_, Err(refusal))) => refusal,
        Some(("GET" | "HEAD", Ok(page))) => {
            let ((reply, response), stream) = (mpsc::channel(), client.stream.try_clone()?);
            scrapes.send(Scrape { page, stream, reply }).map_err(io::Error::other)?;
            response.recv().map_err(io::Error::other)?
        }
        Some(_) => Response::refusal("405 Method Not Allowed", "Use GET."),
    };
    // With this header, `go tool pprof` shows the reason for a refusal.
    let for_pprof = if has_profiles { "X-Go-Pprof: 1\r\n" } else { "" };
    client.deadline = Instant::now() + RESPONSE_TIMEOUT;
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\n{for_pprof}\
         X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n",
        body.len()
    );
    client.write_all(head.as_bytes())?;
    if request.is_none_or(|(method, _)| method != "HEAD") {
        client.write_all(&body)?;
    }
    Ok(())
}

/// The method, and the path with its query; `None` if the request is malformed or too long.
fn read_request(client: &mut impl Read) -> io::Result<Option<(String, String)>> {
    let (mut buffer, mut length) = ([0; LONGEST_REQUEST], 0);
    while length < buffer.len() {
        match client.read(&mut buffer[length..]) {
            Ok(0) => break,
            Ok(count) => length += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        }
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..length]) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => {
                return Ok(request.method.map(String::from).zip(request.path.map(String::from)));
            }
            Err(_) => break,
        }
    }
    Ok(None)
}

/// A connection with one deadline for many reads or writes, which a trickle cannot put off.
struct Client {
    stream: TcpStream,
    deadline: Instant,
}

impl Client {
    fn time_left(&self) -> io::Result<Duration> {
        self.deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut.into())
    }
}

impl Read for Client {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(self.time_left()?))?;
        self.stream.read(buffer)
    }
}

impl Write for Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(self.time_left()?))?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_may_come_in_pieces() {
        let request = b"GET /metrics?a=b HTTP/1.1\r\nHost: x\r\n\r\n";
        for cut in 0..request.len() {
            let found = read_request(&mut request[..cut].chain(&request[cut..])).unwrap();
            assert_eq!(found, Some(("GET".into(), "/metrics?a=b".into())));
            assert_eq!(read_request(&mut &request[..cut]).unwrap(), None);
        }
    }

    #[test]
    fn an_endless_request_is_refused() {
        assert_eq!(read_request(&mut b"GET /".chain(io::repeat(b'a'))).unwrap(), None);
    }
}
