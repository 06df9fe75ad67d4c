//! The HTTP server of `/metrics`.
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

const THREADS: usize = 8;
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

/// A client that waits for the page.
pub struct Scrape(Sender<String>);

impl Scrape {
    pub fn answer(self, page: String) {
        let _ = self.0.send(page);
    }
}

impl Server {
    pub fn start(address: SocketAddr) -> Result<Self> {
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
                        Ok(stream) => _ = serve(stream, &sender),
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

fn serve(stream: TcpStream, scrapes: &Sender<Scrape>) -> io::Result<()> {
    let mut client = Client { stream, deadline: Instant::now() + REQUEST_TIMEOUT };
    let request = read_request(&mut client)?;
    let (status, body) = match request.as_ref().map(|(method, path)| (&**method, &**path)) {
        None => ("400 Bad Request", "This is not an HTTP request, or it is too long.\n".into()),
        Some(("GET" | "HEAD", "/metrics")) => {
            let (sender, page) = mpsc::channel();
            scrapes.send(Scrape(sender)).map_err(io::Error::other)?;
            ("200 OK", page.recv().map_err(io::Error::other)?)
        }
        Some((_, "/metrics")) => ("405 Method Not Allowed", "Use GET.\n".into()),
        Some(_) => ("404 Not Found", "The metrics are at /metrics.\n".into()),
    };
    client.deadline = Instant::now() + RESPONSE_TIMEOUT;
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n",
        body.len()
    );
    client.write_all(head.as_bytes())?;
    if request.is_none_or(|(method, _)| method != "HEAD") {
        client.write_all(body.as_bytes())?;
    }
    Ok(())
}

/// The method, and the path without its query; `None` if the request is malformed or too long.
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
                let path = request.path.and_then(|path| path.split('?').next());
                return Ok(request.method.map(String::from).zip(path.map(String::from)));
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
            assert_eq!(found, Some(("GET".into(), "/metrics".into())));
            assert_eq!(read_request(&mut &request[..cut]).unwrap(), None);
        }
    }

    #[test]
    fn an_endless_request_is_refused() {
        assert_eq!(read_request(&mut b"GET /".chain(io::repeat(b'a'))).unwrap(), None);
    }
}
