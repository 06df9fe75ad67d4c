//! `vmtrace man`: man pages, made from the same definitions as `vmtrace help`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;

/// The sections of `vmtrace.1` that the command line does not define.
const OVERVIEW: &str = r".SH EXIT STATUS
0 is success, 1 a failure, and 2 a usage error.
With \fB\-\- \fICOMMAND\fR the status is the command's, or 128 plus the signal that killed it,
and a failure of \fBvmtrace\fR itself is 125.
.SH EXAMPLES
.TP
.B sudo vmtrace doctor
Check that this machine can trace.
.TP
.B sudo vmtrace latency \-\- vmlua app.lua
Time every call of a program, from its start.
.TP
.B sudo vmtrace profile \-p 4242 \-d 10 \-\-format svg \-o flames.svg
Draw a flame graph of ten seconds of a running VM.
.SH SEE ALSO
.BR vmlua (1),
.BR bpftrace (8)
.PP
The full manual is in \fIshare/doc/vmtrace/docs\fR, under \fI/usr\fR or wherever the tarball was unpacked.
";

const SEE_OVERVIEW: &str = ".SH SEE ALSO\n.BR vmtrace (1)\n";

#[derive(clap::Args)]
pub struct Options {
    /// Such as ~/.local/share/man/man1. It is made if it does not exist
    #[arg(value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
}

pub fn run(Options { folder }: &Options) -> Result<ExitCode> {
    let mut program = super::Arguments::command().disable_help_subcommand(true);
    program.build();
    write_page(&program, OVERVIEW, folder)?;
    for command in program.get_subcommands() {
        write_page(command, SEE_OVERVIEW, folder)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_page(command: &Command, ending: &str, folder: &Path) -> Result<()> {
    let source = concat!("vmtrace ", env!("CARGO_PKG_VERSION"));
    let man = Man::new(command.clone()).source(source).manual("User Commands");
    let mut page = Vec::new();
    man.render(&mut page)?;
    page.extend(ending.as_bytes());
    let path = folder.join(man.get_filename());
    fs::create_dir_all(folder).and_then(|()| fs::write(&path, page)).with_context(|| {
        format!("cannot write {}; give a folder that you may write to", path.display())
    })
}
