//! Sizes, as people write them.

/// Reads a size such as `500M`, in binary units.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    parse_size::Config::new().with_binary().parse_size(text).map_err(|_| "expected a size such as 500M or 4G, or 0")
}

/// Writes a size for a person.
pub fn format_size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        0x10_0000..0x4000_0000 => format!("{} MiB", bytes >> 20),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary() {
        assert_eq!(["0", "500M", "1.5g", "4 GiB"].map(parse_size), [0, 500 << 20, 3 << 29, 4 << 30].map(Ok));
        assert!(["", "-1", "G", "4 cows", "99999999999T"].iter().all(|text| parse_size(text).is_err()));
    }
}
