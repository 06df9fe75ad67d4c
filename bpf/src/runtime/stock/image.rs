//! Recognises a Lua in an ELF file that has no symbols, by its constant strings and its code.

use std::fs::File;

use memchr::memmem;
use object::elf::{FileHeader32, FileHeader64, PF_W, PF_X};
use object::read::elf::{ElfFile, FileHeader};
use object::{
    Architecture, Endianness, Object, ObjectSection, ObjectSegment, ReadCache, SegmentFlags,
};

use super::reader::{PUC_RELEASES, Release};

/// An error message that every release has in its core, and that nothing else has as a C format.
const CORE_MARK: &[u8] = b"attempt to compare two %s values";
/// The end of the usage line of `lua.c`.
const INTERPRETER_MARK: &[u8] = b"%s [options] [script [args]]";
/// The most bytes of one section or segment that are searched.
const MAX_SEARCHED: u64 = 512 << 20;

pub struct Image {
    pub lua: Option<Build>,
    /// Whether it is PUC's `lua` command, whose Lua may be in a library.
    pub is_interpreter: bool,
}

/// The Lua that is compiled into a file.
pub struct Build {
    /// Such as `Lua 5.3.6`. It is `None` if the linker has dropped every string that says so.
    pub name: Option<String>,
    /// The layouts that it may have, or else why it cannot have a known one.
    pub releases: Result<Vec<Release>, &'static str>,
}

impl Image {
    /// Returns `None` unless the file has a Lua in it, or is the `lua` command.
    pub fn parse(file: File) -> Option<Self> {
        let cache = ReadCache::new(file);
        Self::of::<FileHeader64<Endianness>>(&cache).or_else(|| Self::of::<FileHeader32<_>>(&cache))
    }

    fn of<Header: FileHeader<Endian = Endianness>>(file: &ReadCache<File>) -> Option<Self> {
        let elf = ElfFile::<Header, _>::parse(file).ok()?;
        let segments = |mask: u32, wanted: u32| {
            let has_flags = |flags| matches!(flags, SegmentFlags::Elf { p_flags, .. } if p_flags & mask == wanted);
            let chosen = elf.segments().filter(|segment| has_flags(segment.flags()));
            let small = chosen.filter(|segment| segment.file_range().1 <= MAX_SEARCHED);
            small.filter_map(|segment| segment.data().ok()).take(8).collect::<Vec<_>>()
        };
        // The sections are optional, and make the search much shorter.
        let constants = match elf.section_by_name(".rodata") {
            Some(section) if section.size() <= MAX_SEARCHED => vec![section.data().ok()?],
            _ => segments(PF_W, 0),
        };
        let is_interpreter = after(&constants, INTERPRETER_MARK).next().is_some();
        let has_core = after(&constants, CORE_MARK).any(|rest| rest.starts_with(&[0]));
        let lua = has_core.then(|| {
            let mut build = Build::identify(&constants, || segments(PF_X, PF_X));
            if elf.architecture() != Architecture::X86_64 {
                build.releases = Err("it is not built for x86-64");
            }
            build
        });
        (has_core || is_interpreter).then_some(Self { lua, is_interpreter })
    }
}

/// What follows each occurrence of `mark`.
fn after<'a>(parts: &'a [&'a [u8]], mark: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    parts.iter().flat_map(move |part| {
        memmem::find_iter(part, mark).map(move |start| &part[start + mark.len()..])
    })
}

/// The first version that follows `mark` and is followed by `end`.
fn version_after(constants: &[&[u8]], mark: &str, end: u8) -> Option<String> {
    const LONGEST: usize = 40;
    after(constants, mark.as_bytes()).find_map(|rest| {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b".-".contains(byte);
        let version: String =
            rest.iter().take(LONGEST).take_while(is_part).map(|byte| *byte as char).collect();
        let is_version = version.starts_with(|first: char| first.is_ascii_digit());
        (is_version && rest.get(version.len()) == Some(&end)).then_some(version)
    })
}

impl Build {
    fn identify<'a>(constants: &[&[u8]], code: impl FnOnce() -> Vec<&'a [u8]>) -> Self {
        // These are `lua_ident`, which a static link may drop, then `jit.version`, then `_VERSION`.
        let release = ["$LuaVersion: Lua 5.", "$Lua: Lua 5."]
            .into_iter()
            .find_map(|mark| version_after(constants, mark, b' '));
        if release.is_none()
            && let Some(version) = version_after(constants, "LuaJIT 2.", 0)
        {
            let unknown = "only LuaJIT 2.1 with 64-bit references (GC64) can be read";
            let releases = luajit_release(&code()).map(|release| vec![release]).ok_or(unknown);
            return Self { name: Some(format!("LuaJIT 2.{version}")), releases };
        }
        let version = release.or_else(|| version_after(constants, "Lua 5.", 0));
        let mut numbers = version.iter().flat_map(|version| version.split('.')).map(str::parse);
        let [minor, patch] = [(); 2].map(|()| numbers.next().and_then(Result::ok));
        let fits = |release: &Release| {
            minor.is_none_or(|minor| minor == release.minor)
                && patch.is_none_or(|patch| release.patches.contains(&patch))
        };
        let releases: Vec<Release> = PUC_RELEASES.into_iter().filter(fits).collect();
        Self {
            name: version.map(|version| format!("Lua 5.{version}")),
            releases: Some(releases)
                .filter(|all| !all.is_empty())
                .ok_or("only 5.1 to 5.5 can be read"),
        }
    }
}

/// The offsets in LuaJIT's global state vary by build, so they are taken from the instructions that
/// use them. Its interpreter is written in assembly, which no compiler changes. It keeps r14 at a
/// fixed distance from the global state.
fn luajit_release(code: &[&[u8]]) -> Option<Release> {
    // mov r14, [rbp+16]; add r14, DISTANCE
    let [distance] = operands(code, [b"\x4c\x8b\x75\x10\x49\x81\xc6"], b"")?;
    // mov [r14+CUR_L], rbp; mov dword [r14+VMSTATE], -1
    let [current, state] = operands(code, [b"\x49\x89\xae", b"\x41\xc7\x86"], b"\xff\xff\xff\xff")?;
    // mov rcx, [r14+TRACES]; mov rax, [rcx+rax*8]; mov rax, [rax+88]
    let traces = operands(code, [b"\x49\x8b\x8e"], b"\x48\x8b\x04\xc1\x48\x8b\x40\x58");
    let offset =
        |operand: i32| Some(u32::from(u16::try_from(operand.checked_add(distance)?).ok()?));
    let traces = traces.and_then(|[traces]| offset(traces)).unwrap_or(0);
    Some(Release::luajit(offset(state)?, offset(current)? + 8, traces))
}

/// Finds code made of these parts, each followed by a 32-bit operand, and then of `end`.
fn operands<const N: usize>(code: &[&[u8]], parts: [&[u8]; N], end: &[u8]) -> Option<[i32; N]> {
    after(code, parts[0]).find_map(|mut rest| {
        let mut operands = [0; N];
        for (operand, next) in operands.iter_mut().zip(parts[1..].iter().chain([&end])) {
            let (bytes, following) = rest.split_first_chunk()?;
            (*operand, rest) = (i32::from_le_bytes(*bytes), following.strip_prefix(*next)?);
        }
        Some(operands)
    })
}
