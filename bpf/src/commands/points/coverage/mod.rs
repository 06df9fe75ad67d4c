//! `vmtrace coverage`: which lines and functions run, and which never do?

mod lcov;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use vmtrace_provider::points::{Message, Order};

use super::place::Search;
use super::{Heading, Reporter, Results};
use crate::model::{Identity, Text};
use crate::os::Glob;
use crate::render::{self};
use crate::session::TraceOptions;

/// The most memory that VMs can make this process use.
const ROOM: usize = 512 << 20;
/// About how much memory one line or function takes.
const ENTRY_BYTES: usize = 48;

#[derive(clap::Args)]
pub struct Options {
    /// Report only the files whose path matches; * and ? are wildcards, and leading folders may be left out
    #[arg(short = 'f', long = "file", value_name = "GLOB")]
    #[arg(value_parser = Glob::parser())]
    globs: Vec<Glob>,

    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    trace: TraceOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// A tracefile for genhtml
    Lcov,
}

pub fn run(options: &Options) -> ExitCode {
    if options.format != Format::Text {
        options.trace.require_own_output();
    }
    let coverage =
        Coverage { options, paths: HashMap::new(), files: BTreeMap::new(), used: 0, lost: 0 };
    super::trace(&options.trace, Order { coverage: true, ..Order::default() }, coverage)
}

struct Coverage<'a> {
    options: &'a Options,
    /// Each file's path, by a pid and that VM's number for the file.
    paths: HashMap<(i32, u32), Text>,
    /// The coverage of each file in all VMs, by its path.
    files: BTreeMap<Text, Gathered>,
    used: usize,
    lost: u64,
}

#[derive(Default)]
struct Gathered {
    name: Text,
    /// Whether the name only looks like that of a file.
    is_guess: bool,
    /// Whether each line has run.
    lines: BTreeMap<u32, bool>,
    functions: HashMap<u64, Function>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    heading: Heading,
    files: Vec<File>,
}

#[derive(Serialize)]
struct File {
    file: Text,
    path: Text,
    covered: Vec<u32>,
    uncovered: Vec<u32>,
    /// The file's functions, without the main chunk.
    functions: Vec<Function>,
    /// Whether some definition was seen with two bodies.
    #[serde(skip)]
    has_changed: bool,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Function {
    line: u32,
    name: Text,
    called: bool,
}

impl File {
    fn new(path: Text, Gathered { name, lines, functions, .. }: Gathered) -> Self {
        let lines = |wanted| {
            lines.iter().filter(|(_, ran)| **ran == wanted).map(|(line, _)| *line).collect()
        };
        let mut functions: Vec<_> = functions.into_values().collect();
        functions.sort();
        let has_changed = functions
            .chunk_by(|left, right| (left.line, &left.name) == (right.line, &right.name))
            .any(|alike| alike.len() > 1);
        functions.retain(|function| function.line > 0);
        let (covered, uncovered) = (lines(true), lines(false));
        Self { file: name, path, covered, uncovered, functions, has_changed }
    }

    fn called(&self) -> usize {
        self.functions.iter().filter(|function| function.called).count()
    }
}

impl Coverage<'_> {
    /// Returns the memory that the message took; `None` if what it refers to was lost.
    fn gather(&mut self, pid: i32, message: Message) -> Option<usize> {
        let number = match message {
            Message::File { number, file } => {
                let (path, name) = (Text::from(&file.path), Text::from(&file.name));
                self.paths.insert((pid, number), path.clone());
                self.files.entry(path).or_insert_with(|| Gathered { name, ..Gathered::default() });
                return Some(4 * ENTRY_BYTES + file.path.len() + file.name.len());
            }
            Message::Function { file, .. }
            | Message::Lines { file, .. }
            | Message::Guessed { file }
            | Message::Called { file, .. }
            | Message::Ran { file, .. } => file,
            _ => return None,
        };
        let Gathered { lines, functions, is_guess, .. } =
            self.files.get_mut(self.paths.get(&(pid, number))?)?;
        let (entries, mut text) = (lines.len() + functions.len(), 0);
        match message {
            Message::Function { id, name, line, .. } => {
                functions.entry(id).or_insert_with(|| {
                    text = name.len();
                    Function { line, name: (&name).into(), called: false }
                });
            }
            Message::Lines { lines: more, .. } => {
                more.into_iter().for_each(|line| _ = lines.entry(line).or_default())
            }
            Message::Guessed { .. } => *is_guess = true,
            Message::Called { id, .. } => functions.get_mut(&id)?.called = true,
            Message::Ran { line, .. } => _ = lines.insert(line, true),
            _ => {}
        }
        Some((lines.len() + functions.len() - entries) * ENTRY_BYTES + text)
    }
}

/// The note for files that had run before the trace, and which no process reported.
fn dormant_files(
    known: &BTreeSet<Identity>,
    reported: &BTreeMap<Text, Gathered>,
    is_wanted: impl Fn(&Text, &Text) -> bool,
) -> Option<String> {
    let reported: HashSet<_> =
        reported.iter().flat_map(|(path, file)| [path, &file.name]).collect();
    let is_dormant = |Identity { file, path, .. }: &&Identity| {
        let place = if path.is_empty() { file } else { path };
        (!path.is_empty() || file.as_bytes().ends_with(b".lua"))
            && !reported.contains(place)
            && is_wanted(file, place)
    };
    let names = known.iter().filter(is_dormant).map(|identity| &identity.file);
    left_out("no process that woke still holds them", names)
}

/// Takes out the chunks whose names only look like those of files, and returns the note on them.
fn remove_wrong_guesses(files: &mut BTreeMap<Text, Gathered>) -> Option<String> {
    let is_wrong = |path: &Text, file: &mut Gathered| {
        file.is_guess && !Path::new(OsStr::from_bytes(path.as_bytes())).is_file()
    };
    let names: Vec<_> = files.extract_if(.., is_wrong).map(|(_, file)| file.name).collect();
    left_out("these names of chunks lead to no file", names.iter())
}

fn left_out<'a>(reason: &str, names: impl Iterator<Item = &'a Text>) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let mut names: Vec<_> = names.map(Text::to_string).collect();
    if let more @ 1.. = names.len().saturating_sub(MOST_NAMED) {
        names.splice(MOST_NAMED.., [format!("and {} more", render::count(more as u64))]);
    }
    (!names.is_empty()).then(|| format!("Left out, as {reason}: {}.", names.join(", ")))
}

impl Reporter for Coverage<'_> {
    fn subject(&self) -> String {
        "coverage".into()
    }

    fn receive(&mut self, pid: i32, message: Message, _: Option<&Search>) {
        match (self.used < ROOM).then(|| self.gather(pid, message)).flatten() {
            Some(bytes) => self.used += bytes,
            None => self.lost += 1,
        }
    }

    fn report(
        &mut self,
        output: &mut dyn Write,
        Results { mut heading, known_files, .. }: Results<'_>,
    ) -> Result<()> {
        if self.lost > 0 {
            heading.lost += self.lost;
            let lost = render::count(self.lost);
            heading.notes.push(format!("Pieces of coverage that could not be kept: {lost}."));
        }
        let (mut all, globs) = (std::mem::take(&mut self.files), &self.options.globs);
        let selects = |glob: &Glob, name: &Text, path: &Text| {
            let file = |file: &Text| Identity {
                file: file.clone(),
                path: path.clone(),
                ..Identity::default()
            };
            glob.selects(&file(path)) || glob.selects(&file(name))
        };
        let is_wanted = |name: &Text, path: &Text| {
            globs.is_empty() || globs.iter().any(|glob| selects(glob, name, path))
        };
        heading.notes.extend(dormant_files(known_files, &all, is_wanted));
        all.retain(|path, file| is_wanted(&file.name, path));
        heading.notes.extend(remove_wrong_guesses(&mut all));
        let is_unmatched =
            |glob: &&Glob| !all.iter().any(|(path, file)| selects(glob, &file.name, path));
        let complaint = |glob: &Glob| {
            format!(
                "-f '{}' matched no file; trace without -f to see them all",
                Text::from(&glob.text)
            )
        };
        let complaints: Vec<_> = globs.iter().filter(is_unmatched).map(complaint).collect();
        if !globs.is_empty() && complaints.len() == globs.len() {
            heading.notes.iter().for_each(|note| say!("{note}"));
            bail!(complaints.join("\nvmtrace: "));
        }
        heading.notes.extend(complaints.into_iter().map(|complaint| complaint + "."));
        if all.is_empty() {
            heading
                .notes
                .push("No process that ran held code from a file, with line numbers.".into());
        }
        let files = all.into_iter();
        let mut report =
            Report { heading, files: files.map(|(path, file)| File::new(path, file)).collect() };
        let changed = report.files.iter().filter(|file| file.has_changed).map(|file| {
            format!(
                "{} seems to have changed between two loads; its versions are merged.",
                file.file
            )
        });
        report.heading.notes.extend(changed);
        Ok(match self.options.format {
            Format::Text => text::write(output, &report),
            Format::Json => render::json(output, &report),
            Format::Lcov => {
                report.heading.notes.iter().for_each(|note| say!("{note}"));
                ensure!(
                    !report.files.is_empty(),
                    "a tracefile cannot be empty, so none was written; trace a program that runs"
                );
                report.files.iter().try_for_each(|file| lcov::write(output, file))
            }
        }?)
    }
}
