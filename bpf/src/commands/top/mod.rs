//! `vmtrace top`: functions, processes and rates, live.
//!
//! On a terminal it takes the screen and answers keys. Elsewhere it writes a page at each interval.

mod gather;
mod terminal;
mod view;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use crate::render::{self, Format};
use crate::runtime::Runtime;
use crate::session::{self, Period, TraceOptions, Tracer};
use gather::{Gatherer, Page};
use terminal::Terminal;
use view::View;

/// The height of a page that is not on a terminal.
const PAGE_LINES: usize = 46;

#[derive(clap::Args)]
pub struct Options {
    /// How often to refresh
    #[arg(short, long, value_name = "SECONDS", value_parser = session::seconds, default_value = "1")]
    interval: Duration,

    /// The form of each page; json is one object a line
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    trace: TraceOptions,
}

pub fn run(options: &Options) -> ExitCode {
    if options.format == Format::Json {
        options.trace.require_own_output();
    }
    let has_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let is_live = has_terminal && options.format == Format::Text && options.trace.output.is_none();
    session::trace(&options.trace, || {
        let (gatherer, view, page) = (Gatherer::new(), View::default(), Page::default());
        Ok(Top { options, gatherer, view, page, is_live, terminal: None })
    })
}

struct Top<'a> {
    options: &'a Options,
    gatherer: Gatherer,
    view: View,
    page: Page,
    is_live: bool,
    /// The terminal is taken once there is a VM to show, and so after the `Tracing` line.
    terminal: Option<Terminal>,
}

impl Top<'_> {
    fn draw(&mut self) -> Result<()> {
        let Some(terminal) = &mut self.terminal else { return Ok(()) };
        let (columns, rows) = terminal.size();
        let stack = self.view.opened().map(|process| self.gatherer.stack(process));
        Ok(terminal.draw(&self.view.screen(&self.page, stack.as_deref(), columns, rows))?)
    }
}

impl Tracer for Top<'_> {
    type Vm = dyn Runtime;

    fn subject(&self) -> String {
        "functions and processes".into()
    }

    fn interval(&self) -> Option<Duration> {
        Some(self.options.interval)
    }

    fn takes_the_screen(&self) -> bool {
        self.is_live
    }

    fn is_done(&self) -> bool {
        self.view.has_quit
    }

    fn attach(&mut self, vm: &Rc<dyn Runtime>, _is_starting: bool) -> Result<()> {
        self.gatherer.attach(vm);
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.gatherer.tick()?;
        if self.is_live && self.terminal.is_none() && self.gatherer.has_vms() {
            self.terminal = Some(Terminal::take()?);
            self.page = self.gatherer.page(Duration::ZERO)?;
            self.draw()?;
        }
        while let Some(input) = self.terminal.as_mut().map(Terminal::input).transpose()?.flatten() {
            self.view.handle(input, &self.page);
            self.draw()?;
        }
        Ok(())
    }

    fn detach(&mut self, vm: &Self::Vm) -> Result<()> {
        self.gatherer.detach(vm)
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        // On a screen, a last period that is short says less than the one before it.
        let is_stub = period.is_last && period.duration < self.options.interval / 2;
        if !(is_stub && self.is_live && self.page.duration_ns > 0) {
            self.page = self.gatherer.page(period.duration)?;
        }
        self.page.notes.extend_from_slice(&period.notes);
        if self.terminal.is_some() && !period.is_last {
            return self.draw();
        }
        // The last page stays on the screen when the terminal is given back.
        self.terminal = None;
        if self.options.format == Format::Json {
            return Ok(render::json(output, &self.page)?);
        }
        for line in self.view.tables(&self.page, render::screen_width(), PAGE_LINES) {
            writeln!(output, "{}", line.text.trim_end())?;
        }
        Ok(writeln!(output)?)
    }
}
