//! The monotonic clock of another process, which a time namespace can shift.

use std::fs;

/// How far the monotonic clock of a process is ahead of this one's, in nanoseconds.
pub fn monotonic_shift(pid: i32) -> i64 {
    // A kernel without time namespaces has no such file.
    let offset = |process: &str| {
        let text = fs::read_to_string(format!("/proc/{process}/timens_offsets")).ok()?;
        monotonic_offset(&text)
    };
    offset(&pid.to_string()).unwrap_or(0).wrapping_sub(offset("self").unwrap_or(0))
}

/// Reads the line `monotonic SECONDS NANOSECONDS`.
fn monotonic_offset(text: &str) -> Option<i64> {
    let line = text.lines().find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = line.split_whitespace().map(|number| number.parse::<i64>().ok());
    numbers.next()??.checked_mul(1_000_000_000)?.checked_add(numbers.next()??)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_negative_offset_has_positive_nanoseconds() {
        let text = "monotonic          -2 500000000\nboottime        86400         0\n";
        assert_eq!(super::monotonic_offset(text), Some(-1_500_000_000));
    }
}
