//! The sanitizers' interface, which sources call when they see `__SANITIZE_ADDRESS__`.

use crate::shadow;
use memtether_checker::descriptor::Descriptor;
use memtether_checker::space::Area;

/// Defines functions that have nothing to do here, and that give zero.
macro_rules! needless {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            0
        }
    )*};
}

// Stacks may be switched and unwound without telling us, and a container's subscripts are checked against its size.
needless! {
    __asan_handle_no_return __sanitizer_start_switch_fiber __sanitizer_finish_switch_fiber
    __sanitizer_annotate_contiguous_container __sanitizer_annotate_double_ended_contiguous_container
    __sanitizer_copy_contiguous_container_annotations __sanitizer_contiguous_container_find_bad_address
    __asan_poison_cxx_array_cookie
}

#[unsafe(no_mangle)]
extern "C" fn __asan_load_cxx_array_cookie(cookie: &usize) -> usize {
    *cookie
}

/// A garbage collector passes this back with each word of the real stack, to find the locals that are not on it.
#[unsafe(no_mangle)]
extern "C" fn __asan_get_current_fake_stack() -> usize {
    Area::Locals.range().start
}

/// Gives where on the real stack a local belongs, and its two ends.
#[unsafe(no_mangle)]
extern "C" fn __asan_addr_is_in_fake_stack(
    _stack: usize,
    address: usize,
    start: Option<&mut usize>,
    end: Option<&mut usize>,
) -> usize {
    let slot = Area::Locals.range().contains(&address).then(|| Descriptor::of(shadow::block_at(address)));
    let Some(slot) = slot.filter(|slot| slot.is_live()) else { return 0 };
    start.into_iter().for_each(|start| *start = slot.start.get());
    end.into_iter().for_each(|end| *end = slot.end.get());
    slot.history.get()
}
