//! `vmtrace top`, in a real terminal and without one.

use std::process::Command;
use std::time::{Duration, Instant};

use harness::{Need, Run, Scratch, TIMEOUT, Target, Vmtrace, paths, require};

use crate::profile::number;

const SERVICE: &str = r#"local process = require 'process'
    local function crunch() for _ = 1, 3e5 do end end
    local function cruncher() while true do crunch() collectgarbage() process.send('echo', 1) process.sleep(0.001) end end
    local function echo() while true do process.receive() end end
    local function hoarder() local kept = ('x'):rep(50e6) process.receive() return kept end
    local function laggard() process.register('lag\27[2J') process.sleep(1000) end
    process.spawn(function() process.register('echo') echo() end)
    process.spawn(hoarder)
    local slow = process.spawn(laggard)
    for i = 1, 1234 do process.send(slow, i) end
    process.spawn(cruncher)
    gate()"#;

/// A tmux server of its own, with one window.
pub struct Terminal(Scratch);

impl Terminal {
    fn start(command: &str) -> Self {
        Self::with_columns(80, command)
    }

    pub fn with_columns(columns: u32, command: &str) -> Self {
        let terminal = Self(Scratch::new());
        terminal.tmux(&["new-session", "-d", "-x", &columns.to_string(), "-y", "24", command]);
        terminal
    }

    fn command(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-f", "/dev/null", "-S"])
            .arg(self.0.path().join("socket"))
            .env("SHELL", "/bin/sh");
        tmux
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        self.command().args(arguments).run().success().stdout
    }

    /// Presses keys, and returns the screen once it satisfies `is_ready`.
    #[track_caller]
    pub fn after(&self, keys: &[&str], is_ready: impl Fn(&str) -> bool) -> String {
        for key in keys {
            self.tmux(&["send-keys", key]);
        }
        let start = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if is_ready(&screen) {
                return screen;
            }
            assert!(start.elapsed() < *TIMEOUT / 4, "after {keys:?} the screen is\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.command().arg("kill-server").run();
    }
}

/// The first row under a heading.
fn first<'a>(screen: &'a str, heading: &str) -> &'a str {
    screen.lines().skip_while(|line| !line.contains(heading)).nth(1).unwrap_or_default()
}

#[test]
fn it_sorts_filters_and_opens_a_stack_in_a_terminal() {
    require!(Need::Bpf, Need::Program("tmux"));
    let target = Target::start(SERVICE);
    let top = format!("{} top -i 0.3 -p {}", paths::binary("vmtrace").display(), target.pid());
    let terminal = Terminal::start(&format!(
        "before=$(stty -g); {top}; echo status $?; [ $before = $(stty -g) ] && echo restored; cat"
    ));
    let screen = terminal.after(&[], |screen| {
        first(screen, "FUNCTION").starts_with("crunch main.lua:2")
            && first(screen, "*CPU").contains("cruncher")
            && screen.contains("q quit")
    });
    assert!(
        ["processes 5", "pauses/s", "messages"].iter().all(|part| screen.contains(part)),
        "{screen}"
    );

    terminal.after(&["s"], |screen| {
        first(screen, "*HEAP").contains("hoarder") && first(screen, "*HEAP").contains("MB")
    });
    terminal.after(&["s"], |screen| {
        first(screen, "*MAILBOX").contains(r"lag\x1b[2J")
            && first(screen, "*MAILBOX").contains("1,234")
    });
    terminal.after(&["Enter"], |screen| {
        screen.contains("process.sleep") && screen.contains("main.lua:6")
    });
    terminal.after(&["Escape"], |screen| screen.contains("*MAILBOX"));
    terminal.after(&["Down", "Down", "Enter"], |screen| screen.contains("process 2 echo"));
    terminal.after(&["Enter", "t"], |screen| first(screen, "*TOTAL").contains("crunch"));
    terminal.after(&["/", "hoard", "Enter"], |screen| {
        screen.contains("hoarder") && !screen.contains("crunch")
    });
    terminal.after(&["Escape"], |screen| screen.contains("cruncher"));
    terminal.tmux(&["resize-window", "-x", "120", "-y", "40"]);
    terminal.after(&[], |screen| first(screen, "*MAILBOX").len() == 120);

    terminal.after(&["q"], |screen| screen.contains("status 0") && screen.contains("restored"));
    assert_eq!(terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
}

#[test]
fn what_a_command_prints_is_shown_once_the_screen_is_given_back() {
    require!(Need::Bpf, Need::Program("tmux"));
    let scratch = Scratch::new();
    let program = "print 'first words' io.stdout:flush() io.stderr:write 'a warning\\n'
        io.read() print 'last words'";
    let [vmtrace, vmlua] = ["vmtrace", "vmlua"].map(paths::binary);
    let (program, fifo) = (scratch.write("main.lua", program), scratch.path().join("fifo"));
    Command::new("mkfifo").arg(&fifo).run().success();
    let command = format!("sh -c '{} {} < {}'", vmlua.display(), program.display(), fifo.display());
    let terminal = Terminal::start(&format!("{} top -- {command}; cat", vmtrace.display()));
    let input = std::fs::File::options().read(true).write(true).open(fifo).unwrap();
    terminal.after(&[], |screen| screen.contains("q quit"));
    terminal.after(&["q"], |screen| {
        screen.contains("first words\na warning") && screen.contains("the command runs on")
    });
    drop(input);
    terminal.after(&[], |screen| screen.contains("last words"));
}

#[test]
fn without_a_terminal_its_pages_count_every_event() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local process = require 'process'
        collectgarbage('stop') gate()
        for i = 1, 1009 do process.send(1, i) process.receive() end
        for _ = 1, 13 do collectgarbage() process.sleep(0.01) end
        gate()",
    );
    let json = Vmtrace::attach(&["top", "-i", "0.05", "--format", "json"], target.pid());
    let text = Vmtrace::attach(&["top", "-i", "0.05"], target.pid());
    target.advance();
    let pages = json.interrupt().json_lines();
    let total = |field| pages.iter().map(|page| number(&page["rates"][field])).sum::<f64>();
    assert_eq!([total("messages"), total("gc_pauses")], [1009.0, 13.0]);
    let text = text.interrupt().stdout_has("1 <main>");
    assert!(text.stdout.lines().all(|line| line.len() <= 80 && !line.contains('\x1b')), "{text}");
    target.succeed();
}

#[test]
fn without_bpf_it_shows_the_processes_and_says_why() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let target = Target::start("gate()");
    let mut limited = Command::new("setpriv");
    limited
        .args(["--bounding-set=-all,+sys_ptrace", "--inh-caps=-all"])
        .arg(paths::binary("vmtrace"));
    let output =
        limited.args(["top", "-d", "0.1", "-p", &target.pid().to_string()]).run().success();
    output.stdout_has("1 <main>").stdout_has("No functions or rates").stdout_has("sudo");
}
