//! Chunks that earlier releases stored keep running.

use harness::{Run, vmlua};

#[test]
fn a_chunk_of_format_1_gives_its_result() {
    let chunk = concat!(env!("CARGO_MANIFEST_DIR"), "/../vm/fixtures/format-1.chunk");
    let output = vmlua().arg("-e").arg(format!("print(dofile [==[{chunk}]==])")).run().success();
    let expected = "9 5 14 1 49.0 3.5 3; 2 7 5 28 1 -7 -8 1 -6.5 -8999999993; 1=false; 2=false; \
                    3=true; 4=false; 5=true; 6=true; 7=true; 8=false; 2; 4; 6; closed\n";
    assert_eq!(output.stdout, expected);
}
