//! What tracers see of `vmlua`, on the real kernel. These tests need root and BPF.
