//! The shapes of the caches, from the options or else from the host, and the arithmetic of their sets.

use alloc::{ffi::CString, format, string::String, vec::Vec};
use core::hint::select_unpredictable;
use memtether_options::{Geometry, Options};
use memtether_sys::file::File;

/// For a host that does not tell.
const USUAL_FIRST: Geometry = Geometry { size: 32 << 10, associativity: 8, line: 64 };
const USUAL_LAST: Geometry = Geometry { size: 8 << 20, associativity: 16, line: 64 };

fn host_cache(index: usize) -> Option<(String, Geometry)> {
    let text = |name: &str| {
        let path = CString::new(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok()?;
        Some(String::from_utf8_lossy(&File::open(&path).ok()?.read_to_end().ok()?).trim().into())
    };
    let number = |name: &str| text(name).and_then(|text: String| text.trim_end_matches('K').parse::<usize>().ok());
    let geometry =
        Geometry::new(number("size")? << 10, number("ways_of_associativity")?, number("coherency_line_size")?)?;
    Some((text("type")?, geometry))
}

/// The first-level caches for instructions and for data, and the last level.
pub fn choose(options: &Options) -> [Geometry; 3] {
    let host: Vec<_> = (0..8).filter_map(host_cache).collect();
    let of_type =
        |wanted: &'static str| host.iter().filter(move |(kind, _)| kind == wanted).map(|&(_, geometry)| geometry);
    [
        options.i1.or(of_type("Instruction").next()).unwrap_or(USUAL_FIRST),
        options.d1.or(of_type("Data").next()).unwrap_or(USUAL_FIRST),
        options.ll.or(of_type("Unified").next_back()).unwrap_or(USUAL_LAST),
    ]
}

#[inline]
pub fn set_of(line: usize, sets: usize) -> usize {
    if sets.is_power_of_two() { line & (sets - 1) } else { line % sets }
}

pub fn has_one_set(Geometry { size, associativity, line }: Geometry) -> bool {
    size == associativity * line
}

/// The way of a set that was used longest ago.
#[inline(always)]
pub fn oldest(times: impl Iterator<Item = usize>) -> usize {
    let older =
        |(least, way): (usize, usize), (index, time)| (least.min(time), select_unpredictable(time < least, index, way));
    times.enumerate().fold((usize::MAX, 0), older).1
}
