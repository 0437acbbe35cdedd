//! Shapes, pitches and slices that are wrong or enormous, beside arithmetic that cannot overflow.

use std::fmt::Debug;

use hetmem::{Buffer, Error, Pick, Pod, Result, Shape, Tensor, TensorViewMut};

use super::properties::{bytes, elements};
use super::world::World;
use crate::Dice;
use crate::wording::check_message;

const MOST: u128 = usize::MAX as u128;
/// Buffers between these sizes would be granted, and take too long to check.
const SMALL: u128 = 16 << 10;
const HOPELESS: u128 = 1 << 40;

/// The position of the first element, and the length and the stride of each axis.
#[derive(Clone, Debug)]
struct Strides {
    first: u128,
    axes: Vec<(usize, u128)>,
}

#[derive(Clone, Copy, Debug)]
enum Take {
    Index(usize),
    Range(usize, usize),
    From(usize),
    Through(usize),
}

impl Strides {
    fn dense(lengths: &[usize]) -> Result<Self> {
        if lengths.len() > Shape::MAX_RANK {
            return Err(Error::Invalid("a shape has at most 8 axes"));
        }
        let product = |lengths: &[usize]| lengths.iter().map(|&len| len.max(1) as u128).product();
        if let Some(axis) = (0..lengths.len()).find(|&axis| MOST < product(&lengths[..=axis])) {
            return Err(Error::ShapeOverflow { axis });
        }
        let axes = (0..lengths.len()).map(|axis| (lengths[axis], product(&lengths[axis + 1..])));
        Ok(Self { first: 0, axes: axes.collect() })
    }

    fn pitched(lengths: &[usize], rows: usize, pitch: usize) -> Result<Self> {
        let mut strides = Self::dense(lengths)?;
        let Some(&(_, row)) = strides.axes.get(rows) else {
            let found = rows.saturating_add(1);
            return Err(Error::RankMismatch { expected: lengths.len(), found });
        };
        if row > pitch as u128 {
            return Err(Error::PitchTooShort { axis: rows, pitch, row: row as usize });
        }
        for (axis, (len, stride)) in strides.axes[..=rows].iter_mut().enumerate().rev() {
            *stride = *stride / row * pitch as u128;
            if *stride * (*len).max(1) as u128 > MOST {
                return Err(Error::ShapeOverflow { axis });
            }
        }
        Ok(strides)
    }

    fn lengths(&self) -> Vec<usize> {
        self.axes.iter().map(|&(len, _)| len).collect()
    }

    fn len(&self) -> u128 {
        self.axes.iter().map(|&(len, _)| len as u128).product()
    }

    /// How many elements there are from the first to the last.
    fn extent(&self) -> u128 {
        let last = || self.axes.iter().map(|&(len, stride)| (len - 1) as u128 * stride);
        if self.len() == 0 { 0 } else { last().sum::<u128>() + 1 }
    }

    fn slice(&self, takes: &[Take]) -> Result<Self> {
        let mut slice = Self { first: self.first, axes: Vec::new() };
        for (axis, &(len, stride)) in self.axes.iter().enumerate() {
            let (start, end) = match takes.get(axis) {
                None => (0, len as u128),
                Some(&Take::Index(index)) if index < len => {
                    slice.first += index as u128 * stride;
                    continue;
                }
                Some(&Take::Index(index)) => return Err(Error::OutsideAxis { axis, index, len }),
                Some(&Take::Range(start, end)) => (start, end as u128),
                Some(&Take::From(start)) => (start, len as u128),
                Some(&Take::Through(last)) => (0, last as u128 + 1),
            };
            if start as u128 > end || end > len as u128 {
                let end = end.min(MOST) as usize;
                return Err(Error::RangeOutsideAxis { axis, start, end, len });
            }
            slice.first += start as u128 * stride;
            slice.axes.push((end as usize - start, stride));
        }
        if takes.len() > self.axes.len() {
            return Err(Error::RankMismatch { expected: self.axes.len(), found: takes.len() });
        }
        Ok(slice)
    }

    /// The position of each byte, in row-major order, for elements of this size.
    fn bytes(&self, size: usize) -> Vec<usize> {
        if size == 0 || self.len() == 0 {
            return Vec::new();
        }
        let mut starts = vec![self.first];
        for &(len, stride) in &self.axes {
            let along = |start| (0..len as u128).map(move |index| start + index * stride);
            starts = starts.into_iter().flat_map(along).collect();
        }
        starts.into_iter().flat_map(|at| at as usize * size..(at as usize + 1) * size).collect()
    }
}

/// Mostly a small number, and else one beside a power of two.
fn number(dice: &mut Dice<'_>) -> usize {
    match dice.one_in(5) {
        false => dice.pick(&[2, 3, 1, 2, 3, 4, 5, 0]),
        true => beside(1_usize.unbounded_shl(dice.pick(&[64, 63, 62, 60, 33, 32, 31, 16])), dice),
    }
}

fn beside(number: usize, dice: &mut Dice<'_>) -> usize {
    number.wrapping_add_signed(dice.pick(&[0, 0, 0, -1, -1, -2, 1]))
}

/// Mostly an index of an axis of this length.
fn index(len: usize, dice: &mut Dice<'_>) -> usize {
    match dice.below(12) {
        0..4 => 0,
        4..7 => len / 2,
        7..10 => len.saturating_sub(1),
        10 => beside(len, dice),
        _ => number(dice),
    }
}

fn takes(strides: &Strides, dice: &mut Dice<'_>) -> Vec<Take> {
    let surplus = dice.one_in(12).then_some(1);
    let lengths = strides.lengths().into_iter().take(dice.within(1..=Shape::MAX_RANK));
    Vec::from_iter(lengths.chain(surplus).map(|len| match dice.below(6) {
        0 | 1 => Take::From(0),
        2 => Take::Index(index(len, dice)),
        3 => Take::Range(index(len / 2, dice), index(len, dice)),
        4 => Take::From(index(len, dice)),
        _ => Take::Through(index(len, dice)),
    }))
}

fn picks(takes: &[Take]) -> Vec<Pick> {
    Vec::from_iter(takes.iter().map(|take| match *take {
        Take::Index(index) => Pick::from(index),
        Take::Range(start, end) => (start..end).into(),
        Take::From(start) => (start..).into(),
        Take::Through(last) => (..=last).into(),
    }))
}

/// Both values, if neither is an error. An error must be the model's.
#[track_caller]
fn agree<T: Debug, M: Debug>(found: Result<T>, model: Result<M>) -> Option<(T, M)> {
    assert_eq!(found.as_ref().err(), model.as_ref().err(), "{found:?} is not {model:?}");
    found.inspect_err(|&error| check_message(error)).ok().zip(model.ok())
}

pub fn provoke<T: Pod>(world: &mut World<'_>) {
    let rank = world.dice.pick(&[2, 1, 2, 3, 3, 4, 0, 6, 8, 9]);
    let lengths = Vec::from_iter((0..rank).map(|_| number(&mut world.dice)));
    if let Some((shape, model)) = agree(Shape::new(&lengths), Strides::dense(&lengths)) {
        assert_eq!((shape.axes(), shape.len() as u128), (&lengths[..], model.len()));
        assert_eq!(format!("{shape:?}"), format!("{lengths:?}"));
    }
    let made = match world.dice.one_in(2) {
        false => allocate::<T>(world, &lengths),
        true => lay_out(world, &lengths),
    };
    let Some((mut tensor, model)) = made else { return };
    let mut contents = world.scribble(tensor.span_mut().cast_mut().unwrap());
    for _ in 0..world.dice.within(1..=3) {
        let takes = takes(&model, &mut world.dice);
        let slice = match picks(&takes)[..] {
            [only] => tensor.slice_mut(only),
            [outer, inner] => tensor.slice_mut((outer, inner)),
            [first, second, third] => tensor.slice_mut([first, second, third]),
            ref picks => tensor.slice_mut(picks),
        };
        if let Some((mut slice, mut model)) = agree(slice, model.slice(&takes)) {
            if world.dice.one_in(3) {
                let count = index(model.axes.first().map_or(0, |axis| axis.0), &mut world.dice);
                let advanced = agree(slice.advance(count), model.slice(&[Take::From(count)]));
                model = advanced.map_or(model, |((), advanced)| advanced);
            }
            inspect(world, &slice, &model);
            refuse_misfits(world, &mut slice, &model);
            rewrite(world, &mut slice, &model, &mut contents);
        }
    }
    assert!(world.contents(tensor.span().cast().unwrap()) == contents, "{model:?}");
}

fn allocate<T: Pod>(world: &World<'_>, lengths: &[usize]) -> Option<(Tensor<T>, Strides)> {
    let model = Strides::dense(lengths);
    let bytes = model.as_ref().map_or(0, |model| model.len() * size_of::<T>() as u128);
    if (SMALL..HOPELESS).contains(&bytes) {
        return None;
    }
    match world.memory.tensor(lengths) {
        Err(error @ Error::ShapeOverflow { .. }) if bytes > u64::MAX.into() => check_message(error),
        Err(error @ (Error::TooLarge { .. } | Error::OutOfMemory(_))) if bytes >= HOPELESS => {
            check_message(error)
        }
        tensor => return agree(tensor, model),
    }
    None
}

/// Gives a shape to a buffer that has about as many elements as it needs.
fn lay_out<T: Pod>(world: &mut World<'_>, lengths: &[usize]) -> Option<(Tensor<T>, Strides)> {
    let (dice, size) = (&mut world.dice, size_of::<T>().max(1));
    let pitch = (!dice.one_in(4)).then(|| {
        let rows = index(lengths.len(), dice);
        let dense = Strides::dense(lengths).ok();
        let row = dense.and_then(|dense| Some(dense.axes.get(rows)?.1 as usize)).unwrap_or(1);
        let elements = if dice.one_in(3) { number(dice) } else { row.wrapping_add(number(dice)) };
        (rows, elements.saturating_mul(size) ^ usize::from(dice.one_in(12)))
    });
    let model = match pitch {
        None => Strides::dense(lengths),
        Some((rows, pitch)) if pitch % size == 0 => Strides::pitched(lengths, rows, pitch / size),
        Some((_, pitch)) => {
            Err(Error::Misaligned { what: "the pitch", bytes: pitch as u64, multiple: size as u64 })
        }
    };
    let extent = model.as_ref().map_or(0, Strides::extent) as usize;
    let wanted = if dice.one_in(4) { beside(extent, dice) } else { extent };
    let len = if wanted as u128 * size_of::<T>() as u128 > SMALL { 3 } else { wanted };
    let model = model.and_then(|model| match pitch {
        None if len != extent => Err(Error::LengthMismatch { expected: extent, found: len }),
        Some(_) if len < extent => Err(Error::OutOfRange { start: 0, end: extent, len }),
        _ => Ok(model),
    });
    let buffer: Buffer<T> = world.memory.alloc(len).unwrap();
    let tensor = match pitch {
        None => buffer.shaped(lengths),
        Some((rows, pitch)) => buffer.pitched(lengths, rows, pitch),
    };
    let tensor = tensor.map_err(|refused| {
        assert_eq!((refused.value.len(), refused.to_string()), (len, refused.error.to_string()));
        refused.into()
    });
    agree(tensor, model)
}

fn inspect<T: Pod>(world: &mut World<'_>, slice: &TensorViewMut<'_, T>, model: &Strides) {
    assert_eq!(slice.shape().axes(), model.lengths());
    assert!(slice.strides().iter().map(|&by| by as u128).eq(model.axes.iter().map(|axis| axis.1)));
    assert_eq!(slice.is_contiguous(), model.extent() == model.len());
    assert!(format!("{slice:?}").contains(&format!("shape: {:?}", model.lengths())));
    if model.len() > 0 {
        assert_eq!(u128::from(slice.span().byte_offset()), model.first * size_of::<T>() as u128);
    }

    let mut at = Vec::from_iter(model.axes.iter().map(|axis| index(axis.0, &mut world.dice)));
    if world.dice.one_in(6) {
        at.resize(world.dice.below(10), 0);
    }
    let element = match (model.axes.len(), at.len()) {
        (expected, found) if expected != found => Err(Error::RankMismatch { expected, found }),
        _ => model.slice(&Vec::from_iter(at.iter().copied().map(Take::Index))),
    };
    agree(slice.element(&at).map(drop), element);
}

/// Sources and targets of the wrong shape. The caller sees that nothing was written.
fn refuse_misfits<T: Pod>(
    world: &mut World<'_>,
    slice: &mut TensorViewMut<'_, T>,
    model: &Strides,
) {
    let (ours, theirs) = (model.lengths(), world.dice.several(3, |dice| dice.below(4)));
    let source = world.memory.tensor::<T>(&theirs[..]).unwrap();
    let differing = (0..ours.len().min(theirs.len())).find(|&axis| ours[axis] != theirs[axis]);
    let misfit = match differing {
        _ if ours.len() != theirs.len() => {
            Error::RankMismatch { expected: ours.len(), found: theirs.len() }
        }
        Some(axis) => Error::AxisMismatch { axis, expected: ours[axis], found: theirs[axis] },
        None => return,
    };
    agree::<_, ()>(slice.set(&[] as &[Pick], &source).wait(), Err(misfit));

    let (expected, mut elements) = (model.len() as usize, source.to_vec().unwrap());
    if expected != elements.len() {
        let misfit = Err(Error::LengthMismatch { expected, found: elements.len() });
        agree::<_, ()>(slice.copy_from_slice(&elements).wait(), misfit);
        agree::<_, ()>(slice.copy_to_slice(&mut elements).wait(), misfit);
    }
}

/// Reads the slice in every way and then writes it, none of which may take time for elements that
/// have no bytes.
fn rewrite<T: Pod>(
    world: &mut World<'_>,
    slice: &mut TensorViewMut<'_, T>,
    model: &Strides,
    contents: &mut [u8],
) {
    let (size, positions) = (size_of::<T>(), model.bytes(size_of::<T>()));
    let expected = Vec::from_iter(positions.iter().map(|&at| contents[at]));
    let all: &[Pick] = &[];
    let old = slice.to_vec().unwrap();
    assert_eq!((old.len() as u128, bytes(&old)), (model.len(), &expected[..]));
    assert_eq!(bytes(&slice.get(all).wait().unwrap().to_vec().unwrap()), expected);
    let guard = slice.read().unwrap();
    assert!(format!("{guard:?}").contains(&format!("shape: {:?}", model.lengths())));
    assert_eq!(guard.runs().next().is_none(), model.len() == 0);
    drop(guard);

    let value = elements::<T>(&world.noise(size), 1)[0];
    let mut source = world.memory.tensor::<T>(slice.shape()).unwrap();
    source.fill(value).wait().unwrap();
    match world.dice.below(4) {
        0 => slice.fill(value).wait(),
        1 => slice.fill_on(value, &world.queue),
        2 => slice.set(all, &source).wait(),
        _ => slice.copy_from_slice(&source.to_vec().unwrap()).wait(),
    }
    .unwrap();
    positions.into_iter().for_each(|at| contents[at] = bytes(&[value])[at % size]);
    world.finished += 1;
}
