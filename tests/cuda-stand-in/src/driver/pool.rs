//! Each device's default memory pool. Its release threshold is kept, and has no effect.

use super::abi::{In, Out};
use super::error::{Error, Result, require, valid};
use super::{Handle, State};

const RELEASE_THRESHOLD: u32 = 4;

pub struct Pool {
    device: i32,
    release_threshold: u64,
}

impl State {
    pub fn default_pool(&mut self, out: Out<Handle>, device: i32) -> Result {
        self.check_device(device)?;
        require(self.profile.memory_pools(), Error::NOT_SUPPORTED)?;
        if let Some((&handle, _)) = self.pools.iter().find(|(_, pool)| pool.device == device) {
            return out.put(handle);
        }
        let handle = self.new_handle();
        self.pools.insert(handle, Pool { device, release_threshold: 0 });
        out.put(handle)
    }

    pub fn pool_attribute(&mut self, pool: Handle, attribute: u32) -> Result<&mut u64> {
        valid(attribute == RELEASE_THRESHOLD)?;
        Ok(&mut self.pools.get_mut(&pool).ok_or(Error::INVALID_VALUE)?.release_threshold)
    }

    pub fn set_pool_attribute(&mut self, pool: Handle, attribute: u32, value: In<u64>) -> Result {
        let attribute = self.pool_attribute(pool, attribute)?;
        value.get(0).map(|value| *attribute = value)
    }
}
