//! What the environment says about processes. It is read once, at `require "process"`.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use crate::front::limits::{
    MAX_MAILBOX, MAX_MAILBOX_BYTES, MAX_MESSAGE_BYTES, MAX_PROCESSES, MAX_WORKERS,
};

pub struct Settings {
    pub workers: usize,
    pub max_processes: usize,
    pub max_mailbox: usize,
    pub max_mailbox_bytes: usize,
    pub max_message_bytes: usize,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// Reads the environment. This must have succeeded before anything asks for the [`settings`].
pub fn load() -> Result<(), String> {
    if SETTINGS.get().is_some() {
        return Ok(());
    }
    // A fragment counts its objects, which take several bytes each, in 32 bits.
    let counts = 1..=u32::MAX as usize;
    let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let settings = Settings {
        workers: read("VMLUA_WORKERS", 1..=MAX_WORKERS)?.unwrap_or_else(cores),
        max_processes: read("VMLUA_MAX_PROCESSES", counts.clone())?.unwrap_or(MAX_PROCESSES),
        max_mailbox: read("VMLUA_MAX_MAILBOX", counts.clone())?.unwrap_or(MAX_MAILBOX),
        max_mailbox_bytes: read("VMLUA_MAX_MAILBOX_BYTES", 1..=isize::MAX as usize)?
            .unwrap_or(MAX_MAILBOX_BYTES),
        max_message_bytes: read("VMLUA_MAX_MESSAGE", counts)?.unwrap_or(MAX_MESSAGE_BYTES),
    };
    SETTINGS.get_or_init(|| settings);
    Ok(())
}

#[inline]
pub fn settings() -> &'static Settings {
    SETTINGS.get().expect("the library loads the settings when it opens")
}

fn read(name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, String> {
    let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    match text.to_str().and_then(|text| text.parse().ok()) {
        Some(number) if range.contains(&number) => Ok(Some(number)),
        _ => Err(format!(
            "{name} is '{}'; set it to a whole number from {} to {}, or unset it",
            text.display(),
            range.start(),
            range.end()
        )),
    }
}
