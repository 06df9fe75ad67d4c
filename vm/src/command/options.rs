//! The command line, read as `lua5.4` reads it: options up to the script, which gets the rest.

/// One thing that the command does. They are done in order, until one fails.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    ShowVersion,
    /// Runs what `LUA_INIT` says.
    Initialise,
    Execute(Vec<u8>),
    Require {
        global: Vec<u8>,
        module: Vec<u8>,
    },
    EnableWarnings,
    /// Runs a file, or standard input, with the arguments in `arg`.
    Script(Option<Vec<u8>>),
    /// Runs standard input, for want of anything else to do.
    Input,
    Interact,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Options {
    pub steps: Vec<Step>,
    pub ignores_environment: bool,
    /// The position of the word that becomes `arg[0]`: the script, or else the program.
    pub script: usize,
}

pub const USAGE: &str = " [options] [script [args]]
Available options are:
  -e stat   run the statement 'stat'
  -i        read statements at a prompt, after 'script' has run
  -l mod    require 'mod', and store it in the global 'mod'
  -l g=mod  require 'mod', and store it in the global 'g'
  -v        print the version
  -E        ignore LUA_INIT, LUA_PATH and LUA_CPATH
  -W        show warnings
  --        end the options
  -         end the options, and run standard input";

impl Options {
    /// Parses the command line, whose first word is the program. The error says what is wrong with
    /// it.
    pub fn parse(words: &[Vec<u8>], is_terminal: impl FnOnce() -> bool) -> Result<Self, Vec<u8>> {
        let (mut steps, mut script) = (Vec::new(), 0);
        let (mut shows_version, mut is_interactive, mut ignores_environment) =
            (false, false, false);
        let mut rest = words.iter().enumerate().skip(1);
        while let Some((position, word)) = rest.next() {
            match &word[..] {
                b"-E" => ignores_environment = true,
                b"-W" => steps.push(Step::EnableWarnings),
                b"-v" => shows_version = true,
                b"-i" => is_interactive = true,
                [b'-', letter @ (b'e' | b'l'), attached @ ..] => {
                    let value = match attached {
                        [] => rest
                            .next()
                            .map(|(_, value)| &value[..])
                            .filter(|value| !value.starts_with(b"-")),
                        _ => Some(attached),
                    };
                    let value =
                        value.ok_or_else(|| [b"'", &word[..], b"' needs argument"].concat())?;
                    steps.push(if *letter == b'e' {
                        Step::Execute(value.to_vec())
                    } else {
                        Step::require(value)
                    });
                }
                b"--" => {
                    if let Some((position, path)) = rest.next() {
                        script = position;
                        steps.push(Step::Script(Some(path.clone())));
                    }
                    break;
                }
                [b'-', _, ..] => return Err([b"unrecognized option '", &word[..], b"'"].concat()),
                path => {
                    script = position;
                    steps.push(Step::Script((path != b"-").then(|| path.to_vec())));
                    break;
                }
            }
        }

        let has_work = shows_version
            || steps.iter().any(|step| matches!(step, Step::Execute(_) | Step::Script(_)));
        match (is_interactive, has_work) {
            (true, _) => steps.push(Step::Interact),
            (false, true) => {}
            (false, false) if is_terminal() => steps.extend([Step::ShowVersion, Step::Interact]),
            (false, false) => steps.push(Step::Input),
        }
        let first = [
            (shows_version || is_interactive).then_some(Step::ShowVersion),
            (!ignores_environment).then_some(Step::Initialise),
        ];
        Ok(Self {
            steps: first.into_iter().flatten().chain(steps).collect(),
            ignores_environment,
            script,
        })
    }
}

impl Step {
    /// The step for `-l`, which takes `global=module`, or a module whose global is its name up to
    /// any hyphen.
    fn require(text: &[u8]) -> Self {
        let (global, module) = match memchr::memchr(b'=', text) {
            Some(equals) => (&text[..equals], &text[equals + 1..]),
            None => (&text[..memchr::memchr(b'-', text).unwrap_or(text.len())], text),
        };
        Self::Require { global: global.to_vec(), module: module.to_vec() }
    }
}
