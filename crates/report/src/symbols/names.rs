//! Symbols as people write them.

use cpp_demangle::{DemangleOptions, Symbol};

/// A symbol demangled, without parameters, its version, or a suffix such as `.part.0` that marks a compiler's copy.
pub fn readable(symbol: &str) -> String {
    let is_rust = symbol.starts_with("_R") || symbol.contains("17h");
    if is_rust && let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let stem = symbol.split(['.', '@']).next().filter(|stem| !stem.is_empty()).unwrap_or(symbol);
    demangle(stem).unwrap_or_else(|| stem.into())
}

fn demangle(symbol: &str) -> Option<String> {
    let parsed = Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    let name = parsed.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()?;
    Some(name.replace("std::__cxx11::", "std::").replace("std::__1::", "std::").replace("[abi:cxx11]", ""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn names() {
        for (symbol, expected) in [
            ("fill.member", "fill"),
            ("f", "f"),
            ("parse.llvm.123", "parse"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("_ZN2ns3Foo3barEi.cold", "ns::Foo::bar"),
            ("_ZNSt6vectorIiSaIiEEixEm", "std::vector<int, std::allocator<int> >::operator[]"),
            ("_ZN4core3ptr4read17h0123456789abcdefE", "core::ptr::read"),
            (".omp_outlined.", ".omp_outlined."),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(super::readable(symbol), expected);
        }
    }
}
