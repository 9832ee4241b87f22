//! A compact form of a state, for whoever works on the prover.

use crate::block::Block;
use crate::state::State;
use crate::value::{Data, Value};
use std::fmt::{Display, Formatter, Result};

impl Display for Value {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match &self.data {
            Data::Integer(number, _) => write!(out, "{number:?}")?,
            Data::Pointer(pointer) => {
                write!(out, "{:?}@{:?} if {:?}", pointer.targets, pointer.offset, pointer.present)?
            }
            Data::Parts(parts) => parts.iter().try_for_each(|part| write!(out, "<{}>", part.value))?,
            other => write!(out, "{other:?}")?,
        }
        out.write_str(if self.unwritten == 0 { "" } else { " (unwritten)" })
    }
}

impl Display for Block {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let contents = &self.contents;
        writeln!(
            out,
            "{:?} bytes, {:?}, {:?}, {:?} {:?}",
            self.size, self.life, self.count, contents.background, contents.texts
        )?;
        contents.homes.iter().try_for_each(|home| writeln!(out, "    {:?} in {:?}", home.block, home.slots))?;
        contents.spans.iter().try_for_each(|span| writeln!(out, "    {span:?}"))?;
        contents.fields.iter().try_for_each(|field| writeln!(out, "    [{}] = {}", field.offset, field.value))?;
        contents.recent.iter().try_for_each(|cell| writeln!(out, "    [{:?}] = {}", cell.offset, cell.value))?;
        contents.layers.iter().try_for_each(|layer| {
            writeln!(out, "    {:?} {:?} {:?}", layer.lane, (layer.footprint.extent, &layer.run), layer.element)
        })
    }
}

impl Display for State {
    fn fmt(&self, out: &mut Formatter) -> Result {
        for frame in &self.frames {
            frame.0.iter().try_for_each(|(register, value)| write!(out, "  %{register} = {value};"))?;
            writeln!(out)?;
        }
        self.blocks.iter().try_for_each(|(id, block)| write!(out, "  {id:?}: {block}"))?;
        write!(out, "  {}", self.facts)
    }
}
