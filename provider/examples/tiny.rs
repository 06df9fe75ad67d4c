//! Tiny: an interpreter for a little stack language, traced with `vmtrace-provider`.
//!
//! ```text
//! cargo build --release --example tiny
//! vmtrace latency -- target/release/examples/tiny provider/examples/fib.tiny
//! ```
//!
//! A program is a list of definitions, `: name words ;`, and starts at `main`. A number pushes
//! itself, `if ... then` pops a condition, `begin ... until` loops, `exit` returns, and `#` starts
//! a comment. Every line that concerns tracing names `provider`, `Function` or `self.calls`.

use std::process::ExitCode;
use std::time::Duration;

use vmtrace_provider::{self as provider, Ending, Function, Runtime, Stack};

const DEEPEST: usize = 2000;
const NATIVES: [&str; 3] = ["print", "sleep", "read"];

#[derive(Clone, Copy)]
enum Instruction {
    Push(i64),
    Binary(fn(i64, i64) -> i64),
    Duplicate,
    Swap,
    Drop,
    JumpIfZero(usize),
    Call(usize),
    Exit,
}

/// A definition, or a native word if it has no code.
struct Word {
    name: String,
    code: Vec<Instruction>,
    lines: Vec<u32>,
    traced: Function,
}

fn compile(file: &str, source: &str) -> Result<Vec<Word>, String> {
    let native = |name: &str| Word {
        name: name.into(),
        code: Vec::new(),
        lines: Vec::new(),
        traced: Function::native(name.as_bytes()),
    };
    let mut words = Vec::from(NATIVES.map(native));
    let mut tokens = source.lines().zip(1..).flat_map(|(text, line)| {
        text.split('#').take(1).flat_map(str::split_whitespace).map(move |token| (token, line))
    });
    while let Some((colon, first_line)) = tokens.next() {
        let (":", Some((name, _))) = (colon, tokens.next()) else {
            return Err(format!("{file}:{first_line}: expected `: name`"));
        };
        let (mut code, mut lines, mut marks) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            let (token, line) = tokens.next().ok_or(format!("{file}: `{name}` needs a `;`"))?;
            let unexpected = || format!("{file}:{line}: unexpected `{token}`");
            let instruction = match token {
                "+" => Instruction::Binary(i64::wrapping_add),
                "-" => Instruction::Binary(i64::wrapping_sub),
                "<" => Instruction::Binary(|left, right| (left < right).into()),
                "dup" => Instruction::Duplicate,
                "swap" => Instruction::Swap,
                "drop" => Instruction::Drop,
                "exit" | ";" => Instruction::Exit,
                "until" => Instruction::JumpIfZero(marks.pop().ok_or_else(unexpected)?),
                "if" => {
                    marks.push(code.len());
                    Instruction::JumpIfZero(code.len() + 1)
                }
                "begin" => {
                    marks.push(code.len());
                    continue;
                }
                "then" => {
                    let end = code.len();
                    let jump = marks.pop().and_then(|mark| code.get_mut(mark));
                    *jump.ok_or_else(unexpected)? = Instruction::JumpIfZero(end);
                    continue;
                }
                _ if token == name => Instruction::Call(words.len()),
                _ => match words.iter().position(|word| word.name == token) {
                    Some(index) => Instruction::Call(index),
                    None => Instruction::Push(token.parse().map_err(|_| unexpected())?),
                },
            };
            code.push(instruction);
            lines.push(line);
            if token == ";" {
                break;
            }
        }
        let traced = Function::new(name.as_bytes(), file.as_bytes(), first_line, lines[..].into());
        words.push(Word { name: name.into(), code, lines, traced });
    }
    Ok(words)
}

struct Machine<'a> {
    words: &'a [Word],
    values: Vec<i64>,
    calls: Stack,
}

impl Machine<'_> {
    fn call(&mut self, word: &Word, depth: usize) -> Result<(), String> {
        self.calls.call(&word.traced);
        let result = if word.code.is_empty() { self.native(word) } else { self.run(word, depth) };
        self.calls.leave(if result.is_ok() { Ending::Return } else { Ending::Error });
        result
    }

    fn run(&mut self, word: &Word, depth: usize) -> Result<(), String> {
        let mut next = 0;
        loop {
            let at = next;
            next += 1;
            self.calls.at(at);
            match word.code[at] {
                Instruction::Push(value) => self.values.push(value),
                Instruction::Binary(operation) => {
                    let (right, left) = (self.pop(word, at)?, self.pop(word, at)?);
                    self.values.push(operation(left, right));
                }
                Instruction::Duplicate => {
                    let value = self.pop(word, at)?;
                    self.values.extend([value, value]);
                }
                Instruction::Swap => {
                    let pair = [self.pop(word, at)?, self.pop(word, at)?];
                    self.values.extend(pair);
                }
                Instruction::Drop => _ = self.pop(word, at)?,
                Instruction::JumpIfZero(target) => {
                    if self.pop(word, at)? == 0 {
                        next = target;
                    }
                }
                Instruction::Call(_) if depth == DEEPEST => {
                    return Err(raise(word, at, "too deep"));
                }
                Instruction::Call(index) => self.call(&self.words[index], depth + 1)?,
                Instruction::Exit => return Ok(()),
            }
        }
    }

    fn native(&mut self, word: &Word) -> Result<(), String> {
        match word.name.as_str() {
            "print" => println!("{}", self.pop(word, 0)?),
            "sleep" => std::thread::sleep(Duration::from_millis(self.pop(word, 0)?.unsigned_abs())),
            _ => {
                let line = std::io::stdin().lines().next().and_then(Result::ok);
                self.values.push(line.and_then(|line| line.trim().parse().ok()).unwrap_or(0));
            }
        }
        // A tracer may have attached while this blocked.
        provider::poll();
        Ok(())
    }

    fn pop(&mut self, word: &Word, at: usize) -> Result<i64, String> {
        self.values.pop().ok_or_else(|| raise(word, at, "the stack is empty"))
    }
}

fn raise(word: &Word, at: usize, message: &str) -> String {
    let line = word.lines.get(at).copied().unwrap_or(0);
    provider::error_raise(&word.traced, line, 1, message.as_bytes());
    format!("in `{}`, line {line}: {message}", word.name)
}

fn run_file(file: &str) -> Result<(), String> {
    let source = std::fs::read_to_string(file).map_err(|error| format!("{file}: {error}"))?;
    let started = provider::now();
    let words = compile(file, &source)?;
    provider::code_load(file.as_bytes(), source.len(), provider::now() - started);
    let main = words.iter().find(|word| word.name == "main").ok_or("there is no `main`")?;
    Machine { words: &words, values: Vec::new(), calls: Stack::new(1) }.call(main, 1)
}

fn main() -> ExitCode {
    provider::stacks_on_signal();
    provider::init(Runtime::new("tiny"));
    let file = std::env::args().nth(1).ok_or("usage: tiny FILE".to_owned());
    match file.and_then(|file| run_file(&file)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("tiny: {message}");
            ExitCode::FAILURE
        }
    }
}
