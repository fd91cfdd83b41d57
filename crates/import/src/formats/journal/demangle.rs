//! The names of kernels as their authors wrote them.

use std::borrow::Cow;
use std::fmt;

/// A mangled name refers back to its own parts, so a short one can stand for gigabytes.
const MAX_BYTES: usize = 16 << 10;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

pub(super) fn demangle(name: &str) -> Cow<'_, str> {
    let spelled = || {
        let symbol = cpp_demangle::Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?;
        let mut text = Bounded(String::new());
        symbol.structured_demangle(&mut text, &Default::default()).ok()?;
        // SYCL names a kernel after a type.
        Some(text.0.trim_start_matches("typeinfo name for ").to_owned().into())
    };
    spelled().unwrap_or(name.into())
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(demangle("_Z5saxpyifPfS_"), "saxpy(int, float, float*, float*)");
        assert_eq!(demangle("_ZTSZ4mainE4fill"), "main::fill");
        for plain in ["i", "fill", "_Z", "_Z99short"] {
            assert_eq!(demangle(plain), plain);
        }
    }
}
