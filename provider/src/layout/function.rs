//! Function descriptors, which live outside the VM's heap so that names outlive code.

use super::Code;

/// The size of the longest name or file name, with its NUL. A longer one loses its middle to a hash
/// of the whole, so different texts stay different.
pub const TEXT_LIMIT: usize = 512;

/// What a tracer knows of a function. Equal definitions share one descriptor.
///
/// A descriptor stays readable for a while after its last user has gone. It is then recycled under
/// a new id, so a reader checks the id after it has read the texts.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Function {
    /// Code that stands for this function, for a VM that has no such object of its own.
    pub code: Code,
    /// Unique in the VM, and never reused; 0 in a vacant descriptor.
    pub id: u64,
    /// The address of the NUL-terminated name.
    pub name: usize,
    /// The address of the NUL-terminated file name.
    pub file: usize,
    /// The address of one `u32` for each instruction: its line.
    pub lines: usize,
    /// How many lines there are at `lines`.
    pub line_count: u32,
    /// The line of the definition.
    pub line: u32,
    /// The length of the name, without its NUL.
    pub name_length: u32,
    /// The length of the file name, without its NUL.
    pub file_length: u32,
    /// The address of the NUL-terminated real path of the file, which is empty if there is none. It
    /// directly follows the file name. In the first version of the layout, other words lie here.
    pub path: usize,
    /// The length of the path, without its NUL.
    pub path_length: usize,
}

impl Function {
    /// Whether [`path`](Self::path) is there to be read.
    pub fn has_path(&self) -> bool {
        self.path == self.file.wrapping_add(self.file_length as usize + 1)
    }
}

plain!(Function {
    code,
    id,
    name,
    file,
    lines,
    line_count,
    line,
    name_length,
    file_length,
    path,
    path_length
});
