//! Figures and names for people.

/// The most letters of a name within a sentence.
const LONGEST_NAME: usize = 72;

/// `units` are each a thousand of the one before.
fn scaled(value: u64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$}{}", units[unit])
}

/// In three digits and the unit that suits them.
pub fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, &["ns", "µs", "ms", "s"])
}

/// Likewise.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB", "PB"])
}

/// The same for a length that cannot be negative, though its type can.
pub fn span(nanoseconds: i64) -> String {
    time(nanoseconds.max(0) as u64)
}

/// In whole percent.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// A name, cut to fit a sentence.
pub fn brief(name: &str) -> String {
    let name = name.strip_prefix("void ").unwrap_or(name);
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.into(),
    }
}

pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", brief(name))
}

#[cfg(test)]
mod tests {
    use super::time;

    #[test]
    fn a_figure_has_three_digits() {
        let shown =
            [0, 999, 1_000, 9_996, 99_960, 999_600, 1_234_567_890, 4_000_000_000_000].map(time);
        assert_eq!(
            shown,
            ["0ns", "999ns", "1.00µs", "10.0µs", "100µs", "1.00ms", "1.23s", "4000s"]
        );
    }
}
