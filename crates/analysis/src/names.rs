//! Makes the names of two runs, or of two ranks, comparable.

/// A name without what changes from run to run: addresses, hashes, line numbers and generated suffixes.
pub(crate) fn stable_name(name: &str) -> String {
    let mut stable = String::with_capacity(name.len());
    let mut rest = name;
    while let Some(start) = rest.find(|letter: char| letter.is_ascii_alphanumeric()) {
        let (between, from) = rest.split_at(start);
        let (word, after) = from.split_at(
            from.find(|letter: char| !letter.is_ascii_alphanumeric()).unwrap_or(from.len()),
        );
        stable.push_str(between);
        let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        let is_address =
            word.strip_prefix("0x").is_some_and(|digits| digits.len() >= 4 && is_hex(digits));
        let is_hash =
            word.len() >= 8 && is_hex(word) && word.bytes().any(|byte| byte.is_ascii_digit());
        let is_line = stable.ends_with(".py(") || stable.ends_with(".py:");
        let is_suffix = stable.ends_with(['#', '.'])
            || stable.ends_with(['_', '-', ' ', ':'])
                && (after.is_empty() || after.starts_with([')', '.']));
        stable.push_str(if is_address || is_hash || is_number && (is_line || is_suffix) {
            "*"
        } else {
            word
        });
        rest = after;
    }
    stable + rest
}

#[cfg(test)]
mod tests {
    use super::stable_name;

    #[test]
    fn generated_parts_go_and_meaningful_ones_stay() {
        for (a, b) in [
            ("fusion.12", "fusion.7"),
            ("triton_poi_fused_add_0", "triton_poi_fused_add_13"),
            (
                "<built-in method mm of type object at 0x7f12ab>",
                "<built-in method mm of type object at 0x55e0c4>",
            ),
            ("train.py(12): step", "train.py(14): step"),
            ("ProfilerStep#3", "ProfilerStep#40"),
            ("kernel_3fa9c0de11", "kernel_77b1e0aa42"),
        ] {
            assert_eq!(stable_name(a), stable_name(b));
        }
        for (a, b) in
            [("conv1d", "conv2d"), ("gemm_128x64_nn", "gemm_256x64_nn"), ("add<4, f>", "add<8, f>")]
        {
            assert_ne!(stable_name(a), stable_name(b));
        }
    }
}
