//! Places `u64` address ranges in constant time.
