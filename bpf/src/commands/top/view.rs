//! What the user has chosen, and the lines that it makes of a page. It knows no terminal.

use std::cmp::Reverse;

use super::gather::{Page, ProcessId, ProcessRow};
use crate::model::Labels;
use crate::render::{count, duration, fit, fit_apart, percent, size};

const KEYS: &str = "q quit  Up/Down select  Enter stack  s sort  t self/total  / filter";
const STACK_KEYS: &str = "q quit  Up/Down scroll  Esc back";
/// The width of the columns that follow a name, in each table.
const FUNCTION_COLUMNS: usize = 18;
const PROCESS_COLUMNS: usize = 28;
const MAILBOX_COLUMN: usize = 12;

#[derive(Clone, Copy, Debug)]
pub enum Input {
    Letter(char),
    Enter,
    Escape,
    Backspace,
    Move(isize),
    Interrupt,
    Redraw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Heading,
    Marked,
}

pub struct Line {
    /// The text, exactly as wide as the screen.
    pub text: String,
    pub style: Style,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Order {
    #[default]
    Cpu,
    Heap,
    Mailbox,
    Id,
}

#[derive(Default)]
pub struct View {
    pub has_quit: bool,
    order: Order,
    is_by_total: bool,
    filter: String,
    is_typing: bool,
    /// The selection. It stays on its process when the rows change places. Until it is moved, it is the first row.
    selected: Option<ProcessId>,
    /// How far the selected process's stack is scrolled, if it is open.
    scroll: Option<usize>,
}

fn id(row: &ProcessRow) -> ProcessId {
    (row.os_pid, row.process)
}

/// Makes a line of this width. Text that is too long loses its end.
fn line(text: &str, columns: usize, style: Style) -> Line {
    Line { text: fit(&text.chars().take(columns).collect::<String>(), columns), style }
}

impl View {
    /// The process whose stack is open.
    pub fn opened(&self) -> Option<ProcessId> {
        self.scroll.and(self.selected)
    }

    pub fn handle(&mut self, input: Input, page: &Page) {
        match input {
            Input::Interrupt => self.has_quit = true,
            Input::Letter(letter) if self.is_typing && !letter.is_control() => {
                self.filter.push(letter)
            }
            Input::Backspace if self.is_typing => _ = self.filter.pop(),
            Input::Enter if self.is_typing => self.is_typing = false,
            Input::Letter('q') => self.has_quit = true,
            Input::Letter('j') => self.handle(Input::Move(1), page),
            Input::Letter('k') => self.handle(Input::Move(-1), page),
            Input::Enter | Input::Escape if self.scroll.is_some() => self.scroll = None,
            Input::Move(by) if self.scroll.is_some() => {
                self.scroll = self.scroll.map(|scroll| scroll.saturating_add_signed(by));
            }
            _ if self.scroll.is_some() => {}
            Input::Move(by) => self.select(by, page),
            Input::Enter => {
                self.select(0, page);
                self.scroll = self.selected.and(Some(0));
            }
            Input::Escape => (self.filter, self.is_typing) = (String::new(), false),
            Input::Letter('/') => (self.filter, self.is_typing) = (String::new(), true),
            Input::Letter('t') => self.is_by_total ^= true,
            Input::Letter('s') => {
                self.selected = None;
                self.order = match self.order {
                    Order::Cpu => Order::Heap,
                    Order::Heap if page.has_messages() => Order::Mailbox,
                    Order::Heap | Order::Mailbox => Order::Id,
                    Order::Id => Order::Cpu,
                }
            }
            Input::Letter(_) | Input::Backspace | Input::Redraw => {}
        }
    }

    fn select(&mut self, by: isize, page: &Page) {
        let rows = self.processes(page);
        let place = self.place(&rows).saturating_add_signed(by);
        self.selected = rows.get(place).or(rows.last()).map(|row| id(row));
    }

    fn place(&self, rows: &[&ProcessRow]) -> usize {
        rows.iter().position(|row| Some(id(row)) == self.selected).unwrap_or(0)
    }

    fn matches_filter(&self, text: impl FnOnce() -> String) -> bool {
        self.filter.is_empty() || text().to_lowercase().contains(&self.filter.to_lowercase())
    }

    fn processes<'a>(&self, page: &'a Page) -> Vec<&'a ProcessRow> {
        let is_shown = |row: &&ProcessRow| {
            self.matches_filter(|| {
                format!("{} {} {}", row.process, row.identity, row.shown_state())
            })
        };
        let mut rows: Vec<_> = page.processes.iter().filter(is_shown).collect();
        rows.sort_by_key(|row| {
            let key = match self.order {
                Order::Cpu => row.cpu_ns.unwrap_or(0),
                Order::Heap => row.heap_bytes,
                Order::Mailbox => row.mailbox,
                Order::Id => 0,
            };
            (Reverse(key), id(row))
        });
        rows
    }

    /// Makes exactly `rows` lines. `stack` is the text of the [opened](Self::opened) process.
    pub fn screen(
        &mut self,
        page: &Page,
        stack: Option<&str>,
        columns: usize,
        rows: usize,
    ) -> Vec<Line> {
        let room = rows.saturating_sub(1);
        let mut lines = match stack {
            Some(stack) => {
                let mut lines = summary(page, columns);
                let last = stack.lines().count().saturating_sub(room.saturating_sub(lines.len()));
                self.scroll = self.scroll.map(|scroll| scroll.min(last));
                let shown = stack.lines().skip(self.scroll.unwrap_or(0));
                lines.extend(
                    shown
                        .take(room)
                        .map(|text| Line { text: fit(text, columns), style: Style::Plain }),
                );
                lines
            }
            None => self.tables(page, columns, room),
        };
        lines.resize_with(room, || line("", columns, Style::Plain));
        let keys = match (stack, self.is_typing, &self.filter[..]) {
            (Some(_), ..) => STACK_KEYS.into(),
            (None, true, filter) => format!("filter: {filter}_  (Enter keeps it, Esc clears it)"),
            (None, false, "") => KEYS.into(),
            (None, false, filter) => format!("filter: {filter}  Esc clear  {KEYS}"),
        };
        lines.push(line(&keys, columns, Style::Marked));
        lines
    }

    /// Makes the summary and both tables in at most `rows` lines, unless the summary alone needs more.
    pub fn tables(&self, page: &Page, columns: usize, rows: usize) -> Vec<Line> {
        let (mut lines, processes) = (summary(page, columns), self.processes(page));
        let room = rows.saturating_sub(lines.len() + 3);
        if page.rates.is_some() {
            self.add_functions(&mut lines, page, columns, room - processes.len().min(room / 2));
            lines.push(line("", columns, Style::Plain));
        }
        self.add_processes(&mut lines, page, &processes, columns, rows);
        lines
    }

    fn add_functions(&self, lines: &mut Vec<Line>, page: &Page, columns: usize, room: usize) {
        let labels = Labels::new(page.functions.iter().map(|row| &row.identity));
        let mut rows: Vec<_> = page
            .functions
            .iter()
            .filter(|row| self.matches_filter(|| labels.of(&row.identity)))
            .collect();
        rows.sort_by_key(|row| Reverse(if self.is_by_total { row.total_ns } else { row.self_ns }));
        let width = columns.saturating_sub(FUNCTION_COLUMNS);
        let mut add = |name: &str, own: &str, total: &str, style| {
            let name = fit(name, width);
            lines.push(line(&format!("{name}{own:>9}{total:>9}"), columns, style));
        };
        let (own, total) = (marked("SELF", !self.is_by_total), marked("TOTAL", self.is_by_total));
        add("FUNCTION", &own, &total, Style::Heading);
        let names: Vec<_> = rows.iter().take(room).map(|row| labels.of(&row.identity)).collect();
        for (row, name) in rows.iter().zip(fit_apart(&names, width)) {
            let [own, total] = [row.self_ns, row.total_ns].map(|ns| percent(ns, page.duration_ns));
            add(&name, &own, &total, Style::Plain);
        }
        if rows.is_empty() && room > 0 {
            let why = if page.functions.is_empty() {
                "(nothing ran)"
            } else {
                "(none matches the filter)"
            };
            add(why, "", "", Style::Plain);
        }
    }

    fn add_processes(
        &self,
        lines: &mut Vec<Line>,
        page: &Page,
        processes: &[&ProcessRow],
        columns: usize,
        rows: usize,
    ) {
        let (room, place) = (rows.saturating_sub(lines.len() + 1), self.place(processes));
        let last = if page.has_messages() { MAILBOX_COLUMN } else { 0 };
        let width = columns.saturating_sub(PROCESS_COLUMNS + last);
        let mut add = |name: &str, [state, cpu, heap, mailbox]: [String; 4], style| {
            lines.push(line(
                &format!("{name}  {state:<9}{cpu:>8}{heap:>9}{mailbox:>last$.last$}"),
                columns,
                style,
            ));
        };
        let heading = |text, order| marked(text, self.order == order);
        let headings = [
            "STATE".into(),
            heading("CPU", Order::Cpu),
            heading("HEAP", Order::Heap),
            heading("MAILBOX", Order::Mailbox),
        ];
        add(&fit(&heading("PROCESS", Order::Id), width), headings, Style::Heading);
        let first = (place + 1).saturating_sub(room);
        let shown: Vec<_> = processes.iter().skip(first).take(room).collect();
        let labels = Labels::new(shown.iter().map(|row| &row.identity));
        let name = |row: &&&ProcessRow| {
            let vm =
                if page.os_pids.len() > 1 { format!("{}:", row.os_pid) } else { String::new() };
            format!("{vm}{} {}", row.process, labels.of(&row.identity))
        };
        let names = fit_apart(&Vec::from_iter(shown.iter().map(name)), width);
        for ((index, row), name) in (first..).zip(shown).zip(names) {
            let cpu = row.cpu_ns.map_or_else(|| "-".into(), |ns| percent(ns, page.duration_ns));
            let cells = [row.shown_state().into(), cpu, size(row.heap_bytes), count(row.mailbox)];
            let style = if index == place { Style::Marked } else { Style::Plain };
            add(&name, cells, style);
        }
    }
}

/// Adds a star to the heading of the column that sets the order.
fn marked(heading: &str, is_order: bool) -> String {
    format!("{}{heading}", if is_order { "*" } else { "" })
}

fn summary(page: &Page, columns: usize) -> Vec<Line> {
    let sum = |field: fn(&ProcessRow) -> u64| {
        page.processes.iter().map(field).fold(0, u64::saturating_add)
    };
    let vms = match page.os_pids[..] {
        [pid] => format!("pid {pid}"),
        ref pids => format!("{} VMs", pids.len()),
    };
    let (processes, heap) = (count(page.processes.len() as u64), size(sum(|row| row.heap_bytes)));
    let (has_messages, queued) = (page.has_messages(), count(sum(|row| row.mailbox)));
    let mut texts = vec![match has_messages {
        true => format!("{vms}   processes {processes}   heap {heap}   queued messages {queued}"),
        false => format!("{vms}   heap {heap}"),
    }];
    if let Some(rates) = &page.rates {
        let rate =
            |events: u64| count((events as f64 * 1e9 / page.duration_ns as f64).round() as u64);
        let [cpu, gc] = [rates.cpu_ns, rates.gc_ns].map(|ns| percent(ns, page.duration_ns));
        let (pauses, longest, messages) =
            (rate(rates.gc_pauses), duration(rates.gc_max_ns), rate(rates.messages));
        let messages =
            if has_messages { format!("   messages {messages}/s") } else { String::new() };
        texts.push(match rates.has_events {
            true => format!("CPU {cpu}   GC {gc}, {pauses} pauses/s, longest {longest}{messages}"),
            false => format!("CPU {cpu}   GC pauses need probes"),
        });
    }
    let notes = page.notes.iter().flat_map(|note| textwrap::wrap(note, columns.max(1)));
    texts.extend(notes.map(String::from).chain([String::new()]));
    texts.iter().map(|text| line(text, columns, Style::Plain)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use unicode_width::UnicodeWidthChar;

    use super::super::gather::Rates;
    use super::*;
    use crate::model::Identity;

    fn input() -> impl Strategy<Value = Input> {
        prop_oneof![
            prop::sample::select(&['s', 't', '/', 'j', 'k', '世', '\x1b'][..])
                .prop_map(Input::Letter),
            prop::sample::select(&[Input::Enter, Input::Escape, Input::Backspace][..]),
            any::<isize>().prop_map(Input::Move),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_keys_and_any_size_fill_the_screen_exactly(
            inputs in prop::collection::vec(input(), 0..12), columns in 1..120usize, rows in 1..40usize, processes in 0..50u64,
        ) {
            let row = |process| ProcessRow {
                os_pid: 7, process, identity: Identity::named("世界\x1b[2J"), state: "receive".into(),
                cpu_ns: Some(process), heap_bytes: u64::MAX, mailbox: u64::MAX, is_spawned: true, is_asleep: false,
            };
            let page = Page { duration_ns: 9, rates: Some(Rates::default()), processes: (0..processes).map(row).collect(), ..Page::default() };
            let mut view = View::default();
            inputs.into_iter().for_each(|input| view.handle(input, &page));
            let screen = view.screen(&page, view.opened().and(Some("a\nb\nc")), columns, rows);
            prop_assert_eq!(screen.len(), rows);
            for line in screen {
                prop_assert_eq!(line.text.chars().map(|letter| letter.width().unwrap()).sum::<usize>(), columns);
            }
        }
    }
}
