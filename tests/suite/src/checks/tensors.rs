//! Tensors: slices as views and as copies, and how many bytes they move.

use std::ops::Range;

use hetmem::{Error, Extent, Pick, Pod, Side, Tensor, bytemuck};

use crate::check::{CONFIG, audit};
use crate::expect::{Outcome, case, ensure, equal, holds, refused, same_bytes};
use crate::trial::{LEN, Start, Trial, advance, noise, polled};

const SIDES: [Side; 2] = [Side::Host, Side::Device];

/// A prepared buffer is a square image with this many rows and columns.
const EDGE: usize = LEN.isqrt();
const ROWS: Range<usize> = 3..58;
const COLUMNS: Range<usize> = 7..38;
const CROP_SHAPE: [usize; 2] = [ROWS.end - ROWS.start, COLUMNS.end - COLUMNS.start];
const CROP_LEN: usize = CROP_SHAPE[0] * CROP_SHAPE[1];

macro_rules! picks {
    ($($pick:expr),*) => { &[$(Pick::from($pick)),*] };
}

/// A tensor of these values, which `side` has written last.
fn placed(
    t: &Trial<'_>,
    side: Side,
    shape: impl Extent,
    values: impl IntoIterator<Item = u32>,
) -> Outcome<Tensor<u32>> {
    let mut tensor = t.memory.tensor_with::<u32>(shape, t.options)?;
    let values = Vec::from_iter(values);
    if t.has_slices() {
        tensor.write()?.as_mut_slice().copy_from_slice(&values);
    } else {
        tensor.copy_from_slice(&values).wait()?;
    }
    if side == Side::Device {
        drop(tensor.span_mut().device_mut(.., &t.queue)?);
    }
    Ok(tensor)
}

fn image(t: &Trial<'_>, start: Start, seed: u64) -> Outcome<(Tensor<u8>, Vec<u8>)> {
    let (buffer, model) = t.prepared(start, seed)?;
    Ok((buffer.shaped([EDGE, EDGE])?, model))
}

/// Where the bytes of a crop are, in row-major order.
fn positions(
    rows: Range<usize>,
    columns: Range<usize>,
    pitch: usize,
) -> impl Iterator<Item = usize> {
    rows.flat_map(move |row| columns.clone().map(move |column| row * pitch + column))
}

fn crop_of(model: &[u8]) -> Vec<u8> {
    positions(ROWS, COLUMNS, EDGE).map(|at| model[at]).collect()
}

fn set_crop(model: &mut [u8], crop: &[u8]) {
    positions(ROWS, COLUMNS, EDGE).zip(crop).for_each(|(at, byte)| model[at] = *byte);
}

/// Expects `body` to move this many bytes to the device and to the host, if buffers are mirrored.
fn moving<R>(t: &Trial<'_>, bytes: [usize; 2], body: impl FnOnce() -> Outcome<R>) -> Outcome<R> {
    let before = t.memory.stats().transfers;
    let result = body()?;
    let after = t.memory.stats().transfers;
    let found = [
        after.bytes_to_device - before.bytes_to_device,
        after.bytes_to_host - before.bytes_to_host,
    ];
    if t.is_mirrored() {
        equal(found, bytes.map(|bytes| bytes as u64))?;
    }
    Ok(result)
}

pub fn get(t: &Trial<'_>) -> Outcome {
    const VIEW: bool = true;
    const COPY: bool = false;
    for side in SIDES {
        let (a, b) = (placed(t, side, [2, 3, 4], 0..24)?, placed(t, side, [3, 4], 0..12)?);
        let gives =
            |tensor: &Tensor<u32>, slice: &[Pick], shape: &[usize], values: &[u32], view| {
                case((side, slice), || {
                    let selection = tensor.get(slice).wait()?;
                    equal(selection.shape().axes(), shape)?;
                    equal(selection.is_view(), view)?;
                    equal(selection.span().id() == tensor.span().id(), view)?;
                    ensure!(selection.is_contiguous());
                    equal(&selection.to_vec()?[..], values)
                })
            };
        gives(&a, picks![.., 1], &[2, 4], &[4, 5, 6, 7, 16, 17, 18, 19], COPY)?;
        gives(&a, picks![.., .., 2], &[2, 3], &[2, 6, 10, 14, 18, 22], COPY)?;
        gives(&a, picks![1, .., 3], &[3], &[15, 19, 23], COPY)?;
        let inner = [1, 2, 5, 6, 9, 10, 13, 14, 17, 18, 21, 22];
        gives(&a, picks![0..2, .., 1..3], &[2, 3, 2], &inner, COPY)?;
        gives(&b, picks![1..3, 1..3], &[2, 2], &[5, 6, 9, 10], COPY)?;
        // The views come last, because reading one brings it to the host.
        gives(&a, picks![1, 2, 3], &[], &[23], VIEW)?;
        gives(&a, picks![1, 2], &[4], &[20, 21, 22, 23], VIEW)?;
        gives(&a, picks![1], &[3, 4], &Vec::from_iter(12..24), VIEW)?;
        gives(&b, picks![1..3], &[2, 4], &Vec::from_iter(4..12), VIEW)?;
        gives(&a, picks![1..2, 2..3, 1..], &[1, 1, 3], &[21, 22, 23], VIEW)?;
        gives(&a, picks![.., 3.., 1], &[2, 0], &[], VIEW)?;
        refused!(b.get((0, 5)).wait(), Error::OutsideAxis { axis: 1, index: 5, len: 4 });
    }
    Ok(())
}

pub fn set(t: &Trial<'_>) -> Outcome {
    for source in SIDES {
        for target in [None, Some(Side::Host), Some(Side::Device)] {
            case((source, target), || {
                let zeros = |shape: [usize; 2]| match target {
                    Some(side) => placed(t, side, shape, vec![0; shape[0] * shape[1]]),
                    None => Ok(t.memory.tensor_with(shape, t.options)?),
                };
                let mut z = zeros([2, 3])?;
                z.set((.., 1), &placed(t, source, 2, [7, 8])?).wait()?;
                equal(z.to_vec()?, vec![0, 7, 0, 0, 8, 0])?;

                let mut z = zeros([3, 3])?;
                z.set((1..3, 0..2), &placed(t, source, [2, 2], 1..5)?).wait()?;
                equal(z.to_vec()?, vec![0, 0, 0, 1, 2, 0, 3, 4, 0])?;
                z.set(0, &placed(t, source, 3, 7..10)?).wait()?;
                equal(z.to_vec()?, vec![7, 8, 9, 1, 2, 0, 3, 4, 0])
            })?;
        }
    }
    Ok(())
}

pub fn errors_name_the_axis(t: &Trial<'_>) -> Outcome {
    for side in SIDES {
        let (mut a, square) = (placed(t, side, [2, 3, 4], 0..24)?, placed(t, side, [2, 2], 0..4)?);
        refused!(a.set(2, &square).wait(), Error::OutsideAxis { axis: 0, index: 2, len: 2 });
        refused!(a.set((0, 2..4, ..2), &square).wait(), Error::RangeOutsideAxis { axis: 1, .. });
        refused!(a.slice((.., .., ..=usize::MAX)), Error::RangeOutsideAxis { axis: 2, .. });
        refused!(a.slice(Range { start: 1, end: 0 }), Error::RangeOutsideAxis { axis: 0, .. });
        refused!(
            a.set((0, ..2, ..3), &square).wait(),
            Error::AxisMismatch { axis: 1, expected: 3, found: 2 }
        );
        // As many elements are not enough.
        refused!(a.set_on((0, ..1), &square, &t.queue), Error::AxisMismatch { axis: 0, .. });
        refused!(a.set((0, 0), &square).wait(), Error::RankMismatch { expected: 1, found: 2 });
        refused!(a.get([0; 4]).wait(), Error::RankMismatch { expected: 3, found: 4 });
        refused!(a.set_element([1, 3, 0], 9), Error::OutsideAxis { axis: 1, .. });
        refused!(a.set_element([1, 2], 9), Error::RankMismatch { expected: 3, found: 2 });
        refused!(
            a.slice_mut((.., 1))?.copy_from_slice(&[9; 7]).wait(),
            Error::LengthMismatch { expected: 8, found: 7 }
        );
        equal(a.to_vec()?, Vec::from_iter(0..24))?;
    }
    refused!(t.memory.tensor::<u8>([2, usize::MAX, 1]), Error::ShapeOverflow { axis: 1 });
    refused!(t.memory.tensor::<u8>([1; 9]), Error::Invalid(_));
    refused!(t.alloc(7)?.shaped([2, 3]).map_err(Error::from), Error::LengthMismatch { .. });

    let second = (t.open)(CONFIG)?;
    let mut abroad = second.memory().tensor::<u32>([2, 3])?;
    refused!(abroad.set((.., 0), &placed(t, Side::Host, 2, 0..2)?).wait(), Error::OtherMemory);
    drop(abroad);
    audit(&second)
}

/// Both ends have gaps, and either may be split between the sides.
pub fn between_any_states(t: &Trial<'_>) -> Outcome {
    for from in Start::ALL {
        for to in Start::ALL {
            case((from, to), || {
                let ((source, input), (mut target, mut model)) =
                    (image(t, from, 1)?, image(t, to, 2)?);
                let crop = source.slice((9..9 + CROP_SHAPE[0], 30..30 + CROP_SHAPE[1]))?;
                polled(target.set((ROWS, COLUMNS), &crop))?;
                let taken = positions(9..9 + CROP_SHAPE[0], 30..30 + CROP_SHAPE[1], EDGE);
                set_crop(&mut model, &Vec::from_iter(taken.map(|at| input[at])));
                same_bytes(&target.get((ROWS, COLUMNS)).wait()?.to_vec()?, &crop_of(&model))?;
                holds(target.span(), &model)?;
                holds(source.span(), &input)
            })?;
        }
    }
    Ok(())
}

/// More axes have gaps than one rectangle has.
pub fn inner_blocks(t: &Trial<'_>) -> Outcome {
    const SHAPE: [usize; 4] = [4, 8, 8, 16];
    let block = || (1..4, 2..5, 1..7, 3..12);
    let inside = || {
        let planes = positions(1..4, 2..5, 8);
        planes.flat_map(|plane| positions(1..7, 3..12, 16).map(move |at| plane * 128 + at))
    };
    for start in [Start::Host, Start::Device, Start::Mixed] {
        case(start, || {
            let (buffer, mut model) = t.prepared(start, 1)?;
            let mut tensor = buffer.shaped(SHAPE)?;
            let expected = Vec::from_iter(inside().map(|at| model[at]));
            same_bytes(&tensor.get(block()).wait()?.to_vec()?, &expected)?;
            let bytes = noise(2, expected.len());
            tensor.slice_mut(block())?.copy_from_slice(&bytes).wait()?;
            inside().zip(bytes).for_each(|(at, byte)| model[at] = byte);
            holds(tensor.span(), &model)
        })?;
    }
    Ok(())
}

pub fn pitched_frames(t: &Trial<'_>) -> Outcome {
    // The pitch is no multiple of a pixel, and the last row has no padding.
    const PITCH: usize = 128;
    const SHAPE: [usize; 3] = [32, 37, 3];
    const USED: usize = 31 * PITCH + 37 * 3;
    let pixels = || positions(0..32, 0..37 * 3, PITCH);
    for start in Start::ALL {
        case(start, || {
            let (mut buffer, mut model) = t.prepared(start, 1)?;
            let mut frame = buffer.slice_mut(..USED)?.pitched(SHAPE, 0, PITCH)?;
            equal(frame.strides(), &[PITCH, 3, 1])?;
            ensure!(frame.get(5).wait()?.is_view() && !frame.get(5..7).wait()?.is_view());

            let green = Vec::from_iter(pixels().skip(1).step_by(3).map(|at| model[at]));
            same_bytes(&frame.get((.., .., 1)).wait()?.to_vec()?, &green)?;
            frame.slice_mut((.., .., 2))?.copy_from_slice(&green).wait()?;
            pixels().skip(2).step_by(3).for_each(|at| model[at] = model[at - 1]);

            let dense = Vec::from_iter(pixels().map(|at| model[at]));
            same_bytes(&frame.to_vec()?, &dense)?;
            if t.has_slices() {
                same_bytes(&frame.read()?.runs().collect::<Vec<_>>().concat(), &dense)?;
                frame.write()?.runs_mut().for_each(|row| row[0] = 7);
                (0..32).for_each(|row| model[row * PITCH] = 7);
            }
            holds(&buffer, &model)
        })?;
    }
    let pitched = |len, pitch| t.alloc(len)?.pitched(SHAPE, 0, pitch).map_err(Error::from);
    refused!(pitched(USED, 110), Error::PitchTooShort { axis: 0, .. });
    refused!(pitched(USED - 1, PITCH), Error::OutOfRange { .. });
    Ok(())
}

/// A guard reaches from a slice's first element to its last, and never discards a gap.
pub fn kernels(t: &Trial<'_>) -> Outcome {
    Start::ALL.into_iter().try_for_each(|start| {
        case(start, || {
            let (mut image, mut model) = image(t, start, 1)?;
            let rows = ROWS.start * EDGE..ROWS.end * EDGE;
            t.kernels.step(&mut image.slice_mut(ROWS)?.device_mut(&t.queue)?)?;
            advance(&mut model[rows]);

            let reach = ROWS.start * EDGE + COLUMNS.start..(ROWS.end - 1) * EDGE + COLUMNS.end;
            let mut crop = image.slice_mut((ROWS, COLUMNS))?;
            let guard = crop.device(&t.queue)?;
            equal((guard.len(), guard.address()), (reach.len(), crop.span().address()))?;
            drop(guard);
            let gap = reach.start + COLUMNS.len() + 5 * EDGE;
            model[gap] ^= 1;
            image.set_element([gap / EDGE, gap % EDGE], model[gap])?;

            crop = image.slice_mut((ROWS, COLUMNS))?;
            t.kernels.step(&mut crop.device_overwrite(&t.queue)?)?;
            advance(&mut model[reach]);
            holds(image.span(), &model)
        })
    })
}

pub fn a_crop_downloads_only_itself(t: &Trial<'_>) -> Outcome {
    let (image, model) = image(t, Start::Device, 1)?;
    let (crop, expected) = (image.slice((ROWS, COLUMNS))?, crop_of(&model));
    moving(t, [0, CROP_LEN], || same_bytes(&crop.to_vec()?, &expected))?;
    let copy = moving(t, [0, 0], || Ok(image.get((ROWS, COLUMNS)).wait()?))?;
    moving(t, [0, CROP_LEN], || holds(copy.span(), &expected))?;
    if t.has_slices() {
        let guard = moving(t, [0, CROP_LEN], || Ok(crop.read()?))?;
        same_bytes(&guard.runs().collect::<Vec<_>>().concat(), &expected)?;
    } else {
        refused!(crop.read(), Error::DeviceOnly);
    }
    Ok(())
}

pub fn a_crop_uploads_only_itself(t: &Trial<'_>) -> Outcome {
    let (mut image, mut model) = image(t, Start::Device, 1)?;
    let bytes = noise(2, CROP_LEN);
    let mut crop = image.slice_mut((ROWS, COLUMNS))?;
    moving(t, [CROP_LEN, 0], || Ok(crop.copy_from_slice(&bytes).wait()?))?;
    same_bytes(&crop.to_vec()?, &bytes)?;

    let (mut source, bytes) = (t.memory.tensor::<u8>(CROP_SHAPE)?, noise(3, CROP_LEN));
    source.write()?.as_mut_slice().copy_from_slice(&bytes);
    let mirrored = source.span().info()?.has_host_half;
    let mut set = || Ok(image.set((ROWS, COLUMNS), &source).wait()?);
    if mirrored { moving(t, [CROP_LEN, 0], set) } else { set() }?;
    set_crop(&mut model, &bytes);
    // Nothing is left to upload.
    moving(t, [0, 0], || t.step(&mut image.span_mut(), &mut model, .., &t.queue))?;
    holds(image.span(), &model)
}

pub fn device_data_stays_there(t: &Trial<'_>) -> Outcome {
    for start in [Start::Untouched, Start::Device] {
        let ((source, input), (mut target, mut model)) =
            (image(t, Start::Device, 1)?, image(t, start, 2)?);
        moving(t, [0, 0], || {
            let crop = source.get((ROWS, COLUMNS)).wait()?;
            target.set((ROWS, COLUMNS), &crop).wait()?;
            target.set((.., 0), &source.slice(EDGE - 1)?).wait()?;
            Ok(target.slice_mut((.., EDGE - 2..))?.fill(9).wait()?)
        })?;
        set_crop(&mut model, &crop_of(&input));
        for (row, first) in model.chunks_mut(EDGE).zip(&input[LEN - EDGE..]) {
            row[0] = *first;
            row[EDGE - 2..].fill(9);
        }
        holds(target.span(), &model)?;
    }
    Ok(())
}

pub fn fills(t: &Trial<'_>) -> Outcome {
    fill_with::<[u8; 3]>(t)?;
    fill_with::<[u8; 4]>(t)?;
    fill_with::<[u8; 13]>(t)
}

fn fill_with<T: Pod>(t: &Trial<'_>) -> Outcome {
    let (size, width) = (size_of::<T>(), 11);
    let (pattern, height) = (noise(size as u64, size), LEN / size / width);
    for (start, columns) in Start::ALL.into_iter().zip([2..9, 0..1, 3..10, 10..11, 1..6]) {
        case((size, start), || {
            let (mut buffer, mut model) = t.prepared(start, 1)?;
            let mut bytes = buffer.slice_mut(..height * width * size)?;
            let mut tensor = bytes.cast_mut::<T>()?.shaped([height, width])?;
            let value = bytemuck::pod_read_unaligned(&pattern);
            tensor.slice_mut((1.., columns.clone()))?.fill(value).wait()?;
            for at in positions(1..height, columns, width) {
                model[at * size..][..size].copy_from_slice(&pattern);
            }
            holds(&buffer, &model)
        })?;
    }
    Ok(())
}

/// A chain of copies, fills and kernels that the host never waits for.
pub fn on_a_queue(t: &Trial<'_>) -> Outcome {
    let second = t.memory.queue()?;
    for (from, to) in [(Start::Mixed, Start::Device), (Start::Device, Start::Mixed)] {
        case((from, to), || {
            let ((mut source, mut input), (mut target, mut model)) =
                (image(t, from, 1)?, image(t, to, 2)?);
            target.set_on((ROWS, COLUMNS), &source.slice((ROWS, COLUMNS))?, &second)?;
            set_crop(&mut model, &crop_of(&input));
            source.slice_mut((ROWS, COLUMNS))?.fill_on(0x5a, &t.queue)?;
            set_crop(&mut input, &[0x5a; CROP_LEN]);
            t.step(&mut source.span_mut(), &mut input, .., &second)?;
            t.step(&mut target.span_mut(), &mut model, .., &t.queue)?;
            holds(target.span(), &model)?;
            holds(source.span(), &input)
        })?;
    }
    Ok(())
}

pub fn elements(t: &Trial<'_>) -> Outcome {
    for start in Start::ALL {
        case(start, || {
            let (mut image, mut model) = image(t, start, 1)?;
            equal(image.element([20, 63])?, model[20 * EDGE + 63])?;
            let mut column = image.slice_mut((10.., 5))?;
            equal(column.element([31])?, model[41 * EDGE + 5])?;
            column.set_element([7], 0xa5)?;
            model[17 * EDGE + 5] = 0xa5;
            refused!(column.element([EDGE - 10]), Error::OutsideAxis { axis: 0, .. });
            holds(image.span(), &model)
        })?;
    }
    Ok(())
}

pub fn advancing(t: &Trial<'_>) -> Outcome {
    for side in SIDES {
        let mut b = placed(t, side, [3, 4], 0..12)?;
        let mut view = b.slice_mut((.., 1..3))?;
        view.advance(2)?;
        view.fill(0).wait()?;

        let mut view = b.slice((.., 1..))?;
        view.advance(1)?;
        equal(view.to_vec()?, vec![5, 6, 7, 0, 0, 11])?;
        refused!(view.advance(3), Error::RangeOutsideAxis { axis: 0, .. });
        equal(view.shape().axes(), &[2, 3])?;
        view.advance(2)?;
        equal(view.to_vec()?, vec![])?;
    }
    Ok(())
}
