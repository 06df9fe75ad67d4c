/* Gathers the code that an ordinary run never executes: line editing, and Rust's backtraces. The
   kernel maps a file 64 KB at a time, so this code would be resident if it lay among the rest. */
SECTIONS
{
  .text.seldom : ALIGN(64) {
    *(.text.*rustyline* .text.*unicode_segmentation* .text.*unicode_width* .text.*utf8parse*)
    *(.text.*backtrace* .text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.*miniz_oxide*)
    *librustyline-*:(.text .text.*)
    *libnix-*:(.text .text.*)
    *libgcc_eh*:(.text .text.*)
  }
}
INSERT AFTER .text;
