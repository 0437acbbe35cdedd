//! The stand-in itself, through raw driver calls.

use cuda_tests::{Profile, library, on};

#[test]
#[allow(unsafe_code)]
fn newer_symbols_are_absent() {
    on(Profile::ALL, || {
        // SAFETY: the symbol is only looked up.
        let has = |name: &str| unsafe { library().get::<*const ()>(name) }.is_ok();
        assert!(has("cuMemAdvise"));
        assert_eq!(has("cuMemAdvise_v2"), Profile::current().driver_version() >= 12020);
    });
}
