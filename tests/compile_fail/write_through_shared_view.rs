use hetmem::{Queue, Result, View, ViewMut};

pub fn shared(mut view: View<'_, u8>, queue: &Queue) -> Result<()> {
    view.write(..)?; //~ E0599
    view.device_mut(.., queue)?; //~ E0599
    view.view_mut(); //~ E0599
    view.set(0, 1) //~ E0599
}

pub fn unique(mut view: ViewMut<'_, u8>, queue: &Queue) -> Result<()> {
    view.write(..)?;
    view.device_mut(.., queue)?;
    view.view_mut();
    view.set(0, 1)
}

pub fn unique_cannot_be_copied(view: ViewMut<'_, u8>) -> [ViewMut<'_, u8>; 2] {
    [view.clone(), view] //~ E0599
}
