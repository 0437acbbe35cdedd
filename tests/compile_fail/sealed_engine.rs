use hetmem::Handle;

/// The bound makes the method visible, but its argument can be neither left out nor made.
pub fn call(memory: impl Handle) {
    memory.engine(); //~ E0061
}

pub fn call_with_a_default(memory: impl Handle) {
    memory.engine(Default::default()); //~ E0277
}

pub fn call_with_a_conversion(memory: impl Handle) {
    memory.engine(().into()); //~ E0277
}

#[derive(Clone)]
pub struct Impostor;

impl Handle for Impostor {} //~ E0277
