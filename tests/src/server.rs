//! A real server that embeds Lua, with the scripts of `tests/hosts/servers`, on a Unix socket.

use std::fs;
use std::io::{Read, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use crate::{Child, Library, Run, Scratch, TIMEOUT, lua_command, paths};

pub struct Server {
    child: Child,
    scratch: Scratch,
}

impl Server {
    /// HAProxy with two threads. `settings` are more lines of its `global` section.
    #[track_caller]
    pub fn haproxy(library: Library, settings: &str) -> Self {
        Self::start(library, "haproxy", &["-db", "-f", "haproxy.cfg"], settings)
    }

    /// lighttpd with mod_magnet. `settings` are more lines of its configuration.
    #[track_caller]
    pub fn lighttpd(library: Library, settings: &str) -> Self {
        Self::start(library, "lighttpd", &["-D", "-f", "lighttpd.conf"], settings)
    }

    /// nginx with its Lua module and two workers, on OpenResty's LuaJIT.
    #[track_caller]
    pub fn nginx() -> Self {
        Self::start(Library::Stock, "nginx", &["-p", ".", "-c", "nginx.conf"], "")
    }

    /// Redis, which has Lua 5.1 linked in.
    #[track_caller]
    pub fn redis() -> Self {
        let arguments = ["--port", "0", "--unixsocket", "socket", "--save", ""];
        Self::start(Library::Stock, "redis-server", &arguments, "")
    }

    #[track_caller]
    fn start(library: Library, name: &str, arguments: &[&str], settings: &str) -> Self {
        let scratch = Scratch::new();
        for entry in fs::read_dir(paths::root().join("tests/hosts/servers")).unwrap() {
            let path = entry.unwrap().path();
            let text = fs::read_to_string(&path).unwrap().replace("@SETTINGS@", settings);
            let text = text.replace("@FOLDER@", scratch.path().to_str().unwrap());
            scratch.write(path.file_name().unwrap().to_str().unwrap(), text);
        }
        let mut command = lua_command(paths::unpacked("servers"));
        // lighttpd signals its whole process group when it ends.
        command.process_group(0);
        command.current_dir(scratch.path()).arg(name).args(arguments);
        command.envs(library.folder().map(|folder| ("LD_LIBRARY_PATH", folder)));
        let mut server = Self { child: command.start(), scratch };
        let socket = server.socket();
        server.child.wait_until("its socket", |_| UnixStream::connect(&socket).is_ok());
        server
    }

    fn socket(&self) -> PathBuf {
        self.scratch.path().join("socket")
    }

    /// Sends a request, and leaves its answer unread.
    pub fn send(&self, path: &str) -> UnixStream {
        self.send_text(&format!("GET {path} HTTP/1.0\r\n\r\n"))
    }

    /// The same, in any protocol.
    pub fn send_text(&self, request: &str) -> UnixStream {
        let mut stream = UnixStream::connect(self.socket()).unwrap();
        stream.set_read_timeout(Some(*TIMEOUT)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    /// The status and the body of the answer to a request. The status is 0 if there is no answer.
    pub fn get(&self, path: &str) -> (u32, String) {
        let mut answer = String::new();
        self.send(path).read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
        (head.split(' ').nth(1).map_or(0, |status| status.parse().unwrap()), body.to_owned())
    }
}

impl Deref for Server {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}
