//! Drafts contracts from C headers, and holds contracts against them.
#![forbid(unsafe_code)]

mod compiler;
mod declarations;
mod draft;
mod tokens;
mod types;
mod verify;

pub use compiler::Compiler;
pub use declarations::Declarations;
pub use draft::draft;
pub use verify::verify;
