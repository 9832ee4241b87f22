//! Reads just enough of a compiler's command line to know which checks it wants and whether it links.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, ensure};

use super::checks::{Checks, Selection};
use super::link::Linkage;
use super::response_file;

/// Flags after which clang makes no executable or shared library.
const NO_FINAL_LINK: &str = "-c -S -E -M -MM -r -fsyntax-only -emit-ast --analyze --precompile --emit-static-lib \
    --compile --assemble --preprocess --dependencies --user-dependencies -Wl,-r -Wl,--relocatable";

/// Flags whose value is the next argument, which is therefore neither a flag nor an input.
const TAKE_A_VALUE: &str = "-o -x -D -U -I -L -B -F -T -A -e -l -u -z -MF -MT -MQ -MJ -include -include-pch -imacros \
    -idirafter -iprefix -iquote -isysroot -isystem -isystem-after -cxx-isystem -iwithprefix -iwithprefixbefore \
    -iwithsysroot -ivfsoverlay -Xclang -Xlinker -Xassembler -Xpreprocessor -Xanalyzer -mllvm -target -arch -rpath \
    -resource-dir -working-directory -dumpdir -dependency-file -serialize-diagnostics --serialize-diagnostics \
    --sysroot --param --config --output --language --std";

/// Beginnings of flags that tune or link a sanitizer which we replace.
const DROPPED: &str = "-fsanitize-address- -fno-sanitize-address- -fsanitize-memory- -fno-sanitize-memory- \
    -fsanitize-recover -fno-sanitize-recover -fsanitize-minimal-runtime -static-libsan -static-libasan \
    -static-libubsan -static-liblsan -shared-libsan -shared-libasan";
const SANITIZER_LIBRARIES: &str = "-lasan -lubsan -llsan";

const HEADER_EXTENSIONS: &str = "h H hh hpp hxx";

/// Far above real use; a response file that names itself would otherwise never end.
const MAX_RESPONSE_DEPTH: usize = 32;

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

/// A command line, understood.
pub struct Request {
    /// The user's arguments up to any `--`, without those that are ours.
    pub flags: Vec<OsString>,
    /// `--` and the file names after it.
    pub operands: Vec<OsString>,
    pub checks: Checks,
    pub selection: Selection,
    pub lacks_rtti: bool,
    /// False for a mere question, such as `--version`.
    pub has_input: bool,
    pub linkage: Option<Linkage>,
}

impl Request {
    pub fn read(mut arguments: Vec<OsString>) -> Result<Self> {
        let operands = arguments.split_off(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
        let mut reader = Reader::default();
        let flags = reader.filter(&arguments, 0)?;
        operands.iter().skip(1).for_each(|file| reader.note_input(file));
        let linkage = if reader.is_static { Linkage::Static } else { Linkage::Dynamic };
        Ok(Self {
            flags,
            operands,
            checks: reader.selection.checks(),
            selection: reader.selection,
            lacks_rtti: reader.lacks_rtti,
            has_input: reader.has_input,
            linkage: (reader.has_linker_input && !reader.stops_early).then_some(linkage),
        })
    }
}

#[derive(Default)]
struct Reader {
    selection: Selection,
    /// The flag whose value comes next.
    awaiting_value: Option<String>,
    /// The language that `-x` has set.
    language: Option<String>,
    has_input: bool,
    has_linker_input: bool,
    stops_early: bool,
    is_static: bool,
    lacks_rtti: bool,
}

impl Reader {
    /// Returns the arguments to pass on.
    fn filter(&mut self, arguments: &[OsString], depth: usize) -> Result<Vec<OsString>> {
        ensure!(depth <= MAX_RESPONSE_DEPTH, "response files are nested more than {MAX_RESPONSE_DEPTH} deep");
        let mut kept = Vec::with_capacity(arguments.len());
        for argument in arguments {
            let Some(contents) = response_file::read(argument) else {
                kept.extend(self.read(argument)?);
                continue;
            };
            // The file exists because its contents may be too long for a command line, so keep it where we can.
            let filtered = self.filter(&contents, depth + 1)?;
            kept.extend(if filtered == contents { vec![argument.clone()] } else { filtered });
        }
        Ok(kept)
    }

    /// Returns what clang gets in place of `argument`.
    fn read(&mut self, argument: &OsStr) -> Result<Option<OsString>> {
        let word = &*argument.to_string_lossy();
        if let Some(flag) = self.awaiting_value.take() {
            if flag == "-x" {
                self.set_language(word);
            }
        } else if word == "-" || !word.starts_with('-') {
            self.note_input(argument);
        } else if let Some(list) = word.strip_prefix("--checks=") {
            self.selection.list(list)?;
            return Ok(None);
        } else if let Some(list) = word.strip_prefix("-fsanitize=") {
            let kept = self.selection.sanitize(list)?;
            return Ok((!kept.is_empty()).then(|| format!("-fsanitize={}", kept.join(",")).into()));
        } else if listed(SANITIZER_LIBRARIES, word) || DROPPED.split(' ').any(|start| word.starts_with(start)) {
            return Ok(None);
        } else {
            self.note_flag(word);
        }
        Ok(Some(argument.into()))
    }

    fn note_flag(&mut self, flag: &str) {
        self.stops_early |= listed(NO_FINAL_LINK, flag);
        self.is_static |= matches!(flag, "-static" | "--static" | "-static-pie");
        self.selection.keeps_clangs_runtime |= flag.starts_with("-fsanitize-coverage=");
        self.lacks_rtti = flag == "-fno-rtti" || self.lacks_rtti && flag != "-frtti";
        self.has_linker_input |= flag.starts_with("-l") || flag.starts_with("-Wl,") || flag == "-Xlinker";
        if listed(TAKE_A_VALUE, flag) {
            self.awaiting_value = Some(flag.into());
        } else if let Some(language) = flag.strip_prefix("-x") {
            self.set_language(language);
        } else if let Some(list) = flag.strip_prefix("-fno-sanitize=") {
            self.selection.unsanitize(list);
        }
    }

    fn set_language(&mut self, language: &str) {
        self.language = (language != "none").then(|| language.into());
    }

    fn note_input(&mut self, file: &OsStr) {
        let is_header = match &self.language {
            Some(language) => language.ends_with("-header"),
            None => {
                Path::new(file).extension().and_then(OsStr::to_str).is_some_and(|end| listed(HEADER_EXTENSIONS, end))
            }
        };
        self.has_input = true;
        self.has_linker_input |= !is_header;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Request> {
        Request::read(line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn only_a_final_link_gets_the_runtime() {
        for line in ["a.c", "a.o -o a.h", "-shared a.o", "-lmain", "-MD -MT -c a.c", "-x c -", "-xc a.h", "-- a.c"] {
            assert_eq!(read(line).unwrap().linkage, Some(Linkage::Dynamic), "{line}");
        }
        for line in ["-c a.c", "-E -", "-r a.o", "-v", "-v -target x86_64", "a.h -o a.pch", "-x c++-header a.in"] {
            assert_eq!(read(line).unwrap().linkage, None, "{line}");
        }
        assert_eq!(read("a.c -static-pie").unwrap().linkage, Some(Linkage::Static));
    }

    #[test]
    fn flags_choose_checks_and_do_not_reach_clang() {
        for (line, checks, passed_on) in [
            ("-c", "address,uninit,leak,undefined", "-c"),
            ("--checks=leak,Address -c", "address,leak", "-c"),
            ("-fsanitize=address,undefined -fno-sanitize-recover=all -lasan", "address,leak,undefined", ""),
            ("-fsanitize=fuzzer,memory", "uninit", "-fsanitize=fuzzer"),
            ("-fsanitize=fuzzer", "address,uninit,leak,undefined", "-fsanitize=fuzzer"),
            ("-fsanitize=shift --checks=leak", "leak", ""),
            ("-fno-sanitize=undefined,vptr", "address,uninit,leak", "-fno-sanitize=undefined,vptr"),
            ("-fno-sanitize=all -fsanitize=leak", "leak", "-fno-sanitize=all"),
            ("-o --checks=x", "address,uninit,leak,undefined", "-o --checks=x"),
        ] {
            let request = read(line).unwrap();
            assert_eq!(request.checks.to_string(), checks, "{line}");
            assert_eq!(request.flags.join(OsStr::new(" ")), passed_on, "{line}");
        }
    }

    #[test]
    fn a_check_that_we_lack_is_refused() {
        let error = |line| read(line).err().unwrap().to_string();
        assert_eq!(error("--checks=adress"), "--checks: there is no check `adress`; did you mean `address`?");
        assert!(error("-fsanitize=dataflow").contains("not supported"));
    }
}
