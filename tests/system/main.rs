//! Tests of the installed tool as users meet it: from a shell, under build systems and beside other tools.

#[cfg(feature = "cc")]
mod build_systems;
mod command_line;
mod contracts;
#[cfg(all(feature = "cc", feature = "run", feature = "light"))]
mod damage;
#[cfg(all(feature = "cc", feature = "run"))]
mod debugging;
mod documents;
#[cfg(feature = "cc")]
mod driver;
#[cfg(feature = "light")]
mod light;
mod pages;
#[cfg(feature = "prove")]
mod prove;
#[cfg(any(feature = "light", feature = "run"))]
mod real_work;
mod report;
#[cfg(feature = "run")]
mod run;
#[cfg(feature = "cc")]
mod sanitizers;
mod shell;
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "cc")]
mod suppressions;
#[cfg(feature = "cc")]
mod surroundings;
#[cfg(feature = "run")]
mod valgrind;
