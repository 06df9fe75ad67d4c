/* Keeps together the code that every run needs. Linux maps a program's code 64 KB at a time, so
   these functions, if scattered, would make nearly all of it resident. The patterns match mangled
   names. One that matches nothing does no harm; `make bench ONLY=startup` shows the effect. */
SECTIONS {
  /* The first match wins, so this keeps out what a pattern below would take by accident. */
  .text.seldom : {
    *(.text.*rustc_demangle* .text.*gimli* .text.*addr2line* .text.*backtrace* .text.*rustyline*)
    *(.text.*4heap6verify* .text.*14follow_tracers* .text.*11look_closer* .text.*6points* .text.*..points..*)
    *(.text.*8strategy6dragon* .text.*11interpreter4trap*)
  }
} INSERT BEFORE .text;

SECTIONS {
  .text.common : {
    *(.text.*5vmlua11interpreter*)
    *(.text.*5vmlua7compile* .text.*5vmlua6number5parse*)
    *(.text.*5vmlua5state* .text.*5vmlua4heap[0-5]* .text.*5vmlua4heap6blocks* .text.*5vmlua4heap7strings*)
    *(.text.*5vmlua6object*)
    *(.text.main .text.*5vmlua3cli3run* .text.*5vmlua3cli7session* .text.*5vmlua3cli7options*)
    *(.text.*5vmlua3cli9interrupt* .text.*5vmlua5trace7process* .text.*5vmlua5trace4poll*)
    *(.text.*5vmlua7process12main_process* .text.*5trace10scheduling6exited*)
    *(.text.*5vmlua7library*4open17* .text.*5vmlua7library*8open_all* .text.*4base5print*)
    *(.text.*5vmlua7library2io6handle* .text.*5vmlua7library2io7release* .text.*5vmlua7library5stdio*)
    *(.text.*5vmlua7library7package4path* .text.*5vmlua7library8warnings* .text.*6random*seed*)

    *(.text.*16vmtrace_provider4root* .text.*16vmtrace_provider5table* .text.*16vmtrace_provider6status*)
    *(.text.*16vmtrace_provider6worker* .text.*16vmtrace_provider7process* .text.*16vmtrace_provider7control*)
    *(.text.*16vmtrace_provider8function* .text.*16vmtrace_provider6signal16* .text.*6probes8attached*)
    *(.text.*vmtrace_provider..function..Function*4drop17* .text.*vmtrace_provider..worker*4drop17*)

    *(.text.*___rustc*alloc* .text.*7raw_vec* .text.*foldhash* .text.*itoa* .text.*5alloc4sync*)
    *(.text.*3std3env*var* .text.*3sys3env* .text.*3sys4args* .text.*3sys6random* .text.*12thread_local*)
    *(.text.*4once* .text.*9once_lock* .text.*3std4time* .text.*4unix4time* .text.*5c_str*)
    *(.text.*DefaultHasher* .text.*8hash_one* .text.*13RawTableInner*)
    *(.text.*4core3fmt5write .text.*9Formatter*pad* .text.*12format_inner* .text.*6String*9write_str*)
    *(.text.*3fmt3num3imp*Display* .text.*4core3fmteNt*Display* .text._ZN44_*Display*)
    *(.text.*6memchr14* .text.*17join_generic_copy* .text.*slice..Concat* .text.*6FnOnce9call_once17*)
    *(.text.*drop_in_place*vmlua..cli* .text.*drop_in_place*vmlua..compile* .text.*Box*default..Default*)
    *(.text.*SpecFromIterNested* .text.*14reserve_rehash* .text.*11rustc_entry* .text.*2rc*drop_slow*)
    *(.text.*btree*IntoIter* .text.*sync..Arc*hash..Hash*)

    /* C's start-up code, which lies beside the linker's own. */
    *crt*.o(.text)
    KEEP(*(SORT_NONE(.init)))
    KEEP(*(SORT_NONE(.fini)))
    *libc_nonshared.a:(.text)
  }
} INSERT AFTER .text;

/* Next to it, what most programs need: numbers, formatting, and the loading of modules. */
SECTIONS {
  .text.usual : {
    *(.text.*5vmlua4capi* .text.lua_* .text.luaL_* .text.*binary_heap*)
    *libshim.a:(.text .text.*)
    *(.text.*7library4base* .text.*7library4math* .text.*7library7package* .text.*5vmlua6number*)
    *(.text.*6string5bytes* .text.*6string6format* .text.*6string9directive* .text.*5vmlua11short_bytes*)
    *(.text.*5vmlua4heap* .text.*9hashbrown* .text.*9vec_deque* .text.*8smallvec* .text.*std_detect*)
    *(.text.*6memchr4arch6x86_646memchr* .text.*4avx26memchr* .text.*6memmem* .text.*5slice6memchr*)
    *(.text.*3std2fs* .text.*3sys2fs* .text.*default_read_to_end* .text.*3str8converts* .text.*3str5lossy*)
    *(.text.*5vmlua5trace9functions* .text.*drop_in_place*Prototype* .text.*drop_in_place*interpreter*)
    *(.text.*7library6buffer* .text.*CharSearcher* .text.*SplitInternal* .text.*..memmem..*)
    *(.text.*extend_desugared* .text.*Iter*8for_each* .text.*8chunk_id* .text.*2os*clock*)
    *(.text.*sync..Arc*convert..From* .text.*FilterMap* .text.*6String*Display* .text.*from_utf8*)
    *(.text.*drop_in_place*vmlua..heap* .text.*drop_in_place*vmlua..trace* .text.*5xsave*)
    *(.text.*7dec2flt* .text.*3fmt3num*LowerHex* .text.*drop_in_place*Option*Box*Option*)
    *(.text.*7library9coroutine* .text.*5table6unpack* .text.*5table6insert*)
    *(.text.*LocalKey* .text.*9try_rfold* .text.*3vecINtB5_3VechE*4From*)
  }
} INSERT AFTER .text;

/* And next to that, what many need: patterns, and the wording of errors. */
SECTIONS {
  .text.frequent : {
    *(.text.*6string6search* .text.*6string5cache* .text.*6string7replace* .text.*5vmlua7pattern*)
    *(.text.*5table6concat* .text.*8bytecode8describe*)
  }
} INSERT AFTER .text;

/* Tables that few runs read. */
SECTIONS {
  .rodata.seldom : {
    *libunicode_*:(.rodata .rodata.*)
    *libcrc32fast-*:(.rodata .rodata.*)
    *librustyline-*:(.rodata .rodata.*)
    *(.rodata.*unicode* .rodata.*gimli* .rodata.*backtrace* .rodata.*miniz_oxide* .rodata.*rustc_demangle*)
  }
} INSERT AFTER .eh_frame;
