//! The sampler on workloads and machines that could mislead it.

use std::fs;

use harness::{Need, Scratch, Vmtrace, items, require};
use serde_json::Value;

use crate::profile::{PRELUDE, number, share};

const HELPERS: &str = r#"#define _GNU_SOURCE
    #include <lua.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <time.h>
    static void *find_heap(size_t *size) {
        char line[512], *start = 0, *end = 0;
        FILE *maps = fopen("/proc/self/maps", "r");
        while (fgets(line, sizeof line, maps))
            if (strstr(line, "[heap]")) sscanf(line, "%p-%p", &start, &end);
        fclose(maps);
        *size = end - start;
        return start;
    }
    /* Shared pages keep their contents when they are unmapped, and each then needs a minor fault. */
    int unmap_heap(lua_State *L) {
        size_t size;
        char *heap = find_heap(&size);
        char *twin = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        mremap(memcpy(twin, heap, size), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, heap);
        /* The kernel maps a fault's neighbours too, unless they are in another mapping. */
        for (size_t page = 0; page < size; page += 2 * 4096) madvise(heap + page, 4096, MADV_RANDOM);
        madvise(heap, size, MADV_DONTNEED);
        return 0;
    }
    static void *burn(void *unused) {
        for (clock_t stop = clock() + CLOCKS_PER_SEC / 3; clock() < stop;) {}
        return 0;
    }
    int burn_in_a_thread(lua_State *L) {
        pthread_t thread;
        pthread_create(&thread, 0, burn, 0);
        return pthread_join(thread, 0);
    }"#;

/// Profiles a program that has the module `unix`, and in which `helper(name)` returns a function of [`HELPERS`].
fn profile(hz: &str, source: &str) -> Value {
    let scratch = Scratch::new();
    let library = scratch.c_library("helpers", HELPERS);
    let helper =
        format!("local function helper(name) return package.loadlib({library:?}, name) end");
    Vmtrace::json(
        &["profile", "--hz", hz],
        &format!("{PRELUDE} {helper} local unix = {} {source}", scratch.unix_module()),
    )
}

fn notes(report: &Value) -> String {
    items(&report["notes"]).iter().filter_map(Value::as_str).collect()
}

#[test]
fn work_with_the_samplers_own_period_is_split_evenly() {
    require!(Need::Bpf, Need::Program("cc"));
    let report = profile(
        "500",
        "local now = unix.now
        local function early() while now() % 0.002 < 0.001 do end end
        local function late() while now() % 0.002 >= 0.001 do end end
        repeating(2, function() early() late() end)",
    );
    let shares = [share(&report, "early"), share(&report, "late")];
    assert!(shares.iter().all(|share| (25.0..75.0).contains(share)), "{shares:?}");
    crate::profile::assert_nothing_vanished(&report);
}

#[test]
fn pages_that_need_a_fault_do_not_hide_functions() {
    require!(Need::Bpf, Need::Program("cc"));
    let report = profile(
        "997",
        "local function first() spin(1e4) end
        local function second() spin(1e4) end
        first() second()
        helper 'unmap_heap' ()
        repeating(1.5, function() first() second() end)",
    );
    assert!(share(&report, "first") + share(&report, "second") > 80.0, "{report:#}");
}

#[test]
fn a_note_says_when_many_samples_are_in_no_lua_thread() {
    require!(Need::Bpf, Need::Program("cc"));
    let report = profile("997", "helper 'burn_in_a_thread' ()");
    assert!(share(&report, "[other thread]") > 90.0, "{report:#}");
    assert!(notes(&report).contains("threads that ran no Lua process"), "{report:#}");
}

#[test]
fn a_note_says_when_the_kernel_throttles() {
    /// Restores the machine's limit.
    struct Limit(String);
    const LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
    impl Drop for Limit {
        fn drop(&mut self) {
            fs::write(LIMIT, &self.0).unwrap();
        }
    }
    require!(Need::Bpf, Need::Program("cc"));
    let _limit = Limit(fs::read_to_string(LIMIT).unwrap());
    // The tests beside this one sample at less than 5,000 Hz.
    fs::write(LIMIT, "7000").unwrap();
    let report = profile("10000", "repeating(0.3, function() spin(1e4) end)");
    assert!(number(&report["total_ns"]) < 0.9 * number(&report["cpu_ns"]), "{report:#}");
    assert!(notes(&report).contains("perf_event_max_sample_rate is 7,000"), "{report:#}");
}
