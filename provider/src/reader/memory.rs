//! The memory of another process.

use std::fs::File;
use std::os::unix::fs::FileExt;

use bytemuck::Pod;

use super::{Error, Result};

pub trait Memory {
    /// Fills all of `bytes`, or fails.
    fn read_into(&self, address: usize, bytes: &mut [u8]) -> Result<()>;

    fn read<T: Pod>(&self, address: usize) -> Result<T>
    where
        Self: Sized,
    {
        let mut value = T::zeroed();
        self.read_into(address, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }
}

/// An open `/proc/PID/mem`. It is tied to one address space, so after an exit or an `exec` it reads
/// nothing, and never the memory of whatever has the pid next.
pub struct ProcessMemory(pub File);

impl ProcessMemory {
    pub fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
        self.0.write_all_at(bytes, address as u64).map_err(|error| failure(&error, address))
    }
}

impl Memory for ProcessMemory {
    fn read_into(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        self.0.read_exact_at(bytes, address as u64).map_err(|error| failure(&error, address))
    }
}

fn failure(error: &std::io::Error, address: usize) -> Error {
    if error.raw_os_error().is_some() { Error::Unmapped(address) } else { Error::Gone }
}

/// Bytes that stand for an address space, so that readers are tested without a process.
impl Memory for Vec<u8> {
    fn read_into(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        let found = self.get(address..).and_then(|rest| rest.get(..bytes.len()));
        bytes.copy_from_slice(found.ok_or(Error::Unmapped(address))?);
        Ok(())
    }
}
