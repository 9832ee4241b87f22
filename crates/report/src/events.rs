//! What reporters tell a front end, such as `memtether valgrind`, that does the writing for them: a JSON line each.

use memtether_finding::Finding;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Finding(Box<Finding>),
    /// With the name of the suppression that hid it.
    Suppressed(Box<Finding>, String),
    Notice(String),
    /// What a profiler ends with.
    Table(String),
    /// A process was watched to its end. The first always says so, and another if it has reported anything.
    Ended {
        pid: u32,
        was_scanned: bool,
    },
}
