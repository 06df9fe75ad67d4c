//! The screen and the keyboard. The terminal is given back as it was found, even after a panic.

use std::io::{self, Write};
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::{Attribute, Print, SetAttribute};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};

use super::view::{Input, Line, Style};

pub struct Terminal(());

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        terminal::enable_raw_mode()?;
        let taken = Self(());
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        Ok(taken)
    }

    /// Columns and rows.
    pub fn size(&self) -> (usize, usize) {
        let size = terminal::size().ok().filter(|(columns, rows)| *columns > 0 && *rows > 0);
        size.map_or((80, 24), |(columns, rows)| (columns.into(), rows.into()))
    }

    /// The next input, without waiting for one.
    pub fn input(&mut self) -> io::Result<Option<Input>> {
        if !event::poll(Duration::ZERO)? {
            return Ok(None);
        }
        let Event::Key(KeyEvent { code, modifiers, .. }) = event::read()? else {
            return Ok(Some(Input::Redraw));
        };
        Ok(Some(match code {
            KeyCode::Char('c') if modifiers.contains(KeyModifiers::CONTROL) => Input::Interrupt,
            KeyCode::Char(_) if modifiers.contains(KeyModifiers::CONTROL) => Input::Redraw,
            KeyCode::Char(letter) => Input::Letter(letter),
            KeyCode::Enter => Input::Enter,
            KeyCode::Esc => Input::Escape,
            KeyCode::Backspace => Input::Backspace,
            KeyCode::Up => Input::Move(-1),
            KeyCode::Down => Input::Move(1),
            KeyCode::PageUp => Input::Move(-10),
            KeyCode::PageDown => Input::Move(10),
            KeyCode::Home => Input::Move(isize::MIN),
            KeyCode::End => Input::Move(isize::MAX),
            _ => Input::Redraw,
        }))
    }

    /// Writes over the whole screen in one piece, so that it does not flicker.
    pub fn draw(&mut self, lines: &[Line]) -> io::Result<()> {
        let mut screen = Vec::new();
        for (row, line) in (0..=u16::MAX).zip(lines) {
            let style = match line.style {
                Style::Plain => Attribute::Reset,
                Style::Heading => Attribute::Bold,
                Style::Marked => Attribute::Reverse,
            };
            queue!(screen, cursor::MoveTo(0, row), Clear(ClearType::UntilNewLine))?;
            queue!(screen, SetAttribute(style), Print(&line.text), SetAttribute(Attribute::Reset))?;
        }
        let mut output = io::stdout().lock();
        output.write_all(&screen)?;
        output.flush()
    }
}

fn give_back() {
    let _ = execute!(
        io::stdout(),
        cursor::Show,
        terminal::EnableLineWrap,
        terminal::LeaveAlternateScreen
    );
    let _ = terminal::disable_raw_mode();
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}
