//! The two programs need nothing beside them. `make test-install` runs this on what Cargo installs.

use harness::{Need, Scratch, require};

#[test]
fn they_do_their_job_alone_in_a_folder() {
    require!(Need::Bpf, Need::LuaModule("cjson"));
    let folder = Scratch::new();
    folder.install("vmlua");
    folder.install("vmtrace");
    super::assert_both_do_their_job(folder.path());
}
