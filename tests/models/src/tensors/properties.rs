//! Reads and writes of slices, with the data anywhere.

use hetmem::{Contents, Intent, Pod, Tensor, bytemuck};

use super::generate::{Grid, Plan};
use super::world::World;

/// The bytes that a buffer should hold, and where its slice is.
struct Model {
    plan: Plan,
    size: usize,
    bytes: Vec<u8>,
}

impl Model {
    /// The bytes of the slice's elements, in row-major order.
    fn slice(&self) -> Vec<u8> {
        let element = |&at: &usize| &self.bytes[at * self.size..][..self.size];
        self.plan.slice.positions.iter().flat_map(element).copied().collect()
    }

    /// Expects the slice to have become `elements`; or if that stopped early, each byte to be old
    /// or new.
    fn expect_write(&mut self, elements: &[u8], finished: bool, found: Vec<u8>) {
        let mut new = self.bytes.clone();
        for (index, at) in self.plan.slice.positions.iter().enumerate() {
            new[at * self.size..][..self.size]
                .copy_from_slice(&elements[index * self.size..][..self.size]);
        }
        let is_right =
            |&at: &usize| found[at] == new[at] || !finished && found[at] == self.bytes[at];
        assert_eq!((0..new.len()).find(|at| !is_right(at)), None, "{:?}", self.plan);
        self.bytes = found;
    }

    fn expect_element<T: Pod>(&self, nth: usize, found: &T) {
        let at = self.plan.slice.positions[nth] * self.size;
        assert_eq!(bytemuck::bytes_of(found), &self.bytes[at..][..self.size], "{:?}", self.plan);
    }

    fn expect_read(&self, found: &[u8]) {
        assert!(found == self.slice(), "{:?}", self.plan);
    }
}

fn make<T: Pod>(world: &mut World<'_>, plan: Plan) -> (Tensor<T>, Model) {
    let (size, options) = (size_of::<T>(), world.options());
    let mut buffer = world.memory.alloc_with::<T>(plan.len, options).unwrap();
    let bytes = world.scribble(buffer.cast_mut().unwrap());
    let tensor = match plan.pitch {
        Some((rows, pitch)) => buffer.pitched(&plan.shape[..], rows, pitch * size.max(1)),
        None => buffer.shaped(&plan.shape[..]),
    };
    (tensor.unwrap(), Model { plan, size, bytes })
}

pub fn bytes<T: Pod>(elements: &[T]) -> &[u8] {
    bytemuck::try_cast_slice(elements).unwrap()
}

pub fn elements<T: Pod>(bytes: &[u8], len: usize) -> Vec<T> {
    let element =
        |at| bytemuck::pod_read_unaligned(&bytes[at * size_of::<T>()..][..size_of::<T>()]);
    (0..len).map(element).collect()
}

fn read<T: Pod>(world: &mut World<'_>, tensor: &Tensor<T>, model: &Model) {
    let Plan { outer, inner, slice: Grid { axes, positions }, .. } = &model.plan;
    let outer = tensor.slice(&outer[..]).unwrap();
    let slice = outer.slice(&inner[..]).unwrap();
    assert_eq!(slice.shape().axes(), axes);
    match world.dice.below(4) {
        0 => {
            if let Some(got) = world.drive(outer.get(&inner[..])) {
                assert_eq!(got.shape(), slice.shape());
                assert_eq!(got.is_view(), model.plan.slice.runs().len() <= 1);
                model.expect_read(&world.contents(got.span().cast().unwrap()));
            }
        }
        1 if tensor.span().info().unwrap().intent != Intent::DeviceOnly => {
            if let Some(guard) = world.drive(slice.map()) {
                model.expect_read(&Vec::from_iter(guard.runs().flat_map(bytes).copied()));
                assert_eq!(guard.shape().axes(), axes);
                if let Some((nth, index)) = model.plan.slice.choose(&mut world.dice) {
                    let at: usize = index.iter().zip(guard.strides()).map(|(i, by)| i * by).sum();
                    model.expect_element(nth, guard.element(&index).unwrap());
                    model.expect_element(nth, &guard.as_slice()[at]);
                }
            }
        }
        2 if !positions.is_empty() => {
            let (nth, index) = model.plan.slice.choose(&mut world.dice).unwrap();
            assert_eq!(slice.shape().position(&index), Ok(nth));
            if let Some(element) = world.call(|_| slice.element(&index)) {
                model.expect_element(nth, &element);
            }
        }
        _ => {
            let mut out =
                elements::<T>(&world.noise(positions.len() * model.size), positions.len());
            if world.drive(slice.copy_to_slice(&mut out)).is_some() {
                model.expect_read(bytes(&out));
            }
        }
    }
}

fn write<T: Pod>(world: &mut World<'_>, tensor: &mut Tensor<T>, model: &mut Model) {
    let has_slices = tensor.span().info().unwrap().intent != Intent::DeviceOnly;
    let Plan { outer, inner, slice: grid, .. } = &model.plan;
    let len = grid.positions.len();
    let mut new = world.noise(len.max(1) * model.size);
    let mut outer = tensor.slice_mut(&outer[..]).unwrap();
    let (kind, queued) = (world.dice.below(7), world.dice.one_in(4));
    let finished = if kind < 3 {
        let plan = Plan::around(&grid.axes, &mut world.dice);
        let (source, theirs) = make::<T>(world, plan);
        let from = source.slice(&theirs.plan.inner[..]).unwrap();
        new = theirs.slice();
        let finished = match queued {
            true => world.call(|queue| outer.set_on(&inner[..], &from, queue)),
            false => world.drive(outer.set(&inner[..], &from)),
        };
        assert!(world.contents(source.span().cast().unwrap()) == theirs.bytes);
        finished
    } else {
        let mut slice = outer.slice_mut(&inner[..]).unwrap();
        let values = elements::<T>(&new, len.max(1));
        match kind {
            3 => {
                new = new[..model.size].repeat(len);
                match queued {
                    true => world.call(|queue| slice.fill_on(values[0], queue)),
                    false => world.drive(slice.fill(values[0])),
                }
            }
            4 if has_slices => world.drive(slice.map_mut(Contents::Keep)).map(|mut guard| {
                let (mut rest, mut lengths) = (&values[..], Vec::new());
                for run in guard.runs_mut() {
                    run.copy_from_slice(rest.split_off(..run.len()).unwrap());
                    lengths.push(run.len());
                }
                assert_eq!(lengths, model.plan.slice.runs(), "the runs are the fewest");
            }),
            5 if len > 0 => {
                let (nth, index) = grid.choose(&mut world.dice).unwrap();
                new = model.slice();
                new[nth * model.size..][..model.size].copy_from_slice(bytes(&values[..1]));
                match has_slices && queued {
                    true => world
                        .call(|_| slice.write())
                        .map(|mut guard| *guard.element_mut(&index).unwrap() = values[0]),
                    false => world.call(|_| slice.set_element(&index, values[0])),
                }
            }
            _ => world.drive(slice.copy_from_slice(&values[..len])),
        }
    };
    // A read that follows at once must wait for the write.
    let early = world.dice.one_in(2).then(|| outer.slice(&inner[..]).unwrap().to_vec().unwrap());
    model.expect_write(&new, finished.is_some(), world.contents(tensor.span().cast().unwrap()));
    early.inspect(|early| model.expect_read(bytes(early)));
}

pub fn exercise<T: Pod>(world: &mut World<'_>) {
    let plan = Plan::random(&mut world.dice);
    let (mut tensor, mut model) = make::<T>(world, plan);
    if world.dice.one_in(2) {
        read(world, &tensor, &model);
    }
    write(world, &mut tensor, &mut model);
}
