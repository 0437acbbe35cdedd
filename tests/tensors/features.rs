//! `ndarray` views and `half` elements.

use hetmem::ndarray::{ArrayD, Ix1, Ix2, IxDyn, SliceInfoElem, array};
use hetmem::sim::{Profile, Sim};
use hetmem::{Error, Memory, Pick, Result, bf16, f16};

/// A pick of an axis, in both libraries' terms.
fn pick(len: usize, rng: &mut fastrand::Rng) -> (Pick, SliceInfoElem) {
    let (start, end) = (rng.usize(..=len / 2), rng.usize(len / 2..=len));
    match rng.u8(..4) {
        0 if start < len => (start.into(), start.into()),
        1 => ((start..end).into(), (start..end).into()),
        _ => ((..).into(), (..).into()),
    }
}

#[test]
fn ndarray_views_show_and_change_the_slice() -> Result<()> {
    let memory = Memory::new(Sim::new(Profile::Discrete, 1));
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let shape = Vec::from_iter((0..rng.usize(..=5)).map(|_| rng.usize(..6)));
        let (ours, theirs): (Vec<_>, Vec<_>) = shape.iter().map(|&len| pick(len, &mut rng)).unzip();
        let elements = Vec::from_iter((0..).take(shape.iter().product()));
        let mut tensor = memory.tensor::<u64>(&shape[..])?;
        tensor.copy_from_slice(&elements).wait()?;
        let mut model = ArrayD::from_shape_vec(shape, elements).unwrap();

        let mut slice = tensor.slice_mut(&ours[..])?;
        assert_eq!(slice.read()?.array::<IxDyn>()?, model.slice(&theirs[..]));
        slice.write()?.array_mut::<IxDyn>()?.mapv_inplace(|value| !value);
        model.slice_mut(&theirs[..]).mapv_inplace(|value| !value);
        assert_eq!(tensor.to_vec()?, Vec::from_iter(model));
    }
    Ok(())
}

#[test]
fn a_static_rank_must_be_the_tensors() -> Result<()> {
    let mut tensor = Memory::new(Sim::new(Profile::Noncoherent, 1)).tensor::<u64>([2, 3])?;
    tensor.write()?.array_mut::<Ix2>()?.assign(&array![[1, 2, 3], [4, 5, 6]]);
    assert_eq!(tensor.slice((.., 1))?.read()?.array::<Ix1>()?, array![2, 5]);
    assert_eq!(tensor.read()?.array::<Ix1>(), Err(Error::RankMismatch { expected: 2, found: 1 }));
    Ok(())
}

#[test]
fn half_precision_numbers_are_elements() -> Result<()> {
    let mut tensor = Memory::new(Sim::new(Profile::Discrete, 1)).tensor::<f16>([2, 2])?;
    tensor.slice_mut((.., 1))?.fill(f16::from_f32(1.5)).wait()?;
    tensor.set_element([1, 0], f16::NEG_ONE)?;
    assert_eq!(tensor.to_vec()?, [0.0, 1.5, -1.0, 1.5].map(f16::from_f32));
    assert_eq!(tensor.span().cast::<bf16>()?.get(1)?, bf16::from_bits(0x3e00));
    Ok(())
}
