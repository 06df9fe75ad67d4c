//! Numbers as people read them.

/// Three significant digits in the largest unit that fits, such as `1.23ms`.
fn scaled(value: u64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}{}", units[unit])
}

pub fn duration(ns: u64) -> String {
    scaled(ns, &["ns", "us", "ms", "s"])
}

pub fn size(bytes: u64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB"])
}

/// A share as a percentage, such as `12.5%`.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}

/// A count with commas, such as `21,891`.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_round_into_the_next_unit() {
        let durations = [0, 999, 1000, 9_996, 99_960, 999_499, 999_500, 7_200_000_000_000];
        let expected = ["0ns", "999ns", "1.00us", "10.0us", "100us", "999us", "1.00ms", "7200s"];
        assert_eq!(durations.map(duration), expected);
        assert_eq!([0, 999, 21_891, 1_000_001].map(count), ["0", "999", "21,891", "1,000,001"]);
    }
}
