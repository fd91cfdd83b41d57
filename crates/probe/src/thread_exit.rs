//! A hook that runs when a thread exits. Unlike a thread-local's destructor, it does not run at
//! process exit.

use std::ffi::c_void;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

type Destructor = unsafe extern "C" fn(*mut c_void);

pub struct ThreadExitHook {
    key: AtomicI64,
    destructor: Destructor,
}

impl ThreadExitHook {
    pub const fn new(destructor: Destructor) -> Self {
        Self { key: AtomicI64::new(-1), destructor }
    }

    /// Arranges for the destructor to be called with `value`, which must not be null, when this
    /// thread exits.
    pub fn request(&self, value: *mut c_void) {
        let mut key = 0;
        // SAFETY: this library is never unloaded. A race only wastes a key.
        unsafe {
            if self.key.load(Relaxed) < 0
                && libc::pthread_key_create(&mut key, Some(self.destructor)) == 0
            {
                self.key.store(key.into(), Relaxed);
            }
            if let Ok(key) = self.key.load(Relaxed).try_into() {
                libc::pthread_setspecific(key, value);
            }
        }
    }
}
