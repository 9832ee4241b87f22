//! The executable that `memtether run` starts: the translator and its built-in tools.
#![no_std]

use memtether_options::{Options, ToolName};
use memtether_translator::Tool;

/// The smallest tool, which runs the program and watches nothing.
struct Nothing;

impl Tool for Nothing {}

pub fn choose(options: &Options) -> &'static dyn Tool {
    match options.tool {
        ToolName::Memory => &memtether_memory_tool::MemoryTool,
        ToolName::Threads => &memtether_threads_tool::ThreadsTool,
        ToolName::Cache => &memtether_cache_tool::CacheTool,
        ToolName::Heap => &memtether_heap_tool::HeapTool,
        ToolName::None => &Nothing,
    }
}

#[cfg(feature = "standalone")]
memtether_translator::engine!(choose);
