//! The process's mappings, as the kernel lists them.

use crate::file::File;
use alloc::vec::Vec;
use core::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping<'a> {
    pub range: Range<usize>,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    pub offset: usize,
    /// A path, a word in brackets, or nothing.
    pub name: &'a [u8],
}

/// A snapshot. It is empty where `/proc` cannot be read.
pub struct Maps(Vec<u8>);

impl Maps {
    pub fn read() -> Self {
        // Unlike `self`, `thread-self` still lists the mappings after the main thread has ended.
        Self(File::open(c"/proc/thread-self/maps").and_then(|file| file.read_to_end()).unwrap_or_default())
    }

    /// In order of address.
    pub fn iter(&self) -> impl Iterator<Item = Mapping<'_>> {
        self.0.split(|&byte| byte == b'\n').filter_map(parse)
    }

    pub fn containing(&self, address: usize) -> Option<Mapping<'_>> {
        self.iter().find(|mapping| mapping.range.contains(&address))
    }
}

fn parse(line: &[u8]) -> Option<Mapping<'_>> {
    let hex = |digits: &[u8]| usize::from_str_radix(core::str::from_utf8(digits).ok()?, 16).ok();
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut ends = fields.next()?.split(|&byte| byte == b'-');
    let range = hex(ends.next()?)?..hex(ends.next()?)?;
    let &[read, write, execute, share] = fields.next()? else { return None };
    Some(Mapping {
        range,
        readable: read == b'r',
        writable: write == b'w',
        executable: execute == b'x',
        shared: share == b's',
        offset: hex(fields.next()?)?,
        name: fields.nth(2).unwrap_or_default().trim_ascii_start(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces() {
        let mapping = parse(b"55d0-55f0 r-xp 00002000 fe:00 1234        /opt/my tools/a b").unwrap();
        assert_eq!((mapping.range, mapping.offset, mapping.name), (0x55d0..0x55f0, 0x2000, &b"/opt/my tools/a b"[..]));
        assert!(mapping.executable && !mapping.writable);
    }

    #[test]
    fn no_damaged_line_causes_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut line = b"55d0-ffffffffffff55f0 r-xp 00002000 fe:00 1234  /a b".to_vec();
            (0..3).for_each(|_| *random.choice(&mut line).unwrap() = random.choice(*b" -f0\xff").unwrap());
            line.truncate(random.usize(..2 * line.len()));
            assert!(parse(&line).is_none_or(|mapping| line.ends_with(mapping.name)));
        }
    }

    #[test]
    fn the_stack_is_listed() {
        let local = 0u8;
        assert!(Maps::read().containing(&raw const local as usize).unwrap().writable);
    }
}
