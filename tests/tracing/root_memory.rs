//! The memory of a `vmlua` that a test has started, and the place of the provider's root in it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use vmtrace_provider::layout::{MAGIC, VERSION};

pub struct RootMemory {
    memory: File,
    pub address: usize,
}

impl RootMemory {
    pub fn of(pid: u32) -> Self {
        let memory =
            File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).unwrap();
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        let head = [&MAGIC[..], &VERSION.to_ne_bytes()].concat();
        let mut data = maps.lines().filter(|line| line.contains(" rw") && line.ends_with("vmlua"));
        let root = data.find_map(|line| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let [start, end] = [start, end].map(|text| usize::from_str_radix(text, 16).unwrap());
            let mut bytes = vec![0; end - start];
            memory.read_exact_at(&mut bytes, start as u64).ok()?;
            Some(start + bytes.windows(head.len()).position(|window| window == head)?)
        });
        Self { memory, address: root.expect("a root") }
    }

    pub fn word(&self, address: usize) -> usize {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes, address as u64).unwrap();
        usize::from_ne_bytes(bytes)
    }

    pub fn set_word(&self, address: usize, word: usize) {
        self.memory.write_all_at(&word.to_ne_bytes(), address as u64).unwrap();
    }
}
