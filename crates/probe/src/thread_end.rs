//! Work for the end of a thread. Unlike a thread-local's destructor, it is not done when the process exits.

use std::ffi::c_void;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

type Destructor = unsafe extern "C" fn(*mut c_void);

pub struct ThreadEnd {
    key: AtomicI64,
    destructor: Destructor,
}

impl ThreadEnd {
    pub const fn new(destructor: Destructor) -> Self {
        Self { key: AtomicI64::new(-1), destructor }
    }

    /// Has the destructor called with `value`, which must not be null, when this thread ends.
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
