//! Reads a JSON report of `profile` or `latency`, from this release or an earlier one.
//!
//! A field that the first release did not write has a default here, and unknown fields are ignored.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::model::{Identity, Text};
use crate::render::SCHEMA;

const LARGEST_FILE: u64 = 256 << 20;
const CURE: &str = "give the file that `vmtrace profile` or `vmtrace latency` wrote with \
                    `--format json -o FILE`";

/// What a report measures. Only reports of one kind can be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `flag` is the option that chose what is counted, such as `wall`, or `None` for CPU time.
    Profile {
        flag: Option<String>,
        is_native: bool,
    },
    Latency {
        of: String,
        clock: String,
    },
}

impl Kind {
    /// The command that makes such a report.
    pub fn command(&self) -> String {
        let command = match self {
            Self::Profile { flag, is_native } => {
                let flags = flag.as_deref().into_iter().chain(is_native.then_some("native"));
                flags.fold("profile".into(), |command, flag| format!("{command} --{flag}"))
            }
            Self::Latency { of, clock } => format!("latency --of {of} --clock {clock}"),
        };
        Text::from(&command).to_string()
    }

    pub fn is_latency(&self) -> bool {
        matches!(self, Self::Latency { .. })
    }
}

/// A report, with its OS processes, intervals and lines added up by function.
pub struct Report {
    /// The name of the file, fit for a terminal.
    pub file: String,
    pub kind: Kind,
    pub duration_ns: u64,
    /// How many independent observations a profile rests on, or how many events were timed.
    pub observations: u64,
    /// The sum of a profile's weights.
    pub total: f64,
    pub counts_bytes: bool,
    pub functions: Vec<Identity>,
    /// By the index of a function, and the key or state that tells its rows apart.
    pub rows: BTreeMap<(usize, Option<String>), Sums>,
    /// The indices of each stack's functions, outermost first, and its weight.
    pub stacks: Vec<(Vec<usize>, f64)>,
    pub notes: Vec<String>,
}

/// The sums of one row. A profile has the first two, and `latency` the others.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    /// The weight of the stacks that end in the function.
    pub own: f64,
    /// The weight of the stacks that it is in.
    pub total: f64,
    pub count: f64,
    /// How many of the events were timed.
    pub timed: f64,
    pub ns: f64,
    /// The sum of the squares of the times' distances from their mean.
    pub squares: f64,
}

impl Sums {
    pub fn mean(&self) -> f64 {
        self.ns / self.count.max(1.0)
    }

    /// Adds the events of another interval or OS process.
    fn add_events(&mut self, other: Self) {
        let weight = self.count * other.count / (self.count + other.count).max(1.0);
        self.squares += other.squares + weight * (self.mean() - other.mean()).powi(2);
        self.count += other.count;
        self.timed += other.timed;
        self.ns += other.ns;
    }
}

/// The fields that tell which command wrote a document.
#[derive(Deserialize)]
struct Head {
    schema: Option<u32>,
    stacks: Option<IgnoredAny>,
    of: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct StoredProfile {
    /// An allocation profile says `alloc` or `live`.
    kind: Option<String>,
    #[serde(default)]
    wall: bool,
    #[serde(default)]
    coroutines: bool,
    #[serde(default)]
    native: bool,
    hz: Option<u32>,
    duration_ns: u64,
    samples: u64,
    rows: Vec<ProfileRow>,
    frames: Vec<StoredFunction>,
    stacks: Vec<StoredStack>,
    notes: Vec<String>,
}

#[derive(Deserialize)]
struct StoredFunction {
    name: String,
    file: String,
    line: u32,
    /// Where `line` is the line reached, this is that of the definition.
    defined: Option<u32>,
}

#[derive(Deserialize)]
struct ProfileRow {
    #[serde(flatten)]
    function: StoredFunction,
    #[serde(rename = "self_ns", alias = "self_bytes")]
    own: u64,
}

#[derive(Deserialize)]
struct StoredStack {
    frames: Vec<usize>,
    #[serde(rename = "ns", alias = "bytes")]
    weight: u64,
}

#[derive(Deserialize)]
struct StoredLatency {
    of: String,
    clock: String,
    duration_ns: u64,
    rows: Vec<LatencyRow>,
    notes: Vec<String>,
}

#[derive(Deserialize)]
struct LatencyRow {
    #[serde(flatten)]
    function: StoredFunction,
    key: Option<String>,
    state: Option<String>,
    count: u64,
    timed: Option<u64>,
    mean_ns: u64,
    buckets: Vec<StoredBucket>,
}

#[derive(Deserialize)]
struct StoredBucket {
    low_ns: u64,
    high_ns: u64,
    count: u64,
}

impl LatencyRow {
    fn sums(&self) -> Sums {
        let (count, mean) = (self.count as f64, self.mean_ns as f64);
        let square = |bucket: &StoredBucket| {
            let middle = bucket.low_ns.midpoint(bucket.high_ns) as f64;
            bucket.count as f64 * (middle - mean).powi(2)
        };
        let (timed, squares) =
            (self.timed.unwrap_or(self.count) as f64, self.buckets.iter().map(square).sum());
        Sums { count, timed, ns: count * mean, squares, ..Sums::default() }
    }
}

/// Numbers the functions of one report.
#[derive(Default)]
struct Numbering(HashMap<Identity, usize>);

impl Numbering {
    fn of(&mut self, StoredFunction { name, file, line, defined }: &StoredFunction) -> usize {
        let (line, next) = (defined.unwrap_or(*line), self.0.len());
        *self.0.entry(Identity { file: file.into(), line, ..Identity::named(name) }).or_insert(next)
    }

    fn functions(self) -> Vec<Identity> {
        BTreeMap::from_iter(self.0.into_iter().map(|(function, index)| (index, function)))
            .into_values()
            .collect()
    }
}

/// Parses every document in the text. `latency -i` writes one for each interval.
fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    let documents = serde_json::Deserializer::from_str(text).into_iter();
    documents.collect::<serde_json::Result<_>>().map_err(|error| {
        let cause = Text::from(&error.to_string());
        match error.classify() {
            serde_json::error::Category::Eof => anyhow!("it is cut short ({cause})"),
            serde_json::error::Category::Data => anyhow!("it is damaged ({cause})"),
            _ => anyhow!("it is not JSON ({cause})"),
        }
    })
}

impl Report {
    pub fn read(path: &Path) -> Result<Self> {
        let file = Text::from(path.as_os_str().as_encoded_bytes()).to_string();
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|it| it.take(LARGEST_FILE).read_to_end(&mut bytes));
        read.map_err(|error| anyhow!("cannot read {file}: {error}; {CURE}"))?;
        ensure!(
            (bytes.len() as u64) < LARGEST_FILE,
            "{file} is larger than {} MB: trace for less time, or with a lower --max-stacks",
            LARGEST_FILE >> 20
        );
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        Self::parse(file.clone(), &text)
            .map_err(|error| anyhow!("cannot use {file}: {error}; {CURE}"))
    }

    pub fn parse(file: String, text: &str) -> Result<Self> {
        let heads = documents::<Head>(text)?;
        match heads.first().context("it is empty")? {
            Head { schema: Some(schema), .. } if *schema > SCHEMA => bail!(
                "it has schema {schema}, which needs a newer vmtrace, as this one reads {SCHEMA}"
            ),
            Head { schema: Some(_), stacks: Some(_), .. } => match &documents(text)?[..] {
                [profile] => Self::of_profile(file, profile),
                several => bail!("it holds {} profiles, and not one", several.len()),
            },
            Head { schema: Some(_), of: Some(_), .. } => Self::of_latency(file, &documents(text)?),
            _ => bail!("it is not a report of profile or of latency"),
        }
    }

    fn of_profile(file: String, profile: &StoredProfile) -> Result<Self> {
        let (mut numbering, mut rows) = (Numbering::default(), BTreeMap::<_, Sums>::new());
        for row in &profile.rows {
            rows.entry((numbering.of(&row.function), None)).or_default().own += row.own as f64;
        }
        let frames: Vec<usize> = profile.frames.iter().map(|frame| numbering.of(frame)).collect();
        let mut stacks = Vec::new();
        for stack in &profile.stacks {
            let functions = stack.frames.iter().map(|frame| frames.get(*frame).copied());
            let functions: Option<Vec<usize>> = functions.collect();
            let functions = functions.context("it is damaged (a stack has an unlisted frame)")?;
            for function in HashSet::<&usize>::from_iter(&functions) {
                rows.entry((*function, None)).and_modify(|row| row.total += stack.weight as f64);
            }
            stacks.push((functions, stack.weight as f64));
        }
        let counts_bytes = matches!(profile.kind.as_deref(), Some("alloc" | "live"));
        let flag = match profile {
            _ if counts_bytes => profile.kind.clone(),
            StoredProfile { coroutines: true, .. } => Some("coroutines".into()),
            StoredProfile { wall, .. } => wall.then(|| "wall".into()),
        };
        // Every process and coroutine adds to the wall time, but they may all move in step.
        let looks = profile.hz.filter(|_| profile.wall);
        let looks = looks.map(|hz| (profile.duration_ns as f64 / 1e9 * f64::from(hz)) as u64);
        Ok(Self {
            file,
            kind: Kind::Profile { flag, is_native: profile.native },
            duration_ns: profile.duration_ns,
            observations: profile.samples.min(looks.unwrap_or(u64::MAX)),
            total: rows.values().map(|row| row.own).sum(),
            counts_bytes,
            functions: numbering.functions(),
            rows,
            stacks,
            notes: profile.notes.clone(),
        })
    }

    fn of_latency(file: String, intervals: &[StoredLatency]) -> Result<Self> {
        let kind =
            |it: &StoredLatency| Kind::Latency { of: it.of.clone(), clock: it.clock.clone() };
        let first = kind(intervals.first().context("it is empty")?);
        ensure!(
            intervals.iter().all(|it| kind(it) == first),
            "it holds reports of different kinds"
        );
        let (mut numbering, mut rows) = (Numbering::default(), BTreeMap::<_, Sums>::new());
        for row in intervals.iter().flat_map(|interval| &interval.rows) {
            let key = (numbering.of(&row.function), row.key.clone().or(row.state.clone()));
            rows.entry(key).or_default().add_events(row.sums());
        }
        Ok(Self {
            file,
            kind: first,
            duration_ns: intervals.iter().fold(0, |sum, it| sum.saturating_add(it.duration_ns)),
            observations: rows.values().map(|row| row.count).sum::<f64>() as u64,
            total: rows.values().map(|row| row.ns).sum(),
            counts_bytes: false,
            functions: numbering.functions(),
            rows,
            stacks: Vec::new(),
            notes: intervals.iter().flat_map(|interval| interval.notes.clone()).collect(),
        })
    }
}
